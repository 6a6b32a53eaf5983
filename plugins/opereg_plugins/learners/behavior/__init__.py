"""Learners of the logging policy."""
