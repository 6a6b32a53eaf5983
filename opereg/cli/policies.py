"""The options that say which form of a policy to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import click

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.cli.options import together
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.io.exploration import with_exploration, with_noise
from opereg.io.forms import forms_of
from opereg.io.policies import as_policy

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
)


@dataclass(frozen=True)
class PolicyChoice:
    """The values of the options above."""

    form: str | None = None
    temperature: float | None = None
    epsilon: float | None = None
    noise: float | None = None
    vecnormalize: str | None = None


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
            raise InputError(f"--{given[0]} changes a policy. Give one with --policy.")
        return None
    policy = as_policy(_in_form(source, choice), action_labels, continuous)
    if choice.epsilon is not None:
        policy = with_exploration(policy, choice.epsilon)
    return policy if choice.noise is None else with_noise(policy, choice.noise)


def _in_form(source: str, choice: PolicyChoice) -> Any:
    options = {} if choice.vecnormalize is None else {"vecnormalize": choice.vecnormalize}
    if choice.temperature is not None:
        if choice.form not in (None, "softmax"):
            raise InputError(f"--temperature is for softmax. Leave out --form {choice.form}.")
        return forms_of(source, **options).softmax(choice.temperature)
    if choice.form == "softmax":
        raise InputError("--form softmax needs a temperature. Add one, such as --temperature 1.")
    if choice.form is None and not options:
        return source
    return getattr(forms_of(source, **options), choice.form or "default")()
