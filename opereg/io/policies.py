"""From whatever a user has to a policy, by way of the registered adapters."""

import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from opereg.base.arrays import Array, count
from opereg.base.errors import InputError
from opereg.contracts.adapters import ModelAdapter, PolicyAdapter, ValuesAdapter
from opereg.data.policies.actions import in_logged_case
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy, table_policy, uniform_policy
from opereg.data.policies.logged import LOGGING_POLICY
from opereg.data.policies.partial import PartialPolicy
from opereg.io.regimes import regime
from opereg.io.sources import find_adapter, opening, unknown_format

_POLICIES = (
    "Give a function, a (states, actions) table, a model or table file, module:attribute, "
    "file.py:attribute, uniform, one of the actions, or a rule such as 'age > 60'."
)
_WEIGHTS = (
    "A network's weights alone make no policy. Give the file from d3rlpy's algo.save or "
    "Stable-Baselines3's model.save, or a function as file.py:attribute."
)


def as_policy(
    source: Any, action_labels: Array | None = None, continuous: bool = False
) -> Policy | ContinuousPolicy:
    """Turn a function, table, model, file, `module:attribute`, name, action or rule into a policy.

    The names are `uniform`, and `logged` for the logging policy itself.
    `action_labels` tell `uniform` the actions, and a classifier those that were never a class.
    A vector of probabilities ignores the observation. A function gives probabilities or
    labels, or with `continuous` the amounts themselves.
    """
    if isinstance(source, PartialPolicy) and action_labels is not None:
        return source.over(action_labels)
    if isinstance(source, Policy) and action_labels is not None:
        return in_logged_case(source, np.asarray(action_labels))
    if isinstance(source, Policy):
        return source.among(action_labels)
    if isinstance(source, ContinuousPolicy):
        return source
    if isinstance(source, type):
        raise InputError(f"{source.__name__} is a class. Give an instance: {source.__name__}().")
    if isinstance(source, str):
        if source == "logged":
            return LOGGING_POLICY
        if source == "uniform":
            if continuous:
                raise InputError(
                    "the actions are continuous, so a uniform policy needs their bounds: give "
                    "opereg.uniform(low, high), on the command line as file.py:attribute. If they "
                    "are choices from a set, log them as integers or labels."
                )
            if action_labels is None:
                raise InputError("a uniform policy needs a known set of discrete actions.")
            return uniform_policy(np.asarray(action_labels))
        if reference := _reference(source):
            found = _resolve(*reference)
            policy = as_policy(found, action_labels, continuous)
            named = isinstance(found, Policy | ContinuousPolicy) or _model_adapter(found)[0]
            return policy if named else replace(policy, name=source)
    is_file = isinstance(source, str) and os.path.isfile(os.path.expanduser(source))
    if not is_file and (written := regime(source, action_labels, continuous)):
        return written
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        if source.suffix == ".py":
            raise InputError(f"{source}: name the policy in this file, as in {source}:policy.")
    with opening(source, _POLICIES):
        adapter, broken = find_adapter(PolicyAdapter, lambda it: it.wraps(source))
        if adapter is not None:
            return as_policy(adapter.wrap(source), action_labels)
        # A data frame has `sample` too, and so may a function of discrete actions.
        samples = hasattr(source, "sample") and not hasattr(source, "__array__")
        if samples and (continuous or not callable(source)):
            return ContinuousPolicy.of_sampler(source)
        if callable(source):
            name = getattr(source, "__name__", type(source).__name__)
            if continuous:
                return ContinuousPolicy(source, name)
            return Policy(source, name, choices=action_labels)
        if isinstance(source, list | tuple) or hasattr(source, "__array__"):
            return array_policy(source, "table")
        weights = isinstance(source, Path) and source.suffix in (".pt", ".pth")
        raise unknown_format(source, "a policy", _WEIGHTS if weights else _POLICIES + broken)


@contextmanager
def model_adapter(source: Any) -> Iterator[tuple[Any, Any]]:
    """The adapter that has `forms` for a model, its file or `module:attribute`, and what it reads.

    Errors in the block name the file.
    """
    source = referenced(source)
    if source_is_file := isinstance(source, str | os.PathLike) and source != "uniform":
        source = Path(source).expanduser()
    with opening(source):
        adapter, broken = _model_adapter(source)
        if adapter is None:
            raise InputError(
                f"this {'file' if source_is_file else type(source).__name__} is not a trained "
                "model, so it has no forms to choose from. Use it as it is, or give a d3rlpy, "
                f"Stable-Baselines3 or scikit-learn model.{broken}"
            )
        yield adapter, source


def referenced(source: Any) -> Any:
    """What `module:attribute` or `file.py:attribute` names. Anything else is returned as it is."""
    reference = isinstance(source, str) and _reference(source)
    return _resolve(*reference) if reference else source


def as_values(given: Any) -> Callable[..., Array] | None:
    """The q function of another library's fitted model, or None if no adapter knows `given`.

    It maps observations to (n, actions), or observations and continuous actions to (n,).
    """
    adapter, _ = find_adapter(ValuesAdapter, lambda it: it.has_values(given))
    return None if adapter is None else adapter.values(given)


def policy_adapter(path: Path) -> Any:
    """The adapter that would read this file as a policy, or None."""
    return find_adapter(PolicyAdapter, lambda it: it.wraps(path))[0]


def names_policy(text: str) -> bool:
    """Whether `text` is `uniform`, `module:attribute`, a path that exists or has an extension."""
    # Up to a colon only, since the options of a component may hold a decimal point.
    has_extension = Path(text.partition(":")[0]).suffix
    exists = os.path.exists(os.path.expanduser(text))
    return bool(text == "uniform" or _reference(text) or has_extension or exists)


def array_policy(values: Any, name: str) -> Policy:
    """The policy of a table, or of one (actions,) vector that holds for every observation."""
    try:
        table = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"a policy table must be an array of probabilities: {error}") from error
    if table.ndim == 1:
        return Policy(lambda batch: np.tile(table, (count(batch), 1)), name)
    return table_policy(table, name)


def _model_adapter(source: Any) -> tuple[Any, str]:
    return find_adapter(ModelAdapter, lambda it: it.wraps(source))


def _reference(text: str) -> tuple[str, str] | None:
    """The two parts of `module:attribute` or `file.py:attribute`, unless a file has that name."""
    home, _, attribute = text.rpartition(":")
    if home and all(map(str.isidentifier, attribute.split("."))) and not os.path.exists(text):
        return home, attribute
    return None


def _resolve(home: str, attribute: str) -> Any:
    """The attribute of a Python file, or of a module that may lie in the current folder."""
    is_file = home.endswith(".py")
    path = Path(home).expanduser()
    folder = str(path.resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if is_file:
            names = runpy.run_path(str(path), run_name="opereg_policy")
        else:
            names = vars(pkgutil.resolve_name(f"{home}:"))
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"cannot import {home}: {type(error).__name__}: {error}") from error
    try:
        return attrgetter(attribute)(SimpleNamespace(**names))
    except AttributeError as error:
        public = ", ".join(name for name in names if not name.startswith("_"))
        raise InputError(f"{home} has no {attribute}. It defines: {public}.") from error
