"""The logs on which peers.py compares the tools, written as files that all of them can read."""

import numpy as np

import opereg

HORIZON, GAMMA = 100, 0.99
EPISODES, STATES, ACTIONS = 10_000, 100, 4
CARTPOLE_EPISODES, CQL_STEPS, ROLLOUTS = 1000, 2000, 2000
UNENDING = 1000
"""Steps after which the discount, 4e-5, leaves nothing that shows in two decimals."""


def write_tabular(folder):
    """1,000,000 steps of a random MDP, with a noisy q and exact marginal weights. Gives truths."""
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.full(STATES, 0.1), (STATES, ACTIONS))
    pay = rng.normal(size=(STATES, ACTIONS))
    greedy = np.eye(ACTIONS)[pay.argmax(axis=1)]
    target, behavior = (weight * greedy + (1 - weight) / ACTIONS for weight in (0.3, 0.2))

    q = np.tile(pay, (HORIZON, 1, 1))
    for t in reversed(range(HORIZON - 1)):
        q[t] += moves @ (target * q[t + 1]).sum(axis=1)
    q += rng.normal(scale=0.1, size=q.shape)

    def visits(policy):
        shares = [policy / STATES]
        while len(shares) < HORIZON:
            shares.append(np.tensordot(shares[-1], moves)[:, None] * policy)
        return np.array(shares)

    def draw(probabilities):
        return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((EPISODES, 1))).sum(axis=1)

    states, actions = np.empty((2, EPISODES, HORIZON), int)
    state = rng.integers(STATES, size=EPISODES)
    for t in range(HORIZON):
        states[:, t], actions[:, t] = state, draw(behavior[state])
        state = draw(moves[state, actions[:, t]])
    steps, states, actions = np.arange(states.size) % HORIZON, states.ravel(), actions.ravel()
    np.savez(
        folder / "tabular.npz",
        states=states,
        actions=actions,
        rewards=rng.normal(pay[states, actions]),
        behavior=behavior[states, actions],
        target=target[states],
        q=q[steps, states],
        weights=(visits(target) / visits(behavior))[steps, states, actions],
        policy=target,
        q_table=q,
        horizon=HORIZON,
        gamma=GAMMA,
    )
    return {"tabular": float((visits(target) * pay).sum())}


def write_cartpole(folder):
    """A CartPole log, and a DiscreteCQL trained on it. Gives the values of its rollouts."""
    import d3rlpy
    import gymnasium
    import torch
    from peers_worker import fit

    from opereg_adapters.d3rlpy.logs import to_d3rlpy

    def behavior(seen):
        return 0.35 + 0.3 * np.eye(2)[(seen[:, 2] + 0.3 * seen[:, 3] > 0).astype(int)]

    def rollouts(horizon):
        env = gymnasium.make_vec("CartPole-v1", ROLLOUTS, max_episode_steps=horizon)
        return opereg.collect(env, opereg.greedy(cql), ROLLOUTS, seed=1).returns(GAMMA).mean()

    torch.set_num_threads(1)
    d3rlpy.seed(0)
    logs = opereg.collect("CartPole-v1", behavior, CARTPOLE_EPISODES, horizon=HORIZON)
    config = d3rlpy.algos.DiscreteCQLConfig(learning_rate=1e-3, target_update_interval=100)
    cql = fit(config.create(), to_d3rlpy(logs), CQL_STEPS)
    cql.save(folder / "cql.d3")
    logs.save(folder / "cartpole.parquet")

    def padded(values, fill=0):
        """SCOPE-RL takes episodes of one length only."""
        rows = np.full((logs.n_episodes * HORIZON, *values.shape[1:]), fill, values.dtype)
        rows[logs.episodes * HORIZON + logs.steps] = values
        return rows

    np.savez(
        folder / "cartpole.npz",
        state=padded(logs.observations),
        action=padded(logs.actions),
        reward=padded(logs.rewards),
        pscore=padded(np.exp(logs.log_propensities), 1),
        logged=padded(np.ones(logs.n_steps, bool)),
        horizon=HORIZON,
        gamma=GAMMA,
    )
    return {"cartpole": rollouts(HORIZON), "unending": rollouts(UNENDING)}
