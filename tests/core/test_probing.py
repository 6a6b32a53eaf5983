"""Policies that draw at random, and columns whose order a policy could mistake."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import opereg
from opereg.data.policies.columns import named
from opereg.data.subsets import gather, join, select, shortened
from opereg.io.blocks import open_blocks
from opereg.io.export import export

RNG = np.random.default_rng(0)
N, STEPS = 800, 4
SPEED, ANGLE, ACTION = RNG.normal(size=N), RNG.normal(size=N), RNG.integers(2, size=N)
TABLE = pd.DataFrame(
    {"episode": np.arange(N) // STEPS, "obs_speed": SPEED, "obs_angle": ANGLE, "action": ACTION}
).assign(reward=SPEED * ACTION, propensity=0.5)
WRITTEN = {"obs": "obs_speed,obs_angle"}
LOGS = opereg.load(TABLE, WRITTEN)
STATES = replace(LOGS, observations=RNG.integers(5, size=N), observation_names=())
AMOUNTS = replace(LOGS, actions=RNG.normal(size=N), log_propensities=np.zeros(N))


def one_hot(chosen):
    return np.eye(2)[np.asarray(chosen, int)]


def value(logs, policy, **options):
    return opereg.evaluate(logs, policy, estimators="pdis", **options).value


def coin(x):
    return RNG.integers(2, size=len(x))


@pytest.mark.parametrize(
    "policy",
    [
        lambda x: one_hot(coin(x)),
        lambda x: one_hot(np.random.default_rng(1).integers(2, size=len(x))),
        lambda x: one_hot(np.full(len(x), RNG.integers(2))),
        lambda x: one_hot(RNG.random(len(x)) < 0.01),
        lambda x: one_hot(coin(x) * (x == 3)),
        lambda x, step: one_hot(coin(x) * (step == 2)),
        lambda x, history: one_hot(coin(x) * (history.step > 0)),
        opereg.with_exploration(lambda x: one_hot(coin(x)), 0.1),
    ],
)
def test_a_function_that_draws_its_action_is_refused(policy):
    with pytest.raises(opereg.InputError, match=r"draws at random.*each action's probability"):
        value(STATES, policy)
    with pytest.raises(opereg.InputError, match="draws at random"):
        value(STATES, "uniform", behavior=policy)


def test_a_function_that_returns_draws_is_told_to_give_their_probabilities():
    with pytest.raises(opereg.InputError, match="probability, not a draw"):
        value(STATES, coin)


def noisy(x):
    return x[:, 0] + 0.1 * RNG.normal(size=len(x))


@pytest.mark.parametrize(
    "policy", [noisy, opereg.with_noise(noisy, 0.5), lambda x: opereg.Normal(noisy(x), 1.0)]
)
def test_a_function_that_adds_its_own_noise_is_refused(policy):
    with pytest.raises(opereg.InputError, match=r"draws at random.*opereg\.Normal"):
        value(AMOUNTS, policy)


def test_a_sampler_may_draw_from_any_generator():
    class Sampler:
        def sample(self, x, rng):
            return RNG.normal(size=len(x))

        def log_prob(self, x, actions):
            return np.zeros(len(x))

    assert value(AMOUNTS, Sampler()) == pytest.approx(LOGS.returns().mean())


def test_a_policy_is_not_tried_past_the_horizon():
    by_step = np.full((2, 5, 2), 0.5)
    assert value(STATES, by_step, horizon=2) == value(STATES, "uniform", horizon=2)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_is_refused_for_dropout_and_not_for_rounding(precision):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, kind = torch.nn, getattr(torch, precision)
    net = nn.Sequential(nn.Linear(2, 100), nn.ReLU(), nn.Dropout(0.1), nn.Linear(100, 2)).to(kind)

    @torch.no_grad()
    def policy(x):
        return net(torch.from_numpy(x).to(kind)).double().softmax(1).numpy()

    with pytest.raises(opereg.InputError, match="dropout in eval mode"):
        value(LOGS, policy)
    net.eval()
    ratios = (policy(np.array(LOGS.observations))[np.arange(N), ACTION] / 0.5).reshape(-1, STEPS)
    expected = (ratios.cumprod(1) * LOGS.rewards.reshape(-1, STEPS)).sum(1).mean()
    assert value(LOGS, policy) == pytest.approx(expected, abs=1e-3)


def test_collecting_with_a_function_that_draws_logs_no_propensities():
    drawn = opereg.collect("CartPole-v1", lambda x: one_hot(coin(x)), 20)
    assert drawn.log_propensities is None and "draws its actions" in drawn.notes[0]
    fixed = opereg.collect("CartPole-v1", lambda x: one_hot(x[:, 2] > 0), 20)
    assert (fixed.log_propensities == 0).all()


def by_position(x):
    return one_hot(x[:, 0] > 0)


def by_name(x):
    return one_hot(x["obs_speed"] > 0)


WEIGHTS = (2.0 * ((SPEED > 0) == ACTION)).reshape(-1, STEPS).cumprod(1)
EXPECTED = pytest.approx((WEIGHTS * (SPEED * ACTION).reshape(-1, STEPS)).sum(1).mean())


@pytest.mark.parametrize("columns", [None, {"obs": "obs_*"}])
def test_a_policy_that_reads_by_position_is_asked_for_the_order(columns, tmp_path):
    opereg.load(TABLE, columns).save(tmp_path / "logs.parquet")
    model = LogisticRegression().fit(np.c_[SPEED, ANGLE], SPEED > 0)
    for logs in opereg.load(TABLE, columns), tmp_path / "logs.parquet":
        for policy in by_position, opereg.epsilon_greedy(model, 0.1):
            with pytest.raises(opereg.InputError, match="--column obs=obs_speed,obs_angle"):
                value(logs, policy)


def test_the_order_matters_in_a_history_among_text_and_to_a_sampler():
    class Sampler:
        def sample(self, x, rng):
            return rng.normal(x[:, 0])

    def remembering(x, history):
        return one_hot(history.observations[:, :, 0].sum(axis=1) > 0)

    def first_column(x):
        return one_hot(next(iter(x.values())) > 0)

    for table, policy in [
        (TABLE, remembering),
        (TABLE.assign(obs_site="north"), first_column),
        (TABLE.assign(action=ANGLE), Sampler()),
    ]:
        with pytest.raises(opereg.InputError, match="order is in doubt"):
            value(table, policy)


def test_the_doubt_follows_any_choice_of_episodes():
    logs = opereg.load(TABLE)
    halves = logs.split(0.5)
    some = select(logs, slice(50)), gather(logs, np.arange(50)), shortened(logs, 2)
    for part in *halves, join(halves), *some:
        with pytest.raises(opereg.InputError, match="order is in doubt"):
            value(part, by_position)


@pytest.mark.parametrize("name", ["table.parquet", "stored.parquet"])
def test_every_block_of_a_file_keeps_the_doubt(name, tmp_path, monkeypatch):
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", N // 4)
    TABLE.to_parquet(tmp_path / "table.parquet")
    opereg.load(TABLE).save(tmp_path / "stored.parquet")
    orders = [block.read().table_order for block in open_blocks(tmp_path / name, None)]
    assert orders == [("obs_speed", "obs_angle")] * 4
    with pytest.raises(opereg.InputError, match="order is in doubt"):
        value(tmp_path / name, by_position)
    assert value(tmp_path / name, by_name) == EXPECTED


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("unsorted", [0, 1])
def test_any_table_of_a_folder_raises_the_doubt(kind, unsorted, tmp_path, monkeypatch):
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", N // 4)
    for index, half in enumerate([TABLE[: N // 2], TABLE[N // 2 :]]):
        half = half if index == unsorted else half[sorted(half)]
        getattr(half, f"to_{kind}")(tmp_path / f"{index}.{kind}", index=False)
    with pytest.raises(opereg.InputError, match="order is in doubt"):
        value(tmp_path, by_position)
    assert value(tmp_path, by_name) == value(tmp_path, by_position, columns=WRITTEN) == EXPECTED


def test_the_doubt_ends_with_the_columns():
    logs = opereg.load(TABLE)
    assert value(replace(logs, observations=SPEED[:, None]), by_position) == EXPECTED
    unnamed = replace(logs, observations=LOGS.observations, observation_names=())
    assert value(unnamed, by_position) == EXPECTED


@pytest.mark.parametrize("more", [{}, {"obs_site": "north"}])
def test_a_written_table_keeps_the_doubt(more, tmp_path):
    table = TABLE.assign(**more)
    after = table.filter(like="obs_").shift(-1).ffill().add_prefix("next_")
    logs = opereg.load(table.join(after))
    assert export(logs, tmp_path / "logs.csv") == ""
    for copy in map(opereg.load, (tmp_path / "logs.csv", logs.to_frame())):
        assert copy.table_order == ("obs_speed", "obs_angle", *more)
        np.testing.assert_equal(copy.observations, logs.observations)
        np.testing.assert_equal(copy.final_observations, logs.final_observations)


def test_d3rlpy_is_not_given_columns_in_doubt(tmp_path):
    pytest.importorskip("d3rlpy")
    from opereg_adapters.d3rlpy.evaluator import OffPolicyEvaluator
    from opereg_adapters.d3rlpy.logs import to_d3rlpy

    for use in to_d3rlpy, OffPolicyEvaluator, lambda logs: export(logs, tmp_path / "logs.h5"):
        with pytest.raises(opereg.InputError, match="--column obs=obs_speed,obs_angle"):
            use(opereg.load(TABLE))
    assert list(tmp_path.iterdir()) == []


def test_stored_files_share_their_doubt_and_must_agree_on_the_order(tmp_path):
    first, rest = TABLE[: N // 2], TABLE[N // 2 :]
    opereg.load(rest).save(tmp_path / "2.parquet")
    opereg.load(first, {"obs": "obs_angle,obs_speed"}).save(tmp_path / "1.parquet")
    with pytest.raises(opereg.InputError, match="order is in doubt"):
        value(tmp_path, by_position)
    assert value(tmp_path, by_name) == EXPECTED
    opereg.load(first, WRITTEN).save(tmp_path / "1.parquet")
    with pytest.raises(opereg.InputError, match="differ in their observation_names"):
        value(tmp_path, by_name)


def test_an_order_that_is_not_in_doubt_is_used():
    assert value(TABLE, by_position, columns=WRITTEN) == EXPECTED
    assert value(TABLE.rename(columns={"obs_angle": "obs_turn"}), by_position) == EXPECTED
    numbered = TABLE.rename(columns={"obs_speed": "obs_2", "obs_angle": "obs_10"})
    assert value(numbered[numbered.columns[::-1]], by_position) == EXPECTED
    globs = {"obs": "obs_s*,obs_a*"}
    assert value(TABLE[TABLE.columns[::-1]], by_position, columns=globs) == EXPECTED
    assert value(TABLE, "uniform") == pytest.approx(LOGS.returns().mean())


def test_columns_can_be_read_by_name_however_they_were_loaded():
    for columns in None, WRITTEN, {"obs": "obs_speed"}:
        assert value(TABLE, by_name, columns=columns) == EXPECTED
    assert value(TABLE.assign(obs_site="north"), by_name) == EXPECTED
    assert value(TABLE, lambda x: one_hot([row["obs_speed"] > 0 for row in x])) == EXPECTED
    assert value(TABLE, opereg.Policy(by_position, "own", columns=("speed", "angle"))) == EXPECTED
    with pytest.raises(opereg.InputError, match=r"'sped'.*columns \['obs_angle', 'obs_speed'\]"):
        value(TABLE, lambda x: x["sped"])


def test_a_history_and_the_default_estimator_read_by_name():
    def remembering(key):
        return lambda x, history: one_hot(history.observations[key].sum(axis=1) > 0)

    assert value(TABLE, remembering("obs_speed")) == value(LOGS, remembering((..., 0)))
    reports = [opereg.evaluate(LOGS, policy) for policy in (by_name, by_position)]
    assert reports[0].interval == reports[1].interval


def test_names_follow_rows_and_nothing_else():
    x = named(np.arange(6.0).reshape(3, 2), ("a", "b"))
    assert x[x["a"] > 0]["b"].tolist() == [3, 5] and x[1]["a"] == 2
    assert x[["b", "a"]].tolist() == x[:, ::-1].tolist()
    assert type(x + 1) is np.ndarray and type(x.sum()) is np.float64
    with pytest.raises(KeyError):
        np.roll(x, 1, axis=1)["a"]


def test_next_observations_are_paired_by_name():
    first = TABLE[:5].assign(episode=range(5), truncated=True)
    logs = opereg.load(first.assign(next_obs_speed=1.0, next_obs_angle=2.0), WRITTEN)
    assert logs.final_observations.tolist() == [[1, 2]] * 5


def test_the_order_of_an_actions_columns_is_asked_for():
    table = TABLE.drop(columns="action").assign(action_throttle=0.1, action_steer=0.2)
    with pytest.raises(opereg.InputError, match="--column action=action_throttle,action_steer"):
        opereg.load(table)
    logs = opereg.load(table, {"action": "action_throttle,action_steer"})
    assert logs.actions[0].tolist() == [0.1, 0.2]
