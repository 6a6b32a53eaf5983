"""How any policy's function is called: with the observations, and the step or history it reads."""

from __future__ import annotations

import copy
import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from opereg.base.arrays import Array, Observations, count, leaves, take
from opereg.base.errors import InputError
from opereg.data.policies.columns import NamedArray, named, with_columns


class History:
    """What came before a batch of n decisions that are all at the same step t.

    `observations` is (n, t, ...), `actions` and `rewards` are (n, t); each is built when first
    read, from flat arrays in which an episode's steps lie `stride` rows apart from `starts` on.
    """

    def __init__(
        self, flat: tuple[Observations, Array, Array], starts: Array, step: int, stride: int = 1
    ) -> None:
        self._flat, self._starts, self._stride = flat, starts, stride
        self.step = step

    def _gather(self, which: int) -> Any:
        return take(self._flat[which], self._starts[:, None] + self._stride * np.arange(self.step))

    @cached_property
    def observations(self) -> Observations:
        return self._gather(0)

    @cached_property
    def actions(self) -> Array:
        return self._gather(1)

    @cached_property
    def rewards(self) -> Array:
        return self._gather(2)


class Context(NamedTuple):
    """Which of `step` and `history` a function reads, beside the observations."""

    step: bool
    history: bool

    def pick(self, step: Array | None, history: History | None) -> dict[str, Any]:
        """The keyword arguments for such a function."""
        given = {"step": step, "history": history}
        return {name: value for name, value in given.items() if getattr(self, name)}

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function(observations, step, history)`, with a signature that asks for no more."""
        if self.history:
            return lambda seen, step, history: function(seen, step, history)
        if self.step:
            return lambda seen, step: function(seen, step, None)
        return lambda seen: function(seen, None, None)


def context_of(function: Callable[..., Any]) -> Context:
    try:
        names = list(inspect.signature(function).parameters)[1:]
    except ValueError:  # compiled functions may have no signature
        names = []
    return Context("step" in names, "history" in names)


@dataclass(frozen=True, eq=False)
class BasePolicy:
    """What policies over discrete and over continuous actions share.

    Attributes:
        function: called on a batch of n observations. With a parameter named `step` it also gets
            the (n,) steps, and with one named `history`, a `History`.
        name: what reports call it.
        columns: the columns that it expects, in order. They are picked from a table's by name.
    """

    function: Callable[..., Any]
    name: str
    columns: tuple[str, ...] = field(default=(), kw_only=True)
    _logged_columns: tuple[str, ...] = field(default=(), init=False, repr=False)

    gives: ClassVar[str]

    @cached_property
    def context(self) -> Context:
        return context_of(self.function)

    @property
    def depends_on(self) -> Literal["observation", "step", "history"]:
        if self.context.history:
            return "history"
        return "step" if self.context.step else "observation"

    def with_names(self, names: tuple[str, ...]) -> Self:
        """This policy, for logs whose observations have columns of these names."""
        bound = copy.copy(self)
        object.__setattr__(bound, "_logged_columns", names)
        return bound

    def output(
        self, observations: Observations, step: Array | None, history: History | None
    ) -> Any:
        """What `function` returns, unchecked."""
        wanted = self.context.pick(step, history)
        batch = with_columns(named(observations, self._logged_columns), self.columns, self.name)
        return call_user(self.name, self.gives, self.function, batch, **wanted)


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
