"""The share that stays in each cell of a table, for logs whose states recur."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from opereg import Fold, Sample
from opereg.plugin import Array, Model, divide, fingerprints, scramble
from opereg_plugins.learners.censoring.events import Event, next_points
from opereg_plugins.learners.observations.catalog import Tally
from opereg_plugins.learners.observations.inputs import Inputs


@dataclass(frozen=True)
class Table:
    """A cell is a combination of the `keys`.

    Where k of a cell's n training rows stayed, a held-out row gets (k + 1) / (n + 1), as if it had
    stayed too. Only then does its probability count, and its inverse is all but unbiased.
    """

    inputs: Inputs
    event: Event
    keys: tuple[str, ...]

    @classmethod
    def candidates(cls, inputs: Inputs, event: Event) -> Iterator[Table]:
        """Each longer run of the things that the event may depend on, with and without the step."""
        keys = ["state", "action", *["reward"] * (event > Event.OBSERVED), "last action"]
        runs = [keys[: size + 1] for size in range(len(keys))]
        if event == Event.CONTINUED:
            runs += [["next state", *run] for run in ([], *runs)]
        for run, step in product(runs, ([], ["step"])):
            yield cls(inputs, event, (*run, *step))

    def in_sample(self, sample: Sample) -> tuple[Array, int]:
        """(N,) the share in each row's cell, and the number of cells with rows at risk."""
        codes = np.unique(self._cells(sample), return_inverse=True)[1]
        weights = self.event.weights(sample)
        stayed = np.bincount(codes, weights * self.event.happened(sample))
        totals = np.bincount(codes, weights)
        return divide(stayed, totals, 1.0)[codes], int(np.count_nonzero(totals))

    def refit(self, fold: Fold) -> Model[Array]:
        event, trained_on = self.event, fold.trained_on

        def count(sample: Sample) -> Tally:
            cells, weights = self._cells(sample), event.weights(sample)
            counts = np.append(weights * event.happened(sample), weights)
            return Tally.of(np.append(cells, ~cells), counts)

        tally = fold.total(self, count)

        def predict(sample: Sample) -> Array:
            cells, own = self._cells(sample), sample.weighted_rows(~trained_on(sample))
            shares = divide(tally[cells] + own, tally[~cells] + own, 1.0)
            usual = event.shares(sample.census)[sample.steps]
            return np.where(event.varies(sample.census)[sample.steps], shares, usual)

        return predict

    def _cells(self, sample: Sample) -> Array:
        states, actions = self.inputs.hashes(sample), fingerprints(sample.actions)
        columns = {
            "state": lambda: states[: sample.n_steps],
            "next state": lambda: states[next_points(sample)],
            "action": lambda: actions,
            "last action": lambda: sample.previous(actions, first=0),
            "reward": lambda: fingerprints(sample.logged_rewards),
            "step": lambda: fingerprints(sample.steps),
        }
        cells = np.zeros(sample.n_steps, np.uint64)
        for key in self.keys:
            cells = scramble(cells, columns[key]())
        return cells
