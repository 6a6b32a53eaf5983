"""Checks of a learner, each in every role that it fills."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.components import Need
from opereg.contracts.predictions import Behavior, Model, PooledValues, Values, Weights
from opereg.data.sample import Sample
from opereg.data.trajectories import Trajectories
from opereg.engine.folds import TrainingFold
from opereg.engine.nuisances import Fitted, HeldOutNuisances
from opereg.engine.roles import is_regression
from opereg.testing import tiny_mdp
from opereg.testing.oracle import Oracle
from opereg.testing.scenarios import Scenario, first_fold, scenarios, shuffled
from opereg.testing.subject import ROUNDING, Subject, differing, on, require, skip_unless, untouched

PREDICTIONS = {
    "q": Values,
    "pooled_q": PooledValues,
    "stationary_q": Values,
    "ratio": Weights,
    "stationary_ratio": Weights,
    "behavior": Behavior,
}
FAR = 0.9
NUDGE = 1e-2
"""Large enough to move any fit that reads a reward, and too small to turn a choice of model."""


@dataclass(frozen=True, eq=False)
class _Role:
    """A learner in one role, on a scenario that it accepts."""

    name: str
    learner: Any
    scenario: Scenario

    def __str__(self) -> str:
        return f"{self.name} model on {self.scenario.name}"

    @property
    def logs(self) -> Trajectories:
        return self.scenario.draw(0)

    @property
    def need(self) -> Need:
        return Need(self.name, self.learner)

    def fold(self, logs: Trajectories, **settings: Any) -> TrainingFold:
        return first_fold(self.scenario.problem(logs, **settings))

    def predict(self, logs: Trajectories, **settings: Any) -> tuple[Sample, Any]:
        """The logs' sample, and on all of it the prediction of fold 0's model."""
        fold = self.fold(logs, **settings)
        return fold.sample, fold.model(self.need)(fold.sample)


def predictions(subject: Subject) -> None:
    """On a sample other than the one that it was fitted on, as in cross-fitting."""
    for role in _roles(subject):
        fold = role.fold(role.logs)
        part = fold.split.held_out(fold.sample)[0]
        with untouched({}), on(role.scenario.name):
            prediction = fold.model(role.need)(part)
        wanted = PREDICTIONS.get(role.name, object)
        require(
            is_dataclass(prediction) and isinstance(prediction, wanted),
            f"Its {role} gives a {type(prediction).__name__}. Give the role's type.",
        )
        for name, values in _arrays(prediction).items():
            size, unit = (len(part.points), "point") if name == "v" else (part.n_steps, "row")
            require(
                wanted is object or (values.shape == (size,) and np.isfinite(values).all()),
                f"Its {role} gives {name} of shape {values.shape}. Give a finite number "
                f"for each {unit} of the sample that it is called on, here {size}.",
            )


def learns(subject: Subject) -> None:
    """Other nuisances make up for one that is always 0, so that no estimate would show it."""
    if is_regression(learner := subject.component):
        inputs = np.random.default_rng(0).normal(size=(1000, 2))
        targets = 1 + inputs[:, 0]
        errors = targets[500:] - learner.regression(inputs[:500], targets[:500], 0)(inputs[500:])
        require(
            np.mean(errors**2) < 0.9 * targets.var(),
            "Its regression predicts a straight line no better than the mean does. Fit `targets`.",
        )
    for role in (it for it in _roles(subject) if it.name != "behavior"):  # log 1 is 0
        useful = any(values.any() for values in _baseline(subject, role).values())
        require(useful, f"Its {role} always predicts 0. Fit it on fold.train.")
    if subject.claims.exact is None:
        for role in (it for it in _roles(subject) if it.name in PREDICTIONS and it.scenario.truth):
            for name, right, fitted in _beside_truth(role, tiny_mdp.exact_logs()):
                require(
                    np.linalg.norm(fitted - right) < FAR * np.linalg.norm(right),
                    f"The {name} of its {role} is hardly nearer the truth than 0 is. Check the "
                    "fit, or if it aims at something else, state claims = Claims(exact=False).",
                )


def q_at_any_action(subject: Subject) -> None:
    """Estimators read q at other actions as v, under a target that is certain to take them."""
    roles = [it for it in _roles(subject) if it.name in ("q", "stationary_q")]
    skip_unless(roles, "It fits no q.")
    for role in roles:
        fold = role.fold(role.logs, folds=1)
        fitted: Any = {role.name: Fitted(f"Its {role}", {0: fold.model(role.need)})}
        actions = fold.sample.actions.take(fold.sample.points, axis=0, mode="clip")
        try:
            HeldOutNuisances(fold.split, fitted, fold.sample).q_at(actions, role.name)
        except InputError as error:
            raise AssertionError(str(error)) from error


def v_is_the_mean_of_q(subject: Subject) -> None:
    """Double robustness rests on this, however wrong q is: E[eta q(s, a) - v(s)] = 0."""
    for role in _on_tiny_mdp(subject, "q", "stationary_q"):
        sample, values = role.predict(tiny_mdp.exact_logs(), folds=1)
        eta = np.exp(sample.target.log_probabilities - sample.log_propensities)  # type: ignore[operator]
        gaps = sample.step_sum(eta * values.q - values.v[: sample.n_steps]) / sample.census.rows
        require(
            np.abs(gaps).max() <= ROUNDING,
            f"In role {role.name}, v is off q's mean under the target by {np.abs(gaps).max():.3g}, "
            "which biases doubly robust estimates. Take v from sample.target.mean.",
        )


def exact(subject: Subject) -> None:
    _require_truth(subject, tiny_mdp.exact_logs(), "exact logs")


def exact_with_cuts(subject: Subject) -> None:
    _require_truth(subject, tiny_mdp.exact_logs("random", "mixed"), "exact logs cut at random")


def deterministic(subject: Subject) -> None:
    for role in _roles(subject):
        changed = differing(_baseline(subject, role), _at_rows(*role.predict(role.logs)))
        require(not changed, f"Two fits of its {role} differ in {changed}. Seed with fold.seed.")


def inputs_untouched(subject: Subject) -> None:
    for role in _roles(subject):
        fold = role.fold(role.logs)
        sample = fold.sample
        holders = {"sample": sample, "train": fold.train, "census": sample.census}
        with untouched({**holders, "target": sample.target}):
            fold.problem.roles.fitter(role.need)(fold)(sample)


def any_order(subject: Subject) -> None:
    skip_unless(subject.claims.any_order, "It claims to depend on the order.")
    for role in _roles(subject):
        logs, order = shuffled(role.logs)
        sample, prediction = role.predict(logs)
        rows = np.argsort(order[sample.episodes], kind="stable")
        moved = {name: values[rows] for name, values in _arrays(prediction).items()}
        changed = differing(_baseline(subject, role), moved, ROUNDING)
        require(
            not changed,
            f"Reordering the episodes changes its {role} in {changed}. Tell episodes "
            "apart by sample.ids, or if it draws rows at random, state Claims(any_order=False).",
        )


def no_leakage(subject: Subject) -> None:
    """Held-out outcomes are changed, and the predictions for held-out episodes must stay."""
    skip_unless(subject.claims.cross_fitted, "It claims to fit on held-out episodes too.")
    for role in _roles(subject):
        logs, fold = role.logs, role.fold(role.logs)
        sample = fold.sample
        held_out = ~fold.split.trains(0, sample)
        last = (logs.offsets[:-1] + sample.steps[sample.last])[held_out]
        trials = {"rewards": (_nudged(logs, last), held_out)}
        if logs.discrete and not role.name.endswith("q"):
            others = held_out & (np.arange(len(held_out)) != held_out.argmax())
            trials["actions"] = _flipped(logs, last[0]), others
        for outcome, (altered, episodes) in trials.items():
            rows, after = episodes[sample.episodes], _at_rows(*role.predict(altered))
            # These residuals are meant to hold each row's own reward.
            before = {k: it[rows] for k, it in _baseline(subject, role).items() if k != "terms"}
            changed = differing(before, {name: after[name][rows] for name in before}, 1e-9)
            require(
                not changed,
                f"Held-out {outcome} reach its {role} in {changed}, so intervals would "
                "be too narrow. Fit on fold.train, and read no outcome when predicting.",
            )


def streams(subject: Subject) -> None:
    tried = False
    for role in _roles(subject):
        fold = role.fold(role.logs, in_blocks=True)
        if fold.problem.roles.streams(role.need):
            tried, whole = True, _baseline(subject, role)
            changed = differing(whole, _by_block(fold, fold.model(role.need)), ROUNDING)
            require(
                not changed,
                f"Block by block, its {role} differs in {changed}. Predict from the "
                "sample's observations, not from positions, or drop the role from `streams`.",
            )
    skip_unless(tried, "It names no role in `streams`.")


def _roles(subject: Subject) -> list[_Role]:
    """The roles in `PREDICTIONS` that it fills, or if there are none, its own."""
    learner = subject.component
    own = [name.removeprefix("fit_") for name in dir(learner) if name.startswith("fit_")]
    require(
        own or hasattr(learner, "choose") or is_regression(learner),
        "It fills no role. Give it a method such as regression or fit_q.",
    )

    def find() -> tuple[list[_Role], list[str]]:
        roles, refusals = [], []
        for name in [it for it in PREDICTIONS if it in own] or own or PREDICTIONS:
            for scenario in scenarios():
                if _arises(name, scenario):
                    role = _Role(name, learner, scenario)
                    try:
                        with on(scenario.name):
                            role.fold(role.logs).problem.roles.learner(role.need)
                    except InputError as error:
                        refusals.append(str(error))
                    else:
                        roles.append(role)
        return roles, refusals

    roles, refusals = subject.memo.get("roles", find)
    skip_unless(roles, f"It refuses all the logs of these checks: {''.join(refusals[:1])}")
    return roles


def _arises(role: str, scenario: Scenario) -> bool:
    """Whether an estimator would ask for this role there. One step leaves nothing to pool."""
    if role == "pooled_q":
        return scenario.horizon > 1
    return role.startswith("stationary") == (scenario.horizon == math.inf)


def _on_tiny_mdp(subject: Subject, *names: str) -> list[_Role]:
    roles = [it for it in _roles(subject) if it.name in names and it.scenario.truth is not None]
    skip_unless(roles, f"On the tiny MDP, it fills none of the roles {', '.join(names)}.")
    return roles


def _require_truth(subject: Subject, logs: Trajectories, given: str) -> None:
    skip_unless(subject.claims.exact, "Its claims have no exact=True.")
    for role in _on_tiny_mdp(subject, *PREDICTIONS):
        for name, right, fitted in _beside_truth(role, logs):
            error = np.abs(fitted - right).max()
            require(
                error <= subject.claims.tolerance,
                f"On {given}, the {name} of its {role} is off by up "
                f"to {error:.3g}. Check the discount, the ends of episodes (sample.following) and "
                "the steps, or state a wider Claims(tolerance=...).",
            )


def _beside_truth(role: _Role, logs: Trajectories) -> Iterator[tuple[str, Array, Array]]:
    """Each field's name, and at the rows of exact logs its true and its fitted values."""
    known = replace(role, name=role.name.removeprefix("pooled_"), learner=Oracle(logs))
    right, fitted = (_at_rows(*it.predict(logs, folds=1)) for it in (known, role))
    # A stationary ratio has no agreed weight before the action.
    names = [it for it in right if (role.name, it) != ("stationary_ratio", "state")]
    return ((name, right[name], fitted[name]) for name in names)


