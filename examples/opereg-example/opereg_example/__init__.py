"""The hooks. Every opereg command imports this module, so it names classes and imports none."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_estimators():
    return [
        Spec("blended-drl", f"{__name__}.estimator:BlendedDRL", "Weights between drl and dr"),
        Spec("ltmle", f"{__name__}.ltmle:LTMLE", "Longitudinal targeted maximum likelihood"),
    ]


@hookimpl
def opereg_learners():
    return [
        Spec("shrunk-table", f"{__name__}.learner:ShrunkTable", "q: a table with a prior"),
        Spec("lightgbm", f"{__name__}.boosting:LightGBM", "LightGBM's boosted trees"),
    ]


@hookimpl
def opereg_environments():
    return [Spec("machine", f"{__name__}.environment:Machine", "Run a machine, or repair it")]


@hookimpl
def opereg_adapters():
    return [Spec("diary", f"{__name__}.adapter:Diary", "Logs: an episode on each line")]
