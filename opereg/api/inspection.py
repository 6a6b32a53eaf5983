"""What logs hold, and what in them will matter to `evaluate` whatever the target policy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations, count, distinct, leaves
from opereg.base.errors import InputError
from opereg.base.jsonable import jsonable
from opereg.data.census import Census
from opereg.data.episodes import Episodes
from opereg.data.estimand import Estimand, choose_estimand
from opereg.data.policies.actions import listed_actions
from opereg.data.propensities import PROBABILITY_TOLERANCE
from opereg.data.trajectories import PER_STEP, Trajectories, among, show_actions
from opereg.engine.source import FEWEST_EPISODES
from opereg.io.loading import load
from opereg.stats.diagnostics import check_logs

ANY_DISCOUNT = 0.5
"""Loose transitions need a gamma below 1, and nothing here depends on which."""


def inspect(source: Any, columns: Mapping[str, str] | None = None) -> dict[str, Any]:
    """What `opereg inspect --json` prints, for anything that `load` takes."""
    return summarize(load(source, columns))


def summarize(logs: Trajectories) -> dict[str, Any]:
    """Facts and problems, in the types of strict JSON. docs/inspect.md lists the keys."""
    # The checks of episodes ignore the actions, of which there may be too many to list.
    about_actions: Any = dict.fromkeys({*PER_STEP, "action_labels"} - {"observations", "rewards"})
    bare = replace(logs, **about_actions | {"actions": np.zeros(logs.n_steps, int)})
    episodes = Episodes.of(bare, None)
    estimand = choose_estimand(episodes, ANY_DISCOUNT, None)
    initial, log_propensities = logs.initial_observations, logs.log_propensities
    complete = ~logs.lacks_outcome
    observed = np.delete(logs.rewards, logs.offsets[1:][~complete] - 1)
    with np.errstate(over="ignore", invalid="ignore"):  # a figure that overflows becomes null
        summary = {
            "n_episodes": logs.n_episodes,
            "n_steps": logs.n_steps,
            "n_units": None if logs.units is None else len(distinct(logs.units)[0]),
            "n_initial_observations": None if initial is None else count(initial),
            "observations": list(_spaces(logs.observations, "obs")),
            "actions": {
                **_space(logs.actions, "action"),
                "ranges": _action_ranges(logs.actions),
                "counts": _action_counts(logs),
            },
            "lengths": _spread(logs.lengths),
            "rewards": _spread(observed),
            "returns": _spread(logs.returns()[complete]) if initial is None else None,
            "terminated": logs.terminated.sum(),
            "truncated": (~logs.terminated).sum(),
            "unobserved": logs.lacks_outcome.sum(),
            "weights": None if logs.weights is None else _spread(logs.weights),
            "final_observations": logs.has_final.sum(),
            "propensities": None if log_propensities is None else _spread(np.exp(log_propensities)),
            "has_target": logs.target_probabilities is not None
            or logs.target_log_propensities is not None,
            "horizon": "inf" if estimand.horizon == math.inf else estimand.horizon,
            "horizon_origin": estimand.origin,
            "notes": logs.notes,
            "problems": [
                *_evaluation_problems(logs, episodes, estimand),
                *_ending_problems(logs, estimand),
                *_choice_problems(logs),
                *_observation_problems(logs),
            ],
        }
    return jsonable(summary)


def _spread(values: Array) -> dict[str, Any] | None:
    if len(values) == 0:
        return None
    return {
        "min": values.min(),
        "median": np.median(values),
        "mean": values.mean(),
        "max": values.max(),
    }


def _spaces(batch: Observations, name: str) -> Iterator[dict[str, Any]]:
    """One entry for each array, named as Python would reach it: obs['goal'][0]."""
    if isinstance(batch, Mapping | tuple):
        for key, part in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            yield from _spaces(part, f"{name}[{key!r}]")
    else:
        yield _space(batch, name)


def _space(values: Array, name: str) -> dict[str, Any]:
    kind = values.dtype.kind
    numbers = kind in "iuf" and values.size > 0
    return {
        "name": name,
        "dtype": "text" if kind in "US" else values.dtype.name,
        "shape": values.shape[1:],
        # fmin and fmax pass over NaN.
        "min": np.fmin.reduce(values, axis=None) if numbers else None,
        "max": np.fmax.reduce(values, axis=None) if numbers else None,
        "distinct": len(distinct(values)[0]) if values.ndim == 1 and kind != "f" else None,
    }


def _action_ranges(actions: Array) -> list[tuple[Any, Any]] | None:
    """The least and greatest logged value of each part."""
    if actions.ndim == 1:
        return None
    return list(zip(actions.min(axis=0), actions.max(axis=0), strict=True))


def _action_counts(logs: Trajectories) -> list[dict[str, Any]] | None:
    if not logs.discrete:
        return None
    positions, codes = distinct(logs.actions)
    counts = zip(logs.actions[positions].tolist(), np.bincount(codes), strict=True)
    return [{"action": action, "steps": steps} for action, steps in counts]


def _evaluation_problems(
    logs: Trajectories, episodes: Episodes, estimand: Estimand
) -> Iterator[str]:
    """What `evaluate`'s own checks say."""
    try:
        if logs.discrete:
            listed_actions(logs)
    except InputError as error:
        yield f"Evaluation will stop: {error}"
    if logs.n_episodes < FEWEST_EPISODES:
        yield (
            f"Evaluation will stop: it needs {FEWEST_EPISODES} episodes, and the logs hold "
            f"{logs.n_episodes}. Log more, or check how episode ends are marked."
        )
        return
    census = Census.of(episodes, 1.0, estimand.horizon, logs.has_final)
    noun = "episodes" if logs.units is None else "units"
    yield from (finding.message for finding in check_logs(census, len(episodes.clusters[0]), noun))


