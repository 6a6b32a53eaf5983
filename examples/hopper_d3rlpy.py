"""Train d3rlpy's IQL on Hopper replay logs, and pick among its checkpoints from other logs.

Needs the extras d3rlpy and control.
"""

import d3rlpy

import opereg
from opereg_adapters.d3rlpy.evaluator import OffPolicyEvaluator
from opereg_adapters.d3rlpy.logs import to_d3rlpy

GAMMA, EPOCHS, STEPS = 0.99, 6, 700

# Five stages of another agent's training, mixed together and without propensities.
training, held_out = opereg.collect("hopper:replay=true", episodes=1200).split(0.5, seed=0)

d3rlpy.seed(0)
small = d3rlpy.models.VectorEncoderFactory([64, 64])
iql = d3rlpy.algos.IQLConfig(
    actor_encoder_factory=small,
    critic_encoder_factory=small,
    value_encoder_factory=small,
    actor_learning_rate=1e-3,
    critic_learning_rate=1e-3,
    tau=0.05,
    gamma=GAMMA,
    observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
).create()
evaluator = OffPolicyEvaluator(held_out, opereg.greedy, gamma=GAMMA)
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
epochs = iql.fitter(
    to_d3rlpy(training), EPOCHS * STEPS, STEPS, evaluators=evaluator.with_interval(), **quiet
)

rollouts = {}
for epoch, _ in epochs:  # the check that real logs do not allow: run each checkpoint
    runs = opereg.collect("hopper", opereg.greedy(iql), episodes=50, seed=1)
    rollouts[f"epoch {epoch}"] = runs.returns(GAMMA)

comparison = evaluator.comparison()
print(f"The logs' own return is {comparison.logged_return:.1f}.")
for name in comparison.ranking:
    report, returns = comparison[name], rollouts[name]
    (low, high), error = report.interval, returns.std() / len(returns) ** 0.5
    print(f"{name}: estimate {report.value:.1f} ({low:.1f} to {high:.1f}), {report.verdict}")
    print(f"  rollouts {returns.mean():.1f}, standard error {error:.1f}")
print(comparison.recommendation)
