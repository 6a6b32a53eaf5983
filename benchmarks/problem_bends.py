"""The assumptions that `problems.py` bends, and by how much at each degree.

Degree 1 is sized to the log, so that a test aimed at the bend has a z of about 3: between half
power at the 5% level (2) and at the strict levels that pre-tests use (4). Each further degree
triples the effect. Ceilings keep rare rewards rare, and so leave their tests with less power.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from problem_systems import Array, sigmoid

BENDS = ("hidden-type", "hidden-state", "drift", "drop-out")
SUBTLE_Z = 3.0
CEILINGS = (0.0, 0.5, 1.0, 2.0)
"""By degree, the greatest standard deviation of an effect on the pay, before its link."""
TOP_WEAR = 4
WEAR_SPREAD = 0.3
"""About the standard deviation of wear / TOP_WEAR in a log."""


@dataclass(frozen=True)
class Bend:
    """The default bends nothing. An episode has a hidden type, -1 or 1, and hidden wear.

    Attributes:
        action: the action that the type sways the logger to, or that builds up wear.
        sway: the type's effect on the logger's log odds of that action.
        type_pay, wear_pay, drift_pay: effects on the pay.
        wear_push, drift_push: how far full wear, or the last step, moves the dynamics.
        recovery: how much wear any other action takes off.
        phases: how far drift has gone at each step, from 0 to 1.
        leaving: the chance that the log stops after a step in a middling state.
        selection: the slope of that chance's logarithm in the state's standardised pay.
        abrupt: whether that chance steps at a threshold instead.
    """

    action: int = 0
    sway: float = 0.0
    type_pay: float = 0.0
    wear_pay: float = 0.0
    drift_pay: float = 0.0
    wear_push: float = 0.0
    drift_push: float = 0.0
    recovery: int = 1
    phases: tuple[float, ...] = ()
    leaving: float = 0.0
    selection: float = 0.0
    abrupt: bool = False

    def _phase(self, step: int) -> float:
        return self.phases[step] if self.phases else 0.0

    def pay(self, kind: Array, wear: Array, step: int, drifting: Array) -> Array:
        """What is added to the pay. `drifting` is its direction of drift, by action and state."""
        hidden = self.type_pay * kind + self.wear_pay * (wear / TOP_WEAR - 0.5)
        return hidden + self.drift_pay * (self._phase(step) - 0.5) * drifting

    def push(self, wear: Array, step: int) -> Array:
        return self.wear_push / TOP_WEAR * wear + self.drift_push * self._phase(step)

    def worn(self, wear: Array, action: Array) -> Array:
        return np.clip(wear + np.where(action == self.action, 1, -self.recovery), 0, TOP_WEAR)

    def dropout(self, standing: Array) -> Array:
        """The chance that the log stops. It is under twice `leaving`, so some of all kinds stay."""
        risk = np.sign(standing) if self.abrupt else standing
        return 2 * self.leaving * sigmoid(2 * self.selection * risk)


def draw_bend(
    rng: Generator,
    name: str,
    degree: int,
    held_back: bool,
    *,
    action: int,
    episodes: int,
    horizon: int,
    noise: float,
) -> Bend:
    """`noise` is a reward's standard deviation in the units of the pay, before its link."""
    growth, sign = 3.0 ** (degree - 1), float(rng.choice([-1, 1]))
    if name == "drop-out":  # the test regresses leaving on the state
        lost = rng.uniform(0.5, 0.75)
        return Bend(
            leaving=1 - (1 - lost) ** (1 / (horizon - 1)),
            selection=sign * growth * SUBTLE_Z / (lost * episodes) ** 0.5,
            abrupt=held_back,
        )
    if name == "hidden-type":  # the test correlates the residuals of one episode
        pairs = episodes * max(horizon * (horizon - 1) / 2, 1)
        size = min(growth * noise * (SUBTLE_Z / pairs**0.5) ** 0.5, CEILINGS[degree])
        # Its cost in overlap compounds over the steps, so long episodes get less sway.
        sway = (1 + degree) / 3 * min(1.3, 3 / horizon**0.5)
        return Bend(action=action, sway=sway, type_pay=sign * size)
    # The test regresses the residuals on the wear, or on the drift.
    relative = growth * SUBTLE_Z / (episodes * horizon) ** 0.5
    size, push = sign * min(relative * noise, CEILINGS[degree]), min(2 * relative, 1)
    if name == "hidden-state":
        recovery = 2 if held_back else 1
        return Bend(action=action, wear_pay=size / WEAR_SPREAD, wear_push=push, recovery=recovery)
    phases = np.linspace(0, 1, horizon)
    if held_back:
        phases = sigmoid(12 * (phases - rng.uniform(0.3, 0.7)))
    return Bend(drift_pay=size / phases.std(), drift_push=push, phases=tuple(phases))
