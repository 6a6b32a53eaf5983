"""Policies over discrete actions."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from opereg.base.arrays import Array, Observations, count, leaves
from opereg.base.errors import InputError
from opereg.data.policies.base import BasePolicy, call_user
from opereg.data.policies.history import History
from opereg.data.policies.labels import AS_AMOUNTS, one_hot
from opereg.data.policies.masks import NO_MASKS, checked_masks

SUM_TOLERANCE = 1e-3
"""How far from 1 rounding may leave a row of probabilities. Rows within it are rescaled."""

MOST_ACTIONS = 100_000
"""The most discrete actions, since a policy gives a probability for each at every observation."""

_AS_CHOSEN = (
    "Chosen actions go in an (n,) array; if they are drawn at random, give the probabilities of "
    "the draw."
)


@dataclass(frozen=True, eq=False)
class Policy(BasePolicy):
    """A policy over discrete actions, whose `function` gives (n, actions) probabilities.

    It may give (n,) actions instead, among `action_labels` or else the `choices` of the logs.
    For actions with k parts it may give a tuple of k (n, choices) arrays, taken as independent.
    `action_labels` holds the action that each column stands for, if the policy knows.
    A function with a parameter named `available` gets (n, actions) action masks: those that
    `mask` gives for the observations, or without it those of the logs.
    """

    action_labels: Array | None = None
    mask: Callable[[Observations], Any] | None = field(default=None, kw_only=True)
    choices: Array | None = field(default=None, kw_only=True, repr=False)

    gives: ClassVar[str] = "a row of probabilities"
    sum_tolerance: ClassVar[float] = SUM_TOLERANCE

    def __call__(
        self,
        observations: Observations,
        step: Array | None = None,
        history: History | None = None,
        available: Array | None = None,
    ) -> Array:
        """(n, actions) checked probabilities."""
        return self.probabilities(self.output(observations, step, history, available), observations)

    @property
    def needs_logged_masks(self) -> bool:
        return self.context.available and self.mask is None

    def among(self, choices: Array | None) -> Policy:
        """This policy, where these are the actions that there are."""
        if choices is None or self.action_labels is not None:
            return self
        bound = copy.copy(self)  # a subclass may have an `__init__` of its own
        object.__setattr__(bound, "choices", choices)
        return bound

    def masks(self, observations: Observations, logged: Array | None) -> Array:
        if self.mask is not None:
            given = call_user(f"{self.name}'s mask", "a row of flags", self.mask, observations)
            source = f"the mask of policy {self.name}"
            return checked_masks(given, count(observations), self.action_labels, source)
        if logged is None:
            raise InputError(f"policy {self.name} needs action masks, and has none. {NO_MASKS}")
        return logged

    def probabilities(self, output: Any, observations: Observations) -> Array:
        """What `function` returned, as (n, actions) checked probabilities."""
        if sizes := part_sizes(output):
            check_action_count(sizes)
            joint = np.ones((count(observations), 1))
            for index, part in enumerate(output):
                source = f"part {index} of policy {self.name}"
                probabilities = checked_probabilities(part, observations, source)
                joint = (joint[:, :, None] * probabilities[:, None, :]).reshape(len(joint), -1)
            return joint
        if (chosen := _chosen(output, count(observations))) is not None:
            labels = self.choices if self.action_labels is None else self.action_labels
            return one_hot(chosen, labels, f"policy {self.name}")
        # Columns count by position, so names in another order would swap actions unseen.
        names = list(getattr(output, "columns", ()))
        if self.action_labels is None and names != np.sort(names).tolist():
            raise InputError(
                f"policy {self.name} gave a data frame with columns {names}, but names are not "
                "read, and actions go in sorted order. Give an array with its columns so ordered."
            )
        return checked_probabilities(output, observations, f"policy {self.name}")


def _chosen(output: Any, n: int) -> Array | None:
    """The (n,) actions in a policy's output, if that is what it holds."""
    flat = isinstance(output, list) and all(map(np.isscalar, output))
    if np.isscalar(output) or ((flat or getattr(output, "ndim", 0) == 1) and len(output) == n):
        return np.broadcast_to(np.asarray(output), n)
    return None


