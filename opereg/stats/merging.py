"""One estimate from several: of blocks of the logs, of episodes in units, of repeated splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from opereg.base.arrays import Array
from opereg.contracts.estimate import Estimate
from opereg.data.census import Census


def of_blocks(blocks: Sequence[Estimate], census: Census) -> Estimate:
    """The whole logs' estimate. An episode's score is its block's centre plus its influence."""
    first, sizes = blocks[0], [len(block.influence) for block in blocks]
    whole = first
    if len(blocks) > 1:
        value, bias, *figures = np.average(
            [(it.value, it.bias, *(figure for _, figure in it.diagnostics)) for it in blocks],
            axis=0,
            weights=sizes,
        )
        whole = replace(
            first,
            value=value,
            bias=bias,
            influence=np.concatenate([it.influence + (it.value - it.bias) for it in blocks]),
            allowance=max(block.allowance for block in blocks),
            mass=None if first.mass is None else np.concatenate([it.mass for it in blocks]),
            support=first.support and reduce(add, (block.support for block in blocks)),
            fit=first.fit and reduce(add, (block.fit for block in blocks)),
            diagnostics=tuple(zip(dict(first.diagnostics), figures, strict=True)),
        )
    whole = replace(whole, influence=whole.influence - whole.influence.mean())
    return whole.support.settle(whole, census) if whole.support else whole


def of_units(estimate: Estimate, units: Array | None) -> Estimate:
    """With one influence value for each unit, of which `units` gives each episode's, from 0."""
    if units is None:
        return estimate
    totals = np.bincount(units, estimate.influence)
    rivals = tuple(of_units(rival, units) for rival in estimate.rivals)
    return replace(estimate, influence=totals * len(totals) / len(units), rivals=rivals)


def of_splits(splits: Sequence[Estimate]) -> Estimate:
    """The mean over repeated cross-fitting, which averages away the noise of any one split."""
    names = "value", "influence", "bias", "allowance", "unsupported", "effective_size"
    means = {
        name: np.mean([getattr(split, name) for split in splits], axis=0)
        for name in names
        if getattr(splits[0], name) is not None
    }
    notes = tuple(dict.fromkeys(note for split in splits for note in split.notes))
    rivals = tuple(rival for split in splits for rival in split.rivals)
    return replace(splits[0], notes=notes, rivals=rivals, **means)
