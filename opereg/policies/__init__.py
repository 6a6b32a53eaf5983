"""Policies over discrete and continuous actions, and the ways a user may give one."""
