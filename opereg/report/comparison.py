"""Several policies' reports from one log, their differences, and which to choose."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from opereg.base.checks import check_number
from opereg.base.errors import InputError, import_extra
from opereg.base.jsonable import jsonable
from opereg.report.caution import merit, merits
from opereg.report.contrast import Contrast, ratio_of
from opereg.report.differences import Difference, check_paired, headline, simultaneous_level
from opereg.report.display import Displayed
from opereg.report.outcomes import holds, outcome_figures
from opereg.report.report import FORMAT_VERSION, Report, json_scalar
from opereg.report.wording import digits

SHARED = (
    "estimator",
    "gamma",
    "horizon",
    "minimize",
    "level",
    "interval_method",
    "seed",
    "n_episodes",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Reports from the same logs and settings. `comparison[name]` is one of them.

    The intervals of all differences, between candidates and against the logging policy, hold
    together with probability `level`. No claim rests on an estimate whose verdict is unreliable.

    `outcomes` holds the same policies' comparisons on further outcomes. `guardrails` gives, for
    some of those, the rise (positive) or fall (negative) that an improvement must stay within.
    """

    reports: Mapping[str, Report]
    notes: tuple[str, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    outcomes: Mapping[str, Comparison] = field(default_factory=dict, kw_only=True)
    guardrails: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    _view = "comparisons"

    def __post_init__(self) -> None:
        check_paired(self.first.interval_method, "a comparison")
        if len({report.minimize for report in self.reports.values()}) > 1:
            raise InputError("only some of these reports minimize. Give all the same setting.")
        guarded = (self.outcomes[outcome] for outcome in self.guardrails)
        if self.guardrails and any(it.logged_return is None for it in (self, *guarded)):
            raise InputError(
                "a guardrail needs the logging policy's value, and the logs' episodes stop short "
                "of the horizon. Give a horizon that they reach."
            )

    def __getitem__(self, name: str) -> Report:
        return self.reports[self._name(name)]

    def _name(self, name: Any) -> str:
        if str(name) not in self.reports:
            raise KeyError(f"no policy {name!r}; this comparison has {', '.join(self.reports)}")
        return str(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    @property
    def first(self) -> Report:
        """The first report, for what all share: the estimand, the logs and the settings."""
        return next(iter(self.reports.values()))

    @property
    def level(self) -> float:
        return self.first.level

    @property
    def logged_return(self) -> float | None:
        """The logging policy's value, where the logs show it."""
        return self.first.logged_return

    @cached_property
    def pair_level(self) -> float:
        """The level of each difference's interval, at which all of them hold together."""
        estimates = [*map(headline, self.reports.values()), *filter(None, [self.first.logged])]
        if self.first.shares:  # a bound for any size cannot lean on a Gaussian simulation
            return 1 - (1 - self.level) / max(math.comb(len(estimates), 2), 1)
        return simultaneous_level(estimates, self.level, self.first.seed)

    def difference(self, name: str, other: str | None = None) -> Difference:
        """The value of `name` minus that of `other`, by default the logging policy."""
        return Difference.of(self[name], None if other is None else self[other], self.pair_level)

    def gain(self, name: str, other: str | None = None) -> Difference:
        """How much better `name` is: the `difference`, or its negative if lower is better."""
        return self.difference(name, other).gain

    def contrast(self, name: str, other: str | None = None) -> Contrast:
        """The `difference` with its own interval beside the simultaneous one, and the ratio."""
        first, second = self[name], None if other is None else self[other]
        return Contrast(
            policy=str(name),
            against=None if other is None else str(other),
            difference=Difference.of(first, second, self.level),
            simultaneous=self.difference(name, other),
            ratio=ratio_of(first, second),
        )

    def with_contrast(self, name: str, other: str | None = None) -> Comparison:
        """The same, with that contrast in its table, page and JSON."""
        return replace(self, contrasts=(*self.contrasts, self.contrast(name, other)))

    def beats(self, name: str, other: str) -> bool:
        """Whether the logs show one candidate to be better than another."""
        return (self._name(name), self._name(other)) in self._wins

    @cached_property
    def _wins(self) -> set[tuple[str, ...]]:
        signs = {pair: self.difference(*pair).sign for pair in combinations(self, 2)}
        return {pair[::sign] for pair, sign in signs.items() if sign}

    @cached_property
    def ranking(self) -> list[str]:
        """The names by estimate, best first: the best guess at the order, and no claim."""
        values = {name: merit(it) for name, it in self.reports.items() if math.isfinite(it.value)}
        return sorted(self, key=lambda name: -values.get(name, -math.inf))

    @property
    def could_be_best(self) -> list[str]:
        """The candidates that no other is shown to beat, in the order of `ranking`."""
        return [name for name in self.ranking if not any(self.beats(it, name) for it in self)]

    @cached_property
    def improvements(self) -> list[str]:
        """The candidates shown to beat the logging policy, in the order of `ranking`."""
        return [] if self.logged_return is None else self.improving_by(0)

    def improving_by(self, margin: float) -> list[str]:
        """The candidates shown to beat the logging policy by more than `margin`.

        They are also shown to hold every guardrail.
        """
        check_number("margin", margin)
        gaining = [name for name in self.ranking if self.difference(name).exceeds(margin)]
        return [name for name in gaining if not self.unproven(name)]

    def unproven(self, name: str) -> list[str]:
        """The outcomes whose guardrails the policy is not shown to hold."""
        limits = self.guardrails.items()
        return [it for it, limit in limits if not holds(self.outcomes[it].difference(name), limit)]

    def held_back(self, margin: float = 0) -> str:
        """Sentences on the policies that gain more than `margin`, and that a guardrail stops."""
        return "".join(
            f" Policy {name} gains, but may not hold the guardrail on {', '.join(unproven)}."
            for name in self.ranking
            if (unproven := self.unproven(name)) and self.difference(name).exceeds(margin)
        )

    @property
    def recommended(self) -> str | None:
        """The safest improvement, or with no value for the logging policy, a clear winner."""
        if self.logged_return is None:
            return self.could_be_best[0] if len(self.could_be_best) == 1 < len(self) else None
        shown, worth = self.improvements, merits(self.reports)
        unbeaten = [name for name in shown if not any(self.beats(it, name) for it in shown)]
        return max(unbeaten or shown, key=lambda name: worth.get(name, -math.inf), default=None)

    @property
    def leader(self) -> str:
        """The recommended policy, or failing that the first in `ranking`."""
        return self.recommended or self.ranking[0]

    @property
    def recommendation(self) -> str:
        """What to do, in plain words."""
        if (held_back := self.held_back()) and self.recommended is None:
            return f"Keep the logging policy.{held_back}"
        return self._advice() + held_back

    def _advice(self) -> str:
        chosen, best = self.recommended, self.could_be_best
        sole = len(best) == 1 < len(self) and chosen in (None, *best)
        if self.logged_return is None:
            if chosen is None:
                return "The logs cannot tell which policy is best."
            return (
                f"Choose {chosen}: it beats every other candidate. The logs do not show the "
                "logging policy's own value."
            )
        if chosen is not None:
            gain, interval, _ = digits(self.gain(chosen))
            answer = f"Choose {chosen}: it beats the logging policy by {gain} ({interval})."
            if rivals := [name for name in best if name != chosen and not self.unproven(name)]:
                return f"{answer} The logs cannot rule out that {_either(rivals)} is better still."
            return f"{answer} It also beats every other candidate." if sole else answer
        which = "any candidate" if len(self) > 1 else self.ranking[0]
        if all(self.difference(name).sign < 0 for name in self):
            return f"Keep the logging policy: it is better than {which}."
        answer = f"The logs cannot tell whether {which} beats the logging policy."
        return f"{answer} Among the candidates, {best[0]} is the best." if sole else answer

    def to_dict(self) -> dict[str, Any]:
        """As in `Report.to_dict`. An `against` of None in `differences` is the logging policy."""
        ranking, shared = self.ranking, self.first.to_dict()
        pairs: list[tuple[str, str | None]] = list(combinations(ranking, 2))
        if self.logged_return is not None:
            pairs = [*((name, None) for name in ranking), *pairs]
        found = {pair: self.difference(*pair) for pair in pairs}
        differences = [{"policy": a, "against": b, **found[a, b].figures()} for a, b in pairs]
        answers = ("recommendation", "recommended", "ranking", "could_be_best", "improvements")
        return jsonable(
            {
                "format_version": FORMAT_VERSION,
                **{key: getattr(self, key) for key in (*answers, "pair_level", "notes")},
                **{key: shared[key] for key in (*SHARED, "logged_return")},
                "differences": differences,
                "gains": {a: found[a, b].gain.figures() for a, b in pairs if b is None},
                "contrasts": [it.to_dict() for it in self.contrasts],
                "outcomes": {
                    name: outcome_figures(it, self.guardrails.get(name))
                    for name, it in self.outcomes.items()
                },
                "policies": {name: self[name].to_dict() for name in self},
            },
            json_scalar,
        )

    def to_frame(self) -> Any:
        """A pandas frame with a row for each policy, in the order of `ranking`."""
        rows, best = [], self.could_be_best
        for place, name in enumerate(self.ranking, 1):
            report = self[name]
            row = {"policy": name, "rank": place, "value": report.value, "stderr": report.stderr}
            row |= {
                "low": report.interval[0],
                "high": report.interval[1],
                "verdict": report.verdict,
            }
            if self.logged_return is not None:
                gain = self.gain(name)
                row |= {
                    "gain": gain.value,
                    "gain_low": gain.interval[0],
                    "gain_high": gain.interval[1],
                }
            row |= {f"{outcome}_value": it[name].value for outcome, it in self.outcomes.items()}
            row |= {"improves": name in self.improvements, "could_be_best": name in best}
            rows.append(row)
        return import_extra("pandas", "pandas").DataFrame(rows).set_index("policy")


def _either(names: list[str]) -> str:
    if len(names) > 3:
        return f"one of {len(names)} other candidates"
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
