"""Try a policy on a few small batches, to catch two mistakes that its answers would not show.

Only batches of one shape are compared, since a network's rounding depends on the shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from opereg.base.arrays import Array, Observations, take
from opereg.base.errors import InputError
from opereg.data.policies.actions import first_output, logged_masks, numbering
from opereg.data.policies.columns import named, reordered
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.distributions import Normal, PointMass, Squashed
from opereg.data.policies.history import History
from opereg.data.trajectories import Trajectories

BATCHES, MOST_ROWS = 8, 64
LAST_STATEFUL_STEP = 2
"""A policy with a state is tried only this early, since it has to act at all earlier steps too."""
TOLERANCE = 1e-3
"""Answers this close are the same, in probability or in standard deviations of logged actions."""


def check_policy(policy: Policy | ContinuousPolicy, logs: Trajectories, rows: Array) -> None:
    """Refuse one that draws at random at these rows, or reads columns whose order is in doubt."""
    if draws_at_random(policy, logs, rows):
        fix = (
            "Return each action's probability, not a draw"
            if isinstance(policy, Policy)
            else "Return opereg.Normal(mean, deviation), not a draw, or give an object with "
            "sample(observations, rng)"
        )
        raise InputError(
            f"policy {policy.name} gave different answers for the same observation, so it draws "
            f"at random or keeps state between calls. {fix}. Put a network with dropout in eval "
            "mode, and read the past from a parameter named step, history or state."
        )
    if logs.table_order and _depends_on_order(policy, logs, rows):
        by_name = f", or read them by name, as in observations[{logs.table_order[0]!r}]"
        logs.check_column_order(f"policy {policy.name}", by_name)


def draws_at_random(policy: Policy | ContinuousPolicy, logs: Trajectories, rows: Array) -> bool:
    """Whether answers differ between calls, or within one, as when each call seeds a generator."""
    unit = _unit(logs)
    for batch in _batches(policy, logs, rows):
        twice = np.tile(batch, 2)
        try:
            first, second = _answers(policy, logs, twice), _answers(policy, logs, twice)
        except InputError:  # it may answer only for the whole logs; if not, that call says why
            return False
        if first.ndim == 3:  # a distribution's draws, which are evaluated as such
            return False
        if _differ(first, second, unit) or _differ(first[: len(batch)], first[len(batch) :], unit):
            return True
    return False


def gives_labels(policy: Policy, logs: Trajectories) -> bool:
    """Whether it answers with one action for each observation, and not with probabilities."""
    with suppress(InputError):  # the call on the whole logs says why
        return np.ndim(first_output(logs, policy.with_names(logs.observation_names))) == 1
    return False


def _depends_on_order(policy: Policy | ContinuousPolicy, logs: Trajectories, rows: Array) -> bool:
    """Whether its answers change when the columns come in the table's order."""
    other, unit = policy.with_names(logs.table_order), _unit(logs)
    for batch in _batches(policy, logs, rows):
        answers = _answers(policy, logs, batch)
        try:
            if _differ(answers, _answers(other, logs, batch, logs.table_order), unit):
                return True
        except InputError:  # it cannot have been written for that order
            return False
    return False


def _batches(policy: Policy | ContinuousPolicy, logs: Trajectories, rows: Array) -> Iterator[Array]:
    """Random `rows`. For a policy that reads the history, each batch is of one step."""
    rng = np.random.default_rng(0)
    # A power of two, so that a matrix product treats every row alike.
    size = min(MOST_ROWS, 1 << (len(rows) // (4 * BATCHES)).bit_length())
    for number, batch in enumerate(rng.choice(rows, (BATCHES, size))):
        if policy.depends_on == "history":
            step = logs.steps[batch[0]] if number else 0
            if policy.context.state:  # a history does not hold earlier masks
                step = 0 if policy.needs_logged_masks else min(step, LAST_STATEFUL_STEP)
            batch = rng.choice(logs.offsets[:-1][logs.lengths > step], size) + step
        yield batch


def _answers(
    policy: Policy | ContinuousPolicy, logs: Trajectories, rows: Array, order: tuple[str, ...] = ()
) -> Array:
    """For each row, the probabilities, the action or its mean; else (n, 1, d) seeded draws."""

    def observations_at(rows: Array) -> Observations:
        found = named(take(logs.observations, rows), logs.observation_names)
        return reordered(found, order) if order else found

    steps, history = logs.steps[rows], None
    if policy.depends_on == "history":
        past = (rows[:, None] - np.arange(steps[0], 0, -1)).ravel()
        flat = observations_at(past), logs.actions[past], logs.rewards[past]
        history = History(flat, steps * np.arange(len(rows)), int(steps[0]), 1, numbering(logs))
        history = history.with_natural(logs.actions[rows])
    match answer := policy(observations_at(rows), steps, history, logged_masks(logs, policy, rows)):
        case PointMass(found) | Normal(found) | Squashed(Normal(found)) | (np.ndarray() as found):
            return found.copy()
        case _:
            return answer.draw(np.random.default_rng(0), 1)


def _unit(logs: Trajectories) -> float:
    return 1.0 if logs.discrete else float(logs.actions[:1000].std(axis=0).min())


def _differ(first: Array, second: Array, unit: float) -> bool:
    return first.shape != second.shape or not np.allclose(first, second, 1e-5, TOLERANCE * unit)
