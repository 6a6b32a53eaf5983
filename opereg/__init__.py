"""Off-policy evaluation: what would this policy earn, and how far can that number be trusted?

Names are imported on first use, so that listing plugins loads no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opereg.analyses.distribution import RiskOptions as RiskOptions
    from opereg.benchmarking import benchmark as benchmark
    from opereg.census import Census as Census
    from opereg.claims import Claims as Claims
    from opereg.collection import collect as collect
    from opereg.comparison import Comparison as Comparison
    from opereg.comparison import compare as compare
    from opereg.continuous import ContinuousPolicy as ContinuousPolicy
    from opereg.continuous import uniform as uniform
    from opereg.contracts import Behavior as Behavior
    from opereg.contracts import Estimate as Estimate
    from opereg.contracts import Need as Need
    from opereg.contracts import PooledValues as PooledValues
    from opereg.contracts import Values as Values
    from opereg.contracts import Weights as Weights
    from opereg.crossfit import Fold as Fold
    from opereg.direct import from_arrays as from_arrays
    from opereg.distributions import Distribution as Distribution
    from opereg.distributions import Normal as Normal
    from opereg.distributions import PointMass as PointMass
    from opereg.distributions import Squashed as Squashed
    from opereg.environment import Environment as Environment
    from opereg.environment import Truth as Truth
    from opereg.errors import InputError as InputError
    from opereg.evaluation import evaluate as evaluate
    from opereg.exploration import with_exploration as with_exploration
    from opereg.exploration import with_noise as with_noise
    from opereg.forms import epsilon_greedy as epsilon_greedy
    from opereg.forms import greedy as greedy
    from opereg.forms import softmax as softmax
    from opereg.forms import stochastic as stochastic
    from opereg.hooks import Spec as Spec
    from opereg.hooks import hookimpl as hookimpl
    from opereg.inspection import inspect as inspect
    from opereg.loading import as_policy as as_policy
    from opereg.loading import load as load
    from opereg.nuisances import Nuisances as Nuisances
    from opereg.policies import Policy as Policy
    from opereg.recording import Recorder as Recorder
    from opereg.report import Report as Report
    from opereg.sample import Sample as Sample
    from opereg.trajectories import Trajectories as Trajectories

_HOMES = {
    "Behavior": "contracts",
    "Census": "census",
    "Claims": "claims",
    "Comparison": "comparison",
    "ContinuousPolicy": "continuous",
    "Distribution": "distributions",
    "Environment": "environment",
    "Estimate": "contracts",
    "Fold": "crossfit",
    "InputError": "errors",
    "Need": "contracts",
    "Normal": "distributions",
    "Nuisances": "nuisances",
    "PointMass": "distributions",
    "Policy": "policies",
    "PooledValues": "contracts",
    "Recorder": "recording",
    "Report": "report",
    "RiskOptions": "analyses.distribution",
    "Sample": "sample",
    "Spec": "hooks",
    "Squashed": "distributions",
    "Trajectories": "trajectories",
    "Truth": "environment",
    "Values": "contracts",
    "Weights": "contracts",
    "as_policy": "loading",
    "benchmark": "benchmarking",
    "collect": "collection",
    "compare": "comparison",
    "epsilon_greedy": "forms",
    "evaluate": "evaluation",
    "from_arrays": "direct",
    "greedy": "forms",
    "hookimpl": "hooks",
    "inspect": "inspection",
    "load": "loading",
    "softmax": "forms",
    "stochastic": "forms",
    "uniform": "continuous",
    "with_exploration": "exploration",
    "with_noise": "exploration",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opereg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"opereg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
