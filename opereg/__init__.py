"""Off-policy evaluation: what would this policy earn, and how far can that number be trusted?

Names are imported on first use, so that listing plugins loads no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opereg.analyses.distribution import RiskOptions as RiskOptions
    from opereg.claims import Claims as Claims
    from opereg.contracts import Behavior as Behavior
    from opereg.contracts import Estimate as Estimate
    from opereg.contracts import Need as Need
    from opereg.contracts import PooledValues as PooledValues
    from opereg.contracts import Values as Values
    from opereg.contracts import Weights as Weights
    from opereg.decisions.comparison import Comparison as Comparison
    from opereg.decisions.comparison import compare as compare
    from opereg.direct import from_arrays as from_arrays
    from opereg.errors import InputError as InputError
    from opereg.evaluation import evaluate as evaluate
    from opereg.fitting.crossfit import Fold as Fold
    from opereg.fitting.nuisances import Nuisances as Nuisances
    from opereg.hooks import Spec as Spec
    from opereg.hooks import hookimpl as hookimpl
    from opereg.logs.inspection import inspect as inspect
    from opereg.logs.loading import load as load
    from opereg.logs.trajectories import Trajectories as Trajectories
    from opereg.policies.continuous import ContinuousPolicy as ContinuousPolicy
    from opereg.policies.continuous import uniform as uniform
    from opereg.policies.discrete import Policy as Policy
    from opereg.policies.distributions import Distribution as Distribution
    from opereg.policies.distributions import Normal as Normal
    from opereg.policies.distributions import PointMass as PointMass
    from opereg.policies.distributions import Squashed as Squashed
    from opereg.policies.exploration import with_exploration as with_exploration
    from opereg.policies.exploration import with_noise as with_noise
    from opereg.policies.forms import epsilon_greedy as epsilon_greedy
    from opereg.policies.forms import greedy as greedy
    from opereg.policies.forms import softmax as softmax
    from opereg.policies.forms import stochastic as stochastic
    from opereg.policies.loading import as_policy as as_policy
    from opereg.results.report import Report as Report
    from opereg.rollouts.collection import collect as collect
    from opereg.rollouts.recording import Recorder as Recorder
    from opereg.samples.census import Census as Census
    from opereg.samples.sample import Sample as Sample
    from opereg.tasks.benchmarking import benchmark as benchmark
    from opereg.tasks.environment import Environment as Environment
    from opereg.tasks.environment import Truth as Truth

_HOMES = {
    "Behavior": "contracts",
    "Census": "samples.census",
    "Claims": "claims",
    "Comparison": "decisions.comparison",
    "ContinuousPolicy": "policies.continuous",
    "Distribution": "policies.distributions",
    "Environment": "tasks.environment",
    "Estimate": "contracts",
    "Fold": "fitting.crossfit",
    "InputError": "errors",
    "Need": "contracts",
    "Normal": "policies.distributions",
    "Nuisances": "fitting.nuisances",
    "PointMass": "policies.distributions",
    "Policy": "policies.discrete",
    "PooledValues": "contracts",
    "Recorder": "rollouts.recording",
    "Report": "results.report",
    "RiskOptions": "analyses.distribution",
    "Sample": "samples.sample",
    "Spec": "hooks",
    "Squashed": "policies.distributions",
    "Trajectories": "logs.trajectories",
    "Truth": "tasks.environment",
    "Values": "contracts",
    "Weights": "contracts",
    "as_policy": "policies.loading",
    "benchmark": "tasks.benchmarking",
    "collect": "rollouts.collection",
    "compare": "decisions.comparison",
    "epsilon_greedy": "policies.forms",
    "evaluate": "evaluation",
    "from_arrays": "direct",
    "greedy": "policies.forms",
    "hookimpl": "hooks",
    "inspect": "logs.inspection",
    "load": "logs.loading",
    "softmax": "policies.forms",
    "stochastic": "policies.forms",
    "uniform": "policies.continuous",
    "with_exploration": "policies.exploration",
    "with_noise": "policies.exploration",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opereg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"opereg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
