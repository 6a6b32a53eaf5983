"""Checks of an estimator. Most run on logs without noise, where a right one has no error."""

from dataclasses import replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.components import Combiner, Nuisances, TwoPassEstimator
from opereg.contracts.estimate import Estimate
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.data.subsets import gather
from opereg.data.trajectories import Trajectories
from opereg.engine.crossfit import Job, Statistic, cross_fit, first_pass
from opereg.engine.problem import Problem
from opereg.score import residuals
from opereg.testing.oracle import Oracle
from opereg.testing.scenarios import GAMMA, TABLE, Scenario, scenarios, shuffled
from opereg.testing.subject import ROUNDING, Subject, differing, on, require, skip_unless, untouched
from opereg.testing.tiny_mdp import exact_logs

PROBES, SENSITIVITY_TOLERANCE = 5, 0.05
REDRAWS, SPREAD_TOLERANCE = 12, 2.0


def runs(subject: Subject) -> None:
    """On the first logs that it accepts, and on dict observations unless it refuses them."""
    with untouched({}):
        _baseline(subject)
    for scenario in (it for it in scenarios() if it.name.startswith(TABLE)):
        problem = scenario.problem(scenario.draw(0))
        try:
            _job(subject, problem)
        except InputError:
            continue
        with on(scenario.name):
            value = _estimate(subject, problem).value
        require(np.isfinite(value), f"On {scenario.name}, it gives {value}. Give a finite value.")
        return


def exact(subject: Subject) -> None:
    skip_unless(subject.claims.exact is not False, "It claims not to be exact.")
    advice = "Check each step's weight and discount, or state claims = Claims(exact=False)."
    _require_truth(subject, exact_logs(), None, "the right nuisances", advice)


def exact_with_cuts(subject: Subject) -> None:
    skip_unless(subject.claims.exact is not False, "It claims not to be exact.")
    advice = "Cut episodes go on unseen: use opereg.score, or divide by sample.censoring_survival."
    _require_truth(subject, exact_logs("random", "mixed"), None, "logs cut at random", advice)


def robust_to_wrong_q(subject: Subject) -> None:
    skip_unless("q" in subject.claims.robust_to, "Its claims have no robust_to=('q',).")
    advice = "Each residual r + g v' - q must be added, with the weight of its own step."
    _require_truth(subject, exact_logs("random"), "q", "a wrong q and the right ratio", advice)


def robust_to_wrong_ratio(subject: Subject) -> None:
    skip_unless("ratio" in subject.claims.robust_to, "Its claims have no robust_to=('ratio',).")
    advice = "Weights may multiply only what has mean 0 under the right q, as r + g v' - q does."
    _require_truth(subject, exact_logs("random"), "ratio", "a wrong ratio and the right q", advice)


def influence(subject: Subject) -> None:
    """Influence values make the interval, so they must tell how the estimate really varies."""
    scenario = _accepted(subject)[0]
    (_match_spread if scenario.truth is None else _match_sensitivity)(subject, scenario)


def deterministic(subject: Subject) -> None:
    changed = differing(_baseline(subject), _figures(_noisy(subject)))
    require(not changed, f"Two runs differ in {changed}. Seed any randomness with a constant.")


def inputs_untouched(subject: Subject) -> None:
    scenario = _accepted(subject)[0]
    job = _job(subject, scenario.problem(scenario.draw(0)))

    def watched(sample: Sample, nuisances: Nuisances) -> None:
        holders: dict[str, Any] = {"sample": sample, "census": sample.census}
        holders |= {"target": sample.target, "nuisances": _Shared(nuisances)}
        with untouched(holders):
            for part in job.parts.values():
                first_pass(part, nuisances, alone=True)

    cross_fit([replace(job, parts={"": Statistic(lambda _: (), watched, Tags())})])


def any_order(subject: Subject) -> None:
    skip_unless(subject.claims.any_order, "It claims to depend on the order.")
    logs, order = shuffled(_accepted(subject)[0].draw(0))
    changed = differing(
        _baseline(subject), _figures(_noisy(subject, logs), order.argsort()), ROUNDING
    )
    require(
        not changed,
        f"Reordering the episodes changes {changed}. Let no running sum or shift cross episodes "
        "(use sample.cumulative and sample.previous), and tell episodes apart by sample.ids.",
    )


def streams(subject: Subject) -> None:
    scenario = _accepted(subject)[0]
    logs = scenario.draw(0)
    known = {} if scenario.truth is None else _knowing(logs)
    problem = scenario.problem(logs, in_blocks=True, **known)
    whole = _job(subject, problem).unstreamed
    skip_unless(whole is None, f"It gets the whole logs, since {whole} does not say `streams`.")
    at_once = _estimate(subject, scenario.problem(logs, **known))
    changed = differing(_figures(at_once), _figures(_estimate(subject, problem)), ROUNDING)
    require(
        not changed,
        f"Block by block, it differs in {changed}. Take counts from sample.census, and other sums "
        "over episodes in the methods partial and finish, or drop `streams`.",
    )


