"""The control benchmark's logs, targets, true values and baseline results, each computed once.

They are kept in ~/.cache/opereg/control, or in the folder that OPEREG_CONTROL_CACHE names.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import opereg
from opereg.base.files import atomic_path
from opereg.components.registry import component
from opereg_plugins.environments.control.staged import Staged

SETS = {
    "tuning": ("hopper", "half-cheetah", "lunar-lander", "breakout", "ant"),
    "held-back": ("walker", "acrobot"),
}
KINDS = ("single", "replay")
STEPS = 100_000
PILOT_EPISODES, PILOT_SEED = 100, 2**31
TRUTH_ERROR = 0.01
"""The standard error that rollouts aim at, as a share of the range of the six values."""


class Baseline(NamedTuple):
    """FQE's estimate for each target, and the CPU seconds that all six took."""

    values: dict[str, float]
    seconds: float


@cache
def environment(task: str) -> Staged:
    """The task, which has its `gamma` and `horizon`."""
    return component("environment", task)


def targets(task: str) -> dict[str, Any]:
    return environment(task).targets


def logs(task: str, kind: str, seed: int) -> opereg.Trajectories:
    """About `STEPS` steps: of one noisy logger ("single"), or of five stages ("replay")."""
    path = _folder(task) / f"{kind}-{seed}.parquet"
    if not path.exists():
        source = replace(environment(task), replay=bool(KINDS.index(kind)))
        length = source.collect(PILOT_EPISODES, PILOT_SEED).lengths.mean()
        source.collect(round(STEPS / length), seed).save(path)
    return opereg.load(path)


def truths(task: str) -> dict[str, opereg.Truth]:
    """Each target's value and its standard error, from as many rollouts as a pilot calls for."""

    def roll_out() -> dict[str, opereg.Truth]:
        source, policies = environment(task), targets(task)
        pilots = [source.collect(PILOT_EPISODES, PILOT_SEED, it) for it in policies.values()]
        returns = [pilot.returns(source.gamma) for pilot in pilots]
        means = [it.mean() for it in returns]
        wanted = TRUTH_ERROR * (max(means) - min(means))
        # A pilot can miss a rare fall, so none gets fewer than twice the pilot's episodes.
        sizes = [max(math.ceil(it.var() / wanted**2), 2 * PILOT_EPISODES) for it in returns]
        return {
            name: replace(source, rollouts=size).value_of(policy)
            for (name, policy), size in zip(policies.items(), sizes, strict=True)
        }

    found = _stored(_folder(task) / "truths.json", roll_out)
    return {name: opereg.Truth(*truth) for name, truth in found.items()}


def baseline(task: str, kind: str, seed: int) -> Baseline:
    """Neural FQE on that log. It takes a minute or so the first time, and needs torch."""

    def fit() -> Baseline:
        from control_fqe import fqe

        source, log = environment(task), logs(task, kind, seed)
        started = time.process_time()
        values = fqe(log, targets(task), source.gamma, source.time_limit)
        return Baseline(values, time.process_time() - started)

    return Baseline(*_stored(_folder(task) / f"{kind}-{seed}-fqe.json", fit))


def _stored(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        text = json.dumps(compute())
        with atomic_path(path) as temporary:
            temporary.write_text(text)
    return json.loads(path.read_text())


def _folder(task: str) -> Path:
    """Named after the policies and the estimand, so that a change to either starts afresh."""
    source = environment(task)
    settings = source.gamma, source.horizon, source.behavior_noise, list(source.targets)
    digest = hashlib.sha256(repr(settings).encode() + source.weights.tobytes()).hexdigest()
    root = os.environ.get("OPEREG_CONTROL_CACHE", Path.home() / ".cache/opereg/control")
    folder = Path(root, f"{task}-{digest[:8]}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
