"""d3rlpy's datasets and models."""
