"""From a column of observations to standardised numbers, in the same way on every block."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opereg import InputError
from opereg.plugin import Array, distinct, divide, fingerprints

WIDEST = 2048
"""The most numbers in one observation."""
MOST_LEVELS = 512
"""Labels past this many, the rarest first, get no column of their own."""

Coder: TypeAlias = Callable[[Array], Array]


def fit_coder(column: Array, most_integer_levels: int) -> Coder:
    """Numbers get mean 0 and spread 1, and labels an indicator each.

    What never changes is left out. A missing number is 0, beside an indicator.
    """
    column = column.reshape(len(column), -1)
    if column.shape[1] > WIDEST:
        raise InputError(
            f"an observation holds {column.shape[1]:,} numbers, past the limit of {WIDEST:,}. "
            "Use the neural learner, or give the learners an encoder that makes it shorter."
        )
    whole_number = column.dtype.kind in "biu" and column.shape[1] == 1
    if column.dtype.kind not in "biuf" or (
        whole_number and len(distinct(column)[0]) <= most_integer_levels
    ):
        coders = [_indicators(labels) for labels in column.T]
        return lambda new: np.hstack(
            [code(it) for code, it in zip(coders, new.reshape(len(new), -1).T, strict=True)]
        )
    return _standardised(column)


def _indicators(labels: Array) -> Coder:
    positions, codes = distinct(labels)
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    levels = fingerprints(labels[positions[commonest]])[: None if len(positions) > 1 else 0]

    def code(new: Array) -> Array:
        positions, codes = distinct(new)
        return (fingerprints(new[positions])[:, None] == levels).astype(float)[codes]

    return code


def _standardised(column: Array) -> Coder:
    present = np.isfinite(column)
    counts = present.sum(axis=0)
    values = np.where(present, column, 0.0).astype(float, copy=False)
    mean = divide(values.sum(axis=0), counts)
    values -= mean
    values *= present
    spread = np.sqrt(divide(np.einsum("nd,nd->d", values, values), counts))
    varies = np.fmax.reduce(column) > np.fmin.reduce(column)
    varies, gaps = varies & (spread > 0), (counts > 0) & (counts < len(column))

    def code(new: Array) -> Array:
        new = new.reshape(len(new), -1)
        numbers = new[:, varies].astype(float, copy=False)
        numbers -= mean[varies]
        numbers /= spread[varies]
        numbers[~np.isfinite(numbers)] = 0
        return np.hstack([numbers, ~np.isfinite(new[:, gaps])]) if gaps.any() else numbers

    return code
