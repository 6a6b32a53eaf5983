"""The checks behind a verdict. Each finding is a plain sentence that says what to do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.contracts.components import Nuisances
from opereg.contracts.estimate import Estimate, Finding
from opereg.data.census import MOST_UNLOGGED, Census
from opereg.data.sample import Sample

MOSTLY_UNSEEN = 0.2
FEWEST_EFFECTIVE, ENOUGH_EFFECTIVE = 10, 100
TAIL, BELLMAN = "weight tail index", "held-out Bellman error"


ESTIMATED = Finding(
    "estimated-propensities",
    "caution",
    "The behaviour policy was estimated, which holds only if it acted on nothing but the logged "
    "observations. Log propensities if you can.",
)


def doubt(code: str, grave: Any, message: str) -> Finding:
    return Finding(code, "unreliable" if grave else "caution", message)


@dataclass(frozen=True)
class Overlap:
    """How the target's choices compare with the logged ones.

    An episode follows the target until it takes an action that the target never would. The ratios
    are those of its steps up to and including that one, since the target goes nowhere after it.
    For slates of one step, a row's ratio is the mean of its slots'.

    Attributes:
        possible: the share of those actions that the target might take.
        mean_ratio: the mean of pe / pb, which is 1 with right propensities and full support.
        mean_ratio_stderr: its standard error.
        largest_ratio: the largest pe / pb.
        following: (T,) the episodes that are still running and following it, after each action.
    """

    possible: float
    mean_ratio: float
    mean_ratio_stderr: float
    largest_ratio: float
    following: tuple[int, ...]

    @staticmethod
    def sums(sample: Sample, nuisances: Nuisances) -> tuple[Any, ...]:
        """What `of` needs from each block."""
        if (slots := sample.target.slot_ratios) is not None and sample.horizon == 1:
            follows, excess = np.any(slots > 0, axis=1), slots.mean(axis=1) - 1
        else:
            follows, excess = (
                nuisances.log_cumulative_ratio > -np.inf,
                np.expm1(nuisances.log_action_ratio),
            )
        reached = sample.previous(follows, first=True)
        excess = np.where(reached, excess, 0.0)
        weights, scaled = sample.weighted_rows(1.0 * reached), sample.weighted_rows(excess)
        squares = scaled @ scaled, weights @ scaled, weights @ weights
        moments = weights.sum(), weights @ follows, scaled.sum(), *squares
        return moments, np.bincount(sample.steps, follows, sample.census.length), excess.max() + 1

    @classmethod
    def of(cls, blocks: Sequence[tuple[Any, ...]]) -> Overlap:
        moments, following, largest = zip(*blocks, strict=True)
        rows, possible, excess, squares, products, weights = np.sum(moments, axis=0)
        spread = squares - 2 * products * excess / rows + weights * (excess / rows) ** 2
        spread = np.nan_to_num(spread, nan=np.inf, posinf=np.inf)
        return cls(
            possible=float(possible / rows),
            mean_ratio=float(1 + excess / rows),
            mean_ratio_stderr=float(np.sqrt(max(spread, 0)) / rows),
            largest_ratio=float(max(largest)),
            following=tuple(map(int, np.sum(following, axis=0))),
        )


def judge(findings: Iterable[Finding]) -> dict[str, Any]:
    """The `verdict`, and the `findings` and their sentences as `reasons`, gravest first."""
    ordered = tuple(sorted(findings, key=lambda finding: finding.severity != "unreliable"))
    reasons = tuple(finding.message for finding in ordered)
    return {
        "verdict": ordered[0].severity if ordered else "reliable",
        "reasons": reasons
        or ("The logs cover what the target does, and no check found a problem.",),
        "findings": ordered,
    }


def check_logs(census: Census, n: int, noun: str) -> Iterator[Finding]:
    """What bears on every estimator. There are `n` episodes or units, as `noun` calls them."""
    if n < 30:
        yield doubt(
            "few-episodes", n < 10, f"{n} {noun} are too few to judge the error by. Log more."
        )
    if census.reward_spread == 0:
        same = census.reward_range[0, 0] + 0.0
        yield doubt(
            "no-rewards",
            True,
            f"Every logged reward is {same:g}, so the logs cannot show what pays.",
        )
    if census.horizon < math.inf and census.unlogged > MOST_UNLOGGED:
        yield doubt(
            "extrapolated",
            False,
            f"The logs stop at step {census.length}, so the later steps are extrapolated, as if "
            "the dynamics stayed the same. Log longer episodes, or shorten the horizon.",
        )


def check_positivity(exposed: float) -> Iterator[Finding]:
    """`exposed` is the share of episodes that reach a state in which hardly any log goes on."""
    if exposed > 0.01:
        yield doubt(
            "drop-out",
            exposed > MOSTLY_UNSEEN,
            f"About {min(exposed, 1):.0%} of episodes reach a state in which staying in the logs "
            "is nearly impossible, so few or none show what follows there. Follow up some of those "
            "who leave, or mark the episode as terminated if nothing does follow.",
        )


def check_overlap(overlap: Overlap, estimated: bool) -> Iterator[Finding]:
    """What the action ratios show. `estimated` says that the propensities were."""
    if estimated:
        yield ESTIMATED
    gap = abs(overlap.mean_ratio - 1)
    if gap > max(4 * overlap.mean_ratio_stderr, 0.01) or math.isinf(overlap.mean_ratio_stderr):
        cause = "the target takes actions that were never logged"
        if overlap.mean_ratio > 1:
            cause = "the policy was fitted to these very logs (keep some back with logs.split)"
        advice = "log them" if estimated else "each must be the probability of the action taken"
        yield doubt(
            "mean-ratio",
            gap > 0.1,
            f"Action ratios average {overlap.mean_ratio:.3g}, not 1. Either {cause}, or the "
            f"propensities are wrong: {advice}.",
        )


def check_width(interval: tuple[float, float], spread: float, rounding: float) -> Iterator[Finding]:
    """`spread` is the range of the logged returns."""
    if spread + rounding < interval[1] - interval[0] < math.inf:
        yield doubt(
            "wide",
            False,
            f"The interval is wider than the whole range of the logged returns, {spread:.3g}. "
            "Log more, or log a policy nearer the target.",
        )


def measure(estimate: Estimate) -> dict[str, float]:
    """The figures that `check_estimate` reads, after the estimator's own."""
    figures = {name: float(figure) for name, figure in estimate.diagnostics}
    if estimate.mass is not None:
        figures[TAIL] = _tail_index(estimate.mass)
    if estimate.fit is not None:
        figures[BELLMAN] = float(np.sqrt(estimate.fit.squared_errors / estimate.fit.rows))
    return figures


