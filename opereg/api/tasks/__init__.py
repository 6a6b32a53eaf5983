"""Tasks with known values, and scoring on them."""
