"""One tool on one job, for peers.py: `python peers_worker.py JOB [OPTION...]`.

It runs in the folder of the logs, and leaves its answer and its cost in result.json. Each job
imports and loads, then returns the work to be timed. SCOPE-RL's environment has no opereg, and
opereg's no SCOPE-RL.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from usage import cost

FQE_STEPS = 20_000
REPEATS, REPEAT_SECONDS = 9, 3
"""Quick work is repeated, and its least time kept."""
ESTIMATORS = {  # opereg's name, and SCOPE-RL's
    "pdis": "PerDecisionImportanceSampling",
    "wpdis": "SelfNormalizedPDIS",
    "dr": "DoublyRobust",
    "wdr": "SelfNormalizedDR",
}


def fit(algo, dataset, steps):
    from d3rlpy.logging import NoopAdapterFactory

    algo.fit(dataset, steps, steps, logger_adapter=NoopAdapterFactory(), show_progress=False)
    return algo


def checkpoint():
    import d3rlpy

    d3rlpy.seed(0)
    return d3rlpy.load_learnable("cql.d3"), float(np.load("cartpole.npz")["gamma"])


def tabular_logs(data):
    from opereg import Trajectories

    offsets = np.arange(0, len(data["rewards"]) + 1, data["horizon"])
    return Trajectories(
        observations=data["states"],
        actions=data["actions"],
        rewards=data["rewards"],
        offsets=offsets,
        terminated=np.zeros(len(offsets) - 1, bool),
        log_propensities=np.log(data["behavior"]),
        time_limit=int(data["horizon"]),
    )


def opereg_cartpole():
    from opereg import evaluate, greedy, load

    (cql, gamma), logs = checkpoint(), load("cartpole.parquet")
    return lambda: evaluate(logs, greedy(cql), gamma=gamma, progress=False).value


def opereg_tabular():
    from opereg import evaluate

    data = dict(np.load("tabular.npz"))
    return lambda: evaluate(tabular_logs(data), data["policy"], progress=False).value


def opereg_arrays(name, wanted="value", gamma=1.0):
    from opereg import from_arrays

    data = dict(np.load("tabular.npz"))
    keys = ["rewards", "actions", "target", "weights" if name == "drl" else "behavior"]
    keys += ["q"] if "dr" in name else []
    given = {key: data[key].reshape(-1, data["horizon"], *data[key].shape[1:]) for key in keys}
    level = 0.95 if wanted == "interval" else None
    return lambda: from_arrays(**given, gamma=gamma, normalise=name[0] == "w", level=level).value


def opereg_values():
    """Each estimator's value by both ways in."""
    from opereg import evaluate

    data = dict(np.load("tabular.npz"))
    gamma = float(data["gamma"])
    whole = partial(evaluate, tabular_logs(data), data["policy"], gamma=gamma, progress=False)
    return lambda: {
        name: [
            opereg_arrays(name, gamma=gamma)(),
            whole(estimators=[name], q=data["q_table"] if "dr" in name else None).value,
        ]
        for name in ESTIMATORS
    }


def d3rlpy_fqe():
    from d3rlpy.ope import DiscreteFQE, FQEConfig

    from opereg import load
    from opereg_adapters.d3rlpy.logs import to_d3rlpy

    (cql, gamma), logs = checkpoint(), load("cartpole.parquet")
    dataset = to_d3rlpy(logs)
    # d3rlpy's own initial-state evaluator also counts every 1,024th step as an initial state.
    starts = logs.observations[logs.offsets[:-1]]

    def work():
        fqe = fit(DiscreteFQE(cql, FQEConfig(gamma=gamma)), dataset, FQE_STEPS)
        return float(fqe.predict_value(starts, cql.predict(starts)).mean())

    return work


def scope_arrays(name, wanted="value", gamma=1.0):
    from scope_rl.ope import discrete

    data = np.load("tabular.npz")
    estimator = getattr(discrete, ESTIMATORS.get(name, "DoubleReinforcementLearning"))()
    given = {
        "step_per_trajectory": int(data["horizon"]),
        "action": data["actions"],
        "reward": data["rewards"],
        "pscore": data["behavior"],
        "evaluation_policy_action_dist": data["target"],
        "state_action_value_prediction": data["q"],
        "state_action_marginal_importance_weight": data["weights"],
        "gamma": gamma,
    }
    if wanted == "interval":
        return lambda: estimator.estimate_interval(**given, random_state=0)["mean"]
    return lambda: estimator.estimate_policy_value(**given)


def scope_values():
    gamma = float(np.load("tabular.npz")["gamma"])
    return lambda: {name: scope_arrays(name, gamma=gamma)() for name in ESTIMATORS}


def scope_dice():
    """Its DRL, on the q and the DICE weights that it fits by default."""
    from scope_rl.ope import CreateOPEInput
    from scope_rl.ope.discrete import DoubleReinforcementLearning
    from scope_rl.policy import EpsilonGreedyHead

    (cql, gamma), data = checkpoint(), dict(np.load("cartpole.npz"))
    horizon, logged = int(data["horizon"]), data["logged"]
    steps = np.arange(len(logged)) % horizon
    last = steps == horizon - 1
    dataset = data | {
        "n_trajectories": len(logged) // horizon,
        "step_per_trajectory": horizon,
        "action_type": "discrete",
        "n_actions": 2,
        "action_dim": None,
        "state_dim": data["state"].shape[1],
        "done": last | (logged & ~np.roll(logged, -1)),
        "terminal": last,
        "behavior_policy": "behavior",
        "dataset_id": 0,
    }
    # Its DRL knows neither discounts nor early endings, so the rewards and q carry both.
    counted = logged * gamma**steps

    def work():
        inputs = CreateOPEInput(gamma=gamma, device="cpu").obtain_whole_inputs(
            dataset,
            [EpsilonGreedyHead(cql, "cql", n_actions=2, epsilon=0.0, random_state=0)],
            require_value_prediction=True,
            require_weight_prediction=True,
            random_state=0,
        )["cql"]
        inputs["state_action_value_prediction"] *= counted[:, None]
        return DoubleReinforcementLearning().estimate_policy_value(
            horizon, data["action"], counted * data["reward"], **inputs
        )

    return work


if __name__ == "__main__":
    work = globals()[sys.argv[1]](*sys.argv[2:])
    value, seconds, peak = cost(work)
    repeats = 0 if isinstance(value, dict) else min(REPEATS, int(REPEAT_SECONDS / seconds))
    seconds = min([seconds, *(cost(work)[1] for _ in range(repeats))])
    Path("result.json").write_text(json.dumps({"value": value, "seconds": seconds, "peak": peak}))
