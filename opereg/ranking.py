"""An order of policies that does not reward noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtri

from opereg.arrays import Array
from opereg.report import Report, Result


def rank(reports: Mapping[str, Report], beats: Callable[[str, str], bool]) -> list[str]:
    """Best first, by `cautious_values`. None comes after a policy that it is shown to beat.

    First place is a choice, so all doubt counts against it. Below it only sampling error does:
    allowances are worst cases, and would bury estimates that mostly are in the right order.
    """
    results = {name: report[report.estimator] for name, report in reports.items()}
    known = {name: it for name, it in results.items() if math.isfinite(it.value + it.stderr)}
    order: list[str] = []
    if known:
        values, stderrs = np.array([(it.value, it.stderr) for it in known.values()]).T
        doubts = _doubts(list(known.values()), next(iter(reports.values())).level)
        for spreads, places in (doubts, 1), (stderrs, len(known) - 1):
            merits = dict(zip(known, cautious_values(values, spreads), strict=True))
            for _ in range(places):
                left = [name for name in known if name not in order]
                unbeaten = [name for name in left if not any(beats(it, name) for it in left)]
                order.append(max(unbeaten, key=merits.__getitem__))
    return order + [name for name in results if name not in known]


def _doubts(results: list[Result], level: float) -> Array:
    """The standard deviation that each interval's whole width stands for."""
    values, stderrs, widths = np.array(
        [(it.value, it.stderr, it.interval[1] - it.interval[0]) for it in results]
    ).T
    bounded = np.isfinite(widths) & [it.verdict != "unreliable" for it in results]
    spreads = np.maximum(widths / (2 * ndtri((1 + level) / 2)), stderrs)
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
