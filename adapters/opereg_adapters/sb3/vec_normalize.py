"""The VecNormalize statistics that a model was trained under, which its .zip leaves out."""

from __future__ import annotations

import math
import pickle
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError
from opereg.plugin import Array, Observations, count, leaves, map_leaves


def statistics_for(model: Any, name: str, given: Any) -> Any:
    """The VecNormalize to apply: the given one or its file, else the model's own, else None."""
    if given == "none":
        return None
    if given is None:
        own = model.get_vec_normalize_env()
        if own is None and not _is_known_raw(model):
            raise InputError(
                f"this {name} may have been trained under VecNormalize, whose statistics are not "
                "saved with it. Give their file, or none if the logged observations need no "
                'normalising: as in opereg.greedy(model, vecnormalize="none"), or '
                "--vecnormalize none."
            )
        return own
    found = _unpickle(Path(given).expanduser()) if isinstance(given, str | PathLike) else given
    if not hasattr(type(found), "normalize_obs"):
        raise InputError(
            f"vecnormalize is a {type(found).__name__}. Give a VecNormalize or its saved file."
        )
    return found


def _is_known_raw(model: Any) -> bool:
    """Whether a model that has no VecNormalize now is known to have learned without one."""
    has_env = model.env is not None
    if has_env and model._last_obs is not None:  # it has acted there: `load(env=...)` clears this
        return True
    # PPO, A2C and TRPO set this attribute only under VecNormalize; the others set it always.
    return model._last_original_obs is None and (has_env or model.num_timesteps > 0)


def _unpickle(path: Path) -> Any:
    try:
        return pickle.loads(path.read_bytes())
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"cannot load the statistics in {path} ({type(error).__name__}: {error}). "
            "Give the file that VecNormalize's save wrote."
        ) from error


def normalised(statistics: Any, seen: Observations) -> Observations:
    """What the network was given for `seen`: frame by frame, if VecFrameStack came afterwards."""
    if not statistics.norm_obs:
        return seen
    space = statistics.observation_space
    try:
        depths = map_leaves(lambda leaf, part: leaf[0].size // math.prod(part.shape), seen, space)
        n_stack = int(next(leaves(depths)))
        if n_stack == 1:
            return statistics.normalize_obs(seen)
        frames = map_leaves(
            lambda leaf, part: np.stack(np.split(leaf, n_stack, _stack_axis(leaf, part)), axis=1),
            seen,
            space,
        )
        scaled = statistics.normalize_obs(frames)
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise InputError(
            f"the statistics are for observations in {space}, which are not the model's. "
            "Give those of the run that trained it."
        ) from error
    # Before an episode's first frame, VecFrameStack pads with zeros that are never normalised.
    parts = [leaf.reshape(count(seen), n_stack, -1).any(axis=2) for leaf in leaves(frames)]
    nonzero = np.any(parts, axis=0)
    if not nonzero[:, -1].all():
        raise InputError(
            "a logged frame is all zeros, so it cannot be told from VecFrameStack's padding, which "
            'is not normalised. Log the observations normalised, and give vecnormalize="none".'
        )
    for leaf in leaves(scaled):
        leaf[~nonzero] = 0
    return map_leaves(
        lambda leaf, stacked, part: np.concatenate(leaf.swapaxes(0, 1), _stack_axis(stacked, part)),
        scaled,
        seen,
        space,
    )


def _stack_axis(stacked: Array, frame_space: Any) -> int:
    """VecFrameStack joins frames on their last axis, or on the first if it holds the channels."""
    return -1 if stacked.shape[1] == frame_space.shape[0] else 1
