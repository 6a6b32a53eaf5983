"""Choose features for continuous observations, by held-out Bellman residuals.

The classes run from linear to quadratic with RBF features. The choice is the simplest one whose
residuals no richer class can predict on held-out episodes, so a linear truth stays linear.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opereg import Sample
from opereg.plugin import Array
from opereg_plugins.learners.functions.action_codes import ActionCode, action_code
from opereg_plugins.learners.functions.bases import (
    Basis,
    quadratic_basis,
    spectral_metric,
    with_rbf,
)
from opereg_plugins.learners.functions.families import Sums, weighted
from opereg_plugins.learners.functions.features import MOST_INTERACTIONS, Features
from opereg_plugins.learners.observations.inputs import Encoding
from opereg_plugins.learners.solvers.pooling import Pooled
from opereg_plugins.learners.subsamples import at_random, draw_values, shuffled_episodes

MOST_ROWS = 12_000
"""The transitions that the choice is made on, so that its cost does not grow with the logs."""
MOST_CODES = 2**21
"""Or fewer, so that those times the actions are at most this many."""
FEATURED_ROWS = 4000
"""Or with action features, whose classes are all wide, this many."""
RIDGES = (1e-3, 3e-2, 1.0, 100.0)
INITIAL_RBF, MOST_RBF, ROWS_PER_FEATURE = 48, 190, 40
RATIO_RBF = 64
BANDWIDTH = 2.0
"""RBF features twice as wide as they are apart overlap enough to follow a smooth q closely."""
NEGLIGIBLE = 1e-6
"""A gain under this share of the rewards' sum of squares is only the ridge's bias."""
SIGNIFICANT = 2.0
"""The standard errors by which a richer class must do better."""


def tuned_features(sample: Sample, inputs: Encoding, seed: int) -> Features:
    usable = (sample.transitions | (sample.steps + 1 == sample.horizon)) & (
        sample.residual_factors > 0
    )
    featured = sample.target.features is not None
    most = FEATURED_ROWS if featured else min(MOST_ROWS, MOST_CODES // sample.n_actions)
    rows = at_random(sample, usable, most, seed)
    points = draw_values(inputs.of_block(sample), sample, seed)
    linear, quadratic = Basis(points.shape[1]), quadratic_basis(points)
    plain, curved = (action_code(sample, shape, seed) for shape in ("linear", "quadratic"))

    def candidate(
        basis: Basis, code: ActionCode = curved, room: int = MOST_INTERACTIONS
    ) -> Candidate:
        return Candidate(Features(inputs, basis, code, 0.1, room, keep=False), sample, rows)

    candidates = [candidate(linear, plain, room=0), candidate(linear), candidate(quadratic)]
    if not sample.discrete:
        # Before any higher powers, try a quadratic in the state and action together.
        candidates.insert(2, candidate(quadratic, room=_bilinear(linear, plain)))
    elif sample.log_propensities is None and (additive := _additive(quadratic)):
        # A curve that q and the estimated behaviour both miss is a bias. Among all products, the
        # noise of the rest would hide a curve in one input.
        candidates.insert(2, candidate(additive, room=_bilinear(linear, plain)))
        candidates.insert(1, candidate(additive, plain, room=0))
    if featured:  # a target that matches actions to states earns by their products, however weak
        candidates[0] = candidate(linear, plain)
    polynomials = len(candidates)
    room = MOST_INTERACTIONS // max(plain.size, 1) - quadratic.ends[-1]
    n_rbf = min(MOST_RBF, sample.n_steps // (ROWS_PER_FEATURE * min(plain.size + 1, 4)))
    n_rbf = min(n_rbf, room) if room >= INITIAL_RBF else n_rbf
    if quadratic.products.size and n_rbf >= 4:
        # A first fit shows along which directions q changes, and the RBFs are narrowed along those.
        whitening = spectral_metric(points.T @ points / len(points), -0.5, 0.01)
        initial = candidate(with_rbf(quadratic, points, whitening, min(n_rbf, INITIAL_RBF), 1.5))
        metric = spectral_metric(
            initial.tune_ridge().gradient_outer_product(points[:512]), 0.5, 1e-4
        )
        candidates.append(candidate(with_rbf(quadratic, points, metric, n_rbf, BANDWIDTH)))
    if not sample.discrete:
        candidates.append(candidate(candidates[-1].family.basis, action_code(sample, "rbf", seed)))
    for rank, chosen in enumerate(candidates):
        if rank >= polynomials or rank + 1 == len(candidates):
            chosen.tune_ridge()
        if not any(richer.predicts(chosen.residuals()) for richer in candidates[rank + 1 :]):
            break
    return replace(chosen.family, keep=True)


def ratio_features(of_q: Features, sample: Sample, seed: int) -> Features:
    """Features for a log-linear ratio, which is fitted on one step's rows at a time.

    Quadratic terms give the ratio of two Gaussians. Where q needed RBF features, the ratio gets
    fewer and narrower ones, to correct what q's still miss.
    """
    points = draw_values(of_q.inputs.of_block(sample), sample, seed)
    basis, ridge = quadratic_basis(points), 1.0
    if len(of_q.basis.centres):
        n_rbf = min(RATIO_RBF, sample.n_episodes // 8)
        basis, ridge = with_rbf(basis, points, of_q.basis.metric, n_rbf, bandwidth=1.0), 0.01
    return Features(of_q.inputs, basis, action_code(sample, "quadratic", seed), ridge, 0)


def balancing_features(of_ratio: Features) -> Features:
    """The ratio's features plus state-action products, for weights that balance actions too."""
    return replace(of_ratio, ridge=1.0, interactions=_bilinear(of_ratio.basis, of_ratio.code))


