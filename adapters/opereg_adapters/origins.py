"""Telling which library an object is from, without importing that library."""

from typing import Any


def comes_from(source: Any, *packages: str) -> bool:
    """Whether the class of `source`, or a base of it, is in one of the packages."""
    homes = tuple(f"{package}." for package in packages)
    return any(cls.__module__.startswith(homes) for cls in type(source).__mro__)
