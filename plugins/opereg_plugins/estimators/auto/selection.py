"""From the candidates' estimates to one value, interval and set of findings. It fits nothing."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

import numpy as np

from opereg import Census, Estimate
from opereg.plugin import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, MOSTLY_UNSEEN, Finding
from opereg_plugins.estimators.auto.candidates import Candidate
from opereg_plugins.estimators.auto.memory import z_score
from opereg_plugins.estimators.auto.screening import HIDDEN_STATE, OVERFIT, WIDER_LOGGER
from opereg_plugins.estimators.auto.specification import TESTS, Evidence, Test, differ, width
from opereg_plugins.estimators.pooled import DRIFT

DOUBT = 0.95
"""The level at which a gap from another candidate widens the interval."""

CLEARLY_NARROWER, NEARLY_AS_PRECISE, FEWER = 0.9, 1.4, 3.0
"""Two ratios of intervals' widths, and one of effective sample sizes."""

NO_BOUND = Finding(
    "no-bound",
    "unreliable",
    "The logs hardly show what the target does, and what it earns there need not be like any "
    "logged reward, so they set no bound on its value.",
)


class Choice(NamedTuple):
    """The first candidate that no test rejects, those that assume less, and those rejected."""

    chosen: Candidate
    weaker: Sequence[Candidate]
    rejected: Sequence[tuple[Candidate, Test]]
    evidence: Evidence
    census: Census

    @property
    def blends(self) -> bool:
        return self.chosen.tags.fixed_dynamics and bool(self.weaker) and self.evidence.approximate


def select(
    candidates: Sequence[Candidate],
    memories: Mapping[int, Estimate],
    screening: Estimate,
    census: Census,
    remarks: Sequence[str] = (),
) -> Estimate:
    """The candidate that assumes most among those that pass, adjusted by each of the `RULES`.

    `remarks` say what other tests found. They only join the explanation.
    """
    # On one step all assume the same.
    order = (lambda it: it.generality) if census.horizon > 1 else (lambda it: 0)
    left = [most_precise([*peers]) for _, peers in groupby(sorted(candidates, key=order), order)]
    evidence = Evidence(memories, screening, any(it.estimate.approximate for it in left))
    drift, rejected = dict(left[0].estimate.diagnostics).get(DRIFT), []
    while len(left) > 1:
        tests = (test(left[0], left[1:], evidence) for test in TESTS)
        if not (failed := next((it for it in tests if it.rejected), None)):
            break
        rejected.append((left.pop(0), failed))
    choice = Choice(left[0], left[1:], rejected, evidence, census)
    estimate = choice.chosen.estimate
    for rule in RULES:
        estimate = rule(estimate, choice)
    figures = dict(estimate.diagnostics) | ({} if drift is None else {DRIFT: drift})
    figures |= dict(screening.diagnostics)
    if memories:
        figures["z of memory"] = max(abs(z_score(memory)) for memory in memories.values())
    return replace(
        estimate,
        choice=_explain(choice, remarks),
        assumes=choice.chosen.tags,
        diagnostics=tuple(figures.items()),
    )


def most_precise(peers: Sequence[Candidate]) -> Candidate:
    """Of those that assume the same, the first, unless another is clearly narrower.

    It covers any other that disagrees with it.
    """
    best = min(
        peers, key=lambda it: width(it.estimate) * (CLEARLY_NARROWER if it is peers[0] else 1)
    )
    apart = [it.estimate for it in peers if it is not best]
    apart = [it for it in apart if differ(best.estimate, it, DOUBT)]
    return best._replace(estimate=covering(best.estimate, *apart))


def covering(estimate: Estimate, *others: Estimate) -> Estimate:
    """With an interval that also covers the others' sampling error."""
    rivals = (replace(other, allowance=0.0, event_sizes=(0.0, 0.0), rivals=()) for other in others)
    return replace(estimate, rivals=(*estimate.rivals, *rivals))


