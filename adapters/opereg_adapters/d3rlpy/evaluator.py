"""An evaluator for d3rlpy's `fit(evaluators=...)`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from opereg import InputError, Report, evaluate, load
from opereg.plugin import leaves
from opereg_adapters.d3rlpy.frames import n_frames_of, stack_frames
from opereg_adapters.d3rlpy.logs import to_d3rlpy
from opereg_adapters.d3rlpy.overlap import count_shared


class OffPolicyEvaluator:
    """Scores each epoch's policy on held-out logs, and keeps the `reports`.

    Args:
        logs: anything that `opereg.load` takes, with none of the training episodes.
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
        self._logs.check_column_order("a d3rlpy model")
        self._form, self._settings = form, {"progress": False, **settings}
        self._checked: Any = None
        self.reports: list[Report] = []

    def __call__(self, algo: Any, dataset: Any) -> float:
        """The estimate. `dataset` is what d3rlpy trains on."""
        if dataset is not self._checked:
            self._check_held_out(dataset)
            frame = next(leaves(self._logs.observations))[0]
            if frame.size == math.prod(dataset.dataset_info.observation_signature.shape[0]):
                self._logs = stack_frames(self._logs, n_frames_of(dataset))
            self._checked = dataset
        policy = self._form(algo) if self._form else algo
        self.reports.append(evaluate(self._logs, policy, **self._settings))
        return float(self.reports[-1].value)

    def _check_held_out(self, dataset: Any) -> None:
        if shared := count_shared(to_d3rlpy(self._logs).episodes, dataset.episodes):
            raise InputError(
                f"{shared} of the evaluator's {self._logs.n_episodes} episodes are in the training "
                "set too. A policy is fitted to the luck of its training episodes, so they would "
                "overrate it. Divide the logs first with logs.split(fraction, seed): train on one "
                "part, and give the evaluator the other."
            )
