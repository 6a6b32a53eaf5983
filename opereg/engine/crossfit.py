"""Cross-fitting: fit each nuisance on all folds but one, and score that one with it.

Of long logs, learners see a subsample of the episodes and the sums of all, and each block is scored
on its own. They are held whole only for a component that cannot stream, and only for that one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.contracts.components import Combiner, Need, Nuisances, TwoPassEstimator
from opereg.contracts.estimate import Estimate
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.engine.folds import Split, TrainingFold
from opereg.engine.nuisances import Fitted, HeldOutNuisances
from opereg.engine.problem import Problem
from opereg.engine.roles import UNWEIGHTED, plain
from opereg.engine.source import quietly
from opereg.stats import merging


@dataclass(frozen=True)
class Statistic:
    """Anything else that is computed from nuisances, in the form of an estimator."""

    needs: Callable[[Sample], Sequence[str | Need]]
    estimate: Callable[[Sample, Nuisances], Any]
    tags: Tags


@dataclass(frozen=True, eq=False)
class Job:
    """An estimator that can run on `problem`: its `parts`, and the nuisances that they read."""

    name: str
    estimator: Any
    problem: Problem
    parts: Mapping[str, Any]
    needs: tuple[str | Need, ...]

    @classmethod
    def of(cls, name: str, estimator: Any, problem: Problem) -> Job:
        """Refuses what cannot work, before anything is fitted."""
        roles, parts = problem.roles, {name: estimator}
        try:
            if isinstance(estimator, Combiner):
                parts = dict(estimator.parts(problem.sample, roles.needs_of))
            needs = [plain(need) for part in parts.values() for need in roles.needs_of(part)]
        except InputError as error:
            raise InputError(f"{name} cannot run: {error}") from error
        job = cls(name, estimator, problem, parts, tuple(dict.fromkeys(needs)))
        if job.unstreamed and (whole := problem.whole(job.unstreamed)) is not problem:
            return cls.of(name, estimator, whole)
        return job

    @property
    def unstreamed(self) -> str | None:
        """The first of its components that cannot stream, if there is one."""
        if not all(Tags.of(part).streams for part in self.parts.values()):
            return self.name
        roles = self.problem.roles
        return next((roles.title(need) for need in self.needs if not roles.streams(need)), None)

    def merge(self, results: Mapping[str, Sequence[Any]]) -> Estimate:
        """The whole logs' estimate, from each part's on each block."""
        census, units = self.problem.census, self.problem.source.episodes.clusters[1]
        for label, blocks in results.items():
            # Influence values by step, say, would give a wrong interval and no error.
            sizes = [np.shape(it.influence) if isinstance(it, Estimate) else () for it in blocks]
            if {*map(len, sizes)} != {1} or np.sum(sizes) != census.n_episodes:
                raise InputError(
                    f"{self.name} must return an opereg.Estimate with one influence value for each "
                    f"of the {census.n_episodes} episodes. `sample.episode_sum` adds up values by "
                    "step."
                )
            if census.weighted and not _honours_weights(self.parts[label], blocks):
                raise InputError(f"{self.name} cannot run: it {UNWEIGHTED}")
        estimates = {
            label: merging.of_units(merging.of_blocks(blocks, census, self.problem.weights), units)
            for label, blocks in results.items()
        }
        if isinstance(self.estimator, Combiner):
            return self.estimator.combine(estimates, census)
        return estimates[self.name]


def _honours_weights(part: Any, blocks: Sequence[Estimate]) -> bool:
    scored = all(it.scored == it.value or np.isnan(it.value) for it in blocks)
    return scored or Tags.of(part).sample_weights


def cross_fit(
    jobs: Sequence[Job], repeat: int = 0, advance: Callable[[], Any] = lambda: None
) -> dict[Job, dict[str, list[Any]]]:
    """For each job, each part's result on each block. Jobs share their fits, and equal parts."""
    results = {}
    for problem in dict.fromkeys(job.problem for job in jobs):
        own = [job for job in jobs if job.problem is problem]
        split = Split(problem.settings.folds, problem.settings.seed, repeat)
        fitted = fit_roles(problem, split, [need for job in own for need in job.needs], advance)
        parts = [part for job in own for part in job.parts.values()]
        parts = [part for index, part in enumerate(parts) if parts.index(part) == index]
        scores = _score(problem, partial(HeldOutNuisances, split, fitted), parts)
        for job in own:
            results[job] = {label: scores[parts.index(it)] for label, it in job.parts.items()}
    return results


def fit_roles(
    problem: Problem,
    split: Split,
    needs: Iterable[str | Need],
    advance: Callable[[], Any] = lambda: None,
) -> dict[str | Need, Fitted]:
    """Each need's model for each fold. Needs that share a fit get the same object."""
    if split.folds > 1 and np.ptp(split.assign(problem.sample.keys)) == 0:
        raise InputError("too few episodes: all fell into one fold. Log more, or change the seed.")
    roles, memo, fitted = problem.roles, Memo(), {}
    indices = np.unique(split.assign(problem.source.episodes.keys)).tolist()
    folds = [TrainingFold(problem, split, memo, index) for index in indices]
    with Parallel(problem.settings.n_jobs, require="sharedmem") as threads:

        def fit(need: str | Need) -> Fitted:
            # Each thread gets this one's context, which holds the progress bar.
            models = threads([delayed(copy_context().run)(quietly, it.model, need) for it in folds])
            return Fitted(roles.title(need), dict(zip(indices, models, strict=True)))

        for need in needs:
            fitted[need] = memo.get((Fitted, roles.key(need)), partial(fit, need))
            advance()
    memo.clear()  # the models hold what they still need
    return fitted


class _Share(NamedTuple):
    """A block's part of a sum that an estimator needs before it can finish."""

    value: Any


def _score(
    problem: Problem, predict: Callable[[Sample], HeldOutNuisances], parts: Sequence[Any]
) -> list[list[Any]]:
    """Each part's result on each block: partial sums, their merge, and a second pass to finish."""
    alone = len(problem.source.blocks) == 1

    def start(sample: Sample) -> list[Any]:
        nuisances = predict(sample)
        nuisances.predict_all()
        return [first_pass(part, nuisances, alone) for part in parts]

    results = [list(blocks) for blocks in zip(*problem.sweep(start), strict=True)]
    totals = {
        index: reduce(add, (share.value for share in blocks))
        for index, blocks in enumerate(results)
        if isinstance(blocks[0], _Share)
    }

    def finish(sample: Sample) -> list[Any]:
        nuisances = predict(sample)
        return [parts[index].finish(sample, nuisances, total) for index, total in totals.items()]

    if totals:
        for index, blocks in zip(totals, zip(*problem.sweep(finish), strict=True), strict=True):
            results[index] = list(blocks)
    return results


def first_pass(part: Any, nuisances: Nuisances, alone: bool) -> Any:
    """A part's result on one block; or unless the block is `alone`, maybe a share of a sum."""
    sample = nuisances.sample
    if not isinstance(part, TwoPassEstimator):
        return part.estimate(sample, nuisances)
    share = part.partial(sample, nuisances)
    return part.finish(sample, nuisances, share) if alone or share is None else _Share(share)
