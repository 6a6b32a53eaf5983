import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.cli import main
from opereg.components import registry


def run(out, *arguments):
    return CliRunner().invoke(main, ["collect", "--out", str(out), *arguments])


def test_a_gymnasium_id_is_logged_under_the_uniform_policy(tmp_path):
    out = tmp_path / "logs.parquet"
    result = run(out, "CartPole-v1", "--episodes", "7", "--horizon", "15", "--seed", "3")
    assert "Wrote 7 episodes" in result.stdout
    logs, expected = opereg.load(out), opereg.collect("CartPole-v1", "uniform", 7, 3, 15)
    assert np.array_equal(logs.observations, expected.observations)
    assert logs.time_limit == 15


def test_a_policy_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("right = [0, 1]")
    run(tmp_path / "logs.parquet", "CartPole-v1", "--policy", f"{tmp_path / 'mine.py'}:right")
    logs = opereg.load(tmp_path / "logs.parquet")
    assert (logs.n_episodes, set(logs.actions)) == (1000, {1})


@pytest.mark.parametrize("env", ["CartPole-v1", "toy"])
def test_exploration_is_in_the_propensities(tmp_path, env):
    (tmp_path / "mine.py").write_text("right = [0, 1]")
    policy = f"{tmp_path / 'mine.py'}:right"
    run(tmp_path / "logs.parquet", env, "--policy", policy, "--epsilon", "0.5", "--episodes", "9")
    logs = opereg.load(tmp_path / "logs.parquet")
    assert np.allclose(np.exp(logs.log_propensities), 0.25 + 0.5 * logs.actions)


def test_a_registered_environment_is_logged_under_its_behaviour_policy(tmp_path):
    out = tmp_path / "logs.parquet"
    run(out, "toy:episodes=9", "--horizon", "3")
    logs, expected = opereg.load(out), registry.component("environment", "toy:horizon=3").collect(9)
    assert np.array_equal(logs.log_propensities, expected.log_propensities)
    run(out, "toy", "--policy", "uniform", "--episodes", "2")
    assert np.allclose(opereg.load(out).log_propensities, np.log(0.5))


@pytest.mark.parametrize(
    ("out", "arguments", "message"),
    [
        ("logs.parquet", ["CartPol-v1"], "CartPole"),
        ("logs.parquet", ["nothing"], "opereg list"),
        ("logs.parquet", ["CartPole-v1", "--episodes", "0"], "--episodes"),
        ("logs.parquet", ["CartPole-v1", "--policy", "absent.d3"], "no such file"),
        ("logs.csv", ["CartPole-v1"], "written as Parquet, not .csv"),
        ("absent/logs.parquet", ["CartPole-v1"], "does not exist"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(tmp_path, out, arguments, message):
    result = run(tmp_path / out, *arguments)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.stderr
