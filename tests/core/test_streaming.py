"""Logs read block by block, here, by joblib or on a Dask cluster, give the in-memory numbers."""

import json
import math
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
import tiny_mdp as mdp
from opereg import InputError, evaluate
from opereg.cli import main
from opereg.components.registry import component
from opereg.data.subsets import select
from opereg.engine import source as blocks
from opereg.engine import subsample
from opereg.engine.settings import Settings
from opereg.io import blocks as parquet_blocks

FINITE = ["auto", *mdp.ESTIMATORS, "drl-lagged", "drl-pooled", "drl:clip=1.2"]


@pytest.fixture(autouse=True)
def small_subsample(monkeypatch):
    monkeypatch.setattr(subsample, "STEPS", 600)
    monkeypatch.setattr(subsample, "EPISODES", 100)
    monkeypatch.setattr(parquet_blocks, "BLOCK_STEPS", 700)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def in_files(logs, folder, count=4):
    edges = np.linspace(0, logs.n_episodes, count + 1, dtype=int)
    for index in range(count):
        select(logs, slice(*edges[index : index + 2])).save(folder / f"{index}.parquet")
    return folder


def assert_same(first, second, tolerance=1e-9):
    for name, one in first.estimates.items():
        figures = [
            (it.value, it.stderr, *it.interval, it.effective_size) for it in (one, second[name])
        ]
        np.testing.assert_allclose(*figures, rtol=tolerance, atol=tolerance, err_msg=name)
        assert (one.verdict, one.reasons) == (second[name].verdict, second[name].reasons)
    assert first.logged_return == pytest.approx(second.logged_return)


@pytest.mark.parametrize("propensities", [True, False])
@pytest.mark.parametrize("kind", [{}, {"cuts": "random", "finals": "mixed"}])
def test_a_folder_gives_the_numbers_of_memory(tmp_path, kind, propensities):
    logs = mdp.sampled_logs(1000, **kind)
    logs = logs if propensities else replace(logs, log_propensities=None)
    settings = {"gamma": 0.9, "estimators": FINITE}
    streamed = evaluate(in_files(logs, tmp_path), mdp.TARGET, **settings)
    assert_same(streamed, evaluate(logs, mdp.TARGET, **settings))


def test_blocks_need_not_be_alike(monkeypatch):
    """Sorted by length and first action, no block shows the whole log's cuts or actions."""
    logs = mdp.sampled_logs(1000, cuts="random")
    logs = mdp.select(logs, np.lexsort([logs.actions[logs.offsets[:-1]], logs.lengths]))
    logs = replace(logs, actions=np.array(["no", "yes"])[logs.actions], units=np.arange(1000) % 70)
    whole = evaluate(logs, mdp.TARGET_BY_STEP, estimators=FINITE)
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 100)
    assert_same(evaluate(logs, mdp.TARGET_BY_STEP, estimators=FINITE), whole)


def test_the_subsample_leaves_exact_estimates_exact(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 300)
    names = [*mdp.NON_MARKOV, "dm", "drl", "drl-pooled"]
    report = evaluate(mdp.exact_logs("random"), mdp.TARGET, estimators=names, folds=1)
    mdp.assert_all_equal(report, mdp.truth())


@pytest.mark.parametrize(
    ("task", "episodes"), [("cartpole:horizon=20", 150), ("ring:horizon=inf,gamma=0.9", 60)]
)
def test_features_and_unending_processes_stream(tmp_path, task, episodes):
    task = component("environment", task)
    logs, settings = task.collect(episodes, 0), {"gamma": task.gamma, "horizon": task.horizon}
    settings["estimators"] = ["auto", *mdp.STATIONARY * (task.horizon == math.inf)]
    streamed = evaluate(in_files(logs, tmp_path), task.target, **settings)
    assert_same(streamed, evaluate(logs, task.target, **settings), tolerance=1e-5)


