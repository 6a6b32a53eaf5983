"""From nested results to the types of strict JSON."""

from collections.abc import Callable, Mapping
from typing import Any


def jsonable(item: Any, convert: Callable[[Any], Any]) -> Any:
    """`item` as dicts and lists, with `convert` applied to all else that it holds.

    Strict JSON has no infinity or NaN, and `convert` says what stands for them in one output.
    """
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping):
        return {key: jsonable(value, convert) for key, value in item.items()}
    if isinstance(item, tuple | list):
        return [jsonable(value, convert) for value in item]
    return convert(item)
