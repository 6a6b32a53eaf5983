"""The default against its targets on families of random problems, a new problem for every log.

python benchmarks/families.py [--families F ...] [--bends B ...] [--degrees D ...]
    [--set tuning|held-back] [--logs L] [--jobs J] [--raw FILE]
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from problems import BENDS, DEGREES, FAMILIES, Array, draw
from threadpoolctl import threadpool_limits

import opereg
from opereg.base.files import atomic_path

SINGLE = [
    "drl-pooled",
    "drl",
    "drl-lagged:k=2",
    "drl-lagged:k=8",
    "dr",
    "wdr",
    "wpdis",
    "dm",
    "mis",
]
LOGS, SLOW_LOGS, SLOW_SECONDS = 200, 50, 1.0
COVERAGE, RELIABLE_COVERAGE, WIDTH, RMSE, FALSE_IMPROVEMENTS = 0.9, 0.92, 6, 1.25, 0.05
MISS = "**miss**"
COLUMNS = [
    "Family",
    "Bend",
    "Degree",
    "Logs",
    "Refused",
    f"Coverage (≥ {COVERAGE:.0%})",
    "Unbounded",
    "Reliable",
    f"Coverage if reliable (≥ {RELIABLE_COVERAGE:.0%})",
    f"Width / RMSE (≤ {WIDTH})",
    f"RMSE / best (≤ {RMSE})",
    f"False improvements (≤ {FALSE_IMPROVEMENTS:.0%})",
    "RMSE",
]
Trial = dict[str, Any]


def run(family: str, bend: str | None, degree: int, seed: int, held_back: bool) -> Trial:
    """One log's results. `compare` with one candidate gives `evaluate`'s report, and the gate."""
    with threadpool_limits(1):
        started = time.process_time()
        problem = draw(family, bend, degree, seed, held_back)
        drawn = time.process_time()
        trial = {"family": family, "bend": bend, "degree": degree, "seed": seed}
        trial |= {"held_back": held_back, "episodes": problem.logs.n_episodes}
        for name in ("horizon", "gamma", "truth", "truth_error", "scale", "tied"):
            trial[name] = getattr(problem, name)
        # One step has nothing to pool, so `drl` then runs in the place of `drl-pooled`.
        stand_in = {"drl-pooled": "drl"} if problem.horizon == 1 else {}
        field = {} if degree else {name: stand_in.get(name, name) for name in SINGLE}
        try:
            comparison = opereg.compare(
                problem.logs,
                {"target": problem.target},
                gamma=problem.gamma,
                horizon=problem.horizon,
                estimators=["auto", *dict.fromkeys(field.values())],
                progress=False,
            )
        except opereg.InputError as error:
            trial["refusal"] = str(error)
        else:
            report = comparison["target"]
            for name in ("value", "stderr", "interval", "verdict", "reasons", "notes"):
                trial[name] = getattr(report, name)
            trial["improves"] = bool(comparison.improvements)
            trial["singles"] = {name: report[ran].value for name, ran in field.items()}
        return trial | {"draw_seconds": drawn - started, "seconds": time.process_time() - drawn}


def share(events: Array, least: float = 0, most: float = 1) -> str:
    """A share and its standard error, which has Laplace's correction so that it is never 0."""
    if not len(events):
        return "none"
    smoothed = (events.sum() + 1) / (len(events) + 2)
    text = f"{events.mean():.1%} ± {100 * (smoothed * (1 - smoothed) / len(events)) ** 0.5:.1f}"
    return text if least <= events.mean() <= most else f"{text} {MISS}"


def figure(statistic: Callable[[Array], float], n: int, most: float = np.inf) -> str:
    """A statistic of the logs at some positions, with its bootstrap standard error."""
    resamples = np.random.default_rng(0).integers(n, size=(500, n))
    with np.errstate(invalid="ignore"):  # a median width may be infinite
        whole, error = statistic(np.arange(n)), np.std([statistic(it) for it in resamples])
    return f"{whole:.2f} ± {error:.2f}" + ("" if whole <= most else f" {MISS}")


def rmse(errors: Array) -> Array:
    return np.sqrt(np.mean(errors**2, axis=0))


