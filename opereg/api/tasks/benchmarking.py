"""Score estimators on fresh logs of an environment whose true value is known."""

import math
import time
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from opereg.api.comparing import compare
from opereg.api.evaluation import evaluate
from opereg.api.tasks.environment import Environment, Truth
from opereg.api.tasks.mixtures import candidates_for
from opereg.api.tasks.scoreboard import Answer, Row, Scoreboard
from opereg.api.tasks.selection import Selection
from opereg.base.checks import check_count
from opereg.base.errors import InputError
from opereg.base.progress import progress_bar
from opereg.components.registry import component
from opereg.contracts.estimate import Bounds
from opereg.report.comparison import Comparison

DEFAULT_SETTING = "default"
SETTABLE = ("estimators", "q", "ratio", "behavior", "folds", "repeats", "level")
"""The arguments of `evaluate` that a setting may hold. The rest come from the environment."""

RANKING = "compare"
"""The name under which `Comparison.ranking` is scored, beside each estimator's own order."""

NO_ANSWER = Answer(math.nan, math.nan, math.nan, math.nan, "unreliable")


class Trial(NamedTuple):
    """What one setting made of one log: answers by estimator, or why it gave none.

    `scores` hold, by estimator, a number for each candidate.
    """

    answers: dict[str, Answer]
    seconds: float
    scores: dict[str, list[float]]
    refusal: str | None = None


def benchmark(
    environment: str | Environment,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    estimators: Sequence[Any] | None = None,
    q: Any = None,
    ratio: Any = None,
    behavior: Any = None,
    folds: int = 5,
    episodes: int | Sequence[int] | None = None,
    repeats: int = 20,
    candidates: int | None = None,
    jobs: int = 1,
    seed: int = 0,
    progress: bool | None = None,
) -> Scoreboard:
    """Evaluate the environment's target on `repeats` fresh logs of each size, and score that.

    Args:
        environment: a name with options, such as "ring:horizon=40", or an `Environment`.
        settings: named sets of `evaluate`'s arguments, all run on the same logs.
        estimators, q, ratio, behavior, folds: as for `evaluate`, where a setting has none.
        episodes: the sizes of the logs; the environment's own by default.
        repeats: the logs of each size.
        candidates: how many mixtures of the task's policies to rank too, to score selection.
        jobs: the worker processes; -1 for one per core. Only the timings depend on it.
        seed: with a log's size and its repeat number, this fixes the log and its folds.
        progress: None for a bar on a terminal's stderr, or True or False.
    """
    task = component("environment", environment)
    if not isinstance(task, Environment):
        raise InputError(
            f"environment is a {type(task).__name__}. Give a name from `opereg list environments`, "
            "or a subclass of opereg.Environment."
        )
    shared = {
        "estimators": estimators,
        "q": q,
        "ratio": ratio,
        "behavior": behavior,
        "folds": folds,
    }
    merged = _merge(shared, settings or {DEFAULT_SETTING: {}})
    sizes = _sizes(task.episodes if episodes is None else episodes)
    check_count("repeats", repeats)
    check_count("seed", seed, 0)
    if jobs != -1:
        check_count("jobs", jobs)
    if candidates is not None:
        check_count("candidates", candidates, 2)

    policies = candidates_for(task, candidates) if candidates else {}
    logs = list(product(sizes, range(repeats)))
    trials: dict[str, dict[int, list[Trial]]] = {name: {n: [] for n in sizes} for name in merged}
    with (
        progress_bar("Benchmarking", len(logs) + 1, progress) as advance,
        parallel_config("loky", inner_max_num_threads=1),
    ):
        work = (delayed(_try_log)(task, merged, policies, n, (seed, k)) for n, k in logs)
        for (size, _), done in zip(logs, Parallel(jobs, return_as="generator")(work), strict=True):
            for name, trial in done.items():
                trials[name][size].append(trial)
            advance()
        labels = {name: _labels(name, trials[name]) for name in merged}
        truth, exact = task.truth(), task.bounds()
        bounds = exact or _estimated_bounds(task, sizes[-1], seed)
        truths = {name: task.value_of(policy) for name, policy in policies.items()}
        selections = _selections(task, truths, trials) if truths else ()
        advance()
    rows = [
        Row(
            setting=name,
            estimator=label,
            episodes=size,
            truth=truth.value,
            answers=tuple(it.answers.get(label, NO_ANSWER) for it in trials[name][size]),
            seconds=float(np.median([it.seconds for it in trials[name][size]])),
            refusal=next((it.refusal for it in trials[name][size] if it.refusal), None),
        )
        for size in sizes
        for name in merged
        for label in labels[name]
    ]
    return Scoreboard(
        task, merged, truth, bounds, bool(exact), repeats, seed, tuple(rows), truths, selections
    )


