"""When episodes end. Most do by a rule on the next state, which a small tree finds exactly."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opereg.plugin import Array
from opereg_plugins.learners.simulation.steps import Forecast, Steps

MOST_LEAVES = 16
SUREST = 1e-5
"""In the held-out log loss, no probability counts as less than this."""

Ending: TypeAlias = Callable[[Array, Forecast], Array]
"""From (n, d) states and their forecast to the (n,) probabilities that the episodes end."""


def fit_ending(
    steps: Steps, states: Array, numbers: Array, forecast: Forecast, tested: Array
) -> Ending:
    """A tree on the expected next state, unless the model's own probabilities test better.

    `forecast` is held out, `numbers` are the columns that it changes, and `tested` is an (n,) mask.
    """
    if not steps.ended.any():
        return lambda states, _: np.zeros(len(states))
    # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
    from sklearn.tree import DecisionTreeClassifier

    def expected(states: Array, forecast: Forecast) -> Array:
        following = states.astype(np.float32)
        following[:, numbers] += forecast.changes
        return following

    def tree(rows: Array | slice) -> Callable[[Array], Array]:
        # A split must gain what Schwarz's criterion charges for it.
        price = np.log2(len(steps)) / len(steps)
        model = DecisionTreeClassifier(
            criterion="log_loss",
            max_leaf_nodes=MOST_LEAVES,
            min_impurity_decrease=price,
            random_state=0,
        ).fit(following[rows], steps.ended[rows])
        return lambda at: model.predict_proba(at, check_input=False) @ model.classes_

    def loss(probabilities: Array) -> float:
        of_outcomes = np.where(steps.ended[tested], probabilities, 1 - probabilities)
        return float(-np.log(of_outcomes.clip(SUREST)).sum())

    following, own = expected(states, forecast), forecast.ending
    if own is not None and loss(own[tested]) < loss(tree(~tested)(following[tested])):
        return lambda _, forecast: np.asarray(forecast.ending, float)
    rule = tree(slice(None))
    return lambda states, forecast: rule(expected(states, forecast))
