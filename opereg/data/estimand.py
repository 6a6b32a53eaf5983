"""What is estimated: E[sum over t < horizon of gamma^t r_t] under the target."""

from __future__ import annotations

import math
from numbers import Real
from typing import NamedTuple

from opereg.base.checks import check_share
from opereg.base.errors import InputError
from opereg.data.episodes import Episodes

LONGEST_HORIZON = 10_000_000


class Estimand(NamedTuple):
    """`origin` says where the horizon came from; a `provisional` one awaits `confirm_horizon`."""

    gamma: float
    horizon: float
    origin: str
    provisional: bool = False


def check_estimand(gamma: float, horizon: float | None) -> None:
    check_share("gamma", gamma)
    if horizon == math.inf:
        if gamma == 1:
            raise InputError("an infinite horizon needs a discount. Give gamma below 1.")
    elif horizon is not None and not (
        isinstance(horizon, Real) and 1 <= horizon <= LONGEST_HORIZON and horizon % 1 == 0
    ):
        raise InputError(
            f"horizon is {horizon!r}. Give a whole number from 1 to {LONGEST_HORIZON:,}, "
            "or inf with gamma below 1."
        )


def choose_estimand(logs: Episodes, gamma: float, horizon: float | None) -> Estimand:
    """Take the user's checked choice, or the horizon from the logs."""
    gamma = float(gamma)
    if logs.loose:
        if gamma == 1 or horizon not in (None, math.inf):
            raise InputError("loose transitions have no steps. Use horizon inf and gamma below 1.")
        return Estimand(gamma, math.inf, "loose transitions")
    if horizon is not None:
        return Estimand(gamma, horizon if horizon == math.inf else int(horizon), "given")
    if logs.time_limit is not None:
        return Estimand(gamma, int(logs.time_limit), "the logs' time limit")
    # A cut that other episodes outlast is no time limit, so only the longest episodes can tell.
    longest = int(logs.lengths.max())
    ends = logs.terminated[logs.lengths == longest]
    if not ends.all():
        return Estimand(gamma, longest, "the longest truncated episode")
    # Many episodes that all end at one step show a limit of the process itself.
    shared = len(ends) >= min(0.2 * len(logs), 20) and len(ends) > 1
    return Estimand(gamma, longest, "the longest episode", provisional=not shared)
