"""Which analyses the settings ask for."""

from __future__ import annotations

from collections.abc import Callable

from opereg.analyses.base import Analysis
from opereg.analyses.bootstrap import Bootstrap
from opereg.analyses.bounds import BoundsEstimator
from opereg.analyses.finite_sample import FiniteSample
from opereg.analyses.risk import RiskAnalysis
from opereg.analyses.sensitivity import SensitivityAnalysis
from opereg.analyses.subgroups import SubgroupAnalysis
from opereg.engine.settings import Settings

_ANALYSES: dict[str, Callable[[Settings], Analysis | None]] = {
    "the bounds' estimator": BoundsEstimator.asked,
    "the risk analysis": RiskAnalysis.asked,
    "the subgroup analysis": SubgroupAnalysis.asked,
    "the sensitivity analysis": SensitivityAnalysis.asked,
    "the bootstrap": Bootstrap.asked,
    "the finite-sample interval": FiniteSample.asked,
}


def chosen_analyses(settings: Settings) -> dict[str, Analysis]:
    """By the names that messages give them, in the order in which they add to a report."""
    return {name: it for name, asked in _ANALYSES.items() if (it := asked(settings)) is not None}
