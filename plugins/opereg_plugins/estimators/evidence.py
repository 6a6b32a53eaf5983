"""What speaks against a rung of the ladder."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opereg import Estimate
from opereg.plugin import interval, standard_error
from opereg_plugins.estimators.ladder import Rung
from opereg_plugins.estimators.memory import SIGNIFICANT, z_score
from opereg_plugins.estimators.pooled import DRIFTING

CONTRADICTION = 0.9995
"""The level at which a gap from a rung that assumes less rules a rung out."""
BLIND = "the target takes actions that the logs seldom or never show in those states"


@dataclass(frozen=True)
class Evidence:
    """What the direct tests found. They have more power than comparing noisy estimates.

    Attributes:
        memories: by lag, the error of ignoring actions further back.
        approximate: whether the nuisances come from features that need not hold the truth.
    """

    memories: Mapping[int, Estimate]
    approximate: bool

    def against(self, ladder: Sequence[tuple[Rung, Estimate]]) -> str | None:
        """Why the ladder's first rung should be passed over, if it should."""
        (rung, estimate), *later = ladder
        harmless = self._harmless_memory(rung) * standard_error(estimate)
        for lag, memory in self.memories.items():
            clear = abs(z_score(memory)) > SIGNIFICANT and abs(memory.value) > harmless
            if lag >= rung.lag and clear:
                return "earlier actions matter beyond the observation"
        if DRIFTING in estimate.notes:
            return "rewards or dynamics change with the step"
        for other_rung, other in later:
            # Rungs that share an approximate ratio cannot tell which of them is off.
            decisive = rung.pools or other_rung.lag == math.inf or not self.approximate
            if decisive and differ(estimate, other, CONTRADICTION):
                return f"{other_rung.name}, which assumes less, contradicts it"
        # Pooling is the more precise, so only its allowance can make its interval the wider.
        if rung.pools and _width(estimate) > 1.4 * _width(later[0][1]):
            return BLIND
        return None

    def figures(self) -> Iterator[tuple[str, float]]:
        if self.memories:
            yield "z of memory", max(abs(z_score(it)) for it in self.memories.values())

    def _harmless_memory(self, rung: Rung) -> float:
        """The bias to put up with, in standard errors.

        Approximate features leave some memory in the residuals even of a Markov process, and
        climbing past drl costs more precision than climbing to it.
        """
        if not self.approximate:
            return 0.1
        return 2 if rung.pools else 4


def differ(estimate: Estimate, other: Estimate, level: float) -> bool:
    """Whether their gap is beyond chance. They share folds, so its influence is the difference."""
    gap = Estimate(
        estimate.value - other.value,
        estimate.influence - other.influence,
        allowance=estimate.allowance + other.allowance + 1e-9 * abs(estimate.value),
    )
    low, high = interval(gap, level)
    return low > 0 or high < 0


def _width(estimate: Estimate) -> float:
    low, high = interval(estimate, 0.95)
    return high - low
