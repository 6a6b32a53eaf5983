"""The result of an evaluation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import import_extra
from opereg.base.jsonable import jsonable
from opereg.contracts.estimate import Bounds, Estimate, Finding, Verdict
from opereg.report.display import Displayed
from opereg.report.sizing import Sizing, check_sizable, episodes_for
from opereg.stats.diagnostics import Overlap
from opereg.stats.finite_sample import Shares

FORMAT_VERSION = 1
UNLISTED = ("logged", "shares")
"""What differences are taken from, with a number for each episode."""
OWN_KEYS = ("risk", "subgroups", "sensitivity")
"""The sections that the JSON holds at its top level."""


class Section(Protocol):
    """An analysis's result."""

    def to_dict(self) -> dict[str, Any]: ...

    def lines(self) -> list[str]:
        """What the terminal and the page show."""


@dataclass(frozen=True, eq=False)
class Result:
    """One estimator's answer. `value` is NaN where it has none, and `reasons` says why.

    `opereg.Estimate` explains the figures, and `estimate` holds the one that they come from.
    """

    value: float
    stderr: float
    interval: tuple[float, float]
    effective_size: float | None
    unsupported: float
    verdict: Verdict
    reasons: tuple[str, ...]
    diagnostics: Mapping[str, float]
    sizes_by_step: tuple[float, ...] = field(repr=False)
    estimate: Estimate = field(repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    assumptions: tuple[str, ...] = field(default=(), repr=False)
    interval_without_markov: tuple[float, float] | None = field(default=None, repr=False)

    @property
    def influence(self) -> Array:
        """Each episode's influence, or where episodes have units, each unit's."""
        return self.estimate.influence


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Displayed):
    """Every estimate of one estimand. `report[name]` is a `Result`; the first is the headline."""

    estimates: Mapping[str, Result]
    policy: str
    gamma: float
    horizon: float
    horizon_origin: str
    minimize: bool = False
    level: float
    seed: int
    folds: int
    repeats: int
    n_episodes: int
    n_steps: int
    logged: Estimate | None
    overlap: Overlap | None
    components: tuple[Mapping[str, Any], ...]
    notes: tuple[str, ...]
    interval_method: str = "normal"
    shares: Shares | None = None
    bounds: Bounds | None = None
    sections: Mapping[str, Section] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)

    _view = "terminal"

    def __getitem__(self, name: str) -> Result:
        if name not in self.estimates:
            raise KeyError(f"no estimate {name!r}; this report has {', '.join(self.estimates)}")
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    @property
    def logged_return(self) -> float | None:
        """The same estimand under the logging policy, where the logs show it."""
        return self.logged.value if self.logged else None

    @property
    def estimator(self) -> str:
        """The headline's name."""
        return next(iter(self.estimates))

    @property
    def value(self) -> float:
        return self[self.estimator].value

    @property
    def stderr(self) -> float:
        return self[self.estimator].stderr

    @property
    def interval(self) -> tuple[float, float]:
        return self[self.estimator].interval

    @property
    def verdict(self) -> Verdict:
        return self[self.estimator].verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        return self[self.estimator].reasons

    def episodes_for(self, width: float) -> Sizing:
        """How many episodes would narrow the headline's interval to `width`."""
        check_sizable(self.interval_method)
        estimate = self[self.estimator].estimate
        return episodes_for(estimate, self.interval, self.level, self.n_episodes, width)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self[self.estimator].findings

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the headline's interval rests on."""
        return self[self.estimator].assumptions

    @property
    def interval_without_markov(self) -> tuple[float, float] | None:
        """None if the headline does not assume that, or nothing else can run on these logs."""
        return self[self.estimator].interval_without_markov

    @property
    def risk(self) -> Any:
        return self.sections.get("risk")

    @property
    def subgroups(self) -> Any:
        return self.sections.get("subgroups")

    @property
    def by_step(self) -> Any:
        return self.sections.get("by-step")

    @property
    def sensitivity(self) -> Any:
        return self.sections.get("sensitivity")

    def with_section(self, name: str, section: Section) -> Report:
        return replace(self, sections={**self.sections, name: section})

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON's types: a missing number is None, and an infinite horizon is "inf".

        An unbounded end of an interval is the largest float, so that it still compares right.
        """
        headline: tuple[str, ...] = (
            "estimator",
            "value",
            "stderr",
            "interval",
            "verdict",
            "reasons",
            "findings",
        )
        headline += "assumptions", "interval_without_markov"
        sections = {name: section.to_dict() for name, section in self.sections.items()}
        return jsonable(
            {
                "format_version": FORMAT_VERSION,
                **{name: getattr(self, name) for name in headline},
                **{name: item for name, item in vars(self).items() if name not in UNLISTED},
                "logged_return": self.logged_return,
                "horizon": "inf" if self.horizon == math.inf else self.horizon,
                "overlap": self.overlap and asdict(self.overlap),
                **{name: sections.pop(name, None) for name in OWN_KEYS},
                "sections": sections,
                "estimates": {
                    name: {key: item for key, item in vars(result).items() if key != "estimate"}
                    for name, result in self.estimates.items()
                },
            },
            json_scalar,
        )

    def to_frame(self) -> Any:
        """A pandas frame with a row for each estimator, the headline first."""
        rows = [
            {"estimator": name, "value": it.value, "stderr": it.stderr}
            | {"low": it.interval[0], "high": it.interval[1], "verdict": it.verdict}
            | {"effective_size": it.effective_size, "unsupported": it.unsupported}
            for name, it in self.estimates.items()
        ]
        frame = import_extra("pandas", "pandas").DataFrame(rows)
        return frame.astype({"effective_size": float}).set_index("estimator")


def json_scalar(item: Any) -> Any:
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, float):
        return None if math.isnan(item) else float(np.nan_to_num(item))
    return item if isinstance(item, str | int | None) else type(item).__name__
