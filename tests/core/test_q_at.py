"""An estimator reads q at any action."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from opereg import InputError, Values, evaluate
from opereg.engine.crossfit import Job, cross_fit
from opereg.plugin import Tags
from opereg.score import mean_score
from opereg.testing import tiny_mdp
from opereg.testing.scenarios import scenarios
from opereg_plugins.estimators.auto.with_learner import WithLearner
from opereg_plugins.learners.least_squares import Linear


@dataclass(frozen=True, eq=False)
class Reader:
    """Keeps what `read` makes of each block."""

    read: object
    seen: list = field(default_factory=list)

    tags = Tags(streams=True)

    def needs(self, sample):
        return ["q"]

    def estimate(self, sample, nuisances):
        self.seen.append(self.read(sample, nuisances))
        return mean_score(sample, sample.rewards)


def on_menu(sample, nuisances):
    menu = sample.target.menu(slice(None)).swapaxes(0, 1)
    return np.column_stack([nuisances.q_at(actions) for actions in menu])


def test_it_is_the_true_q_on_exact_logs_and_0_at_the_horizon():
    reader = Reader(lambda sample, nuisances: (sample, on_menu(sample, nuisances)))
    evaluate(tiny_mdp.exact_logs(), tiny_mdp.TARGET, estimators=reader, folds=1)
    ((sample, q),), truth = reader.seen, np.pad(tiny_mdp.true_q(), ((0, 1), (0, 0), (0, 0)))
    assert sample.point_steps.max() == 3
    np.testing.assert_allclose(q, truth[sample.point_steps, sample.observations], atol=1e-10)


@pytest.mark.parametrize("through_auto", [False, True])
@pytest.mark.parametrize("scenario", [scenarios()[it] for it in (0, 3, 4)], ids=lambda it: it.name)
def test_its_mean_over_the_menu_is_v_on_each_block(scenario, through_auto):
    reader = Reader(lambda it, fit: (it.target.mean(on_menu(it, fit), slice(None)), fit.q.v))
    estimator = WithLearner(reader, Linear(ridge=50, pool=True)) if through_auto else reader
    cross_fit([Job.of("reader", estimator, scenario.problem(scenario.draw(0), in_blocks=True))])
    assert len(reader.seen) == 3
    for mean, v in reader.seen:
        np.testing.assert_allclose(mean, v, atol=1e-5)


def test_a_known_q_is_read_at_continuous_actions_that_no_policy_took():
    reader = Reader(lambda sample, nuisances: nuisances.q_at([7.0])[: sample.n_steps])
    line = scenarios()[4]
    evaluate(line.draw(0), line.target, estimators=reader, q=lambda seen, moves: moves[:, 0] ** 2)
    np.testing.assert_array_equal(reader.seen[0], 49.0)


@pytest.mark.parametrize("actions", [2, -1, 0.5, "left", [0, 1]])
def test_actions_that_do_not_fit_are_refused(actions):
    reader = Reader(lambda _, nuisances: nuisances.q_at(actions))
    with pytest.raises(InputError, match="q_at takes numbers from 0 to 1"):
        evaluate(tiny_mdp.sampled_logs(), tiny_mdp.TARGET, estimators=reader)


def test_a_model_whose_v_ignores_the_target_is_refused():
    class Fixed:
        def fit_q(self, fold):
            return lambda sample: Values(1.0 * sample.actions, np.full(len(sample.points), 0.5))

    with pytest.raises(InputError, match="cannot give q at other actions"):
        evaluate(tiny_mdp.sampled_logs(), [0.5, 0.5], estimators=Reader(on_menu), q=Fixed())
