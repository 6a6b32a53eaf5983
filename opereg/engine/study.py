"""One log and its targets: read the logs block by block, fit the nuisances, and run jobs on them.

Of long logs, learners see a pilot of the episodes and the sums of all, and each block is scored on
its own. They are held whole only for a component that cannot stream.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.contracts.components import Need
from opereg.data.asking import AnyPolicy
from opereg.data.estimand import choose_estimand
from opereg.data.policies.continuous import MISMATCH, ContinuousPolicy
from opereg.data.sample import Sample
from opereg.data.sampling import Sampler
from opereg.data.subsets import join
from opereg.data.trajectories import Trajectories
from opereg.engine.crossfit import Fitting, Sweep
from opereg.engine.folds import Split
from opereg.engine.nuisances import Fitted, Nuisances
from opereg.engine.pilot import Pilot
from opereg.engine.plan import Job
from opereg.engine.roles import Roles, is_learner
from opereg.engine.settings import Settings
from opereg.engine.source import Blocks, slices
from opereg.engine.totals import Pending, attempt
from opereg.io.policies import as_policy

LOGGED_BEHAVIOR = "logged"
FEWEST_EPISODES = 5


@dataclass(frozen=True)
class Recipe:
    """Makes a policy from the logs' action labels, and from whether the actions are continuous."""

    make: Callable[[Array | None, bool], Any]


