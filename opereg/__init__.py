"""Off-policy evaluation: what would this policy earn, and how far can that number be trusted?

Names are imported on first use, so that listing plugins loads no numerical library.
"""

from typing import TYPE_CHECKING

from opereg.base.lazy import lazy_exports

if TYPE_CHECKING:
    from opereg.analyses.distribution import RiskOptions
    from opereg.api.comparing import compare
    from opereg.api.direct import from_arrays
    from opereg.api.evaluation import evaluate
    from opereg.api.evaluator import Evaluator
    from opereg.api.inspection import inspect
    from opereg.api.rollouts.collection import collect
    from opereg.api.rollouts.recording import Recorder
    from opereg.api.tasks.benchmarking import benchmark
    from opereg.api.tasks.environment import Environment, Truth
    from opereg.base.errors import InputError
    from opereg.base.hooks import Spec, hookimpl
    from opereg.contracts.components import Fold, Need, Nuisances
    from opereg.contracts.estimate import Estimate
    from opereg.contracts.predictions import Behavior, PooledValues, Values, Weights
    from opereg.contracts.tags import Claims
    from opereg.data.census import Census
    from opereg.data.policies.continuous import ContinuousPolicy, uniform
    from opereg.data.policies.discrete import Policy
    from opereg.data.policies.distributions import Distribution, Normal, PointMass, Squashed
    from opereg.data.policies.history import History
    from opereg.data.sample import Sample
    from opereg.data.staying import Staying
    from opereg.data.trajectories import Trajectories
    from opereg.io.derived import with_frames, with_mask
    from opereg.io.exploration import with_exploration, with_noise
    from opereg.io.forms import epsilon_greedy, greedy, softmax, stochastic
    from opereg.io.loading import load
    from opereg.io.policies import as_policy
    from opereg.report.comparison import Comparison
    from opereg.report.report import Report

_HOMES = {
    "analyses.distribution": "RiskOptions",
    "api.comparing": "compare",
    "api.direct": "from_arrays",
    "api.evaluation": "evaluate",
    "api.evaluator": "Evaluator",
    "api.inspection": "inspect",
    "api.rollouts.collection": "collect",
    "api.rollouts.recording": "Recorder",
    "api.tasks.benchmarking": "benchmark",
    "api.tasks.environment": "Environment Truth",
    "base.errors": "InputError",
    "base.hooks": "Spec hookimpl",
    "contracts.components": "Fold Need Nuisances",
    "contracts.estimate": "Estimate",
    "contracts.predictions": "Behavior PooledValues Values Weights",
    "contracts.tags": "Claims",
    "data.census": "Census",
    "data.policies.continuous": "ContinuousPolicy uniform",
    "data.policies.discrete": "Policy",
    "data.policies.distributions": "Distribution Normal PointMass Squashed",
    "data.policies.history": "History",
    "data.sample": "Sample",
    "data.staying": "Staying",
    "data.trajectories": "Trajectories",
    "io.derived": "with_frames with_mask",
    "io.exploration": "with_exploration with_noise",
    "io.forms": "epsilon_greedy greedy softmax stochastic",
    "io.loading": "load",
    "io.policies": "as_policy",
    "report.comparison": "Comparison",
    "report.report": "Report",
}

__all__, __getattr__ = lazy_exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
