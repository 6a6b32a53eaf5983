"""The two table adapters. They import the table libraries only once they have a table to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opereg import Policy, Trajectories
from opereg.plugin import is_pattern

if TYPE_CHECKING:
    from opereg.plugin import Span, Split

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys(JSON_SUFFIXES, "json"),
}
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
OTHER_ARCHIVES = (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz")


@dataclass(frozen=True)
class Table:
    """Reads CSV, TSV, Parquet, JSON Lines and data frames that have one row for each step.

    Columns: `episode`, `step`, `unit`, `obs` or `obs_*`, `action` or `action_*`, `reward`,
    `terminated`, `truncated`, `done`, `propensity` or `log_propensity`, `next_obs` or
    `next_obs_*`, `time_limit` and `target_prob_<action>`. Only the action and the reward are
    required. Files may be compressed, and a folder or a pattern gives many. Writes CSV.
    """

    def reads(self, source: Any) -> bool:
        if isinstance(source, Path) and (source.is_dir() or is_pattern(source)):
            from opereg.plugin import files_of

            return any(kind_of(file.path) for file in files_of(source))
        is_archive = isinstance(source, Path) and source.suffix.lower() in OTHER_ARCHIVES
        return is_archive or _is_table(source)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        from opereg_adapters.tables.logs import read_logs

        return read_logs(source, columns)

    def writes(self, path: Path) -> bool:
        return path.name.lower().endswith((".csv", ".csv.gz", ".csv.zst"))

    def write(self, logs: Trajectories, path: Path) -> None:
        from opereg.plugin import to_table
        from opereg_adapters.tables.streams import write_csv

        write_csv(to_table(logs, flat=True), path)

    def split(self, spans: Sequence[Span], columns: Mapping[str, str], size: int) -> Split:
        """How Parquet files may be read in pieces of about `size` rows."""
        from opereg_adapters.tables.pieces import split

        return split(spans, columns, size)


@dataclass(frozen=True)
class PolicyTable:
    """Reads a policy with one row for each state and one column for each action.

    A `state` or `obs` column names the states; without one, the rows are states 0, 1 and so on.
    """

    def wraps(self, source: Any) -> bool:
        is_array = isinstance(source, Path) and source.suffix.lower() == ".npy"
        return is_array or _is_table(source) or _is_series(source)

    def wrap(self, source: Any) -> Policy:
        from opereg_adapters.tables.policy import read_policy, series_policy

        return series_policy(source) if _is_series(source) else read_policy(source)


def kind_of(path: Path) -> str | None:
    """The table format that a file's name shows. Parquet also goes under any other name."""
    from opereg.plugin import is_parquet

    return "parquet" if is_parquet(path) else KINDS.get(_inner_suffix(path))


def _inner_suffix(path: Path) -> str:
    """The extension under any for compression."""
    packed = path.suffix.lower() in (*CODECS, *OTHER_ARCHIVES)
    return (Path(path.stem) if packed else path).suffix.lower()


def _is_series(source: Any) -> bool:
    """Whether `source` is a pandas Series."""
    return hasattr(source, "to_frame") and hasattr(source, "index")


def _is_table(source: Any) -> bool:
    """Whether `source` is a table's file, or a pandas, polars or Arrow frame."""
    if isinstance(source, Path):
        return kind_of(source) is not None and source.is_file()
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")
