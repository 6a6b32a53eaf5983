"""A report's curves. None has more than a few hundred points, whatever the size of the logs."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from opereg.base.arrays import Array
from opereg.report.comparison import Comparison
from opereg.report.report import Report
from opereg.stats.diagnostics import ENOUGH_EFFECTIVE
from opereg.views.charts import COLOURS, Chart, limits, number, rule, set_axis

POINTS, BINS = 200, 30
SERIES = ("main", "second", "third", "fourth")
LIGHTEST = -4
"""The power of ten under which weights share the first bar."""
NO_WEIGHTS = "No estimator in this report weighs episodes, so there is nothing to show."


def effective_size(report: Report) -> Chart:
    title = "How much evidence is left at each step"
    sized = [(name, it.sizes_by_step) for name, it in report.estimates.items() if it.sizes_by_step]
    if not sized:
        return Chart(title, NO_WEIGHTS)
    sharing: dict[tuple[float, ...], list[str]] = {}
    for name, sizes in sized:
        sharing.setdefault(sizes, []).append(name)
    name, sizes = sized[0]
    caption = (
        "Logged episodes count for less the more they differ from what the policy would do. "
        f"For {name}, the {report.n_episodes:,} episodes count as {min(sizes):,.0f} at step "
        f"{np.argmin(sizes):,}, where the effective sample size is smallest."
    )
    if round(max(sizes)) > report.n_episodes:
        caption += " The count can exceed the episodes, since its steps share evidence."
    if len(sharing) > len(SERIES):
        caption += f" Only the first {len(SERIES)} different curves are drawn."

    def draw(ax: Axes) -> list[Artist]:
        lines = []
        for (sizes, names), tone in zip(sharing.items(), SERIES, strict=False):
            steps = _spaced(len(sizes))
            least = np.minimum.reduceat(np.nan_to_num(sizes), steps).clip(1)
            form = "o" if len(steps) == 1 else "-"
            lines += ax.plot(
                steps, least, form, label=", ".join(names), c=COLOURS[tone], clip_on=False
            )
        enough = min(ENOUGH_EFFECTIVE, report.n_episodes / 2)
        last, most = np.max([(1, enough), ax.dataLim.max], axis=0)
        set_axis(ax.xaxis, "Step of the episode", (0, last), integer=True)
        top = 10 ** math.ceil(math.log10(max(most, 2)))
        set_axis(ax.yaxis, "Effective sample size", (min(enough, 1) / 1.2, top * 1.2), log=True)
        return [*lines, rule(ax.axhline, enough, f"too few below {enough:g}")]

    return Chart(title, caption, draw)


def weights(report: Report) -> Chart:
    title = "Which episodes the answer leans on"
    masses = ((name, it.estimate.mass) for name, it in report.estimates.items())
    name, mass = next(((name, it) for name, it in masses if it is not None), ("", None))
    if mass is None:
        return Chart(title, NO_WEIGHTS)
    if not np.isfinite(mass).all():
        return Chart(title, f"The weights of {name} are too large to compute.")
    if not mass.any():
        return Chart(title, f"No episode carries any weight in {name}.")
    mass = mass / mass.max()
    powers = np.log10((mass / mass.mean()).clip(10.0**LIGHTEST)).round(9)
    top = max(len(mass) // 100, 1)
    heaviest = f"{top:,} episodes carry" if top > 1 else "episode carries"
    caption = (
        "An episode weighs more the longer it lasts and the more it looks like the policy's own. "
        f"In {name}, the heaviest {heaviest} {np.sort(mass)[-top:].sum() / mass.sum():.1%} of the "
        f"weight, where an even share is {top / len(mass):.1%}."
    )
    if light := np.count_nonzero(powers <= LIGHTEST):
        caption += f" The first bar includes {light:,} with next to none."

    def draw(ax: Axes) -> list[Artist]:
        edges = np.linspace(*limits([np.floor(powers.min()), np.ceil(powers.max())]), BINS + 1)
        episodes = np.histogram(powers, edges)[0] / len(mass)
        carried = np.histogram(powers, edges, weights=mass)[0] / mass.sum()
        x, unit = _stairs(10**edges), "Weight, against the average episode's"
        set_axis(ax.xaxis, unit, (x[0], x[-1]), lambda at: f"{number(at)}\u00d7", log=True)
        set_axis(ax.yaxis, "Share", (0, min(1.15 * max(*episodes, *carried), 1)), "{:.0%}".format)
        line = ax.plot(x, carried.repeat(2), label="share of the weight", color=COLOURS["second"])
        return [*line, _band(ax, "share of the episodes", x, 0 * x, episodes.repeat(2), 0.45)]

    return Chart(title, caption, draw)


def returns(report: Report) -> Chart:
    title, risk = "How single episodes could turn out", report.risk
    if risk is None:
        return Chart(title, _why_not(report, "risk"))
    if not risk.known:
        return Chart(title, "The logs show too few episodes like the policy's own to draw this.")
    caption = (
        "An average hides bad episodes. Above each return, the curve gives the probability that an "
        "episode earns that much or less."
    )

    def draw(ax: Axes) -> list[Artist]:
        kept, (low, high), asked = _spaced(len(risk.grid)), risk.band, risk.options.thresholds
        left, right = limits([*risk.grid, *asked])
        set_axis(ax.xaxis, "Return of an episode", (left, right))
        set_axis(ax.yaxis, "Probability of that return or less", (0, 1), "{:.0%}".format)
        x, cdf = _stairs(np.hstack([left, risk.grid[kept], right])), np.append(0, risk.cdf[kept])
        # A step that stands for several takes the widest limits of any.
        band = low[kept].repeat(2), np.maximum.reduceat(high, kept).repeat(2)
        return [
            *ax.plot(x, cdf.repeat(2), label="estimate", color=COLOURS["main"], clip_on=False),
            _band(ax, f"{risk.level * 100:g}% band", x[2:], *band, 0.2),
            *(rule(ax.axvline, at, f"threshold {at:g}") for at in asked),
        ]

    return Chart(title, caption, draw)


def by_step(result: Report | Comparison) -> Chart:
    if isinstance(result, Report):
        every = {result.policy: result}
    else:
        every = {name: result[name] for name in result.ranking}
    title, first = "The value so far, step by step", next(iter(every.values()))
    if first.by_step is None:
        return Chart(title, "This was not asked for. Give --by-step, or by_step=True in Python.")
    reports = dict([*every.items()][: len(SERIES)])
    caption = (
        "Where the reward is an event that ends the episode, this is the risk curve. Each band "
        f"holds at all its steps at once, with {first.level * 100:g}% confidence."
    )
    if len(reports) < len(every):
        caption += f" Only the best {len(SERIES)} policies are drawn."
    if any(it.verdict == "unreliable" for each in reports.values() for it in each.by_step.points):
        caption += " Unreliable estimates are left out."

    def draw(ax: Axes) -> list[Artist]:
        steps = np.array([0, *(it.steps for it in first.by_step.points)])
        logged = np.array([0, *(it.logged_return for it in first.by_step.points)], float)
        curves = {name: _so_far(report) for name, report in reports.items()}
        set_axis(ax.xaxis, "Steps", (0, steps[-1]), integer=True)
        set_axis(ax.yaxis, "Expected return so far", limits(np.vstack([*curves.values(), logged])))
        keys = []
        for (name, (values, low, high)), tone in zip(curves.items(), SERIES, strict=False):
            keys += ax.plot(steps, values, ".-", label=name, color=COLOURS[tone], clip_on=False)
            kept = np.isfinite(values)
            _band(ax, name, steps[kept], low[kept], high[kept], 0.15, tone)
        own = ax.plot(steps, logged, "--", label="the logging policy", color=COLOURS["muted"])
        return [*keys, *own]

    return Chart(title, caption, draw)


def _so_far(report: Report) -> Array:
    """(3, points + 1) the value and its band, from 0 steps on."""
    rows = (
        [math.nan] * 3 if it.verdict == "unreliable" else [it.value, *it.band]
        for it in report.by_step.points
    )
    return np.transpose([[0.0] * 3, *rows])


def sensitivity(report: Report) -> Chart:
    title, found = "What if the logs miss something", report.sensitivity
    if found is None:
        return Chart(title, _why_not(report, "sensitivity"))
    ends = np.transpose(found.intervals)
    if np.isnan([*ends, found.lower, found.upper]).any():
        return Chart(title, "There is no estimate to put bounds on.")
    if len(found.factors) == 1:
        return Chart(title, "No factor above 1 was asked for.")
    caption = (
        "If the logged actions depended on something that was not logged, their true odds differ "
        "from the logged ones. The band shows how far that could move the value."
    )

    def draw(ax: Axes) -> list[Artist]:
        x, references = np.array(found.factors), [flip.reference for flip in found.flips]
        set_axis(ax.xaxis, "Factor by which the odds could be off", (x[0], x[-1]), log=True)
        shown = limits([*ends.ravel(), *found.lower, *found.upper, *references])
        set_axis(ax.yaxis, "Expected return", shown)
        keys = [
            _band(ax, "with sampling error", x, ends[0], ends[1], 0.15),
            _band(ax, "bounds on the value", x, found.lower, found.upper, 0.4),
        ]
        for flip, tone in zip(found.flips, ("muted", "third"), strict=False):
            label = f"{flip.against} ({flip.reference:.4g})"
            keys.append(rule(ax.axhline, flip.reference, label, tone))
            if flip.conclusion != "unclear" and math.isfinite(at := flip.factor_with_error):
                label = f"\u201c{flip.conclusion} than {flip.against}\u201d is lost at {at:.3g}"
                keys.append(rule(ax.axvline, at, label, "second" if tone == "muted" else tone))
        return keys

    return Chart(title, caption, draw)


def _band(
    ax: Axes,
    label: str,
    x: Array,
    low: ArrayLike,
    high: ArrayLike,
    alpha: float,
    tone: str = "main",
) -> Artist:
    outline = np.append(x, x[::-1]), np.append(high, np.flip(low)).clip(*ax.get_ylim())
    return ax.fill(*outline, label=label, facecolor=COLOURS[tone], alpha=alpha)[0]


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
