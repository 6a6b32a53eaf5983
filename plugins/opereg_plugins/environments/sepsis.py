"""ICU-Sepsis, simulated from the tables of the icu-sepsis package."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from opereg import Policy
from opereg.plugin import Array, import_extra, table_policy
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.tabular import Tabular


@cache
def _load() -> tuple[MDP, Array, Array]:
    """The process, the (S, A) behaviour policy, and (S, A) whether each action is optimal."""
    env = import_extra("icu_sepsis", "sepsis").ICUSepsisEnv()
    probabilities, rewards = (
        env.dynamics[key].reshape(-1, env.num_states) for key in ("tx_mat", "r_mat")
    )
    pairs, successors = np.nonzero(probabilities)
    # The clinicians' policy has a row of zeros at each terminal state, and at no other.
    terminal = env.expert_policy.sum(axis=1) == 0
    mdp = MDP(
        n_actions=env.num_actions,
        initial=env.dynamics["d_0"],
        pairs=pairs,
        probabilities=probabilities[pairs, successors],
        successors=successors,
        rewards=rewards[pairs, successors],
        ends=terminal[successors],
    )
    uniform = 1 / env.num_actions
    behavior = np.where(terminal[:, None], uniform, 0.9 * env.expert_policy + 0.1 * uniform)
    return mdp, behavior, mdp.best_actions(gamma=1.0)


@dataclass(frozen=True, kw_only=True)
class IcuSepsis(Tabular):
    """Fluids and vasopressors for sepsis; survival pays 1.

    The logs follow the clinicians nine times in ten and act at random otherwise. The target is
    half an optimal policy and half that behaviour.

    Attributes:
        rare: in a third of the states all actions have the same effect. In this share of those
            the optimal policy takes the least logged action, and in the rest the most logged.
            It sets the overlap, and leaves the value as it is.
    """

    horizon: float = 100
    episodes: int = 10_000
    rare: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("rare", 0, 1)

    @property
    def dynamics(self) -> MDP:
        return _load()[0]

    @property
    def behavior(self) -> Policy:
        return table_policy(_load()[1], "clinicians")

    @property
    def target(self) -> Policy:
        mdp, behavior, best = _load()
        ties_so_far = np.cumsum(best.sum(axis=1) > 1)
        rare = np.diff(np.floor(self.rare * ties_so_far), prepend=0) > 0
        preference = np.where(rare[:, None], -behavior, behavior)
        optimal = np.where(best, preference, -np.inf).argmax(axis=1)
        return table_policy((np.eye(mdp.n_actions)[optimal] + behavior) / 2, "half optimal")
