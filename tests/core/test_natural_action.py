"""Policies with a parameter named `action`: modified treatment policies."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import opereg
import tiny_mdp as mdp
from covering import covers
from opereg.engine import subsample
from opereg.io import blocks
from simulated_studies import doses, logs_of, trial, value_by_step

AS_A_TABLE = np.array([mdp.BEHAVIOR[0, ::-1], [0.0, 1.0]])
TRUTH = (mdp.true_q(target=AS_A_TABLE)[0] * AS_A_TABLE).sum(axis=1)[list(mdp.STARTS)].mean()


def contrary(states, action):
    return np.where(states == 0, 1 - action, 1)


def unknown(logs):
    return replace(logs, log_propensities=None)


@pytest.mark.parametrize("q", [None, mdp.WRONG_Q])
def test_known_propensities_give_the_value_of_the_stochastic_policy(q):
    settings = {"estimators": ["auto", "is", "pdis", "dr"], "q": q, "folds": 1}
    for logs, behavior in (mdp.exact_logs(), None), (unknown(mdp.exact_logs()), mdp.BEHAVIOR):
        report = opereg.evaluate(logs, contrary, behavior=behavior, **settings)
        mdp.assert_all_equal(report, TRUTH, 1e-9)


def test_a_right_q_makes_up_for_fitted_ratios():
    report = opereg.evaluate(unknown(mdp.exact_logs()), contrary, folds=1)
    assert report.value == pytest.approx(TRUTH)
    assert "estimated-propensities" in [it.code for it in report.findings]


def test_under_exploration():
    mixed = (opereg.with_exploration(it, 0.5, np.arange(2)) for it in (contrary, AS_A_TABLE))
    natural, table = (opereg.evaluate(mdp.exact_logs(), it, estimators="is").value for it in mixed)
    assert natural == pytest.approx(table)


def test_changing_nothing_has_the_error_of_the_mean_return():
    """A fixed stochastic policy's would be smaller, as it leaves out fitting the logger."""
    logs = logs_of(doses(300, 0))
    report, returns = opereg.evaluate(logs, "action"), logs.returns()
    assert report.value == pytest.approx(returns.mean())
    assert report.stderr == pytest.approx(returns.std(ddof=1) / 300**0.5, rel=0.01)


@pytest.mark.parametrize("behavior", [None, LogisticRegression()], ids=["default", "given"])
@pytest.mark.parametrize("amounts", [False, True])
def test_fitted_ratios_alone_find_the_value_of_a_lower_dose(amounts, behavior):
    def lower(x, step, action):
        return action - 0.5 if amounts else np.maximum(action - 1, 0)

    logs, truth = logs_of(doses(1500, 0, amounts=amounts)), doses(100_000, 1, lower, amounts)
    effect = value_by_step(truth)[-1] - value_by_step(doses(100_000, 1, amounts=amounts))[-1]
    found = opereg.compare(logs, [lower], estimators="wpdis", behavior=behavior, folds=2)
    assert covers(found.gain("lower").interval, effect) and found.improvements == ["lower"]


def test_blocks_give_the_numbers_of_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(subsample, "STEPS", 600)
    monkeypatch.setattr(subsample, "EPISODES", 100)
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 700)
    (logs := mdp.sampled_logs(1000)).save(path := tmp_path / "logs.parquet")
    whole, streamed = (opereg.evaluate(it, contrary, estimators="wpdis") for it in (logs, path))
    assert streamed.interval == pytest.approx(whole.interval)


def test_it_leaves_other_candidates_as_they_are():
    logs = logs_of(doses(200, 0))
    logs = replace(logs, log_propensities=np.log(np.full(logs.n_steps, 0.25)))
    comparison = opereg.compare(logs, ["min(action, 2)", "uniform"], estimators="dr", folds=2)
    alone = opereg.evaluate(logs, "uniform", estimators="dr", folds=2)
    assert comparison["uniform"].interval == alone.interval


def test_what_cannot_work_is_refused():
    with pytest.raises(opereg.InputError, match="cannot act on its own"):
        opereg.collect("CartPole-v1", lambda seen, action: action, episodes=2, horizon=2)
    with pytest.raises(opereg.InputError, match="cannot give the ratios"):
        opereg.evaluate(unknown(mdp.exact_logs()), contrary, behavior="counts")
    with pytest.raises(opereg.InputError, match="cannot carry a state"):
        opereg.evaluate(mdp.exact_logs(), lambda seen, action, state: (action, action))
    with pytest.raises(opereg.InputError, match="chooses -1"):
        opereg.evaluate(mdp.exact_logs(), "action - 1")


@pytest.mark.parametrize("known", [True, False])
def test_only_available_actions_are_natural_ones(known):
    """Each stage has two actions of its own, so a propensity gives the other's."""
    logs = logs_of(trial(400, 0))
    actions, stages = logs.actions + 2 * logs.steps, np.arange(4) // 2
    logs = replace(logs, actions=actions, available=stages == logs.steps[:, None])
    report = opereg.evaluate(logs if known else unknown(logs), "action if step == 0 else 3")
    assert report.overlap.mean_ratio == pytest.approx(1, abs=0.05)
    assert report.verdict == ("reliable" if known else "caution")
