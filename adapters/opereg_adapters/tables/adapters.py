"""The two table adapters. They import the table libraries only once they have a table to read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from opereg import Policy, Trajectories
from opereg.plugin import files_of
from opereg_adapters.tables.kinds import OTHER_ARCHIVES, kind_of

if TYPE_CHECKING:
    from opereg.plugin import Array, Spans, Split


@dataclass(frozen=True)
class Table:
    """Reads CSV, TSV, Excel, Parquet, Feather, JSON Lines and data frames, with a row for a step.

    Columns: `episode`, `step`, `unit`, `obs` or `obs_*`, `action` or `action_*`, `reward`,
    `terminated`, `truncated`, `done`, `propensity` or `log_propensity`, `next_obs` or
    `next_obs_*`, `time_limit` and `target_prob_<action>`. Only the action and the reward are
    required. Files may be compressed, and a folder or a pattern gives many. Writes CSV.
    """

    def reads(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return _is_frame(source)
        is_archive = source.suffix.lower() in OTHER_ARCHIVES and source.is_file()
        return is_archive or any(kind_of(file.path) for file in files_of(source))

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        from opereg_adapters.tables.logs import read_logs

        return read_logs(source, columns)

    def writes(self, path: Path) -> bool:
        return path.name.lower().endswith((".csv", ".csv.gz", ".csv.zst"))

    def write(self, logs: Trajectories, path: Path) -> None:
        from opereg_adapters.tables.frames import write_csv

        write_csv(logs, path)

    def to_frame(self, logs: Trajectories) -> Any:
        from opereg_adapters.tables.frames import to_frame

        return to_frame(logs)

    def action_features(self, source: Any, id_name: str) -> tuple[Array, Array]:
        from opereg_adapters.tables.action_features import read_action_features

        return read_action_features(source, id_name)

    def split(self, spans: Spans, columns: Mapping[str, str], size: int) -> Split:
        from opereg_adapters.tables.blocks import split

        return split(spans, columns, size)


@dataclass(frozen=True)
class PolicyTable:
    """Reads a policy with one row for each state and one column for each action.

    A `state` or `obs` column names the states; without one, the rows are states 0, 1 and so on.
    """

    runs_no_code: ClassVar[bool] = True

    def wraps(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return _is_frame(source) or _is_series(source)
        return source.suffix.lower() == ".npy" or (source.is_file() and bool(kind_of(source)))

    def wrap(self, source: Any) -> Policy:
        from opereg_adapters.tables.policy import read_policy, series_policy

        return series_policy(source) if _is_series(source) else read_policy(source)


def _is_series(source: Any) -> bool:
    """Whether `source` is a pandas Series."""
    return hasattr(source, "to_frame") and hasattr(source, "index")


def _is_frame(source: Any) -> bool:
    """Whether `source` is a pandas, polars or Arrow frame."""
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")
