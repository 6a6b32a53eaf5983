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
    """Three options tame large weights W: less variance, for a bias that the interval allows for.

    Attributes:
        clip: min(W, clip).
        switch: 0 where W > switch, so that q alone speaks there (Wang et al. 2017).
        shrink: W shrink / (W^2 + shrink) (Su et al. 2020).
    """

    clip: float | None = None
    switch: float | None = None
    shrink: float | None = None

    roles: ClassVar[tuple[str, ...]]

    @property
    def tags(self) -> Tags:
        return Tags(propensities=True, streams=True)

    def __post_init__(self) -> None:
        for name, level in self._taming.items():
            if not level > 0:
                raise InputError(f"{name} is {level}. Give a positive cap on the weights.")
        if len(self._taming) > 1:
            raise InputError(f"{' and '.join(self._taming)} each tame the weights. Keep one.")

    @property
    def claims(self) -> Claims:
        """Tamed weights are wrong ones, which only a right q makes up for."""
        if "q" not in self.roles:
            return Claims(exact=not self._taming)
        return Claims(robust_to=("ratio",) if self._taming else ("q", "ratio"))

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.census.require_whole_episodes()
        return self.roles

    def by_weights(self, sample: Sample, weights: Weights, q: Values | None = None) -> Estimate:
        """The score with these weights, tamed."""
        if not self._taming:
            return score(sample, weights, q)
        with np.errstate(divide="ignore"):
            tamed, figures = self._tame(np.log(np.abs(weights.action)))
        weights = replace(weights, action=np.copysign(np.exp(tamed), weights.action))
        return replace(score(sample, weights, q), diagnostics=figures)

    @property
    def _taming(self) -> dict[str, float]:
        levels = {"clip": self.clip, "switch": self.switch, "shrink": self.shrink}
        return {name: level for name, level in levels.items() if level is not None}

    def _tame(self, logs: Array) -> tuple[Array, tuple[tuple[str, float], ...]]:
        """The (N,) logs of the tamed weights, and the share that this touches."""
        if self.clip:
            tamed = np.minimum(logs, np.log(self.clip))
            how, touched = "clipped", tamed < logs
        elif self.switch:
            how, touched = "switched off", logs > np.log(self.switch)
            tamed = np.where(touched, -np.inf, logs)
        elif self.shrink:
            excess = 2 * logs - np.log(self.shrink)
            tamed = logs - np.logaddexp(0, excess)
            how, touched = "shrunk by over half", excess > 0
        else:
            return logs, ()
        return tamed, ((f"share of weights {how}", float(touched.mean())),)


@dataclass(frozen=True)
class Cumulative(Stepwise):
    """The score with a product of action ratios as its weights."""

    def log_weights(self, sample: Sample, nuisances: Nuisances) -> Array:
        """(N,) log W_t."""
        return nuisances.log_cumulative_ratio

    def values(self, nuisances: Nuisances) -> Values | None:
        return nuisances.q if "q" in self.roles else None

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        tamed, figures = self._tame(self.log_weights(sample, nuisances))
        estimate = score(sample, chained(sample, tamed), self.values(nuisances))
        return replace(estimate, diagnostics=figures)


@dataclass(frozen=True)
class SelfNormalised(Cumulative):
    """The same with the weights divided by their mean at each step, over all blocks."""

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        tamed, _ = self._tame(self.log_weights(sample, nuisances))
        return step_means(sample, tamed, self.values(nuisances))

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        return self.normalised(sample, self.log_weights(sample, nuisances), nuisances, total)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return self.finish(sample, nuisances, None)

    def normalised(
        self, sample: Sample, log_weights: Array, nuisances: Nuisances, total: Any = None
    ) -> Estimate:
        tamed, figures = self._tame(log_weights)
        estimate = normalised_score(sample, tamed, self.values(nuisances), total)
        return replace(estimate, diagnostics=figures)
