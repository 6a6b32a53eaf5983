"""A callback for Stable-Baselines3's `learn(callback=...)`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from opereg import InputError, as_policy, load
from opereg_adapters.checkpoints import Checkpoints, figures
from opereg_adapters.held_out import check_held_out, episodes_of


class OffPolicyCallback(Checkpoints, BaseCallback):
    """Scores the policy on held-out logs as it trains, and keeps the `reports`.

    It logs `value`, `low`, `high` and `verdict` under `opereg/`. The numbers are NaN where the
    verdict is unreliable.

    Args:
        logs: anything that `opereg.load` takes, with none of the training episodes.
        form: from the model to its policy, such as `opereg.greedy`. PPO, A2C and SAC need one.
        eval_freq: the steps of each environment between scores, as in `EvalCallback`.
        settings: for `opereg.evaluate`. Its `gamma` is 1 unless given, whatever the model's.
    """

    def __init__(
        self,
        logs: Any,
        form: Callable[[Any], Any] | None = None,
        *,
        eval_freq: int = 10_000,
        **settings: Any,
    ) -> None:
        if not isinstance(eval_freq, int | Integral) or eval_freq < 1:
            raise InputError(f"eval_freq is {eval_freq!r}. Give a whole number of steps, from 1.")
        Checkpoints.__init__(self, "Stable-Baselines3", logs, form, settings)
        BaseCallback.__init__(self)
        self.eval_freq: int = eval_freq
        self._checked = False

    def _on_training_start(self) -> None:
        self._checked = False
        if self._form is None:
            as_policy(self.model)  # one that needs a form says so now, and not after much training

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq == 0:
            report = self._score(self.model, f"step {self.num_timesteps}")
            if not self._checked:
                self._check_held_out()
            for name, figure in {**figures(report), "verdict": report.verdict}.items():
                self.logger.record(f"opereg/{name}", figure)
            self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
            self.logger.dump(self.num_timesteps)
        return True

    def _check_held_out(self) -> None:
        """A replay buffer may have been filled with these very logs before training."""
        buffer, self._checked = None, True
        with suppress(InputError):  # PPO and A2C keep none
            buffer = load(self.model)
        if buffer is not None:
            check_held_out(episodes_of(self._logs), episodes_of(buffer))
