"""From a table with one row for each action to its labels and features."""

from typing import Any

import numpy as np

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters import steps
from opereg_adapters.tables.columns import listing, plain
from opereg_adapters.tables.policy import INDEX_NAME, REMARK_NAME
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import read_sheet


def read_action_features(source: Any, id_name: str) -> tuple[Array, Array]:
    """(A,) labels and (A, d) numbers. The labels are in a column `action`, or `id_name`."""
    wanted = {"action", plain(id_name)}
    sheet = read_sheet(source, lambda cell: plain(cell) in wanted)
    names = [plain(name) for name in sheet.names]
    ids = next((i for i, name in enumerate(names) if name in wanted), None)
    others = [
        i
        for i, name in enumerate(names)
        if name not in wanted and not (INDEX_NAME.fullmatch(name) or REMARK_NAME.fullmatch(name))
    ]
    if ids is None or not others:
        raise InputError(
            f"the columns are: {listing(sheet.names)}. A table of action features needs one called "
            "action, which names the actions as the logs do, and one for each feature."
        )
    labels = steps.read_actions(sheet.values(ids), [])
    repeated = np.ones(len(labels), bool)
    repeated[np.unique(labels, return_index=True, axis=0)[1]] = False
    sheet.refuse(repeated, ids, "has a row already. Give each action one row.")
    return labels, np.hstack([_numbers(sheet, column) for column in others])


def _numbers(sheet: Sheet, column: int) -> Array:
    """(A, d) from numbers or lists. Text gives an indicator for each label that actions share."""
    values = sheet.values(column)
    if values.dtype.kind == "U":
        labels, counts = np.unique(values, return_counts=True)
        return 1.0 * (values[:, None] == labels[counts > 1])
    return values.reshape(len(sheet), -1).astype(float)
