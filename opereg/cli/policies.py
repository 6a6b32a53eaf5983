"""The options that say which form of a policy to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import click

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.frames import STYLES
from opereg.cli.options import together
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.io.derived import with_frames, with_mask
from opereg.io.exploration import with_exploration, with_noise
from opereg.io.forms import forms_of
from opereg.io.policies import as_policy

OF_ONE_FORMAT = {"vecnormalize": ".zip", "target_return": ".d3"}
"""The options that go to an adapter, and the extension of its files."""

_options = together(
    click.option(
        "--form",
        type=click.Choice(["greedy", "stochastic", "softmax"]),
        help="A model's form. By default greedy, unless the model is stochastic: then choose.",
    ),
    click.option("--temperature", type=float, help="Take a softmax of the Q-values or logits."),
    click.option("--epsilon", type=float, help="Mix in uniform actions by this weight."),
    click.option("--noise", type=float, help="Add Gaussian noise of this standard deviation."),
    click.option(
        "--vecnormalize",
        metavar="FILE",
        help="The statistics that a Stable-Baselines3 model was trained under, or none.",
    ),
    click.option("--target-return", type=float, help="What a Decision Transformer is asked for."),
    click.option(
        "--mask",
        metavar="SOURCE",
        help="The available actions: a key of the observation, file.py:function, or logs.",
    ),
    click.option(
        "--frames",
        metavar="STYLE:N",
        help=f"Stack the last N observations for the policy, as in sb3:4. "
        f"The styles are {', '.join(STYLES)}.",
    ),
)


@dataclass(frozen=True)
class PolicyChoice:
    """The values of the options above."""

    form: str | None = None
    temperature: float | None = None
    epsilon: float | None = None
    noise: float | None = None
    vecnormalize: str | None = None
    target_return: float | None = None
    mask: str | None = None
    frames: str | None = None


def policy_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which gets them as one `PolicyChoice`, named `choice`."""

    @wraps(command)
    def gathered(**given: Any) -> Any:
        choice = PolicyChoice(*(given.pop(field.name) for field in fields(PolicyChoice)))
        return command(choice=choice, **given)

    return _options(gathered)


def chosen_policy(
    source: str | None, choice: PolicyChoice, action_labels: Array | None, continuous: bool
) -> Policy | ContinuousPolicy | None:
    """The policy of a --policy string in the chosen form, or None if there is no string."""
    if source is None:
        if given := [name for name, value in vars(choice).items() if value is not None]:
            raise InputError(
                f"--{given[0].replace('_', '-')} changes a policy. Give one with --policy."
            )
        return None
    policy = as_policy(_in_form(source, choice), action_labels, continuous)
    if choice.frames is not None:
        style, _, number = choice.frames.partition(":")
        if not number.isdecimal():
            raise InputError(f"--frames is {choice.frames!r}. Write STYLE:N, as in sb3:4.")
        policy = with_frames(policy, int(number), style)
    if choice.mask is not None:
        policy = with_mask(policy, choice.mask)
    if choice.epsilon is not None:
        policy = with_exploration(policy, choice.epsilon)
    return policy if choice.noise is None else with_noise(policy, choice.noise)


def _in_form(source: str, choice: PolicyChoice) -> Any:
    options = {name: it for name in OF_ONE_FORMAT if (it := getattr(choice, name)) is not None}
    if choice.temperature is not None:
        if choice.form not in (None, "softmax"):
            raise InputError(f"--temperature is for softmax. Leave out --form {choice.form}.")
        return forms_of(source, **options).softmax(choice.temperature)
    if choice.form == "softmax":
        raise InputError("--form softmax needs a temperature. Add one, such as --temperature 1.")
    if choice.form is None and not options:
        return source
    return getattr(forms_of(source, **options), choice.form or "default")()
