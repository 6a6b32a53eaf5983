"""The built-in estimators."""

from opereg import Spec, hookimpl

_ESTIMATORS = {
    "auto": ("auto.estimator:Auto", "The default: chooses by testing assumptions"),
    "is": ("importance:TrajectoryIS", "Importance sampling by whole episodes"),
    "wis": ("importance:WeightedIS", "Self-normalised is"),
    "pdis": ("importance:PerDecisionIS", "Per-decision importance sampling"),
    "wpdis": ("importance:WeightedPerDecisionIS", "Self-normalised pdis"),
    "dr": ("doubly_robust:DoublyRobust", "DRL for non-Markov processes"),
    "wdr": ("doubly_robust:WeightedDoublyRobust", "Self-normalised dr"),
    "drl": ("doubly_robust:DoubleRL", "DRL for Markov processes"),
    "drl-lagged": ("lagged:LaggedDRL", "Between drl and dr: k steps of action ratios"),
    "drl-pooled": ("pooled:PooledDRL", "DRL for dynamics that do not change with the step"),
    "dm": ("plug_in:DirectMethod", "The direct method: fitted q alone"),
    "mis": ("plug_in:MarginalizedIS", "Marginalized importance sampling"),
    "mql": ("stationary:MinimaxQ", "Minimax q learning; infinite horizon"),
    "mwl": ("stationary:MinimaxWeights", "Minimax weight learning; infinite horizon"),
    "drl-stationary": ("stationary:StationaryDRL", "DRL for an infinite horizon"),
    "pseudo-inverse": ("slates:PseudoInverse", "Slates whose reward is a sum over the slots"),
    "magic": ("magic:Magic", "A blend of returns between dm and wdr"),
    "mrdr": ("mrdr:MoreRobust", "dr with a q fitted to minimise its variance"),
    "model-based": ("model_based:ModelBased", "The value in a fitted model of the process"),
    "simulated": ("simulated:Simulated", "Rollouts in a fitted model, corrected on the logs"),
    "dualdice": ("dice:DualDice", "DualDICE weights; infinite horizon"),
    "gendice": ("dice:GenDice", "GenDICE weights; infinite horizon"),
    "bestdice": ("dice:BestDice", "BestDICE weights; infinite horizon"),
}


@hookimpl
def opereg_estimators() -> list[Spec]:
    return [
        Spec(name, f"{__name__}.{target}", summary)
        for name, (target, summary) in _ESTIMATORS.items()
    ]
