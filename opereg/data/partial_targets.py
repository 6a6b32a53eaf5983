"""Targets of which only the probability of each logged action is held, whole or by slot.

Nothing is held for the other actions, so there may be any number of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations, count, take
from opereg.base.errors import InputError, StepError
from opereg.data.asking import AnyPolicy, Points
from opereg.data.policies.actions import logged_masks
from opereg.data.policies.discrete import Policy, Uniform, checked_probabilities, part_sizes
from opereg.data.policies.history import History
from opereg.data.probing import check_policy
from opereg.data.target import Target
from opereg.data.trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class UniformSlots(Policy):
    """Uniform over the items of each slot, of which there are `sizes`."""

    sizes: tuple[int, ...] = ()

    @classmethod
    def of(cls, policy: Uniform, items: tuple[Array, ...]) -> UniformSlots:
        """A slot has those of any slot's logged `items` that lie within the range of its own."""
        every = np.unique(np.concatenate(items))
        sizes = tuple(int(np.sum((every >= its[0]) & (every <= its[-1]))) for its in items)
        return cls(policy.function, policy.name, sizes=sizes)


@dataclass(frozen=True, eq=False)
class _BySlot(Policy):
    """Gives (n, slots) chosen items, or each slot's probabilities, padded and side by side."""

    def probabilities(self, output: Any, observations: Observations) -> Array:
        if not part_sizes(output):
            return np.asarray(output)
        slots = np.zeros((count(observations), len(output), max(part_sizes(output) or [0])))
        for index, part in enumerate(output):
            source = f"slot {index} of policy {self.name}"
            slots[:, index, : part.shape[1]] = checked_probabilities(part, observations, source)
        return slots.reshape(len(slots), -1)


def logged_probabilities(at: Points, policy: AnyPolicy | None) -> Array | None:
    """(N,) or (N, slots) log probabilities of the logged actions; None if it needs a table."""
    logs = at.logs
    if policy is None:
        own = logs.target_log_propensities if logs.target_probabilities is None else None
        return None if own is None else own[at.rows]
    if logs.slot_log_propensities is None or not isinstance(policy, Policy):
        return None
    if isinstance(policy, UniformSlots):
        return np.broadcast_to(-np.log(policy.sizes), logs.actions[at.rows].shape)
    first = take(logs.observations, slice(1)), logs.steps[:1]
    history = History((logs.observations, logs.actions, logs.rewards), logs.offsets[:1], 0)
    named = policy.with_names(logs.observation_names)
    output = named.output(*first, history, logged_masks(logs, policy, slice(1)))
    sizes = part_sizes(output) or ()
    chooses = not sizes and np.shape(output) == logs.actions[:1].shape
    chooses = chooses and np.asarray(output).dtype.kind in "iu"
    by_position = logs.action_labels is None and logs.available is None and policy.mask is None
    return _by_slot(at, policy, sizes) if (sizes or chooses) and by_position else None


def _check_items(logs: Trajectories, policy: Policy, sizes: tuple[int, ...]) -> None:
    if len(sizes) != logs.actions.shape[1]:
        raise InputError(
            f"policy {policy.name} gives {len(sizes)} arrays, and a slate has "
            f"{logs.actions.shape[1]} slots. Give one (n, items) array for each slot."
        )
    if (bad := np.any((logs.actions < 0) | (logs.actions >= sizes), axis=1)).any():
        row = int(bad.argmax())
        problem = (
            f"{logs.actions[row]} holds an unknown item: the slots of policy {policy.name} have "
            f"{sizes} columns. Items are column numbers, from 0; give every one a column."
        )
        raise StepError("actions", row, logs.place(row), problem)


def _by_slot(at: Points, policy: Policy, sizes: tuple[int, ...]) -> Array:
    """`sizes` are those of the slots' probabilities; there are none if it gives the items."""
    logs, rows = at.logs, np.arange(at.logs.n_steps)[at.rows]
    if sizes:
        _check_items(logs, policy, sizes)
    own = _BySlot(policy.function, policy.name, columns=policy.columns, frames=policy.frames)
    own = own.with_names(logs.observation_names)
    check_policy(own, logs, rows)
    slots, width = logs.actions.shape[1], max(sizes, default=0)
    columns = logs.actions[rows] + width * np.arange(slots)
    probabilities = np.empty((len(at.steps), slots))
    for batch, answer in at.ask(own, np.arange(len(rows)), slots * max(width, 1)):
        taken = columns.take(batch, axis=0, mode="clip")  # a final observation has no action
        probabilities[batch] = np.take_along_axis(answer, taken, 1) if sizes else answer == taken
    with np.errstate(divide="ignore"):
        return np.log(probabilities[: len(rows)])


def partial_target(at: Points, own: Array, logged: Array | None) -> tuple[Target, Array]:
    """As `target_at`, from its `own` log probabilities and the `logged` ones, by slot if known.

    Its menu holds one action, which stands for all. A fit of q is then a baseline b(s), and since
    action ratios average 1 in every state, any baseline leaves the score unbiased.
    """
    if logged is None or at.logs.initial_observations is not None:
        raise InputError(
            "the target's probability of the logged action needs the logging policy's beside it, "
            "in whole episodes. Add a column propensity or log_propensity, or give that policy "
            "(--behavior)."
        )
    target = Target(
        table=np.ones((1, 1)),
        rows=np.zeros(len(at.steps), np.uint8),
        log_probabilities=own.reshape(len(own), -1).sum(axis=1),
        slot_ratios=np.exp(own - logged) if own.ndim == logged.ndim == 2 else None,
        partial=True,
        depends_on="history",  # nothing shows that it does not
        policy=None,
    )
    return target, np.zeros(len(own), np.intp)
