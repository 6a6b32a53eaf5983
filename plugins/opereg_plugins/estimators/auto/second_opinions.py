"""What else to ask where the target is far from the logs, and how each answer is weighed."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opereg import Estimate, InputError, Sample
from opereg.plugin import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, Finding, Tags, interval, why_no_ratio
from opereg_plugins.estimators.auto.distance import far, unlike
from opereg_plugins.estimators.auto.memory import LAGS
from opereg_plugins.estimators.auto.nearby import Nearby
from opereg_plugins.estimators.auto.screening import Screening
from opereg_plugins.estimators.auto.selection import covering
from opereg_plugins.estimators.auto.specification import CONTRADICTION, differ
from opereg_plugins.estimators.simulated import HIDDEN, Simulated
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.simulation.simulator import is_exact, is_stitched, model_of

LOOK_BACK = 8
"""The lag of the candidate that checks features where no model can."""

WHY_SIMULATED = (
    "Chose simulated; the target acts unlike the logs, so weights alone would rest on few episodes."
)
FROM_ROLLOUTS = (
    "The interval is that estimator's. The value is that of rollouts in a fitted model, which vary "
    "less."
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
    """The only part that a far target needs; or one unlike the logs, where a model is exact.

    If the Markov assumption is in doubt, action ratios have their say where a lag spans an episode.
    """
    if sample.target.features is not None:  # a rollout has no policy over features to ask
        return {}
    if not unlike(sample) or _recurring(sample) or not (far(sample) or is_exact(sample)):
        return {}
    if not _can_run(Simulated(), check):
        return {}
    spanned = sample.n_steps <= LAGS[-1] * sample.n_episodes and not why_no_ratio(sample)
    if spanned and (model_of(sample).persistent or Screening.of(sample, Inputs()).findings):
        return {}
    return {"simulated": Simulated()}


def parts(
    sample: Sample, candidates: Mapping[str, Any], check: Callable[[Any], object]
) -> dict[str, Any]:
    """A model that is in doubt and a candidate that looks back; on one step, nearby rewards."""
    if not far(sample):
        unchecked = sample.horizon == 1 and why_no_ratio(sample) and "by-features" not in candidates
        return {"nearby": Nearby()} if unchecked else {}
    near = [it for it in candidates.values() if it.tags.markov and it.tags.lag <= LOOK_BACK]
    rough = Simulated(rough=True)
    guess = {"guess": rough} if not _recurring(sample) and _can_run(rough, check) else {}
    return {**guess, "check": (near or [*candidates.values()])[-1]}


def remarks(opinions: Mapping[str, Estimate]) -> list[str]:
    """What the `parts` have against the assumptions of every candidate."""
    hidden = "guess" in opinions and opinions["guess"].found(HIDDEN.code)
    return ["a fitted model shows hidden state"] * hidden


def dismissed(estimates: Mapping[str, Estimate]) -> dict[str, str]:
    """Of the estimates from action features and from action ratios, any that is out, and why."""
    own, weighted = estimates.get("by-features"), estimates.get("wdr")
    if not (own and weighted):
        return {}
    if (weighted.effective_size or 0) < FEWEST_EFFECTIVE:
        return {"wdr": "its weights rest on too few episodes"}
    contradicted = differ(own, weighted, CONTRADICTION)
    return {"by-features": "the action ratios contradict it"} if contradicted else {}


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


def _recurring(sample: Sample) -> bool:
    """Where states recur, a table is the better model, unless like states can fill its gaps."""
    return sample.discrete and Inputs().repeats_states(sample) and not is_stitched(sample)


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
        model_error=guess.model_error,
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
