"""Vowpal Wabbit's logs. `logs` is the way in; `decisions` reads a line, and `table` joins them."""
