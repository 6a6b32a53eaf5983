"""From nested results to the types of strict JSON."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def _finite_or_none(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, float):
        return item if math.isfinite(item) else None
    return item if isinstance(item, str | int | None) else str(item)


def jsonable(item: Any, convert: Callable[[Any], Any] = _finite_or_none) -> Any:
    """`item` as dicts and lists, with `convert` applied to all else that it holds.

    Strict JSON has no infinity or NaN, so they become None unless `convert` says otherwise.
    """
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping):
        return {key: jsonable(value, convert) for key, value in item.items()}
    if isinstance(item, tuple | list):
        return [jsonable(value, convert) for value in item]
    return convert(item)
