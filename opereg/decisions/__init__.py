"""Choosing among policies, and planning more episodes."""
