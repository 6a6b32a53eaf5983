"""Logs from gymnasium: `collect` and `Recorder`."""
