"""Policies made from others: under action masks, or on stacked frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations
from opereg.base.errors import InputError
from opereg.base.frames import Frames
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.history import History
from opereg.data.policies.partial import PartialPolicy
from opereg.io.policies import as_policy, referenced


def with_frames(
    policy: Any, n_frames: int, style: str, continuous: bool = False
) -> Policy | ContinuousPolicy:
    """A policy that takes stacks of `n_frames` observations, for logs of single ones.

    Learners then see the stack as the state.

    Args:
        policy, continuous: as in `as_policy`.
        style: "sb3" for VecFrameStack, or with a `channels_order`, "sb3-first" or "sb3-last";
            "gymnasium" for FrameStackObservation, or with zeros for padding, "gymnasium-zero";
            "d3rlpy" for FrameStackTransitionPicker.
    """
    frames, base = Frames(n_frames, style), as_policy(policy, continuous=continuous)
    if base.frames:
        raise InputError(f"policy {base.name} stacks frames already. Stack them once.")
    return replace(base, frames=frames, name=f"{base.name} on {n_frames} frames")


def with_mask(policy: Any, mask: Any = "logs", action_labels: Array | None = None) -> Policy:
    """The policy among the available actions only, with their probabilities rescaled to sum to 1.

    Where only one is available, it takes that one.

    Args:
        policy, action_labels: as in `as_policy`. A function with a parameter named `available`
            gets the masks.
        mask: a function from n observations to (n, actions) flags, or `file.py:attribute` for
            one; a key of a dict observation; or "logs", for the logs' `available`.
    """
    base = _UNIFORM if isinstance(policy, str) and policy == "uniform" else policy
    base = as_policy(base, action_labels)
    if not isinstance(base, Policy):
        raise InputError(f"policy {base.name} has continuous actions, which have no masks.")
    if base.mask is not None:
        raise InputError(f"policy {base.name} has a mask already. Give one that covers both.")
    base = replace(base, mask=_mask_function(mask))
    inner = base.on_stacks()

    def masked(
        seen: Observations, step: Array | None, history: History | None, available: Array
    ) -> Array:
        probabilities = inner(seen, step, history, available)
        if probabilities.shape != available.shape:
            raise InputError(
                f"policy {base.name} gives {probabilities.shape[1]} probabilities, but a mask has "
                f"{available.shape[1]} flags. Give one of each for every action."
            )
        forced = available.sum(axis=1, keepdims=True) == 1
        allowed = np.where(forced, 1.0, probabilities) * available
        if not (totals := allowed.sum(axis=1, keepdims=True)).all():
            row = int(totals.argmin())
            raise InputError(
                f"policy {base.name} gives no probability to any action that the mask "
                f"{available[row].astype(int)} allows. Use a stochastic form, or choose among "
                "them in a function with a parameter named available."
            )
        return allowed / totals

    name = base.name if base.context.available else f"masked {base.name}"
    function = inner.context._replace(available=True).bind(masked)
    return derived(base, function, name, partial(with_mask, replace(inner, mask=None), mask))


def derived(
    base: Policy, function: Callable[..., Array], name: str, widen: Callable[[Array], Policy]
) -> Policy:
    """`function` with the actions, masks and frames of `base`. `widen` is as in `PartialPolicy`."""
    kind = partial(PartialPolicy, widen=widen) if isinstance(base, PartialPolicy) else Policy
    return kind(function, name, base.action_labels, mask=base.mask, frames=base.frames)


def _evenly(seen: Observations, available: Array) -> Array:
    return available / np.sum(available, axis=1, keepdims=True)


_UNIFORM = Policy(_evenly, "masked uniform")


def _mask_function(mask: Any) -> Callable[[Observations], Any] | None:
    if isinstance(mask, str) and mask == "logs":
        return None
    mask = referenced(mask)
    if not (isinstance(mask, str) or callable(mask)):
        raise InputError(
            f"the mask is a {type(mask).__name__}. Give a function of the observations, a key of "
            'theirs, or "logs".'
        )
    return partial(_entry, mask) if isinstance(mask, str) else mask


def _entry(key: str, seen: Observations) -> Array:
    if isinstance(seen, Mapping) and key in seen:
        return seen[key]
    has = f"have the keys {list(seen)}" if isinstance(seen, Mapping) else "are no dict"
    raise InputError(
        f"the mask is to be under the key {key!r}, but the observations {has}. Give one of their "
        'keys, a function, or "logs".'
    )
