"""One estimate from several: of blocks of the logs, of episodes in units, of repeated splits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.contracts.estimate import Estimate
from opereg.data.census import Census
from opereg.stats.events import with_event_sizes

_ADDITIVE = "support", "fit", "censoring", "moments", "effective_size"
_DOUBTS = "findings", "notes"


def of_blocks(blocks: Sequence[Estimate], census: Census, weights: Array | None = None) -> Estimate:
    """The whole logs' estimate. `weights` are the episodes' sampling weights, of mean 1."""
    scale = 1.0 if weights is None else weights
    whole = _merged(blocks, weights) if len(blocks) > 1 else blocks[0]
    influence = whole.influence
    if whole.censoring:
        influence = influence + whole.censoring.influence(census)
    mass = None if whole.mass is None else whole.mass * scale
    centre = scale * influence.mean()
    influence = np.subtract(influence, centre, out=influence if len(blocks) > 1 else None)
    whole = replace(whole, influence=influence, censoring=None, mass=mass)
    whole = with_event_sizes(whole, census)
    return whole.support.settle(whole, census) if whole.support else whole


def _merged(blocks: Sequence[Estimate], weights: Array | None) -> Estimate:
    """An episode's score is its block's centre plus its influence. Doubts merge by union."""
    lengths = [len(block.influence) for block in blocks]
    edges = np.cumsum(lengths)[:-1]
    scales: list[Any] = [1.0] * len(blocks) if weights is None else np.split(weights, edges)
    sizes = lengths if weights is None else [it.sum() for it in scales]

    def each(name: str) -> list[Any]:
        return [value for block in blocks if (value := getattr(block, name)) is not None]

    def mean(figures: Sequence[float | None]) -> float:
        known = [(it, size) for it, size in zip(figures, sizes, strict=True) if it is not None]
        return float(np.average([it for it, _ in known], weights=[size for _, size in known]))

    rivals, figures = each("rivals"), [dict(block.diagnostics) for block in blocks]
    matched = len({len(its) for its in rivals}) == 1
    centres = np.subtract(each("value"), each("bias"))
    influence = np.concatenate(each("influence"), dtype=float)
    offsets = centres - mean(centres.tolist())
    for part, scale, offset in zip(np.split(influence, edges), scales, offsets, strict=True):
        part += scale * offset
    return replace(
        _with_all_doubts(blocks),
        **{name: mean(each(name)) for name in ("value", "bias", "unsupported")},  # type: ignore[arg-type]
        **{name: reduce(add, each(name)) for name in _ADDITIVE if each(name)},
        influence=influence,
        allowance=max(each("allowance")),
        model_error=max(each("model_error")),
        approximate=any(each("approximate")),
        mass=np.concatenate(each("mass")) if each("mass") else None,
        leverage=np.concatenate(each("leverage")) if each("leverage") else None,
        rivals=tuple(
            (_merged(it, weights) for it in zip(*rivals, strict=True))
            if matched
            else chain(*rivals)
        ),
        diagnostics=tuple(
            (name, mean([its.get(name) for its in figures])) for name in _union(figures)
        ),
    )


def _with_all_doubts(estimates: Sequence[Estimate]) -> Estimate:
    findings, notes = (_union(getattr(it, name) for it in estimates) for name in _DOUBTS)
    return replace(estimates[0], findings=findings, notes=notes)


def _union(groups: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))


def of_units(estimate: Estimate, units: Array | None) -> Estimate:
    """With one influence value for each unit, of which `units` gives each episode's, from 0."""
    if units is None:
        return estimate
    totals = np.bincount(units, estimate.influence)
    rivals = tuple(of_units(rival, units) for rival in estimate.rivals)
    return replace(estimate, influence=totals * len(totals) / len(units), rivals=rivals)


def of_splits(splits: Sequence[Estimate]) -> Estimate:
    """The mean over repeated cross-fitting, which averages away the noise of any one split."""
    doubts = "bias", "allowance", "unsupported", "inflation", "model_error"
    names = "value", "influence", "effective_size", *doubts
    means = {
        name: np.mean([getattr(split, name) for split in splits], axis=0)
        for name in names
        if getattr(splits[0], name) is not None
    }
    rivals = tuple(rival for split in splits for rival in split.rivals)
    return replace(_with_all_doubts(splits), rivals=rivals, **means)
