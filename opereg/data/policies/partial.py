"""Policies that know only the actions they take, as a classifier knows only its classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations, count
from opereg.base.errors import InputError
from opereg.data.policies.discrete import Policy


@dataclass(frozen=True, eq=False)
class PartialPolicy(Policy):
    """A policy whose `action_labels` may leave actions out.

    `widen`, if given, makes the policy over more actions. By default those get probability 0.
    """

    widen: Callable[[Array], Policy] | None = None

    def over(self, action_labels: Array) -> Policy:
        """The policy over these actions, followed by any that only it knows."""
        if self.frames:
            return replace(self.on_stacks().over(action_labels), frames=self.frames)
        if self.widen:
            return self.widen(action_labels)
        own, labels = plain_labels(np.asarray(self.action_labels)), plain_labels(action_labels)
        shared = np.isin(own.astype(str), labels.astype(str))
        if not shared.any():
            raise InputError(
                f"policy {self.name} chooses among {own}, but the actions are {labels}. "
                "Fit it on the actions as they are logged."
            )
        if not shared.all():
            labels = np.concatenate([labels, own[~shared]])
        position = {str(label): column for column, label in enumerate(labels)}
        columns = [position[str(label)] for label in own]

        def padded(seen: Observations, *context: Any) -> Array:
            probabilities = np.zeros((count(seen), len(labels)))
            probabilities[:, columns] = self(seen, *context)
            return probabilities

        return Policy(self.context.bind(padded), self.name, labels)


def plain_labels(labels: Array) -> Array:
    """Booleans and whole floats as integers, which is how actions are matched."""
    labels = np.asarray(labels)
    whole = labels.dtype.kind == "b" or (labels.dtype.kind == "f" and not (labels % 1).any())
    return labels.astype(np.int64) if whole else labels