def cover_a_dissenter(estimate: Estimate, choice: Choice) -> Estimate:
    """A gap too small to reject an assumption may still be its bias."""
    others = (it.estimate for it in choice.weaker)
    return covering(estimate, *[it for it in others if differ(estimate, it, DOUBT)][:1])


def cover_what_costs_little(estimate: Estimate, choice: Choice) -> Estimate:
    """A test passes where a violation is small, yet small is enough to break a narrow interval.

    So it covers the candidates that assume less, as far as they are nearly as precise.
    """
    noise, size = _noise(estimate), estimate.effective_size or 0

    def near(other: Estimate) -> bool:
        # Weights on few episodes may look precise, as the rare large one has not been drawn.
        few = _worth_less(other, size / FEWER)
        return _noise(other) <= NEARLY_AS_PRECISE * noise and not few

    return covering(estimate, *takewhile(near, (it.estimate for it in choice.weaker)))


def cover_for_hidden_state(estimate: Estimate, choice: Choice) -> Estimate:
    """Once the Markov assumption has failed, a longer look back may be too short as well.

    Where state is plainly hidden, or may be and wdr cannot tell, it covers all candidates up to the
    first that is uninformed. So it does where past actions predict the errors and the logger saw
    more than the observation, since they may then stand for what it saw.
    """
    failed = any(test.assumption in ("markov", "agreement") for _, test in choice.rejected)
    weakest = (choice.chosen, *choice.weaker)[-1]
    unchecked = choice.evidence.suspected_bias(choice.chosen) and not weakest.informed
    found = choice.evidence.screening.found
    swayed = found(WIDER_LOGGER.code) and choice.evidence.carry_over(choice.chosen)
    if not (unchecked or swayed or found(HIDDEN_STATE.code)):
        return covering(estimate, *(it.estimate for it in choice.weaker[:1] if failed))
    covered = [choice.chosen]
    for candidate in choice.weaker:
        covered += [candidate] * covered[-1].informed
    estimate, last = covering(estimate, *(it.estimate for it in covered)), covered[-1]
    return estimate.doubted(HIDDEN_STATE) if last.tags.markov or not last.informed else estimate


def cover_a_tolerated_memory(estimate: Estimate, choice: Choice) -> Estimate:
    """A bias that is clear, but too small to give up the candidate for, is still a bias."""
    bias = choice.evidence.suspected_bias(choice.chosen)
    return covering(estimate, replace(estimate, value=estimate.value + bias)) if bias else estimate


def cover_a_carry_over(estimate: Estimate, choice: Choice) -> Estimate:
    """Lasting effects of actions show in the actions alone before they show in their ratios."""
    if not (effect := choice.evidence.carry_over(choice.chosen)):
        return estimate
    value, influence = estimate.value + effect.value, estimate.influence + effect.influence
    return covering(estimate, replace(estimate, value=value, influence=influence))


def cover_the_next_on_features(estimate: Estimate, choice: Choice) -> Estimate:
    """An influence function leaves out what the features miss."""
    both = choice.chosen, *choice.weaker[:1]
    return covering(estimate, *(it.estimate for it in both if choice.evidence.approximate))


def cover_for_few_episodes(estimate: Estimate, choice: Choice) -> Estimate:
    """Weights that rest on few episodes understate their own spread."""
    few = _worth_less(estimate, min(ENOUGH_EFFECTIVE, choice.census.n_episodes / 4))
    if choice.chosen.tags.fixed_dynamics or not few:
        return estimate
    return covering(estimate, estimate.uncorrected(), *(it.estimate for it in choice.weaker[:1]))


def blend_on_features(estimate: Estimate, choice: Choice) -> Estimate:
    """The mean by precision of a pooled choice and the next, whose errors partly cancel."""
    if not choice.blends:
        return estimate
    second = choice.weaker[0].estimate
    variances = np.var(estimate.influence), np.var(second.influence)
    share = variances[0] / sum(variances) if sum(variances) else 0.0
    return replace(
        estimate,
        value=estimate.value + share * (second.value - estimate.value),
        influence=estimate.influence + share * (second.influence - estimate.influence),
        findings=second.findings,
    )


