"""The dense linear family: f(s, a) = (phi(s), c(a) x psi(s)), fitted with a ridge.

phi is shared by all actions, so an action without data is valued like the state's others. c codes
the action, and psi is as much of phi as may vary with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg

from opereg import Sample
from opereg.plugin import Array, Memo, chunks, group
from opereg_plugins.learners.functions.action_codes import ActionCode
from opereg_plugins.learners.functions.bases import Basis
from opereg_plugins.learners.functions.families import Family, Sums, total_weight, weighted
from opereg_plugins.learners.functions.out_of_support import out_of_support_risk
from opereg_plugins.learners.observations.inputs import Encoding
from opereg_plugins.learners.subsamples import evenly

MOST_INTERACTIONS = 400
CHUNK = 1024
NEWTON_STEPS = 6
MOST_KEPT = 2**24
"""The most values of phi that are kept for a block, and not computed again for each use."""


@dataclass(eq=False)
class Features(Family):
    """The intercept is free of the ridge.

    Attributes:
        interactions: about the most terms in which the state and the action multiply.
        keep: whether phi is used often enough to be worth keeping.
    """

    inputs: Encoding
    basis: Basis
    code: ActionCode
    ridge: float
    interactions: int
    keep: bool = True

    rows_to_test = 12_000

    def __post_init__(self) -> None:
        def width(count: int, room: int) -> int:
            sizes = 1 + self.basis.leading, *self.basis.ends
            return max(size for size in sizes if size <= max(room // max(count, 1), 1))

        leading, size, room = self.code.leading, self.code.size, self.interactions
        self._shared, self.examples = self.basis.ends[-1], self.code.examples
        # The leading codes, and the rest, each multiply the first `width` terms of phi.
        self._runs = [(slice(leading), width(leading, room))]
        if size > leading:
            self._runs.append((slice(leading, size), width(size - leading, room // 2)))
        # f(s, a) is phi(s)[terms], times a factor of the action's.
        numbered = self._features(np.arange(self._shared)[None], np.ones((1, size)))
        self._terms = numbered[0].astype(int)
        self.one = np.eye(1, len(self._terms))[0]

    def encode(self, sample: Sample, points: Array) -> Array:
        inputs = self.inputs.of_block(sample)
        most = MOST_KEPT if len(self.basis.centres) else MOST_KEPT // 4  # polynomials are quick
        if not self.keep or len(inputs) * self._shared > most:
            return self.basis(inputs[sample.points[points]])
        # Each policy of a comparison has a basis of its own, whose values must go when it does.
        kept: Any = sample.of_block(Basis, lambda _: WeakKeyDictionary())
        phi = kept.setdefault(self.basis, Memo()).get(self.inputs, lambda: self.basis(inputs))
        return phi[sample.points[points]]

    def regress(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        states, targets = weighted(states, weights, 0.5), weighted(targets, weights, 0.5)
        theta = self.solve(states.T @ states, states.T @ targets)
        return lambda phi: phi @ theta

    def regress_weights(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        """Poisson regression, which matches the targets' moments and stays positive."""
        scale = np.average(targets, weights=weights)
        if scale == 0:
            return self.regress(states, targets, weights)
        relative, theta = targets / scale, np.zeros(states.shape[1])
        ceiling, penalties = np.log(relative.max()), self._penalties(len(theta))
        # As in any generalised linear model, Newton's method starts from smoothed targets.
        linear = np.log((relative + 0.5) / 1.5)
        for _ in range(NEWTON_STEPS):
            fitted = np.exp(linear)
            scaled = states * np.sqrt(weighted(fitted, weights))[:, None]
            working = states.T @ weighted(fitted * linear + relative - fitted, weights)
            theta = np.linalg.solve(scaled.T @ scaled + np.diag(penalties + 1e-9), working)
            linear, before = (states @ theta).clip(-30, ceiling), linear
            if fitted @ (linear - before) ** 2 < 1e-3 * len(targets):
                break
        return lambda phi: scale * np.exp((phi @ theta).clip(-30, ceiling))

    def fit(
        self,
        states: Array,
        actions: Array,
        targets: Array,
        guess: Array | None = None,
        weights: Array | None = None,
    ) -> Array:
        f = weighted(self.logged(states, actions), weights, 0.5)
        guess = 0 * self.one if guess is None else guess
        return guess + self.solve(f.T @ f, f.T @ (weighted(targets, weights, 0.5) - f @ guess))

    def fit_each(
        self, states: Array, actions: Array, weights: Array | None = None
    ) -> Callable[[Array], Sequence[Any]]:
        f = weighted(self.logged(states, actions), weights, 0.5)
        span = _row_span(f)
        f = f @ span
        inverse = span @ self._inverse(f.T @ f)
        return lambda targets: list((inverse @ (f.T @ weighted(targets, weights, 0.5))).T)

    def at_each(self, fits: Sequence[Any], states: Array, actions: Array) -> Array:
        return self.logged(states, actions) @ np.transpose(fits)

    def regress_each_weight(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        span = _row_span(states)
        fit = super().regress_each_weight(states @ span, targets, weights)
        return lambda phi: fit(phi @ span)

    def refit(
        self, states: Array, actions: Array, residuals: Array, weights: Array | None = None
    ) -> tuple[Array, float]:
        """Only the polynomial terms are refitted: one step has too few rows for the RBF ones."""
        polynomial = self.basis.ends[2]
        f = weighted(self.logged(states[:, :polynomial], actions), weights, 0.5)
        gram = f.T @ f
        inverse, theta = self._inverse(gram), 0 * self.one
        theta[self._terms < polynomial] = inverse @ (f.T @ weighted(residuals, weights, 0.5))
        return theta, float(np.vdot(inverse, gram))

    def predict(self, parameters: Array, states: Array, menu: Array) -> Array:
        slopes, at = [], self._shared
        for run, width in self._runs:
            count = run.stop - (run.start or 0)
            coefficients = parameters[at : at + count * width].reshape(-1, width)
            slopes.append(states[:, :width] @ coefficients.T)
            at += count * width
        shared = states @ parameters[: self._shared]
        return shared[:, None] + self.code.combine(np.hstack(slopes), menu)

    def logged(self, phi: Array, actions: Array) -> Array:
        """(n, d) f(s, a)."""
        return self._features(phi, self.code.of(actions))

    def expected(self, sample: Sample, points: Array) -> Array:
        """(n, d) F(s), the mean of f under the target."""
        return self._features(self.encode(sample, points), self.code.expected(sample, points))

    def following(self, sample: Sample, rows: Array) -> Array:
        """(n, d) F(s'), as `Sample.at_next` gives it."""
        if not np.any(sample.successors[rows] >= 0):
            return np.zeros((len(rows), len(self.one)))
        ahead = self.expected(sample, sample.successors[rows])
        ahead[sample.successors[rows] < 0] = 0
        return ahead

    def sums(self, sample: Sample) -> Sums:
        size = len(self.one)
        gram, successors, rewards = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        for terms, factors, batches in self._by_action(sample):
            own, with_next, with_reward = np.zeros((terms.max() + 1,) * 2), 0.0, 0.0
            for rows, x in batches:
                scaled = weighted(x, sample.fit_weights(rows, pooled=True))
                own += scaled.T @ x
                with_next += scaled.T @ self.following(sample, rows)
                with_reward += sample.logged_rewards[rows] @ scaled
            gram += np.outer(factors, factors) * own[terms][:, terms]
            successors += factors[:, None] * np.take(with_next, terms, axis=0)
            rewards += factors * np.take(with_reward, terms)
        count = float(sample.weighted_rows(sample.transition_factors).sum())
        starts = total_weight(len(sample.starts), sample.start_weights)
        return Sums(gram, successors, rewards, count, self.start(sample), starts)

    def start(self, sample: Sample) -> Array:
        """(d,) the sum of F over the initial states."""
        weights, total = sample.start_weights, 0 * self.one
        for at in chunks(np.arange(len(sample.starts)), CHUNK):
            features = self.expected(sample, sample.starts[at])
            total += features.sum(axis=0) if weights is None else weights[at] @ features
        return total

    def inverse(self, sums: Sums) -> Array:
        return self._inverse(sums.gram)

    def successors(self, sums: Sums, step: int = 0) -> Array:
        return sums.successors

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return theta @ sums.gram

    def weighted_residuals(self, sample: Sample, spans: Iterable[tuple[Array, Array]]) -> Array:
        return np.sum([self._weighted(sample, *span) for span in spans], axis=0)

    def _weighted(self, sample: Sample, alphas: Array, thetas: Array) -> Array:
        # The alphas change slowly, so a truncated SVD shortens the sum over t.
        times, sizes, directions = linalg.svd(alphas, full_matrices=False)
        kept = sizes > 1e-7 * sizes[0]
        times, directions = (times * sizes)[:, kept], directions[kept].T
        now, later = thetas[:-1].T @ times, sample.gamma * thetas[1:].T @ times
        sums = np.zeros(sample.n_steps)
        for terms, factors, batches in self._by_action(sample):
            on_x = np.zeros((terms.max() + 1, 2 * len(now.T)))
            np.add.at(on_x, terms, factors[:, None] * np.hstack([directions, now]))
            for rows, x in batches:
                weights, q = np.split(x @ on_x, 2, axis=1)
                residuals = self.following(sample, rows) @ later - q
                residuals += np.outer(sample.logged_rewards[rows], times.sum(axis=0))
                sums[rows] = np.einsum("nk,nk->n", weights, residuals)
        return sums * sample.transition_factors

    def unseen(self, sums: Sums, visits: Iterable[Array], sample: Sample) -> tuple[float, float]:
        """Visits are out of support if their mean has more leverage than 99% of logged rows."""
        inverse = self._inverse(sums.gram)
        rows = evenly(sample, 1000)
        f = self.logged(self.encode(sample, rows), sample.actions[rows])
        edge = np.quantile(np.einsum("nd,nd->n", f @ inverse, f), 0.99)
        most = out_of_support_risk(self.encode, sample)
        for span in visits:
            mass = span[:, 0].clip(0)
            outside = np.einsum("td,td->t", span @ inverse, span) > edge * mass**2
            most = max(most, (mass * outside).max())
        return 0.0, most

    def novel(self, sums: Sums, sample: Sample) -> Array:
        return np.zeros(sample.n_steps, bool)

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        return self._minimax(sums, sums.gram - gamma * sums.successors, sums.rewards, gamma)

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, Array]:
        alpha = self._minimax(sums, sums.gram - gamma * sums.successors.T, start, gamma)
        return alpha, start + gamma * sums.successors.T @ alpha

    def solve(self, gram: Array, sums: Array) -> Array:
        """The ridge solution, for the leading features that `gram` covers."""
        if self.ridge == 0 or gram[0, 0] == 0:  # without rows, nothing fixes the intercept
            return linalg.pinvh(gram, rtol=1e-12) @ sums
        return np.linalg.solve(gram + np.diag(self._penalties(len(gram))), sums)

    def _minimax(self, sums: Sums, system: Array, goal: Array, gamma: float) -> Array:
        """argmin |goal - system x|^2 in the norm of P, plus a ridge on the scale of 1 - g."""
        eigenvalues, vectors = linalg.eigh(self._inverse(sums.gram))
        root = (vectors * np.sqrt(eigenvalues.clip(0))).T
        penalty = (1 - gamma) * np.diag(np.sqrt(self._penalties(len(goal))))
        stacked = np.vstack([root @ system, penalty]), np.append(root @ goal, 0 * goal)
        return linalg.lstsq(*stacked, cond=1e-12)[0]

    def _features(self, phi: Array, codes: Array) -> Array:
        n, at = phi.shape
        runs = [(codes[:, run], phi[:, :width]) for run, width in self._runs]
        f = np.empty((n, at + sum(code.shape[1] * psi.shape[1] for code, psi in runs)))
        f[:, :at] = phi
        for code, psi in runs:
            shape = n, code.shape[1], psi.shape[1]
            end = at + shape[1] * shape[2]
            np.multiply(code[:, :, None], psi[:, None], out=f[:, at:end].reshape(shape))
            at = end
        return f

    def _by_action(
        self, sample: Sample
    ) -> Iterator[tuple[Array, Array, Iterator[tuple[Array, Array]]]]:
        """Groups of transitions, each in batches of (rows, x) such that f = x[terms] * factors.

        Among the rows of one discrete action, x is phi, which is shorter than f.
        """

        def batches(rows: Array) -> Iterator[tuple[Array, Array]]:
            for at in chunks(rows, CHUNK):
                phi = self.encode(sample, at)
                yield at, phi if self.code.discrete else self.logged(phi, sample.actions[at])

        kinds = sample.actions if self.code.discrete else np.zeros(sample.n_steps, int)
        for action, rows in enumerate(group(kinds, kinds.max() + 1)):
            if len(rows := rows[sample.transition_factors[rows] > 0]) == 0:
                continue
            if self.code.discrete:
                factors = self.logged(np.ones((1, self._shared)), np.array([action]))[0]
                yield self._terms, factors, batches(rows)
            else:
                yield np.arange(len(self.one)), np.ones(len(self.one)), batches(rows)

    def _penalties(self, size: int) -> Array:
        return self.ridge * (np.arange(size) > 0)

    def _inverse(self, gram: Array) -> Array:
        return self.solve(gram, np.eye(len(gram)))


def _row_span(rows: Array) -> Array:
    """(d, at most n + 1) a basis of the intercept and the rows' span, where ridge fits lie."""
    if len(rows) + 1 >= rows.shape[1]:
        return np.eye(rows.shape[1])
    directions = np.linalg.qr(rows[:, 1:].T)[0]
    span = np.eye(rows.shape[1], len(rows) + 1)
    span[1:, 1:] = directions
    return span
