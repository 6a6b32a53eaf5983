"""Reading and storing logs, and opening policies."""
