"""`Evaluator`: policies that come one at a time, as in training, on logs that stay the same."""

from typing import Any

from opereg.api.evaluation import report_of
from opereg.base.memo import Memo
from opereg.engine.problem import Problem
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource
from opereg.report.report import Report


class Evaluator:
    """Reads the logs once, and keeps every fit that does not depend on the policy.

    It keeps nothing of the policies, so its memory does not grow with their number. The logs and
    the settings, such as a learner's `encoder`, must not change while it is in use.

    Args:
        logs, settings: as for `opereg.evaluate`.
    """

    def __init__(self, logs: Any, **settings: Any) -> None:
        self._settings = Settings.of(settings)
        self._settings.chosen_estimators()  # a wrong name fails now, not after hours of training
        self._source, self._shared = LogSource.open(logs, self._settings), Memo()

    def evaluate(self, policy: Any) -> Report:
        """The report that `opereg.evaluate` gives for the policy as it now is."""
        return report_of(Problem.of(self._source, policy, self._settings, self._shared))
