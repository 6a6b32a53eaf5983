"""Which table format a file holds."""

from pathlib import Path

from opereg.plugin import File

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json", ".dsjson")
KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys(JSON_SUFFIXES, "json"),
}
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
OTHER_ARCHIVES = (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz")


def kind_of(path: Path) -> str | None:
    """The format that a file's name shows, under any compression. Parquet goes under any name."""
    if File(path, path.name).is_parquet:
        return "parquet"
    packed = path.suffix.lower() in (*CODECS, *OTHER_ARCHIVES)
    return KINDS.get((Path(path.stem) if packed else path).suffix.lower())
