"""Checks of one setting or option, each naming the value and the fix."""

from numbers import Integral, Real
from typing import Any

from opereg.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def check_share(name: str, value: Any) -> None:
    """Refuse a value that is not a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {value!r}. Give a number from 0 to 1.")


def check_choice(name: str, value: Any, *choices: str) -> None:
    """Refuse a value that is none of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Use {' or '.join(choices)}.")
