"""Evaluating while d3rlpy trains: on held-out episodes, with frames stacked as in training."""

from dataclasses import replace

import numpy as np
import pytest

from opereg import InputError, Trajectories, collect, epsilon_greedy, evaluate, greedy, load
from opereg_adapters.d3rlpy.evaluator import OffPolicyEvaluator
from opereg_adapters.d3rlpy.frames import stack_frames
from opereg_adapters.d3rlpy.logs import to_d3rlpy
from opereg_adapters.held_out import count_shared
from opereg_plugins.learners.least_squares import Linear

d3rlpy = pytest.importorskip("d3rlpy")

SETTINGS = {"estimators": ["pdis"], "gamma": 0.9}
TRAINING = collect("CartPole-v1", "uniform", 30, horizon=5)
UNVARIED = collect("CartPole-v1", "uniform", 200, horizon=5, seed=1)
"""Its rewards are all 1, which makes every estimate unreliable."""
HELD_OUT = replace(UNVARIED, rewards=UNVARIED.observations[:, 1])


def soft(algo):
    return epsilon_greedy(algo, 0.5)


def fit(dataset, **evaluators):
    d3rlpy.seed(0)
    algo, quiet = d3rlpy.algos.DQNConfig().create(), d3rlpy.logging.NoopAdapterFactory()
    options = {"evaluators": evaluators, "logger_adapter": quiet, "show_progress": False}
    return algo, [metrics for _, metrics in algo.fit(dataset, 4, 2, **options)]


def buffer(episodes, n_frames=1):
    picker = d3rlpy.dataset.FrameStackTransitionPicker(n_frames)
    return d3rlpy.dataset.ReplayBuffer(d3rlpy.dataset.InfiniteBuffer(), picker, episodes=episodes)


def test_the_evaluator_scores_each_epoch():
    evaluator = OffPolicyEvaluator(HELD_OUT, soft, **SETTINGS)
    algo, epochs = fit(to_d3rlpy(TRAINING), **evaluator.with_interval("ope"))
    assert [metrics["ope"] for metrics in epochs] == [it.value for it in evaluator.reports]
    fresh = evaluate(HELD_OUT, soft(algo), **SETTINGS)
    assert evaluator.reports[1].to_dict() == fresh.to_dict()
    assert (epochs[1]["ope_low"], epochs[1]["ope_high"]) == fresh.interval
    assert list(evaluator.comparison()) == ["epoch 1", "epoch 2"]
    with pytest.raises(InputError, match="gama"):
        OffPolicyEvaluator(HELD_OUT, gama=0.9)


def test_an_unreliable_estimate_is_not_logged_as_a_number(caplog):
    evaluator = OffPolicyEvaluator(UNVARIED, soft, **SETTINGS)
    _, epochs = fit(to_d3rlpy(TRAINING), **evaluator.with_interval())
    assert np.isnan([epochs[1][name] for name in ("value", "value_low", "value_high")]).all()
    assert evaluator.reports[1].verdict == "unreliable"
    assert np.isfinite(evaluator.reports[1].value)
    assert "epoch 2 is unreliable" in caplog.text


def test_epochs_share_the_work_that_reads_no_policy():
    encoded = []
    learner = Linear(encoder=lambda seen: encoded.append(len(seen)) or seen)
    evaluator = OffPolicyEvaluator(HELD_OUT, soft, estimators="dm", q=learner)
    fit(to_d3rlpy(TRAINING), ope=evaluator)
    assert (len(evaluator.reports), len(encoded)) == (2, 1)


