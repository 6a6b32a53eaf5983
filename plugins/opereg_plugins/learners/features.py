"""The dense linear family: f(s, a) = (phi(s), c(a) x psi(s)), fitted with a ridge.

phi is shared by all actions, so an action without data is valued like the state's others. c holds
contrasts between actions, and psi is as much of phi as may differ between them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from opereg.arrays import Array, chunks, group
from opereg.sample import Sample
from opereg_plugins.learners.bases import Basis
from opereg_plugins.learners.families import StateFamily, Sums

MOST_INTERACTIONS = 400
CHUNK = 1024
NEWTON_STEPS = 6


@dataclass(eq=False)
class Features(StateFamily):
    """`inputs` has a row for each point. The intercept is free of the ridge."""

    n_actions: int
    inputs: Array
    basis: Basis
    ridge: float
    interactions: bool

    rows_to_test = 12_000

    def __post_init__(self) -> None:
        others = self.n_actions - 1
        room = MOST_INTERACTIONS // max(others, 1) if self.interactions else 1
        self._shared = self.basis.blocks[-1]
        self._differing = max(size for size in self.basis.blocks if size <= max(room, 1))
        self._contrasts = linalg.helmert(self.n_actions).T
        # f(s, a) is phi(s)[terms] * factors[a].
        self._terms = np.append(
            np.arange(self._shared), np.tile(np.arange(self._differing), others)
        )
        self._factors = self._features(np.ones((self.n_actions, self._shared)), self._contrasts)
        self.one = np.eye(1, len(self._terms))[0]

    def encode(self, sample: Sample, points: Array) -> Array:
        return self.basis(self.inputs[sample.points[points]])

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        theta = self.solve(states.T @ states, states.T @ targets)
        return lambda phi: phi @ theta

    def regress_weights(self, states: Array, weights: Array) -> Callable[[Array], Array]:
        """Log-linear, by Poisson likelihood: it has the weights' moments, and stays positive."""
        scale = weights.mean()
        if scale == 0:
            return self.regress(states, weights)
        relative, theta = weights / scale, np.zeros(states.shape[1])
        ceiling, penalties = np.log(relative.max()), self._penalties(len(theta))
        # As in any generalised linear model, Newton's method starts from the softened targets.
        linear = np.log((relative + 0.5) / 1.5)
        for _ in range(NEWTON_STEPS):
            fitted = np.exp(linear)
            scaled = states * np.sqrt(fitted)[:, None]
            working = states.T @ (fitted * linear + relative - fitted)
            theta = np.linalg.solve(scaled.T @ scaled + np.diag(penalties + 1e-9), working)
            linear, before = (states @ theta).clip(-30, ceiling), linear
            if fitted @ (linear - before) ** 2 < 1e-3 * len(weights):
                break
        return lambda phi: scale * np.exp((phi @ theta).clip(-30, ceiling))

    def fit(
        self, states: Array, actions: Array, targets: Array, guess: Array | None = None
    ) -> Array:
        f = self.logged(states, actions)
        guess = 0 * self.one if guess is None else guess
        return guess + self.solve(f.T @ f, f.T @ (targets - f @ guess))

    def refit(self, states: Array, actions: Array, residuals: Array) -> tuple[Array, float]:
        """It spends none on the bumps, which one step's rows could not pin down."""
        polynomial = self.basis.blocks[2]
        f = self.logged(states[:, :polynomial], actions)
        gram = f.T @ f
        inverse, theta = self._inverse(gram), 0 * self.one
        theta[self._terms < polynomial] = inverse @ (f.T @ residuals)
        return theta, float(np.vdot(inverse, gram))

    def predict(self, parameters: Array, states: Array) -> Array:
        shared, differing = parameters[: self._shared], parameters[self._shared :]
        by_contrast = states[:, : self._differing] @ differing.reshape(-1, self._differing).T
        return (states @ shared)[:, None] + by_contrast @ self._contrasts.T

    def logged(self, phi: Array, actions: Array) -> Array:
        """(n, d) f(s, a)."""
        return self._features(phi, self._contrasts[actions])

    def following(self, sample: Sample, rows: Array) -> Array:
        """(n, d) F(s')."""
        ahead = self._expected(sample, sample.successors[rows])
        if sample.stand_in[rows].any():
            return sample.following(ahead, self._expected(sample, rows), rows)
        return np.multiply(ahead, sample.continuation[rows, None], out=ahead)

    def sums(self, sample: Sample) -> Sums:
        size, terms = len(self.one), self._terms
        gram, successors, rewards = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        for factors, pieces in self._by_action(sample):
            own, onward = np.zeros((self._shared,) * 2), np.zeros((self._shared, size))
            for rows in pieces:
                phi = self.encode(sample, rows)
                own += phi.T @ phi
                onward += phi.T @ self.following(sample, rows)
                rewards += factors * (sample.rewards[rows] @ phi)[terms]
            gram += np.outer(factors, factors) * own[terms][:, terms]
            successors += factors[:, None] * onward[terms]
        return Sums(gram, successors, rewards, int(sample.transitions.sum()))

    def start(self, sample: Sample) -> Array:
        totals = [self._expected(sample, at).sum(axis=0) for at in chunks(sample.starts, CHUNK)]
        return np.sum(totals, axis=0) / len(sample.starts)

    def inverse(self, sums: Sums) -> Array:
        return self._inverse(sums.gram)

    def successors(self, sums: Sums, step: int = 0) -> Array:
        return sums.successors

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return theta @ sums.gram

    def weighted_residuals(self, sample: Sample, alphas: Array, thetas: Array) -> Array:
        # The alphas change slowly, so a few singular vectors fold the sum over t.
        times, sizes, directions = linalg.svd(alphas, full_matrices=False)
        kept = sizes > 1e-7 * sizes[0]
        times, directions = (times * sizes)[:, kept], directions[kept].T
        now, later = thetas[:-1].T @ times, sample.gamma * thetas[1:].T @ times
        terms, fold = np.zeros(sample.n_steps), np.eye(self._shared)[:, self._terms]
        for factors, pieces in self._by_action(sample):
            on_phi = (fold * factors) @ np.hstack([directions, now])
            for rows in pieces:
                weights, q = np.split(self.encode(sample, rows) @ on_phi, 2, axis=1)
                residuals = self.following(sample, rows) @ later - q
                residuals += np.outer(sample.rewards[rows], times.sum(axis=0))
                terms[rows] = np.einsum("nk,nk->n", weights, residuals)
        return terms

    def unseen(self, sums: Sums, visits: Array, sample: Sample) -> tuple[float, float]:
        """Visits are beyond the logs when even their mean is stranger than 99% of logged rows."""
        inverse = self._inverse(sums.gram)
        rows = np.linspace(0, sample.n_steps - 1, min(sample.n_steps, 1000), dtype=int)
        f = self.logged(self.encode(sample, rows), sample.actions[rows])
        edge = np.quantile(np.einsum("nd,nd->n", f @ inverse, f), 0.99)
        mass = visits[:, 0].clip(0)
        outside = np.einsum("td,td->t", visits @ inverse, visits) > edge * mass**2
        return 0.0, (mass * outside).max()

    def novel(self, sums: Sums, sample: Sample) -> Array:
        return np.zeros(sample.n_steps, bool)

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        return self._minimax(sums, sums.gram - gamma * sums.successors, sums.rewards, gamma)

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, Array]:
        alpha = self._minimax(sums, sums.gram - gamma * sums.successors.T, start, gamma)
        return alpha, start + gamma * sums.successors.T @ alpha

    def solve(self, gram: Array, sums: Array) -> Array:
        """The ridge solution, for the leading features that `gram` covers."""
        if self.ridge == 0:
            return linalg.pinvh(gram, rtol=1e-12) @ sums
        return np.linalg.solve(gram + np.diag(self._penalties(len(gram))), sums)

    def _minimax(self, sums: Sums, system: Array, goal: Array, gamma: float) -> Array:
        """argmin |goal - system x|^2 in the norm of P, plus a ridge on the scale of 1 - g."""
        eigenvalues, vectors = linalg.eigh(self._inverse(sums.gram))
        root = (vectors * np.sqrt(eigenvalues.clip(0))).T
        penalty = (1 - gamma) * np.diag(np.sqrt(self._penalties(len(goal))))
        stacked = np.vstack([root @ system, penalty]), np.append(root @ goal, 0 * goal)
        return linalg.lstsq(*stacked, cond=1e-12)[0]

    def _features(self, phi: Array, contrasts: Array) -> Array:
        shared, differing = phi.shape[1], min(phi.shape[1], self._differing)
        f = np.empty((len(phi), shared + differing * contrasts.shape[1]))
        f[:, :shared] = phi
        blocks = f[:, shared:].reshape(len(phi), contrasts.shape[1], differing)
        np.multiply(contrasts[:, :, None], phi[:, None, :differing], out=blocks)
        return f

    def _by_action(self, sample: Sample) -> Iterator[tuple[Array, list[Array]]]:
        """Each action's factors and transitions. Among those, f is as short as phi."""
        for action, rows in enumerate(group(sample.actions, self.n_actions)):
            if len(rows := rows[sample.transitions[rows]]):
                yield self._factors[action], chunks(rows, CHUNK)

    def _expected(self, sample: Sample, points: Array) -> Array:
        return self._features(self.encode(sample, points), sample.target(points) @ self._contrasts)

    def _penalties(self, size: int) -> Array:
        return self.ridge * (np.arange(size) > 0)

    def _inverse(self, gram: Array) -> Array:
        return self.solve(gram, np.eye(len(gram)))
