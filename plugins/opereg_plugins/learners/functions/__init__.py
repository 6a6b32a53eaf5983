"""The classes of functions that learners fit: tables, and dense features."""
