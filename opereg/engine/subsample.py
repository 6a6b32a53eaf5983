"""The episodes of long logs that learners see: a random subsample, chosen by hashing their ids."""

from __future__ import annotations

import numpy as np

from opereg.base.arrays import Array, scramble
from opereg.data.episodes import Episodes, episode_keys
from opereg.data.subsets import select, shortened
from opereg.data.trajectories import Trajectories

STEPS, EPISODES = 2**18, 500
"""A subsample has this many steps, or up to eight times as many to reach this many episodes."""

FEWEST_EPISODES = 20
"""It has this many episodes however long they are."""


def largest_hash(episodes: Episodes, horizon: float) -> np.uint64 | None:
    """The greatest hash of an id in the subsample, or None if it would hold every episode."""
    lengths = np.minimum(episodes.lengths, horizon)
    if episodes.loose or lengths.sum() <= STEPS:
        return None
    hashes = _hashes(episodes.ids)
    order = np.argsort(hashes)
    enough, most = np.cumsum(lengths[order]).searchsorted([STEPS, 8 * STEPS])
    size = max(enough, min(most, EPISODES), FEWEST_EPISODES)
    return hashes[order[size]] if size + 1 < len(hashes) else None


def drawn_from(
    block: Trajectories, largest: np.uint64 | None, horizon: float
) -> Trajectories | None:
    """The subsample's episodes in this block, if it has any there."""
    if largest is not None:
        drawn = _hashes(block.episode_ids) <= largest
        if not drawn.any():
            return None
        block = select(block, drawn)
    # One step past the horizon shows that an episode outlasts it, and the rest is never read.
    return shortened(block, int(horizon + 1)) if block.lengths.max() > horizon + 1 else block


def _hashes(ids: Array) -> Array:
    return scramble(episode_keys(ids))
