"""What estimators and learners offer, and what they receive.

Each component is a frozen dataclass of its options, and may have `tags` and `claims`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, runtime_checkable

from opereg.base.arrays import Array
from opereg.contracts.estimate import Estimate
from opereg.contracts.predictions import Model, Values, Weights
from opereg.data.census import Census
from opereg.data.sample import Sample

T = TypeVar("T")


@dataclass(frozen=True)
class Need:
    """A role, on terms other than the usual.

    Attributes:
        learner: one of the estimator's own, in place of the user's.
        optional: whether the estimator can do without it.
        indirect: whether only another role's learner reads it, through `Fold.model`. It is then
            checked with the rest, but fitted only when asked for, and need predict nothing.
    """

    role: str
    learner: Any = field(default=None, hash=False)  # it may hold a list
    optional: bool = False
    indirect: bool = False


class Fold(Protocol):
    """What a learner fits on. With one fold, it trains on everything.

    For the roles that its tags say it `streams`, a learner promises models that work on any block
    of the logs, and do not hold on to this object. Of long logs, `sample` and `train` are then a
    random subsample of the episodes, and only `total` reaches them all.
    """

    @property
    def sample(self) -> Sample:
        """Held-out episodes too. Only for what cannot leak an outcome, such as a scale."""

    @property
    def seed(self) -> int: ...

    @property
    def index(self) -> int: ...

    @property
    def train(self) -> Sample:
        """The training episodes."""

    @property
    def trained_on(self) -> Callable[[Sample], Array]:
        """From a sample to the (N,) mask of its rows that belong to training episodes."""

    def model(self, need: str | Need) -> Model[Any]:
        """This fold's model for another role, which has not seen the held-out episodes either."""

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for all folds and roles that give the same key."""

    def total(self, key: Hashable, sums: Callable[[Sample], T], held_out: bool = False) -> T:
        """The training episodes' `sums`, which add over episodes. One pass serves all folds.

        With `held_out`, those episodes count too; as with `sample`, no outcome may leak.
        """


class Nuisances(Protocol):
    """At every row of a sample, the predictions of models that never saw its episode."""

    sample: Sample

    def __contains__(self, need: str | Need) -> bool:
        """Whether an optional need was met."""

    def __getitem__(self, need: str | Need) -> Any:
        """A role's prediction: `nuisances["q"]`."""

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for all estimators that give the same key."""

    def q_at(self, actions: Any, need: str | Need = "q") -> Array:
        """(M,) q at each point, for (M,) discrete or (M, d) continuous actions, or one for all."""

    @property
    def q(self) -> Values:
        return self["q"]

    @property
    def marginal_ratio(self) -> Weights:
        return self["ratio"]

    @property
    def log_action_ratio(self) -> Array:
        """(N,) log eta_t = log pe(a_t | s_t) - log pb(a_t | s_t)."""
        target = self.sample.target.log_probabilities
        return self.remember("log eta", lambda: target - self["behavior"].log_propensities)

    @property
    def log_cumulative_ratio(self) -> Array:
        """(N,) log nu_t = log eta_0 + ... + log eta_t."""
        return self.remember("log nu", lambda: self.sample.cumulative(self.log_action_ratio))


class Consumer(Protocol):
    """Anything that reads nuisances."""

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        """The roles it reads. Raises `InputError` where it cannot work on this sample."""


class Estimator(Consumer, Protocol):
    """Array maths over held-out nuisances. It fits nothing.

    If it `streams`, it is run on each block of long logs, and the mean of those estimates must be
    the whole's.
    """

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate: ...


@runtime_checkable
class TwoPassEstimator(Consumer, Protocol):
    """An estimator that needs a sum over all episodes, such as a mean weight, to score any."""

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        """One block's share of the sum. Shares are merged with `+`; None if it needs none."""

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        """One block's estimate, given the merged shares."""


@runtime_checkable
class Combiner(Protocol):
    """An estimator that chooses among others, or blends them."""

    def parts(self, sample: Sample, check: Callable[[Consumer], Any]) -> Mapping[Any, Any]:
        """The estimators that it reads. `check` raises `InputError` for one that cannot run."""

    def combine(self, estimates: Mapping[Any, Estimate], census: Census) -> Estimate: ...


class Learner(Protocol):
    """Supplies each role for which it has a method `fit_<role>`, like the one below.

    It may also have `choose(role, sample)`, which runs before any fitting. That returns the
    learner to use, itself or another, and raises `InputError` where none can work.

    Or it has only `regression(inputs, targets, seed)`, from (n, d) and (n,) numbers to a function
    that predicts (m,) targets from (m, d) inputs. It then serves every role of q and the ratio.
    """

    def fit_q(self, fold: Fold) -> Model[Values]: ...