def _ending_problems(logs: Trajectories, estimand: Estimand) -> Iterator[str]:
    if estimand.horizon == math.inf:
        yield "These are loose transitions, so evaluation needs a discount. Give --gamma below 1."
        return
    if estimand.provisional:
        yield (
            "The logs show no time limit, so evaluation stops if the target may outlast their "
            "longest episode. Give --horizon."
        )
    stopped = ~logs.terminated & ~logs.lacks_outcome
    if cut := np.sum(stopped & (logs.lengths < estimand.horizon)):
        yield (
            f"Episodes cut before the horizon: {cut:,} of {logs.n_episodes:,}. They are treated "
            "as censored, which holds only if nothing unlogged led to the cuts. If they "
            "really ended, mark them terminated."
        )


def _choice_problems(logs: Trajectories) -> Iterator[str]:
    if logs.log_propensities is None:
        yield (
            "The logs have no propensities. An estimate of them holds only if the logging policy "
            "acted on nothing but the logged observations. Log them, or give it with --behavior."
        )
    elif logs.discrete and logs.log_propensities.min() > -PROBABILITY_TOLERANCE:
        yield (
            "Every propensity is 1, so the logs cannot show what another choice would have "
            "earned. Log a policy that explores."
        )
    if logs.discrete and logs.action_labels is not None:
        offered = True if logs.available is None else logs.available.any(axis=0)
        unseen = logs.action_labels[offered & ~among(logs.action_labels, logs.actions)]
        if len(unseen):
            shown = show_actions(unseen)
            yield f"Actions never logged: {shown}. The logs cannot show what they earn."


def _observation_problems(logs: Trajectories) -> Iterator[str]:
    bad = np.zeros(logs.n_steps, bool)
    for leaf in leaves(logs.observations):
        if leaf.dtype.kind == "f":
            bad |= ~np.isfinite(leaf).all(axis=tuple(range(1, leaf.ndim)))
    if bad.any():
        yield (
            f"Observations that hold NaN or infinity: {bad.sum():,}, the first at "
            f"{logs.place(int(bad.argmax()))}. Check that the policy accepts them."
        )