def _selections(
    task: Environment, truths: Mapping[str, Truth], trials: Mapping[str, Mapping[int, list[Trial]]]
) -> tuple[Selection, ...]:
    values = np.array([truth.value for truth in truths.values()])
    logged, missing = task.value_of(task.behavior).value, np.full(len(values), math.nan)
    return tuple(
        Selection(
            setting=name,
            estimator=label,
            episodes=size,
            truths=values,
            logged=logged,
            scores=np.array([trial.scores.get(label, missing) for trial in done]),
        )
        for name, by_size in trials.items()
        for size, done in by_size.items()
        for label in (*_labels(name, by_size), RANKING)
    )


def _estimated_bounds(task: Environment, size: int, seed: int) -> Bounds | None:
    estimand: dict[str, Any] = {"gamma": task.gamma, "horizon": task.horizon}
    try:
        logs = task.collect(size, seed)
        return evaluate(logs, task.target, **estimand, bounds=True, progress=False).bounds
    except InputError:  # a history-dependent target, say, has no Markov bound
        return None


def _merge(
    shared: Mapping[str, Any], settings: Mapping[str, Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    for name, setting in settings.items():
        if not isinstance(setting, Mapping) or not set(setting) <= set(SETTABLE):
            raise InputError(
                f"setting {name!r} is {setting!r}. Give a dict with any of {', '.join(SETTABLE)}; "
                "the horizon and gamma are options of the environment."
            )
    return {name: {**shared, **setting} for name, setting in settings.items()}


def _sizes(episodes: int | Sequence[int]) -> list[int]:
    sizes = np.ravel(episodes).tolist()
    if not sizes:
        raise InputError("episodes is empty. Give at least one size, or leave it out.")
    for size in sizes:
        check_count("episodes", size)
    return sorted(set(sizes))


def _try_log(
    task: Environment,
    settings: Mapping[str, Mapping[str, Any]],
    policies: Mapping[str, Any],
    size: int,
    key: tuple[int, int],
) -> dict[str, Trial]:
    log_seed, fold_seed = np.random.SeedSequence([*key, size]).generate_state(2).tolist()
    fixed = {"gamma": task.gamma, "horizon": task.horizon, "seed": fold_seed, "progress": False}
    trials = {}
    # Sums come out the same in every worker only if each uses the same number of threads.
    with threadpool_limits(1):
        logs, target = task.collect(size, log_seed), task.target
        for name, setting in settings.items():
            started = time.perf_counter()
            try:
                results, refusal = evaluate(logs, target, **fixed, **setting).estimates, None
            except InputError as error:
                results, refusal = {}, str(error)
            answers = {
                label: Answer(result.value, result.stderr, *result.interval, result.verdict)
                for label, result in results.items()
            }
            seconds, scores = time.perf_counter() - started, {}
            try:
                scores = _scores(compare(logs, policies, **fixed, **setting)) if policies else {}
            except InputError as error:
                refusal = refusal or f"with the candidates, {error}"
            trials[name] = Trial(answers, seconds, scores, refusal)
    return trials


def _scores(comparison: Comparison) -> dict[str, list[float]]:
    reports = comparison.reports.values()
    scores = {label: [report[label].value for report in reports] for label in comparison.first}
    return scores | {RANKING: [-comparison.ranking.index(name) for name in comparison]}


def _labels(name: str, by_size: Mapping[int, list[Trial]]) -> list[str]:
    """The estimators of a setting, or its refusal if it refused every log."""
    trials = [trial for trials in by_size.values() for trial in trials]
    labels = list(dict.fromkeys(label for trial in trials for label in trial.answers))
    if not labels:
        place = "" if name == DEFAULT_SETTING else f"setting {name!r}: "
        raise InputError(f"{place}{trials[-1].refusal}")
    return labels
