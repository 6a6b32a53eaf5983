"""Work that cannot fit is refused at once, and Ctrl-C stops work that can."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opereg
from opereg import InputError
from opereg_adapters.tables.streams import database

OPEREG = Path(sys.executable).with_name("opereg")


def walk(episodes, length, states, features=0, first_id=0):
    rng, n = np.random.default_rng(first_id), episodes * length
    return opereg.Trajectories(
        observations=rng.normal(size=(n, features)) if features else rng.integers(states, size=n),
        actions=rng.integers(2, size=n),
        rewards=rng.random(n),
        offsets=np.arange(episodes + 1) * length,
        terminated=np.ones(episodes, bool),
        log_propensities=np.full(n, np.log(0.5)),
        episode_ids=first_id + np.arange(episodes),
    )


def among(actions):
    return lambda seen: np.broadcast_to(1 / actions, (len(seen), actions))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"horizon": 10**9}, "from 1 to 10,000,000, or inf"),
        ({"folds": 10**6}, "folds is 1,000,000, past the limit of 100: .* Give fewer"),
        ({"repeats": 10**9}, "repeats .* past the limit of 1,000"),
        ({"resamples": 10**9, "interval": "bootstrap"}, "resamples .* past the limit of 100,000"),
        ({"n_jobs": 10**5}, "n_jobs .* past the limit .* -1 already uses every core"),
    ],
)
def test_absurd_settings_are_refused_before_the_logs_are_read(setting, message):
    with pytest.raises(InputError, match=message):
        opereg.evaluate("absent.parquet", "uniform", **setting)


def test_the_longest_horizon_costs_no_more_than_the_logs():
    logs = walk(200, 5, 3)
    logs = replace(logs, observations=logs.steps)
    tracemalloc.start()
    far = opereg.evaluate(logs, among(2), horizon=10**7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 10**7
    assert far.value == pytest.approx(opereg.evaluate(logs, among(2), horizon=5).value, rel=0.01)


@pytest.mark.parametrize("policy", [among(2), "uniform"])
def test_a_huge_action_id_makes_no_huge_table(policy):
    logs = walk(20, 5, 3)
    logs = replace(logs, actions=logs.actions * 10**12)
    if policy == "uniform":
        assert np.isfinite(opereg.evaluate(logs, policy).value)
        return
    with pytest.raises(InputError, match=r"there may be 100,000\. If they are ids, list them"):
        opereg.evaluate(logs, policy)


@pytest.mark.parametrize("role", ["q", "ratio"])
def test_a_table_of_a_billion_cells_is_refused(role):
    with pytest.raises(InputError, match=r"past the limit of 50,000,000\. Use the kernel learner"):
        opereg.evaluate(walk(10, 1000, 1000), among(1000), estimators="drl", **{role: "tabular"})


def test_a_table_of_the_targets_probabilities_is_refused():
    with pytest.raises(InputError, match=r"1,000,000 observations by 1,000 actions, past the lim"):
        opereg.evaluate(walk(5, 200_000, 0, features=1), lambda seen: among(1000)(seen[:, 0]))


def test_states_that_the_pilot_missed_count_too(monkeypatch):
    monkeypatch.setattr("opereg.engine.subsample.STEPS", 1000)
    logs = walk(400, 1000, 10**7)
    with pytest.raises(InputError, match=r"past the limit of 500,000,000\. Use the kernel learner"):
        opereg.evaluate(logs, among(2), estimators="drl-pooled", q="tabular")


SLOW = """
import os, pathlib, time
import numpy as np
from threadpoolctl import threadpool_info

def stall():
    threads = max(pool["num_threads"] for pool in threadpool_info())
    pathlib.Path("busy", f"{os.getpid()}-{threads}").touch()
    for _ in range(6000):
        time.sleep(0.01)

def policy(seen):
    if len(seen) > 1:
        stall()
    return np.full((len(seen), 2), 0.5)

def in_workers(seen):
    if os.getpid() != os.getpgrp():
        stall()
    return np.full((len(seen), 2), 0.5)

def fit_q(self, fold):
    stall()

def main():
    import opereg.cli, opereg_plugins.learners.least_squares as learners
    learners.Tabular.fit_q = fit_q
    opereg.cli.main()
