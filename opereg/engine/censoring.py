"""The role `censoring`. It is fitted before the others, since the sample that they see holds it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from opereg.data.sample import Sample
from opereg.data.staying import Staying
from opereg.engine.crossfit import fit_roles
from opereg.engine.folds import Split
from opereg.engine.nuisances import Fitted, HeldOutNuisances
from opereg.engine.problem import Problem
from opereg.engine.source import one_blas_thread

ROLE = "censoring"
FLOOR = 0.01
"""The least probability of staying, as a share of the step's own. It bounds a row's weight."""


def with_censoring(problem: Problem) -> Problem:
    """The problem, with a model of who stays in the logs if the shares by step will not do."""
    if problem.settings.censoring is not None:
        problem.roles.learner(ROLE)  # a wrong setting is refused, whatever the logs
    if problem.staying or not problem.census.censored:
        return problem
    if not problem.roles.streams(ROLE):
        problem = problem.whole(problem.roles.title(ROLE))
    split = Split(problem.settings.folds, problem.settings.seed)

    def fit() -> Callable[[Sample], Staying] | None:
        model = partial(_held_out, split, fit_roles(problem, split, [ROLE])[ROLE])
        pairs = (vars(it).values() for it in (model(problem.sample), problem.sample.staying))
        return None if all(map(np.array_equal, *pairs)) else model

    with one_blas_thread():
        model = problem.for_like_targets(ROLE, fit)
    return problem if model is None else replace(problem, staying=model)


def _held_out(split: Split, fitted: Fitted, sample: Sample) -> Staying:
    own, usual = HeldOutNuisances(split, {ROLE: fitted}, sample)[ROLE], sample.staying
    sample.forget(split)
    return Staying(
        **{name: np.clip(getattr(own, name), FLOOR * it, 1) for name, it in vars(usual).items()}
    )
