"""Ridge regression on features that are made a chunk of rows at a time."""

from collections.abc import Callable

import numpy as np

from opereg.plugin import Array, chunks

CHUNK = 4096


def by_chunks(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function(rows)`, in pieces that fit the processor's cache."""
    return np.concatenate([function(chunk) for chunk in chunks(rows, CHUNK)])


def with_constant(*features: Array) -> Array:
    return np.hstack([np.ones((len(features[0]), 1), features[0].dtype), *features])


def ridge(features: Array, targets: Array, penalty: float, weights: Array | None = None) -> Array:
    """(p, j) coefficients. The first feature is the constant, which goes free of the penalty.

    The penalty is a share of each feature's own sum of squares. `weights` are (n, 1).
    """
    features, mean = features.astype(float, copy=False), targets.mean(axis=0)
    weighted = features if weights is None else features * (weights / weights.mean())
    gram = weighted.T @ features
    gram += np.diag(np.append(0, penalty * (gram.diagonal()[1:] + 1)))
    coefficients = np.linalg.solve(gram, weighted.T @ (targets - mean))
    coefficients[0] += mean
    return coefficients
