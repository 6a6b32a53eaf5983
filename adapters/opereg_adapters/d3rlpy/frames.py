"""Frame stacking, which d3rlpy does as it samples and so leaves out of its episodes and files."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, map_leaves


def n_frames_of(dataset: Any) -> int:
    """How many frames a dataset's FrameStackTransitionPicker stacks, or 1 if it has none."""
    return getattr(getattr(dataset, "transition_picker", None), "_n_frames", 1)


def stack_frames(logs: Trajectories, n_frames: int) -> Trajectories:
    """The logs as `FrameStackTransitionPicker(n_frames)` shows them to a model.

    Each observation follows those before it on its first axis, and zeros pad the first ones.
    """
    if not isinstance(n_frames, Integral) or n_frames < 1:
        raise InputError(f"n_frames is {n_frames!r}. Give a whole number, 1 or more.")
    if n_frames == 1:
        return logs
    if logs.initial_observations is not None:
        raise InputError("loose transitions have no earlier frames to stack. Give whole episodes.")

    def stacked(frames: Array, newest: Array, rows: Array, steps: Array) -> Array:
        stack = np.zeros((len(rows), n_frames, *frames.shape[1:]), frames.dtype)
        stack[:, -1] = newest
        for lag in range(1, n_frames):
            stack[steps >= lag, -1 - lag] = frames[rows[steps >= lag] - lag]
        return stack.reshape(len(rows), -1, *frames.shape[2:])

    seen, finals, rows = logs.observations, logs.final_observations, np.arange(logs.n_steps)
    if finals is not None:
        ends = logs.offsets[1:][logs.has_final], logs.lengths[logs.has_final]
        finals = map_leaves(lambda frames, final: stacked(frames, final, *ends), seen, finals)
    return replace(
        logs,
        observations=map_leaves(lambda frames: stacked(frames, frames, rows, logs.steps), seen),
        final_observations=finals,
        observation_names=(),
        notes=(*logs.notes, f"Each observation is a stack of the last {n_frames} frames."),
    )
