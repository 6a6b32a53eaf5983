"""Decision Transformers, against d3rlpy's own stateful wrapper."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

from cued import Cued, copies
from opereg import InputError, as_policy, collect, evaluate, greedy, stochastic, with_frames
from opereg.cli import main

d3rlpy = pytest.importorskip("d3rlpy")
torch = pytest.importorskip("torch")
algos, scalers = d3rlpy.algos, d3rlpy.preprocessing
BOX = spaces.Box(1, 5, (2,))


def built(config, logs, context_size=3, **options):
    torch.manual_seed(0)
    sizes = {"num_heads": 2, "num_layers": 1, "max_timestep": 5, "context_size": context_size}
    encoder = d3rlpy.models.VectorEncoderFactory([8], exclude_last_activation=True)
    key = "actor_encoder_factory" if config is algos.TACRConfig else "encoder_factory"
    algo = config(**{key: encoder}, **sizes, **options).create()
    algo.create_impl(logs.observations.shape[1:], 3 if logs.discrete else 2)
    for weights in algo.impl.modules.transformer.parameters():  # it starts all but constant
        torch.nn.init.normal_(weights, std=0.4)
    return algo


def wrapper_outputs(algo, logs, target):
    """What the wrapper's sampler is given at each step, when it takes the logged actions."""
    outputs = []

    def sampler(output):
        outputs.append(output)
        action = logs.actions[len(outputs) - 1]
        return action if logs.discrete else action.astype(np.float32)

    wrapper = algo.as_stateful_wrapper(target, sampler)
    for start, stop in pairwise(logs.offsets):
        wrapper.reset()
        for row in range(start, stop):
            wrapper.predict(logs.observations[row], logs.rewards[row - 1] * (row > start))
    return np.array(outputs)


SCALED = {
    "observation_scaler": scalers.StandardObservationScaler(np.ones(3), np.full(3, 2.0)),
    "action_scaler": scalers.MinMaxActionScaler(BOX.low, BOX.high),
    "reward_scaler": scalers.MinMaxRewardScaler(-1, 9),
}


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (algos.DecisionTransformerConfig, SCALED),
        (algos.DecisionTransformerConfig, {"context_size": 1}),
        (algos.TACRConfig, {}),
    ],
)
def test_continuous_actions_are_the_wrappers(config, options, tmp_path):
    env = copies(lambda: Cued(actions=BOX))
    algo = built(config, collect(env, "uniform", 3), **options)
    algo.save(str(tmp_path / "dt.d3"))
    for policy in greedy(tmp_path / "dt.d3", target_return=9), algo.as_stateful_wrapper(9):
        logs = collect(env, policy, 6)
        np.testing.assert_allclose(logs.actions, wrapper_outputs(algo, logs, 9), atol=1e-4)
    assert logs.lengths.max() == 7 and logs.actions.std() > 0.01


def log_probabilities(logits, columns):
    return torch.tensor(logits).log_softmax(1).numpy()[np.arange(len(columns)), columns]


@pytest.mark.parametrize("words", [None, np.array(["down", "left", "up"]), np.array([-1, 0, 1])])
def test_discrete_probabilities_are_the_wrappers(words, tmp_path):
    algo = built(algos.DiscreteDecisionTransformerConfig, collect(copies(Cued), "uniform", 3))
    logs = collect(copies(Cued), stochastic(algo, target_return=9), 8)
    own = log_probabilities(wrapper_outputs(algo, logs, 9), logs.actions)
    np.testing.assert_allclose(logs.log_propensities, own, atol=1e-5)
    if words is not None:
        labels = None if words.dtype.kind == "U" else words
        logs = replace(logs, actions=words[logs.actions], action_labels=labels)
    logs.save(tmp_path / "logs")
    algo.save(str(tmp_path / "dt.d3"))
    line = f"evaluate {tmp_path}/logs --policy {tmp_path}/dt.d3 --form stochastic --horizon 7"
    assert "--target-return 500" in CliRunner().invoke(main, line).output
    result = CliRunner().invoke(main, f"{line} --target-return 9 -e pdis --json")
    assert json.loads(result.stdout)["value"] == pytest.approx(logs.returns().mean(), rel=1e-4)


def test_a_wrapper_gives_its_sampler_and_frames_may_be_stacked():
    single = collect(copies(Cued), "uniform", 8)
    algo = built(algos.DiscreteDecisionTransformerConfig, single.stacked(2, "d3rlpy"))
    warm = algo.as_stateful_wrapper(9, algos.SoftmaxTransformerActionSampler(2))
    with pytest.raises(InputError, match="--form greedy"):
        as_policy(warm)
    with pytest.raises(InputError, match="--frames d3rlpy:2"):
        evaluate(single, stochastic(warm), horizon=7)
    logs = collect(copies(Cued), with_frames(stochastic(warm), 2, "d3rlpy"), 6)
    own = log_probabilities(wrapper_outputs(algo, logs.stacked(2, "d3rlpy"), 9) / 2, logs.actions)
    np.testing.assert_allclose(logs.log_propensities, own, atol=1e-5)
    cold = algo.as_stateful_wrapper(9, algos.GreedyTransformerActionSampler())
    logs = collect(copies(Cued), with_frames(cold, 2, "d3rlpy"), 6).stacked(2, "d3rlpy")
    np.testing.assert_array_equal(logs.actions, wrapper_outputs(algo, logs, 9).argmax(axis=1))
