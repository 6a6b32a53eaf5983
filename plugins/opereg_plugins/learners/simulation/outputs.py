"""Where each part of a step's forecast lies among a network's outputs."""

from typing import Any, NamedTuple

import numpy as np

LEAST_LOG_DEVIATION = -6.0


class Layout(NamedTuple):
    """Means, log deviations, the events' logits, and last the ending's.

    Attributes:
        numbers: how many means there are: the changes, and the reward without and with an ending.
        flags, labels: how many events are a yes or no, and how many levels each label has.
    """

    numbers: int
    flags: int
    labels: tuple[int, ...]

    @property
    def size(self) -> int:
        return 2 * self.numbers + self.flags + sum(self.labels) + 1

    def split(self, outputs: Any) -> tuple[Any, Any, Any, Any]:
        n = self.numbers
        return outputs[:, :n], outputs[:, n : 2 * n], outputs[:, 2 * n : -1], outputs[:, -1]

    def groups(self, events: Any) -> list[Any]:
        """The flags' columns, then each label's."""
        ends = np.cumsum([self.flags, *self.labels])
        return [events[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @staticmethod
    def floored(log_deviations: Any) -> Any:
        return log_deviations.__array_namespace__().logaddexp(log_deviations, LEAST_LOG_DEVIATION)
