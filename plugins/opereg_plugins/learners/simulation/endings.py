"""When episodes end and flags flip. Most do by a rule, which a network only comes close to.

Its small probabilities add up over a long episode, so held-out steps set them anew.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import logit

from opereg.plugin import Array
from opereg_plugins.learners.simulation.steps import Forecast, Steps

MOST_LEAVES = 16

Ending: TypeAlias = Callable[[Array, Forecast], Array]
"""From (n, d) states and their forecast to the (n,) probabilities that the episodes end."""


def fit_ending(steps: Steps, states: Array, forecast: Forecast) -> Ending:
    """A small tree on the expected next state, and on the model's own probability if it has one.

    `forecast` is held out.
    """
    if not steps.ended.any():
        return lambda states, _: np.zeros(len(states))
    # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
    from sklearn.tree import DecisionTreeClassifier

    def expected(states: Array, forecast: Forecast) -> Array:
        own = [] if forecast.ending is None else [forecast.ending[:, None]]
        following = np.hstack([states, *own], dtype=np.float32)
        following[:, : forecast.changes.shape[1]] += forecast.changes
        return following

    # A split must gain what Schwarz's criterion charges for it.
    price = np.log2(len(steps)) / len(steps)
    tree = DecisionTreeClassifier(
        criterion="log_loss",
        max_leaf_nodes=MOST_LEAVES,
        min_impurity_decrease=price,
        random_state=0,
    ).fit(expected(states, forecast), steps.ended)
    return lambda *at: tree.predict_proba(expected(*at), check_input=False) @ tree.classes_


def fit_flips(steps: Steps, flags: int, forecast: Forecast) -> Callable[[Array], Array]:
    """From (n, e) logits of the events to the same, with the flags' by isotonic regression."""
    from scipy.optimize import isotonic_regression

    curves = []
    for logits, flips in zip(
        forecast.logits[steps.moved, :flags].T, steps.events[steps.moved].T, strict=False
    ):
        order = logits.argsort()
        fit = isotonic_regression(flips[order].astype(float))
        curves.append((logits[order][fit.blocks[1:-1]], logit(fit.x[fit.blocks[:-1]])))

    def calibrated(logits: Array) -> Array:
        logits = logits.copy()
        for flag, (edges, levels) in enumerate(curves):
            logits[:, flag] = levels[edges.searchsorted(logits[:, flag], "right")]
        return logits

    return calibrated
