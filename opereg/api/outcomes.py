"""Further outcomes of a comparison. Each is the same table, with another column as the reward."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.checks import check_number
from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.engine.problem import Problem
from opereg.engine.roles import is_learner
from opereg.engine.settings import Settings

END_FLAGS = ("terminated", "truncated", "done", "censored")
"""Columns that keep their role while they are outcomes."""


@dataclass(frozen=True)
class Outcomes:
    """The further outcomes' columns, and the rise or fall that each guardrail allows."""

    names: tuple[str, ...]
    guardrails: Mapping[str, float]

    @classmethod
    def of(cls, names: str | Sequence[str], guardrails: Mapping[str, float] | None) -> Outcomes:
        if not isinstance(guardrails, Mapping | None):
            raise InputError(f"guardrails is {guardrails!r}. Give a dict, such as {{'cost': +5}}.")
        limits = dict(guardrails or {})
        for name, limit in limits.items():
            check_number(f"the guardrail on {name}", limit)
            if limit == 0:
                raise InputError(
                    f"the guardrail on {name} is 0, and no logs can show that nothing changes. "
                    "Give the rise that is allowed, such as +0.1, or the fall, such as -0.1."
                )
        given = [*(names if isinstance(names, list | tuple) else [names]), *limits]
        if odd := [name for name in given if not (isinstance(name, str) and name)]:
            raise InputError(f"an outcome is {odd[0]!r}. Give the name of a table's column.")
        return cls(tuple(dict.fromkeys(given)), {it: float(limits[it]) for it in limits})

    def check(self, logs: Any, settings: Settings) -> None:
        """Refuse what holds for only one outcome."""
        if not self.names:
            return
        if isinstance(logs, Trajectories):
            raise InputError("loaded logs keep one outcome. Give their table, or its file.")
        if settings.interval != "normal":
            raise InputError("a return range is for one outcome. Use the normal interval.")
        if settings.q is not None and not is_learner(settings.q):
            raise InputError("a known q is for one outcome. Give a learner, or leave q out.")
        if (reward := (settings.columns or {}).get("reward", "reward")) in self.names:
            raise InputError(f"{reward} is the reward already. Name only the other outcomes.")

    def settings(self, given: Settings, name: str | None = None) -> Settings:
        """For one of them, or for the reward. The other outcomes are no part of the state."""
        if not self.names:
            return given
        columns = dict(given.columns or {})
        reward = columns.get("reward", "reward")
        columns = {it.lower(): it for it in self.names if it.lower() in END_FLAGS} | columns
        if (ignored := columns.get("ignore")) != "*":
            others = [it for it in (reward, *self.names) if it != (name or reward)]
            columns["ignore"] = ",".join(filter(None, [ignored, *others]))
        if name is None:
            return replace(given, columns=columns)
        minimize = self.guardrails.get(name, 0) > 0
        return replace(given.plain(), columns=columns | {"reward": name}, minimize=minimize)


@contextmanager
def about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"outcome {name}: {error}") from error


def check_same_policy(problem: Problem, main: Problem) -> None:
    """A policy that reads earlier rewards would act differently under each outcome."""
    ours, theirs = problem.source.subsample, main.source.subsample
    if ours.observation_names != theirs.observation_names:
        raise InputError(
            "the observation holds earlier outcomes, so a policy would see other columns than "
            "with the reward. Compare on each outcome apart."
        )
    if not main.source.streaming and np.array_equal(ours.rewards, theirs.rewards):
        raise InputError(
            "this gives the same values as the reward. Name another column of a table."
        )
    known = main.behavior.values() if isinstance(main.behavior, Mapping) else [main.behavior]
    if not any(it and it.depends_on == "history" for it in (main.policy, *known)):
        return
    for one, other in zip(_answers(problem), _answers(main), strict=True):
        if not (one is None or other is None or np.allclose(one, other)):
            raise InputError(
                "a policy reads earlier rewards, and would be shown this outcome in their place. "
                "Put what it reads in the observation."
            )


def _answers(problem: Problem) -> tuple[Array | None, ...]:
    """What the target and the logging policy say at the logged rows."""
    sample = problem.afresh().sample
    target, rows = sample.target, slice(sample.n_steps)
    menus = target.probabilities(rows) if target.draws is None else target.draws[rows]
    return menus, target.log_probabilities, sample.log_propensities
