"""Actions that a policy gives by their labels, as positions among the known ones."""

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.text import is_number
from opereg.data.trajectories import show_actions

AS_AMOUNTS = (
    "Whole numbers are read as choices; if they are amounts, evaluate "
    "dataclasses.replace(logs, actions=logs.actions.astype(float), action_labels=None), or in a "
    "table write them as floats and add --column action_0=NAME."
)


def positions(chosen: Array, labels: Array) -> Array:
    """(n,) where each of `chosen` is among `labels`, or -1. Both may have parts."""
    place = {text: index for index, text in enumerate(_texts(labels))}
    if chosen.ndim > 1:
        return np.array([place.get(text, -1) for text in _texts(chosen)])
    values, codes = np.unique(chosen, return_inverse=True)
    return np.array([place.get(text, -1) for text in _texts(values)], np.intp)[codes]


def one_hot(chosen: Array, labels: Array | None, source: str) -> Array:
    """(n, actions) probabilities of (n,) labels. Integers count along labels that are words."""
    if labels is None:
        raise InputError(
            f"{source} gives one action for each observation, but does not know which others there "
            "are. List them all, as in opereg.Policy(function, name, action_labels)."
        )
    chosen, labels = (chosen.astype(str) if chosen.dtype == object else chosen), np.asarray(labels)
    columns = positions(chosen, labels)
    if chosen.dtype.kind in "iu" and labels.ndim == 1 and not any(map(is_number, _texts(labels))):
        columns = np.where(chosen < len(labels), chosen, -1)
    if columns.min(initial=0) < 0:
        unknown = chosen[columns.argmin()].item()
        amount = isinstance(unknown, float) and unknown % 1 > 0 and labels.dtype.kind in "iu"
        raise InputError(
            f"{source} chooses {unknown!r}, but the actions are "
            f"{show_actions(labels)}. Keep it among those, or give (n, actions) probabilities."
            + f" {AS_AMOUNTS}"
            * amount
        )
    probabilities = np.zeros((len(chosen), len(labels)))
    probabilities[np.arange(len(chosen)), columns] = 1
    return probabilities


def _texts(actions: Array) -> list[str]:
    """Equal for True, 1, 1.0 and "1"."""

    def text(part: object) -> str:
        return str(int(part) if isinstance(part, bool | float) and part % 1 == 0 else part)

    return [",".join(map(text, row)) for row in actions.reshape(len(actions), -1).tolist()]