@pytest.mark.parametrize("source", ["memory", "folder"])
def test_workers_do_not_change_the_numbers(tmp_path, source):
    logs = mdp.sampled_logs(1000)
    logs = logs if source == "memory" else in_files(logs, tmp_path)
    one, two = (evaluate(logs, mdp.TARGET, estimators=FINITE, n_jobs=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()


def test_a_learner_that_cannot_stream_gets_short_logs_whole(tmp_path, monkeypatch):
    logs, settings = mdp.sampled_logs(1000), {"estimators": "drl", "q": "tabular"}
    folder = in_files(logs, tmp_path)
    assert_same(evaluate(folder, mdp.TARGET, **settings), evaluate(logs, mdp.TARGET, **settings))
    monkeypatch.setattr(blocks, "MOST_LOADED", 1000)
    with pytest.raises(InputError, match="the q learner tabular cannot stream"):
        evaluate(folder, mdp.TARGET, **settings)


def test_a_cluster_gives_the_numbers_of_memory(tmp_path, client):
    logs = mdp.sampled_logs(1000, cuts="random")
    expected = evaluate(logs, mdp.TARGET, estimators=FINITE)
    for source in logs, in_files(logs, tmp_path):
        assert_same(evaluate(source, mdp.TARGET, estimators=FINITE, client=client), expected)


def test_a_learner_that_cannot_stream_says_so_on_a_cluster(tmp_path, client):
    with pytest.raises(InputError, match="the q learner boosting:pool=true cannot stream"):
        evaluate(
            in_files(mdp.sampled_logs(1000), tmp_path), mdp.TARGET, q="boosting", client=client
        )


def test_the_command_reaches_a_scheduler(tmp_path, client):
    logs = mdp.sampled_logs(1000)
    arguments = ["evaluate", str(in_files(logs, tmp_path)), "--policy", "uniform", "--json"]
    result = CliRunner().invoke(main, [*arguments, "--scheduler", client.scheduler.address])
    assert json.loads(result.stdout)["value"] == pytest.approx(evaluate(logs, "uniform").value)


def test_a_worker_may_die_midway(tmp_path, client):
    logs, home, calls = mdp.sampled_logs(1000), os.getpid(), tmp_path / ".calls"
    table = mdp.TARGET

    def fatal(states):
        if os.getpid() != home:
            with calls.open("ab", buffering=0) as file:
                file.write(b".")
                if file.tell() == 7:
                    os.kill(os.getpid(), signal.SIGKILL)
        return table[states]

    survived = evaluate(in_files(logs, tmp_path), fatal, client=client)
    assert calls.stat().st_size > 7
    assert_same(survived, evaluate(logs, table))


def test_several_targets_share_a_study_and_keep_their_numbers(tmp_path):
    logs, targets = mdp.sampled_logs(1000), {"a": mdp.TARGET, "b": mdp.TARGET_BY_STEP}
    comparison = opereg.compare(in_files(logs, tmp_path), targets)
    for name, target in targets.items():
        assert_same(comparison[name], evaluate(logs, target))


@pytest.mark.parametrize(
    "target", ["uniform", [0.1, 0.2, 0.3, 0.1, 0.2, 0.1], "by part", None], ids=str
)
@pytest.mark.parametrize("lowest", [0, -1])
def test_a_block_may_lack_a_value_of_an_actions_part(monkeypatch, target, lowest):
    rng, n = np.random.default_rng(0), 1200
    actions = np.column_stack([lowest + np.arange(n) // 400, rng.integers(2, size=n)])
    actions[:400, 1], actions[800:, 1] = 0, 1
    logs = opereg.Trajectories(
        observations=rng.integers(2, size=n),
        actions=actions,
        rewards=actions.sum(axis=1) + rng.normal(size=n),
        offsets=np.arange(n + 1),
        terminated=np.ones(n, bool),
        log_propensities=np.full(n, -np.log(6)),
        target_probabilities=np.tile(rng.dirichlet(np.ones(6)), (n, 1)),
    )

    def by_part(states):
        return np.tile([0.7, 0.2, 0.1], (len(states), 1)), np.tile([0.4, 0.6], (len(states), 1))

    target = by_part if target == "by part" else target
    whole = evaluate(logs, target, estimators=["pdis", "drl"])
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 400)
    assert_same(evaluate(logs, target, estimators=["pdis", "drl"]), whole)


def test_a_short_horizon_does_not_load_long_logs(tmp_path, monkeypatch):
    logs = mdp.sampled_logs(500, cuts="random")
    monkeypatch.setattr(blocks, "MOST_LOADED", 600)
    streamed = evaluate(in_files(logs, tmp_path), mdp.TARGET, horizon=1, estimators=FINITE[:3])
    assert_same(streamed, evaluate(logs, mdp.TARGET, horizon=1, estimators=FINITE[:3]))


def test_the_subsample_holds_few_steps_past_the_horizon(tmp_path):
    task = component("environment", "ring:horizon=40")
    logs = task.collect(400, 0)
    drawn = blocks.LogSource.open(in_files(logs, tmp_path), Settings(horizon=2)).subsample
    assert drawn.n_steps <= 3 * drawn.n_episodes
    assert_same(*(evaluate(it, task.target, horizon=2) for it in (tmp_path, logs)))


def test_blocks_of_one_episode_may_carry_the_targets_probabilities(monkeypatch):
    logs = mdp.sampled_logs(300, cuts="random")
    logs = replace(logs, target_probabilities=mdp.TARGET[logs.observations])
    monkeypatch.setattr(subsample, "STEPS", 400)
    settings = {"estimators": ["auto", "wdr", "drl-pooled"], "folds": 2}
    whole = evaluate(logs, **settings)
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 8)
    assert_same(evaluate(logs, **settings), whole)
