"""Observations as states that a model can move: numbers, flags and labels, and back again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opereg import InputError, Sample
from opereg.plugin import Array, Observations, distinct, leaves, map_leaves, take
from opereg_plugins.learners.observations.encoding import WIDEST
from opereg_plugins.learners.observations.inputs import FEW_LEVELS

MOST_INPUTS = 1024
"""The most numbers that describe a state to a model, at one for each level of a label."""
MOST_EVENTS = 48
"""More flags and labels than this form patterns, which separate draws would break up."""


class Column(NamedTuple):
    """One number or label of an observation that is not the same throughout the logs.

    Attributes:
        leaf, place: which of the observation's arrays holds it, and where once that is flat.
        levels: its values, if they are few or are text; the state then holds a level's position.
        moves: whether it ever changes within an episode.
    """

    leaf: int
    place: int
    levels: Array | None
    moves: bool


class States:
    """A state has an entry for each of the `columns`.

    Attributes:
        logged: (M, d) the state at each point of the sample.
        numbers, flags, labels: the columns that move, and have many levels, two, or a few.
        switches: how many of the `events` are a yes or no.
        source: (k,) the column behind each of a model's `inputs`.
    """

    def __init__(self, sample: Sample) -> None:
        parts = list(leaves(sample.timeless))
        if sum(it[0].size for it in parts) > WIDEST:
            raise InputError(f"simulating needs observations of up to {WIDEST:,} numbers.")
        self._template = take(sample.timeless, slice(1))
        rows = np.flatnonzero(sample.successors >= 0)
        found = []
        for leaf, part in enumerate(parts):
            for place, values in enumerate(part.reshape(len(part), -1).T.copy()):
                if (values != values[0]).any():
                    levels, entry = _coded(values)
                    moves = (entry[rows] != entry[sample.successors[rows]]).any()
                    found.append((Column(leaf, place, levels, bool(moves)), entry))
        # The numbers come first, since a slice of them is several times as fast as an index.
        found.sort(key=lambda it: not (it[0].moves and it[0].levels is None))
        self.columns, entries = [it for it, _ in found], [it for _, it in found]
        sizes = np.array([0 if it.levels is None else len(it.levels) for it in self.columns])
        moves = np.array([it.moves for it in self.columns], bool)
        if not moves.any():
            raise InputError("simulating needs observations that change within an episode.")
        if np.where(sizes > 2, sizes, 1).sum() > MOST_INPUTS:
            raise InputError(f"simulating needs up to {MOST_INPUTS:,} numbers and labels.")
        self.logged = np.stack(entries, axis=1, dtype=np.result_type(np.float32, *entries))
        self.numbers, self.flags, self.labels = (
            np.flatnonzero(moves & kind) for kind in (sizes == 0, sizes == 2, sizes > 2)
        )
        self.label_sizes = tuple(sizes[self.labels].tolist())
        self.many_events = len(self.flags) + len(self.labels) > MOST_EVENTS
        self._describe_inputs(sizes)
        self._describe_numbers()
        self._describe_rests()

    def _describe_inputs(self, sizes: Array) -> None:
        self._plain, many = np.flatnonzero(sizes <= 2), np.flatnonzero(sizes > 2)
        self._indicated = np.repeat(many, sizes[many])
        self._levels = np.concatenate([[], *map(np.arange, sizes[many])])
        self.source = np.concatenate([self._plain, self._indicated])
        self._mean = self.logged.mean(axis=0, dtype=float)[self._plain].astype(self.logged.dtype)
        # By its own spread, a flag that is seldom set would dwarf the numbers.
        self._spread = np.full_like(self._mean, 0.5)
        numeric = sizes[self._plain] == 0
        self._spread[numeric] = self.logged[:, self._plain[numeric]].std(axis=0, dtype=float)

    def _describe_numbers(self) -> None:
        values = self.logged[:, self.numbers]
        self._whole = (values % 1 == 0).all(axis=0)
        ends = np.array([values.min(axis=0), values.max(axis=0)])
        # An extreme that recurs is a wall. Past any other, there is room to extrapolate.
        walls = np.array([(values == end).sum(axis=0) > 1 for end in ends])
        self._box = np.where(walls, ends, 2 * ends - ends[::-1])

    def _describe_rests(self) -> None:
        """A number may rest at one value most of the time, as a contact force does at 0.

        Whether it rests is then an event, and numbers that always rest together share one.
        """
        values = self.logged[:, self.numbers]
        medians = np.median(values, axis=0)
        self._resting = np.flatnonzero((values == medians).mean(axis=0) > 0.5)
        self._rests, columns = medians[self._resting], self.numbers[self._resting]
        away = values[:, self._resting] - self._rests
        groups: tuple[Array, Array] = distinct(away.T == 0) if len(columns) else (columns, columns)
        self._leaders, self._groups = groups
        self.switches = len(self.flags) + len(self._leaders)
        # By its own spread, one that seldom moves would dwarf the others.
        spreads = np.sqrt((away**2).sum(axis=0) / (away != 0).sum(axis=0))
        self._spread[self._plain.searchsorted(columns)] = spreads

    def active(self, states: Array) -> Array:
        """(n, c) which of the numbers are not at rest."""
        active = np.ones((len(states), len(self.numbers)), bool)
        active[:, self._resting] = states[:, self.numbers[self._resting]] != self._rests
        return active

    def inputs(self, states: Array) -> Array:
        """(n, k) standardised numbers and flags, then an indicator for each level of a label."""
        plain = (states.take(self._plain, axis=1) - self._mean) / self._spread
        return np.hstack(
            [plain, 2 * (states[:, self._indicated] == self._levels)], dtype=plain.dtype
        )

    def events(self, states: Array, following: Array) -> Array:
        """(n, e) which flags flip, which groups of numbers are active next, and the next labels."""
        flips = states[:, self.flags] != following[:, self.flags]
        pairs = zip(self.labels, self.label_sizes, strict=True)
        labels = (following[:, [at]] == np.arange(size) for at, size in pairs)
        return np.hstack([flips, self.active(following)[:, self._resting[self._leaders]], *labels])

    def advance(
        self, states: Array, changes: Array, logits: Array, rng: np.random.Generator
    ) -> Array:
        """The next states, from (n, c) changes of the numbers and (n, e) logits of the `events`."""
        states, flags = states.copy(), len(self.flags)
        numbers = states[:, : len(self.numbers)]
        np.clip(numbers + changes, *self._box, out=numbers)
        counts = numbers[:, self._whole]
        numbers[:, self._whole] = np.floor(counts + rng.random(counts.shape))
        switches, levels = np.split(logits, [self.switches], axis=1)
        flips, active = np.split(rng.logistic(size=switches.shape) < switches, [flags], axis=1)
        for group, on in enumerate(active.T):
            own = self._groups == group
            numbers[np.ix_(~on, self._resting[own])] = self._rests[own]
        states[:, self.flags] = (states[:, self.flags] == 1) ^ flips
        noisy = levels + rng.gumbel(size=levels.shape)
        for column, its in zip(
            self.labels, np.split(noisy, np.cumsum(self.label_sizes), 1), strict=False
        ):
            states[:, column] = its.argmax(axis=1)
        return states

    def observations(self, states: Array) -> Observations:
        """In the form of the sample's own."""
        batch = map_leaves(lambda it: np.repeat(it, len(states), axis=0), self._template)
        flat = [it.reshape(len(states), -1) for it in leaves(batch)]
        for (leaf, place, levels, _), entry in zip(self.columns, states.T, strict=True):
            flat[leaf][:, place] = entry if levels is None else levels[entry.astype(np.intp)]
        return batch

    def name(self, column: int, names: tuple[str, ...]) -> str:
        """What the user calls it. `names` are those of a table's columns, if there are any."""
        leaf, place, *_ = self.columns[column]
        shape, template = list(leaves(self._template))[leaf].shape[1:], self._template
        if isinstance(template, np.ndarray) and len(names) == template.size:
            return names[place]
        keys = (
            [key for key, it in template.items() for _ in leaves(it)]
            if isinstance(template, dict)
            else []
        )
        index = [*[leaf] * isinstance(template, tuple), *map(int, np.unravel_index(place, shape))]
        return f"{keys[leaf] if keys else 'obs'}{index or ''}"


def _coded(values: Array) -> tuple[Array | None, Array]:
    """A column's levels, if it is to have any, and its entry in each state."""
    numeric = values.dtype.kind in "biuf"
    if numeric and not np.isfinite(values).all():
        raise InputError("simulating needs observations without missing numbers.")
    if numeric and len(np.unique(values)) > FEW_LEVELS:
        return None, values
    positions, codes = distinct(values)
    return values[positions], codes.astype(np.min_scalar_type(len(positions)))
