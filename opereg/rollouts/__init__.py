"""Logs from gymnasium: running a policy, or recording an agent that is running."""
