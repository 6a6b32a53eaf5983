"""Rollouts in a fitted model, for a target that goes its own way in a deterministic process."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, InputError, Nuisances, Sample
from opereg.contracts import Consumer
from opereg.results.inference import interval
from opereg.score import mean_score
from opereg_plugins.estimators.evidence import differ

MODELLED = (
    "The value comes from running the target in a model fitted to the logs. Held-out episodes "
    "bear the model out, but only where the logs go."
)
ROUGH = "The model does not predict held-out episodes exactly, so its value is only a guess."
STEADIED = "That gives the interval; the value in it is from rollouts in a fitted, noisy model."
AT_ODDS = (
    "Rollouts in a fitted model disagree with the weighted estimate. The interval covers both."
)
APART = 1.3
CLEARLY = 0.99
SHARPER = 2.0
"""How many times narrower a rough simulation's own interval must be, for its value to be used."""


@dataclass(frozen=True)
class Simulated:
    """mean of sum_t g^t r_t over episodes simulated from the logged initial states.

    Needs fixed, smooth dynamics that are all but deterministic, which its learner tests, and no
    propensities. The interval allows for the gap between two models, and for whatever could be
    earned after a simulated episode leaves the logged states and actions.
    With `rough`, it also runs in a noisy model, whose value is a guess without an interval.
    """

    rough: bool = False

    markov = streams = True

    def needs(self, sample: Sample) -> Sequence[str]:
        return ("rough_q" if self.rough else "simulated_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        rollouts = nuisances[self.needs(sample)[0]]
        return replace(
            mean_score(sample, rollouts.scores),
            bias=rollouts.gap,
            allowance=math.inf if self.rough else rollouts.at_stake,
            unsupported=rollouts.unseen,
            notes=(ROUGH if self.rough else MODELLED,),
            diagnostics=(("held-out model error", rollouts.error),),
        )


def usable_simulation(check: Callable[[Consumer], object]) -> Simulated | None:
    """The better of the two kinds that can run."""
    for estimator in Simulated(), Simulated(rough=True):
        with suppress(InputError):
            check(estimator)
            return estimator
    return None


def steadied(weighed: Estimate, guess: Estimate) -> Estimate:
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


def goes_its_own_way(sample: Sample) -> bool:
    """Whether the target agrees far less with the logged actions than with its own draws.

    Continuous actions always differ enough for their ratios to multiply out of bounds.
    """
    if not sample.discrete:
        return True
    table, rows = sample.target.table, sample.target.rows[: sample.n_steps]
    own = np.einsum("sa,sa->s", table, table)[rows]
    return own.mean() > APART * table[rows, sample.actions].mean()
