"""The default estimator: `candidates`, `specification` tests, and one pure `selection`."""
