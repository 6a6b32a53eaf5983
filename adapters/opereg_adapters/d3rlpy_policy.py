"""d3rlpy's discrete algorithms as policies."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from opereg.arrays import Array, Observations, count, leaves
from opereg.errors import InputError, import_extra
from opereg.exploration import with_exploration
from opereg.policies import Policy

BATCH_ROWS = 4096
BATCH_VALUES = 2**22
"""A network sees at most this many rows, and this many numbers, at once."""

_STOCHASTIC_NETWORKS = {"DiscreteSAC": "policy", "DiscreteBC": "imitator"}


@dataclass(frozen=True)
class D3rlpyPolicy:
    """A trained discrete d3rlpy algorithm, or its .d3 file. Such a file is unpickled.

    Attributes:
        form: `greedy` is what `predict` does; `stochastic` is the distribution of DiscreteSAC or
            DiscreteBC. `auto` means greedy, and refuses those two, which have both forms.
    """

    form: Literal["auto", "greedy", "stochastic"] = "auto"

    def __post_init__(self) -> None:
        if self.form not in ("auto", "greedy", "stochastic"):
            raise InputError(f"form is {self.form!r}. Give auto, greedy or stochastic.")

    def wraps(self, source: Any) -> bool:
        if isinstance(source, Path):
            return source.suffix == ".d3"
        homes = ("d3rlpy.algos.", "d3rlpy.ope.")
        return any(cls.__module__.startswith(homes) for cls in type(source).__mro__)

    def wrap(self, source: Any) -> Policy:
        algo = _load(source) if isinstance(source, str | PathLike) else source
        _check(algo)
        name = type(algo).__name__
        family = (_STOCHASTIC_NETWORKS.get(cls.__name__) for cls in type(algo).__mro__)
        network = next(filter(None, family), None)
        if self.form == "auto" and network:
            raise InputError(
                f"{name} has a greedy and a stochastic form, which are different policies. Choose "
                "with greedy(model) or stochastic(model) from opereg_adapters.d3rlpy_policy; on "
                "the command line, do so in a file and pass file.py:attribute."
            )
        if self.form != "stochastic":
            return Policy(partial(_probabilities, algo, None), f"greedy {name}")
        if not network:
            raise InputError(f"{name} has no stochastic form. Use greedy or epsilon_greedy.")
        return Policy(partial(_probabilities, algo, network), f"stochastic {name}")


def greedy(algo: Any) -> Policy:
    """The policy that always takes `algo.predict`'s action. `algo` may be a .d3 file."""
    return D3rlpyPolicy("greedy").wrap(algo)


def stochastic(algo: Any) -> Policy:
    """The action distribution of a DiscreteSAC or DiscreteBC. `algo` may be a .d3 file."""
    return D3rlpyPolicy("stochastic").wrap(algo)


def epsilon_greedy(algo: Any, epsilon: float) -> Policy:
    """A uniform action with chance `epsilon`, else the greedy one. `algo` may be a .d3 file."""
    return with_exploration(greedy(algo), epsilon)


def _load(path: str | PathLike[str]) -> Any:
    d3rlpy = import_extra("d3rlpy", "d3rlpy")
    try:
        with redirect_stdout(sys.stderr):  # d3rlpy logs to stdout, where results go
            return d3rlpy.load_learnable(str(path))
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"d3rlpy cannot load this model ({type(error).__name__}: {error}). "
            "Write it with algo.save(path), not save_model or save_policy."
        ) from error


def _check(algo: Any) -> None:
    """Refuse whatever is not a trained map from one observation to a discrete action."""
    d3rlpy = import_extra("d3rlpy", "d3rlpy")
    algos = d3rlpy.algos
    if isinstance(algo, algos.TransformerAlgoBase | algos.StatefulTransformerWrapper):
        problem = "acts on the history and a target return. Write it as a function of `history`."
    elif not isinstance(algo, algos.QLearningAlgoBase):
        problem = "is not a d3rlpy algorithm. Give what a config's create() returns, once fitted."
    elif isinstance(algo, d3rlpy.ope.FQE | d3rlpy.ope.DiscreteFQE):
        problem = "evaluates a policy and is not one. Give the algorithm that it evaluates."
    elif algo.get_action_type() != d3rlpy.ActionSpace.DISCRETE:
        problem = "has continuous actions, which cannot be evaluated. Give a discrete algorithm."
    elif isinstance(algo, algos.DiscreteRandomPolicy):
        problem = 'has no network. Give "uniform" as the policy.'
    elif algo.impl is None:
        problem = "has no network yet. Fit or load it first."
    else:
        return
    raise InputError(f"{type(algo).__name__} {problem}")


def _probabilities(algo: Any, network: str | None, observations: Observations) -> Array:
    """(n, actions): the distribution of the named network, or else one-hot at `predict`."""
    parts, n = _inputs(algo, observations), count(observations)
    width = sum(part[:1].size for part in parts)
    size = int(np.clip(BATCH_VALUES // max(width, 1), 1, BATCH_ROWS))
    probabilities = np.zeros((n, algo.action_size))
    with _evaluating(algo):
        for start in range(0, n, size):
            batch = [part[start : start + size].astype(np.float32) for part in parts]
            inputs = batch[0] if np.isscalar(algo.observation_shape[0]) else batch
            rows = probabilities[start : start + size]
            if network:
                rows[:] = _distribution(algo, network, inputs)
            else:  # not the argmax of Q: DiscreteBCQ first masks unlikely actions
                rows[np.arange(len(rows)), algo.predict(inputs)] = 1
    return probabilities


def _inputs(algo: Any, observations: Observations) -> list[Array]:
    """The observations' arrays, with scalars as (n, 1), checked against the model's shapes."""
    parts = [leaf[:, None] if leaf.ndim == 1 else leaf for leaf in leaves(observations)]
    shape = algo.observation_shape
    wanted = [tuple(shape)] if np.isscalar(shape[0]) else [tuple(part) for part in shape]
    found = [part.shape[1:] for part in parts]
    if found != wanted or any(part.dtype.kind not in "biuf" for part in parts):
        logged = ", ".join(f"{part.dtype} {part.shape[1:]}" for part in parts)
        raise InputError(
            f"{type(algo).__name__} takes numbers of shape {', '.join(map(str, wanted))}, but the "
            f"observations are {logged}. Log them as the model was trained on them."
        )
    return parts


def _distribution(algo: Any, network: str, inputs: Any) -> Array:
    import torch
    from d3rlpy.torch_utility import convert_to_torch_recursively

    tensors = convert_to_torch_recursively(inputs, algo.impl.device)
    with torch.no_grad():
        if algo.observation_scaler:  # `predict` scales by itself; the networks do not
            tensors = algo.observation_scaler.transform(tensors)
        return getattr(algo.impl.modules, network)(tensors).probs.cpu().numpy()


@contextmanager
def _evaluating(algo: Any) -> Iterator[None]:
    """Turn off dropout and batch statistics, then leave every layer in the mode it was in."""
    networks = algo.impl.modules.get_torch_modules().values()
    training = [layer for network in networks for layer in network.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False
        yield
    finally:
        for layer in training:
            layer.training = True
