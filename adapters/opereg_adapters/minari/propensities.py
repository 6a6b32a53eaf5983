"""Propensities in Minari's infos, for which there is no standard key and no standard row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array
from opereg_adapters import steps

# A bare "prob" is left out: gymnasium's own tasks report the transition's probability under it.
NAMES = {
    "propensities": r"propensit(y|ies)|(action|behaviou?r)_prob(s|ability)?",
    "log_propensities": r"log_propensit(y|ies)|((action|behaviou?r)_)?log_?p(robs?)?",
}
AFTER, BEFORE = "[1:]", "[:-1]"


@dataclass(frozen=True)
class Propensities:
    """Where they are: `role` is a key of NAMES, and `rows` is AFTER, BEFORE or empty."""

    role: str
    path: str
    rows: str = ""

    def logarithms(
        self, parts: list[Array], lengths: Array, discrete: bool, notes: list[str]
    ) -> Array:
        """(N,) log propensities, from each episode's T or T + 1 values."""
        sizes = np.array([len(part) for part in parts])
        surplus = set((sizes - lengths).tolist())
        numeric = all(part.dtype.kind in "iuf" and part.size == len(part) for part in parts)
        if not numeric or surplus not in ({0}, {1}):
            raise InputError(
                f"{self.path} must hold one number for each action, or one for each observation, "
                f"in all episodes alike. To leave it unused, pass columns={{{self.role!r}: ''}}."
            )
        values = np.concatenate([part.ravel() for part in parts], dtype=np.float64)
        logs = steps.logarithm(values) if self.role == "propensities" else values
        if surplus == {0}:
            if self.rows:
                raise InputError(f"{self.path} has one row for each action. Leave {self.rows} out.")
            notes.append(f"The {self.role} are {self.path}.")
            return logs
        last = sizes.cumsum() - 1
        padding = {AFTER: last - lengths, BEFORE: last}
        rows = self.rows or self._alignment(logs, padding, discrete)
        notes.append(f"The {self.role} are {self.path}{rows} of each episode.")
        return np.delete(logs, padding[rows])

    def _alignment(self, logs: Array, padding: dict[str, Array], discrete: bool) -> str:
        """Which rows belong to the actions, where the values leave no doubt."""
        impossible = ~np.isfinite(logs) | (discrete & (logs > Trajectories.propensity_tolerance))
        # A certain action is a common placeholder too, but tells only if no real step has one.
        certain = logs == 0
        inner = np.delete(certain, np.concatenate(list(padding.values())))
        for placeholder in impossible, certain & (len(inner) > 0 and not inner.any()):
            fitting = [rows for rows, ends in padding.items() if placeholder[ends].all()]
            if len(fitting) == 1:
                return fitting[0]
        if np.array_equal(np.delete(logs, padding[AFTER]), np.delete(logs, padding[BEFORE])):
            return AFTER
        raise InputError(
            f"{self.path} has one row more than the actions, and either end could be the padding. "
            f"If the first row is from reset, as DataCollector writes it, pass "
            f"columns={{{self.role!r}: '{self.path}{AFTER}'}}; if the last row is padding, "
            f"'{self.path}{BEFORE}'. In a command: --column '{self.role}={self.path}{AFTER}'."
        )


def find(infos: list[str], columns: Mapping[str, str]) -> Propensities | None:
    """The propensities that `columns` states, or else that one of the `infos` is named for."""
    for role in columns:
        if role not in NAMES:
            raise InputError(
                f"cannot map {role!r}.{steps.suggestion(role, NAMES)} A Minari dataset takes only "
                "propensities or log_propensities."
            )
    if columns:
        found = [_stated(role, text, infos) for role, text in columns.items() if text]
    else:
        found = [
            Propensities(role, path)
            for path in infos
            for role, pattern in NAMES.items()
            if re.fullmatch(pattern, path.rpartition("/")[2].lower())
        ]
    if len(found) > 1:
        raise InputError(
            f"{' and '.join(it.path for it in found)} could each be the propensities. Name one, "
            f"as in columns={{{found[0].role!r}: {found[0].path!r}}}."
        )
    return found[0] if found else None


def _stated(role: str, text: str, infos: list[str]) -> Propensities:
    rows = next((rows for rows in (AFTER, BEFORE) if text.endswith(rows)), "")
    path = "infos/" + text.removesuffix(rows).removeprefix("infos/")
    if path not in infos:
        known = ", ".join(infos) or "none (DataCollector needs record_infos=True)"
        raise InputError(f"there is no {path} to use as {role}. The infos are: {known}.")
    return Propensities(role, path, rows)
