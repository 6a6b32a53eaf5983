"""What every layer stands on: arrays, errors, files and the hooks."""
