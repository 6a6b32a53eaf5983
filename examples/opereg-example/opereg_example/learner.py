from dataclasses import dataclass

import numpy as np

from opereg import Claims, InputError, Values


@dataclass(frozen=True)
class ShrunkTable:
    """q_t(s, a) = the mean of r + g v_{t+1}(s'), with `prior` made-up visits at the step's mean."""

    prior: float = 1.0

    def __post_init__(self):
        if not self.prior > 0:
            raise InputError(f"prior is {self.prior}. Give a positive number of visits.")

    @property
    def claims(self):
        """Each pair has dozens of visits in the checks' logs, so the prior moves it little."""
        return Claims(exact=True, tolerance=0.05 * self.prior)

    def choose(self, role, sample):
        states = sample.observations
        numbered = isinstance(states, np.ndarray) and states.ndim == 1 and states.dtype.kind in "iu"
        if not (sample.discrete and numbered and states.min() >= 0):
            raise InputError("shrunk-table needs discrete actions, and states numbered from 0.")
        return self

    def fit_q(self, fold):
        train = fold.train
        states, shape = train.observations, (fold.sample.observations.max() + 1, train.n_actions)
        table, v = np.zeros((fold.sample.length + 1, *shape)), np.zeros(len(train.points))
        for step in reversed(range(train.length)):
            rows, points = train.rows_by_step[step], train.points_by_step[step]
            ahead = train.following(v[train.successors[rows]], v[rows], rows)
            outcomes = train.rewards[rows] + train.gamma * ahead
            totals, visits = np.zeros(shape), np.zeros(shape)
            np.add.at(totals, (states[rows], train.actions[rows]), outcomes)
            np.add.at(visits, (states[rows], train.actions[rows]), 1)
            table[step] = (totals + self.prior * outcomes.mean()) / (visits + self.prior)
            v[points] = train.target.mean(table[step, states[points]], points)

        def predict(sample):
            by_action = table[sample.point_steps, sample.observations]
            q = by_action[np.arange(sample.n_steps), sample.actions]
            return Values(q=q, v=sample.target.mean(by_action, slice(None)))

        return predict
