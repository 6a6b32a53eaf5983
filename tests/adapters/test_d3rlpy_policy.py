import pickle

import numpy as np
import pytest

from opereg import (
    InputError,
    as_policy,
    collect,
    epsilon_greedy,
    greedy,
    softmax,
    stochastic,
    with_noise,
)
from opereg.io.policies import as_values
from opereg_adapters.d3rlpy.policy import fqe_values
from opereg_adapters.networks import BATCH_ROWS
from sampled_actions import assert_draws_from

d3rlpy = pytest.importorskip("d3rlpy")
torch = pytest.importorskip("torch")
algos = d3rlpy.algos

SEEN = np.random.default_rng(0).normal(50, 10, (BATCH_ROWS + 5, 4))


def built(config, shape=(4,), actions=3, **options):
    """A model with random weights, an observation scaler, dropout and batch norm."""
    torch.manual_seed(0)
    encoder = d3rlpy.models.VectorEncoderFactory([16], dropout_rate=0.5, use_batch_norm=True)
    options |= {name: encoder for name in config.__dataclass_fields__ if "encoder_factory" in name}
    if shape == (4,):
        scaler = d3rlpy.preprocessing.StandardObservationScaler(np.full(4, 50.0), np.full(4, 3.0))
        options["observation_scaler"] = scaler
    algo = config(**options).create()
    algo.create_impl(shape, actions)
    return algo


class Joined(torch.nn.Linear):
    def forward(self, parts):
        return super().forward(torch.cat(list(parts), dim=1))


class JoinedFactory(d3rlpy.models.EncoderFactory):
    """d3rlpy's own encoders take no tuples."""

    def create(self, observation_shape):
        return Joined(5, 8)


def modes(algo):
    networks = algo.impl.modules.get_torch_modules().values()
    return [layer.training for network in networks for layer in network.modules()]


@pytest.mark.parametrize(
    "name", ["DQN", "DoubleDQN", "NFQ", "DiscreteCQL", "DiscreteBCQ", "DiscreteSAC", "DiscreteBC"]
)
def test_greedy_is_predict(name):
    algo = built(getattr(algos, f"{name}Config"))
    policy = greedy(algo)
    probabilities = policy(SEEN)
    algo.impl.modules.set_eval()
    assert np.array_equal(probabilities, np.eye(3)[algo.predict(SEEN)])
    assert len(np.unique(probabilities, axis=0)) > 1
    assert policy.name == f"greedy {name}"


def test_bcq_is_not_the_argmax_of_q():
    algo = built(algos.DiscreteBCQConfig, action_flexibility=0.9)
    chosen = as_policy(algo)(SEEN).argmax(axis=1)
    algo.impl.modules.set_eval()
    q = [algo.predict_value(SEEN, np.full(len(SEEN), action)) for action in range(3)]
    assert (chosen != np.argmax(q, axis=0)).any()


@pytest.mark.parametrize("config", [algos.DiscreteSACConfig, algos.DiscreteBCConfig])
def test_two_forms_need_a_choice_and_leave_the_mode_alone(config):
    algo = built(config)
    with pytest.raises(InputError, match="greedy and a stochastic form"):
        as_policy(algo)
    for switch in (algo.impl.modules.set_train, algo.impl.modules.set_eval):
        switch()
        before = modes(algo)
        soft, hard = stochastic(algo)(SEEN), greedy(algo)(SEEN)
        assert modes(algo) == before
        assert np.array_equal(soft.argmax(axis=1), hard.argmax(axis=1))  # so both are scaled
        assert np.allclose(stochastic(algo)(SEEN[:1]), soft[:1], atol=1e-6)  # no dropout


def test_stochastic_sac_is_what_sample_action_draws():
    algo = built(algos.DiscreteSACConfig)
    algo.impl.modules.set_eval()
    drawn = algo.sample_action(np.tile(SEEN[:1], (20_000, 1)))
    assert np.allclose(stochastic(algo)(SEEN[:1]), np.bincount(drawn) / 20_000, atol=0.015)


def test_epsilon_greedy_logs_its_probabilities():
    policy = epsilon_greedy(built(algos.DiscreteCQLConfig, actions=2), 0.3)
    assert policy.name == "greedy DiscreteCQL with epsilon 0.3"
    assert set(np.exp(collect("CartPole-v1", policy, 9).log_propensities).round(9)) == {0.15, 0.85}


def test_a_file_keeps_its_scaler_and_stdout_stays_clean(tmp_path, capsys):
    algo, path = built(algos.DiscreteCQLConfig), tmp_path / "model.d3"
    algo.save(str(path))
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | {"version": "2.0.0"}))
    assert np.array_equal(as_policy(str(path))(SEEN), greedy(algo)(SEEN))
    assert capsys.readouterr().out == ""


def test_weights_alone_are_refused(tmp_path):
    built(algos.DQNConfig).save_model(str(tmp_path / "weights.d3"))
    with pytest.raises(InputError, match=r"(?s)weights\.d3: .*algo\.save"):
        as_policy(tmp_path / "weights.d3")


def test_scalars_tuples_and_dicts():
    states = np.arange(5)
    assert greedy(built(algos.DQNConfig, (1,)))(states).shape == (5, 3)
    algo = algos.DiscreteBCConfig(encoder_factory=JoinedFactory()).create()
    algo.create_impl([(4,), (1,)], 3)
    expected = algo.predict([SEEN[:5], states[:, None]])
    for seen in ((SEEN[:5], states), {"a": SEEN[:5], "b": states}):
        for form in (greedy, stochastic):
            assert np.array_equal(form(algo)(seen).argmax(axis=1), expected)


