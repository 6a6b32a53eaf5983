"""Cross-fitting nuisances and running estimators, block by block."""
