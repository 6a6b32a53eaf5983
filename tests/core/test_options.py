from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg import InputError
from opereg.components.options import format_value, options_of, parse_options

if TYPE_CHECKING:
    import numpy as np
    from sklearn.base import RegressorMixin


@dataclass(frozen=True)
class Base:
    depth: int = 3


@dataclass(frozen=True)
class Thing(Base):
    rate: float = 0.5
    clip: float | None = None
    split: bool = False
    text: str = ""
    by: Literal["state", "none"] = "state"
    width: float | Literal["auto"] = "auto"
    model: RegressorMixin | None = None
    inner: str | RegressorMixin = "linear"
    grid: np.ndarray | None = None
    cache: dict = field(default_factory=dict, init=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("depth=4", 4),
        ("rate=2", 2.0),
        ("rate=1e-3", 0.001),
        ("clip=inf", math.inf),
        ("clip=None", None),
        ("split=True", True),
        ("split=0", False),
        ("text=12", "12"),
        ("text=linear:alpha=1", "linear:alpha=1"),
        ("inner=kernel", "kernel"),
        ("by=none", "none"),
        ("width=auto", "auto"),
        (" width = 2 ", 2.0),
    ],
)
def test_a_value_takes_its_fields_type(text, expected):
    (value,) = parse_options(Thing, text, "thing").values()
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dept=4", "no option 'dept'. Its options are depth, rate, clip"),
        ("cache=1", "no option 'cache'"),
        ("depth", "Write depth=VALUE"),
        ("depth=1,depth=2", "given twice"),
        ("depth=1.5", "must be int, not '1.5'"),
        ("rate=none", "must be float, not 'none'"),
        ("rate=nan", "must be float, not 'nan'"),
        ("clip=", "must be float | none, not ''"),
        ("split=maybe", "must be bool"),
        ("by=action", "must be 'state' | 'none'"),
        ("model=ridge", "Set it from Python"),
        ("grid=1", "Set it from Python"),
    ],
)
def test_a_bad_option_is_refused(text, message):
    with pytest.raises(InputError) as error:
        parse_options(Thing, text, "thing")
    assert message in str(error.value)


def test_a_field_without_a_default_is_required():
    @dataclass
    class Needy:
        size: int

    with pytest.raises(InputError, match=r"needs the option 'size' \(int\)"):
        parse_options(Needy, "", "needy")


def test_a_plain_class_takes_no_options():
    assert options_of(object) == {}
    with pytest.raises(InputError, match="It takes none"):
        parse_options(object, "depth=1", "plain")


@settings(derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(
        {"depth": st.integers(), "clip": st.none() | st.floats(allow_nan=False)},
        optional={"split": st.booleans()},
    )
)
def test_formatted_values_parse_back(values):
    text = ",".join(f"{key}={format_value(value)}" for key, value in values.items())
    assert parse_options(Thing, text, "thing") == values