class Study:
    """Logs, opened and counted, with the targets' samples of them.

    Attributes:
        episodes: the facts of every episode.
        policies: the targets; None for the probabilities in the logs.
        behavior: the logging policy, if the user gave it.
        samples: for each target, every episode or a pilot of them.
    """

    def __init__(self, logs: Any, policies: Sequence[Any], settings: Settings) -> None:
        self.settings = settings
        self._blocks, self.episodes = Blocks.open(logs, settings)
        self._check_size()
        self.estimand = choose_estimand(self.episodes, settings.gamma, settings.horizon)
        self.policies = [self._policy(each) for each in policies]
        known = settings.behavior is not None and not is_learner(settings.behavior)
        self.behavior = self._policy(settings.behavior) if known else None
        gamma, horizon = self.estimand.gamma, self.estimand.horizon
        self._sampler = Sampler.of(
            self.episodes, self.policies, self.behavior, gamma, horizon, settings.seed
        )
        self.census, self._memo = self._sampler.census, Memo()
        self._pilot = Pilot.of(self.episodes, horizon)
        if self._pilot.takes_all and self._blocks.loadable:
            self._blocks = self._blocks.whole()
        self.samples = self._at_hand()

    @property
    def streaming(self) -> bool:
        """Whether `samples` are not all there is to score."""
        return not (self._pilot.takes_all and self._blocks.local)

    @property
    def logs(self) -> Trajectories:
        """Every episode, unless `streaming`."""
        return self._blocks.parts[0].read()

    def hold_whole(self, why: str) -> None:
        """Put every episode in `samples`, for a component that, `why`, cannot stream."""
        if not self._blocks.loadable:
            raise InputError(
                f"{why} cannot stream: it needs all {self._blocks.n_steps:,} steps in one "
                "process's memory. Choose another, or pass opereg.load(logs), without a client, "
                "if they fit."
            )
        self._blocks, self._pilot = self._blocks.whole(), Pilot(self.estimand.horizon)
        self.samples = self._at_hand()

    def divide(self, edges: Sequence[int]) -> None:
        """Score short logs as long ones are, in blocks between these episodes. `samples` stay."""
        self._blocks = Blocks(slices(self.logs, edges))

    def roles(self, target: int) -> Roles:
        settings = self.settings
        behavior = LOGGED_BEHAVIOR if self.behavior else settings.behavior
        learners = {"q": settings.q, "ratio": settings.ratio, "behavior": behavior}
        return Roles(self.samples[target], learners)

    def split(self, repeat: int = 0) -> Split:
        if repeat:  # what the targets shared under the last split is of no more use
            for sample in *self.samples, *(self._only_block() if self._blocks.local else ()):
                sample.forget_for_all_targets()
        split = Split(self.settings.folds, self.settings.seed, repeat)
        if split.folds > 1 and np.ptp(split.assign(self.samples[0].keys)) == 0:
            raise InputError(
                "too few episodes: all fell into one fold. Log more, or change the seed."
            )
        return split

    def sweep(self, target: int) -> Sweep:
        """Applies a function to the target's sample of each block."""
        if self._blocks.local:
            return lambda function: [function(self._only_block()[target])]
        on_block = partial(_on_block, self._sampler, target)
        return lambda function: self._blocks.map(partial(on_block, function))

    def fit(
        self,
        fitting: Fitting,
        needs: Collection[str | Need],
        advance: Callable[[], Any] = lambda: 0,
    ) -> dict[str | Need, Fitted]:
        """Each need's model for each fold. Needs that share a fit get the same object."""
        folds = np.unique(fitting.split.assign(self.episodes.keys)).tolist()
        fits: dict[Any, Fitted] = {}
        with Parallel(self.settings.n_jobs, require="sharedmem") as threads:
            for need in needs:
                if (key := fitting.roles.key(need)) not in fits:
                    models = threads(delayed(_quietly)(fitting.model, need, k) for k in folds)
                    by_fold = dict(zip(folds, models, strict=True))
                    fits[key] = Fitted(fitting.roles.title(need), by_fold)
                advance()
        return {need: fits[fitting.roles.key(need)] for need in needs}

    def run(
        self, fitting: Fitting, fitted: Mapping[str | Need, Fitted], jobs: Mapping[Any, Job]
    ) -> dict[Any, list[Any]]:
        """Each job's result on each block. A job that waits for a total runs again."""
        # For each unfinished job, the totals known so far. A single block never waits for any.
        single = len(self._blocks.parts) == 1
        totals: dict[Any, Any] = {key: None if single else [] for key in jobs}
        results = {}
        while totals:
            waiting = {key: (jobs[key], known) for key, known in totals.items()}
            blocks = list(fitting.sweep(partial(_run, fitting.split, fitted, waiting)))
            for key in waiting:
                answers = [block[key] for block in blocks]
                if isinstance(answers[0], Pending):
                    totals[key].append(reduce(add, (answer.share for answer in answers)))
                else:
                    results[key] = answers
                    del totals[key]
        return results

    def _check_size(self) -> None:
        ids, units = self.episodes.clusters
        folds, noun = self.settings.folds, "episodes" if units is None else "units"
        if len(ids) < (fewest := max(FEWEST_EPISODES, folds)):
            raise InputError(
                f"too few {noun}: the logs hold {len(ids)}, and an interval from {folds} "
                f"folds needs at least {fewest}. Log more, or check how episode ends are marked."
            )

    def _policy(self, source: Any) -> AnyPolicy | None:
        discrete = self.episodes.discrete
        if isinstance(source, Recipe):
            source = source.make(self.episodes.known_actions, not discrete)
        if source is None:
            return None
        policy = as_policy(source, self.episodes.known_actions, continuous=not discrete)
        if isinstance(policy, ContinuousPolicy) == discrete:
            own, logged = ("continuous", "discrete") if discrete else ("discrete", "continuous")
            raise InputError(
                f"policy {policy.name} has {own} actions, but the logged actions are {logged}. "
                + MISMATCH[logged]
            )
        return policy

    def _only_block(self) -> list[Sample]:
        return self._memo.get("block", lambda: list(self._sampler(self.logs)))

    def _at_hand(self) -> list[Sample]:
        if not self.streaming:
            self._memo.clear()
            return self._only_block()
        parts = self._blocks.map(self._pilot.part_of)
        return list(self._sampler(join([part for part in parts if part is not None])))


def _on_block(
    sampler: Sampler, target: int, function: Callable[[Sample], Any], logs: Trajectories
) -> Any:
    return _quietly(function, next(sampler(logs, target)))


def _run(
    split: Split,
    fitted: Mapping[str | Need, Fitted],
    jobs: Mapping[Any, tuple[Job, Any]],
    sample: Sample,
) -> dict[Any, Any]:
    nuisances = Nuisances(sample, split.parts(sample), fitted)
    sample.forget(split)
    if not any(known for _, known in jobs.values()):  # a job that runs again reads only a few
        nuisances.predict_all()
    return {
        key: attempt(partial(job, sample, nuisances), known) for key, (job, known) in jobs.items()
    }


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """The verdict names weights that overflow, so no thread or process need warn of them."""
    with np.errstate(over="ignore", invalid="ignore"):
        return function(*arguments)
