"""Tasks whose policies are checkpoints of one training run."""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

import numpy as np

from opereg import ContinuousPolicy, Environment, InputError, Normal, Policy, Trajectories
from opereg.plugin import Array, concatenate

STAGES = 5
LOGGER_STAGE = 3


@cache
def _weights(task: str) -> Array:
    return np.array(json.loads((files(__package__) / "stages" / f"{task}.json").read_text()))


@dataclass(frozen=True, kw_only=True)
class Staged(Environment):
    """A task with linear policies from five stages of training. Stage 3, with noise, logs it.

    Noise is a Gaussian's deviation on continuous actions, and epsilon on discrete ones.

    Attributes:
        stage: the target's stage, from 1 to 5.
        noise: the target's noise.
        behavior_noise: the noise of the policies that write the logs.
        replay: whether each stage in turn writes a fifth of the episodes, without propensities.
    """

    gamma: float = 0.99
    rollouts: int = 1000
    stage: int = STAGES
    noise: float = 0.0
    behavior_noise: float = 0.2
    replay: bool = False

    name: ClassVar[str]
    discrete: ClassVar[bool]
    candidates: ClassVar = (1, 1.0), (2, 0.0), (3, 0.0), (4, 1.0), (5, 0.5), (5, 0.0)
    """The stage of each of `targets`, and its noise as a share of the logger's. A task has its
    own where some of these would nearly tie.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("stage", 1, STAGES)
        self.check_option("noise", 0, 1)
        self.check_option("behavior_noise", 0, 1)
        if not isinstance(self.replay, bool):
            raise InputError(f"replay is {self.replay!r}. Give true or false.")

    @property
    def weights(self) -> Array:
        """(stages, features + 1, outputs), from random search. The last row is the intercept."""
        return _weights(self.name)

    @property
    def behavior(self) -> Policy | ContinuousPolicy:
        if self.replay:
            raise InputError("no one policy writes replay logs. Leave out replay=true.")
        return self.policy(LOGGER_STAGE, self.behavior_noise)

    @property
    def target(self) -> Policy | ContinuousPolicy:
        return self.policy(self.stage, self.noise)

    @property
    def targets(self) -> dict[str, Policy | ContinuousPolicy]:
        """Six candidates by name: deterministic and noisy, worse and better than the logger."""
        noise = self.behavior_noise
        policies = [self.policy(stage, share * noise) for stage, share in self.candidates]
        return {policy.name: policy for policy in policies}

    def policy(self, stage: int, noise: float = 0.0) -> Policy | ContinuousPolicy:
        """The policy of a stage from 1 to 5. Its scores are linear in the flattened observation."""
        weights = self.weights[stage - 1]
        name = f"stage-{stage}" + (f"-noise-{noise:g}" if noise else "")

        def scores(observations: Array) -> Array:
            return observations.reshape(len(observations), -1) @ weights[:-1] + weights[-1]

        def probabilities(observations: Array) -> Array:
            size = weights.shape[1]
            return ((1 - noise) * np.eye(size) + noise / size)[scores(observations).argmax(axis=1)]

        def actions(observations: Array) -> Array | Normal:
            mean = scores(observations).clip(-1, 1)
            return Normal(mean, noise, -1, 1) if noise else mean

        if self.discrete:
            return Policy(probabilities, name)
        return ContinuousPolicy(actions, name, (-1, 1))

    def collect(
        self, episodes: int | None = None, seed: int = 0, policy: Any = None
    ) -> Trajectories:
        if policy is not None or not self.replay:
            return super().collect(episodes, seed, policy)
        # `replace` checks the count, as it does any other option.
        total = replace(self, episodes=self.episodes if episodes is None else episodes).episodes
        sizes = [len(range(first, total, STAGES)) for first in range(STAGES)]
        seeds = np.random.default_rng(seed).integers(2**31, size=STAGES).tolist()
        parts = [
            self.collect(size, own, self.policy(stage, self.behavior_noise))
            for stage, (size, own) in enumerate(zip(sizes, seeds, strict=True), 1)
            if size
        ]
        fields = "observations", "actions", "rewards", "terminated", "final_observations"
        return Trajectories(
            offsets=np.append(0, np.concatenate([part.lengths for part in parts]).cumsum()),
            action_labels=parts[0].action_labels,
            time_limit=self.time_limit,
            **{name: concatenate([getattr(part, name) for part in parts]) for name in fields},
        )
