"""RecurrentPPO, MaskablePPO and models of stacked frames, against their own `predict`."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

from cued import VECTOR, Cued, copies
from opereg import (
    InputError,
    collect,
    evaluate,
    greedy,
    softmax,
    stochastic,
    with_frames,
    with_mask,
)
from opereg.cli import main
from opereg.plugin import take

contrib = pytest.importorskip("sb3_contrib")
torch = pytest.importorskip("torch")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

THREE, PARTS = spaces.Discrete(3), spaces.MultiDiscrete([2, 2])
LSTM = {"lstm_hidden_size": 4, "n_lstm_layers": 2}


def built(name, env, policy, **layers):
    options = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "seed": 0, "device": "cpu"}
    model = getattr(contrib, name)(
        policy, env, policy_kwargs={"net_arch": [8], **layers}, **options
    )
    model.learn(8)
    for weights in model.policy.parameters():  # it starts all but uniform
        torch.nn.init.normal_(weights, std=0.7)
    return model


def saved(model, folder):
    model.save(folder / "model.zip")
    return folder / "model.zip"


def recurrent_steps(model, logs):
    """The library's greedy action, and log probability of the logged one, a step at a time."""
    for start, stop in pairwise(logs.offsets):
        state = None
        for row in range(start, stop):
            seen = take(logs.observations, np.array([row]))
            before = np.zeros((2, 2, 1, 4)) if state is None else np.array(state)
            best, state = model.predict(seen, state, deterministic=True)
            tensors = model.policy.obs_to_tensor(seen)[0], tuple(torch.tensor(before).float())
            actions = model.policy.get_distribution(*tensors, torch.zeros(1))[0]
            yield best[0], actions.log_prob(torch.tensor(logs.actions[[row]])).item()


@pytest.mark.parametrize(
    ("observations", "actions"),
    [(VECTOR, THREE), (spaces.Dict(a=VECTOR, b=THREE), PARTS), (VECTOR, spaces.Box(-99, 99, (2,)))],
)
def test_recurrent_ppo_acts_as_in_its_own_loop(observations, actions, tmp_path):
    kind = "MlpLstmPolicy" if observations is VECTOR else "MultiInputLstmPolicy"
    model = built("RecurrentPPO", Cued(observations, actions), kind, **LSTM)
    env = copies(lambda: Cued(observations, actions))
    logs = collect(env, greedy(model), 6)
    np.testing.assert_allclose(
        logs.actions, [it for it, _ in recurrent_steps(model, logs)], 0, 1e-5
    )
    policy = stochastic(saved(model, tmp_path))
    assert policy.name == "stochastic RecurrentPPO"
    logs = collect(env, policy, 8)
    own = np.array([it for _, it in recurrent_steps(model, logs)])
    np.testing.assert_allclose(logs.log_propensities, own, atol=1e-4)
    report = evaluate(replace(logs, log_propensities=own), policy, estimators=["pdis"], horizon=7)
    assert report.value == pytest.approx(logs.returns().mean(), rel=1e-3)


def test_the_command_takes_a_recurrent_model_of_normalised_stacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = vec_env.VecNormalize(vec_env.VecFrameStack(vec_env.DummyVecEnv([Cued]), 2))
    model = built("RecurrentPPO", env, "MlpLstmPolicy", **LSTM)
    saved(model, tmp_path), env.save("statistics.pkl")
    logs = collect(copies(Cued), with_frames(softmax(model, 1), 2, "sb3"), 8)
    stacks = replace(
        logs,
        observations=env.normalize_obs(logs.stacked(2, "sb3").observations),
        final_observations=None,
        has_final=np.zeros(8, bool),
    )
    own = [it for _, it in recurrent_steps(model, stacks)]
    np.testing.assert_allclose(logs.log_propensities, own, atol=1e-4)
    logs.save("logs")
    line = "evaluate logs --policy model.zip --form stochastic --vecnormalize statistics.pkl --json"
    line += " --horizon 7 -e pdis"
    assert "--frames sb3:2" in CliRunner().invoke(main, line).output
    value = json.loads(CliRunner().invoke(main, f"{line} --frames sb3:2").stdout)["value"]
    assert value == pytest.approx(logs.returns().mean(), rel=1e-4)


def side_by_side(masks, actions):
    """The flags of each part's choices, from those of their combinations."""
    if actions is THREE:
        return masks
    grid = masks.reshape(-1, 2, 2)
    return np.hstack([grid.any(axis=2), grid.any(axis=1)])


@pytest.mark.parametrize("actions", [THREE, PARTS])
def test_maskable_ppo_acts_as_its_own_predict(actions, tmp_path):
    model = built("MaskablePPO", Cued(actions=actions), "MlpPolicy")
    env = copies(lambda: Cued(actions=actions))
    logs = collect(env, greedy(saved(model, tmp_path)), 10)
    masks = side_by_side(logs.available, actions)
    best = model.predict(logs.observations.copy(), deterministic=True, action_masks=masks.copy())[0]
    np.testing.assert_array_equal(logs.actions, best)
    assert (best != model.predict(logs.observations.copy(), deterministic=True)[0]).any()

    logs = collect(env, stochastic(model), 10)
    masks = side_by_side(logs.available, actions)
    tensors = torch.tensor(logs.observations), torch.tensor(logs.actions)
    own = model.policy.evaluate_actions(*tensors, masks.copy())[1].detach()
    np.testing.assert_allclose(logs.log_propensities, own, atol=1e-5)
    bare = replace(logs, available=None, final_observations=None, has_final=np.zeros(10, bool))
    keyed = replace(bare, observations={"observation": logs.observations, "action_mask": masks})
    keyed.save(tmp_path / "keyed")
    logs.save(tmp_path / "masked")
    line = f"--policy {tmp_path}/model.zip --form stochastic --horizon 7 -e pdis --json"
    for given in "keyed --mask action_mask", "masked":
        result = CliRunner().invoke(main, f"evaluate {tmp_path}/{given} {line}")
        assert json.loads(result.stdout)["value"] == pytest.approx(logs.returns().mean(), rel=1e-4)
    with pytest.raises(InputError, match="MaskablePPO needs action masks, and the logs have none"):
        evaluate(bare, stochastic(model), horizon=7)
    with pytest.raises(InputError, match="needs action masks"):
        greedy(model)(logs.observations)
    masked = with_mask(greedy(model), "action_mask")(keyed.observations)
    assert (masked <= logs.available).all()


def test_a_file_with_a_policy_class_of_the_users_is_still_masked(tmp_path):
    class Own(contrib.ppo_mask.MlpPolicy):
        pass

    policy = greedy(saved(built("MaskablePPO", Cued(), Own), tmp_path))
    assert (policy.name, policy.needs_logged_masks) == ("greedy MaskablePPO", True)
