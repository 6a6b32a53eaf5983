"""What a learner that is only a regression gets."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from opereg import ContinuousPolicy, InputError, Trajectories, evaluate
from opereg.components.registry import component
from opereg.testing import check_learner

TARGET = [0.2, 0.8]
EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass(frozen=True)
class Tree:
    """A regression tree that notes each fit."""

    fits: list = field(default_factory=list)

    def regression(self, inputs, targets, seed):
        self.fits.append(inputs.shape)
        tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20, random_state=seed)
        return tree.fit(inputs, targets).predict


def jumps(n=300, steps=6):
    """Action 1 earns 1 where a fresh reading is outside +-0.5, so 0.4 a step for the target."""
    rng = np.random.default_rng(0)
    readings, actions = rng.uniform(-1, 1, (n, steps + 1, 8)), rng.integers(2, size=n * steps)
    seen = readings[:, :-1].reshape(-1, 8)
    return Trajectories(
        observations=seen,
        actions=actions,
        rewards=1.0 * actions * (np.abs(seen[:, 2]) > 0.5),
        offsets=steps * np.arange(n + 1),
        terminated=np.zeros(n, bool),
        log_propensities=np.full(n * steps, np.log(0.5)),
        final_observations=readings[:, -1],
    )


def width(report):
    return report.interval[1] - report.interval[0]


def test_auto_pools_with_it_and_gains_where_smooth_features_miss():
    tree = Tree()
    report, usual = (evaluate(jumps(), TARGET, q=q, ratio=q, folds=2) for q in (tree, "adaptive"))
    assert "drl-pooled" in str(report)
    assert "Tree" in {it["name"] for it in report.to_dict()["components"]}
    assert report.interval[0] < 2.4 < report.interval[1]
    assert width(report) < width(usual)


def test_on_the_readme_s_log_it_is_as_narrow_as_the_default():
    files = [EXAMPLES / "frozen_lake.csv", EXAMPLES / "frozen_lake_policy.csv"]
    report, usual = (evaluate(*files, horizon=100, q=q) for q in (Tree(), None))
    assert report.interval == pytest.approx(usual.interval, abs=0.02)


def test_it_joins_auto_though_it_holds_a_list():
    auto = replace(component("estimator", "auto"), learners=(tree := Tree()))
    report = evaluate(jumps(), TARGET, estimators=auto, folds=2)
    assert tree.fits
    assert 2 < report.interval[0] < 2.4 < report.interval[1] < 2.8


def test_the_fits_do_not_grow_with_the_horizon():
    short, long = Tree(), Tree()
    evaluate(jumps(100, 3), TARGET, q=short, ratio=short, folds=2)
    evaluate(jumps(100, 30), TARGET, q=long, ratio=long, folds=2)
    assert 0 < len(long.fits) == len(short.fits) <= 16


def test_drift_is_found():
    logs = jumps()
    logs = replace(logs, rewards=logs.rewards * (logs.steps >= 3))
    report = evaluate(logs, TARGET, q=Tree(), folds=2)
    assert "change with the step" in " ".join(str(report).split())
    assert 0.7 < report.interval[0] < 1.2 < report.interval[1] < 1.7


@pytest.mark.parametrize(
    ("estimator", "horizon", "truth"),
    [("drl-stationary", np.inf, 0.8), ("drl", 2, 0.6), ("mis", 2, 0.6)],
)
def test_it_serves_weights_and_the_infinite_horizon(estimator, horizon, truth):
    tree, settings = Tree(), {"gamma": 0.5, "horizon": horizon, "folds": 2, "level": 0.999}
    report = evaluate(jumps(), TARGET, estimators=estimator, q=tree, ratio=tree, **settings)
    assert truth - 0.4 < report.interval[0] < truth < report.interval[1] < truth + 0.4


def test_it_serves_weights_without_action_ratios():
    logs, tree = jumps(steps=2), Tree()
    moves = np.random.default_rng(1).normal(size=logs.n_steps)
    logs = replace(logs, actions=moves, rewards=moves + logs.observations[:, 0])
    policy = ContinuousPolicy(lambda seen: np.full(len(seen), 0.5), "half")
    report = evaluate(logs, policy, estimators="drl", q=tree, ratio=tree, folds=2, level=0.999)
    assert tree.fits
    assert 0.6 < report.interval[0] < 1.0 < report.interval[1] < 1.4


def test_it_passes_the_checks():
    assert ("no-leakage", "passed", "") in check_learner(Tree())


@pytest.mark.parametrize("predict", [lambda inputs: inputs, lambda inputs: inputs[:, 0] * np.nan])
def test_predictions_that_do_not_fit_are_refused(predict):
    class Broken:
        def regression(self, inputs, targets, seed):
            return predict

    with pytest.raises(InputError, match="one finite number for each row"):
        evaluate(jumps(), TARGET, q=Broken())