def part_sizes(output: Any) -> tuple[int, ...] | None:
    """The choices in each part, if a policy's output is one (n, choices) array for each part."""
    if isinstance(output, tuple | list) and all(getattr(it, "ndim", 0) == 2 for it in output):
        return tuple(part.shape[1] for part in output) or None
    return None


def check_action_count(sizes: Sequence[int] | Array) -> None:
    """Refuse actions whose parts, with `sizes` choices each, have too many combinations."""
    if (total := math.prod(map(int, sizes))) > MOST_ACTIONS:
        parts = f" (parts of {' x '.join(map(str, sizes))})" if len(sizes) > 1 else ""
        raise InputError(
            f"there are {total:,} possible actions{parts}, and the limit is {MOST_ACTIONS:,}. "
            "List only those that can occur as action_labels, merge similar ones, or log them as "
            "floats if they are amounts. Logs with target_propensity, and slates with "
            "propensity_<slot>, have no limit."
        )


def checked_probabilities(output: Any, observations: Observations, source: str) -> Array:
    """`output` as one distribution for each observation, or an error that names the first fault."""
    n = count(observations)
    try:
        probabilities = np.asarray(output, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's
        advice = AS_AMOUNTS if hasattr(output, "log_density") else _AS_CHOSEN
        raise InputError(
            f"{source} must give an array of probabilities: {error}. {advice}"
        ) from error
    if probabilities.ndim != 2 or len(probabilities) != n:
        amounts = f" {AS_AMOUNTS}" if np.asarray(output).dtype.kind == "f" else ""
        raise InputError(
            f"{source} gave shape {probabilities.shape} for {n} observations. It must give "
            f"({n}, actions) probabilities. {_AS_CHOSEN}{amounts}"
        )
    totals = probabilities @ np.ones(probabilities.shape[1])
    bad = ~(np.abs(totals - 1) <= SUM_TOLERANCE)
    if bad.any() or probabilities.min(initial=0) < 0:
        row = int((bad | (probabilities < 0).any(axis=1)).argmax())
        with np.printoptions(threshold=8, precision=4):
            seen = " ".join(str(leaf[row]) for leaf in leaves(observations))
            raise InputError(
                f"{source} gives {probabilities[row]} for observation {seen}, which sums to "
                f"{totals[row]:.6g}. Probabilities must be at least 0 and sum to 1."
            )
    return probabilities / totals[:, None]


def table_rows(observations: Observations, n_rows: int, source: str) -> Array:
    """Observations as row numbers of a table with one row for each state."""
    states = observations
    if isinstance(states, np.ndarray) and states.shape[1:] == (1,):
        states = states[:, 0]
    if not isinstance(states, np.ndarray) or states.ndim != 1 or states.dtype.kind not in "biuf":
        raise InputError(f"{source} is a table, which needs integer observations. Give a function.")
    bad = ~((states >= 0) & (states < n_rows) & (states == np.floor(states)))
    if bad.any():
        raise InputError(
            f"{source} has rows for states 0 to {n_rows - 1}, but the logs hold state "
            f"{states[bad.argmax()]}. Give it one row for each state."
        )
    return states.astype(np.intp, copy=False)


def table_policy(table: Any, name: str = "table") -> Policy:
    """The policy of a (states, actions) table, or of a (steps, states, actions) one."""
    rows = np.asarray(table, dtype=np.float64)

    def stationary(observations: Observations) -> Array:
        return rows[table_rows(observations, len(rows), f"policy {name}")]

    def by_step(observations: Observations, step: Array) -> Array:
        if step.max() >= len(rows):
            raise InputError(f"policy {name} covers {len(rows)} steps. Give it one table a step.")
        return rows[step, table_rows(observations, rows.shape[1], f"policy {name}")]

    if rows.ndim not in (2, 3):
        raise InputError(f"policy {name} has shape {rows.shape}. A table is (states, actions).")
    return Policy(stationary if rows.ndim == 2 else by_step, name)


@dataclass(frozen=True, eq=False)
class Uniform(Policy):
    """On logs with action masks, it is uniform over each row's available actions."""


def uniform_policy(action_labels: Array) -> Policy:
    """Each of the given actions equally often."""
    size = len(action_labels)
    return Uniform(lambda batch: np.full((count(batch), size), 1 / size), "uniform", action_labels)
