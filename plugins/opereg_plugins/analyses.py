"""The built-in analyses. Each also has a keyword of its own in `opereg.evaluate`."""

from opereg import Spec, hookimpl

_ANALYSES = {
    "risk": ("risk:RiskAnalysis", "Quantiles and CVaR of the return"),
    "by-step": ("by_step:ByStepAnalysis", "The value so far at each step, with a band"),
    "subgroups": ("subgroups:SubgroupAnalysis", "The value by group of initial states"),
    "sensitivity": ("sensitivity:SensitivityAnalysis", "Bounds under hidden confounding"),
    "bounds": ("bounds:BoundsEstimator", "Efficiency bounds"),
}


@hookimpl
def opereg_analyses() -> list[Spec]:
    return [
        Spec(name, f"opereg.analyses.{target}", summary)
        for name, (target, summary) in _ANALYSES.items()
    ]
