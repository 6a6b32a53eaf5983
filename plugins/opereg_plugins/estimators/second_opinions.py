"""What else to ask where the target is far from the logs, and how each answer is weighed."""

import math
from dataclasses import replace

from opereg import Estimate
from opereg.plugin import interval
from opereg_plugins.estimators.evidence import CONTRADICTION, differ

STEADIED = "That gives the interval; the value in it is from rollouts in a fitted, noisy model."
AT_ODDS = (
    "Rollouts in a fitted model disagree with the weighted estimate. The interval covers both."
)
FAR = (
    "The target acts unlike the logs, where features can be wrong without showing it, and no model "
    "could be simulated as a check. Log a policy nearer the target."
)
CORRECTED = "Rewards logged near the target's actions contradict it, and give the value."
CLEARLY = 0.99
SHARPER = 2.0
"""How many times narrower a rough simulation's own interval must be, for its value to be used."""


def with_guess(weighed: Estimate, guess: Estimate) -> Estimate:
    """A rough simulation's value in the interval of an estimate that is far less precise.

    Features can be wrong without showing it, so their interval is widened for a guess outside it.
    """
    guess = replace(guess, allowance=0.0)
    (low, high), own = interval(weighed, 0.95), interval(guess, 0.95)
    if not low <= guess.value <= high:
        if not (weighed.approximate and differ(weighed, guess, CLEARLY)):
            return weighed
        weighed = replace(weighed, rivals=(*weighed.rivals, guess), notes=(*weighed.notes, AT_ODDS))
        low, high = interval(weighed, 0.95)
    if high - low < SHARPER * (own[1] - own[0]):
        return weighed
    return replace(
        weighed,
        value=guess.value,
        influence=guess.influence,
        bias=guess.bias,
        rivals=(weighed,),
        allowance=0.0 if high - low < math.inf else math.inf,
        choice=f"{weighed.choice} {STEADIED}",
    )


def with_check(estimate: Estimate, check: Estimate, why: str = FAR) -> Estimate:
    """An estimate on features, with an interval that covers the check's sampling error too."""
    check = replace(check, allowance=0.0, rivals=())
    return replace(estimate, rivals=(*estimate.rivals, check), notes=(*estimate.notes, why))


def with_nearby(estimate: Estimate, nearby: Estimate) -> Estimate:
    """The same for rewards logged near the target's actions, which win if they contradict it."""
    if not differ(estimate, nearby, CONTRADICTION):
        return with_check(estimate, nearby)
    return replace(
        estimate,
        value=nearby.value,
        influence=nearby.influence,
        rivals=(estimate,),
        notes=(*estimate.notes, FAR),
        choice=f"{estimate.choice} {CORRECTED}",
    )
