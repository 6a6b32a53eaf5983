"""The errors that a user can fix."""

import importlib
from types import ModuleType

from opereg.base.text import visible_lines


class InputError(ValueError):
    """Bad input. The message names the place and the fix; the command exits with status 2."""

    def __str__(self) -> str:
        return visible_lines(super().__str__())  # it quotes files, and ends up on a terminal


class StepError(InputError):
    """Bad input at one logged step, so that an adapter can restate the place in its own terms."""

    def __init__(self, field: str, row: int, place: str, problem: str) -> None:
        super().__init__(field, row, place, problem)
        self.field, self.row, self.place, self.problem = field, row, place, problem

    def __str__(self) -> str:
        return visible_lines(f"{self.field}[{self.row}] ({self.place}): {self.problem}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}, which is not installed. "
            f'In a clone of opereg, run: pip install ".[{extra}]"'
        ) from error
