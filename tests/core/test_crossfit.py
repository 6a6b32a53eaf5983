"""Folds, shared fits, and what a fit may see."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import tiny_mdp as mdp
from opereg import Behavior, Estimate, InputError, Need, Values, evaluate
from opereg.components import registry
from opereg.data.episodes import episode_keys
from opereg.engine.folds import Split
from tiny_mdp import ESTIMATORS, TARGET, sampled_logs


def assign_folds(ids, folds, seed, repeat=0):
    return Split(folds, seed, repeat).assign(episode_keys(ids))


@dataclass(frozen=True, eq=False)
class Recording:
    """A learner of every role that notes each fit, and each prediction."""

    fits: list = field(default_factory=list)
    predictions: list = field(default_factory=list)

    def _fit(self, role, learner, fold):
        trained = frozenset(fold.train.points)
        self.fits.append((role, trained))
        model = getattr(registry.component("learner", learner), f"fit_{role}")(fold)

        def predict(sample):
            self.predictions.append((role, trained, frozenset(sample.points)))
            return model(sample)

        return predict

    def fit_q(self, fold):
        return self._fit("q", "tabular", fold)

    def fit_ratio(self, fold):
        return self._fit("ratio", "histogram", fold)

    def fit_behavior(self, fold):
        return self._fit("behavior", "logged", fold)


@dataclass(frozen=True, eq=False)
class Peek:
    """An estimator that keeps the held-out predictions."""

    roles: tuple
    seen: dict = field(default_factory=dict)

    def needs(self, sample):
        return self.roles

    def estimate(self, sample, nuisances):
        self.seen.update({role: nuisances[role] for role in self.roles})
        return Estimate(0.0, np.zeros(sample.n_episodes))


def recorded(**settings):
    learner = Recording()
    roles = dict.fromkeys(("q", "ratio", "behavior"), learner)
    evaluate(sampled_logs(), TARGET, estimators=ESTIMATORS, **roles, **settings)
    return learner


@pytest.mark.parametrize(("folds", "repeats"), [(1, 1), (5, 1), (3, 2)])
def test_each_role_is_fitted_once_a_fold_for_all_estimators(folds, repeats):
    fits = recorded(folds=folds, repeats=repeats).fits
    assert len(set(fits)) == len(fits)
    assert Counter(role for role, _ in fits) == dict.fromkeys(
        ("q", "ratio", "behavior"), folds * repeats
    )


def test_a_model_predicts_only_its_own_fold_or_its_training_episodes():
    for role, trained, predicted in recorded().predictions:
        assert trained.isdisjoint(predicted) or (role, trained) == ("behavior", predicted)


def test_a_need_shares_the_fit_of_an_equal_learner():
    peek = Peek(("q", Need("q", "tabular"), Need("q", "linear")))
    evaluate(sampled_logs(), TARGET, estimators=peek, q="tabular")
    chosen, same, other = peek.seen.values()
    assert chosen is same is not other


@pytest.mark.parametrize("learner", ["tabular", "tabular:pool=true", "linear", "sklearn"])
def test_an_episode_cannot_change_the_predictions_for_others_in_its_fold(learner):
    logs = replace(sampled_logs(100), log_propensities=None)
    fold = assign_folds(logs.episode_ids, 2, seed=0)[logs.episodes]
    changed = (fold == 0) & (logs.episodes < 50)
    altered = replace(
        logs,
        actions=np.where(changed, 1 - logs.actions, logs.actions),
        rewards=np.where(changed, 1.0, logs.rewards),
    )

    def predictions(logs):
        peek = Peek(("q", "ratio", "behavior"))
        roles = {"q": learner, "ratio": learner, "behavior": "counts"}
        evaluate(logs, TARGET, estimators=peek, folds=2, **roles)
        q, ratio, behavior = peek.seen.values()
        return q.q, ratio.action, behavior.log_propensities

    for before, after in zip(predictions(logs), predictions(altered), strict=True):
        alongside = (fold == 0) & ~changed
        np.testing.assert_allclose(before[alongside], after[alongside], atol=1e-12)
        assert not np.allclose(before[fold == 1], after[fold == 1])


@pytest.mark.parametrize("ids", [np.arange(-500, 2500), np.arange(3000).astype(str)])
def test_folds_come_from_ids_and_the_seed(ids):
    folds = assign_folds(ids, 5, seed=0)
    shard = np.random.default_rng(0).permutation(3000)[:100]
    np.testing.assert_array_equal(assign_folds(ids[shard], 5, seed=0), folds[shard])
    np.testing.assert_allclose(np.bincount(folds), 600, rtol=0.15)
    for other in assign_folds(ids, 5, seed=1), assign_folds(ids, 5, seed=0, repeat=1):
        assert np.mean(other == folds) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("learner", ["tabular", "kernel", "sklearn"])
def test_the_same_seed_gives_the_same_numbers(learner):
    first, again, other = (
        evaluate(sampled_logs(), TARGET, estimators="drl", q=learner, folds=2, seed=seed)
        for seed in (3, 3, 4)
    )
    assert first.to_dict() == again.to_dict()
    assert first.value != other.value


def test_the_order_of_episodes_does_not_matter():
    logs = sampled_logs(cuts="random", finals="mixed")
    order = np.random.default_rng(0).permutation(logs.n_episodes)
    shuffled = replace(mdp.select(logs, order), episode_ids=order)
    first, second = (
        evaluate(each, TARGET, estimators=ESTIMATORS, q="tabular", ratio="tabular")
        for each in (logs, shuffled)
    )
    for name in ESTIMATORS:
        assert second[name].value == pytest.approx(first[name].value, abs=1e-12)
        np.testing.assert_allclose(second[name].influence, first[name].influence[order], atol=1e-9)


def test_repeats_average_away_the_noise_of_the_split():
    logs = sampled_logs(100)

    def spread(repeats):
        settings = {"estimators": "drl", "q": "tabular", "folds": 2, "repeats": repeats}
        return np.std([evaluate(logs, TARGET, seed=seed, **settings).value for seed in range(10)])

    assert spread(9) < 0.6 * spread(1)


def test_unregistered_estimators_and_learners_run():
    class Constant:
        def fit_q(self, fold):
            return lambda sample: Values(np.ones(sample.n_steps), np.ones(len(sample.points)))

    class StartingValue:
        def needs(self, sample):
            return ["q"]

        def estimate(self, sample, nuisances):
            initial = nuisances.q.v[sample.starts]
            return Estimate(initial.mean(), initial - initial.mean())

    report = evaluate(mdp.exact_logs(), TARGET, estimators=[StartingValue(), "dr"], q=Constant())
    assert (report.estimator, report.value) == ("StartingValue", 1.0)
    assert report["dr"].value == pytest.approx(mdp.truth(), abs=1e-12)
    assert "q=Constant" in str(report)


def test_a_prediction_that_is_not_finite_names_its_learner():
    class Broken:
        def fit_behavior(self, fold):
            return lambda sample: Behavior(np.full(sample.n_steps, np.nan))

    with pytest.raises(InputError, match=r"behavior learner Broken.*not finite"):
        evaluate(sampled_logs(), TARGET, estimators="pdis", behavior=Broken())
