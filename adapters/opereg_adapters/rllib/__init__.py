"""RLlib's JSON batches."""
