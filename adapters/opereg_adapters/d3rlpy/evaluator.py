"""An evaluator for d3rlpy's `fit(evaluators=...)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from opereg import InputError, Report, evaluate, load


class OffPolicyEvaluator:
    """Scores each epoch's policy on held-out logs, and keeps the `reports`.

    Args:
        logs: anything that `opereg.load` takes.
        form: from the algorithm to its policy, such as `opereg.stochastic`. A stochastic
            algorithm needs one.
        settings: for `opereg.evaluate`. Its `gamma` is 1 unless given, whatever the algorithm's.
    """

    def __init__(self, logs: Any, form: Callable[[Any], Any] | None = None, **settings: Any):
        try:  # now, and not after an epoch of training
            inspect.signature(evaluate).bind(logs, None, **settings)
        except TypeError as error:
            raise InputError(f"opereg.evaluate {error}. Check the settings.") from error
        if form is not None and not callable(form):
            raise InputError(f"form is {form!r}. Give a function, such as opereg.greedy.")
        self._logs = load(logs, settings.pop("columns", None))
        self._form, self._settings = form, {"progress": False, **settings}
        self.reports: list[Report] = []

    def __call__(self, algo: Any, dataset: Any) -> float:
        """The estimate. `dataset` is what d3rlpy trains on, and is not read."""
        policy = self._form(algo) if self._form else algo
        self.reports.append(evaluate(self._logs, policy, **self._settings))
        return float(self.reports[-1].value)