def _additive(quadratic: Basis) -> Basis | None:
    """With the squares alone, if those are under half of its products."""
    squares = quadratic.products[:, quadratic.products[0] == quadratic.products[1]]
    few = 0 < 2 * squares.size < quadratic.products.size
    return replace(quadratic, products=squares) if few else None


def _bilinear(basis: Basis, code: ActionCode) -> int:
    """The number of products of a linear term in the state and one in the action."""
    return basis.ends[1] * code.leading


class Candidate:
    """One class of features on a sample of transitions, in two halves of whole episodes."""

    def __init__(self, family: Features, sample: Sample, rows: Array) -> None:
        self.family, self._sample, weights = family, sample, sample.fit_weights(rows)
        features = family.logged(family.encode(sample, rows), sample.actions[rows])
        self._rewards, self._features, self._following = (
            weighted(it, weights, 0.5)
            for it in (sample.logged_rewards[rows], features, family.following(sample, rows))
        )
        self._ones = self._features @ family.one  # weighted, as the rows are
        self._halves = [shuffled_episodes(sample)[rows] % 2 == half for half in (0, 1)]
        self._grams = [self._features[half].T @ self._features[half] for half in self._halves]
        successors = self._features.T @ self._following
        self._sums = Sums(sum(self._grams), successors, self._rewards @ self._features, len(rows))
        self._solve()

    def targets(self) -> Array:
        """r + g v(s'), at a step with about half the longest episode still to go."""
        return self._rewards + self._sample.gamma * self._ahead

    def residuals(self) -> Array:
        return self.targets() - self._features @ self._theta

    def predicts(self, residuals: Array) -> bool:
        """Whether this class lowers their held-out squared error significantly."""
        gains = (residuals**2 - self._errors(residuals, ridge) for ridge in RIDGES[1:])
        census = self._sample.census
        rewards = self._rewards - self._ones * census.reward_origin
        floor = NEGLIGIBLE * rewards @ rewards + len(rewards) * census.rounding**2
        return any(gain.sum() > SIGNIFICANT * np.linalg.norm(gain) + floor for gain in gains)

    def tune_ridge(self) -> Candidate:
        """Take the least ridge that is about as good as the best, and whose backup is stable."""
        ridges, family = np.array(RIDGES), self.family
        errors = np.array([self._errors(self.targets(), ridge).sum() for ridge in ridges])
        for ridge in ridges[np.argmax(errors <= 1.1 * errors.min()) :]:
            self.family = replace(family, ridge=ridge)
            if self._solve():
                break
        return self

    def gradient_outer_product(self, points: Array) -> Array:
        """The mean outer product of the gradients of q, over `points` and actions."""

        def q(inputs: Array) -> Array:
            return self.family.predict(
                self._theta, self.family.basis(inputs), self.family.examples
            ).ravel()

        steps = 0.02 * np.eye(points.shape[1])
        gradients = np.array([q(points + step) - q(points - step) for step in steps])
        return gradients @ gradients.T

    def _solve(self) -> bool:
        pooled = Pooled(self.family, self._sums, self._sample)
        thetas = pooled.thetas(0, min((self._sample.census.length + 1) // 2, 200))
        self._theta, later = thetas[:2]
        level = pooled.level(later)
        self._ahead = self._following @ (later - level * self.family.one) + level * self._ones
        return not pooled.diverged

    def _errors(self, targets: Array, ridge: float) -> Array:
        """Each row's squared error under the regression on the other half."""
        family, predictions = replace(self.family, ridge=ridge), np.empty(len(targets))
        for half, gram in zip(self._halves, self._grams, strict=True):
            theta = family.solve(
                gram + 1e-9 * np.diag(family.one), (targets * half) @ self._features
            )
            predictions[~half] = (self._features @ theta)[~half]
        return (targets - predictions) ** 2
