"""Action masks: (n, actions) flags that say which discrete actions can be taken."""

from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError

NO_MASKS = (
    "Log them as available_<action> columns or a list column available; or give a key of the "
    "observation or a function of it, as in opereg.with_mask(policy, 'action_mask') or "
    "--mask file.py:function."
)


def checked_masks(given: Any, n: int, action_labels: Array | None, source: str) -> Array:
    """(n, actions) from n rows of flags.

    For actions with parts, a row holds the parts' flags side by side, as in sb3-contrib.
    """
    flags = np.asarray(given)
    if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"{source} holds other values than true and false, or 1 and 0.")
    parts = []
    if action_labels is not None:
        labels = np.asarray(action_labels)
        parts = (
            [np.unique(it, return_inverse=True)[1] for it in labels.T] if labels.ndim > 1 else []
        )
        parts = parts or [np.arange(len(labels))]
    starts = np.cumsum([0, *(part.max() + 1 for part in parts)])
    if flags.ndim != 2 or len(flags) != n or (parts and flags.shape[1] != starts[-1]):
        unit = "choice in each part" if len(parts) > 1 else "action"
        raise InputError(
            f"{source} has shape {flags.shape} for {n} observations. Give "
            f"({n}, {starts[-1] or 'actions'}): a flag for each {unit}."
        )
    by_part = [flags[:, start + part] for start, part in zip(starts, parts, strict=False)]
    return np.asarray(np.all(by_part or [flags], axis=0))