class _Shared:
    """The arrays that `nuisances` works out once for all estimators."""

    def __init__(self, nuisances: Nuisances) -> None:
        if "behavior" in nuisances:
            self.log_action_ratio = nuisances.log_action_ratio
            self.log_cumulative_ratio = nuisances.log_cumulative_ratio
        if "q" in nuisances:
            self.residuals = residuals(nuisances.sample, nuisances.q)


def _job(subject: Subject, problem: Problem) -> Job:
    return Job.of(subject.label, subject.component, problem)


def _estimate(subject: Subject, problem: Problem) -> Estimate:
    job = _job(subject, problem)
    return job.merge(cross_fit([job])[job])


def _accepted(subject: Subject) -> list[Scenario]:
    """The tiny scenarios that it does not refuse, or failing those the first other one."""
    component = subject.component
    require(
        isinstance(component, Combiner | TwoPassEstimator)
        or all(hasattr(component, it) for it in ("needs", "estimate")),
        "It is not an estimator. Give it the methods needs and estimate.",
    )

    def find() -> tuple[list[Scenario], list[str]]:
        accepted: list[Scenario] = []
        refusals = []
        for scenario in scenarios():
            if scenario.truth is not None or not accepted:
                try:
                    _job(subject, scenario.problem(scenario.draw(0)))
                    accepted.append(scenario)
                except InputError as error:
                    refusals.append(f"On {scenario.name}, {error}")
        return accepted, refusals

    accepted, refusals = subject.memo.get("accepted", find)
    require(accepted, f"It runs on none of the logs of these checks. {''.join(refusals[:1])}")
    return accepted


def _knowing(logs: Trajectories, wrong: str | None = None) -> dict[str, Any]:
    """The settings of a run with known nuisances. One fold leaves exact logs exact."""
    return {"folds": 1, **dict.fromkeys(("q", "ratio", "behavior"), Oracle(logs, wrong))}


def _require_truth(
    subject: Subject, logs: Trajectories, wrong: str | None, given: str, advice: str
) -> None:
    tried = 0
    for scenario in (it for it in _accepted(subject) if it.truth is not None):
        problem = scenario.problem(logs, **_knowing(logs, wrong))
        try:
            _job(subject, problem)
        except InputError:  # a refusal is no wrong answer
            continue
        value, tried = _estimate(subject, problem).value, tried + 1
        require(
            abs(value - scenario.truth) <= subject.claims.tolerance,  # type: ignore[operator]
            f"On {scenario.name}, with gamma {GAMMA} and {given}, it gives {value:.9g} where the "
            f"truth is {scenario.truth:.9g}. {advice}",
        )
    skip_unless(tried, "It refuses these logs of the tiny MDP.")


def _match_sensitivity(subject: Subject, scenario: Scenario) -> None:
    """Logging episode i once more moves the estimate by about influence_i / (n + 1)."""
    logs = exact_logs()
    n, known = logs.n_episodes, _knowing(logs)
    base = _estimate(subject, scenario.problem(logs, **known))
    probes = np.argsort(base.influence)[np.linspace(0, n - 1, PROBES, dtype=int)]
    longer = (gather(logs, np.append(np.arange(n), probe)) for probe in probes)
    moved = [_estimate(subject, scenario.problem(each, **known)) for each in longer]
    real = (n + 1) * (np.array([it.value - it.bias for it in moved]) - (base.value - base.bias))
    stated = base.influence[probes]
    require(
        np.linalg.norm(stated - real) <= SENSITIVITY_TOLERANCE * np.linalg.norm(real) + ROUNDING,
        f"{PROBES} episodes have the influences {stated.round(2)}, but logging each once more "
        f"moves the estimate by {real.round(2)} / (n + 1), so its intervals are wrong. For a mean "
        "of scores, give each score less that mean, and do not divide by n.",
    )


def _match_spread(subject: Subject, scenario: Scenario) -> None:
    runs = [_noisy(subject, scenario.draw(seed)) for seed in range(REDRAWS)]
    real = np.std([run.value - run.bias for run in runs], ddof=1)
    stated = np.sqrt(np.mean([run.influence.var() / len(run.influence) for run in runs]))
    require(
        real / SPREAD_TOLERANCE <= stated <= real * SPREAD_TOLERANCE,
        f"Its influence values give a standard error of {stated:.3g}, but over {REDRAWS} logs of "
        f"{scenario.name} it varies by {real:.3g}. Their mean must be about the estimate's error.",
    )


def _noisy(subject: Subject, logs: Trajectories | None = None) -> Estimate:
    """On logs with sampling noise, and with the default learners."""
    scenario = _accepted(subject)[0]
    return _estimate(subject, scenario.problem(logs or scenario.draw(0)))


def _baseline(subject: Subject) -> dict[str, Array]:
    return subject.memo.get("baseline", lambda: _figures(_noisy(subject)))


def _figures(estimate: Estimate, order: Array | slice = slice(None)) -> dict[str, Array]:
    return {"value": np.array(estimate.value, float), "influence": estimate.influence[order]}


CHECKS = (
    runs,
    exact,
    exact_with_cuts,
    robust_to_wrong_q,
    robust_to_wrong_ratio,
    influence,
    deterministic,
    inputs_untouched,
    any_order,
    streams,
)
