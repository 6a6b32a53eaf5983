"""The analysis behind `report.sensitivity`: how far hidden confounding could move the value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg.analyses.base import Analysis, Context
from opereg.analyses.results import Flip, Sensitivity
from opereg.analyses.robust import FAMILY, Robust
from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.estimate import Estimate
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.engine.settings import Settings
from opereg.report.report import Report
from opereg.stats import inference, merging

FACTORS = (1.1, 1.25, 1.5, 2.0, 3.0)
SIDES = (-1, 1)


@dataclass(frozen=True)
class SensitivityAnalysis(Analysis):
    """Each bound is the estimate, plus the change in the robust value from factor 1 to its own."""

    factors: tuple[float, ...] = (1.0, *FACTORS)
    threshold: float | None = None
    tags = Tags(markov=True, sample_weights=True)

    @classmethod
    def asked(cls, settings: Settings) -> SensitivityAnalysis | None:
        given = settings.sensitivity
        switch = isinstance(given, bool | np.bool_ | None)
        if switch and not given:
            return None
        factors = FACTORS if switch else np.ravel(given).tolist()
        if not (
            factors and all(isinstance(it, int | float) and 1 <= it < math.inf for it in factors)
        ):
            raise InputError(f"sensitivity is {given!r}. Give True, or factors of 1 or more.")
        return cls(tuple(sorted({1.0, *map(float, factors)})), settings.threshold)

    @property
    def _robust(self) -> Need:
        return Need("robust_q", Robust(self.factors))

    def needs(self, sample: Sample) -> list[str | Need]:
        sample.census.require_whole_episodes()
        sample.target.require_menu()
        if sample.target.features is not None:
            raise InputError("it takes each action on its own. Leave out the action features.")
        if not sample.discrete:
            raise InputError(
                "it bounds the odds of an action, which continuous ones do not have. Leave it out, "
                "or log the actions as a few labels."
            )
        if sample.target.depends_on == "history":
            raise InputError(
                "its recursion needs a target that reads only the observation and the step. Leave "
                "it out, or log what the target remembers as part of the observation."
            )
        return ["behavior", Need(FAMILY, optional=True, indirect=True), self._robust]

    def measure(self, sample: Sample, nuisances: Nuisances) -> Array:
        """(2, factors, n) how each episode's score moves, for the lower and the upper bounds.

        Each is the mean move, plus the episode's influence on it.
        """
        scores = sample.episode_sum(nuisances[self._robust].terms)
        moves = np.moveaxis(scores - scores[..., :1], 0, 2)
        mean = np.average(moves, axis=2, weights=sample.weights, keepdims=True)
        return mean + sample.weighted(moves - mean)

    def conclude(self, report: Report, measured: Sequence[Array], context: Context) -> Report:
        headline, units = report[report.estimator].estimate, context.units
        least, most = context.census.possible
        possible = float(np.fmin(least, headline.value)), float(np.fmax(most, headline.value))
        bounds = {}
        for side, moves in zip(SIDES, np.mean(measured, axis=0), strict=True):
            # True bounds only widen with the factor, whatever noise does to their estimates.
            shifts = side * np.maximum.accumulate(side * moves.mean(axis=1))
            shifts = np.clip(shifts, *np.subtract(possible, headline.value))
            bounds[side] = [
                _plus(headline, merging.of_units(Estimate(shift, move - move.mean()), units))
                for shift, move in zip(shifts, moves, strict=True)
            ]
        low, high = (_ends(bounds[side], side, report.level, possible).tolist() for side in SIDES)
        references = {"the logging policy": report.logged}
        if self.threshold is not None:
            references["the threshold"] = Estimate(self.threshold, np.zeros(1))
        result = Sensitivity(
            factors=self.factors,
            lower=tuple(float(bound.value) for bound in bounds[-1]),
            upper=tuple(float(bound.value) for bound in bounds[1]),
            intervals=tuple(zip(low, high, strict=True)),
            flips=tuple(
                self._flip(against, reference, bounds, report)
                for against, reference in references.items()
                if reference is not None and math.isfinite(headline.value)
            ),
        )
        return report.with_section("sensitivity", result)

    def _flip(
        self, against: str, reference: Estimate, bounds: dict[int, list[Estimate]], report: Report
    ) -> Flip:
        side = -1 if bounds[1][0].value > reference.value else 1
        opposite = Estimate(-reference.value, -reference.influence)
        gaps = [_plus(bound, opposite) for bound in bounds[side]]
        ends = -side * _ends(gaps, side, report.level, (-math.inf, math.inf))
        return Flip(
            against=against,
            reference=float(reference.value),
            conclusion=("worse", "better")[(side < 0) != report.minimize]
            if ends[0] > 0
            else "unclear",
            factor=self._crossing(-side * np.array([gap.value for gap in gaps])),
            factor_with_error=self._crossing(ends),
        )

    def _crossing(self, margins: Array) -> float:
        """Where falling `margins` reach 0, linear in the factor's logarithm between those tried."""
        if margins[-1] > 0:
            return math.inf
        after = int(np.argmax(margins <= 0))
        pair = [max(after - 1, 0), after]
        return float(np.exp(np.interp(0, -margins[pair], np.log(self.factors)[pair])))


def _plus(estimate: Estimate, other: Estimate) -> Estimate:
    return replace(
        estimate,
        value=estimate.value + other.value,
        influence=estimate.influence + other.influence,
        rivals=tuple(_plus(rival, other) for rival in estimate.rivals),
    )


def _ends(
    bounds: Sequence[Estimate], side: int, level: float, possible: tuple[float, float]
) -> Array:
    """The outer end of each bound's interval, which never comes back in as the factor grows."""
    ends = np.array([inference.interval(bound, level, possible)[side > 0] for bound in bounds])
    return side * np.maximum.accumulate(side * ends) + 0.0