def cells(trials: list[Trial]) -> list[str]:
    """One row's figures, from "Logs" on. All but the first two are over the logs answered."""
    answered = [it for it in trials if "refusal" not in it]
    n, refused = len(answered), len(trials) - len(answered)
    counts = [str(len(trials)), f"{refused} {MISS}" if refused else "0"]
    if not answered:
        return counts + [""] * len(COLUMNS[5:])
    truth, scale, value, interval, verdict, tied, improves = (
        np.array([it[name] for it in answered])
        for name in ("truth", "scale", "value", "interval", "verdict", "tied", "improves")
    )
    (low, high), reliable = interval.T, verdict == "reliable"
    covered = (low <= truth) & (truth <= high)
    errors, widths = (value - truth) / scale, (high - low) / scale
    precision = ["", ""]
    if names := list(answered[0]["singles"]):
        singles = np.array([list(it["singles"].values()) for it in answered])
        # An estimator that leaves any log unanswered cannot be the best.
        rivals = np.where(np.isnan(singles), np.inf, (singles - truth[:, None]) / scale[:, None])
        precision = [
            figure(lambda at: np.median(widths[at]) / rmse(errors[at]), n, WIDTH),
            figure(lambda at: rmse(errors[at]) / rmse(rivals[at]).min(), n, RMSE)
            + f" `{names[rmse(rivals).argmin()]}`",
        ]
    return [
        *counts,
        share(covered, least=COVERAGE),
        share(np.isinf(widths)),
        share(reliable),
        share(covered[reliable], least=RELIABLE_COVERAGE),
        *precision,
        f"{share(improves[tied], most=FALSE_IMPROVEMENTS)} of {tied.sum()}",
        figure(lambda at: rmse(errors[at]), n),
    ]


def run_row(row: tuple[Any, ...], held_back: bool, logs: int | None, pool: Parallel) -> list[Trial]:
    def batch(seeds: range) -> list[Trial]:
        return pool(delayed(run)(*row, seed, held_back) for seed in seeds)

    trials = batch(range(logs or SLOW_LOGS))
    if logs is None and np.median([it["seconds"] for it in trials]) <= SLOW_SECONDS:
        trials += batch(range(SLOW_LOGS, LOGS))
    return trials


def main(
    families: list[str],
    bends: list[str],
    degrees: list[int],
    problem_set: str,
    logs: int | None,
    jobs: int,
    raw: Path | None,
) -> None:
    bent = [(None, 0)] * (0 in degrees) + [(bend, k) for bend in bends for k in degrees if k]
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    everything: list[Trial] = []
    with Parallel(jobs) as pool:
        for family in families:
            for bend, degree in bent:
                trials = run_row((family, bend, degree), problem_set == "held-back", logs, pool)
                row = [family, bend or "none", str(degree), *cells(trials)]
                print(f"| {' | '.join(row)} |", flush=True)
                everything += trials
                if raw:  # after every row, so that a long run that is stopped keeps its results
                    with atomic_path(raw) as path:
                        path.write_text("".join(json.dumps(it) + "\n" for it in everything))
    drawing, evaluating, error, scale = (
        np.array([it[name] for it in everything])
        for name in ("draw_seconds", "seconds", "truth_error", "scale")
    )
    print(
        f"\nThe {problem_set} set; ± is one standard error. Errors and widths are in units of the "
        "standard error that as many on-policy episodes would give. In those units the truths' "
        f"own RMSE is {rmse(error / scale):.3f}. CPU seconds: {evaluating.sum():.0f} to evaluate "
        f"and {drawing.sum():.0f} to draw."
    )
    for message, count in Counter(it["refusal"] for it in everything if "refusal" in it).items():
        print(f"\nRefused {count}: {message}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--bends", nargs="+", choices=BENDS, default=BENDS)
    parser.add_argument("--degrees", nargs="+", type=int, choices=DEGREES, default=DEGREES)
    sets = ("tuning", "held-back")
    parser.add_argument("--set", dest="problem_set", choices=sets, default="held-back")
    parser.add_argument(
        "--logs", type=positive, help=f"for each row; {LOGS}, or {SLOW_LOGS} where logs are slow"
    )
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--raw", type=Path, help="a JSON Lines file for each log's results")
    main(**vars(parser.parse_args()))
