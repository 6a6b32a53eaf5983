"""One self-contained page, for a reader who is no statistician: the answer, then the evidence."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple
from xml.etree.ElementTree import Element

from opereg.analyses.distribution import Risk
from opereg.base.files import atomic_path
from opereg.contracts.estimate import Verdict
from opereg.report.comparison import Comparison
from opereg.report.differences import PAIRED, Difference
from opereg.report.report import Report, Result
from opereg.views import comparisons as comparison_views
from opereg.views import curves, forests, svg, terminal
from opereg.views.charts import SCHEMES, Chart
from opereg.views.markup import serialise, tag

MEANINGS = {
    "reliable": "The numbers can be trusted as far as their intervals say.",
    "caution": "Weigh these doubts before you act on the numbers.",
    "unreliable": "Do not act on these numbers.",
}
CHARTED = ("risk", "sensitivity", "subgroups", "by-step")
"""The analyses that have a chart. Any other is shown as its lines."""
NOTHING_LOADS = "default-src 'none'; style-src 'unsafe-inline'"


class Content(NamedTuple):
    title: str
    parts: Sequence[Element]


def document(result: Report | Comparison, path: str | os.PathLike[str] | None) -> str:
    """The whole page, which is also written to `path` if there is one."""
    title, parts = _content(result)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=NOTHING_LOADS),
        tag("title", title),
        _style(),
    )
    body = tag("body.opereg", tag("main.sheet", *parts))
    text = f"<!DOCTYPE html>\n{serialise(tag('html', head, body, lang='en'))}\n"
    if path is not None:
        with atomic_path(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return text


def fragment(result: Report | Comparison) -> str:
    """The same for a notebook, whose MathJax must not read the dollar signs in names."""
    sheet = tag("div.sheet", *_content(result).parts)
    return serialise(tag("div.opereg.tex2jax_ignore.mathjax_ignore", _style(), sheet))


def _style() -> Element:
    rules = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    for side, scheme in enumerate(("LIGHT", "DARK")):
        rules = rules.replace(scheme, " ".join(f"--{k}: {it[side]};" for k, it in SCHEMES.items()))
    style = tag("style")
    style.text = rules + "".join(f".opereg .{k} {{ --tone: var(--{k}); }}\n" for k in SCHEMES)
    return style


def _content(result: Report | Comparison) -> Content:
    return _of_report(result) if isinstance(result, Report) else _of_comparison(result)


def _of_report(report: Report) -> Content:
    title = f"Evaluation of {report.policy}"
    paired = report.logged is not None and report.interval_method in PAIRED
    alone = Comparison({report.policy: report}) if paired else None
    if report.verdict == "unreliable":
        advice = f"The logs cannot tell what {report.policy} would earn.", ""
    elif alone:
        advice = _advice(alone)
    else:
        value = forests.in_words(report[report.estimator])[0]
        advice = f"{report.policy} would earn about {value}.", ""
    header = _header(title, advice, report, _verdict(report), _tiles(report, alone))
    basis = _basis(terminal.basis(report))
    values = _section(forests.estimates(report)), *_by_step(report, report)
    return Content(title, [header, *values, *_details(report), basis])


def _of_comparison(comparison: Comparison) -> Content:
    title = f"Comparison of {len(comparison)} {'policies' if len(comparison) > 1 else 'policy'}"
    name = comparison.leader
    role = "recommended" if comparison.recommended else "top-ranked"
    verdict = _verdict(comparison[name], f" for the {role} policy")
    parts = [
        _header(title, _advice(comparison), comparison.first, verdict),
        _section(forests.gains(comparison)),
        _section(forests.values(comparison)),
        *_by_step(comparison, comparison.first),
        tag("div.part", tag("p.kicker", f"A closer look at the {role} policy"), tag("h2", name)),
        *_details(comparison[name]),
        *_risks(comparison),
        _basis(comparison_views.facts(comparison)),
    ]
    return Content(title, parts)


def _by_step(result: Report | Comparison, first: Report) -> list[Element]:
    return [_section(curves.by_step(result))] if first.by_step else []


def _advice(comparison: Comparison) -> tuple[str, str]:
    """The recommendation as a headline, and the grounds for it."""
    if comparison.recommended is None:
        return comparison.recommendation, ""
    choice = f"Choose {comparison.recommended}"
    return choice, "It" + comparison.recommendation.removeprefix(f"{choice}: it")


def _header(title: str, advice: tuple[str, str], report: Report, *rest: Element) -> Element:
    discounted = ", with later ones discounted" if report.gamma < 1 else ""
    terms = (
        f"Estimated from {report.n_episodes:,} episodes of the logging policy, the one that made "
        "the logs. The policy under study is the target. What an episode earns, its return, is the "
        f"sum of its rewards{discounted}."
    )
    if report.minimize:
        terms += " Here a lower return is better, so a gain is a drop in the return."
    lines = tag("p.kicker", title), tag("h1", advice[0]), tag("p.lead", advice[1])
    return tag("header", *lines, *rest, tag("p.caption.terms", terms))


def _verdict(report: Report, subject: str = "") -> Element:
    verdict = report.verdict
    meaning = tag("p", tag("strong", f"Verdict{subject}: {verdict}."), f" {MEANINGS[verdict]}")
    return tag(f"div.verdict.{verdict}", meaning, _bullets(report.reasons))


def _tiles(report: Report, alone: Comparison | None) -> Element:
    def figures(result: Result | Difference) -> tuple[str, str]:
        value, interval = forests.in_words(result)
        if report.verdict == "unreliable":
            return "unknown", f"unreliable estimate: {value}" if math.isfinite(result.value) else ""
        return value, f"{report.level * 100:g}% interval: {interval}"

    rows = {"This policy would earn": figures(report[report.estimator])}
    if report.logged_return is not None:
        rows["The logging policy earned"] = f"{report.logged_return:.4g}", "on average"
    if alone:
        rows["Gain from switching"] = figures(alone.gain(report.policy))
    tiles = (
        tag("div.tile", tag("p.caption", label), tag("b", figure), tag("p.caption", below))
        for label, (figure, below) in rows.items()
    )
    return tag("div.tiles", *tiles)


def _details(report: Report) -> list[Element]:
    risk, bounds, groups = [], [], []
    if report.risk:
        risk = [_pairs(_outcomes(report.risk))]
        risk += _doubts(report.risk.verdict, report.risk.reasons)
    if found := report.sensitivity:
        doubt = "The estimate itself is unreliable, so these bounds are too."
        said = [doubt] if report.verdict == "unreliable" else found.conclusions()
        bounds = [_bullets([*said, f"Assumed: {found.assumption}"])]
    if report.subgroups:
        doubted = {label: it for label, it in report.subgroups.items() if it.verdict != "reliable"}
        doubts = _bullets(f"{label}: {it.reasons[0]}" for label, it in doubted.items())
        groups = [_section(forests.subgroups(report), doubts)]
    grid = tag(
        "div.pairs",
        _section(curves.effective_size(report)),
        _section(curves.weights(report)),
        _section(curves.returns(report), *risk),
        _section(curves.sensitivity(report), *bounds),
    )
    lines = {name: section.lines() for name, section in report.sections.items()}
    lines |= {name: [why] for name, why in report.skipped.items()}
    others = [
        tag("section", tag("h2", name.title()), _bullets(lines[name]))
        for name in lines
        if name not in CHARTED
    ]
    return [grid, *groups, *others]


def _outcomes(risk: Risk) -> Iterator[tuple[str, str]]:
    asked = risk.options
    for share in asked.quantiles:
        yield f"{share * 100:g}% of episodes earn at most", str(risk.quantile(share))
    yield f"The worst {asked.cvar * 100:g}% average", str(risk.cvar(asked.cvar))
    for threshold in asked.thresholds:
        probability, (low, high) = risk.chance_of_worse(threshold)
        value = f"{probability:.2%}" if risk.known else "unknown"
        side = "over" if risk.minimize else "under"
        yield f"Probability of {side} {threshold:g}", f"{value} ({low:.2%} to {high:.2%})"


def _risks(comparison: Comparison) -> list[Element]:
    """What the analyses found for every policy, since only one gets charts."""
    rows = {name: _risk_cells(comparison[name]) for name in comparison.ranking}
    others = (cells for name, cells in rows.items() if name != comparison.leader)
    columns = list(dict.fromkeys(title for cells in others for title in cells))
    lines = [
        tag("tr", tag("td", name), *(tag("td", cells.get(title, "-")) for title in columns))
        for name, cells in rows.items()
    ]
    table = tag("table", tag("tr", *(tag("th", title) for title in ["Policy", *columns])), *lines)
    title = tag("h2", "Bad episodes and hidden confounding, for every policy")
    caption = tag("p.caption", "Each row stands alone, with no allowance for trying many policies.")
    return [tag("section", title, caption, table)] if columns else []


def _risk_cells(report: Report) -> dict[str, str]:
    cells = {}
    if risk := report.risk:
        share = risk.options.cvar
        doubt = "" if risk.verdict == "reliable" else f", {risk.verdict}"
        cells[f"Its worst {share * 100:g}% of episodes average"] = f"{risk.cvar(share)}{doubt}"
    if found := report.sensitivity:
        for flip in found.flips:
            factor = min(flip.factor_with_error, found.factors[-1])
            told = flip.conclusion != "unclear" and report.verdict != "unreliable"
            claim = f"{flip.conclusion}, with odds off by up to {factor:.3g}"
            cells[f"Against {flip.against}"] = claim if told else "cannot tell"
    return cells


def _doubts(verdict: Verdict, reasons: Sequence[str]) -> list[Element]:
    line = tag("p", tag("strong", f"{verdict.title()}. "), " ".join(reasons))
    return [] if verdict == "reliable" else [tag(f"div.verdict.caption.{verdict}", line)]


def _section(chart: Chart, *below: Element) -> Element:
    drawn = [svg.inline(chart), tag("div", *below)] if chart.draw else []
    return tag("section", tag("h2", chart.title), tag("p.caption", chart.caption), *drawn)


def _basis(facts: Iterable[tuple[str, str]]) -> Element:
    return tag("section", tag("h2", "What this rests on"), _pairs(facts))


def _pairs(rows: Iterable[tuple[str, str]]) -> Element:
    return tag("dl", *(it for term, text in rows for it in (tag("dt", term), tag("dd", text))))


def _bullets(lines: Iterable[str]) -> Element:
    return tag("ul", *(tag("li", line) for line in lines))
