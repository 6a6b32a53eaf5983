"""Log CartPole, train d3rlpy's DiscreteCQL on some episodes, and evaluate it on others."""

import d3rlpy

import opereg
from opereg_adapters.d3rlpy.logs import to_d3rlpy


def behavior(seen):  # 70% at random, 30% pushing the way the pole falls
    return [[0.35, 0.65] if lean > 0 else [0.65, 0.35] for lean in seen[:, 2] + 0.3 * seen[:, 3]]


training = opereg.collect("CartPole-v1", behavior, episodes=1000, seed=0, horizon=100)
held_out = opereg.collect("CartPole-v1", behavior, episodes=1000, seed=1, horizon=100)
d3rlpy.seed(0)
cql = d3rlpy.algos.DiscreteCQLConfig(learning_rate=1e-3, target_update_interval=100).create()
cql.fit(to_d3rlpy(training), 2000, 2000, logger_adapter=d3rlpy.logging.NoopAdapterFactory())
print(opereg.evaluate(held_out, opereg.epsilon_greedy(cql, 0.3), gamma=0.99, estimators=["drl"]))

# That is all it takes. What follows is the check that real logs do not allow: run the policy.
policy = opereg.epsilon_greedy(cql, 0.3)
returns = opereg.collect("CartPole-v1", policy, episodes=4000, seed=2, horizon=100).returns(0.99)
print(f"Rollouts: {returns.mean():.2f}, standard error {returns.std() / len(returns) ** 0.5:.2f}")
