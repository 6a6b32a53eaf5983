"""Paired differences, the ranking, the recommendation and the episodes still needed."""

import json
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, studentized_range

import opereg
import tiny_mdp as mdp
from opereg import Comparison, Estimate, InputError
from opereg.components.registry import component
from opereg.report.differences import simultaneous_level, subtract
from opereg.stats import inference

N = 400


@cache
def template():
    return opereg.evaluate(mdp.sampled_logs(N), mdp.TARGET, estimators="pdis")


def noise(stderr, seed):
    draws = np.random.default_rng(seed).standard_normal(N)
    return (draws - draws.mean()) / draws.std(ddof=1) * stderr * math.sqrt(N)


def report_of(estimate, verdict="reliable"):
    """A report of this estimate, from logs whose own return is 0 +- 0.01."""
    result = replace(
        template()["pdis"],
        value=estimate.value,
        stderr=inference.standard_error(estimate),
        interval=inference.interval(estimate, 0.95),
        verdict="unreliable" if estimate.allowance == math.inf else verdict,
        estimate=estimate,
    )
    return replace(template(), estimates={"pdis": result}, logged=Estimate(0.0, noise(0.01, 99)))


def comparison_of(**candidates):
    """Of independent estimates, each given as (value, stderr[, allowance])."""
    return Comparison(
        {
            name: report_of(Estimate(value, noise(stderr, seed), allowance=sum(allowance)))
            for seed, (name, (value, stderr, *allowance)) in enumerate(candidates.items())
        }
    )


def test_differences_hit_the_truth_on_exact_logs():
    logs = mdp.exact_logs()
    found = opereg.compare(logs, {"new": mdp.TARGET, "old": mdp.BEHAVIOR}, estimators="pdis")
    gain = mdp.truth() - logs.returns().mean()
    assert found.difference("new").value == pytest.approx(gain, abs=1e-12)
    assert found.difference("new", "old").value == pytest.approx(gain, abs=1e-12)
    assert found.difference("old", "new").interval == pytest.approx(
        [-end for end in found.difference("new", "old").interval[::-1]]
    )
    assert found.difference("old").interval == pytest.approx((0, 0), abs=1e-12)
    assert found.difference("old").sign == 0
    alone = opereg.evaluate(logs, mdp.TARGET, estimators="pdis")
    assert found["new"].interval == pytest.approx(alone.interval)


def test_identical_policies_differ_by_exactly_nothing():
    found = opereg.compare(mdp.sampled_logs(), [mdp.TARGET, mdp.TARGET.copy(), mdp.TARGET])
    assert list(found) == found.could_be_best == ["table 1", "table 2", "table 3"]
    for other in found:
        difference = found.difference("table 1", other)
        assert (difference.value, difference.stderr, difference.interval) == (0, 0, (0, 0))


def test_pairing_cancels_shared_noise():
    near = 0.95 * mdp.TARGET + 0.05 * mdp.BEHAVIOR
    found = opereg.compare(mdp.sampled_logs(), {"a": mdp.TARGET, "b": near})
    assert 0 < found.difference("a", "b").stderr < found["a"].stderr / 5


def test_a_difference_keeps_all_that_widens_an_interval():
    still = np.zeros(N)
    first = Estimate(5.0, still, bias=0.25, allowance=1.0, rivals=(Estimate(9.0, still),))
    second = Estimate(1.0, still, allowance=0.5, rivals=(Estimate(6.0, still),))
    assert inference.interval(subtract(first, second), 0.95) == (5 - 6 - 1.25, 9 - 1 + 0.5)


