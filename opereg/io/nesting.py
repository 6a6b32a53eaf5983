"""How the dicts and tuples of observations are nested, as JSON for a file's header.

An outline is {"dict": [[key, outline]]}, {"tuple": [outline]}, or whatever describes one array.
"""

from collections.abc import Callable, Mapping
from typing import Any

from opereg.base.arrays import Array, Observations
from opereg.base.errors import InputError


def outline(batch: Observations, describe: Callable[[Array, str], Any], name: str) -> Any:
    """`describe` gets each array, and `name` with its positions added, as in obs_1_0."""
    if not isinstance(batch, Mapping | tuple):
        return describe(batch, name)
    parts = batch.values() if isinstance(batch, Mapping) else batch
    inner = [outline(part, describe, f"{name}_{i}") for i, part in enumerate(parts)]
    if isinstance(batch, tuple):
        return {"tuple": inner}
    if not all(isinstance(key, str | int) for key in batch):
        raise InputError(f"cannot save {name} with the keys {list(batch)}. Use strings.")
    return {"dict": list(zip(batch, inner, strict=True))}


def filled(outline: Any, restore: Callable[[Any], Any]) -> Observations:
    """The batch of an outline, with `restore` of each array's description in its place."""
    if outline and "dict" in outline:
        return {key: filled(part, restore) for key, part in outline["dict"]}
    if outline and "tuple" in outline:
        return tuple(filled(part, restore) for part in outline["tuple"])
    return restore(outline)
