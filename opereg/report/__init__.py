"""Results, as plain data."""