def test_the_simultaneous_level_is_tukeys_for_independent_estimates():
    columns = np.linalg.qr(np.column_stack([noise(1, seed) for seed in range(6)]))[0].T
    estimates = [Estimate(0.0, column) for column in columns]
    level = simultaneous_level(estimates, 0.95, 0)
    tukey = studentized_range.ppf(0.95, 6, np.inf) / math.sqrt(2)
    assert norm.ppf((1 + level) / 2) == pytest.approx(tukey, abs=0.03)
    assert simultaneous_level(estimates[:2], 0.95, 0) == 0.95
    assert simultaneous_level(estimates[:2] * 3, 0.95, 0) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(
    ("candidates", "recommended", "words"),
    [
        ({"a": (1, 0.1), "b": (2, 0.1)}, "b", "It also beats every other candidate"),
        ({"a": (1, 0.1), "b": (1.1, 0.1)}, "b", "cannot rule out that a is better"),
        ({"a": (1, 0.1), "b": (9, 0.1, math.inf)}, "a", "cannot rule out that b is better"),
        ({"a": (0.1, 0.1), "b": (9, 0.1, 10)}, None, "The logs cannot tell whether any"),
        ({"a": (0.1, 0.1), "b": (-1, 0.1)}, None, "Among the candidates, a is the best"),
        ({"a": (-1, 0.1), "b": (-2, 0.1)}, None, "Keep the logging policy"),
        ({"a": (math.nan, 0.1)}, None, "The logs cannot tell whether a beats"),
    ],
)
def test_the_recommendation(candidates, recommended, words):
    found = comparison_of(**candidates)
    assert found.recommended == recommended
    assert words in found.recommendation
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["recommended"] == recommended
    assert list(found.to_frame().index) == found.ranking
    assert repr(found).startswith(found.recommendation[:20])


def test_no_claim_rests_on_an_unreliable_estimate():
    doubtful = report_of(Estimate(5.0, noise(0.1, 0)), "unreliable")
    found = Comparison({"a": doubtful, "b": report_of(Estimate(0.0, noise(0.1, 1)))})
    assert found.improvements == []
    assert found.could_be_best == found.ranking == ["a", "b"]


@pytest.mark.parametrize("wild", [(50, 40), (50, 0.1, 100), (50, 0.1, math.inf), (1e6, 1e6)])
@pytest.mark.parametrize("others", [1, 2, 6])
def test_a_huge_uncertain_estimate_ranks_first_but_is_not_recommended(wild, others):
    precise = {f"p{k}": (1 + k / 2, 0.05) for k in range(others)}
    found = comparison_of(wild=wild, **precise)
    assert found.ranking == ["wild", *reversed(precise)]
    assert found.recommended == found.leader == f"p{others - 1}"
    assert "wild" not in found.improvements
    assert "by estimate alone" in repr(found)


def test_of_two_improvements_the_surer_is_recommended():
    found = comparison_of(vague=(2.2, 0.05, 1.5), sure=(2, 0.05), low=(1, 0.05))
    assert found.improvements == found.ranking == ["vague", "sure", "low"]
    assert found.recommended == "sure"


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.dictionaries(
        st.integers(-50, 50),
        st.tuples(st.sampled_from([0.01, 3, 100]), st.sampled_from([0, 20, math.inf])),
        min_size=1,
        max_size=6,
    )
)
def test_the_ranking_follows_the_estimates_whatever_their_doubt(doubts):
    candidates = {str(value): (value, *doubt) for value, doubt in doubts.items()}
    found = comparison_of(failed=(math.nan, 1), overflowed=(math.inf, 1), **candidates)
    assert found.ranking == [*map(str, sorted(doubts, reverse=True)), "failed", "overflowed"]
    assert found.recommended in (found.improvements or [None])
    assert not any(found.beats(it, found.recommended) for it in found.improvements)
    blind = Comparison({name: replace(found[name], logged=None) for name in found})
    assert blind.ranking == found.ranking


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.integers(-50, 50), min_size=1, max_size=6, unique=True))
def test_precise_estimates_rank_in_their_own_order(values):
    found = comparison_of(**{str(it): (it, 0.001 * (1 + it % 7)) for it in values})
    assert found.ranking == [str(it) for it in sorted(values, reverse=True)]
    assert found.could_be_best == found.ranking[:1]


def test_names_stay_text_and_none_is_reserved():
    names = ["[red]a[/b]", "logging policy", ":smile:"]
    found = comparison_of(**{name: (k + 1, 0.1) for k, name in enumerate(names)})
    assert all(name in repr(found) for name in names)
    assert found.difference(":smile:", "logging policy").value == 1
    assert found.difference(":smile:").value == 3
    assert "Choose \\x1b[2J:" in repr(comparison_of(**{"\x1b[2J": (1, 0.1)}))
    assert "\x1b" not in repr(replace(template(), policy="\x1b[2J"))
    with pytest.raises(KeyError, match="no policy 'x'"):
        found.beats(":smile:", "x")


