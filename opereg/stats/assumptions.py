"""What an interval rests on, in words."""

from __future__ import annotations

from opereg.contracts.estimate import Estimate
from opereg.contracts.tags import Tags
from opereg.data.census import Census


def assumptions(
    tags: Tags, estimate: Estimate, census: Census, logged: bool, on_policy: bool
) -> tuple[str, ...]:
    """Of an estimator with these tags.

    `logged` says that the propensities are known, and `on_policy` that the target is the logger.
    """
    weighs = logged and (tags.propensities or not tags.markov)
    dynamic = census.horizon > 1
    seen = "the observation" + " with a summary of the past" * tags.history
    state = f"an action shows in {seen} within {tags.lag} steps" * bool(tags.lag)
    censored = (census.n_cut or census.n_unobserved) and not census.loose
    stated = {
        "the logs are a fair sample of its episodes": on_policy,
        "the policy was not fitted to these logs": not on_policy,
        "the propensities are right": weighs and not on_policy,
        "the logging policy acted only on what is logged": not weighs or (tags.markov and dynamic),
        f"{state or f'{seen} holds the whole state'} (Markov)": tags.markov and dynamic,
        "rewards and dynamics are the same at every step": tags.fixed_dynamics and dynamic,
        "a slate's mean reward is a sum over its slots": tags.additive,
        "a smooth model holds where the target goes": tags.smooth_model,
        "the learners' features miss little": estimate.approximate,
        "episodes drop out only by what is logged": censored,
    }
    return tuple(assumption for assumption, holds in stated.items() if holds)
