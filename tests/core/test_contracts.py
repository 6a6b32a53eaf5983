"""A component that breaks its contract is told so, and gives no number."""

from types import SimpleNamespace

import numpy as np
import pytest

from opereg import Estimate, InputError, Values, collect, evaluate


def run(**settings):
    return evaluate(collect("FrozenLake-v1", "uniform", 50), "uniform", horizon=5, **settings)


def estimator(result):
    return SimpleNamespace(needs=lambda sample: [], estimate=lambda sample, _: result(sample))


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ([SimpleNamespace(estimate=None)], "methods needs and estimate"),
        ([estimator(lambda sample: 1.0)], "must return an opereg.Estimate"),
        ([estimator(lambda sample: Estimate(1.0, sample.rewards))], "each of the 50 episodes"),
        ([estimator(None), estimator(None)], "both called"),
    ],
)
def test_estimators(estimators, message):
    with pytest.raises(InputError, match=message):
        run(estimators=estimators)


@pytest.mark.parametrize(
    "model", [lambda sample: sample.rewards, lambda sample: Values(np.zeros(1), np.zeros(1))]
)
def test_learners(model):
    with pytest.raises(InputError, match="must predict its role's type"):
        run(estimators=["dr"], q=SimpleNamespace(fit_q=lambda fold: model))
