"""What each estimate is worth to someone who must act on it. The highest is often the noisiest."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from opereg.base.arrays import Array
from opereg.report.report import Report, Result


def merit(report: Report) -> float:
    """Its value, with the sign that makes higher better."""
    return -report.value if report.minimize else report.value


def merits(reports: Mapping[str, Report]) -> dict[str, float]:
    """The `cautious_values` of the finite estimates, against which all of their doubt counts."""
    results = {name: report[report.estimator] for name, report in reports.items()}
    known = {name: it for name, it in results.items() if math.isfinite(it.value + it.stderr)}
    if not known:
        return {}
    z = float(ndtri((1 + next(iter(reports.values())).level) / 2))
    values = np.array([merit(reports[name]) for name in known])
    return dict(zip(known, cautious_values(values, _doubts([*known.values()], z)), strict=True))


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
