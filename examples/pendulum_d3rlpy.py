"""Log Pendulum, train d3rlpy's IQL on half of the logs, and evaluate it on the other half."""

import d3rlpy
import numpy as np

import opereg
from opereg import Normal
from opereg_adapters.d3rlpy.logs import to_d3rlpy

HORIZON, GAMMA = 100, 0.98


def controller(seen):  # balance near the top, elsewhere pump energy in; all with noise
    cos, sin, spin = seen.T
    shortfall = 15 * (1 - cos) - spin**2 / 2
    torque = np.tanh(np.where(cos > 0.85, -8 * sin - 2 * spin, 0.2 * shortfall * spin))
    return Normal(1.2 * torque[:, None], 1.0, low=-2, high=2)


training = opereg.collect("Pendulum-v1", controller, episodes=500, seed=0, horizon=HORIZON)
held_out = opereg.collect("Pendulum-v1", controller, episodes=500, seed=1, horizon=HORIZON)
d3rlpy.seed(0)
small = d3rlpy.models.VectorEncoderFactory([64, 64])
iql = d3rlpy.algos.IQLConfig(
    actor_encoder_factory=small,
    critic_encoder_factory=small,
    value_encoder_factory=small,
    actor_learning_rate=1e-3,
    critic_learning_rate=1e-3,
    gamma=GAMMA,
    action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(),
).create()
silent = d3rlpy.logging.NoopAdapterFactory()
iql.fit(to_d3rlpy(training), 4000, 4000, logger_adapter=silent, show_progress=False)

for horizon in 30, HORIZON:
    for policy in opereg.stochastic(iql), opereg.greedy(iql):
        result = opereg.evaluate(held_out, policy, gamma=GAMMA, horizon=horizon).estimates["auto"]
        low, high = result.interval
        print(f"{policy.name}, {horizon} steps")
        print(f"  estimate {result.value:.1f} ({low:.1f} to {high:.1f}), {result.verdict}")
        # The check that real logs do not allow: run the policy.
        runs = opereg.collect("Pendulum-v1", policy, episodes=2000, seed=2, horizon=horizon)
        returns = runs.returns(GAMMA)
        error = returns.std() / len(returns) ** 0.5
        print(f"  rollouts {returns.mean():.1f}, standard error {error:.1f}")