def test_training_episodes_are_refused_however_they_arrive(tmp_path):
    dataset = to_d3rlpy(replace(TRAINING, rewards=TRAINING.rewards - 1))
    TRAINING.to_frame().to_csv(tmp_path / "logs.csv", index=False)
    with (tmp_path / "logs.h5").open("w+b") as file:
        dataset.dump(file)
    sources = [TRAINING, dataset, tmp_path / "logs.csv", tmp_path / "logs.h5"]
    sources += [stack_frames(TRAINING, 2), dataset.episodes[::-1]]
    one = [*to_d3rlpy(HELD_OUT).episodes[1:30], dataset.episodes[7]]
    for source, shared in [*((it, 30) for it in sources), (one, 1)]:
        with pytest.raises(InputError, match=rf"^{shared} of .* 30 .*logs\.split\(fraction, seed"):
            fit(dataset, ope=OffPolicyEvaluator(source))


@pytest.mark.parametrize("horizon", [1, 3, 30])
def test_episodes_that_are_equal_by_chance_are_not_shared(horizon):
    episodes = to_d3rlpy(collect("FrozenLake-v1", "uniform", 600, horizon=horizon)).episodes
    for seed in range(10):
        rng = np.random.default_rng(seed)
        shuffled, cut = [episodes[i] for i in rng.permutation(600)], rng.integers(10, 590)
        assert count_shared(shuffled[:cut], shuffled[cut:]) == 0
    assert count_shared(episodes, episodes) == 600
    if horizon == 30:
        assert count_shared(episodes[:100], episodes) == 100
        assert count_shared(episodes[:350], episodes[250:]) >= 100


@pytest.mark.parametrize("shapes", [[(3,)], [(2, 4, 4)], [(1,), (2, 3)]])
def test_frames_are_stacked_as_the_picker_does(shapes):
    rng = np.random.default_rng(0)
    parts = [rng.random((9, *shape), np.float32) for shape in shapes]
    seen, finals = (tuple(part[rows] for part in parts) for rows in (slice(7), slice(7, 9)))
    logs = Trajectories(
        observations=seen,
        actions=np.arange(7),
        rewards=np.ones(7),
        offsets=[0, 1, 3, 7],
        terminated=[True] * 3,
        final_observations=finals,
        has_final=[True, False, True],
    )
    dataset = buffer(to_d3rlpy(logs).episodes, 3)
    picked = [dataset.transition_picker(it, t) for it in dataset.episodes for t in range(it.size())]
    stacked, read = stack_frames(logs, 3), load(dataset).observations
    for i, part in enumerate(stacked.observations):
        expected = [it.observation[i] if len(shapes) > 1 else it.observation for it in picked]
        assert np.array_equal(part, expected)
        assert np.array_equal(read[i] if len(shapes) > 1 else read, expected)
        onward = np.concatenate([part[[0, 6], shapes[i][0] :], finals[i]], axis=1)
        assert np.array_equal(stacked.final_observations[i], onward)


def test_a_model_of_stacked_frames_works_on_its_dataset_and_on_held_out_logs(tmp_path):
    dataset, stacked = buffer(to_d3rlpy(TRAINING).episodes, 3), stack_frames(HELD_OUT, 3)
    plain, ready = (OffPolicyEvaluator(it, soft, **SETTINGS) for it in (HELD_OUT, stacked))
    algo, epochs = fit(dataset, plain=plain, ready=ready)
    expected = evaluate(stacked, soft(algo), **SETTINGS).value
    assert epochs[1]["plain"] == epochs[1]["ready"] == expected

    with (path := tmp_path / "logs.h5").open("w+b") as file:
        dataset.dump(file)
    settings = SETTINGS | {"behavior": "uniform"}
    expected = evaluate(stack_frames(TRAINING, 3), soft(algo), **SETTINGS).value
    assert evaluate(dataset, soft(algo), **settings).value == pytest.approx(expected)
    from_file = evaluate(path, soft(algo), columns={"n_frames": "3"}, **settings)
    assert from_file.value == pytest.approx(expected)
    with pytest.raises(InputError, match="--frames d3rlpy:3"):
        evaluate(path, greedy(algo), **settings)
    with pytest.raises(InputError, match="n_frames is 'many'"):
        load(path, {"n_frames": "many"})
