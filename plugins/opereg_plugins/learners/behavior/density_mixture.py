"""A conditional density of continuous actions: Gaussian regressions, mixed and fitted by EM.

    p(a | x) = |dz/da| (sum_k w_k N(z; m_k(x), S_k(x)) + w_t t(z; m_1(x), 4 S_1(x))) + w_u / volume

z is the action, or the action before a tanh. The Student t never has weight 0, so the tails are
heavier than any Gaussian's. The last term is uniform exploration.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from opereg.plugin import Array

STUDENT_DF, STUDENT_SCALE = 3, 2.0
"""The Student t's degrees of freedom, and its scale over the first Gaussian's."""
LEAST_ROWS = 2.0
"""Each component's weight is worth at least this many rows."""
MOST_STEPS, TOLERANCE = 25, 2e-4
RIDGE, LEAST_VARIANCE = 1e-2, 1e-10


@dataclass(frozen=True, eq=False)
class Rows:
    """n logged actions.

    Attributes:
        phi: (n, p) features of the state, of which the first is 1.
        z: (n, d) the actions, on the scale where they may be Gaussian.
        log_slope: (n,) log |dz/da|.
        log_uniform: the log density of a uniform action.
    """

    phi: Array
    z: Array
    log_slope: Array
    log_uniform: float

    def __getitem__(self, kept: slice) -> Rows:
        return Rows(self.phi[kept], self.z[kept], self.log_slope[kept], self.log_uniform)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """z = phi slopes + exp(phi spreads / 2) e, where e whitening is standard normal.

    The log variance stays within `limits`, its range in training.
    """

    slopes: Array
    spreads: Array
    limits: Array
    whitening: Array

    @classmethod
    def fit(cls, rows: Rows, weights: Array, varying: bool, before: Gaussian | None) -> Gaussian:
        """Weighted least squares, and for a `varying` spread one step of gamma regression."""
        phi, d = rows.phi, rows.z.shape[1]
        if before is not None and varying:
            levels = before.log_variance(phi)
            precise = weights * np.exp(-levels.mean(axis=1))
            slopes = _regress(phi, rows.z, precise * weights.sum() / precise.sum())
            errors = rows.z - phi @ slopes
            relative = errors**2 * np.exp(-levels)
            relative /= np.average(relative, axis=0, weights=weights) + LEAST_VARIANCE
            spreads = _regress(phi, levels + (relative - 1).clip(max=12), weights, ridge=5.0)
            levels = phi @ spreads
            limits = np.quantile(levels, [0.002, 0.998], axis=0)
            errors *= np.exp(-levels.clip(*limits) / 2)
        else:
            slopes = _regress(phi, rows.z, weights)
            errors, spreads, limits = rows.z - phi @ slopes, 0 * slopes, np.zeros((2, d))
        # A few rows can be fitted exactly, so each component also gets one row of typical error.
        typical = np.mean(errors**2, axis=0) + LEAST_VARIANCE
        scatter = (errors.T * weights) @ errors + np.diag(typical)
        covariance = scatter / max(weights.sum() - 2 * len(slopes), weights.sum() / 4, 1.0)
        return cls(slopes, spreads, limits, np.linalg.inv(np.linalg.cholesky(covariance)).T)

    def log_variance(self, phi: Array) -> Array:
        return (phi @ self.spreads).clip(*self.limits)

    def whitened(self, rows: Rows) -> tuple[Array, Array]:
        """(n, d) e, and (n,) log |de/da|."""
        errors = rows.z - rows.phi @ self.slopes
        log_slope = rows.log_slope + np.log(self.whitening.diagonal()).sum()
        if self.limits.any():
            levels = self.log_variance(rows.phi) / 2
            errors, log_slope = errors * np.exp(-levels), log_slope - levels.sum(axis=1)
        return errors @ self.whitening, log_slope


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` are those of the Gaussians, the t, and then any uniform component."""

    gaussians: list[Gaussian]
    weights: Array

    @classmethod
    def fit(cls, rows: Rows, components: int, varying: bool, uniform: bool) -> Mixture:
        n = len(rows.z)
        first = Gaussian.fit(rows, np.ones(n), False, None)
        # The components start on slices of the errors, which separates modes.
        errors = first.whitened(rows)[0]
        order = errors[:, np.mean(errors**4, axis=0).argmin()].argsort().argsort()
        slices = [0.05 + (order * components // n == k) for k in range(components)]
        gaussians = (
            [Gaussian.fit(rows, it, False, None) for it in slices] if components > 1 else [first]
        )
        weights = np.array([1 / components] * components + [0.002] + [0.3] * uniform)
        mixture, reached = cls(gaussians, weights / weights.sum()), -np.inf
        for _ in range(MOST_STEPS):
            shares, logs = mixture._responsibilities(rows)
            if logs.mean() < reached + TOLERANCE:
                break
            reached, weights = logs.mean(), shares.sum(axis=1) + LEAST_ROWS
            gaussians = [
                Gaussian.fit(rows, share + 1e-9, varying, before)
                for share, before in zip(shares, mixture.gaussians, strict=False)
            ]
            mixture = cls(gaussians, weights / weights.sum())
        return mixture

    def log_density(self, rows: Rows) -> Array:
        """(n,) in the actions' units."""
        return self._responsibilities(rows)[1]

    def _responsibilities(self, rows: Rows) -> tuple[Array, Array]:
        """(components, n) each component's posterior probability, and (n,) the log density."""
        d, components = rows.z.shape[1], len(self.gaussians)
        logs = np.full((len(self.weights), len(rows.z)), rows.log_uniform)
        for k, gaussian in enumerate(self.gaussians):
            errors, log_slope = gaussian.whitened(rows)
            squares = np.einsum("nd,nd->n", errors, errors)
            logs[k] = log_slope - (squares + d * np.log(2 * np.pi)) / 2
            if k == 0:
                student = _log_student(squares / STUDENT_SCALE**2, d)
                logs[components] = log_slope + student - d * np.log(STUDENT_SCALE)
        logs += np.log(self.weights)[:, None]
        top = logs.max(axis=0)
        shares = np.exp((logs - top).clip(-60))
        total = shares.sum(axis=0)
        return shares / total, top + np.log(total)


def _log_student(squares: Array, d: int) -> Array:
    power = (STUDENT_DF + d) / 2
    constant = gammaln(power) - gammaln(STUDENT_DF / 2) - d / 2 * np.log(STUDENT_DF * np.pi)
    return constant - power * np.log1p(squares / STUDENT_DF)


def _regress(phi: Array, targets: Array, weights: Array, ridge: float = RIDGE) -> Array:
    weighted = phi.T * weights
    penalties = np.append(1e-12, np.full(phi.shape[1] - 1, ridge))
    return np.linalg.solve(weighted @ phi + np.diag(penalties), weighted @ targets)
