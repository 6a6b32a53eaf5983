"""Logs, policies, the estimand, and the `Sample` that puts them together."""
