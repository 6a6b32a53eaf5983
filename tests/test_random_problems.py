"""The problems behind benchmarks/families.py have the truths and propensities that they claim."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

# Last on the path, since benchmarks/coverage.py has the name of a package.
sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import families
import problems
from problem_truths import exact_totals, sampled_totals, value

BENT = [(None, 0), *((bend, 3) for bend in problems.BENDS)]
CASES = [(family, *bent) for family in problems.FAMILIES for bent in BENT]
draw = cache(problems.draw)


def uncut_returns(problem, actor, n=12_000):
    process = replace(problem.process, bend=replace(problem.process.bend, leaving=0.0))
    returns = process.simulate(actor, n, np.random.default_rng(1)).returns(problem.gamma)
    return returns.mean(), returns.std() / n**0.5


@pytest.mark.parametrize("case", CASES, ids=str)
def test_truths_are_the_mean_returns_of_uncut_episodes(case):
    problem = draw(*case, 0)
    mean, error = uncut_returns(problem, problem.process.target)
    assert abs(mean - problem.truth) < 4 * error
    assert problem.truth_error < 0.07 * problem.scale
    if problem.tied:
        mean, error = uncut_returns(problem, problem.process.logger)
        assert abs(mean - problem.logger_value) < 4 * error
        assert -1e-9 < (problem.logger_value - problem.truth) / problem.scale < 0.2


@pytest.mark.parametrize("bent", BENT, ids=str)
@pytest.mark.parametrize("family", ["tabular", "rare"])
def test_rollouts_agree_with_dynamic_programming(family, bent):
    drawn = (draw(family, *bent, seed) for seed in range(20))
    problem = next(it for it in drawn if it.truth_error == 0 and it.horizon > 1)
    process, rng = problem.process, np.random.default_rng(2)
    assert value(process, exact_totals(process, process.target)) == (problem.truth, 0)
    rollouts = np.hstack([sampled_totals(process, process.target, rng) for _ in range(4)])
    mean, error = value(process, rollouts)
    assert abs(mean - problem.truth) < 4 * error


@pytest.mark.parametrize("case", CASES, ids=str)
def test_propensities_are_those_of_the_draw(case):
    problem = draw(*case, 0)
    logs, process = problem.logs, problem.process
    propensities, rows = np.exp(logs.log_propensities), np.arange(logs.n_steps)
    scores = process.scores(process.system.read(logs.observations))
    by_type = [process.logger(scores, np.array(kind))[logs.actions, rows] for kind in (-1, 1)]
    matches = np.isclose(by_type, propensities, rtol=1e-4)
    assert np.logical_and.reduceat(matches, logs.offsets[:-1], axis=1).any(0).all()
    assert matches.all() == (case[1] != "hidden-type")
    # Given the past, 1{a} / propensity has mean 1 only if a was drawn with that probability.
    weights = (logs.actions == logs.action_labels[:, None]) / propensities
    assert (abs(weights.mean(1) - 1) < 4 * weights.std(1) / logs.n_steps**0.5).all()


@pytest.mark.parametrize("family", problems.FAMILIES)
def test_the_target_read_from_observations_has_the_true_value(family):
    problem = draw(family, "hidden-type", 3, 0)
    process = problem.process
    logs = process.simulate(process.target, 500, np.random.default_rng(3))
    probabilities = problem.target(logs.observations)[np.arange(logs.n_steps), logs.actions]
    np.testing.assert_allclose(probabilities, np.exp(logs.log_propensities), atol=1e-4)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_only_drop_out_cuts_episodes(case):
    problem = draw(*case, 0)
    cut = (problem.logs.lengths < problem.horizon) & ~problem.logs.terminated
    assert cut.any() == (case[1] == "drop-out")


def test_problems_depend_on_the_seed_and_the_set_and_degree_0_is_shared():
    first, again = (problems.draw("tabular", bend, 0, 1) for bend in ("drift", "drop-out"))
    np.testing.assert_array_equal(first.logs.rewards, again.logs.rewards)
    others = [draw("tabular", None, 0, 3), draw("tabular", None, 0, 1, held_back=True)]
    assert len({it.truth for it in [first, *others]}) == 3


def test_a_row_counts_refusals_and_marks_misses():
    def trial(error, interval, verdict):
        fixed = {"truth": 10, "scale": 2, "tied": True, "improves": False}
        singles = {"dm": np.nan, "dr": 10 + error / 2}
        answer = {"value": 10 + error, "interval": interval, "verdict": verdict}
        return fixed | answer | {"singles": singles}

    trials = [
        trial(2, (9, 15), "reliable"),
        trial(-2, (7, 9), "reliable"),
        trial(2, (8, 16), "caution"),
        trial(2, (-np.inf, np.inf), "unreliable"),
        {"refusal": "no"},
    ]
    row = families.cells(trials)
    figures = ["5", "1", "75.0%", "25.0%", "50.0%", "50.0%", "3.50", "2.00", "0.0%", "1.00"]
    assert [cell.split()[0] for cell in row] == figures
    assert [k for k, cell in enumerate(row) if families.MISS in cell] == [1, 2, 5, 7]
