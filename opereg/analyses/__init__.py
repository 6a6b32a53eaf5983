"""What a report can say beyond the value. Each analysis is one file, and a line in `selection`."""
