"""Cross-fitting over a `LogSource`, in memory, in blocks or on a cluster."""
