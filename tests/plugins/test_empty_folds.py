"""Logs so thin that some fold trains on no transition, or on no outcome."""

import numpy as np
import pandas as pd
import pytest

import opereg


@pytest.mark.parametrize("kind", ["cells", "line"])
def test_one_episode_holds_every_transition(kind):
    rng = np.random.default_rng(0)
    episodes = np.append(np.zeros(5, int), np.arange(12))
    seen = rng.integers(3, size=17) if kind == "cells" else rng.normal(size=17)
    table = pd.DataFrame({"episode": episodes, "obs": seen, "action": np.arange(17) % 2})
    table = table.assign(reward=rng.random(17), propensity=0.5, terminated=False)
    report = opereg.evaluate(table, [0.3, 0.7])
    assert 0 < report.value < 6 and report.verdict == "unreliable"


@pytest.mark.parametrize("observed", range(6))
def test_one_episode_holds_every_outcome(observed):
    table = pd.DataFrame({"action": np.arange(6) % 2, "reward": np.nan, "propensity": 0.5})
    table.loc[observed, "reward"] = 2.0
    report = opereg.evaluate(table, [0.3, 0.7])
    assert report.value == pytest.approx(2) and report.verdict == "unreliable"
