"""Stored arrays as observations and actions, by the JSON that describes a Minari space."""

import io
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from opereg import InputError
from opereg.plugin import Array, import_extra, leaves
from opereg_adapters import steps

JPEG_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


@dataclass
class Part:
    """One array of a space: where it is stored, and whether it turned out to hold JPEG images."""

    path: str
    space: dict[str, Any]
    jpeg: bool = False

    def decode(self, rows: Array) -> Array:
        """One episode's values, in the shape that the environment gave them."""
        kind = self.space.get("type")
        if kind == "Text":
            return np.array([it.decode() if isinstance(it, bytes) else it for it in rows], str)
        if kind == "Discrete":
            return rows.reshape(len(rows))
        if kind is None:
            return rows
        shape = self.shape
        if self.space.get("dtype") == "uint8" and len(shape) > 1 and _compressed(rows):
            self.jpeg = True
            image = import_extra("PIL.Image", "minari")
            return np.stack([image.open(io.BytesIO(row), formats=["JPEG"]) for row in rows])
        return rows.reshape(len(rows), *shape)

    @property
    def shape(self) -> tuple[int, ...]:
        if "nvec" in self.space:
            return np.shape(self.space["nvec"])
        size = self.space["shape" if "shape" in self.space else "n"]
        return (size,) if isinstance(size, int) else tuple(size)


def parts(space: dict[str, Any], path: str, prefix: str) -> Any:
    """A `Part` for each array of `space`, in dicts and tuples nested as the space is."""
    inner = space.get("subspaces", ())
    if space.get("type") == "Dict":
        return {key: parts(inner[key], f"{path}/{key}", prefix) for key in inner}
    if space.get("type") == "Tuple":
        return tuple(parts(it, f"{path}/{prefix}{i}", prefix) for i, it in enumerate(inner))
    return Part(path, space)


def all_parts(layout: Any) -> list[Part]:
    """The parts of what `parts` gave, in order."""
    return cast("list[Part]", list(leaves(layout)))


def action_fields(layout: Any, values: Any, notes: list[str]) -> dict[str, Any]:
    """The `Trajectories` fields for actions. The parts of a dict or tuple go side by side."""
    stored = all_parts(layout)
    spaces = [part.space for part in stored]
    actions = np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves(values)])
    kinds = {space.get("type") for space in spaces}
    if not isinstance(layout, Part):
        paths = ", ".join(part.path for part in stored)
        notes.append(f"Each action is one row of these parts, side by side: {paths}.")
    if kinds <= {"Discrete", "MultiDiscrete", "MultiBinary"}:
        sizes, starts = np.hstack([_counts(part) for part in stored])
        return steps.counted_actions(actions, sizes, starts)
    if kinds == {"Box"} and all(np.dtype(space["dtype"]).kind == "f" for space in spaces):
        return {"actions": actions if actions.dtype.kind == "f" else actions.astype(np.float64)}
    if len(spaces) > 1:
        raise InputError(
            "the actions mix parts of several kinds. Make them all discrete or all continuous."
        )
    actions = steps.read_actions(actions, notes)
    return {"actions": actions, "action_labels": steps.signed_labels(actions)}


def _counts(part: Part) -> Array:
    """(2, k) how many values each of a discrete space's k numbers takes, and its first."""
    space = part.space
    if space["type"] == "MultiBinary":
        sizes = np.full(part.shape, 2).ravel()
    else:
        sizes = np.ravel(space["nvec" if "nvec" in space else "n"])
    return np.array(np.broadcast_arrays(sizes, np.ravel(space.get("start", 0))))


def _compressed(rows: Array) -> bool:
    """Whether images are JPEG. Older datasets hold raw pixels, and their metadata is silent."""
    return rows.dtype == object or (rows.ndim == 2 and rows[0, :10].tobytes() == JPEG_START)
