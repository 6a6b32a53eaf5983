"""The two table adapters. They import the table libraries only once they have a table to read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opereg.policies import Policy
from opereg.trajectories import Trajectories

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


@dataclass(frozen=True)
class Table:
    """Reads CSV, TSV, Parquet, JSON Lines and data frames that have one row for each step.

    Columns: `episode`, `step`, `obs` or `obs_*`, `action` or `action_*`, `reward`, `terminated`,
    `truncated`, `done`, `propensity` or `log_propensity`, `next_obs` or `next_obs_*`, and
    `target_prob_<action>`. Only the action and the reward are required.
    """

    def reads(self, source: Any) -> bool:
        return _is_table(source)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        from opereg_adapters.table_logs import read_logs

        return read_logs(source, columns)


@dataclass(frozen=True)
class PolicyTable:
    """Reads a policy with one row for each state and one column for each action.

    A `state` or `obs` column names the states; without one, the rows are states 0, 1 and so on.
    """

    def wraps(self, source: Any) -> bool:
        is_array = isinstance(source, Path) and source.suffix.lower() == ".npy"
        return is_array or _is_table(source) or _is_series(source)

    def wrap(self, source: Any) -> Policy:
        from opereg_adapters.table_policy import read_policy, series_policy

        return series_policy(source) if _is_series(source) else read_policy(source)


def _is_series(source: Any) -> bool:
    """Whether `source` is a pandas Series."""
    return hasattr(source, "to_frame") and hasattr(source, "index")


def _is_table(source: Any) -> bool:
    """Whether `source` is a table's file, or a pandas, polars or Arrow frame."""
    if isinstance(source, Path):
        suffixes = TEXT_SUFFIXES + PARQUET_SUFFIXES + JSON_SUFFIXES
        return source.suffix.lower() in suffixes and not source.is_dir()
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")
