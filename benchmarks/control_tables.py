"""The control benchmark's figures, as Markdown tables.

Errors, regrets and widths are shares of the range of a task's six true values.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import spearmanr

Trial = dict[str, Any]
NARROW = 0.5
MISS = "**miss**"


class Accuracy(NamedTuple):
    """Of one method's estimates and ranking."""

    error: float
    spearman: float
    regret: float


class Score(NamedTuple):
    """One log's figures, or those of several. The flags have an entry for each interval."""

    ours: Accuracy
    fqe: Accuracy
    covered: np.ndarray
    narrow: np.ndarray
    bounded: np.ndarray
    reliable: np.ndarray
    seconds: float
    fqe_seconds: float
    further: float
    """What each policy after the first adds to the time, over the first's."""


def accuracy(truths: np.ndarray, values: np.ndarray, order: list[int]) -> Accuracy:
    """`order` has the candidates' positions, best first. A missing value is infinitely wrong."""
    span = np.ptp(truths)
    errors = np.where(np.isnan(values), np.inf, np.abs(values - truths))
    return Accuracy(
        errors.mean() / span,
        spearmanr(truths[order], -np.arange(len(order))).statistic,
        (truths.max() - truths[order[0]]) / span,
    )


def score(trial: Trial) -> Score:
    truths, values, fqe, intervals, verdicts = (
        np.array([record[field] for record in trial["policies"].values()])
        for field in ("truth", "value", "fqe", "interval", "verdict")
    )
    (low, high), names = intervals.T, list(trial["policies"])
    return Score(
        ours=accuracy(truths, values, [names.index(name) for name in trial["ranking"]]),
        fqe=accuracy(truths, fqe, np.argsort(-fqe).tolist()),
        covered=(low <= truths) & (truths <= high),
        narrow=high - low < NARROW * np.ptp(truths),
        bounded=np.isfinite(high - low),
        reliable=verdicts == "reliable",
        seconds=trial["seconds"],
        fqe_seconds=trial["fqe_seconds"],
        further=(trial["seconds"] / trial["first_seconds"] - 1) / (len(names) - 1),
    )


def overall(scores: list[Score]) -> Score:
    """The means of the logs' figures, and all their intervals."""

    def pooled(parts: tuple[Any, ...]) -> Any:
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        mean = np.mean(parts, axis=0)
        return Accuracy(*mean) if isinstance(parts[0], Accuracy) else mean

    return Score(*map(pooled, zip(*scores, strict=True)))


def cells(it: Score) -> dict[str, str]:
    """A row of the table of logs. FQE's figures are in brackets."""
    return {
        "Error (FQE)": f"{it.ours.error:.3f} ({it.fqe.error:.3f})",
        "Over FQE's": f"{it.ours.error / it.fqe.error:.2f}",
        "Spearman (FQE)": f"{it.ours.spearman:.2f} ({it.fqe.spearman:.2f})",
        "Regret (FQE)": f"{it.ours.regret:.2f} ({it.fqe.regret:.2f})",
        "Cover": _count(it.covered),
        "Unbounded": str(np.sum(~it.bounded)),
        "`reliable` that cover": _count(it.covered[it.reliable]),
        "Cover and narrow": _count(it.covered & it.narrow),
        "CPU s (FQE)": f"{it.seconds:.0f} ({it.fqe_seconds:.0f})",
        "Further policy": f"{it.further:.2f}",
    }


def against_targets(scores: list[Score], replay: list[Score]) -> list[list[str]]:
    """Rows of a figure's name, the default's result and the target."""
    it = overall(scores)
    worst = max(each.ours.error / each.fqe.error for each in scores)
    useful = np.array([flag for each in replay for flag in each.covered & each.narrow], bool)
    return [
        _at_most("Mean absolute error, over FQE's", it.ours.error / it.fqe.error, 0.5),
        _at_most("The same, on the worst log", worst, 1.25),
        _at_least("Spearman of `.ranking`", it.ours.spearman, 0.85),
        _at_most("Regret of its first choice", it.ours.regret, 0.08),
        _share("Intervals that cover", it.covered, 0.9),
        _share("The same, of bounded ones", it.covered[it.bounded], 0.9),
        _share("The same, of `reliable` ones", it.covered[it.reliable], 0.92),
        _share("Intervals that cover and are under half the range", it.covered & it.narrow, 0.6),
        _share("The same, on replay logs", useful, 0.9),
        _at_most("CPU time for six policies, over FQE's", it.seconds / it.fqe_seconds, 1),
        _at_most("Each further policy's time, over the first's", it.further, 0.2),
    ]


def tables(trials: list[Trial]) -> str:
    """A row for each log, the figures against their targets, and any refusals."""
    parts, answered = [], [it for it in trials if "refusal" not in it]
    if answered:
        scores = [score(it) for it in answered]
        rows = {_label(it): cells(each) for it, each in zip(answered, scores, strict=True)}
        rows["**Overall**"] = cells(overall(scores))
        header = ["Task, log, seed", *rows["**Overall**"]]
        parts.append(_markdown(header, [[name, *row.values()] for name, row in rows.items()]))
        replay = [score(it) for it in answered if it["kind"] == "replay"]
        parts.append(_markdown(["Figure", "Result", "Target"], against_targets(scores, replay)))
    parts += [f"{MISS} Refused {_label(it)}: {it['refusal']}" for it in trials if "refusal" in it]
    return "\n\n".join(parts)


def _at_most(name: str, value: float, most: float) -> list[str]:
    return [name, _marked(f"{value:.2f}", value <= most), f"≤ {most}"]


def _at_least(name: str, value: float, least: float) -> list[str]:
    return [name, _marked(f"{value:.2f}", value >= least), f"≥ {least}"]


def _share(name: str, flags: np.ndarray, least: float) -> list[str]:
    if not len(flags):
        return [name, "none", f"≥ {least:.0%}"]
    text = f"{flags.mean():.0%} ({_count(flags)})"
    return [name, _marked(text, flags.mean() >= least), f"≥ {least:.0%}"]


def _marked(text: str, met: bool) -> str:
    return text if met else f"{text} {MISS}"


def _count(flags: np.ndarray) -> str:
    return f"{flags.sum()} of {len(flags)}"


def _label(trial: Trial) -> str:
    return f"`{trial['task']}`, {trial['kind']}, {trial['seed']}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
