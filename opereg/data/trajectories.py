"""The one format that all logs are turned into."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from opereg.base.arrays import Array, Observations, count, distinct, leaves, map_leaves, subset
from opereg.base.checks import check_count, check_share
from opereg.base.errors import InputError, StepError
from opereg.base.frames import Frames, FrameStacks
from opereg.components.registry import component
from opereg.data.propensities import (
    PROBABILITY_TOLERANCE,
    Loggers,
    check_agreement,
    check_logarithms,
)

PER_STEP = (
    "observations",
    "actions",
    "rewards",
    "log_propensities",
    "target_probabilities",
    "available",
    "target_log_propensities",
    "slot_log_propensities",
    "logger_log_propensities",
)
PER_EPISODE = (
    "loggers",
    "terminated",
    "has_final",
    "episode_ids",
    "units",
    "weights",
    "unobserved",
)
"""The fields with one row for each step, and for each episode."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trajectories:
    """n episodes of N steps in all, as flat, read-only arrays. Checked when built.

    Attributes:
        observations: N observations, as logged.
        actions: (N,) integers or labels when discrete, or (N, k) integers when each has k discrete
            parts; (N, d) floats when continuous, into which other shapes of floats are turned.
        rewards: (N,).
        offsets: (n + 1,); episode i holds rows offsets[i]:offsets[i + 1].
        terminated: (n,); True if nothing follows the episode, False if only its log stops.
        log_propensities: (N,) log probability, or log density, of each logged action.
        final_observations: what followed the last action, one for each True in `has_final`.
        has_final: (n,) which episodes have a final observation.
        initial_observations: where the target starts, if not at each episode's first step.
            The episodes are then loose transitions.
        episode_ids: (n,) distinct integers or strings; 0..n-1 by default.
        units: (n,) who or what each episode belongs to, where one has many; intervals are then
            clustered by unit.
        weights: (n,) positive sampling weights: how many episodes each stands for, up to a factor.
        unobserved: (n,) True if the episode's last step has an observation and an action, but its
            outcome is missing. That step holds the reward 0, and the episode is not terminated
            and has no final observation.
        action_labels: (A,) or (A, k) every discrete action, in the order of a policy's columns.
            None if not known: integer actions are then the column numbers, labels go in sorted
            order, and actions with parts are all combinations, the last part changing fastest.
        target_probabilities: (N, actions), when the target policy travels with the logs.
        available: (N, actions) action masks: which actions could be taken at each step. The
            columns are those of `action_labels`, which only integer actions may do without.
        target_log_propensities: (N,) the target's log probability of each logged action, when
            only that travels with the logs; or for slates, (N, k) that of each slot's item.
        slot_log_propensities: (N, k) for slates, whose k slots were drawn independently: the log
            probability of each slot's item. Their sum is `log_propensities`.
        loggers: (n,) which of several logging policies acted in each episode.
        logger_log_propensities: by logger, its (N,) log probability of every logged action,
            whichever logger took it. The acting one's is `log_propensities`.
        time_limit: the step count at which the environment cuts episodes, if known.
        observation_names: what a table called the columns of the observations.
        table_order: those names in the table's order, if they were sorted into another.
        notes: plain sentences on how the source was read.
    """

    observations: Observations
    actions: Array
    rewards: Array
    offsets: Array
    terminated: Array
    log_propensities: Array | None = None
    final_observations: Observations | None = None
    has_final: Array = field(default_factory=lambda: np.empty(0, bool))
    initial_observations: Observations | None = None
    episode_ids: Array = field(default_factory=lambda: np.empty(0, int))
    units: Array | None = None
    weights: Array | None = None
    unobserved: Array | None = None
    action_labels: Array | None = None
    target_probabilities: Array | None = None
    available: Array | None = None
    target_log_propensities: Array | None = None
    slot_log_propensities: Array | None = None
    loggers: Array | None = None
    logger_log_propensities: dict[str, Array] | None = None
    time_limit: int | None = None
    observation_names: tuple[str, ...] = ()
    table_order: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    propensity_tolerance: ClassVar[float] = PROBABILITY_TOLERANCE

    def __post_init__(self) -> None:
        n = len(self.offsets) - 1
        flags = np.asarray(False if self.available is None else self.available)
        if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
            raise InputError("available holds other values than true and false, or 1 and 0.")
        if n < 1 or len(self.rewards) == 0:
            raise InputError("the logs hold no steps. Give at least one episode.")
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        del (
            values["time_limit"],
            values["observation_names"],
            values["table_order"],
            values["notes"],
        )
        if len(self.episode_ids) == 0:
            values["episode_ids"] = np.arange(n)
        if len(self.has_final) == 0:
            values["has_final"] = np.full(n, self.final_observations is not None)
        for name, value in values.items():
            if value is not None:
                object.__setattr__(self, name, _read_only(name, value))
        if not self.discrete and self.actions.ndim not in (0, 2) and self.actions.size:
            flat = self.actions.reshape(len(self.actions), -1)
            object.__setattr__(self, "actions", _read_only("actions", flat))
        self._check_shapes()
        self._derive_propensities()
        self._check_values()
        self._check_episodes()
        self._check_available()
        if self.table_order and not self._has_table_columns():  # the observations were replaced
            object.__setattr__(self, "table_order", ())

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def discrete(self) -> bool:
        """Whether the actions come from a finite set."""
        return self.actions.dtype.kind != "f"

    @property
    def by_logger(self) -> Loggers | None:
        """Each row's logger, if the logs name them."""
        if self.loggers is None and self.logger_log_propensities is not None:
            raise InputError("there are several loggers. Say which acted, in a column logger.")
        if self.loggers is None:
            return None
        return Loggers.of(self.loggers, self.episodes, self.logger_log_propensities)

    @property
    def masked(self) -> bool:
        """Whether there are action masks for every place but the final observations."""
        return self.available is not None and self.initial_observations is None

    @cached_property
    def lengths(self) -> Array:
        """(n,) the steps in each episode."""
        return _read_only("lengths", np.diff(self.offsets))

    @cached_property
    def episodes(self) -> Array:
        """(N,) each row's episode, from 0."""
        return _read_only("episodes", np.repeat(np.arange(self.n_episodes), self.lengths))

    @cached_property
    def steps(self) -> Array:
        """(N,) each row's step within its episode, from 0."""
        starts = np.repeat(self.offsets[:-1], self.lengths)
        return _read_only("steps", np.arange(self.n_steps) - starts)

    @property
    def lacks_outcome(self) -> Array:
        """(n,) `unobserved`, or all False where that is None."""
        return np.zeros(self.n_episodes, bool) if self.unobserved is None else self.unobserved

    def returns(self, gamma: float = 1.0) -> Array:
        """(n,) each episode's discounted sum of logged rewards."""
        return np.add.reduceat(gamma**self.steps * self.rewards, self.offsets[:-1])

    def split(self, fraction: float, seed: int = 0) -> tuple[Trajectories, Trajectories]:
        """A random `fraction` of the episodes, or of the units if there are any, and the rest.

        Train a policy on one and evaluate it on the other.
        """
        check_share("fraction", fraction)
        check_count("seed", seed, least=0)
        positions, codes = distinct(self.episode_ids if self.units is None else self.units)
        size = round(fraction * len(positions))
        if not 0 < size < len(positions):
            noun = "episodes" if self.units is None else "units"
            raise InputError(
                f"a fraction of {fraction} leaves one side with none of the {len(positions)} "
                f"{noun}. Give one nearer to 0.5."
            )
        drawn = (np.random.default_rng(seed).permutation(len(positions)) < size)[codes]
        first, rest = (
            taken(self, it, np.repeat(it, self.lengths), it[self.has_final])
            for it in (drawn, ~drawn)
        )
        return first, rest

    def stacked(self, n_frames: int, style: str) -> Trajectories:
        """The logs with each observation a stack of the last `n_frames`, as in `with_frames`.

        Stacks of images are built when they are read, so each frame is held once.
        """
        frames = Frames(n_frames, style)
        if self.initial_observations is not None:
            raise InputError(
                "loose transitions have no earlier frames to stack. Give whole episodes."
            )
        self.check_column_order("a stack of frames")

        def rows_of(episodes: Array, steps: Array) -> Array:
            sources = frames.sources(steps)
            return np.where(sources < 0, -1, self.offsets[episodes, None] + sources)

        rows, ended = rows_of(self.episodes, self.steps), np.flatnonzero(self.has_final)
        earlier = rows_of(ended, self.lengths[ended])[:, :-1]

        def final_stacks(leaf: Array, final: Array) -> Array:
            windows = np.concatenate([leaf[earlier], final[:, None]], axis=1)
            own = np.arange(len(final) * n_frames).reshape(-1, n_frames)
            own[:, :-1][earlier < 0] = -1
            return frames.stacks(windows.reshape(-1, *leaf.shape[1:]), own)

        seen, finals = map_leaves(np.asarray, self.observations), self.final_observations
        return replace(
            self,
            observations=map_leaves(lambda leaf: frames.stacks(leaf, rows), seen),
            final_observations=map_leaves(final_stacks, seen, finals) if len(ended) else None,
            observation_names=(),
            notes=(*self.notes, f"Each observation is a stack of the last {n_frames} frames."),
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the logs as one Parquet file, which `opereg.load` reads back whole."""
        component("adapter", "stored").save(self, Path(path))

    def to_frame(self) -> Any:
        """A pandas frame with one row for each step, in the layout that `opereg.load` reads."""
        return component("adapter", "table").to_frame(self)

    def place(self, row: int) -> str:
        """Where a row is, for messages."""
        return f"episode {self.episode_ids[self.episodes[row]]}, step {self.steps[row]}"

    def check_column_order(self, reader: str, other_fix: str = "") -> None:
        """Refuse a `reader` that takes columns by position, if their order is in doubt."""
        if self.table_order:
            table, ours = ",".join(self.table_order), ",".join(self.observation_names)
            raise InputError(
                f"{reader} takes columns by position, and their order is in doubt: the table has "
                f"{table}, which sort as {ours}. Load the table with the order that the policy "
                f"expects, as in --column obs={table} (in Python, columns={{'obs': {table!r}}})"
                f"{other_fix}."
            )

    def __repr__(self) -> str:
        return f"Trajectories({self.n_episodes} episodes, {self.n_steps} steps)"

    def _has_table_columns(self) -> bool:
        seen, names = self.observations, self.observation_names
        if isinstance(seen, np.ndarray):
            return seen.shape[1:] == (len(names),) and {*names} == {*self.table_order}
        return isinstance(seen, dict) and tuple(seen) == names

    def _check_shapes(self) -> None:
        if self.offsets[0] != 0 or self.offsets[-1] != self.n_steps or self.lengths.min() < 1:
            raise InputError(f"offsets must rise strictly from 0 to the {self.n_steps} steps.")
        if self.has_final.any() and self.final_observations is None:
            raise InputError("has_final marks episodes. Give their final_observations.")
        expected = {
            **dict.fromkeys(PER_STEP, (self.n_steps, "reward")),
            **dict.fromkeys(PER_EPISODE, (self.n_episodes, "episode")),
            "final_observations": (int(self.has_final.sum()), "episode that has one"),
        }
        for name, (size, unit) in expected.items():
            for leaf in leaves(getattr(self, name)):
                if leaf is not None and len(leaf) != size:
                    raise InputError(
                        f"unequal lengths: {name} has {len(leaf)} rows, not {size}. "
                        f"Give one for each {unit}."
                    )
        for name in ("rewards", "log_propensities", "weights", "unobserved", "loggers"):
            if (array := getattr(self, name)) is not None and array.ndim != 1:
                unit = "step" if name in PER_STEP else "episode"
                raise InputError(f"{name} has shape {array.shape}. Give one value for each {unit}.")
        self._check_action_shapes()
        for name in ("final_observations", "initial_observations"):
            if (batch := getattr(self, name)) is not None and (
                map_leaves(lambda leaf: leaf.shape[1:], batch)
                != map_leaves(lambda leaf: leaf.shape[1:], self.observations)
            ):
                raise InputError(f"{name} are not shaped like the observations. Log both alike.")
        if self.initial_observations is not None and count(self.initial_observations) == 0:
            raise InputError("initial_observations is empty. Give at least one, or leave it out.")
        if len(distinct(self.episode_ids)[0]) < self.n_episodes:
            raise InputError("episode_ids repeat. Give each episode an id of its own.")

    def _check_action_shapes(self) -> None:
        shape, labels = self.actions.shape, self.action_labels
        has_parts = len(shape) == 2 and shape[1] > 0 and self.actions.dtype.kind in "iubf"
        if len(shape) != 1 and not has_parts:
            raise InputError(
                f"actions has shape {shape} and type {self.actions.dtype}. "
                "Give one value, or one row of numbers, for each step."
            )
        if labels is not None and (labels.ndim != len(shape) or labels.shape[1:] != shape[1:]):
            raise InputError(
                f"action_labels has shape {labels.shape}, and actions {shape}. "
                "List each discrete action as it is logged."
            )

    def _derive_propensities(self) -> None:
        """Check those of the target, the slots and the loggers, and take the logged from them."""
        whole, slots, every = (self.n_steps,), self.slot_log_propensities, self.by_logger
        by_slot = [self.actions.shape] * (self.discrete and self.actions.ndim == 2)
        for name, shapes in (
            ("target_log_propensities", [whole, *by_slot]),
            ("slot_log_propensities", by_slot),
            ("logger_log_propensities", [whole]),
        ):
            for logs in leaves(() if (given := getattr(self, name)) is None else given):
                if logs.shape not in shapes:
                    raise InputError(
                        f"{name} has shape {logs.shape}, and actions {self.actions.shape}. Give "
                        "one for each step, or for a slate of integers one for each slot."
                    )
                check_logarithms(name, logs, self.discrete, logs is not slots, self.place)
        derived = {} if slots is None else {"the product of the slots'": slots.sum(axis=1)}
        if every is not None and every.log_propensities is not None:
            derived["that of the logger which acted"] = every.own
        for source, logs in derived.items():
            if self.log_propensities is None:
                object.__setattr__(self, "log_propensities", _read_only("log_propensities", logs))
            elif np.isfinite(self.log_propensities).all():
                check_agreement(self.log_propensities, logs, source, self.place)

    def _check_values(self) -> None:
        if self.time_limit is not None and self.time_limit < 1:
            raise InputError(f"time_limit is {self.time_limit}. Give 1 or more, or leave it out.")
        advice = "Where an outcome is missing, end the episode there and mark it as unobserved."
        self._refuse("rewards", ~np.isfinite(self.rewards), f"is not a finite number. {advice}")
        if not self.discrete:
            bad = np.asarray(~np.isfinite(self.actions).reshape(self.n_steps, -1).all(axis=1))
            self._refuse("actions", bad, "is not finite. Log the action that was taken.")
        if self.action_labels is not None:
            known = show_actions(self.action_labels)
            bad = ~among(self.actions, self.action_labels)
            self._refuse("actions", bad, f"is an unknown action. Use one of {known}.")
        if self.log_propensities is not None:
            advice = (
                "Log the probability the action had, or leave propensities out to estimate them."
            )
            bad = ~np.isfinite(self.log_propensities)
            self._refuse("propensities", bad, f"is not a positive, finite propensity. {advice}")
            if self.discrete:
                bad = self.log_propensities > PROBABILITY_TOLERANCE
                self._refuse("propensities", bad, f"is a propensity above 1. {advice}")

    def _check_episodes(self) -> None:
        weights = self.weights
        if weights is not None and (bad := ~(np.isfinite(weights) & (weights > 0))).any():
            row = int(self.offsets[bad.argmax()])
            problem = f"{weights[bad][0]:.6g} is not a sampling weight. Give a positive number."
            raise StepError("weights", row, self.place(row), problem)
        if self.unobserved is not None:
            known = self.terminated | self.has_final | (self.rewards[self.offsets[1:] - 1] != 0)
            if (bad := self.unobserved & known).any():
                raise InputError(
                    f"episode {self.episode_ids[bad][0]} is unobserved, so it cannot be terminated "
                    "or have a final observation, and its last reward must be the placeholder 0."
                )

    def _check_available(self) -> None:
        if (masks := self.available) is None:
            return
        labels = self.action_labels
        if labels is None and self.actions.dtype.kind in "iub" and self.actions.ndim == 1:
            labels = np.arange(masks.shape[-1])
        if labels is None or masks.shape[1:] != (len(labels),) or not self.discrete:
            raise InputError(
                f"available has shape {masks.shape}. It needs discrete actions, and a column for "
                "each: by its number, or in the order of action_labels."
            )
        columns = positions_among(self.actions, labels)
        self.check_allowed((columns >= 0) & masks[np.arange(self.n_steps), columns], "its mask")

    def check_allowed(self, allowed: Array, source: str) -> None:
        """Refuse a logged action that is not among the (N,) `allowed` by the masks of `source`."""
        advice = (
            "Mark it as available in that row, or correct the action. A mask belongs to its own "
            "row, and is true for what can be taken."
        )
        self._refuse("actions", ~allowed, f"was taken, but {source} forbids it. {advice}")

    def _refuse(self, name: str, bad: Array, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            if name == "propensities" and self.log_propensities is not None:
                value = f"{np.exp(self.log_propensities[row]):.6g}"
            else:
                value = str(getattr(self, name)[row])
            raise StepError(name, row, self.place(row), f"{value} {problem}")


def taken(
    logs: Trajectories,
    episodes: Array | slice,
    rows: Array | slice,
    finals: Array | slice,
    **changes: Any,
) -> Trajectories:
    """The logs with only these positions of the fields by episode, by step and by final."""
    where = {**dict.fromkeys(PER_STEP, rows), **dict.fromkeys(PER_EPISODE, episodes)}
    kept = {
        name: subset(getattr(logs, name), index)
        for name, index in {**where, "final_observations": finals}.items()
        if getattr(logs, name) is not None
    }
    kept["offsets"] = np.append(0, np.cumsum(logs.lengths[episodes]))
    return replace(logs, **kept | changes)


def among(actions: Array, known: Array) -> Array:
    """(N,) whether each discrete action, a value or a row of parts, is one of `known`."""
    if actions.shape[1:] != known.shape[1:]:
        return np.zeros(len(actions), bool)
    if actions.ndim == 1:
        return np.isin(actions, known)
    codes = distinct(np.concatenate([actions, known]))[1]
    return np.isin(codes[: len(actions)], codes[len(actions) :])


def positions_among(actions: Array, known: Array) -> Array:
    """(N,) the position of each discrete action in `known`, or -1."""
    codes = distinct(np.concatenate([known, actions]))[1]
    positions = np.full(codes.max() + 1, -1)
    positions[codes[: len(known)]] = np.arange(len(known))
    return positions[codes[len(known) :]]


def show_actions(actions: Array) -> str:
    """Discrete actions on one line, for messages."""
    return " ".join(np.array2string(actions, threshold=12, separator=", ").split())


_DTYPES: dict[str, type] = {
    "rewards": np.float64,
    "log_propensities": np.float64,
    "target_probabilities": np.float64,
    "target_log_propensities": np.float64,
    "slot_log_propensities": np.float64,
    "logger_log_propensities": np.float64,
    "offsets": np.int64,
    "terminated": np.bool_,
    "has_final": np.bool_,
    "weights": np.float64,
    "unobserved": np.bool_,
    "available": np.bool_,
}


def _read_only(name: str, value: Any) -> Any:
    """A view that cannot be written to; the caller's own array stays writable."""

    def view(leaf: Any) -> Any:
        if isinstance(leaf, FrameStacks):
            return leaf
        array = np.asarray(leaf, _DTYPES.get(name)).view()
        array.flags.writeable = False
        return array

    try:
        nested = name.endswith("observations") or name == "logger_log_propensities"
        return map_leaves(view, value) if nested else view(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from error