"""


def interrupt(folder, command, is_busy, whole_group=True):
    """Press Ctrl-C once the command `is_busy`, and check that it leaves nothing behind."""
    (folder / "slow.py").write_text(SLOW)
    (folder / "busy").mkdir()
    before = set(folder.iterdir())
    inherited = {key: value for key, value in os.environ.items() if "_NUM_THREADS" not in key}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=inherited | {"PYTHONDONTWRITEBYTECODE": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not is_busy():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            (os.killpg if whole_group else os.kill)(process.pid, signal.SIGINT)
            # Workers inherit the pipe, so it ends only when they all have.
            errors = process.communicate(timeout=5)[1]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, errors) == (130, "Interrupted.\n")
    assert set(folder.iterdir()) == before


def stalled(folder, count=1):
    return lambda: len(list(folder.glob("busy/*"))) >= count


posix = pytest.mark.skipif(os.name != "posix", reason="it signals a process group")


@posix
def test_ctrl_c_stops_threads_that_fit_folds(tmp_path):
    walk(50, 5, 3).save(tmp_path / "logs.parquet")
    command = [sys.executable, "-c", "import slow; slow.main()", "evaluate", "logs.parquet"]
    interrupt(tmp_path, [*command, "--policy", "uniform", "--jobs", "2"], stalled(tmp_path))


@posix
@pytest.mark.parametrize("whole_group", [True, False])
def test_ctrl_c_stops_workers_which_share_the_cores(tmp_path, whole_group):
    (tmp_path / "logs").mkdir()
    for index in range(2):
        walk(6000, 100, 3, first_id=6000 * index).save(tmp_path / "logs" / f"{index}.parquet")
    command = [OPEREG, "evaluate", "logs", "--policy", "slow.py:in_workers", "--jobs", "2"]
    interrupt(tmp_path, command, stalled(tmp_path, 2), whole_group)
    threads = [int(path.name.split("-")[1]) for path in tmp_path.glob("busy/*")]
    assert sum(threads) <= max(os.cpu_count(), 2)


@posix
def test_ctrl_c_stops_collect(tmp_path):
    command = [OPEREG, "collect", "CartPole-v1", "--policy", "slow.py:policy", "--out", "a.parquet"]
    interrupt(tmp_path, command, stalled(tmp_path))


@posix
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_ctrl_c_while_converting_leaves_no_file(tmp_path, out):
    walk(5000, 100, 0, features=4).save(tmp_path / "logs.parquet")
    command = [OPEREG, "convert", "logs.parquet", out]
    interrupt(tmp_path, command, lambda: any(tmp_path.glob(f".opereg-*/*{out}")))


def test_ctrl_c_inside_a_query_is_not_called_bad_input():
    def press(number: int) -> int:
        signal.raise_signal(signal.SIGINT)
        return number

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), database("bad input.") as connection:
            connection.execute("SET threads = 1")
            connection.create_function("press", press, ["BIGINT"], "BIGINT")
            connection.execute("SELECT press(1)").fetchall()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_file_that_mentions_an_interrupt_is_only_bad_input():
    with pytest.raises(InputError, match="KeyboardInterrupt"), database("bad.") as connection:
        connection.execute("SELECT 'KeyboardInterrupt'::INT")


@pytest.mark.parametrize("q", ["tabular", "retrace:family=tabular"])
def test_tables_that_are_fitted_again_give_the_same_value(monkeypatch, q):
    logs = walk(20, 30, 400)
    kept = opereg.evaluate(logs, among(2), estimators="dr", q=q)
    monkeypatch.setattr("opereg_plugins.learners.solvers.backward.SMALL", 0)
    assert opereg.evaluate(logs, among(2), estimators="dr", q=q).interval == kept.interval


def test_a_recursion_held_in_stretches_gives_the_same_value(monkeypatch):
    logs = walk(20, 30, 5)
    whole = opereg.evaluate(logs, among(2), estimators="drl-pooled")
    monkeypatch.setattr("opereg_plugins.learners.solvers.pooling.SPAN_NUMBERS", 40)
    in_stretches = opereg.evaluate(logs, among(2), estimators="drl-pooled")
    assert in_stretches.interval == pytest.approx(whole.interval, rel=1e-12)
