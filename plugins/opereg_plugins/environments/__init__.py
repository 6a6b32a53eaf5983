"""The built-in environments."""

from opereg import Spec, hookimpl

_TASKS = [
    ("toy", "toy:Toy", "The paper's toy: one Gaussian state"),
    ("cliff-walking", "grids:CliffWalking", "The paper's Cliff Walking: deterministic"),
    ("mountain-car", "mountain_car:MountainCar", "The paper's Mountain Car: two features"),
    ("frozen-lake", "grids:FrozenLake", "Slippery 4 x 4 FrozenLake: one reward"),
    ("frozen-lake-8x8", "grids:FrozenLake8x8", "Slippery 8 x 8 FrozenLake: long episodes"),
    ("taxi", "grids:Taxi", "Taxi: 500 states, many of them seldom logged"),
    ("slippery-cliff", "grids:SlipperyCliff", "Cliff Walking where two moves in three slip"),
    ("icu-sepsis", "sepsis:IcuSepsis", "Sepsis care: 716 states (extra: sepsis)"),
    ("cartpole", "cartpole:CartPole", "CartPole, discounted: four features"),
    ("ring", "ring:Ring", "A small, well-mixed random walk that never ends"),
    ("seasons", "seasons:Seasons", "A fishery that changes with the step"),
    ("hidden-state", "hidden_state:HiddenState", "A machine whose wear is not observed"),
    ("confounded", "confounded:Confounded", "Doctors act on something that is not logged"),
    ("sensors", "sensors:Sensors", "5 to 20 continuous features on unlike scales"),
    ("bandit", "bandit:Bandit", "One step, with nonlinear rewards"),
    ("poor-overlap", "poor_overlap:PoorOverlap", "The target goes where the logs do not"),
    ("linear-quadratic", "linear_quadratic:LinearQuadratic", "Linear, with continuous actions"),
    ("pendulum", "pendulum:Pendulum", "Pendulum: three features, one continuous torque"),
    ("hopper", "control.tasks:Hopper", "MuJoCo's Hopper (extra: control)"),
    ("half-cheetah", "control.tasks:HalfCheetah", "MuJoCo's HalfCheetah (extra: control)"),
    ("ant", "control.tasks:Ant", "MuJoCo's Ant: 105 features (extra: control)"),
    ("walker", "control.tasks:Walker", "MuJoCo's Walker2d: 17 features (extra: control)"),
    ("lunar-lander", "control.tasks:LunarLander", "LunarLander: contacts (extra: control)"),
    ("acrobot", "control.tasks:Acrobot", "Acrobot: six features, three actions"),
    ("breakout", "control.tasks:Breakout", "MinAtar's Breakout: images (extra: control)"),
]


@hookimpl
def opereg_environments() -> list[Spec]:
    return [Spec(name, f"{__name__}.{target}", summary) for name, target, summary in _TASKS]
