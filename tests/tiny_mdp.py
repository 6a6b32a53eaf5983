"""The tiny MDP of `opereg.testing`, with what only these tests need beside it."""

import numpy as np

from opereg.data.subsets import gather as select  # noqa: F401
from opereg.testing.tiny_mdp import *  # noqa: F403

WEIGHTING = ["is", "wis", "pdis", "wpdis"]
NON_MARKOV = [*WEIGHTING, "dr", "wdr"]
MARKOV = ["dm", "mis", "drl"]
ESTIMATORS = NON_MARKOV + MARKOV
STATIONARY = ["mql", "mwl", "drl-stationary"]


def by_history(table):
    """The policy that follows `table`, but swaps its columns once action 1 has been taken."""

    def policy(states, history):
        swapped = history.actions.any(axis=1)
        return np.where(swapped[:, None], table[states][:, ::-1], table[states])

    return policy


def values(report):
    return {name: result.value for name, result in report.estimates.items()}


def assert_all_equal(report, expected, tolerance=1e-12):
    errors = {name: value - expected for name, value in values(report).items()}
    assert {name: error for name, error in errors.items() if not abs(error) <= tolerance} == {}
