"""The whole plugin surface: five hooks, each of which returns `Spec` items."""

from collections.abc import Iterable
from typing import NamedTuple

import pluggy

hookspec = pluggy.HookspecMarker("opereg")
hookimpl = pluggy.HookimplMarker("opereg")


class Spec(NamedTuple):
    """A component by name. `target`, as "module:attribute", is imported only when it is used."""

    name: str
    target: str
    summary: str = ""


@hookspec
def opereg_estimators() -> Iterable[Spec]:
    """Estimators: see `opereg.contracts.components.Estimator`."""
    return ()


@hookspec
def opereg_learners() -> Iterable[Spec]:
    """Nuisance learners: see `opereg.contracts.components.Learner`."""
    return ()


@hookspec
def opereg_environments() -> Iterable[Spec]:
    """Tasks with a known value: see `opereg.Environment`."""
    return ()


@hookspec
def opereg_adapters() -> Iterable[Spec]:
    """Readers of logs and policies: see `opereg.contracts.adapters`."""
    return ()


@hookspec
def opereg_analyses() -> Iterable[Spec]:
    """What a report can say beyond the value: see `opereg.plugin.Analysis`."""
    return ()
