"""An order of policies that does not reward noise."""

import math
from collections.abc import Callable, Mapping, Set

import numpy as np
from scipy.special import ndtri

from opereg.base.arrays import Array
from opereg.report.report import Report, Result

VAGUE = 2.0
"""An interval is vague if it is this many times as wide as sampling error alone would make it."""


def rank(
    reports: Mapping[str, Report], beats: Callable[[str, str], bool], proven: Set[str]
) -> list[str]:
    """Best first, by `cautious_values`. None comes after a policy that it is shown to beat.

    First place is a choice, so all doubt counts against it. Below it only sampling error does:
    allowances are worst cases, and would bury estimates that mostly are in the right order. But
    an unreliable or vague estimate waits for the policies that are `proven` to be good.
    """
    results = {name: report[report.estimator] for name, report in reports.items()}
    known = {name: it for name, it in results.items() if math.isfinite(it.value + it.stderr)}
    order: list[str] = []
    if known:
        values, stderrs = np.array([(it.value, it.stderr) for it in known.values()]).T
        z = float(ndtri((1 + next(iter(reports.values())).level) / 2))
        vague = {name for name, it in known.items() if _vague(it, z)} - proven
        for spreads, places in (_doubts(list(known.values()), z), 1), (stderrs, len(known) - 1):
            merits = dict(zip(known, cautious_values(values, spreads), strict=True))
            for _ in range(places):
                left = [name for name in known if name not in order]
                ready = [name for name in left if not any(beats(it, name) for it in left)] or left
                if not proven.isdisjoint(left):
                    ready = [name for name in ready if name not in vague] or ready
                order.append(max(ready, key=merits.__getitem__))
    return order + [name for name in results if name not in known]


def _vague(result: Result, z: float) -> bool:
    low, high = result.interval
    return result.verdict == "unreliable" or high - low > VAGUE * 2 * z * result.stderr


def _doubts(results: list[Result], z: float) -> Array:
    """The standard deviation that each interval's whole width stands for."""
    values, stderrs, widths = np.array(
        [(it.value, it.stderr, it.interval[1] - it.interval[0]) for it in results]
    ).T
    bounded = np.isfinite(widths) & [it.verdict != "unreliable" for it in results]
    spreads = np.maximum(widths / (2 * z), stderrs)
    # An estimate with no bound still says something. It counts as being as far off as the
    # candidates are apart, and as no surer than any that has a bound.
    apart = values.std(ddof=1) if len(values) > 1 else 0.0
    return np.where(bounded, spreads, np.hypot(stderrs, spreads[bounded].max(initial=apart)))


def cautious_values(values: Array, spreads: Array) -> Array:
    """Empirical Bayes: each posterior mean less one posterior sd, and never above the estimate.

    With values ~ N(truth, spreads^2) and truth ~ N(m, tau^2) fitted by maximum likelihood, that is
    m + w (value - m) - sqrt(w) spread, where w = tau^2 / (tau^2 + spread^2). All are (K,).
    """
    scale = np.ptp(values)
    if scale == 0:
        return values - spreads
    # At tau = 0 all would tie, so it is at least the smallest spread.
    least = max(spreads.min(), 1e-4 * scale)
    taus = np.geomspace(least, max(scale, least), 100)[:, None]
    variances = taus**2 + spreads**2
    centres = (values / variances).sum(axis=1) / (1 / variances).sum(axis=1)
    best = (np.log(variances) + (values - centres[:, None]) ** 2 / variances).sum(axis=1).argmin()
    kept, centre = taus[best] ** 2 / variances[best], centres[best]
    return np.minimum(values, centre + kept * (values - centre) - np.sqrt(kept) * spreads)
