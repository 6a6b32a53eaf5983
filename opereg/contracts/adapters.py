"""What adapters offer. Each has the methods of one or more of these protocols."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from opereg.base.arrays import Array
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.trajectories import Trajectories


@runtime_checkable
class LogAdapter(Protocol):
    """Turns an outside format into `Trajectories`."""

    def reads(self, source: Any) -> bool:
        """Whether `source`, a `Path` or an object, is in this format. Must be quick."""

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories: ...


@runtime_checkable
class LogLocator(Protocol):
    """An adapter whose library keeps datasets under names of their own."""

    def locate(self, name: Path) -> Path | None:
        """Where the dataset of this name lies on this machine, or None."""


@runtime_checkable
class LogSplitter(LogAdapter, Protocol):
    """An adapter that can read Parquet files a block at a time."""

    def split(self, spans: Any, columns: Mapping[str, str], size: int) -> Any:
        """The `Split` of these `Spans` of whole files into blocks of about `size` rows."""


@runtime_checkable
class LogWriter(Protocol):
    """Turns `Trajectories` into a file of an outside format, which some adapter reads back."""

    def writes(self, path: Path) -> bool:
        """Whether the name of `path` asks for this format."""

    def write(self, logs: Trajectories, path: Path) -> None: ...


@runtime_checkable
class PolicyAdapter(Protocol):
    """Turns an outside model, or its file, into a policy.

    Its files are opened only if the user names them or their extension, unless it has a true
    `runs_no_code`.
    """

    def wraps(self, source: Any) -> bool:
        """Whether `source`, a `Path` or an object, is such a model. Must be quick."""

    def wrap(self, source: Any) -> Policy | ContinuousPolicy: ...


@runtime_checkable
class ModelAdapter(PolicyAdapter, Protocol):
    """An adapter for models that stand for several policies: greedy, softmax and so on."""

    def forms(self, source: Any) -> Any:
        """The model's `Forms`."""


@runtime_checkable
class ValuesAdapter(Protocol):
    """Turns another library's fitted model into a q function."""

    def has_values(self, source: Any) -> bool:
        """Whether `source` is such a model. Must be quick."""

    def values(self, source: Any) -> Callable[..., Array]:
        """From observations to (n, actions), or with continuous actions too, to (n,)."""
