"""The built-in learners.

A learner of q or of weights reads `observations`, picks a class of `functions`, and hands it to
the `solvers`.
"""

from opereg import Spec, hookimpl

_LEARNERS = {
    "auto": ("auto:Auto", "The default: picks a learner from the data"),
    "tabular": ("least_squares:Tabular", "A value for each state and action"),
    "linear": ("least_squares:Linear", "Linear in the observation"),
    "kernel": ("least_squares:Kernel", "Quadratic terms and Gaussian kernel features"),
    "adaptive": ("least_squares:Adaptive", "Features tuned on held-out episodes"),
    "boosting": ("regressor:Boosting", "Gradient-boosted trees, for wide tables"),
    "sklearn": ("regressor:Regressor", "Any scikit-learn regressor"),
    "neural": ("neural.learner:Neural", "A network, for images and wide observations"),
    "histogram": ("averages:Histogram", "Ratio: mean cumulative ratio in each state"),
    "epanechnikov": ("averages:Epanechnikov", "Ratio: kernel average of cumulative ratios"),
    "retrace": ("traces:Retrace", "q: multi-step returns, cut by action ratios"),
    "tree-backup": ("traces:TreeBackup", "q: multi-step returns, without propensities"),
    "dice": ("dice:Dice", "Stationary ratio: the DICE family"),
    "simulator": ("simulation.simulator:Simulator", "A model of the process to run the target in"),
    "given": ("given:Given", "A known table or function"),
    "logged": ("behavior.logged:Logged", "Behaviour: the logged propensities"),
    "mixture": ("behavior.mixture:Mixture", "Behaviour: the mixture of several loggers"),
    "counts": ("behavior.counts:Counts", "Behaviour: action counts in each state"),
    "classifier": ("behavior.classifier:Classifier", "Behaviour: a calibrated classifier"),
    "density": ("behavior.density:Density", "Behaviour: a density of continuous actions"),
    "drop-out": ("censoring.learner:DropOut", "Censoring: a model, if the history matters"),
    "kaplan-meier": ("censoring.learner:KaplanMeier", "Censoring: the share that stays, by step"),
}


@hookimpl
def opereg_learners() -> list[Spec]:
    return [
        Spec(name, f"{__name__}.{target}", summary) for name, (target, summary) in _LEARNERS.items()
    ]
