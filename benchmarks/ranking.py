"""Rank ten d3rlpy checkpoints on CartPole, by opereg and by d3rlpy's FQE, against rollouts.

The checkpoints are DiscreteCQL's greedy policies after every 100 of its first 1,000 steps, while
they still differ. They are trained on one log and evaluated on another.
"""

import argparse
import tempfile
import time
from pathlib import Path

import d3rlpy
import numpy as np
import structlog
from scipy.stats import spearmanr

import opereg
from opereg.components.registry import component
from opereg_adapters.d3rlpy.logs import to_d3rlpy

QUIET = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
TASK = component("environment", "cartpole:horizon=100")


def checkpoints(seed: int, folder: Path) -> dict:
    d3rlpy.seed(seed)
    algo = d3rlpy.algos.DiscreteCQLConfig().create()
    for epoch, _ in algo.fitter(to_d3rlpy(TASK.collect(1000, seed)), 1000, 100, **QUIET):
        algo.save(str(folder / f"{epoch:02}.d3"))
    return {path.stem: d3rlpy.load_learnable(str(path)) for path in sorted(folder.glob("*.d3"))}


def fqe_value(algo, logs: opereg.Trajectories, steps: int) -> float:
    fqe = d3rlpy.ope.DiscreteFQE(algo, d3rlpy.ope.FQEConfig(gamma=TASK.gamma))
    fqe.fit(to_d3rlpy(logs), steps, steps, **QUIET)
    starts = logs.observations[logs.steps == 0].astype(np.float32)
    return float(fqe.predict_value(starts, algo.predict(starts)).mean())


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def run(seed: int, fqe_steps: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        algos = checkpoints(seed, Path(folder))
    logs = TASK.collect(1000, 100 + seed)
    truth = [TASK.collect(4000, 200, algo).returns(TASK.gamma).mean() for algo in algos.values()]
    comparison, seconds = timed(lambda: opereg.compare(logs, algos, gamma=TASK.gamma))
    ranks = [-comparison.ranking.index(name) for name in algos]
    error = np.abs([comparison[name].value for name in algos] - np.array(truth)).max()
    cells = [seed, f"{min(truth):.1f} to {max(truth):.1f}", f"{spearmanr(ranks, truth)[0]:.2f}"]
    # A ranking has no ties, so where checkpoints do tie even the true order scores under 1.
    cells += [f"{spearmanr(np.argsort(np.argsort(truth)), truth)[0]:.2f}"]
    cells += [f"{error:.2f}", f"{seconds:.1f}"]
    if fqe_steps:
        values, seconds = timed(lambda: [fqe_value(it, logs, fqe_steps) for it in algos.values()])
        cells += [f"{spearmanr(values, truth)[0]:.2f}", f"{seconds:.0f}"]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="training runs")
    parser.add_argument("--fqe-steps", type=int, default=20_000, help="0 leaves FQE out")
    arguments = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    titles = ["Seed", "True values", "Spearman", "The true order's", "Largest error", "Seconds"]
    titles += ["FQE's Spearman", "FQE's seconds"] * bool(arguments.fqe_steps)
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    for seed in arguments.seeds:
        print(run(seed, arguments.fqe_steps), flush=True)


if __name__ == "__main__":
    main()
