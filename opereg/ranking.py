"""An order of policies that does not reward noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtri

from opereg.arrays import Array
from opereg.report import Report, Result


def rank(reports: Mapping[str, Report], beats: Callable[[str, str], bool]) -> list[str]:
    """Best first by `merits`, except that none comes after a policy that it is shown to beat."""
    results = [report[report.estimator] for report in reports.values()]
    level = next(iter(reports.values())).level
    names = list(reports)
    left, order = [names[i] for i in np.argsort(-merits(results, level), kind="stable")], []
    while left:
        order.append(next(a for a in left if not any(beats(b, a) for b in left)))
        left.remove(order[-1])
    return order


def merits(results: list[Result], level: float) -> Array:
    """Each result's `cautious_values`, by the whole width of its interval; -inf with no value."""
    values, stderrs, widths = np.array(
        [(it.value, it.stderr, it.interval[1] - it.interval[0]) for it in results]
    ).T
    known, found = np.isfinite(values + stderrs), np.full(len(results), -np.inf)
    bounded = known & np.isfinite(widths) & [it.verdict != "unreliable" for it in results]
    if known.sum() < 2:
        return np.where(known, values, found)
    spreads = np.maximum(widths / (2 * ndtri((1 + level) / 2)), stderrs)
    # An estimate with no bound still says something. It counts as being as far off as the
    # candidates are apart, and as no surer than any that has a bound.
    doubt = max(values[known].std(ddof=1), spreads[bounded].max(initial=0))
    spreads = np.where(bounded, spreads, np.hypot(stderrs, doubt))
    found[known] = cautious_values(values[known], spreads[known])
    return found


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
