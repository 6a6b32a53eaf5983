"""The logging policy as the target. In a study, that is the natural course."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from opereg.base.errors import InputError
from opereg.data.policies.discrete import Policy


@dataclass(frozen=True, eq=False)
class LoggingPolicy(Policy):
    """It takes each logged action, discrete or continuous, so all action ratios are 1."""


def _unknown(observations: Any, history: Any) -> Any:
    # Whatever the logger saw, it may have read the history, so nothing may assume otherwise.
    raise InputError(
        "`logged` stands for the actions that were logged, so it cannot choose any. Give it to "
        "evaluate or compare as it is, or give another policy."
    )


LOGGING_POLICY = LoggingPolicy(_unknown, "the logging policy")