def check_estimate(
    estimate: Estimate, figures: Mapping[str, float], census: Census, ids: Array, noun: str
) -> Iterator[Finding]:
    """What bears on one estimator. `ids` name the episodes or units, as `noun` calls them."""
    own = [*estimate.findings, *(Finding("note", "caution", note) for note in estimate.notes)]
    if not math.isfinite(estimate.value):
        own = own or [Finding("overflow", "unreliable", "The estimator overflowed.")]
    hopeless = not math.isfinite(estimate.value + estimate.allowance)
    yield from (it._replace(severity="unreliable") if hopeless else it for it in own)
    if not math.isfinite(estimate.value):
        return
    if estimate.unsupported > 0.01 and not estimate.found("unsupported"):
        yield doubt(
            "unsupported",
            estimate.unsupported > MOSTLY_UNSEEN,
            f"About {estimate.unsupported:.0%} of the target's episodes go where the weights do "
            "not reach, and the interval is widened for them. Log a policy nearer the target.",
        )
    size, sizes = estimate.effective_size, np.array(estimate.sizes_by_step)
    if size is not None and size < (enough := min(ENOUGH_EFFECTIVE, census.n_episodes / 2)):
        thin = np.flatnonzero((sizes < enough) & (len(sizes) > 1))
        when = f", and under {enough:.0f} from step {thin[0]}" if len(thin) else ""
        yield doubt(
            "small-effective-size",
            size < FEWEST_EFFECTIVE,
            f"The weights are worth about {size:.0f} of the {census.n_episodes:,} episodes{when}. "
            "Log more, log a policy nearer the target, or shorten the horizon.",
        )
    if figures.get(TAIL, 0) > 1:
        yield doubt(
            "heavy-tail",
            False,
            f"The weights have a heavy tail (index {figures[TAIL]:.1f}), so another log may move "
            "the estimate more than this one shows. Log a policy nearer the target.",
        )
    if (fit := estimate.fit) is not None and figures[BELLMAN] > census.rounding:
        variance = fit.squared_outcomes / fit.rows - (fit.outcomes / fit.rows) ** 2
        if figures[BELLMAN] > 1.25 * math.sqrt(max(variance, 0)):
            yield doubt(
                "bellman-error",
                False,
                f"The held-out Bellman error of q, {figures[BELLMAN]:.3g}, is more than that of a "
                "constant. Log more, or choose a simpler learner for q.",
            )
    squares = estimate.influence**2
    top = np.argsort(squares)[:-4:-1]
    if len(ids) >= 30 and squares[top].sum() > max(0.6 * squares.sum(), census.rounding**2):
        yield doubt(
            "influential",
            False,
            f"{noun.title()} {', '.join(map(str, ids[top]))} move the answer most, with "
            f"{squares[top].sum() / squares.sum():.0%} of its variance. Check them, or log more.",
        )


def disagreements(intervals: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    """A note for each estimator whose interval rules out later ones'. It moves no verdict."""
    for index, (name, (low, high)) in enumerate(named := list(intervals.items())):
        slack = 1e-9 * max(abs(low), abs(high))
        if apart := [it for it, (a, b) in named[index:] if a > high + slack or b < low - slack]:
            yield (
                f"The interval of {name} does not meet that of {', '.join(apart)}, so an "
                "assumption of one of them fails. `opereg show NAME` lists what each assumes."
            )


def _tail_index(weights: Array) -> float:
    """Hill's estimate from the largest sqrt(n): above 1/2, the weights look to have no variance."""
    largest = np.sort(weights)[-int(math.sqrt(len(weights))) - 1 :]
    largest = largest[(largest > 0) & np.isfinite(largest)]
    return float(np.mean(np.log(largest[1:] / largest[0]))) if len(largest) > 1 else 0.0
