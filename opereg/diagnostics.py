"""The checks behind a verdict. Each finding is a plain sentence that says what to do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from opereg.arrays import Array
from opereg.contracts import Estimate
from opereg.sample import MOST_UNLOGGED, Sample
from opereg.score import residuals

Verdict: TypeAlias = Literal["reliable", "caution", "unreliable"]
MOSTLY_UNSEEN = 0.2
FEWEST_EFFECTIVE, ENOUGH_EFFECTIVE = 10, 100
TAIL, BELLMAN = "weight tail index", "held-out Bellman error"


class Finding(NamedTuple):
    grave: bool
    reason: str


@dataclass(frozen=True)
class Overlap:
    """How the target's choices compare with the logged ones, step by step.

    Attributes:
        possible: the share of logged actions that the target might take.
        mean_ratio: the mean of pe / pb, which is 1 with right propensities and full support.
        mean_ratio_stderr: its standard error.
        largest_ratio: the largest pe / pb.
    """

    possible: float
    mean_ratio: float
    mean_ratio_stderr: float
    largest_ratio: float

    @classmethod
    def of(cls, log_action_ratio: Array) -> Overlap:
        ratio = np.exp(log_action_ratio)
        stderr = ratio.std() / math.sqrt(len(ratio))
        return cls(*map(float, (np.mean(ratio > 0), ratio.mean(), stderr, ratio.max())))


def judge(findings: Iterable[Finding]) -> tuple[Verdict, tuple[str, ...]]:
    """The verdict and its reasons, gravest first."""
    ordered = sorted(findings, key=lambda finding: not finding.grave)
    if not ordered:
        return "reliable", ("The logs cover what the target does, and no check found a problem.",)
    return "unreliable" if ordered[0].grave else "caution", tuple(f.reason for f in ordered)


def check_logs(sample: Sample, overlap: Overlap | None, estimated: bool) -> Iterator[Finding]:
    """What bears on every estimator. `estimated` says that the propensities were."""
    if sample.n_episodes < 30:
        yield Finding(
            sample.n_episodes < 10,
            f"{sample.n_episodes} episodes are too few to judge the error by. Log more.",
        )
    if not sample.reward_range.any():
        yield Finding(True, "Every logged reward is 0, so the logs cannot show what pays.")
    if sample.horizon < math.inf and sample.unlogged > MOST_UNLOGGED:
        yield Finding(
            False,
            f"The logs stop at step {sample.length}, so the later steps are extrapolated, as if "
            "the dynamics stayed the same. Log longer episodes, or shorten the horizon.",
        )
    if overlap is None:
        return
    if estimated:
        yield Finding(
            False,
            "The behaviour policy was estimated, which holds only if it acted on nothing but the "
            "logged observations. Log propensities if you can.",
        )
    gap = abs(overlap.mean_ratio - 1)
    if gap > max(4 * overlap.mean_ratio_stderr, 0.01) or math.isinf(overlap.mean_ratio_stderr):
        unseen = ", or the target takes actions that were never logged" * (overlap.mean_ratio < 1)
        advice = "Log them" if estimated else "Check that each is the chance of the action taken"
        yield Finding(
            gap > 0.1,
            f"Action ratios average {overlap.mean_ratio:.3g}, not 1: the propensities are "
            f"wrong{unseen}. {advice}.",
        )


def measure(estimate: Estimate, sample: Sample) -> dict[str, float]:
    """The figures that `check_estimate` reads, after the estimator's own."""
    figures = {name: float(figure) for name, figure in estimate.diagnostics}
    if estimate.weights is not None:
        figures[TAIL] = _tail_index(sample.episode_sum(np.abs(estimate.weights)))
    if estimate.values is not None:
        figures[BELLMAN] = float(np.sqrt(np.mean(residuals(sample, estimate.values) ** 2)))
    return figures


def check_estimate(
    estimate: Estimate, figures: Mapping[str, float], sample: Sample, episode_ids: Array
) -> Iterator[Finding]:
    """What bears on one estimator."""
    if not math.isfinite(estimate.value):
        yield Finding(True, " ".join(estimate.notes) or "The estimator overflowed.")
        return
    yield from (Finding(estimate.allowance == math.inf, note) for note in estimate.notes)
    if estimate.unsupported > 0.01:
        yield Finding(
            estimate.unsupported > MOSTLY_UNSEEN,
            f"About {estimate.unsupported:.0%} of the target's episodes go where the weights do "
            "not reach, and the interval is widened for them. Log a policy nearer the target.",
        )
    size, sizes = estimate.effective_size, np.array(estimate.sizes_by_step)
    if size is not None and size < (enough := min(ENOUGH_EFFECTIVE, sample.n_episodes / 2)):
        thin = np.flatnonzero((sizes < enough) & (len(sizes) > 1))
        when = f", and under {enough:.0f} from step {thin[0]}" if len(thin) else ""
        yield Finding(
            size < FEWEST_EFFECTIVE,
            f"The weights are worth about {size:.0f} of the {sample.n_episodes:,} episodes{when}. "
            "Log more, log a policy nearer the target, or shorten the horizon.",
        )
    if figures.get(TAIL, 0) > 1:
        yield Finding(
            False,
            f"The weights have a heavy tail (index {figures[TAIL]:.1f}), so another log may move "
            "the estimate more than this one shows. Log a policy nearer the target.",
        )
    if estimate.values is not None and figures[BELLMAN] > sample.rounding:
        outcomes = estimate.values.q + residuals(sample, estimate.values)
        if figures[BELLMAN] > 1.25 * outcomes.std():
            yield Finding(
                False,
                f"The held-out Bellman error of q, {figures[BELLMAN]:.3g}, is more than that of a "
                "constant. Log more, or choose a simpler learner for q.",
            )
    squares = estimate.influence**2
    top = np.argsort(squares)[:-4:-1]
    if sample.n_episodes >= 30 and squares[top].sum() > max(
        0.6 * squares.sum(), sample.rounding**2
    ):
        yield Finding(
            False,
            f"Episodes {', '.join(map(str, episode_ids[top]))} move the answer most, with "
            f"{squares[top].sum() / squares.sum():.0%} of its variance. Check them, or log more.",
        )


def check_agreement(name: str, intervals: Mapping[str, tuple[float, float]]) -> Iterator[Finding]:
    """Whether another estimator's interval rules out this one's."""
    low, high = intervals[name]
    slack = 1e-9 * max(abs(low), abs(high))
    apart = [other for other, (a, b) in intervals.items() if a > high + slack or b < low - slack]
    if apart:
        yield Finding(
            False,
            f"The interval of {name} does not meet that of {', '.join(apart)}, so an assumption "
            "of one of them fails. `opereg show NAME` lists what each assumes.",
        )


def _tail_index(weights: Array) -> float:
    """Hill's estimate from the largest sqrt(n): above 1/2, the weights look to have no variance."""
    largest = np.sort(weights)[-int(math.sqrt(len(weights))) - 1 :]
    largest = largest[(largest > 0) & np.isfinite(largest)]
    return float(np.mean(np.log(largest[1:] / largest[0]))) if len(largest) > 1 else 0.0
