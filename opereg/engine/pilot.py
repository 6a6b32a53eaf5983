"""The episodes of long logs that learners see. Their ids draw them, so blocks do not matter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg.base.arrays import Array, scramble
from opereg.data.episodes import Episodes, episode_keys
from opereg.data.subsets import select, shortened
from opereg.data.trajectories import Trajectories

PILOT_STEPS, PILOT_EPISODES = 2**18, 500
"""A pilot has this many steps, or up to eight times as many to reach this many episodes."""
FEWEST_DRAWN = 20
"""It has this many episodes however long they are."""


@dataclass(frozen=True)
class Pilot:
    """The episodes whose lot is at most `cutoff`; with None, all."""

    horizon: float
    cutoff: np.uint64 | None = None

    @classmethod
    def of(cls, episodes: Episodes, horizon: float) -> Pilot:
        lengths = np.minimum(episodes.lengths, horizon)
        if episodes.loose or lengths.sum() <= PILOT_STEPS:
            return cls(horizon)
        lots = _lots(episodes.ids)
        order = np.argsort(lots)
        enough, most = np.cumsum(lengths[order]).searchsorted([PILOT_STEPS, 8 * PILOT_STEPS])
        size = max(enough, min(most, PILOT_EPISODES), FEWEST_DRAWN)
        return cls(horizon, lots[order[size]] if size + 1 < len(lots) else None)

    @property
    def takes_all(self) -> bool:
        return self.cutoff is None

    def part_of(self, block: Trajectories) -> Trajectories | None:
        """Its episodes in this block, if it has any there."""
        if self.cutoff is not None:
            drawn = _lots(block.episode_ids) <= self.cutoff
            if not drawn.any():
                return None
            block = select(block, drawn)
        # One step past the horizon shows that an episode outlasts it, and the rest is never read.
        most = self.horizon + 1
        return shortened(block, int(most)) if block.lengths.max() > most else block


def _lots(ids: Array) -> Array:
    return scramble(episode_keys(ids))
