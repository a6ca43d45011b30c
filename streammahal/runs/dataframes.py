"""A caller's dataframe as a polars table, and results in the caller's library.

pandas goes a column at a time, since the libraries' own conversions need pyarrow and refuse a column
that has a word among its numbers.
"""

from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from streammahal.errors import InputError
from streammahal.estimators.tables import as_frame, date_index
from streammahal.records.settings import RecordSettings


class InputFrame:
    def __init__(self, source: Any, settings: RecordSettings) -> None:
        self._frame = as_frame(source)
        if self._frame is None:
            raise InputError(
                f"detect takes a dataframe, a series or a path, not {type(source).__name__}. "
                "Make a dataframe of it, or use Detector.process."
            )
        self.index_time: str | None = None
        """The column that a DatetimeIndex became."""
        if self._frame.implementation.is_pandas_like():
            self.table = self._read_pandas(self._frame.to_native(), settings)
        else:
            self.table = self._frame.to_polars()
        dates = self.table.select(pl.selectors.date() | pl.selectors.datetime()).schema
        zones = {name: getattr(kind, "time_zone", None) for name, kind in dates.items()}
        self._zone = zones.get(settings.time or "", next(iter(zones.values()), "UTC"))

    def like(self, result: pl.DataFrame, *, by_record: bool = False) -> Any:
        """In the input's library and time zone. If each row is of one record, with that record's index."""
        times = pl.selectors.datetime().as_expr().dt
        result = result.with_columns(
            times.convert_time_zone(self._zone) if self._zone else times.replace_time_zone(None)
        )
        library, native = self._frame.implementation, self._frame.to_native()
        if library.is_polars():
            return result
        if not library.is_pandas_like():
            return nw.from_arrow(result, backend=library).to_native()
        pandas = library.to_native_namespace()
        frame = pandas.DataFrame({column.name: _to_pandas(column, pandas) for column in result})
        if by_record:
            # pandas cannot sort or group by a name that both the index and a column have.
            names = [None if name in result.columns else name for name in native.index.names]
            frame.index = native.index[result["row"].to_numpy()].set_names(names)
        return frame

    def _read_pandas(self, frame: Any, settings: RecordSettings) -> pl.DataFrame:
        columns = [(str(name), column) for name, column in frame.items()]
        taken = {name for name, _ in columns}
        named, levels = {*settings.key, *settings.names_from, *settings.features, settings.time}, []
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level).to_series()
            dates = date_index(values)
            if dates is not None and self.index_time is None:
                self.index_time = "time" if name is None else str(name)
                self.index_time += " (index)" * (self.index_time in taken)
                levels.append((self.index_time, dates.to_series()))
            elif name in named - taken - {None}:
                levels.append((name, values))
        return pl.DataFrame({name: _from_pandas(column) for name, column in [*levels, *columns]})


def _from_pandas(column: Any) -> pl.Series:
    kind = column.dtype
    if zone := getattr(kind, "tz", None):
        name = "UTC" if str(zone) == "UTC" else getattr(zone, "key", None) or getattr(zone, "zone", None)
        if name is None:  # a fixed offset, which polars has no type for
            return _from_pandas(column.astype("string"))
        utc = _from_pandas(column.dt.tz_convert(None))
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(name)
    if hasattr(column.array, "to_timestamp"):  # periods
        return _from_pandas(column.dt.to_timestamp())
    if not isinstance(kind, np.dtype):
        codes, values = column.factorize()
        return _from_objects([*values.tolist(), None]).gather(codes)
    if kind.kind in "mM":
        return pl.Series(column.dt.as_unit("us").to_numpy())
    if kind.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return _from_objects(column.astype(object).where(column.notna(), None).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """As text, if no other type holds them all."""
    column = pl.Series(values, strict=False)
    if column.dtype == pl.Object or column.null_count() > sum(value is None for value in values):
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return column


def _to_pandas(column: pl.Series, pandas: Any) -> Any:
    if column.dtype.is_nested():
        return pandas.Series(column.to_list(), dtype=object)
    values = pandas.Series(column.to_numpy())
    zone = getattr(column.dtype, "time_zone", None)
    return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