def test_observations_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"shape \(4,\).*\(3,\)"):
        greedy(built(algos.DQNConfig))(SEEN[:, :3])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: built(algos.SACConfig), "--form stochastic"),
        (lambda: algos.BCQConfig().create(), "random candidates"),
        (lambda: algos.BEARConfig().create(), "random candidates"),
        (lambda: algos.CRRConfig().create(), "random candidates"),
        (lambda: algos.DiscreteDecisionTransformerConfig().create(), "--target-return"),
        (lambda: algos.DQNConfig().create(), "Fit or load it"),
        (lambda: algos.DiscreteRandomPolicyConfig().create(), "uniform"),
        (
            lambda: d3rlpy.ope.DiscreteFQE(built(algos.DQNConfig), d3rlpy.ope.FQEConfig()),
            "is not one",
        ),
        (algos.DQNConfig, "not a d3rlpy algorithm"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        as_policy(make())


def test_a_q_learner_has_no_stochastic_form():
    with pytest.raises(InputError, match="no stochastic form"):
        stochastic(built(algos.DQNConfig))


def q_values(algo):
    algo.impl.modules.set_eval()
    return np.stack([algo.predict_value(SEEN, np.full(len(SEEN), a)) for a in range(3)], axis=1)


def test_softmax_is_over_the_critics_mean():
    algo = built(algos.DQNConfig, n_critics=2)
    probabilities, weights = softmax(algo, 0.5)(SEEN), np.exp(q_values(algo) / 0.5)
    assert np.allclose(probabilities, weights / weights.sum(axis=1, keepdims=True), atol=1e-5)


def test_softmax_keeps_bcqs_mask_and_is_sacs_own_at_1():
    bcq, sac = (
        built(algos.DiscreteBCQConfig, action_flexibility=0.9),
        built(algos.DiscreteSACConfig),
    )
    assert np.array_equal(softmax(bcq, 1)(SEEN).argmax(axis=1), greedy(bcq)(SEEN).argmax(axis=1))
    assert np.allclose(softmax(sac, 1)(SEEN), stochastic(sac)(SEEN), atol=1e-6)


def stretched(name, **options):
    scaler = d3rlpy.preprocessing.MinMaxActionScaler(np.array([-1.0]), np.array([5.0]))
    return built(getattr(algos, f"{name}Config"), actions=1, action_scaler=scaler, **options)


@pytest.mark.parametrize("name", ["BC", "DDPG", "TD3", "TD3PlusBC", "SAC", "CQL", "IQL", "AWAC"])
def test_a_continuous_greedy_form_is_predict(name, tmp_path):
    algo = stretched(name)
    algo.save(str(tmp_path / "model.d3"))
    policy = (as_policy if name.endswith(("BC", "PG", "3")) else greedy)(tmp_path / "model.d3")
    algo.impl.modules.set_eval()
    assert np.allclose(policy.sample(SEEN, None), algo.predict(SEEN), atol=1e-5)
    assert policy.log_prob(SEEN, algo.predict(SEEN)) is None
    assert np.array_equal(with_noise(policy, 0.1).bounds, [[-1], [5]])


@pytest.mark.parametrize("name", ["SAC", "CQL", "CalQL", "IQL", "AWAC"])
def test_a_continuous_stochastic_form_is_what_sample_action_draws(name):
    algo, seen = stretched(name), 50 + np.array([[1.0, -2, 0, 1]])
    algo.impl.modules.set_eval()
    drawn = algo.sample_action(np.tile(seen, (20_000, 1)))
    algo.impl.modules.set_train()
    assert_draws_from(stochastic(algo), seen, drawn, -1, 5)


def fqe_of(algo, kind, shared=True, **options):
    if shared:
        options |= {it: getattr(algo, it) for it in ("observation_scaler", "action_scaler")}
    fqe = kind(algo, d3rlpy.ope.FQEConfig(gamma=0.9, **options))
    fqe.create_impl((4,), algo.action_size)
    return fqe


def test_an_fqe_gives_q_in_logged_rewards():
    scaler = d3rlpy.preprocessing.MultiplyRewardScaler(10.0)
    fqe = fqe_of(built(algos.DQNConfig), d3rlpy.ope.DiscreteFQE, reward_scaler=scaler)
    assert np.allclose(as_values(fqe)(SEEN), q_values(fqe) / 10, atol=1e-6)
    assert as_values(fqe).gamma == 0.9
    assert as_values(fqe.algo) is as_values(SEEN) is None
    fqe, actions = fqe_of(stretched("TD3"), d3rlpy.ope.FQE, reward_scaler=scaler), SEEN[:, :1] / 20
    assert np.allclose(as_values(fqe)(SEEN, actions), fqe.predict_value(SEEN, actions) / 10)


def test_an_fqes_traps_are_refused():
    algo, kind, scalers = built(algos.DQNConfig), d3rlpy.ope.DiscreteFQE, d3rlpy.preprocessing
    with pytest.raises(InputError, match=r"observation_scaler=algo\.observation_scaler"):
        as_values(fqe_of(algo, kind, shared=False))
    with pytest.raises(InputError, match="clips"):
        as_values(fqe_of(algo, kind, reward_scaler=scalers.ClipRewardScaler(-1, 1)))
    shifted = fqe_of(algo, kind, reward_scaler=scalers.StandardRewardScaler(3.0, 2.0, eps=0.0))
    with pytest.raises(InputError, match="shifts"):
        as_values(shifted)
    expected = 2 * q_values(shifted) + 3 / (1 - 0.9)
    assert np.allclose(fqe_values(shifted, never_terminates=True)(SEEN), expected, atol=1e-4)