def test_logs_that_stop_short_rank_candidates_without_a_baseline():
    task = component("environment", "ring:horizon=inf,gamma=0.99,length=20")
    policies = {"new": task.target, "uniform": "uniform"}
    found = opereg.compare(task.collect(200), policies, gamma=0.99, horizon=math.inf)
    assert (found.recommended, found.improvements) == ("new", [])
    assert "gain" not in repr(found)
    with pytest.raises(InputError, match="logging policy's own value"):
        found.difference("new")


@pytest.mark.parametrize(
    ("policies", "options", "words"),
    [
        ({}, {}, "no policies"),
        (mdp.TARGET, {}, "Give a dict"),
        ([mdp.TARGET], {"gama": 1}, "no setting gama"),
        ([mdp.TARGET], {"interval": "bootstrap"}, "no bootstrap interval"),
        ({"a": mdp.TARGET, "b": 2 * mdp.TARGET}, {}, "policy b gives"),
        ({"a": mdp.TARGET, "b": "gone.npy"}, {}, "candidate b: gone.npy"),
        ("nowhere/*.d3", {}, "holds no policy"),
    ],
)
def test_bad_input(policies, options, words):
    with pytest.raises(InputError, match=words):
        opereg.compare(mdp.sampled_logs(), policies, **options)


def test_half_the_width_takes_four_times_the_episodes():
    report = report_of(Estimate(1.0, noise(0.1, 0)))
    width = np.ptp(report.interval)
    assert report.episodes_for(width).more == 0
    assert report.episodes_for(width / 2).total == pytest.approx(4 * N, abs=1)
    with pytest.raises(InputError, match="width is 0"):
        report.episodes_for(0)
    with pytest.raises(InputError, match="wider"):
        report.episodes_for(1e-200)
    assert "new units" in str(replace(report, n_episodes=2 * N).episodes_for(width / 2))


@pytest.mark.parametrize(
    ("lasting", "floor"),
    [
        ({"allowance": 0.5, "unsupported": 0.1}, 1),
        ({"bias": 0.5}, 1),
        ({"rivals": (Estimate(2.0, noise(0.1, 1)),)}, 1),
        ({"allowance": math.inf}, math.inf),
    ],
)
def test_more_episodes_do_not_remove_bias(lasting, floor):
    found = Comparison({"a": report_of(Estimate(1.0, noise(0.1, 0), **lasting))})
    for sizing in found["a"].episodes_for(0.9), found.difference("a").episodes_for(0.9):
        assert (sizing.more, sizing.floor) == (None, floor)
        assert "cannot be counted on" in str(sizing)
        json.dumps(sizing.to_dict(), allow_nan=False)


def test_logging_the_episodes_asked_for_gives_the_width():
    task = component("environment", "ring")

    def gain(episodes, seed):
        return opereg.compare(task.collect(episodes, seed), {"a": task.target}).difference("a")

    needed = gain(300, 0).episodes_for(0.15).total
    assert np.ptp(gain(needed, 1).interval) == pytest.approx(0.15, rel=0.2)


def test_episodes_that_outlast_the_logs_are_no_gain():
    rng, n = np.random.default_rng(0), 5000
    lives = rng.geometric(0.15, n)
    ends = np.minimum(lives, 20).cumsum()
    logs = opereg.Trajectories(
        observations=rng.integers(3, size=ends[-1]),
        actions=rng.integers(2, size=ends[-1]),
        rewards=np.ones(ends[-1]),
        offsets=np.append(0, ends),
        terminated=lives <= 20,
        log_propensities=np.full(ends[-1], np.log(0.5)),
        final_observations=rng.integers(3, size=n),
    )
    comparison = opereg.compare(logs, {"the same": [0.45, 0.55]}, horizon=100)
    assert comparison["the same"].value == pytest.approx(1 / 0.15, abs=0.2)
    assert not comparison.improvements
