"""Frame stacking, which d3rlpy does as it samples and so leaves out of its episodes and files."""

from typing import Any

from opereg import Trajectories


def n_frames_of(dataset: Any) -> int:
    """How many frames a dataset's picker or trajectory slicer stacks, or 1 if neither does."""
    samplers = (getattr(dataset, it, None) for it in ("transition_picker", "trajectory_slicer"))
    return max(getattr(sampler, "_n_frames", 1) for sampler in samplers)


def stack_frames(logs: Trajectories, n_frames: int) -> Trajectories:
    """The logs as `FrameStackTransitionPicker(n_frames)` shows them to a model."""
    return logs if n_frames == 1 else logs.stacked(n_frames, "d3rlpy")
