"""What running the target in a model gives."""

import math
from dataclasses import dataclass

from opereg.plugin import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Rollouts:
    """The prediction of roles `simulated_q` and `rough_q`. The last three are NaN if unmeasured.

    Attributes:
        scores: for each episode a number, whose mean is the value. A prediction has them (N,), at
            the episodes' first rows.
        model: what kind of model it is.
        model_error: the standard deviation of the model's error, past sampling error.
        doubtful, outside: the discounted shares of the target's visits that are too unusual for
            the model to be trusted, and that lie wholly outside the logs.
        where: at which steps those are, and what sets them apart.
        at_stake: how far they could move the value.
        drifts: whether its errors show that rewards or dynamics change with the step.
        persistent: whether they last through an episode, as if a state were hidden.
        correction: what the held-out logged steps add to the model's own value.
        error: the model's worst held-out error, as a share of a step's usual change.
        own_gap: how far it misses the logs' own return.
    """

    scores: Array
    model: str
    model_error: float
    doubtful: float
    outside: float
    where: str
    at_stake: float
    drifts: bool
    persistent: bool
    correction: float = math.nan
    error: float = math.nan
    own_gap: float = math.nan
