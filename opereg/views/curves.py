"""A report's curves. None has more than a few hundred points, whatever the size of the logs."""

from __future__ import annotations

import math

import numpy as np

from opereg.base.arrays import Array
from opereg.report.report import Report
from opereg.stats.diagnostics import ENOUGH_EFFECTIVE
from opereg.views.shapes import SERIES, Absent, Axis, Band, Chart, Curves, Line, Rule

POINTS, BINS = 200, 30
LIGHTEST = -4
"""The power of ten under which weights share the first bar."""
NO_WEIGHTS = "No estimator in this report weighs episodes, so there is nothing to show."


def effective_size(report: Report) -> Chart:
    title = "How much evidence is left at each step"
    sized = [(name, it.sizes_by_step) for name, it in report.estimates.items() if it.sizes_by_step]
    if not sized:
        return Absent(title, NO_WEIGHTS)
    sharing: dict[tuple[float, ...], list[str]] = {}
    for name, sizes in sized:
        sharing.setdefault(sizes, []).append(name)
    lines = []
    for (sizes, names), tone in zip(sharing.items(), SERIES, strict=False):
        steps = _spaced(len(sizes))
        least = np.minimum.reduceat(np.nan_to_num(sizes), steps)
        lines.append(Line(", ".join(names), steps, np.log10(least.clip(1)), tone))
    name, sizes = sized[0]
    caption = (
        "Logged episodes count for less the further they stray from what the policy would do. "
        f"For {name}, the {report.n_episodes:,} episodes count as {min(sizes):,.0f} at the "
        f"thinnest step, number {np.argmin(sizes):,}."
    )
    if round(max(sizes)) > report.n_episodes:
        caption += " The count can exceed the episodes, since its steps share evidence."
    if len(sharing) > len(lines):
        caption += f" Only the first {len(lines)} different curves are drawn."
    enough = min(ENOUGH_EFFECTIVE, report.n_episodes / 2)
    rule = Rule(f"thin below {enough:g}", math.log10(enough), upright=False)
    x = Axis.around("Step of the episode", np.hstack([1, *(line.x for line in lines)]), 0, 1)
    y = Axis.of_powers("Effective sample size", np.hstack([0, rule.at, *(it.y for it in lines)]))
    return Curves(title, caption, x, y, lines, rules=[rule])


def weights(report: Report) -> Chart:
    title = "Which episodes the answer leans on"
    masses = ((name, it.estimate.mass) for name, it in report.estimates.items())
    name, mass = next(((name, it) for name, it in masses if it is not None), ("", None))
    if mass is None:
        return Absent(title, NO_WEIGHTS)
    if not np.isfinite(mass).all():
        return Absent(title, f"The weights of {name} are too large to compute.")
    if not mass.any():
        return Absent(title, f"No episode carries any weight in {name}.")
    mass = mass / mass.max()
    powers = np.log10((mass / mass.mean()).clip(10.0**LIGHTEST))
    x = Axis.of_powers("Weight, against the average episode's", powers.round(9), "\u00d7")
    edges = np.linspace(x.low, x.high, BINS + 1)
    episodes = np.histogram(powers, edges)[0] / len(mass)
    carried = np.histogram(powers, edges, weights=mass)[0] / mass.sum()
    top = max(len(mass) // 100, 1)
    heaviest = f"{top:,} episodes carry" if top > 1 else "episode carries"
    caption = (
        "An episode weighs more the longer it lasts and the more it looks like the policy's own. "
        f"In {name}, the heaviest {heaviest} {np.sort(mass)[-top:].sum() / mass.sum():.1%} of the "
        f"weight, where an even share is {top / len(mass):.1%}."
    )
    if light := np.count_nonzero(powers <= LIGHTEST):
        caption += f" The first bar includes {light:,} with next to none."
    stairs = _stairs(edges)
    bars = Band("share of the episodes", stairs, 0 * stairs, episodes.repeat(2), 0.45)
    line = Line("share of the weight", stairs, carried.repeat(2), "second")
    y = Axis.of_shares("Share", min(1.15 * max(episodes.max(), carried.max()), 1))
    return Curves(title, caption, x, y, [line], [bars])


def returns(report: Report) -> Chart:
    title, risk = "How single episodes could turn out", report.risk
    if risk is None:
        return Absent(title, _why_not(report, "risk"))
    if not risk.known:
        return Absent(title, "The logs show too few episodes like the policy's own to draw this.")
    thresholds = [Rule(f"threshold {at:g}", at) for at in risk.options.thresholds]
    grid, kept, (low, high) = risk.grid, _spaced(len(risk.grid)), risk.band
    x = Axis.around("Return of an episode", [*grid, *risk.options.thresholds])
    stairs = _stairs(np.concatenate([[x.low], grid[kept], [x.high]]))
    # A stair that stands for several takes the widest limits of any.
    limits = low[kept].repeat(2), np.maximum.reduceat(high, kept).repeat(2)
    band = Band(f"{risk.level * 100:g}% band", stairs[2:], *limits)
    line = Line("estimate", stairs, np.append(0, risk.cdf[kept]).repeat(2))
    caption = (
        "An average hides bad episodes. Above each return, the curve gives the probability that an "
        "episode earns that much or less."
    )
    y = Axis.of_shares("Chance of that return or less", 1)
    return Curves(title, caption, x, y, [line], [band], thresholds)


def sensitivity(report: Report) -> Chart:
    title, found = "What if the logs miss something", report.sensitivity
    if found is None:
        return Absent(title, _why_not(report, "sensitivity"))
    ends = np.transpose(found.intervals)
    if np.isnan([*ends, found.lower, found.upper]).any():
        return Absent(title, "There is no estimate to put bounds on.")
    if len(found.factors) == 1:
        return Absent(title, "No factor above 1 was asked for.")
    at = np.log(found.factors)
    bands = [
        Band("with sampling error", at, ends[0], ends[1], 0.15),
        Band("bounds on the value", at, np.array(found.lower), np.array(found.upper), 0.4),
    ]
    rules = []
    for flip, tone in zip(found.flips, ("muted", "third"), strict=False):
        rules.append(Rule(f"{flip.against} ({flip.reference:.4g})", flip.reference, False, tone))
        if flip.conclusion != "unclear" and math.isfinite(factor := flip.factor_with_error):
            label = f"\u201c{flip.conclusion} than {flip.against}\u201d is lost at {factor:.3g}"
            rules.append(Rule(label, math.log(factor), tone="second" if tone == "muted" else tone))
    caption = (
        "If the logged actions depended on something that was not logged, their true odds differ "
        "from the logged ones. The band shows how far that could move the value."
    )
    x = Axis.around("Factor by which the odds could be off", found.factors, 0)
    ticks = [(math.log(tick), label) for tick, label in x.ticks if tick > 0]
    x = Axis(x.title, math.log(x.low), math.log(x.high), ticks)
    references = [flip.reference for flip in found.flips]
    y = Axis.around("Expected return", [*ends.ravel(), *found.lower, *found.upper, *references])
    return Curves(title, caption, x, y, bands=bands, rules=rules)


def _why_not(report: Report, name: str) -> str:
    return report.skipped.get(
        name, f"This was not asked for. Give --{name}, or {name}=True in Python."
    )


def _spaced(count: int) -> Array:
    """Up to POINTS places among `count`, the first and the last included."""
    return np.linspace(0, count - 1, min(count, POINTS)).round().astype(int)


def _stairs(edges: Array) -> Array:
    """The x of a step function whose heights are each repeated twice."""
    return edges.repeat(2)[1:-1]
