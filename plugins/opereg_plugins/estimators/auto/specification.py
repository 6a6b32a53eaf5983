"""Specification tests. Each asks whether the logs reject one assumption of a candidate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opereg import Estimate
from opereg.plugin import interval, standard_error
from opereg_plugins.estimators.auto.candidates import Candidate
from opereg_plugins.estimators.auto.history import SIGNIFICANT
from opereg_plugins.estimators.auto.memory import null_stderr, z_score
from opereg_plugins.estimators.auto.screening import CONFOUNDED, HIDDEN_STATE, WIDER_LOGGER

SUSPECT = 3.0
"""The z at which a memory widens the interval, though it may reject nothing."""

LIKELY = 1.96
"""The same for a carry-over, as long as a false alarm would cost little width."""

CONTRADICTION = 0.9995
"""The level at which a gap from a candidate that assumes less rules one out."""

HARMLESS = 4.0, 2.0
"""On features, the bias to put up with, in standard errors: without pooling, and with it."""

WIDER = 1.4


class Test(NamedTuple):
    """`reason` is what a rejection of the `assumption` means, for people."""

    assumption: str
    rejected: bool
    reason: str


class Evidence(NamedTuple):
    """What the tests read besides the candidates.

    Attributes:
        memories: by lag, the error of ignoring actions further back.
        screening: the findings of the tests that read the logs alone.
        approximate: whether the nuisances come from features that need not hold the truth.
    """

    memories: Mapping[int, Estimate]
    screening: Estimate
    approximate: bool

    def suspected_bias(self, candidate: Candidate) -> float:
        """The sum of the memories that it ignores, if that or one of them is beyond chance."""
        ignored = [memory for lag, memory in self.memories.items() if lag >= candidate.lag]
        if not ignored:
            return 0.0
        total = Estimate(
            sum(it.value for it in ignored), np.sum([it.influence for it in ignored], 0)
        )
        return total.value * (max(abs(z_score(it)) for it in (total, *ignored)) > SUSPECT)

    def carry_over(self, candidate: Candidate) -> Estimate | None:
        """The lasting effect of actions, if it ignores them all and that is beyond chance."""
        if candidate.lag or 0 not in self.memories or not self.memories[0].rivals:
            return None
        (effect,) = self.memories[0].rivals
        stderr = null_stderr(effect)
        z = LIKELY if stderr <= WIDER * standard_error(candidate.estimate) else SUSPECT
        return effect if abs(effect.value) > z * stderr else None


def markov(candidate: Candidate, weaker: Sequence[Candidate], evidence: Evidence) -> Test:
    """Earlier actions must not predict the Bellman residuals, by more than a harmless bias.

    Features leave some memory in the residuals even of a Markov process, and giving up drl costs
    more precision than giving up pooling.
    """
    harmless = evidence.approximate * HARMLESS[candidate.tags.fixed_dynamics]
    harmless *= standard_error(candidate.estimate)
    rejected = any(
        abs(z_score(memory)) > SIGNIFICANT and abs(memory.value) > harmless
        for lag, memory in evidence.memories.items()
        if lag >= candidate.lag
    )
    return Test("markov", rejected, "earlier actions matter beyond the observation")


def unconfounded(candidate: Candidate, weaker: Sequence[Candidate], evidence: Evidence) -> Test:
    """The logger must not have acted on hidden things that matter.

    Action ratios undo that at their own step. If it lasts, only their whole product does.
    """
    found = evidence.screening.found
    lasting = found(WIDER_LOGGER.code) and found(HIDDEN_STATE.code)
    rejected = (found(CONFOUNDED.code) and not candidate.tags.propensities) or (
        lasting and candidate.tags.markov and weaker[0].informed
    )
    return Test("unconfounded", rejected, "the logger acted on hidden state that matters")


def fixed_dynamics(candidate: Candidate, weaker: Sequence[Candidate], evidence: Evidence) -> Test:
    """The step must not predict what a pooled fit leaves."""
    rejected = candidate.estimate.found("drift")
    return Test("fixed dynamics", rejected, "rewards or dynamics change with the step")


def hausman(candidate: Candidate, weaker: Sequence[Candidate], evidence: Evidence) -> Test:
    """Hausman's test: it must agree with the candidates that assume less."""
    for other in weaker:
        if differ(candidate.estimate, other.estimate, CONTRADICTION):
            return Test("agreement", True, f"{other.name}, which assumes less, contradicts it")
    return Test("agreement", False, "")


def support(candidate: Candidate, weaker: Sequence[Candidate], evidence: Evidence) -> Test:
    """It is the more precise, so only visits that its weights miss can make it the wider."""
    wide = width(candidate.estimate) > WIDER * width(weaker[0].estimate)
    if candidate.tags.fixed_dynamics:
        reason = "the target takes actions that the logs seldom or never show in those states"
        return Test("support", wide, reason)
    # A logger that reads the past loses weight from marginal ratios, and none from their product.
    missed = candidate.estimate.unsupported > weaker[0].estimate.unsupported and weaker[0].informed
    return Test("reach", wide and missed, "its weights miss episodes that longer products reach")


TESTS = unconfounded, markov, fixed_dynamics, hausman, support


def differ(estimate: Estimate, other: Estimate, level: float) -> bool:
    """Whether their gap is beyond chance. They share folds, so its influence is the difference."""
    gap = Estimate(
        estimate.value - other.value,
        estimate.influence - other.influence,
        allowance=estimate.allowance + other.allowance + 1e-9 * abs(estimate.value),
    )
    low, high = interval(gap, level)
    return low > 0 or high < 0


def width(estimate: Estimate) -> float:
    """That of its 95% interval; infinite where it has no answer."""
    low, high = interval(estimate, 0.95)
    return high - low if high >= low else math.inf
