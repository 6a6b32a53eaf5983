"""RLlib's offline output."""
