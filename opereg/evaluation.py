"""`evaluate`: logs -> sample -> folds -> nuisances -> estimates -> intervals -> report."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from opereg import diagnostics, inference, registry
from opereg.arrays import Array
from opereg.bounds import BoundsEstimator
from opereg.checks import check_count
from opereg.contracts import Consumer, Estimate, Estimator, Need
from opereg.crossfit import Nuisances, assign_folds
from opereg.diagnostics import Finding, Overlap
from opereg.errors import InputError
from opereg.estimand import choose_estimand, confirm_horizon
from opereg.loading import load, names_policy
from opereg.progress import progress_bar
from opereg.report import Report, Result
from opereg.roles import Roles, is_learner
from opereg.sample import Sample
from opereg.sampling import logged_chances, make_sample, policy_for

DEFAULT_ESTIMATOR = "auto"
LOGGED_BEHAVIOR = "logged"
FEWEST_EPISODES = 5


def evaluate(
    logs: Any,
    policy: Any = None,
    *,
    gamma: float = 1.0,
    horizon: float | None = None,
    estimators: Any = None,
    q: Any = None,
    ratio: Any = None,
    behavior: Any = None,
    folds: int = 5,
    repeats: int = 1,
    level: float = 0.95,
    seed: int = 0,
    bounds: bool = False,
    columns: Mapping[str, str] | None = None,
    progress: bool | None = None,
) -> Report:
    """Estimate E[sum over t < horizon of gamma^t r_t] under `policy`, from another policy's logs.

    Args:
        logs: anything that `opereg.load` takes, with `columns` as there.
        policy: anything that `opereg.as_policy` takes; None for target_prob_* columns.
        horizon: by default the logs' time limit; `math.inf` needs gamma below 1.
        estimators: names such as "drl:clip=20", or objects. The first is the headline.
        q, ratio: a learner or its name, a scikit-learn regressor, or a known table or function.
        behavior: a learner or its name, a scikit-learn classifier, or the logging policy.
            By default the logged propensities, which are estimated where there are none.
        folds: the number of folds in cross-fitting; 1 fits and scores on all episodes.
        repeats: the number of splits into folds to average over.
        level: the intervals' nominal coverage.
        bounds: whether to estimate the efficiency bounds too, as `report.bounds`.
        progress: whether to show a bar on stderr; by default, only on a terminal.

    Raises:
        InputError: for bad input, or a combination that cannot work.
    """
    _check_settings(folds, repeats, level, seed, behavior)
    logs = load(logs, columns)
    if logs.n_episodes < (fewest := max(FEWEST_EPISODES, folds)):
        raise InputError(
            f"too few episodes: the logs hold {logs.n_episodes}, and an interval from {folds} "
            f"folds needs at least {fewest}. Log more, or check how episode ends are marked."
        )
    estimand = choose_estimand(logs, gamma, horizon)
    chosen = _estimators(estimators)
    notes = list(logs.notes)
    if behavior is not None and not is_learner(behavior):
        logging_policy = policy_for(logs, behavior)
        logs = replace(logs, log_propensities=logged_chances(logging_policy, logs))
        notes.append(f"Propensities come from the given behaviour policy, {logging_policy.name}.")
        behavior = LOGGED_BEHAVIOR
    target = None if policy is None else policy_for(logs, policy)
    sample = make_sample(logs, target, estimand.gamma, estimand.horizon)

    roles = Roles(sample, {"q": q, "ratio": ratio, "behavior": behavior})
    needs = [need for name in chosen for need in _needs(name, chosen[name], roles)]
    if bounds:
        needs += _needs("the bounds' estimator", BoundsEstimator(), roles)
    if estimand.provisional or sample.log_propensities is not None:
        needs.append("behavior")
    fits = {roles.key(need) for need in needs}

    splits: dict[str, list[Estimate]] = {name: [] for name in chosen}
    # Fits are many and small, which BLAS threads only slow down.
    with (
        threadpool_limits(1, "blas"),
        np.errstate(over="ignore", invalid="ignore"),  # the verdict names weights that overflow
        progress_bar("Fitting", repeats * folds * len(fits), progress) as advance,
    ):
        for repeat in range(repeats):
            assignment = _split(logs.episode_ids, folds, seed, repeat)
            nuisances = Nuisances(sample, roles, assignment, seed, advance)
            if estimand.provisional:
                confirm_horizon(sample, nuisances.log_action_ratio)
            for name, estimator in chosen.items():
                splits[name].append(_checked(name, estimator.estimate(sample, nuisances), sample))
        limits = BoundsEstimator().bounds(sample, nuisances) if bounds else None
        # An optional need, or a learner, may have read the propensities too.
        weighted = any(role == "behavior" for role, _ in roles.used())
        overlap = Overlap.of(nuisances.log_action_ratio) if weighted else None

    source = overlap and registry.label("learner", roles.learner("behavior"))
    estimated = source not in (None, LOGGED_BEHAVIOR)
    if estimated:
        notes.append(f"Propensities were estimated from the logs, by {source}.")
    if cut := _censored(sample):
        notes.append(f"{cut:,} episodes were cut before the horizon and are treated as censored.")
    findings = list(diagnostics.check_logs(sample, overlap, estimated))
    estimates = {name: inference.combine(splits[name]) for name in chosen}
    notes[:0] = [f"{name}: {each.choice}" for name, each in estimates.items() if each.choice]
    return Report(
        estimates=_results(estimates, sample, logs.episode_ids, findings, level),
        policy=target.name if target else "the logged target",
        gamma=estimand.gamma,
        horizon=estimand.horizon,
        horizon_origin=estimand.origin,
        level=level,
        seed=int(seed),
        folds=int(folds),
        repeats=int(repeats),
        n_episodes=logs.n_episodes,
        n_steps=logs.n_steps,
        logged_return=_logged_return(sample),
        overlap=overlap,
        bounds=limits,
        components=(
            *(_component("estimator", estimator) for estimator in chosen.values()),
            *({"role": role, **_component("learner", learner)} for role, learner in roles.used()),
        ),
        notes=tuple(notes),
    )


def _check_settings(folds: int, repeats: int, level: float, seed: int, behavior: Any) -> None:
    check_count("folds", folds)
    check_count("repeats", repeats)
    check_count("seed", seed, 0)
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level is {level!r}. Give a share between 0 and 1, such as 0.95.")
    if isinstance(behavior, str) and not (is_learner(behavior) or names_policy(behavior)):
        try:
            registry.find("learner", behavior.partition(":")[0].strip())
        except InputError as error:
            raise InputError(f"behavior: no such file, and {error}") from error


def _estimators(given: Any) -> dict[str, Estimator]:
    given = given or DEFAULT_ESTIMATOR
    chosen = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        estimator = registry.component("estimator", item)
        if not (hasattr(estimator, "needs") and hasattr(estimator, "estimate")):
            raise InputError(
                f"{item!r} is not an estimator, which has the methods needs and estimate. "
                "`opereg list estimators` names them."
            )
        name = item if isinstance(item, str) else registry.label("estimator", estimator)
        if name in chosen and not isinstance(item, str):
            raise InputError(
                f"two estimators are both called {name}. Keep one, or make what sets them apart "
                "a dataclass field."
            )
        chosen[name] = estimator
    return chosen


def _checked(name: str, estimate: Any, sample: Sample) -> Estimate:
    """Influence values by step, say, would give a wrong interval and no error."""
    if not (
        isinstance(estimate, Estimate) and np.shape(estimate.influence) == (sample.n_episodes,)
    ):
        raise InputError(
            f"{name} must return an opereg.Estimate with one influence value for each of the "
            f"{sample.n_episodes} episodes. `sample.episode_sum` adds up values by step."
        )
    return estimate


def _needs(name: str, estimator: Consumer, roles: Roles) -> list[str | Need]:
    try:
        return roles.needs_of(estimator)
    except InputError as error:
        raise InputError(f"{name} cannot run: {error}") from error


def _split(episode_ids: Array, folds: int, seed: int, repeat: int) -> Array:
    assignment = assign_folds(episode_ids, folds, seed, repeat)
    if folds > 1 and np.ptp(assignment) == 0:
        raise InputError("too few episodes: all fell into one fold. Log more, or change the seed.")
    return assignment


def _results(
    estimates: Mapping[str, Estimate],
    sample: Sample,
    episode_ids: Array,
    findings: Sequence[Finding],
    level: float,
) -> dict[str, Result]:
    least, most = sample.value_range(0)
    intervals = {
        name: inference.interval(estimate, level, (float(least), float(most)))
        for name, estimate in estimates.items()
    }
    results = {}
    for name, estimate in estimates.items():
        figures = diagnostics.measure(estimate, sample)
        own = diagnostics.check_estimate(estimate, figures, sample, episode_ids)
        verdict, reasons = diagnostics.judge(
            [*own, *findings, *diagnostics.check_agreement(name, intervals)]
        )
        size = estimate.effective_size
        results[name] = Result(
            value=float(estimate.value),
            stderr=inference.standard_error(estimate),
            interval=intervals[name],
            effective_size=None if size is None else float(size),
            unsupported=float(estimate.unsupported),
            verdict=verdict,
            reasons=reasons,
            diagnostics=figures,
            sizes_by_step=estimate.sizes_by_step,
            influence=estimate.influence,
        )
    return results


def _censored(sample: Sample) -> int:
    if sample.horizon == math.inf:
        return 0
    cut = ~sample.terminal & (sample.steps + 1 < sample.horizon)
    return int(cut[sample.last].sum())


def _logged_return(sample: Sample) -> float | None:
    """The same estimand under the logging policy, where the logs show it."""
    try:
        sample.require_whole_episodes()
    except InputError:
        return None
    return float(sample.discounts / sample.uncut @ sample.rewards / sample.n_episodes)


def _component(kind: str, instance: Any) -> dict[str, Any]:
    label = registry.label(kind, instance)
    return {"kind": kind, "label": label, **registry.describe(kind, instance)}
