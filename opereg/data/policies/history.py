"""The past of a batch of episodes that step together, and the states that policies carry in it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from opereg.base.arrays import Array, Observations, count, leaves, map_leaves, take
from opereg.base.frames import Frames
from opereg.data.policies.columns import named

Flat: TypeAlias = tuple[Observations, Array, Array]
"""Observations, actions and rewards, with one row for each step."""
FIRST_CAPACITY = 8


class History:
    """What came before a batch of n decisions that are all at the same step t.

    `observations` is (n, t, ...), `actions` and `rewards` are (n, t); each is built when first
    read, from flat arrays in which an episode's steps lie `stride` rows apart from `starts` on.

    To run episodes, begin with `start` and go on with `after`. The states of policies then pass
    from each history to the next, so runs are independent of each other. In a history that was
    made in any other way, a policy with a state first goes through the earlier steps again.

    Attributes:
        step: t.
        action_labels: the discrete action of each of a policy's columns, or None if the actions
            are continuous or are the column numbers.
        natural: the n actions that the logger would take now, where they are known.
    """

    def __init__(
        self,
        flat: Flat,
        starts: Array,
        step: int,
        stride: int = 1,
        action_labels: Array | None = None,
    ) -> None:
        self._flat, self._starts, self._stride = flat, starts, stride
        self.step, self.action_labels = step, action_labels
        self.natural: Array | None = None
        self._first = self._spare = 0
        self._frames: Frames | None = None
        # By the id of a policy's function: that function, which keeps the id taken, and its state.
        self._states: dict[int, tuple[Any, Any]] = {}
        self._earlier: dict[int, tuple[Any, Any]] = {}
        self._going = starts[:0]

    @classmethod
    def start(
        cls, observations: Observations, actions: Array, action_labels: Array | None = None
    ) -> History:
        """Step 0 of episodes that begin at `observations`. Any `actions` show their form."""
        flat = take(observations, slice(0)), actions[:0], np.empty(0)
        return cls(flat, np.zeros(count(observations), np.intp), 0, action_labels=action_labels)

    def after(
        self,
        observations: Observations,
        actions: Array,
        rewards: Array,
        going: Array | slice = slice(None),
    ) -> History:
        """The next step's history, from this step of all n episodes, for those `going` on.

        `going` is an (n,) mask, or positions. The time taken does not grow with the step.
        """
        latest = observations, actions, rewards
        fits = map_leaves(lambda kept, new: np.can_cast(new.dtype, kept.dtype), self._flat, latest)
        # Only one successor may write to the spare rows.
        spare, self._spare = self._spare * all(leaves(fits)), 0
        following = self.advanced(going)
        if not spare:
            spare = max(self.step, FIRST_CAPACITY)
            following._move(self.step, self.step + spare, latest)
        rows, new = following._starts + self.step, take(latest, following._going)
        map_leaves(lambda kept, leaf: kept.__setitem__(rows, leaf), following._flat, new)
        following._spare = spare - 1
        return following

    def advanced(self, going: Array | slice = slice(None)) -> History:
        """As `after`, where the flat arrays already hold this step."""
        following = self._view(step=self.step + 1, _starts=self._starts[going], natural=None)
        following._going = np.arange(len(self._starts))[going]
        following._earlier, following._states = self._states, {}
        return following

    def recent(self, steps: int) -> History:
        """The same, with only the last `steps` steps in its arrays. `step` stays t."""
        return self._view(_first=max(self.step - steps, 0))

    @cached_property
    def observations(self) -> Observations:
        steps = np.arange(self._first, self.step)
        if (frames := self._frames) is None:
            return self._gather(0, steps)
        sources = frames.sources(np.tile(steps, (len(self._starts), 1)))
        windows = self._gather(0, frames.sources(steps).clip(0))
        return map_leaves(lambda leaf: frames.joined(np.asarray(leaf), sources), windows)

    @cached_property
    def actions(self) -> Array:
        return self._gather(1, np.arange(self._first, self.step))

    @cached_property
    def rewards(self) -> Array:
        return self._gather(2, np.arange(self._first, self.step))

    def with_names(self, names: tuple[str, ...]) -> History:
        """The same, with observations whose columns can be read by these names."""
        return self._view(_flat=(named(self._flat[0], names), *self._flat[1:]))

    def with_natural(self, actions: Array) -> History:
        """The same, where the logger would now take these actions. One number each gives (n,)."""
        return self._view(natural=actions[:, 0] if actions.shape[1:] == (1,) else actions)

    def stacked(self, frames: Frames, newest: Observations) -> tuple[Observations, History]:
        """The stacks that end in this step's frames, and this history with stacks for frames."""
        sources = frames.sources(np.full(len(self._starts), self.step))
        past = self.recent(frames.count - 1)
        places = (sources[0] - past._first).clip(0)

        def stack(frame: Array, earlier: Array) -> Array:
            windows = np.concatenate([earlier, frame[:, None]], axis=1)
            return frames.joined(windows[:, places], sources)

        return map_leaves(stack, newest, past.observations), self._view(_frames=frames)

    def state_of(self, function: Any, ask: Callable[[Observations, History], Any]) -> Any:
        """What `function` left at the step before, or None at step 0. `ask` makes it act."""
        if self.step == 0:
            return None
        if id(function) not in self._earlier:
            for observations, history in self._replay():
                ask(observations, history)
            return take(history._states[id(function)][1], np.arange(len(self._starts)))
        return take(self._earlier[id(function)][1], self._going)

    def keep(self, function: Any, state: Any) -> None:
        """Hold the state of `function` for the next step."""
        self._states[id(function)] = function, state

    def _replay(self) -> Iterator[tuple[Observations, History]]:
        history = self._view(step=0, _first=0, _states={}, _earlier={})
        for _ in range(self.step):
            following = history.advanced()
            yield map_leaves(lambda leaf: leaf[:, 0], following.recent(1).observations), history
            history = following

    def _gather(self, which: int, steps: Array) -> Any:
        return take(self._flat[which], np.add.outer(self._starts, self._stride * steps))

    def _move(self, steps: int, capacity: int, latest: Flat) -> None:
        """Copy these episodes' first `steps` steps to new flat arrays, with `capacity` for each."""
        n = len(self._starts)

        def moved(past: Array, new: Array) -> Array:
            rows = np.empty((n, capacity, *new.shape[1:]), np.result_type(past, new))
            rows[:, :steps] = past
            return rows.reshape(n * capacity, *new.shape[1:])

        past = tuple(self._gather(which, np.arange(steps)) for which in range(3))
        self._flat = map_leaves(moved, past, latest)
        self._starts, self._stride = capacity * np.arange(n), 1

    def _view(self, **changes: Any) -> History:
        view = copy.copy(self)
        for name in "observations", "actions", "rewards":
            vars(view).pop(name, None)
        vars(view).update(changes, _spare=0)
        return view
