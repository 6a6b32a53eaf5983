"""How any policy's function is called: with the observations, and what else it reads."""

from __future__ import annotations

import copy
import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from opereg.base.arrays import Array, Observations, count, leaves
from opereg.base.errors import InputError
from opereg.base.frames import Frames
from opereg.data.policies.columns import NamedArray, named, with_columns
from opereg.data.policies.history import History


class Context(NamedTuple):
    """What a function reads beside the observations. With a `state`, it gives the next one too."""

    step: bool
    history: bool
    available: bool
    state: bool
    action: bool = False

    def pick(
        self, step: Array | None, history: History | None, available: Array | None = None
    ) -> dict[str, Any]:
        """The keyword arguments for such a function, apart from its state."""
        given = {"step": step, "history": history, "available": available}
        given["action"] = history.natural if history else None
        return {name: value for name, value in given.items() if getattr(self, name)}

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function(observations, step, history, available)`, which reads no more than this.

        It passes them on to policies, and any state is theirs.
        """
        past = self.history or self.state or self.action
        return _Bound(function, self._replace(step=self.step or past, history=past))


@dataclass(frozen=True, eq=False)
class _Bound:
    function: Callable[..., Any]
    context: Context

    def __call__(self, seen: Observations, **given: Any) -> Any:
        return self.function(seen, given.get("step"), given.get("history"), given.get("available"))


def context_of(function: Callable[..., Any]) -> Context:
    if isinstance(function, _Bound):
        return function.context
    try:
        names = list(inspect.signature(function).parameters)[1:]
    except ValueError:  # compiled functions may have no signature
        names = []
    return Context(*(name in names for name in Context._fields))


@dataclass(frozen=True, eq=False)
class BasePolicy:
    """What policies over discrete and over continuous actions share.

    Attributes:
        function: called on a batch of n observations. With a parameter named `step` it also gets
            the (n,) steps, and with one named `history`, a `History`. With one named `state`, it
            returns its answer and a state: arrays of n rows, alone or in a dict or tuple. The
            next step's call gets the rows of the episodes that go on, and step 0 gets None.
            With one named `action`, it gets the natural action: what the logger does there.
        name: what reports call it.
        columns: the columns that it expects, in order. They are picked from a table's by name.
        frames: how the observations are stacked for `function`, if they are.
    """

    function: Callable[..., Any]
    name: str
    columns: tuple[str, ...] = field(default=(), kw_only=True)
    frames: Frames | None = field(default=None, kw_only=True)
    _logged_columns: tuple[str, ...] = field(default=(), init=False, repr=False)

    gives: ClassVar[str]

    @cached_property
    def context(self) -> Context:
        own = context_of(self.function)
        return own._replace(history=True) if self.frames else own

    @property
    def depends_on(self) -> Literal["observation", "step", "history"]:
        if self.context.history or self.context.state or self.context.action:
            return "history"
        return "step" if self.context.step else "observation"

    @property
    def needs_logged_masks(self) -> bool:
        """Whether its caller has to say which actions are available."""
        return False

    def on_stacks(self) -> Self:
        """This policy, for observations that are stacked already."""
        return replace(self, frames=None) if self.frames else self

    def with_names(self, names: tuple[str, ...]) -> Self:
        """This policy, for logs whose observations have columns of these names."""
        bound = copy.copy(self)
        object.__setattr__(bound, "_logged_columns", names)
        return bound

    def output(
        self,
        observations: Observations,
        step: Array | None,
        history: History | None,
        available: Array | None = None,
    ) -> Any:
        """What `function` answers, unchecked."""
        if self.context.action and (history is None or history.natural is None):
            raise InputError(
                f"policy {self.name} reads the action that the logger took, so it cannot act on "
                "its own. Give it as the target of evaluate or compare."
            )
        if history is None and (self.frames or self.context.state):
            raise InputError(f"policy {self.name} depends on the earlier steps. Give a history.")
        if history and self.frames:
            observations, history = history.stacked(self.frames, observations)
        elif history and self._logged_columns:
            history = history.with_names(self._logged_columns)
        return self._answer(observations, step, history, available)

    def _answer(
        self, seen: Observations, step: Array | None, history: History | None, masks: Array | None
    ) -> Any:
        seen = named(seen, () if self.frames else self._logged_columns)
        masks = self.masks(seen, masks) if self.context.available else None
        if masks is not None and not masks.any(axis=1).all():
            raise InputError(
                f"policy {self.name} has to act where its mask allows no action. Allow one "
                "wherever an episode goes on."
            )
        wanted = context_of(self.function) if self.frames else self.context
        given = wanted.pick(step, history, masks)
        batch = with_columns(seen, self.columns, self.name)
        if not (history and wanted.state) or isinstance(self.function, _Bound):
            return call_user(self.name, self.gives, self.function, batch, **given)

        def replay(earlier: Observations, past: History) -> None:
            self._answer(earlier, np.full(count(earlier), past.step), past, None)

        state = history.state_of(self.function, replay)
        output = call_user(self.name, self.gives, self.function, batch, state=state, **given)
        history.keep(self.function, _checked_state(output, count(seen), self.name))
        return output[0]

    def masks(self, observations: Observations, logged: Array | None) -> Array:
        """(n, actions) which actions are available, for a function that reads them."""
        raise InputError(f"policy {self.name} has continuous actions, which have no masks.")


def _checked_state(output: Any, n: int, name: str) -> Any:
    """The state in what a function with one returned."""
    if not (isinstance(output, tuple) and len(output) == 2):
        raise InputError(
            f"policy {name} has a parameter named state, so it must return a pair: its answer, "
            "and the state for the next step."
        )
    for leaf in leaves(output[1]):
        if (shape := tuple(getattr(leaf, "shape", ())))[:1] != (n,):
            found = f"has shape {shape}" if shape else f"is a {type(leaf).__name__}"
            raise InputError(
                f"policy {name} gave a state that {found}, for {n} episodes. Give an array with "
                "one row for each episode, or a dict or tuple of such arrays."
            )
    return output[1]


def call_user(
    name: str, gives: str, function: Callable[..., Any], *arguments: Any, **context: Any
) -> Any:
    """Call a policy's own code, whose first argument is a batch of observations."""
    try:
        return function(*arguments, **context)
    except InputError:
        raise
    except Exception as error:  # the user's own code may raise anything
        raise InputError(
            f"policy {name} raised {type(error).__name__}: {error}{_place(error)}. It is called "
            f"on a batch, here of {count(arguments[0])} observations, {_layout(arguments[0])}, "
            f"and must give {gives} for each."
        ) from error


def _place(error: Exception) -> str:
    """Where the policy's own function was when it raised, if it is Python code."""
    own = traceback.extract_tb(error.__traceback__)[1:2]
    return "".join(f" ({frame.filename}, line {frame.lineno})" for frame in own)


def _layout(observations: Observations) -> str:
    shapes = ", ".join(str(leaf.shape) for leaf in leaves(observations))
    if isinstance(observations, np.ndarray):
        names = observations.names if isinstance(observations, NamedArray) else ()
        return f"as an array of shape {shapes}" + (f", with columns {list(names)}" if names else "")
    keys = f", under the keys {list(observations)}" if isinstance(observations, dict) else ""
    return f"as a {type(observations).__name__} of arrays of shapes {shapes}{keys}"
