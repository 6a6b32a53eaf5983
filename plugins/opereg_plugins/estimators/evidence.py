"""What speaks against a rung of the ladder."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opereg import Estimate
from opereg.contracts import PooledValues
from opereg.crossfit import Nuisances
from opereg.inference import interval, standard_error
from opereg.sample import Sample
from opereg.score import residuals
from opereg_plugins.estimators.doubly_robust import DoubleRL
from opereg_plugins.estimators.ladder import Rung
from opereg_plugins.estimators.memory import SIGNIFICANT, Memory, find_memory
from opereg_plugins.estimators.pooled import PooledDRL

CONTRADICTION = 0.9995
"""The level at which a gap from a rung that assumes less rules a rung out."""
BLIND = "the target takes actions that the logs seldom or never show in those states"


@dataclass(frozen=True)
class Evidence:
    """What the direct tests found. They have more power than comparing noisy estimates.

    `approximate` says that the nuisances come from features that need not hold the truth.
    """

    memories: Sequence[Memory] = ()
    pooled: PooledValues | None = None
    approximate: bool = False

    @classmethod
    def gather(cls, sample: Sample, nuisances: Nuisances, rungs: Sequence[Rung]) -> Evidence:
        if not any(isinstance(rung.estimator, DoubleRL) for rung in rungs):
            return cls()
        errors, approximate = residuals(sample, nuisances.q), nuisances.marginal_ratio.approximate
        pooled = nuisances["pooled_q"] if isinstance(rungs[0].estimator, PooledDRL) else None
        if pooled is not None:
            errors = errors * ~pooled.novel  # there they show a gap in the logs, not a memory
            approximate |= pooled.approximate
        return cls(find_memory(sample, nuisances.log_action_ratio, errors), pooled, approximate)

    def against(self, ladder: Sequence[tuple[Rung, Estimate]]) -> str | None:
        """Why the ladder's first rung should be passed over, if it should."""
        (rung, estimate), *later = ladder
        harmless = self._harmless_memory(rung) * standard_error(estimate)
        for lag, bias, z in self.memories:
            if lag >= rung.lag and abs(z) > SIGNIFICANT and abs(bias) > harmless:
                return "earlier actions matter beyond the observation"
        if rung.pools and self.pooled is not None and self.pooled.drift:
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
        if self.pooled is not None:
            yield "z of change with the step", self.pooled.drift_z
        if self.memories:
            yield "z of memory", max(abs(found.z) for found in self.memories)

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
