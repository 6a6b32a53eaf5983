"""A component's options are its dataclass fields, written as "key=value,key=value"."""

import dataclasses
import inspect
import math
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from opereg.base.errors import InputError

REQUIRED: typing.Final = dataclasses.MISSING
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Narrowest first, so that `str | int | None` reads "none" as None and "3" as a number.
_PARSERS: dict[type, Callable[[str], Any]] = {
    types.NoneType: lambda text: {"none": None}[text.lower()],
    int: int,
    float: float,
    bool: lambda text: _BOOLEANS[text.lower()],
    str: str,
}


class Option(NamedTuple):
    """One field. `choices` holds the types and literal values that its annotation allows."""

    name: str
    choices: tuple[Any, ...]
    default: Any

    @property
    def type_name(self) -> str:
        return " | ".join(map(_choice_name, self.choices))


def options_of(cls: Any) -> dict[str, Option]:
    """The options of a component's class, by name. Only a dataclass has any."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {
        field.name: Option(field.name, _choices(_annotation(cls, field)), _default(field))
        for field in fields
        if field.init
    }


def docstring(cls: type) -> str:
    """What a component's class says of itself, if anything."""
    text = inspect.cleandoc(cls.__doc__ or "")
    # A dataclass with no docstring is given its signature as one.
    return "" if text.startswith(f"{cls.__name__}(") else text


def parse_options(cls: Any, text: str, owner: str) -> dict[str, Any]:
    """The keyword arguments for `cls` that `text` spells. Messages call the component `owner`."""
    options = options_of(cls)
    values = {}
    for item in text.split(",") if text.strip() else ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if key not in options:
            valid = f"Its options are {', '.join(options)}." if options else "It takes none."
            raise InputError(f"{owner} has no option {key!r}. {valid}")
        if not equals:
            raise InputError(f"{owner}: option {key!r} has no value. Write {key}=VALUE.")
        if key in values:
            raise InputError(f"{owner}: option {key!r} is given twice. Keep one.")
        values[key] = _parse_value(options[key], value, owner)
    for key, option in options.items():
        if option.default is REQUIRED and key not in values:
            raise InputError(f"{owner} needs the option {key!r} ({option.type_name}).")
    return values


def format_value(value: Any) -> str:
    """An option's value on one line, as `parse_options` reads it where it can."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, str):
        return value
    if getattr(value, "ndim", 0):
        return f"array{value.shape}".replace(" ", "")
    return getattr(value, "__qualname__", None) or " ".join(str(value).split())


def json_value(value: Any) -> Any:
    """An option's value where strict JSON can hold it, else its text."""
    if isinstance(value, bool | int | str | None):
        return value
    return value if isinstance(value, float) and math.isfinite(value) else format_value(value)


def _parse_value(option: Option, text: str, owner: str) -> Any:
    for choice in option.choices:
        if not isinstance(choice, type) and format_value(choice) == text:
            return choice
    for kind, parse in _PARSERS.items():
        if kind in option.choices:
            try:
                value = parse(text)
            except (KeyError, ValueError):
                continue
            if not (kind is float and math.isnan(value)):
                return value
    if object in option.choices:
        raise InputError(f"{owner}: option {option.name!r} takes an object. Set it from Python.")
    raise InputError(f"{owner}: option {option.name!r} must be {option.type_name}, not {text!r}.")


def _annotation(cls: Any, field: dataclasses.Field[Any]) -> Any:
    """The field's type. A name imported only for type checkers stands for any object."""
    home = next(base for base in cls.__mro__ if field.name in getattr(base, "__annotations__", ()))
    holder = types.SimpleNamespace(__annotations__={field.name: field.type})
    names = dict(vars(sys.modules[home.__module__]))
    while True:
        try:
            return typing.get_type_hints(holder, names)[field.name]
        except NameError as error:
            if error.name is None or error.name in names:
                return object
            names[error.name] = object
        except (AttributeError, TypeError):
            return object


def _choices(annotation: Any) -> tuple[Any, ...]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return arguments
    if origin in (typing.Union, types.UnionType):
        return tuple(dict.fromkeys(choice for part in arguments for choice in _choices(part)))
    return (annotation if annotation in _PARSERS else object,)


def _choice_name(choice: Any) -> str:
    if choice is types.NoneType:
        return "none"
    return choice.__name__ if isinstance(choice, type) else repr(choice)


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is REQUIRED else field.default_factory()
