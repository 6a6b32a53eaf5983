"""An evaluator for d3rlpy's `fit(evaluators=...)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opereg.plugin import leaves
from opereg_adapters.checkpoints import Checkpoints, figures
from opereg_adapters.d3rlpy.frames import n_frames_of, stack_frames
from opereg_adapters.d3rlpy.logs import to_d3rlpy
from opereg_adapters.held_out import check_held_out


class OffPolicyEvaluator(Checkpoints):
    """Scores each epoch's policy on held-out logs, and keeps the `reports`.

    Args:
        logs: anything that `opereg.load` takes, with none of the training episodes.
        form: from the algorithm to its policy, such as `opereg.stochastic`. A stochastic
            algorithm needs one.
        settings: for `opereg.evaluate`. Its `gamma` is 1 unless given, whatever the algorithm's.
    """

    def __init__(self, logs: Any, form: Callable[[Any], Any] | None = None, **settings: Any):
        super().__init__("d3rlpy", logs, form, settings)
        self._checked: Any = None

    def __call__(self, algo: Any, dataset: Any) -> float:
        """The estimate, or NaN if it is unreliable. `dataset` is what d3rlpy trains on."""
        if dataset is not self._checked:
            check_held_out(to_d3rlpy(self._logs).episodes, dataset.episodes)
            frame, n_frames = next(leaves(self._logs.observations))[0], n_frames_of(dataset)
            unstacked = math.prod(dataset.dataset_info.observation_signature.shape[0])
            if n_frames > 1 and frame.size == unstacked:
                self._use(stack_frames(self._logs, n_frames))
            self._checked = dataset
        return figures(self._score(algo, f"epoch {len(self.reports) + 1}"))["value"]

    def with_interval(self, name: str = "value") -> dict[str, Callable[[Any, Any], float]]:
        """As `evaluators`: this one as `name`, then its interval as `name`_low and `name`_high."""
        return {
            name: self,
            f"{name}_low": lambda *_: figures(self.reports[-1])["low"],
            f"{name}_high": lambda *_: figures(self.reports[-1])["high"],
        }
