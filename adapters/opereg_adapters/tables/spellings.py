"""How text spells numbers, flags, dates and missing values."""

import pyarrow as pa
import pyarrow.compute as pc

from opereg.plugin import Array

INTEGER = r"^(0|-?[1-9]\d{0,17})$"
"""An integer in its one plain spelling, so that 01 stays distinct from 1."""
NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
CODE = r"^(0\d+|\d{19,})$"
"""Digits that would change on becoming a number."""
SPOILT_NUMBER = r"^[^\pL]*(\pN[.,]\pN+\s*[%)\]-]?|\pN\.\pN[^\pL.]*\]|\pN\s*%)$"
"""Such as 1,5 or 12% or [0.1, 0.2]: no label, but no number as it stands."""
BOOLEAN = r"(?i)^(true|false)$"
NO_VALUE = r"(?i)^(nan|n/?a|null|[-?.]+|#.*)$"
MISSING_NUMBER = r"(?i)^(#?n/?a|<na>|null|none|\\N|[-?.])$"
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/. ](\d\d?|[^\W\d_]{3,9})[-/. ]\d{4})"
"""A date in any common spelling. Only ISO's is read, since 01/02/2024 could be either month."""
PERIOD = r"^(?P<year>\d{4}|)(?P<word>\b[-/]W?|-?[QW]|\b[A-Za-z][A-Za-z _]*)(?P<count>\d{1,8})$"
TRUE, FALSE = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "false", "f", "no", "n")


def as_labels(words: Array) -> Array:
    """Text labels, as integers where all are plainly written integers, such as 4 or 4.0."""
    if words.dtype.kind == "i":
        return words
    text = pa.chunked_array([pa.array(words)])
    if matches(text, r"\.0$").all():  # a column that went through floats on its way to the file
        text = pc.utf8_slice_codeunits(text, 0, -2)
    return text.cast(pa.int64()).to_numpy() if matches(text, INTEGER).all() else words


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def matches(cells: pa.ChunkedArray, pattern: str) -> Array:
    """(N,) the cells in which the pattern occurs. A null has none."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()
