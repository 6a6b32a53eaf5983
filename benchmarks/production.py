"""Coverage and error on simulated production logs, whose values are known.

python benchmarks/production.py [--logs L] [CASE ...]
python benchmarks/production.py --logs 10 --rows 100000 --actions 1000 features no-features
"""

import argparse
import time
from functools import cache, partial

import numpy as np
import pyarrow as pa
from scipy.special import expit, softmax

import opereg

CONTEXTS = np.random.default_rng(12345).normal(size=(50_000, 3))
"""Each row's context is one of these, so that a value is a finite sum."""


def draw(rng, probabilities):
    return (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)


def contexts(rng, n):
    users = rng.integers(len(CONTEXTS), size=n)
    return users, {f"obs_{i}": column for i, column in enumerate(CONTEXTS[users].T)}


def linear(seed, size):
    return np.random.default_rng(seed).normal(size=(3, size))


def masks(rng, n, size, logged=True):
    """Six actions. What is on offer also bears on the reward."""
    offers = np.column_stack([np.ones(32), np.arange(32)[:, None] >> np.arange(5) & 1])
    (users, table), available = contexts(rng, n), offers[rng.integers(32, size=n)]
    means = CONTEXTS @ linear(0, 6) / 2 + np.arange(6) / 3
    behavior = available * softmax(CONTEXTS[users] @ linear(1, 6) / 2, axis=1)
    behavior /= behavior.sum(axis=1, keepdims=True)
    table["action"] = actions = draw(rng, behavior)
    table["reward"] = means[users, actions] + available[:, 5] + rng.normal(size=n)
    table |= {f"available_{a}": available[:, a] > 0 for a in range(6)}
    table |= {"propensity": behavior[np.arange(n), actions]} if logged else {}
    even = offers / offers.sum(axis=1, keepdims=True)
    return table, "uniform", {}, even.mean(axis=0) @ means.mean(axis=0) + 0.5


def tokens(rng, n, size):
    """Four tokens of 200,000, each from a Zipf law. The target likes rare ones, and they pay."""
    ranks = np.arange(1, 200_001)
    behavior, target = (softmax(-power * np.log(ranks)) for power in (1.1, 1.03))
    drawn = behavior.cumsum().searchsorted(rng.random((n, 4)))
    last = np.arange(4) == 3
    table = {
        "episode": np.repeat(np.arange(n), 4),
        "action": drawn.ravel(),
        "reward": (last * (rng.random(n) < np.mean(drawn >= 100, axis=1))[:, None]).ravel(),
        "terminated": np.tile(last, n),
        "propensity": behavior[drawn].ravel(),
        "target_propensity": target[drawn].ravel(),
    }
    return table, None, {}, target[100:].sum()


def loggers(rng, n, size, each=False, greedy=False):
    """Two thirds of the rows are from a logger that never takes the best action, or is greedy."""
    (users, table), old = contexts(rng, n), np.arange(n) < 2 * n / 3
    means = CONTEXTS @ linear(0, 4) / 2 + np.arange(4)
    scores = CONTEXTS[users] @ linear(1, 4) / 2
    first = np.eye(4)[scores.argmax(axis=1)] if greedy else softmax(scores - [0, 0, 0, np.inf], 1)
    policies = {"old": first, "new": softmax(-scores, axis=1)}
    table["action"] = actions = draw(rng, np.where(old[:, None], *policies.values()))
    table |= {"reward": means[users, actions] + rng.normal(size=n)}
    chances = {f"propensity_{name}": it[np.arange(n), actions] for name, it in policies.items()}
    table |= chances if each else {"propensity": np.where(old, *chances.values())}
    target = np.array([0.1, 0.1, 0.2, 0.6])
    return table | {"logger": np.where(old, "old", "new")}, target, {}, means.mean(axis=0) @ target


def slates(rng, n, size):
    """5 from 1,000 items. Each slot adds clicks, and the target leans towards the good items."""
    quality, table = np.random.default_rng(0).normal(size=1000), {}
    behavior, target = softmax(-0.3 * quality), softmax(1.2 * quality)
    items, attention = behavior.cumsum().searchsorted(rng.random((n, 5))), 1 / np.arange(1, 6)
    for slot, item in enumerate(items.T):
        table |= {f"action_{slot}": item, f"propensity_{slot}": behavior[item]}
        table |= {f"target_propensity_{slot}": target[item]}
    table["reward"] = np.sum(rng.random((n, 5)) < attention * expit(quality[items] - 1), axis=1)
    return table, None, {}, attention.sum() * (target @ expit(quality - 1))


@cache
def catalogue(size, clicks, own):
    """Items with 6 features, a logger by popularity, and a greedy target that is partly wrong.

    With `clicks` the reward is logistic in the features, and `own` adds an effect of each item.
    """
    world = np.random.default_rng(0)
    items, tastes, wrong = world.normal(size=(size, 6)), linear(2, 6), linear(3, 6)
    effects, behavior = own * world.normal(size=size), softmax(0.3 * world.normal(size=size))

    def mean(seen, actions):
        scores = np.sum((seen @ tastes + 0.5) * items[actions], axis=1) / 8 + effects[actions]
        return expit(scores - 1) if clicks else scores

    def best(seen):
        return (seen @ (tastes + wrong) @ items.T).argmax(axis=1)

    value = np.mean([mean(seen, best(seen)) for seen in np.split(CONTEXTS, 100)])
    return items, behavior, mean, lambda seen: 1.0 * (best(seen)[:, None] == range(size)), value


def features(rng, n, size, given=True, clicks=False, own=0.0):
    items, behavior, mean, target, value = catalogue(size, clicks, own)
    users, table = contexts(rng, n)
    table["action"] = actions = behavior.cumsum().searchsorted(rng.random(n))
    means = mean(CONTEXTS[users], actions)
    table["reward"] = rng.random(n) < means if clicks else means + rng.normal(size=n)
    settings = {"action_features": items} if given else {}
    return table | {"propensity": behavior[actions]}, target, settings, value


CASES = {
    "masks": masks,
    "masks-estimated": partial(masks, logged=False),
    "tokens": tokens,
    "loggers": loggers,
    "loggers-each": partial(loggers, each=True),
    "loggers-greedy": partial(loggers, greedy=True),
    "slates": slates,
    "features": features,
    "features-clicks": partial(features, clicks=True),
    "features-own": partial(features, own=0.3),
    "no-features": partial(features, given=False),
    "no-features-clicks": partial(features, given=False, clicks=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1000, help="Episodes in each log.")
    parser.add_argument("--actions", type=int, default=100, help="For the cases of features.")
    options = parser.parse_args()
    print("| Case | Coverage | RMSE | Median width | CPU seconds a log |\n|---|---|---|---|---|")
    for name in options.cases:
        found, start = [], time.process_time()
        for seed in range(options.logs):
            rng = np.random.default_rng(seed)
            table, policy, settings, value = CASES[name](rng, options.rows, options.actions)
            report = opereg.evaluate(pa.table(table), policy, progress=False, **settings)
            found.append(np.array([report.value, *report.interval]) - value)
        errors, low, high = np.transpose(found)
        print(
            f"| `{name}` | {np.mean((low <= 0) & (high >= 0)):.1%} "
            f"| {np.sqrt(np.mean(errors**2)):.3g} | {np.median(high - low):.3g} "
            f"| {(time.process_time() - start) / options.logs:.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