def keep_what_pooling_lacked(estimate: Estimate, choice: Choice) -> Estimate:
    """A candidate that was rejected for its support knows of places that the logs do not show."""
    return _lacking(estimate, [it for it, test in choice.rejected if test.assumption == "support"])


def keep_what_ratios_lacked(estimate: Estimate, choice: Choice) -> Estimate:
    """Features fill in actions that were never logged; only action ratios notice the gap."""
    lacking = [it for it in choice.weaker[:1] if choice.blends and it.estimate.unsupported]
    return _lacking(estimate, lacking)


def keep_possible(estimate: Estimate, choice: Choice) -> Estimate:
    return replace(estimate, value=float(np.clip(estimate.value, *choice.census.possible)))


def unbound_without_support(estimate: Estimate, choice: Choice) -> Estimate:
    return unbounded_if_unseen(estimate, choice.census)


def unbound_if_fitted_to_logs(estimate: Estimate, choice: Choice) -> Estimate:
    if not choice.evidence.screening.found(OVERFIT.code):
        return estimate
    return replace(estimate, allowance=math.inf, findings=(OVERFIT, *estimate.findings))


RULES = (
    cover_a_dissenter,
    cover_what_costs_little,
    cover_a_tolerated_memory,
    cover_the_next_on_features,
    cover_for_few_episodes,
    blend_on_features,
    cover_a_carry_over,
    cover_for_hidden_state,
    keep_what_pooling_lacked,
    keep_what_ratios_lacked,
    keep_possible,
    unbound_without_support,
    unbound_if_fitted_to_logs,
)


def unbounded_if_unseen(estimate: Estimate, census: Census) -> Estimate:
    """The estimate, with no bound at all where the logs hardly show what the target does."""
    few = _worth_less(estimate, min(FEWEST_EFFECTIVE, census.n_episodes / 10))
    if few or estimate.unsupported > MOSTLY_UNSEEN:
        return replace(estimate, allowance=math.inf, findings=(NO_BOUND, *estimate.findings))
    return estimate


def _noise(estimate: Estimate) -> float:
    """The width of its sampling error alone, as the logs show it."""
    return width(replace(estimate, allowance=0.0, inflation=1.0, rivals=()))


def _lacking(estimate: Estimate, candidates: Sequence[Candidate]) -> Estimate:
    others = [it.estimate for it in candidates]
    unsupported = max(it.unsupported for it in (estimate, *others))
    return replace(estimate, unsupported=unsupported, rivals=(*estimate.rivals, *others))


def _worth_less(estimate: Estimate, episodes: float) -> bool:
    return estimate.effective_size is not None and estimate.effective_size < episodes


def _explain(choice: Choice, remarks: Sequence[str]) -> str:
    name = choice.chosen.name
    if choice.blends:
        name = f"a blend of {name} and {choice.weaker[0].name}"
    if choice.chosen.estimate.found("drift"):
        return f"Chose {name}, though its assumptions are broken, since no other can run."
    first = choice.rejected[0][0] if choice.rejected else choice.chosen
    pools = first.tags.fixed_dynamics or choice.census.horizon == 1
    why = [] if pools else ["the steps cannot be pooled with this target or learner"]
    for reason in dict.fromkeys(test.reason for _, test in choice.rejected):
        names = [it.name for it, test in choice.rejected if test.reason == reason]
        why.append(f"not {', '.join(names)}: {reason}")
    hidden = choice.evidence.screening.found(HIDDEN_STATE.code)
    suspected = choice.weaker and (hidden or choice.evidence.suspected_bias(choice.chosen))
    if suspected or choice.evidence.carry_over(choice.chosen):
        why.append("the past predicts its errors, and the interval allows for that")
    elif hidden and choice.chosen.tags.markov:
        why.append("the past predicts its errors, but no candidate that assumes less can run")
    if choice.evidence.screening.found(OVERFIT.code):
        why.append("the policy was fitted to these logs")
    why += remarks
    return f"Chose {name}; {'; '.join(why) or 'no test found its assumptions broken'}."
