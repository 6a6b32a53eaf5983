"""The measures of selection quality, and the benchmark's candidates."""

import json
import math

import numpy as np
import pytest

import opereg
from opereg.api.tasks.environment import Environment
from opereg.api.tasks.mixtures import candidates_for, mixture
from opereg.api.tasks.selection import Selection, spearman
from opereg.components.registry import component

TRUTHS = np.array([1.0, 2.0, 4.0, 8.0])
SCORES = np.array([3.0, math.nan, 5.0, 0.0])
SELECTION = Selection(
    setting="", estimator="", episodes=9, truths=TRUTHS, logged=1.75, scores=SCORES[None]
)


def test_regret_is_of_the_best_in_the_top_k():
    assert [SELECTION.regret(k) for k in (1, 2, 3, 4)] == [4, 4, 0, 0]


def test_spearman_ranks_a_missing_score_last():
    assert spearman(TRUTHS, SCORES) == pytest.approx(1 - 6 * (4 + 1 + 1 + 4) / 60)
    assert spearman(TRUTHS, -np.exp(TRUTHS)) == pytest.approx(-1)
    assert spearman(TRUTHS, np.array([0, 0, 1, 1])) == pytest.approx(2 / math.sqrt(5))
    assert spearman(TRUTHS, np.full(4, math.nan)) == 0


def test_the_sharpe_ratio_is_the_gain_over_the_spread_of_the_top_k():
    assert SELECTION.sharpe_ratio(2) == (4 - 1.75) / 1.5
    assert math.isnan(SELECTION.sharpe_ratio(1))


def test_a_candidates_exact_value_agrees_with_rollouts():
    task = component("environment", "ring:horizon=5,rollouts=4000")
    for policy in candidates_for(task, 2).values():
        value, stderr = Environment.value_of(task, policy)
        assert task.value_of(policy) == pytest.approx((value, 0), abs=4 * stderr)


def test_a_continuous_mixture_draws_from_its_own_density():
    task = component("environment", "linear-quadratic")
    mixed = mixture([task.behavior, task.target], np.array([0.3, 0.7]), "mixed")
    states = np.ones((20_000, 3))
    actions = mixed.sample(states, np.random.default_rng(0))
    ratios = np.exp(task.behavior.log_prob(states, actions) - mixed.log_prob(states, actions))
    assert ratios.mean() == pytest.approx(1, abs=0.03)


def test_a_benchmark_scores_each_estimator_and_the_ranking():
    board = opereg.benchmark("ring:horizon=5", estimators=["drl", "is"], candidates=4, repeats=2)
    assert [each.estimator for each in board.selections] == ["drl", "is", "compare"]
    assert board.selection("drl").spearman == pytest.approx(1)
    assert board.selection("compare").regret(1) == 0
    assert "SharpeRatio@3" in repr(board)
    found = json.loads(json.dumps(board.to_dict(), allow_nan=False))
    assert found["selections"][0]["sharpe_ratio"][0] is None
    with pytest.raises(opereg.InputError, match="candidates is 1"):
        opereg.benchmark("ring", candidates=1)
