"""Tasks with known values, and scoring estimators on them."""
