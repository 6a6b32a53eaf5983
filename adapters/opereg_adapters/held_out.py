"""Whether held-out episodes are among those that a model trains on, judged by their content."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from opereg import InputError, Trajectories
from opereg.plugin import Array, leaves

LEVEL = 1e-5
"""How often independent episodes may be taken for shared ones."""


class Episode(NamedTuple):
    """The fields that are read here, as d3rlpy's episodes have them."""

    observations: Sequence[Array]
    actions: Array


def episodes_of(logs: Trajectories) -> list[Episode]:
    parts = list(leaves(logs.observations))
    return [
        Episode([part[start:stop] for part in parts], logs.actions[start:stop])
        for start, stop in pairwise(logs.offsets)
    ]


def check_held_out(held_out: Sequence[Any], training: Sequence[Any]) -> None:
    if shared := count_shared(held_out, training):
        raise InputError(
            f"{shared} of the evaluator's {len(held_out)} episodes are in the training set too. A "
            "policy is fitted to the luck of its training episodes, so they would overrate it. "
            "Divide the logs first with logs.split(fraction, seed): train on one part, and give "
            "the evaluator the other."
        )


def count_shared(held_out: Sequence[Any], training: Sequence[Any]) -> int:
    """How many held-out episodes equal a training one, or 0 if chance explains them all.

    Independent episodes are often equal where states and actions are few.
    """
    channels = [part.shape[1] for part in _parts(training[0])]
    ours, theirs = ([_digest(it, channels) for it in side] for side in (held_out, training))
    here, there = Counter(ours), Counter(theirs)
    shared = sum(here[key] for key in here.keys() & there.keys())
    if not shared:
        return 0
    # The same sequence of episodes. Its probability is at most the product of their frequencies.
    if ours == theirs and sum(n * np.log(n / len(ours)) for n in here.values()) < np.log(LEVEL):
        return shared
    # Continuous initial states, which no two different episodes have in common.
    episodes = dict(zip(theirs + ours, [*training, *held_out], strict=True)).values()
    starts = np.array([np.hstack([it[0].ravel() for it in _frames(e, channels)]) for e in episodes])
    is_continuous = len(here) == len(ours) and (starts != starts.round()).any()
    if is_continuous and len({start.tobytes() for start in starts}) == len(starts):
        return shared
    # Of the contents that occur just twice, chance puts a known share once on each side.
    pairs = [key for key, n in (here + there).items() if n == 2]
    split = sum(here[key] == 1 for key in pairs)
    share = 2 * len(ours) * len(theirs) / (total := len(ours) + len(theirs)) / (total - 1)
    return shared if split and bdtrc(split - 1, len(pairs), share) < LEVEL else 0


def _parts(episode: Any) -> Sequence[Array]:
    seen = episode.observations
    return [
        it[:, None] if it.ndim == 1 else it for it in ([seen] if hasattr(seen, "ndim") else seen)
    ]


def _frames(episode: Any, channels: list[int]) -> list[Array]:
    """The observations in single precision, less the earlier frames of any stack."""
    parts = zip(_parts(episode), channels, strict=False)
    return [part[:, -size:].astype(np.float32) for part, size in parts]


def _digest(episode: Any, channels: list[int]) -> bytes:
    """Rewards are left out, since they are often shaped for training."""
    arrays = *_frames(episode, channels), episode.actions.astype(np.float32)
    return blake2b(b"".join(array.tobytes() for array in arrays)).digest()
