"""Drop-out that depends on the history, and missing outcomes."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.tree import DecisionTreeClassifier

import opereg
import tiny_mdp as mdp
from dropping_out import cut_logs, logs_lacking_outcomes, stopped
from opereg.cli import main
from opereg.engine import source
from opereg.score import mean_score, residuals

STUDIES = Path(__file__).parents[3] / "shared/public/studies"
EVERY = [*mdp.ESTIMATORS, "auto", "drl-pooled", "drl-lagged:k=1", "model-based", "magic"]
EXACT = {
    "state": cut_logs,
    "state, with finals": lambda: cut_logs(finals=True),
    "action": lambda: cut_logs("action"),
    "reward": lambda: cut_logs("reward"),
    "next state": lambda: cut_logs("next state", finals=True),
    "missing outcomes": logs_lacking_outcomes,
}


def exactly(logs, estimators=EVERY, **settings):
    return opereg.evaluate(logs, mdp.TARGET, gamma=0.9, folds=1, estimators=estimators, **settings)


def is_modelled(report):
    return any("missing at random" in note for note in report.notes)


def patients(seed, n=2000, leaving=(0.3, 0.02), noise=0.0):
    """Six visits that pay well + 0.2 action, after each of which the unwell tend to leave."""
    rng = np.random.default_rng(seed)
    well = (np.cumsum(rng.random((n, 6)) < [0.5, *[0.05] * 5], axis=1) % 2).ravel()
    actions = rng.integers(2, size=6 * n)
    logs = opereg.Trajectories(
        observations=well + noise * rng.normal(size=6 * n) if noise else well,
        actions=actions,
        rewards=well + 0.2 * actions + 0.3 * rng.normal(size=6 * n),
        offsets=np.arange(n + 1) * 6,
        terminated=np.zeros(n, bool),
        log_propensities=np.full(6 * n, math.log(0.5)),
    )
    leaves = (rng.random(6 * n) < np.take(leaving, well)) | (logs.steps == 5)
    return stopped(logs, leaves.reshape(n, 6).argmax(axis=1) + 1)


@dataclass(frozen=True)
class OwnWeighting:
    """Importance sampling as a plugin might write it."""

    def needs(self, sample):
        return ["behavior"]

    def estimate(self, sample, nuisances):
        weights = np.exp(nuisances.log_cumulative_ratio) / sample.censoring_survival
        psi = sample.episode_sum(sample.discounts * weights * sample.rewards)
        return opereg.Estimate(psi.mean(), psi - psi.mean())


@dataclass(frozen=True)
class OwnResiduals:
    def needs(self, sample):
        return ["q", "ratio", "behavior"]

    def estimate(self, sample, nuisances):
        weights = sample.discounts * nuisances["ratio"].action / sample.censoring_survival
        return mean_score(sample, weights * residuals(sample, nuisances.q), nuisances.q)


@dataclass(frozen=True)
class OwnTable:
    """A learner of q that knows nothing of weights."""

    def fit_q(self, fold):
        train, table, v = fold.train, np.zeros((4, 2, 2)), np.zeros(len(fold.train.points))
        for step in 2, 1, 0:
            rows, points = train.rows_by_step[step], train.points_by_step[step]
            ahead = train.following(v[train.successors[rows]], v[rows] + 7, rows)
            cells = 2 * train.observations[rows] + train.actions[rows]
            totals = np.bincount(cells, train.rewards[rows] + train.gamma * ahead)
            table[step] = (totals / np.bincount(cells)).reshape(2, 2)
            v[points] = train.target.mean(table[step, train.observations[points]], points)

        def predict(sample):
            q = table[sample.point_steps, sample.observations]
            logged = q[np.arange(sample.n_steps), sample.actions]
            return opereg.Values(logged, sample.target.mean(q, slice(None)))

        return predict


@pytest.mark.parametrize("kind", EXACT)
def test_every_estimator_and_the_logged_return_are_exact(kind):
    report = exactly(EXACT[kind](), [*EVERY, OwnWeighting(), OwnResiduals()])
    mdp.assert_all_equal(report, mdp.truth(0.9), 1e-10)
    assert report.logged_return == pytest.approx(mdp.exact_logs().returns(0.9).mean(), abs=1e-10)
    assert is_modelled(report)


@pytest.mark.parametrize("kind", ["reward", "missing outcomes"])
@pytest.mark.parametrize(
    "learners",
    [
        {"q": mdp.WRONG_Q},
        {"ratio": mdp.WRONG_RATIO},
        {"q": OwnTable(), "ratio": "histogram"},
        {"q": "tabular", "ratio": "tabular:regress=state-action"},
        {"q": "linear:ridge=0", "ratio": "linear:ridge=0,regress=balanced"},
        {"q": "retrace", "behavior": "counts"},
    ],
)
def test_each_learner_accounts_for_it(kind, learners):
    right = ["dm"] * (learners.get("q") is not mdp.WRONG_Q)
    right += ["mis"] * (learners.get("ratio") is not mdp.WRONG_RATIO)
    mdp.assert_all_equal(exactly(EXACT[kind](), ["drl", *right], **learners), mdp.truth(0.9), 1e-9)


@pytest.mark.parametrize("kind", ["state, with finals", "missing outcomes"])
def test_a_right_q_makes_up_for_wrong_probabilities_of_staying(kind):
    report = exactly(EXACT[kind](), ["auto", "drl", "dr", "wdr"], censoring="kaplan-meier")
    mdp.assert_all_equal(report, mdp.truth(0.9), 1e-10)
    assert abs(exactly(EXACT[kind](), "pdis", censoring="kaplan-meier").value - report.value) > 0.01


def test_it_does_so_without_final_observations_too():
    whole = exactly(mdp.exact_logs(ending=False), "pdis").value
    report = exactly(cut_logs(ending=False), ["auto", "drl", "dr"], censoring="kaplan-meier")
    mdp.assert_all_equal(report, whole, 1e-10)


@pytest.mark.parametrize("kind", ["reward", "missing outcomes"])
def test_unending_returns_are_exact(kind):
    report = exactly(EXACT[kind](), [*mdp.STATIONARY, "dualdice"], horizon=math.inf)
    mdp.assert_all_equal(report, mdp.stationary(0.9)[0], 1e-8)


@pytest.mark.parametrize("kind", ["reward", "missing outcomes"])
def test_risk_and_sensitivity_are_those_of_the_whole_logs(kind):
    whole, cut = (
        opereg.evaluate(logs, mdp.TARGET, folds=1, risk=True, sensitivity=[2])
        for logs in (mdp.exact_logs(), EXACT[kind]())
    )
    for x in -1, 1.2, 4.2:
        assert cut.risk.chance_below(x).value == pytest.approx(whole.risk.chance_below(x).value)
    assert cut.sensitivity.lower == pytest.approx(whole.sensitivity.lower, abs=1e-6)


def test_a_missing_outcome_is_no_reward_of_zero():
    logs = logs_lacking_outcomes()
    observed = np.ones(logs.n_steps)
    observed[logs.offsets[1:] - 1] = ~logs.unobserved
    shifted = replace(logs, rewards=logs.rewards + 100 * observed)
    before, after = (
        exactly(it, horizon=1, estimators=EVERY[:9], risk=True) for it in (logs, shifted)
    )
    mdp.assert_all_equal(after, before.value + 100, 1e-9)
    assert after.risk.grid.min() >= 98


def test_the_logged_return_of_one_step_is_doubly_robust():
    blind = DecisionTreeClassifier(max_depth=1)
    report = exactly(logs_lacking_outcomes(), "wis", horizon=1, censoring=blind)
    whole = exactly(mdp.exact_logs(), "wis", horizon=1)
    assert report.logged_return == pytest.approx(whole.logged_return)
    assert abs(report.value - mdp.truth(horizon=1)) > 0.01


def test_a_last_step_without_any_outcome_is_not_reached():
    logs = mdp.exact_logs(ending=False)
    blank = stopped(logs, logs.lengths, unobserved=True)
    with pytest.raises(opereg.InputError, match="horizon of 2 or less"):
        exactly(blank, "wdr")
    assert exactly(blank, "wdr", horizon=2).value == pytest.approx(exactly(logs, horizon=2).value)


@pytest.mark.parametrize("cuts", ["random", "unequal limits"])
def test_unrelated_cuts_keep_the_shares_by_step(cuts):
    def keeps_them(seed):
        logs = mdp.sampled_logs(1000, seed, cuts=cuts, finals="mixed")
        report, plain = (exactly(logs, "wpdis", censoring=it) for it in (None, "kaplan-meier"))
        return report.interval == plain.interval and not is_modelled(report)

    assert sum(map(keeps_them, range(20))) >= 17


@pytest.mark.parametrize(
    ("noise", "censoring"),
    [
        (0, None),
        (0.1, None),
        (0, "drop-out:model=logistic"),
        (0, DecisionTreeClassifier(max_depth=1)),
    ],
)
def test_patients_who_leave_when_unwell(noise, censoring):
    logs, names = patients(0, noise=noise), ["auto", "wpdis"]
    report = opereg.evaluate(logs, [0.2, 0.8], estimators=names, censoring=censoring)
    for result in report.estimates.values():
        assert result.interval[0] < 3.96 < result.interval[1] < result.interval[0] + 0.7
    assert report.logged_return == pytest.approx(3.6, abs=0.2)
    assert report.verdict == "reliable"


@pytest.mark.parametrize("noise", [0, 0.1])
def test_blocks_give_the_answer_of_the_whole(monkeypatch, noise):
    logs, names = patients(1, 600, noise=noise), ["wpdis", "pdis", "drl-pooled"]
    whole = opereg.evaluate(logs, [0.2, 0.8], estimators=names)
    monkeypatch.setattr(source, "BLOCK_STEPS", 800)
    monkeypatch.setattr(source.LogSource, "_fits", False)
    blocks = opereg.evaluate(logs, [0.2, 0.8], estimators=names)
    for name in names:
        assert blocks[name].interval == pytest.approx(whole[name].interval, rel=1e-6)
    assert blocks.logged_return == pytest.approx(whole.logged_return)


def test_the_verdict_says_where_nobody_stays():
    report = opereg.evaluate(
        patients(0, leaving=(1, 0.02)), [0.2, 0.8], estimators=["auto", "wpdis"]
    )
    for result in report.estimates.values():
        assert result.verdict == "unreliable"
        assert "drop-out" in [finding.code for finding in result.findings]
    low, high = report["wpdis"].interval
    assert -math.inf < low < 3.96 < high < math.inf


@pytest.mark.parametrize("share", [0.003, 0.01, 0.5])
def test_an_arm_without_outcomes_is_unknown_to_the_targets_that_take_it(share):
    rng, n = np.random.default_rng(0), 2000
    actions = (rng.random(n) < share).astype(int)
    missing = (actions == 1) | (rng.random(n) < 0.1)
    logs = opereg.Trajectories(
        observations=np.zeros(n, int),
        actions=actions,
        rewards=rng.normal(size=n) * ~missing,
        offsets=np.arange(n + 1),
        terminated=~missing,
        unobserved=missing,
        log_propensities=np.log(np.where(actions, share, 1 - share)),
    )
    verdicts = [opereg.evaluate(logs, target).verdict for target in ([0.5, 0.5], [1.0, 0.0])]
    assert verdicts == ["unreliable", "reliable"]


def test_the_command_takes_a_learner(tmp_path):
    patients(0, 500).save(path := tmp_path / "logs.parquet")

    def notes(*options):
        arguments = ["evaluate", str(path), "--policy", "uniform", "--json", *options]
        return " ".join(json.loads(CliRunner().invoke(main, arguments).stdout)["notes"])

    assert "missing at random" in notes()
    assert "missing at random" not in notes("--censoring", "kaplan-meier")


@pytest.mark.parametrize("censoring", ["tabular", 0.9, "drop-out:model=forest"])
def test_a_wrong_setting_is_refused(censoring):
    with pytest.raises(opereg.InputError, match=r"censoring|model"):
        opereg.evaluate(mdp.exact_logs(), mdp.TARGET, censoring=censoring)


@pytest.mark.skipif(not STUDIES.exists(), reason="the public studies are not here")
class TestPublishedStudies:
    def test_the_natural_course_under_drop_out(self):
        columns = {"episode": "id", "step": "t0", "obs": "L", "action": "A", "reward": "Y"}
        logs = opereg.load(
            STUDIES / "gformula_censor.csv.gz", {**columns, "terminated": "Y", "censored": "C"}
        )
        report = opereg.evaluate(logs, "logged")
        assert (report.value, report.logged_return) == pytest.approx((0.565, 0.565), abs=0.002)
        assert report.interval == pytest.approx((0.556, 0.574), abs=0.002)

    def test_the_effect_of_quitting_smoking(self):
        covariates = "sex,race,age,education,smokeintensity,smokeyrs,exercise,active,wt71"
        columns = {"obs": covariates, "action": "qsmk", "reward": "wt82_71"}
        policies = {"quit": [0.0, 1.0], "smoke": [1.0, 0.0]}
        comparison = opereg.compare(STUDIES / "nhefs.csv", policies, columns=columns)
        effect = comparison.difference("quit", "smoke")
        # The published 3.4 to 3.5 kg adjusts for hand-picked squares. The standard error is 0.5.
        assert effect.value == pytest.approx(3.45, abs=0.25)
        assert 2 < effect.interval[0] < 3.4 < 3.5 < effect.interval[1] < 5
