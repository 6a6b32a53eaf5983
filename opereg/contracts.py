"""What estimators, learners and adapters must offer. Each is a frozen dataclass of its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from opereg.arrays import Array
from opereg.fitting.totals import Additive

if TYPE_CHECKING:
    from opereg.fitting.crossfit import Fold
    from opereg.fitting.nuisances import Nuisances
    from opereg.logs.shards import Span, Split
    from opereg.logs.trajectories import Trajectories
    from opereg.policies.continuous import ContinuousPolicy
    from opereg.policies.discrete import Policy
    from opereg.policies.forms import Forms
    from opereg.samples.census import Census
    from opereg.samples.sample import Sample


@dataclass(frozen=True, eq=False)
class Behavior:
    """The prediction of role `behavior`: (N,) log pb(a_t | s_t) of each logged action."""

    log_propensities: Array


@dataclass(frozen=True, eq=False)
class Values:
    """The prediction of roles `q` and `stationary_q`.

    Attributes:
        q: (N,) q_t(s_t, a_t) at each logged step.
        v: (M,) the mean of q under the target, at each of the sample's points.
        loss: the minimax loss that a stationary fit leaves on this sample, if known.
    """

    q: Array
    v: Array
    loss: float | None = None


@dataclass(frozen=True, eq=False)
class Weights:
    """The prediction of roles `ratio` and `stationary_ratio`, and what the score weighs by.

    Attributes:
        action: (N,) the weight W_t of each logged step, such as mu_t or nu_t.
        state: (N,) the weight that it had before its action was chosen, such as w_t or nu_{t-1}.
        loss: the minimax loss that a stationary fit leaves on this sample, if known.
        approximate: whether the weights come from a class that need not hold the true ones.
        rare, unseen: for a stationary fit, as in `PooledValues`.
    """

    action: Array
    state: Array
    loss: float | None = None
    approximate: bool = False
    rare: float = 0.0
    unseen: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledValues(Values):
    """The prediction of role `pooled_q`, in which each row stands for every step.

    Attributes:
        terms: (N,) sum_t g^t d_t / D (r + g v_{t+1}(s') - q_t(s, a)).
        weights: (N,) sum_t g^t d_t / D.
        rare: the target's discounted visits to pairs (s, a) that the logs miss by chance.
        unseen: its discounted chance of going where the logs would not reach.
        novel: (N,) True where training never saw the row's pair.
        sizes: the effective number of transitions behind each step.
        drift: the share of an outcome's variance that the step explains; 0 unless it is clear.
        drift_z: the test's statistic, about standard normal where nothing changes.
        approximate: False only if q's class holds every function of (s, a).
    """

    terms: Array
    weights: Array
    novel: Array
    sizes: tuple[float, ...] = ()
    drift: float = 0.0
    drift_z: float = 0.0
    approximate: bool = True
    rare: float = 0.0
    unseen: float = 0.0


@dataclass(frozen=True, eq=False)
class Fit(Additive):
    """How well q fits: sums over rows of 1, e^2, y and y^2 with y = q + e, then of v_0 and 1."""

    rows: int
    squared_errors: float
    outcomes: float
    squared_outcomes: float
    initial: float
    starts: int


class Support(Protocol):
    """Sums over episodes that show how much of the target's behaviour the logs reach."""

    def __add__(self, other: Any) -> Support: ...

    def settle(self, estimate: Estimate, census: Census) -> Estimate:
        """The whole logs' estimate, with its allowance, effective size and notes filled in."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """What an estimator returns.

    Attributes:
        value: the estimate; NaN where the logs give this estimator no answer.
        influence: (n,) each episode's influence, such that value - truth is about their mean.
            Only their differences count.
        bias: value minus the centre that `influence` describes, for a plug-in estimator.
        allowance: how far off it may be, past sampling error, because of what the target does
            and the logs never show. Infinite where they set no bound.
        unsupported: the share of the target's episodes that leave the logs' reach.
        effective_size: how many equally weighted episodes the weights are worth.
        sizes_by_step: the same for each step's weights.
        support: sums from which the core works out the last four, once it has every block's.
        mass: (n,) each episode's total weight, for diagnostics.
        fit: how well the q behind the estimate fits, for diagnostics.
        approximate: whether its nuisances come from features that need not hold the truth.
        rivals: other estimates that may be the right one; the interval covers theirs too.
        choice: for an estimator that picks among others, what it chose and why.
        notes: plain sentences on reasons for doubt.
        diagnostics: further figures for the report, by name.
    """

    value: float
    influence: Array
    bias: float = 0.0
    allowance: float = 0.0
    unsupported: float = 0.0
    effective_size: float | None = None
    sizes_by_step: tuple[float, ...] = ()
    support: Support | None = None
    mass: Array | None = None
    fit: Fit | None = None
    approximate: bool = False
    rivals: tuple[Estimate, ...] = ()
    choice: str | None = None
    notes: tuple[str, ...] = ()
    diagnostics: tuple[tuple[str, float], ...] = ()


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
    learner: Any = None
    optional: bool = False
    indirect: bool = False


Prediction = TypeVar("Prediction")
Model: TypeAlias = Callable[["Sample"], Prediction]
"""A fitted nuisance: from any sample to its role's prediction."""


class Consumer(Protocol):
    """Anything that reads nuisances.

    With a true `markov` attribute, it is refused a target or learner that reads the history.
    """

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        """The roles it reads. Raises `InputError` where it cannot work on this sample."""


class Estimator(Consumer, Protocol):
    """Array maths over held-out nuisances. It fits nothing.

    With a true `streams` attribute, it is run on each block of long logs, and the mean of those
    estimates must be the whole's.
    """

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate: ...


@runtime_checkable
class Combiner(Protocol):
    """An estimator that chooses among others, or blends them."""

    def parts(self, sample: Sample, check: Callable[[Consumer], Any]) -> Mapping[str, Estimator]:
        """The estimators that it reads. `check` raises `InputError` for one that cannot run."""

    def combine(self, estimates: Mapping[str, Estimate], census: Census) -> Estimate: ...


class Learner(Protocol):
    """Supplies each role for which it has a method `fit_<role>`, like the one below.

    It may also have `choose(role, sample)`, which runs before any fitting. That returns the
    learner to use, itself or another, and raises `InputError` where none can work. A learner
    that reads more than the current observation says so with a true `history` attribute.
    """

    def fit_q(self, fold: Fold) -> Model[Values]: ...


@runtime_checkable
class LogAdapter(Protocol):
    """Turns an outside format into `Trajectories`."""

    def reads(self, source: Any) -> bool:
        """Whether `source`, a `Path` or an object, is in this format. Must be quick."""

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories: ...


@runtime_checkable
class LogLocator(Protocol):
    """An adapter whose library keeps datasets under names of their own."""

    def locate(self, name: Path) -> Path | None:
        """Where the dataset of this name lies on this machine, or None."""


@runtime_checkable
class LogSplitter(LogAdapter, Protocol):
    """An adapter that can read Parquet files a piece at a time."""

    def split(self, spans: Sequence[Span], columns: Mapping[str, str], size: int) -> Split:
        """How these files may be read in pieces of about `size` rows."""


@runtime_checkable
class LogWriter(Protocol):
    """Turns `Trajectories` into a file of an outside format, which some adapter reads back."""

    def writes(self, path: Path) -> bool:
        """Whether the name of `path` asks for this format."""

    def write(self, logs: Trajectories, path: Path) -> None: ...


@runtime_checkable
class PolicyAdapter(Protocol):
    """Turns an outside model, or its file, into a policy."""

    def wraps(self, source: Any) -> bool:
        """Whether `source`, a `Path` or an object, is such a model. Must be quick."""

    def wrap(self, source: Any) -> Policy | ContinuousPolicy: ...


@runtime_checkable
class ModelAdapter(PolicyAdapter, Protocol):
    """An adapter for models that stand for several policies: greedy, softmax and so on."""

    def forms(self, source: Any) -> Forms: ...


@runtime_checkable
class ValuesAdapter(Protocol):
    """Turns another library's fitted model into a q function."""

    def has_values(self, source: Any) -> bool:
        """Whether `source` is such a model. Must be quick."""

    def values(self, source: Any) -> Callable[..., Array]:
        """From observations to (n, actions), or with continuous actions too, to (n,)."""
