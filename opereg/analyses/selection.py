"""Which analyses the settings ask for."""

from dataclasses import replace
from typing import Any

from opereg.analyses.base import Analysis
from opereg.analyses.bootstrap import Bootstrap
from opereg.analyses.bounds import BoundsEstimator
from opereg.analyses.by_step import ByStepAnalysis
from opereg.analyses.finite_sample import FiniteSample
from opereg.analyses.risk import RiskAnalysis
from opereg.analyses.sensitivity import SensitivityAnalysis
from opereg.analyses.subgroups import SubgroupAnalysis
from opereg.base.errors import InputError
from opereg.components import registry
from opereg.engine.settings import Settings

_BY_KEYWORD: dict[str, Any] = {
    "bounds": BoundsEstimator,
    "risk": RiskAnalysis,
    "by-step": ByStepAnalysis,
    "subgroups": SubgroupAnalysis,
    "sensitivity": SensitivityAnalysis,
}
_INTERVALS: dict[str, Any] = {"bootstrap": Bootstrap, "finite-sample": FiniteSample}


def chosen_analyses(settings: Settings) -> dict[str, Analysis]:
    """By name, in the order in which they add to a report. Other intervals come last."""
    chosen, given = _asked(_BY_KEYWORD, settings), settings.analyses or ()
    for item in given if isinstance(given, list | tuple) else [given]:
        analysis = registry.component("analysis", item)
        if not isinstance(analysis, Analysis):
            raise InputError(
                f"{item!r} is not an opereg.plugin.Analysis. `opereg list analyses` names them."
            )
        if (name := registry.label("analysis", analysis).partition(":")[0]) in chosen:
            raise InputError(f"the {name} analysis is asked for twice. Keep one.")
        chosen[name] = analysis
    return chosen | _asked(_INTERVALS, settings)


def extra_analyses(settings: Settings) -> dict[str, Analysis]:
    """What the setting `extras` adds to those."""
    kinds = {name: _BY_KEYWORD[name] for name in ("risk", "sensitivity") if settings.extras}
    extras = _asked(kinds, replace(settings, risk=True, sensitivity=True))
    return {name: it for name, it in extras.items() if name not in chosen_analyses(settings)}


def _asked(kinds: dict[str, Any], settings: Settings) -> dict[str, Analysis]:
    return {name: it for name, kind in kinds.items() if (it := kind.asked(settings))}
