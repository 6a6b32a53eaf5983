"""Learners of the role `censoring`: the probability that a log shows what came of a step."""
