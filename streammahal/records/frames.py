"""The rows of a polars frame, as Parquet, Avro and dataframes give them. They are read a column at a time."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from streammahal.arrays import Bools, Floats, Ints
from streammahal.core.limits import LARGEST
from streammahal.records.batch import RawFrame
from streammahal.records.numbers import PLAIN
from streammahal.records.roles import Roles
from streammahal.records.rows import Fields, Rows, as_text, flatten
from streammahal.records.scanners.cells import ANY_FEATURE, BOOLEANS, IGNORED, MISSING, SPAN, TEXT, UNMET

_TEXTS = (pl.String, pl.Categorical, pl.Enum)


class FrameRows(Rows):
    def __init__(self, frame: pl.DataFrame) -> None:
        self.raw, self._frame = RawFrame(frame), frame
        self._planned: dict[str, int] | None = None
        self._texts: dict[int, pl.Series] = {}

    def __len__(self) -> int:
        return len(self._frame)

    def fields(self, row: int) -> Fields:
        return flatten(self._frame.row(row, named=True))

    def scan(self, row: int, roles: Roles, values: Floats) -> int:
        if self._planned is not roles.table:
            self._planned = roles.table
            self._declined = np.append(row + np.flatnonzero(self._read(row, roles, values[row:])), len(self))
        return int(self._declined[np.searchsorted(self._declined, row)])

    def texts(self, role: int, rows: Ints | slice) -> pl.Series:
        column = self._texts.get(role, pl.Series(dtype=pl.String).clear(len(self)))[rows]
        if not (column.dtype.is_numeric() or column.dtype in (*_TEXTS, pl.Boolean, pl.Date, pl.Time)):
            column = pl.Series([as_text(each) for each in column], dtype=pl.String)
        column = column.cast(pl.String).fill_null("")
        is_bare = " " not in (joined := column.str.join().item()) and "\n" not in joined
        return column if is_bare else column.str.replace_all("\n", " ", literal=True).str.strip_chars(" ")

    def plain_times(self) -> Floats:
        column, times = self._texts.get(SPAN, pl.Series()), np.full((2, len(self)), np.nan)
        if isinstance(column.dtype, pl.Datetime | pl.Date):
            times[0] = column.dt.epoch("us").to_numpy() / 1e6
            zone = getattr(column.dtype, "time_zone", None)
            if zone and zone[0] not in "+-" and zone != "UTC":
                times[1] = np.rint(
                    column.dt.replace_time_zone(None).dt.epoch("us").to_numpy() / 1e6 - times[0]
                )
            elif zone and (first := column.drop_nulls().first()):
                times[1] = np.where(np.isnan(times[0]), np.nan, first.utcoffset().total_seconds())  # type: ignore[union-attr]
        elif column.dtype.is_integer() or column.dtype == pl.Float64:
            times[0] = column.cast(pl.Float64).to_numpy()
            times[0] /= 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(times[0]), "right")
        return np.where(np.abs(times[0]) <= 6e10, times, np.nan)

    def _read(self, start: int, roles: Roles, values: Floats) -> Bools:
        """Fill `values` from the row `start` on, and say which of those rows are not plain."""
        table, declined = roles.table, np.zeros(len(values), np.bool_)
        paths = {name[:cut] for name in table for cut, letter in enumerate(f"{name}.") if letter == "."}
        features = [pl.repeat(None, len(values), dtype=pl.Float64, eager=True)] * values.shape[1]
        for name, whole in (leaf for each in self._frame for leaf in _leaves(each.name, each, paths)):
            role, column = table.get(name, UNMET), whole.slice(start)
            if role <= SPAN and not whole.dtype.is_nested():
                self._texts[role] = whole
            elif role == UNMET:
                declined |= column.is_not_null().to_numpy()
            elif role == TEXT and column.dtype in _TEXTS:
                declined |= (
                    column.cast(pl.String).str.contains(PLAIN["."].pattern).fill_null(False).to_numpy()
                )
            elif role != IGNORED and column.null_count() < len(column):
                numbers, others = _numbers(column)
                if role >= 0:
                    features[role] = numbers
                else:
                    declined |= numbers.is_not_nan().fill_null(False).to_numpy()
                if others is not None and (role != TEXT or column.dtype.is_nested()):
                    declined |= others.to_numpy()
        if features:
            values[:] = pl.DataFrame({str(index): each for index, each in enumerate(features)}).to_numpy()
            if not -LARGEST <= values.min() <= values.max() <= LARGEST:  # some are missing, or too large
                largest = np.fmax.reduce(np.abs(values), axis=1)
                declined |= ~(largest <= LARGEST) if roles.needs_a_number else largest > LARGEST
        for role in roles.required:
            if role != ANY_FEATURE:
                declined |= (self.texts(role, slice(start, None)) == "").to_numpy()
        return declined | (roles.needs_a_number and not features)


def _leaves(name: str, column: pl.Series, paths: Collection[str]) -> Iterator[tuple[str, pl.Series]]:
    """A column's plain parts by dotted name. Of lists: the known items, and then those that are longer."""
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _leaves(f"{name}.{field.name}", field, paths)
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists, count = column.arr.to_list() if column.dtype == pl.Array else column, 0
        while f"{name}.{count}" in paths:
            yield from _leaves(f"{name}.{count}", lists.list.get(count, null_on_oob=True), paths)
            count += 1
        yield f"{name}.{count}", lists.zip_with(lists.list.len() > count, lists.clear(len(lists)))
    else:
        yield name, column


def _numbers(column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """The plain numbers, and where there is anything else that is not missing."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6, None
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64), None
    if column.dtype not in _TEXTS:
        return column.clear(len(column)).cast(pl.Null).cast(pl.Float64), column.is_not_null()
    texts = column.cast(pl.String).str.strip_chars(" ").str.to_lowercase()
    numbers = texts.cast(pl.Float64, strict=False).fill_null(texts.replace_strict(BOOLEANS, default=None))
    return numbers, (numbers.is_null() & ~texts.is_in(MISSING)).fill_null(False)