def _nudged(logs: Trajectories, rows: Array) -> Trajectories:
    """With these rows' rewards a little higher, but the extremes, which set limits, in place."""
    rewards, terminal = logs.rewards.copy(), np.zeros(logs.n_steps, bool)
    terminal[logs.offsets[1:] - 1] = logs.terminated
    for alike in terminal, ~terminal:
        low, high = rewards[alike].min(initial=np.inf), rewards[alike].max(initial=-np.inf)
        inner = rows[alike[rows] & (rewards[rows] > low) & (rewards[rows] < high - NUDGE)]
        rewards[inner] += NUDGE
    return replace(logs, rewards=rewards)


def _flipped(logs: Trajectories, row: int) -> Trajectories:
    """With the other of two actions at this row."""
    actions, probabilities = logs.actions.copy(), np.exp(np.asarray(logs.log_propensities))
    actions[row], probabilities[row] = 1 - actions[row], 1 - probabilities[row]
    return replace(logs, actions=actions, log_propensities=np.log(probabilities))


def _by_block(fold: TrainingFold, model: Model[Any]) -> dict[str, Array]:
    blocks = list(fold.problem.sweep(lambda block: _at_rows(block, model(block))))
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _baseline(subject: Subject, role: _Role) -> dict[str, Array]:
    return subject.memo.get(role, lambda: _at_rows(*role.predict(role.logs)))


def _arrays(prediction: Any) -> dict[str, Array]:
    values = {item.name: getattr(prediction, item.name) for item in fields(prediction)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _at_rows(sample: Sample, prediction: Any) -> dict[str, Array]:
    return {name: values[: sample.n_steps] for name, values in _arrays(prediction).items()}


CHECKS = (
    predictions,
    learns,
    v_is_the_mean_of_q,
    q_at_any_action,
    exact,
    exact_with_cuts,
    deterministic,
    inputs_untouched,
    any_order,
    no_leakage,
    streams,
)
