"""Distributional dynamic programming in a chain, which avoids the variance of episodes' weights.

On a grid of spacing h, E[z^(G/h)] is the mean of a product over the steps, so one backward pass
gives it at each root of unity z, and an inverse Fourier transform gives the distribution. A
forward pass gives its derivative by each logged outcome, from which the sampling error follows.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from opereg.analyses.chain import Chain
from opereg.analyses.curves import GRID, Curve, by_batch, truncation_error
from opereg.base.arrays import Array, chunks
from opereg.data.sample import Sample

MOST_OUTCOMES, MOST_WORK = 50_000, 5_000_000
"""The most outcomes in a chain, and outcomes times steps, that are worth the memory and time."""
NUMBERS = 2**22
"""The size of a backward pass's table."""
OUTSIDE = 1e-6
"""The most probability that the grid leaves out on each side."""


def recursive_curve(sample: Sample, chain: Chain) -> Curve | None:
    """None if the chain is too large, or loses most of the target's episodes."""
    work = len(chain.steps) * (chain.length if chain.pooled else 1)
    if len(chain.steps) > MOST_OUTCOMES or max(work, _table(chain)) > MOST_WORK:
        return None
    discounted = np.outer(sample.gamma ** np.arange(chain.length), chain.rewards)
    if chain.initial @ chain.backward(np.ones((*discounted.shape, 1)))[0, :, 0] < 0.5:
        return None
    first, spacing, size, blur = _grid(chain, discounted, work)
    by_start, by_outcome = _distributions(chain, discounted / spacing, first, size)
    shown = chain.initial @ by_start
    cdf = shown / shown[-1]
    errors = _errors(sample, chain, by_start - shown, by_outcome)
    # An end point without mass lets sampling error move weight just past the returns shown.
    kept = np.arange(size)[max(np.argmax(cdf > OUTSIDE) - 1, 0) : np.argmax(cdf > 1 - OUTSIDE) + 2]
    return Curve(
        grid=(first + kept) * spacing,
        cdf=np.maximum.accumulate(cdf.clip(0, 1))[kept] / min(cdf[kept][-1], 1),
        errors=(errors - errors[:, -1:] * cdf)[:, kept] / shown[-1],
        size=min(chain.size, sample.n_episodes),
        missing=float(1 - shown[-1]) if shown[-1] < 1 - 1e-9 else 0.0,
        blur=blur + truncation_error(sample),
        method="recursion",
    )


def _grid(chain: Chain, discounted: Array, work: int) -> tuple[int, float, int, float]:
    """The first multiple of the spacing, the spacing, the number of points, and their blur."""
    low, high = _window(chain, discounted)
    unit = _common_unit(discounted)
    whole = unit > 0 and np.allclose(discounted / unit, np.round(discounted / unit), 0, 1e-9)
    affordable = min(MOST_WORK / work, MOST_OUTCOMES / len(chain.steps)) * GRID / 4
    if whole and (high - low) / unit <= np.clip(affordable, GRID, 16 * GRID):
        return math.floor(low / unit), unit, math.ceil((high - low) / unit) + 2, 0.0
    # Each step's rounding has a standard deviation of at most half the spacing.
    deviation = math.sqrt(chain.length) / 2
    margin = math.ceil(5 * deviation)
    size = max(GRID, 16 * margin)
    spacing = (high - low or 1.0) / (size - 2 * margin - 1)
    return math.floor(low / spacing) - margin, spacing, size, spacing * (1 + deviation)


def _common_unit(discounted: Array) -> float:
    """Their greatest common divisor by Euclid's algorithm, or 0 if it is a millionth of them."""
    sizes = np.unique(np.abs(discounted)).tolist()
    unit = largest = sizes[-1]
    for size in sizes:
        while size > 1e-6 * largest:
            unit, size = size, abs(math.remainder(unit, size))
        if size > 1e-9 * largest:
            return 0.0
        unit = unit and largest / round(largest / unit)  # so that rounding errors do not build up
    return unit


def _window(chain: Chain, discounted: Array) -> tuple[float, float]:
    """Where the returns lie, by Chernoff's bound P(G > x) <= E[exp(l G)] exp(-l x)."""
    low, high = discounted.min(axis=1).clip(max=0).sum(), discounted.max(axis=1).clip(0).sum()
    if low == high:
        return 0.0, 0.0
    rates = np.geomspace(1, 600, 12) / (high - low)
    rates = np.append(-rates, rates)
    factors = (np.exp(discounted[..., None] * some) for some in _at_once(chain, rates))
    moments = np.hstack([chain.initial @ chain.backward(it)[0] for it in factors])
    ends = np.log(moments / OUTSIDE) / rates
    return max(low, ends[rates < 0].max()), min(high, ends[rates > 0].min())


def _distributions(chain: Chain, places: Array, first: int, size: int) -> tuple[Array, Array]:
    """(S, K) P(G <= x) from each first state, and (U, K) its slope in each outcome's share.

    A reward between two points of the grid is shared between them, which keeps its mean.
    """
    floor = np.floor(places + 1e-9)[..., None]
    excess, parts = places[..., None] - floor, []
    for frequencies in _at_once(chain, np.arange(size // 2 + 1)):
        phase = -2j * np.pi * frequencies / size
        factors = np.exp(phase * floor) * (1 + excess * np.expm1(phase))
        later = chain.backward(factors)
        parts.append(np.vstack([later[0], chain.gradient(factors, later)]) * np.exp(-phase * first))
    below = np.fft.irfft(np.hstack(parts), size).cumsum(axis=1)
    return below[: chain.n_states], below[chain.n_states :]


def _table(chain: Chain) -> int:
    """The numbers in a backward pass, for each factor."""
    return chain.length * max(chain.n_states, len(chain.rewards))


def _at_once(chain: Chain, factors: Array) -> list[Array]:
    return chunks(factors, max(NUMBERS // _table(chain), 1))


def _errors(sample: Sample, chain: Chain, by_start: Array, by_outcome: Array) -> Array:
    """(batches, K) influences: pe(a | s) / count times an outcome's gap from its cell's mean."""
    n, size = sample.n_episodes, len(chain.steps)
    means = sparse.csr_array((chain.shares, (chain.cells, np.arange(size)))) @ by_outcome
    # Bessel's correction, since each row is part of its cell's mean.
    sensitivity = chain.choices / (chain.counts - chain.counts / chain.effective_counts)
    moves = sensitivity[:, None] * (by_outcome - means[chain.cells])
    rows = by_batch(sample, sample.episodes[chain.rows], chain.outcomes, chain.weights, size)
    starts = by_batch(sample, np.arange(n), chain.starts, chain.start_shares, chain.n_states)
    return rows @ moves + starts @ by_start
