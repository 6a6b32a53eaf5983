"""From whatever a user has to `ActionFeatures`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.components.registry import component
from opereg.data.action_features import ActionFeatures
from opereg.io.sources import opening


def as_action_features(source: Any, known: Array | None, id_name: str) -> ActionFeatures:
    """From a table, a dict by action, or an array in the order of a policy's columns.

    `known` are the logs' actions. A table names them in a column `action`, or `id_name`.
    """
    if known is None:
        raise InputError("the actions are continuous, and so their own features. Leave those out.")
    source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    if isinstance(source, Path) or hasattr(source, "columns"):
        with opening(source):
            return ActionFeatures(*component("adapter", "table").action_features(source, id_name))
    try:
        values = np.array([*source.values()] if isinstance(source, Mapping) else source, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"action_features cannot be read as rows of numbers ({error}). Give a table, an "
            "(actions, features) array, or a dict of rows by action."
        ) from error
    values = values[:, None] if values.ndim == 1 else np.atleast_1d(values)
    if isinstance(source, Mapping):
        return ActionFeatures(np.array([*source]), values)
    numbered = known.ndim == 1 and known.dtype.kind in "iub" and known.min(initial=0) >= 0
    return ActionFeatures(np.arange(len(values)) if numbered else known, values)
