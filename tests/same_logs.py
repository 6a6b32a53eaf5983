"""Comparing logs field by field."""

from dataclasses import fields

import numpy as np

from opereg import Trajectories


def assert_same(got, expected, skip=()):
    assert type(got) is type(expected)
    if isinstance(expected, Trajectories):
        for item in fields(expected):
            if item.name not in skip:
                assert_same(getattr(got, item.name), getattr(expected, item.name))
    elif isinstance(expected, dict):
        assert_same(tuple(got.items()), tuple(expected.items()))
    elif isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
