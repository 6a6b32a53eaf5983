"""The checks pass sound components, and catch the bugs planted in them."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pytest
from click.testing import CliRunner

from opereg import Behavior, Claims, Estimate, InputError, Trajectories, Truth, Values, Weights
from opereg.cli import main
from opereg.score import chained, residuals, score
from opereg.testing import (
    check_adapter,
    check_environment,
    check_estimator,
    check_learner,
    parametrize_with_checks,
)
from opereg_plugins.environments.ring import Ring
from plugin_site import offering, temporary_site


def failures(check, *arguments):
    with pytest.raises(AssertionError) as raised:
        check(*arguments)
    return set(re.findall(r"^- ([\w-]+): ", str(raised.value), re.MULTILINE))


@dataclass(frozen=True)
class Undeclared:
    """dr by hand, with a bug of choice and no claims."""

    bug: str = ""

    def needs(self, sample):
        sample.census.require_whole_episodes()
        return ["q", "behavior"]

    def estimate(self, sample, nuisances):
        bug, logs = self.bug, nuisances.log_cumulative_ratio
        if bug == "writes to the shared ratios":
            logs *= 0.5
        if bug == "writes to the rewards":
            sample.rewards[0] = 0
        weights = np.exp(logs)
        if bug == "ratio off by one":
            weights = sample.previous(weights, first=1.0)
        weights = weights * (1 if bug == "no discount" else sample.discounts)
        weights = weights / (1 if bug == "ignores cuts" else sample.censoring_survival)
        if bug == "normalises its block":
            weights = weights / weights[sample.first].mean()
        scores = self.scores(sample, weights, nuisances.q)
        value = scores.mean()
        if bug == "unseeded":
            value += 1e-10 * np.random.default_rng().normal()
        if bug == "depends on the order":
            value += 1e-3 * (np.exp(logs[sample.first]).mean() - 1) * scores[:10].sum()
        scale = 1 / len(scores) if bug == "influence divided by n" else 1
        return Estimate(value, scale * (scores - scores.mean()))

    def scores(self, sample, weights, q):
        return sample.episode_sum(weights * sample.rewards)


@dataclass(frozen=True)
class Robust(Undeclared):
    """The same with q, and with claims."""

    streams = True
    claims = Claims(robust_to=("q", "ratio"))

    def scores(self, sample, weights, q):
        correction = sample.episode_sum(weights * residuals(sample, q))
        return q.v[sample.starts] + correction * (self.bug != "no correction")


@dataclass(frozen=True)
class FalselyRobust(Undeclared):
    """Importance sampling that claims to survive wrong weights."""

    claims = Claims(robust_to=("ratio",))


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        (Undeclared("ratio off by one"), "exact"),
        (Undeclared("no discount"), "exact"),
        (Undeclared("ignores cuts"), "exact-with-cuts"),
        (Undeclared("writes to the shared ratios"), "inputs-untouched"),
        (Undeclared("writes to the rewards"), "runs"),
        (Undeclared("unseeded"), "deterministic"),
        (Undeclared("depends on the order"), "any-order"),
        (Undeclared("influence divided by n"), "influence"),
        (Robust("ratio off by one"), "robust-to-wrong-q"),
        (Robust("no discount"), "robust-to-wrong-q"),
        (Robust("no correction"), "robust-to-wrong-q"),
        (Robust("normalises its block"), "streams"),
        (FalselyRobust(), "robust-to-wrong-ratio"),
    ],
    ids=str,
)
def test_planted_bugs_in_estimators_are_caught(estimator, check):
    assert check in failures(check_estimator, estimator)


def test_every_failure_is_listed_with_what_to_do():
    with pytest.raises(AssertionError, match=r"fails 3 of 13(?s:.*)truth is .* Check each step's"):
        check_estimator(FalselyRobust("no discount"))


def test_an_estimator_that_can_never_run_fails():
    @dataclass(frozen=True)
    class Misspelt(Undeclared):
        """Asks for a role that no learner has."""

        def needs(self, sample):
            return ["behaviour"]

    assert failures(check_estimator, Misspelt) == {"runs"}


def test_options_must_be_fields_and_the_class_documented():
    class Plain:
        needs = Undeclared.needs

        def estimate(self, sample, nuisances):
            return score(sample, chained(sample, nuisances.log_cumulative_ratio))

    class Undecorated(Undeclared):
        """Its option is no field, since it lacks the decorator."""

        depth: int = 2

    assert failures(check_estimator, Plain) == {"docstring", "options-are-fields"}
    assert failures(check_estimator, Undecorated) == {"options-are-fields"}


def test_claims_are_checked_when_stated():
    with pytest.raises(InputError, match="tuple of 'q' and 'ratio'"):
        Claims(robust_to="q")


@dataclass(frozen=True)
class Constant:
    """One number for every state and action, with a bug of choice."""

    bug: str = ""

    streams = ("q", "ratio")

    @property
    def claims(self):
        return Claims(exact=self.bug == "claims to be exact")

    def fit_q(self, fold):
        bug = self.bug
        train = fold.sample if bug == "fits on held-out episodes" else fold.train
        mean = train.rewards[: 20 if bug == "depends on the order" else None].mean()
        if bug == "unseeded":
            mean += np.random.default_rng().normal()
        if bug == "writes to the discounts":
            train.discounts[:] = 1

        def predict(sample):
            level = mean + (bug == "centres its block") * sample.steps.mean()
            size = sample.n_steps if bug == "v only at rows" else len(sample.points)
            q = np.full(sample.n_steps, level) + (bug == "v is not the mean") * sample.actions
            return Values(q + (bug == "reads the reward") * sample.rewards, np.full(size, level))

        return predict

    def fit_ratio(self, fold):
        return lambda sample: Weights(np.ones(sample.n_steps), np.ones(sample.n_steps))

    def fit_behavior(self, fold):
        train = fold.sample if self.bug == "counts held-out actions" else fold.train
        return lambda sample: Behavior(np.full(sample.n_steps, -np.abs(train.actions).mean()))

    def choose(self, role, sample):
        if not sample.discrete:
            raise InputError("it needs discrete actions.")
        return self


@pytest.mark.parametrize(
    ("bug", "check"),
    [
        ("fits on held-out episodes", "no-leakage"),
        ("reads the reward", "no-leakage"),
        ("counts held-out actions", "no-leakage"),
        ("depends on the order", "any-order"),
        ("unseeded", "deterministic"),
        ("writes to the discounts", "predictions"),
        ("centres its block", "streams"),
        ("v only at rows", "predictions"),
        ("v is not the mean", "v-is-the-mean-of-q"),
        ("claims to be exact", "exact"),
    ],
)
def test_planted_bugs_in_learners_are_caught(bug, check):
    assert check in failures(check_learner, Constant(bug))


@dataclass(frozen=True)
class Flat:
    """One level for q, with a bug of choice."""

    level: float = 0.0
    bug: str = ""

    def fit_q(self, fold):
        if self.bug == "expects numbers":
            np.asarray(fold.train.observations, float)

        def predict(sample):
            v = np.full(len(sample.points), self.level)
            if self.bug == "ignores the target":
                v[: sample.n_steps] += 0.5
                return Values(self.level + sample.actions.reshape(sample.n_steps, -1)[:, 0], v)
            return Values(v[: sample.n_steps], v)

        return predict


@dataclass(frozen=True)
class Line:
    """Only a regression, whose predictions are multiplied by `factor`."""

    factor: float = 1.0

    def regression(self, inputs, targets, seed):
        slopes = np.linalg.lstsq(np.insert(inputs, 0, 1, axis=1), targets, rcond=1e-9)[0]
        return lambda inputs: self.factor * (slopes[0] + inputs @ slopes[1:])


@pytest.mark.parametrize("learner", [Flat(), Flat(0.01), Line(0.0)], ids=str)
def test_a_learner_that_predicts_nothing_fails_without_any_claim(learner):
    assert failures(check_learner, learner) == {"learns"}


def test_a_v_that_ignores_the_target_is_caught():
    assert "q-at-any-action" in failures(check_learner, Flat(1.0, "ignores the target"))


def test_a_learner_that_cannot_read_dicts_fails_once_and_is_told_where():
    with pytest.raises(AssertionError, match=r"fails 1 of (?s:.*)test_testing.*dict observations"):
        check_learner(Flat(1.0, "expects numbers"))


def test_an_estimator_that_cannot_read_dicts_fails_once():
    @dataclass(frozen=True)
    class Numeric(Undeclared):
        """Takes the observations for an array."""

        def estimate(self, sample, nuisances):
            sample.observations.mean()
            return super().estimate(sample, nuisances)

    assert failures(check_estimator, Numeric) == {"runs"}


def test_an_estimator_may_rely_on_v_being_0_at_the_horizon():
    @dataclass(frozen=True)
    class Trusting(Robust):
        """Reads v at the next point, without asking whether that is at the horizon."""

        def scores(self, sample, weights, q):
            ahead = sample.following(q.v[sample.successors], q.v[: sample.n_steps], slice(None))
            errors = sample.rewards + sample.gamma * ahead - q.q
            return q.v[sample.starts] + sample.episode_sum(weights * errors)

    outcomes = {it.check: it.status for it in check_estimator(Trusting)}
    assert outcomes["exact"] == outcomes["robust-to-wrong-q"] == "passed"


@dataclass(frozen=True, kw_only=True)
class Faulty(Ring):
    """The ring, with a bug of choice."""

    bug: str = ""

    def truth(self):
        return Truth(super().truth().value * (1.05 if self.bug == "wrong truth" else 1))

    def collect(self, episodes=None, seed=0, policy=None):
        if policy is not None:
            return super().collect(episodes, seed, policy)
        seed = {"unseeded": np.random.default_rng().integers(2**30), "one seed": 0}.get(
            self.bug, seed
        )
        acting = "uniform" if self.bug != "other actions" else [0.95, 0.05]
        logs = super().collect(episodes, int(seed), acting if "other" in self.bug else None)
        if self.bug != "other actions":
            return logs
        probabilities = self.behavior(logs.observations)[np.arange(logs.n_steps), logs.actions]
        return replace(logs, log_propensities=np.log(probabilities))


@pytest.mark.parametrize(
    ("bug", "check"),
    [
        ("wrong truth", "truth"),
        ("unseeded", "seeded-logs"),
        ("one seed", "seeded-logs"),
        ("other propensities", "propensities"),
        ("other actions", "propensities"),
    ],
)
def test_planted_bugs_in_environments_are_caught(bug, check):
    assert failures(check_environment, Faulty(bug=bug)) == {check}


@dataclass(frozen=True)
class Rewards:
    """Reads a reward from each line of a .rewards file, with a bug of choice."""

    bug: str = ""

    def reads(self, source):
        if self.bug == "expects a path":
            return source.suffix == ".rewards"
        suffixes = {"takes tables": (".rewards", ".csv"), "blind": ()}.get(self.bug, (".rewards",))
        return isinstance(source, Path) and (source.suffix in suffixes or self.bug == "greedy")

    def read(self, source, columns):
        try:
            rewards = np.array(source.read_bytes().split(), float)
        except ValueError as error:
            if self.bug == "bare errors":
                raise
            raise InputError("give a number on each line.") from error
        zeros, ends = np.zeros(len(rewards), int), np.array([True])
        return Trajectories(
            observations=zeros,
            actions=zeros,
            rewards=rewards,
            offsets=[0, len(zeros)],
            terminated=ends,
        )


@pytest.mark.parametrize(
    ("bug", "check"),
    [
        ("expects a path", "claims-nothing-foreign"),
        ("greedy", "claims-nothing-foreign"),
        ("takes tables", "leaves-other-logs"),
        ("blind", "reads-its-samples"),
        ("bare errors", "refuses-damaged-files"),
    ],
)
def test_planted_bugs_in_adapters_are_caught(bug, check, tmp_path):
    (sample := tmp_path / "day.rewards").write_text("1\n2\n3\n")
    check_adapter(Rewards, [sample])
    assert check in failures(check_adapter, Rewards(bug), [str(sample)])


@parametrize_with_checks(
    estimators=[Robust], learners=[Constant()], environments=["ring:states=4"], adapters=["table"]
)
def test_sound_components_pass_as_pytest_cases(check):
    with suppress(SkipTest):
        check()


def test_the_command_shows_each_outcome_of_every_kind_with_that_name():
    result = CliRunner().invoke(main, ["check", "auto"])
    assert result.exit_code == 0
    assert re.search(r"robust-to-wrong-q +skipped +Its claims have no", result.stdout)
    assert re.findall(r"^(\w+) auto: \d+ passed", result.stdout, re.M) == ["estimator", "learner"]


@pytest.mark.parametrize("arguments", [["nothing"], ["dr:depth=1"], ["dr", "--sample", __file__]])
def test_the_command_refuses_bad_input(arguments):
    assert CliRunner().invoke(main, ["check", *arguments]).exit_code == 2


@pytest.mark.parametrize(("first", "status"), [("import numpy", "failed"), ("", "passed")])
def test_a_heavy_hook_module_is_caught(tmp_path, first, status):
    with temporary_site(tmp_path) as site:
        site.install(f"plugin-that-{status}", first + offering("thing"))
        result = CliRunner().invoke(main, ["check", "thing:depth=2", "--json"])
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["passed"]) == (1, False)  # it has no methods either way
    assert {it["check"]: it["status"] for it in answer["checks"]}["light-import"] == status
