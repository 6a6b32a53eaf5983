"""A table's columns, and their cells as numbers, flags or labels. A bad cell is named by place."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg import InputError, Policy
from opereg.plugin import Array
from opereg_adapters.steps import is_whole
from opereg_adapters.tables import spellings
from opereg_adapters.tables.spellings import is_text, matches

GLANCE = 16
"""How many cells are tried before a whole column is."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns by position, since names may repeat.

    Attributes:
        names: the header.
        columns: one Arrow array for each name.
        rows: each row's position in the source.
        locate: from such a position to words, such as "line 7".
        decimal_comma: whether text writes a half as 0,5.
        notes: sentences on how the source was read.
        orders: the other orders in which the files behind it have their columns, as positions.
    """

    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: Array
    locate: Callable[[int], str]
    decimal_comma: bool = False
    notes: tuple[str, ...] = ()
    orders: tuple[tuple[int, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> Sheet:
        """The same table with only these rows."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(self, columns=[it.take(rows) for it in self.columns], rows=self.rows[rows])

    def slice(self, start: int, stop: int) -> Sheet:
        columns = [it.slice(start, stop - start) for it in self.columns]
        return replace(self, columns=columns, rows=self.rows[start:stop])

    def only(self, column: int) -> Sheet:
        """The same table with only this column."""
        return replace(self, names=[self.names[column]], columns=[self.columns[column]])

    def place(self, row: int) -> str:
        return self.locate(int(self.rows[row]))

    def fault(self, row: int, column: int, problem: str) -> InputError:
        name = self.names[column]
        return InputError(f"{self.place(row)}, column {name or column + 1!r}: {problem}")

    def blank(self, column: int) -> Array:
        """(N,) the cells that are empty, null or NaN."""
        cells = self._plain(column)
        if is_text(cells):
            return matches(cells, r"(?i)^(nan)?$") | cells.is_null().to_numpy()
        return cells.is_null(nan_is_null=True).to_numpy()

    def spelt_missing(self, column: int) -> Array:
        """(N,) the cells with a word that programs write for a missing number, such as NA."""
        cells = self._plain(column)
        if not is_text(cells):
            return np.zeros(len(self), bool)
        return matches(cells, spellings.MISSING_NUMBER)

    def ends_in_digit(self, column: int) -> Array:
        """(N,) for a column of text."""
        ends = pc.binary_slice(self.columns[column].cast(pa.large_binary()), -1)
        return pc.is_in(ends, pa.array(list("0123456789"), pa.large_binary())).to_numpy()

    def holds_scalars(self, column: int) -> bool:
        """Whether each cell is one number, flag, time or text."""
        kind, types = self.columns[column].type, pa.types
        tests = types.is_integer, types.is_boolean, types.is_timestamp, types.is_date
        is_number = kind in (pa.float32(), pa.float64()) or types.is_decimal(kind)
        return is_number or is_text(self.columns[column]) or any(test(kind) for test in tests)

    def holds_dates(self, column: int) -> bool:
        cells = self.slice(0, 1)._plain(column)
        if is_text(cells):
            return any(re.match(spellings.DATE, cell or "") for cell in cells.to_pylist())
        return pa.types.is_temporal(cells.type)

    def periods(self, column: int) -> Array | None:
        """(N,) numbers in the order of text such as "week 3" or "2024-01"; else None."""
        cells = self.columns[column]
        if not (is_text(cells) and re.match(spellings.PERIOD, str(cells[0]).strip())):
            return None
        parts = pc.extract_regex(self._plain(column), spellings.PERIOD)
        year, word, count = parts.flatten()
        if parts.null_count or len(word.unique()) > 1:
            return None
        years = pc.utf8_lpad(year, 4, "1").cast(pa.int64()).to_numpy()
        return 1e9 * years + count.cast(pa.int64()).to_numpy()

    def times(self, column: int) -> Array:
        """(N,) numbers in the order of the column's timestamps or numbers."""
        cells = self._filled(column)
        if (periods := self.periods(column)) is not None:
            return periods
        if not self.holds_dates(column):
            numbers = cells.to_numpy() if pa.types.is_integer(cells.type) else self.numbers(column)
            self.refuse(~np.isfinite(numbers), column, "is not finite. Correct it.")
            return numbers
        if is_text(cells):
            zoned = matches(cells.slice(0, 1), r":.*(Z|[-+]\d\d(:?\d\d)?)$").any()
            try:
                cells = cells.cast(pa.timestamp("ns", "UTC" if zoned else None))
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"column {self.names[column]!r}: Write every time like 2024-01-31 09:30:00, "
                    f"all with a zone or all without. ({error})"
                ) from error
        return cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64()).to_numpy()

    def numbers(self, column: int) -> Array:
        """(N,) floats, which may be NaN or infinite."""
        if (bare := self.bare(column, pa.float64())) is not None:
            return bare.to_numpy()
        cells = self._filled(column)
        if not is_text(cells):
            return self._cast(column, cells, pa.float64()).to_numpy()
        cells = self._with_points(cells)
        try:
            return cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            if matches(cells, spellings.BOOLEAN).all():
                return self.flags(column).astype(np.float64)
            raise self._not_a_number(
                int(matches(cells, spellings.NUMBER).argmin()), column
            ) from None

    def steps(self, column: int) -> Array:
        """(N,) integers."""
        if (bare := self.bare(column, pa.int64())) is not None:
            return bare.to_numpy()
        if pa.types.is_signed_integer(self.columns[column].type):
            return self._filled(column).to_numpy().astype(np.int64, copy=False)
        numbers = self.numbers(column)
        self.refuse(~is_whole(numbers), column, "is not a whole number. Count 0, 1, 2 and so on.")
        return numbers.astype(np.int64)

    def flags(self, column: int) -> Array:
        """(N,) booleans, from true/false, yes/no or 1/0."""
        if (bare := self.bare(column, pa.bool_())) is not None:
            return bare.to_numpy()
        words, codes = self.words(column)
        words = np.char.lower(words.astype(str))
        known = np.isin(words, spellings.TRUE + spellings.FALSE)
        self.refuse(~known[codes], column, "is no flag. Use true or false.")
        return np.isin(words, spellings.TRUE)[codes]

    def labels(self, column: int) -> Array:
        """(N,) text."""
        words, codes = self.words(column)
        return words.astype(str)[codes]

    def values(self, column: int, gaps: bool = False) -> Array:
        """(N, ...) integers, floats or labels: whichever the column holds. `gaps` allows NaN."""
        if (values := self.bare_values(column)) is not None:
            return values
        cells = self._filled(column)
        if is_text(cells):
            values = self._parsed(column, cells)
        elif pa.types.is_decimal(cells.type):
            values = self.numbers(column)
        else:
            values = self._unnested(column, cells)
        if values.dtype.kind == "f":
            bad = (np.isinf(values) if gaps else ~np.isfinite(values)).reshape(len(self), -1)
            self.refuse(np.asarray(bad.any(axis=1)), column, "is not finite. Correct it.")
        return values

    def bare_values(self, column: int) -> Array | None:
        """The `values` of a column of plain integers, or of finite fractions; else None."""
        if (bare := self.bare(column, pa.int64())) is not None:
            return bare.to_numpy()
        if (bare := self.bare(column, pa.float64())) is None:
            return None
        numbers = bare.to_numpy()
        fractions = any((it != np.floor(it)).any() for it in (numbers[:GLANCE], numbers))
        return numbers if fractions and np.isfinite(numbers).all() else None

    def probabilities(self, columns: list[int]) -> Array:
        """(N, columns) numbers, each row of which is a distribution."""
        table = np.column_stack([self.numbers(column) for column in columns])
        for column, values in zip(columns, table.T, strict=True):
            bad = ~((values >= 0) & (values <= 1 + Policy.sum_tolerance))
            self.refuse(bad, column, "is not a probability. Give a number from 0 to 1.")
        totals = table.sum(axis=1)
        if (bad := np.abs(totals - 1) > Policy.sum_tolerance).any():
            raise InputError(
                f"{self.place(int(bad.argmax()))}: the policy's {len(columns)} probabilities sum "
                f"to {totals[bad.argmax()]:.6g}. Give one for every action, so that they sum to 1."
            )
        return table

    def refuse(self, bad: Array, column: int, problem: str) -> None:
        """Raise for the first of the (N,) `bad` cells, quoting it before `problem`."""
        if bad.any():
            row = int(bad.argmax())
            raise self.fault(row, column, f"{self._quoted(row, column)} {problem}")

    def _quoted(self, row: int, column: int) -> str:
        shown = repr(self.columns[column][row].as_py())
        return shown if len(shown) <= 60 else f"{shown[:57]}..."

    def _not_a_number(self, row: int, column: int) -> InputError:
        example = "-1234,5" if self.decimal_comma else "-1234.5"
        advice = f"Write one plain number in each cell, like {example}."
        return self.fault(row, column, f"{self._quoted(row, column)} is not a number. {advice}")

    def bare(self, column: int, kind: pa.DataType) -> pa.ChunkedArray | None:
        """The cells, if all are of this type or spell it plainly. That spares every other test."""
        cells = self.columns[column]
        if cells.null_count or not is_text(cells):
            return cells if cells.type == kind and not cells.null_count else None
        if self.decimal_comma and kind == pa.float64():
            return None
        try:
            cells[:GLANCE].cast(kind)  # Arrow is slow to fail
            bare = cells.cast(kind)
        except pa.ArrowInvalid:
            return None
        if kind != pa.int64():
            return bare
        short = all(abs(it or 0) < 10**18 for it in pc.min_max(bare).as_py().values())
        return bare if short and bare.cast(cells.type).equals(cells) else None  # as in INTEGER

    def _plain(self, column: int) -> pa.ChunkedArray:
        cells = self.columns[column]
        return pc.utf8_trim_whitespace(cells) if is_text(cells) else cells

    def _filled(self, column: int) -> pa.ChunkedArray:
        cells = self._plain(column)
        empty = pc.equal(cells, "").fill_null(True) if is_text(cells) else cells.is_null()
        if pc.any(empty).as_py():
            row = int(empty.to_numpy().argmax())
            raise self.fault(row, column, "the value is missing. Every row needs one.")
        return cells

    def _cast(self, column: int, cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
        try:
            return cells.cast(kind, safe=False)
        except pa.ArrowException:
            problem = f"cannot use values of type {cells.type}. Give one number or label."
            raise self.fault(0, column, problem) from None

    def _with_points(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self.decimal_comma:
            return cells
        # Beside decimal commas a point groups thousands, so it must not pass for a decimal one.
        return pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")

    def words(self, column: int) -> tuple[Array, Array]:
        """The distinct cells, as text or integers, in order, and (N,) positions among them."""
        cells = self._filled(column)
        if pa.types.is_integer(cells.type):
            coded = cells.combine_chunks().dictionary_encode()
            if (np.abs(coded.dictionary.to_numpy().astype(float)) < 1e18).all():  # as in INTEGER
                return coded.dictionary.to_numpy().astype(np.int64), coded.indices.to_numpy()
        if pa.types.is_floating(cells.type):
            numbers = cells.to_numpy()
            self.refuse(np.isnan(numbers), column, "stands for no value. Every row needs one.")
            cells = cells.cast(pa.int64()) if is_whole(numbers).all() else cells
        text = self._cast(column, cells, pa.large_string()).combine_chunks().dictionary_encode()
        codes, words = text.indices.to_numpy(), text.dictionary
        if not pc.all(pc.string_is_ascii(words)).as_py():  # one accent has two spellings
            composed = [unicodedata.normalize("NFC", word) for word in words.to_pylist()]
            merged = pa.array(composed).dictionary_encode()
            codes, words = merged.indices.to_numpy()[codes], merged.dictionary
        return np.array(words.to_pylist(), str), codes

    def _parsed(self, column: int, cells: pa.ChunkedArray) -> Array:
        """A column of text as numbers or labels. Numbers with a stray word are neither."""
        pointed = self._with_points(cells)
        try:
            numbers = pointed.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            if matches(cells, spellings.BOOLEAN).all():
                return self.flags(column)
            numeric = matches(pointed, spellings.NUMBER)
            stray = matches(cells, spellings.SPOILT_NUMBER)
            if numeric.mean() >= 0.5:
                # Words may stand among integers, as do the states 0, 1, 2 and "goal".
                counts = matches(cells, spellings.INTEGER)[numeric].all()
                stray |= matches(cells, rf"{spellings.NO_VALUE}|\pN") if counts else True
            if (stray & ~numeric).any():
                raise self._not_a_number(int((stray & ~numeric).argmax()), column) from None
            return self.labels(column)
        if (numbers == np.floor(numbers)).all():
            if matches(cells, spellings.INTEGER).all():
                return cells.cast(pa.int64()).to_numpy()
            if matches(cells, spellings.CODE).any():
                return self.labels(column)
        return numbers

    def _unnested(self, column: int, cells: pa.ChunkedArray) -> Array:
        """Typed cells, which may be lists, or lists of lists, that are all of one shape."""
        flat, shape = cells.combine_chunks(), [len(self)]
        while type(flat) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray):  # no maps
            sizes = pc.list_value_length(flat).fill_null(0).to_numpy().reshape(len(self), -1)
            uneven = ((sizes != sizes[0, 0]) | (sizes == 0)).any(axis=1)
            self.refuse(uneven, column, "is empty or unlike the first row in size. Log all alike.")
            flat = flat.flatten()
            shape.append(sizes[0, 0])
        values = flat.to_numpy(zero_copy_only=False)
        if values.dtype.kind not in "biuf":
            problem = f"cannot use values of type {cells.type}. Give numbers, text or number lists."
            raise self.fault(0, column, problem)
        return values.reshape(shape)
