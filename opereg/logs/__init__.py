"""The one format of logs, and reading, storing, exporting and inspecting them."""
