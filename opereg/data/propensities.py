"""Propensities beyond the logger's own of each action: by slot, by logger, and the target's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from opereg.base.arrays import Array, distinct
from opereg.base.errors import InputError, StepError

PROBABILITY_TOLERANCE = 1e-6
"""How far above 1 rounding may leave a logged probability."""
DIGITS = 0.02
"""How far two records of one propensity may differ, as a share of it."""
Place = Callable[[int], str]


class Loggers(NamedTuple):
    """Which of K logging policies acted in each row.

    Attributes:
        names: (K,).
        codes: (N,) positions among them.
        log_propensities: (N, K) each one's log probability of the row's action, if known.
    """

    names: tuple[str, ...]
    codes: Array
    log_propensities: Array | None

    @classmethod
    def of(cls, labels: Array, episodes: Array, every: Mapping[str, Array] | None) -> Loggers:
        """From each episode's label, each row's episode, and any log propensities by label."""
        positions, codes = distinct(labels)
        acted = labels[positions].astype(str).tolist()
        if every is None:
            return cls(tuple(acted), codes[episodes], None)
        names = [*map(str, every)]
        if lacking := [name for name in acted if name not in names]:
            raise InputError(
                f"logger {lacking[0]} acted, but the loggers with known probabilities are "
                f"{', '.join(names)}. Give them for each logger."
            )
        codes = np.array([names.index(name) for name in acted])[codes]
        return cls(tuple(names), codes[episodes], np.column_stack([*every.values()]))

    @property
    def own(self) -> Array:
        """(N,) the log propensity under the logger that acted."""
        assert self.log_propensities is not None
        return self.log_propensities[np.arange(len(self.codes)), self.codes]

    def at(self, rows: Array | slice) -> Loggers:
        every = self.log_propensities
        return Loggers(self.names, self.codes[rows], None if every is None else every[rows])


def check_logarithms(name: str, logs: Array, discrete: bool, zero: bool, place: Place) -> None:
    """Refuse (N,) or (N, k) logarithms of what is no probability, or density. It may be `zero`."""
    logs = logs.reshape(len(logs), -1)
    bad = ~(
        (logs <= PROBABILITY_TOLERANCE if discrete else logs < np.inf) & (zero | (logs > -np.inf))
    )
    if bad.any():
        row = int(bad.any(axis=1).argmax())
        problem = (
            f"{np.exp(logs[row][bad[row]][0]):.6g} is not a probability"
            f"{'' if zero else ' above 0'}. Give the one that the logged action had."
        )
        raise StepError(name, row, place(row), problem)


def check_agreement(given: Array, derived: Array, source: str, place: Place) -> None:
    """Refuse (N,) log propensities that differ from those which `source` implies."""
    if (bad := ~(np.abs(given - derived) <= DIGITS)).any():
        row = int(bad.argmax())
        problem = (
            f"{np.exp(given[row]):.6g} is not {source}, which is {np.exp(derived[row]):.6g}. "
            "Correct one, or leave this one out."
        )
        raise StepError("propensities", row, place(row), problem)
