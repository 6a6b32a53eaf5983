"""Each test and rule of the default's selection, on estimates made by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

from covering import covers
from opereg import Census, Estimate
from opereg.plugin import interval
from opereg_plugins.estimators.auto.candidates import BUILT_IN, Candidate
from opereg_plugins.estimators.auto.memory import NULL_VARIANCE
from opereg_plugins.estimators.auto.screening import CONFOUNDED, HIDDEN_STATE, OVERFIT, WIDER_LOGGER
from opereg_plugins.estimators.auto.selection import select
from opereg_plugins.estimators.pooled import DRIFTING

N, HORIZON = 1000, 10
ROWS = np.full(HORIZON, N)
CENSUS = Census(
    gamma=1.0,
    horizon=HORIZON,
    n_episodes=N,
    n_steps=N * HORIZON,
    rows=ROWS,
    observed=ROWS,
    running=ROWS,
    known=ROWS,
    reward_range=np.array([[-5.0, 5.0]] * 2),
    reward_tails=np.zeros(2),
    action_range=None,
    loose=False,
)
NOISES = np.linalg.qr(np.column_stack([np.ones(N), np.random.default_rng(0).normal(size=(N, 2))]))[
    0
]


def estimate(value, extra=0.0, own=1.0, **fields):
    """Its standard error has a part `own`, which all share, and an independent part `extra`."""
    return Estimate(value, N * NOISES[:, 1:] @ [own, extra], **fields)


def selected(pooled=None, drl=None, wdr=None, memory=None, found=()):
    named = {"drl-pooled": pooled, "drl": drl, "wdr": wdr}
    candidates = [Candidate(name, BUILT_IN[name].tags, it) for name, it in named.items() if it]
    return select(candidates, {0: memory} if memory else {}, estimate(0, findings=found), CENSUS)


def ends(chosen):
    return interval(chosen, 0.95)


def test_without_doubt_the_first_is_taken_as_it_is():
    chosen = selected(estimate(0), estimate(1, 2), estimate(5, 5))
    assert chosen.value == 0 and ends(chosen) == pytest.approx((-1.96, 1.96), abs=0.03)


def test_memory_rejects_the_markov_assumption():
    chosen = selected(estimate(0), estimate(0, 1), estimate(1, 5), memory=estimate(1, own=0.2))
    assert chosen.value == 1 and "earlier actions matter" in chosen.choice


def test_on_features_a_small_memory_is_put_up_with():
    drl = estimate(0, approximate=True)
    assert selected(None, drl, estimate(1, 5), memory=estimate(3, own=0.2)).value == 0
    assert selected(None, drl, estimate(1, 5), memory=estimate(5, own=0.2)).value == 1


def test_drift_rejects_pooling():
    chosen = selected(estimate(0).doubted(DRIFTING), estimate(1, 1))
    assert chosen.value == 1 and "change with the step" in chosen.choice


def test_a_candidate_that_assumes_less_may_contradict_one():
    chosen = selected(estimate(0), estimate(5, 1))
    assert chosen.value == 5 and "contradicts" in chosen.choice


def test_pooling_that_lacks_pairs_is_passed_over_but_still_covered():
    chosen = selected(estimate(0, allowance=5, unsupported=0.1), estimate(1, 1))
    assert chosen.value == 1 and chosen.unsupported == 0.1
    assert covers(ends(chosen), -6.9)


def test_a_gap_too_small_to_reject_is_covered():
    chosen = selected(estimate(0), estimate(5, 2))
    assert chosen.value == 0 and covers(ends(chosen), 9)


def test_on_features_the_next_is_covered_and_blended():
    chosen = selected(estimate(0, approximate=True), estimate(1, 2))
    assert chosen.value == pytest.approx(1 / 6)
    assert covers(ends(chosen), -3.3) and covers(ends(chosen), 5.3)


def test_on_features_what_action_ratios_lack_counts():
    chosen = selected(estimate(0, approximate=True), estimate(0, 1, allowance=9, unsupported=0.1))
    assert chosen.unsupported == 0.1 and covers(ends(chosen), 11)


@pytest.mark.parametrize(("size", "widened"), [(50, True), (500, False)])
def test_weights_on_few_episodes_cover_the_next(size, widened):
    chosen = selected(None, estimate(0, effective_size=size), estimate(0, 5))
    assert covers(ends(chosen), 9) == widened


def test_the_value_is_one_that_the_rewards_allow():
    assert selected(wdr=estimate(70)).value == 50


@pytest.mark.parametrize("lack", [{"effective_size": 5}, {"unsupported": 0.3}])
def test_logs_that_hardly_show_the_target_set_no_bound(lack):
    chosen = selected(wdr=replace(estimate(0), **lack))
    assert ends(chosen) == (-math.inf, math.inf) and chosen.found("no-bound")


def test_what_assumes_less_is_covered_as_far_as_that_costs_little():
    assert ends(selected(estimate(0), estimate(0, 0.9)))[1] == pytest.approx(2.64, abs=0.05)
    few = selected(estimate(0, effective_size=900), estimate(0, 0.9, effective_size=200))
    assert ends(few)[1] == pytest.approx(1.96, abs=0.05)


def test_a_memory_that_is_put_up_with_is_covered_and_named():
    drl = estimate(0, approximate=True)
    chosen = selected(None, drl, estimate(0, 0.1), memory=estimate(3, own=0.2))
    assert covers(ends(chosen), 4.9) and "no test found" not in chosen.choice


def carrying_over(value, stderr=0.5):
    """A memory that shows nothing, beside a carry-over."""
    effect = estimate(value, stderr, 0, diagnostics=((NULL_VARIANCE, N * stderr**2),))
    return estimate(0, rivals=(effect,))


@pytest.mark.parametrize(("effect", "high"), [(0.9, 1.96), (1.1, 1.1 + 1.96 * 1.25**0.5)])
def test_a_carry_over_beyond_chance_is_covered_and_named(effect, high):
    chosen = selected(estimate(0), estimate(0, 2), estimate(0, 5), carrying_over(effect))
    assert chosen.value == 0 and ends(chosen) == pytest.approx((-1.96, high), abs=0.05)
    assert ("no test found" in chosen.choice) == (effect < 1)


@pytest.mark.parametrize(("effect", "widened"), [(5, False), (7, True)])
def test_a_noisy_carry_over_must_be_clearer(effect, widened):
    chosen = selected(estimate(0), estimate(0, 2), estimate(0, 5), carrying_over(effect, 2))
    assert covers(ends(chosen), effect) == widened


@pytest.mark.parametrize(("effect", "widened"), [(0.9, False), (1.1, True)])
def test_a_carry_over_may_stand_for_what_the_logger_saw(effect, widened):
    candidates = estimate(0), estimate(0, 2), estimate(0, 5)
    chosen = selected(*candidates, carrying_over(effect), found=(WIDER_LOGGER,))
    assert covers(ends(chosen), -9) == widened


def test_after_a_contradiction_the_next_is_covered():
    assert covers(ends(selected(estimate(-9), estimate(0, 1), estimate(0, 5))), 9)


@pytest.mark.parametrize(("size", "doubted"), [(500, False), (5, True)])
def test_hidden_state_widens_the_interval_to_that_without_the_markov_assumption(size, doubted):
    wdr = estimate(0, 5, effective_size=size)
    chosen = selected(estimate(0), estimate(0, 2), wdr, found=(HIDDEN_STATE,))
    assert covers(ends(chosen), 9) and chosen.found("hidden-state") == doubted


@pytest.mark.parametrize(
    ("found", "value"),
    [((WIDER_LOGGER,), 0), ((CONFOUNDED,), 1), ((WIDER_LOGGER, HIDDEN_STATE), 2)],
)
def test_a_logger_that_saw_more_matters_only_if_that_bears_on_outcomes(found, value):
    assert selected(estimate(0), estimate(1, 2), estimate(2, 5), found=found).value == value


def test_a_target_fitted_to_the_logs_has_no_bound():
    chosen = selected(wdr=estimate(0), found=(OVERFIT,))
    assert ends(chosen) == (-math.inf, math.inf) and chosen.found("fitted-to-logs")


def test_a_suspected_memory_that_wdr_cannot_check_counts_as_hidden_state():
    wdr = estimate(0, 5, effective_size=5)
    chosen = selected(estimate(0), estimate(0, 2), wdr, memory=estimate(3.5))
    assert covers(ends(chosen), 9) and chosen.found("hidden-state")


def test_marginal_weights_that_miss_what_the_product_reaches_are_passed_over():
    drl = estimate(0, allowance=20, unsupported=0.9)
    chosen = selected(None, drl, estimate(1, 1))
    assert (chosen.value, chosen.unsupported) == (1, 0)
