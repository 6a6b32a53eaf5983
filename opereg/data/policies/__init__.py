"""Discrete and continuous policies."""
