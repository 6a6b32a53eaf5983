"""Scoring a model while it trains, whichever library trains it."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Any

from opereg import Comparison, Evaluator, InputError, Report, Trajectories, load

FIGURES = "value", "low", "high"


class Checkpoints:
    """The reports of a model's checkpoints, on one set of held-out logs.

    Attributes:
        reports: one for each checkpoint so far.
        names: what each is called in the `comparison`.
    """

    def __init__(
        self, library: str, logs: Any, form: Callable[[Any], Any] | None, settings: dict[str, Any]
    ) -> None:
        if form is not None and not callable(form):
            raise InputError(f"form is {form!r}. Give a function, such as opereg.greedy.")
        self._form, self._settings = form, {"progress": False, **settings, "columns": None}
        logs = load(logs, settings.get("columns"))
        logs.check_column_order(f"a {library} model")
        self._use(logs)
        self.reports: list[Report] = []
        self.names: list[str] = []

    def comparison(self) -> Comparison:
        """The checkpoints so far, as `opereg.compare` gives them. Nothing is fitted again."""
        if not self.reports:
            raise InputError("no checkpoint has been scored yet. Train for longer first.")
        return Comparison(dict(zip(self.names, self.reports, strict=True)))

    def _use(self, logs: Trajectories) -> None:
        self._logs, self._evaluator = logs, Evaluator(logs, **self._settings)

    def _score(self, model: Any, name: str) -> Report:
        report = self._evaluator.evaluate(self._form(model) if self._form else model)
        if name in self.names:  # a second run counts its steps from 0 again
            name = f"{name} ({len(self.names) + 1})"
        self.reports.append(report)
        self.names.append(name)
        if report.verdict == "unreliable":
            logging.getLogger("opereg").warning(
                "The estimate for %s is unreliable (%s), so it is logged as NaN. Print its report, "
                "in `reports`, for the reasons.",
                name,
                ", ".join(it.code for it in report.findings if it.severity == "unreliable"),
            )
        return report


def figures(report: Report) -> dict[str, float]:
    """The value and its interval; NaN if unreliable, since a curve of numbers shows no verdict."""
    numbers = [math.nan] * 3 if report.verdict == "unreliable" else [report.value, *report.interval]
    return dict(zip(FIGURES, map(float, numbers), strict=True))
