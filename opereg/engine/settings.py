"""How to evaluate, apart from which logs and policies. Checked once, when built."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from opereg.base.checks import check_at_most, check_choice, check_count, check_level, check_number
from opereg.base.errors import InputError
from opereg.components import registry
from opereg.contracts.components import Combiner, Estimator, TwoPassEstimator
from opereg.data.estimand import check_estimand
from opereg.engine.roles import is_learner
from opereg.io.policies import names_policy

DEFAULT_ESTIMATOR = "auto"
INTERVALS = ("normal", "bootstrap", "bernstein", "betting", "likelihood")
MOST_FOLDS, MOST_REPEATS, MOST_RESAMPLES = 100, 1000, 100_000
MOST_JOBS = max(2 * (os.cpu_count() or 1), 16)
_ANALYSIS = {"analysis": True}


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """`opereg.evaluate` explains each."""

    gamma: float = 1.0
    horizon: float | None = None
    minimize: bool = False
    estimators: Any = None
    q: Any = None
    ratio: Any = None
    behavior: Any = None
    censoring: Any = None
    action_features: Any = None
    folds: int = 5
    repeats: int = 1
    level: float = 0.95
    seed: int = 0
    bounds: bool = field(default=False, metadata=_ANALYSIS)
    risk: Any = field(default=False, metadata=_ANALYSIS)
    threshold: float | None = field(default=None, metadata=_ANALYSIS)
    by: Any = field(default=None, metadata=_ANALYSIS)
    by_step: Any = field(default=False, metadata=_ANALYSIS)
    sensitivity: Any = field(default=False, metadata=_ANALYSIS)
    extras: bool = field(default=False, metadata=_ANALYSIS)
    analyses: Any = field(default=(), metadata=_ANALYSIS)
    interval: str = field(default="normal", metadata=_ANALYSIS)
    return_range: tuple[float, float] | None = field(default=None, metadata=_ANALYSIS)
    resamples: int = 200
    columns: Mapping[str, str] | None = None
    n_jobs: int = 1
    client: Any = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_estimand(self.gamma, self.horizon)
        if self.minimize not in (True, False):
            raise InputError(f"minimize is {self.minimize!r}. Give True or False.")
        check_count("folds", self.folds)
        check_count("repeats", self.repeats)
        check_count("seed", self.seed, 0)
        check_count("resamples", self.resamples)
        check_choice("interval", self.interval, *INTERVALS)
        if self.threshold is not None:
            check_number("threshold", self.threshold)
        if self.n_jobs != -1:
            check_count("n_jobs", self.n_jobs)
        check_at_most("folds", self.folds, MOST_FOLDS, "each fits every model again")
        check_at_most("repeats", self.repeats, MOST_REPEATS, "each is a whole evaluation")
        check_at_most("resamples", self.resamples, MOST_RESAMPLES, "each is a whole evaluation")
        check_at_most("n_jobs", self.n_jobs, MOST_JOBS, "-1 already uses every core")
        check_level(self.level)
        if self.client is not None and not hasattr(self.client, "submit"):
            raise InputError(f"client is {self.client!r}. Give a dask.distributed.Client.")
        behavior = self.behavior
        if isinstance(behavior, str) and not (is_learner(behavior) or names_policy(behavior)):
            try:
                registry.find("learner", behavior.partition(":")[0].strip())
            except InputError as error:
                raise InputError(f"behavior: no such file, and {error}") from error

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Settings:
        known = [it.name for it in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"there is no setting {unknown[0]}. Use {', '.join(known)}.")
        return cls(**given)

    def plain(self) -> Settings:
        """The same without any analysis."""
        return replace(self, **{it.name: it.default for it in fields(self) if it.metadata})  # type: ignore[arg-type]

    def chosen_estimators(self) -> dict[str, Estimator | Combiner]:
        """The estimators, by the names that a report gives them."""
        given, chosen = self.estimators or DEFAULT_ESTIMATOR, {}
        for item in given if isinstance(given, list | tuple) else [given]:
            estimator = registry.component("estimator", item)
            plain = hasattr(estimator, "needs") and hasattr(estimator, "estimate")
            if not (plain or isinstance(estimator, Combiner | TwoPassEstimator)):
                raise InputError(
                    f"{item!r} is not an estimator, which has the methods needs and estimate. "
                    "`opereg list estimators` names them."
                )
            name = item if isinstance(item, str) else registry.label("estimator", estimator)
            if name in chosen and not isinstance(item, str):
                raise InputError(
                    f"two estimators are both called {name}. Keep one, or make what sets them "
                    "apart a dataclass field."
                )
            chosen[name] = estimator
        return chosen
