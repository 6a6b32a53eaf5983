"""Checks of one setting or option, each naming the value and the fix."""

import math
from numbers import Integral, Real
from typing import Any

from opereg.base.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def check_at_most(name: str, value: int, most: int, why: str) -> None:
    """Refuse a count of more work than can be done."""
    if value > most:
        raise InputError(f"{name} is {value:,}, past the limit of {most:,}: {why}. Give fewer.")


def check_share(name: str, value: Any) -> None:
    """Refuse a value that is not a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {value!r}. Give a number from 0 to 1.")


def check_number(name: str, value: Any) -> None:
    """Refuse a value that is not a finite number."""
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{name} is {value!r}. Give a finite number.")


def check_level(level: Any) -> None:
    """Refuse a coverage that is not strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level is {level!r}. Give a share between 0 and 1, such as 0.95.")


def check_choice(name: str, value: Any, *choices: str) -> None:
    """Refuse a value that is none of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Use {' or '.join(choices)}.")
