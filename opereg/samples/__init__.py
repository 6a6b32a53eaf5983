"""The logs as estimators see them: up to the horizon, with the target policy on them."""
