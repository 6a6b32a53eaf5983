"""What else to ask where the target is far from the logs, and how each answer is weighed."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opereg import Estimate, InputError, Sample
from opereg.plugin import ENOUGH_EFFECTIVE, Finding, Tags, interval, why_no_ratio
from opereg_plugins.estimators.auto.nearby import Nearby
from opereg_plugins.estimators.auto.selection import covering
from opereg_plugins.estimators.auto.specification import CONTRADICTION, differ
from opereg_plugins.estimators.simulated import HIDDEN, Simulated

APART = 1.3
"""A target is far if it agrees with its own draws this many times as often as with the logs."""

GREEDY, HARDLY_ANY = 0.99, 0.01
LOOK_BACK = 8
"""The lag of the candidate that checks features where no model can."""

WHY_SIMULATED = (
    "Chose simulated; the target acts unlike the logs, and a fitted model predicts held-out "
    "transitions all but exactly."
)
FROM_ROLLOUTS = (
    "The interval is that estimator's. The value is the mean return of rollouts in a fitted, noisy "
    "model, which vary less. Log a policy nearer the target to do without the model."
)
CORRECTED = "Rewards logged near the target's actions contradict it, and give the value."
AT_ODDS = Finding(
    "model-disagrees",
    "caution",
    "Rollouts in a fitted model disagree with the weighted estimate. The interval covers both.",
)
FAR = Finding(
    "far-from-logs",
    "caution",
    "The target acts unlike the logs, where features can be wrong without showing it, and no model "
    "could be simulated as a check. Log a policy nearer the target.",
)

CLEARLY = 0.99
SHARPER = 2.0
"""How many times narrower a rough simulation's own interval must be, for its value to be used."""


def simulation(sample: Sample, check: Callable[[Any], object]) -> dict[str, Any]:
    """The only part that a far target needs, if a model of the process passes its test."""
    return {"simulated": Simulated()} if _far(sample) and _can_run(Simulated(), check) else {}


def parts(
    sample: Sample, candidates: Mapping[str, Any], check: Callable[[Any], object]
) -> dict[str, Any]:
    """A model that failed its test and a candidate that looks back; on one step, nearby rewards."""
    if not _far(sample):
        return {"nearby": Nearby()} if sample.horizon == 1 and why_no_ratio(sample) else {}
    near = [it for it in candidates.values() if it.tags.markov and it.tags.lag <= LOOK_BACK]
    guess = {"guess": Simulated(rough=True)} if _can_run(Simulated(rough=True), check) else {}
    return {**guess, "check": (near or [*candidates.values()])[-1]}


def remarks(opinions: Mapping[str, Estimate]) -> list[str]:
    """What the `parts` have against the assumptions of every candidate."""
    hidden = "guess" in opinions and opinions["guess"].found(HIDDEN.code)
    return ["a fitted model shows hidden state"] * hidden


def weigh(estimate: Estimate, opinions: Mapping[str, Estimate], drifts: bool) -> Estimate:
    """The selected estimate, in the light of those of `parts`."""
    guess, check = opinions.get("guess"), opinions.get("check")
    if guess and check and guess.found(HIDDEN.code):
        estimate = covering(estimate, check)
        estimate = estimate if estimate.found(HIDDEN.code) else estimate.doubted(HIDDEN)
    if guess:
        # The model is a Markov one too, so it falls with that assumption.
        tags = estimate.assumes or Tags()
        return (
            _with_guess(estimate, guess) if tags.markov and not (tags.lag or drifts) else estimate
        )
    if check and estimate.approximate:
        return covering(estimate, check).doubted(FAR)
    if "nearby" in opinions and estimate.approximate:
        return _with_nearby(estimate, opinions["nearby"])
    return estimate


def _far(sample: Sample) -> bool:
    """Whether the target agrees far less with the logged actions than with its own draws.

    Continuous actions always differ enough for their ratios to multiply out of bounds. So do a
    greedy target's, however often it agrees, if episodes are so long that hardly any follows it.
    """
    if sample.horizon == 1 or not sample.discrete:
        return sample.horizon > 1
    table, rows = sample.target.table, sample.target.rows[: sample.n_steps]
    own = np.einsum("sa,sa->s", table, table)[rows].mean()
    agreed = table[rows, sample.actions].mean()
    followed = agreed ** (sample.n_steps / sample.n_episodes)
    return own > APART * agreed or (own > GREEDY and followed < HARDLY_ANY)


def _can_run(estimator: Any, check: Callable[[Any], object]) -> bool:
    with suppress(InputError):
        check(estimator)
        return True
    return False


def _with_guess(selected: Estimate, guess: Estimate) -> Estimate:
    """A rough simulation's value in the interval of an estimate that is far less precise.

    Features can be wrong without showing it, so their interval is widened for a guess outside it.
    """
    guess = replace(guess, allowance=0.0)
    (low, high), own = interval(selected, 0.95), interval(guess, 0.95)
    if not low <= guess.value <= high:
        if not (selected.approximate and differ(selected, guess, CLEARLY)):
            return selected
        selected = replace(selected, rivals=(*selected.rivals, guess)).doubted(AT_ODDS)
        low, high = interval(selected, 0.95)
    supported = (selected.effective_size or 0) >= ENOUGH_EFFECTIVE and not selected.unsupported
    refuted = supported and differ(selected, guess, CONTRADICTION)
    if refuted or high - low < SHARPER * (own[1] - own[0]):
        return selected
    return replace(
        selected,
        value=guess.value,
        influence=guess.influence,
        bias=guess.bias,
        rivals=(selected,),
        allowance=0.0 if high - low < math.inf else math.inf,
        choice=f"{selected.choice} {FROM_ROLLOUTS}",
    )


def _with_nearby(estimate: Estimate, nearby: Estimate) -> Estimate:
    """Covers the rewards logged near the target's actions, which win if they contradict it."""
    if not differ(estimate, nearby, CONTRADICTION):
        return covering(estimate, nearby).doubted(FAR)
    return replace(
        estimate,
        value=nearby.value,
        influence=nearby.influence,
        rivals=(estimate,),
        findings=(*estimate.findings, FAR),
        choice=f"{estimate.choice} {CORRECTED}",
    )
