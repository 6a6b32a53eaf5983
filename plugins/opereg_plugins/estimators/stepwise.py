"""What the estimators that go step by step have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from opereg import Claims, Estimate, InputError, Nuisances, Sample, Values, Weights
from opereg.plugin import Array, Tags
from opereg.score import chained, normalised_score, score, step_means


@dataclass(frozen=True)
class Stepwise:
    """Three options regularise large weights W: less variance, for a bias the interval covers.

    Attributes:
        clip: min(W, clip), which is truncated importance sampling (Ionides 2008).
        switch: 0 where W > switch, which leaves the direct method there (Wang et al. 2017).
        shrink: W shrink / (W^2 + shrink), which is optimistic shrinkage (Su et al. 2020).
    """

    clip: float | None = None
    switch: float | None = None
    shrink: float | None = None

    roles: ClassVar[tuple[str, ...]]

    @property
    def tags(self) -> Tags:
        return Tags(propensities=True, streams=True, sample_weights=True)

    def __post_init__(self) -> None:
        for name, level in self._regularisers.items():
            if not level > 0:
                raise InputError(f"{name} is {level}. Give a positive cap on the weights.")
        if len(self._regularisers) > 1:
            raise InputError(f"{' and '.join(self._regularisers)} each limit weights. Keep one.")

    @property
    def claims(self) -> Claims:
        """Regularised weights are biased, which only a right q makes up for."""
        if "q" not in self.roles:
            return Claims(exact=not self._regularisers)
        return Claims(robust_to=("ratio",) if self._regularisers else ("q", "ratio"))

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.census.require_whole_episodes()
        return self.roles

    def by_weights(self, sample: Sample, weights: Weights, q: Values | None = None) -> Estimate:
        """The score with these weights, regularised."""
        if not self._regularisers:
            return score(sample, weights, q)
        with np.errstate(divide="ignore"):
            limited, figures = self._regularise(np.log(np.abs(weights.action)))
        weights = replace(weights, action=np.copysign(np.exp(limited), weights.action))
        return replace(score(sample, weights, q), diagnostics=figures)

    @property
    def _regularisers(self) -> dict[str, float]:
        levels = {"clip": self.clip, "switch": self.switch, "shrink": self.shrink}
        return {name: level for name, level in levels.items() if level is not None}

    def _regularise(self, logs: Array) -> tuple[Array, tuple[tuple[str, float], ...]]:
        """The (N,) logs of the regularised weights, and the share affected, as a diagnostic."""
        if self.clip:
            limited = np.minimum(logs, np.log(self.clip))
            how, affected = "clipped", limited < logs
        elif self.switch:
            how, affected = "switched off", logs > np.log(self.switch)
            limited = np.where(affected, -np.inf, logs)
        elif self.shrink:
            excess = 2 * logs - np.log(self.shrink)
            limited = logs - np.logaddexp(0, excess)
            how, affected = "shrunk by over half", excess > 0
        else:
            return logs, ()
        return limited, ((f"share of weights {how}", float(affected.mean())),)


@dataclass(frozen=True)
class Cumulative(Stepwise):
    """The score with a product of action ratios as its weights."""

    def log_weights(self, sample: Sample, nuisances: Nuisances) -> Array:
        """(N,) log W_t."""
        return nuisances.log_cumulative_ratio

    def values(self, nuisances: Nuisances) -> Values | None:
        return nuisances.q if "q" in self.roles else None

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        limited, figures = self._regularise(self.log_weights(sample, nuisances))
        estimate = score(sample, chained(sample, limited), self.values(nuisances))
        return replace(estimate, diagnostics=figures)


@dataclass(frozen=True)
class SelfNormalised(Cumulative):
    """The Hajek form: the weights are divided by their mean at each step, over all blocks."""

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        limited, _ = self._regularise(self.log_weights(sample, nuisances))
        return step_means(sample, limited, self.values(nuisances))

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        return self.normalised(sample, self.log_weights(sample, nuisances), nuisances, total)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return self.finish(sample, nuisances, None)

    def normalised(
        self, sample: Sample, log_weights: Array, nuisances: Nuisances, total: Any = None
    ) -> Estimate:
        limited, figures = self._regularise(log_weights)
        estimate = normalised_score(sample, limited, self.values(nuisances), total)
        return replace(estimate, diagnostics=figures)
