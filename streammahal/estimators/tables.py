"""Arrays, dataframes and dicts as rows of floats with named columns."""

import math
from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from streammahal.arrays import Floats, Ints
from streammahal.errors import InputError

Name = Hashable
Names = tuple[Name, ...]
Record = Mapping[Any, Any]

UNNAMED = "value"
"""The feature of a series that has no name."""
_DATES = (date, np.datetime64)


class Rows(NamedTuple):
    values: Floats
    """NaN where missing."""
    names: Names | None
    dates: dict[Name, Any]
    """The columns that hold dates, which are no features."""


def as_table(X: Any, features: Sequence[Name] | None = None) -> tuple[Floats, Names | None]:
    """The values, NaN where missing, and the columns' names if they have any."""
    return as_rows(X, features)[:2]


def as_rows(X: Any, features: Sequence[Name] | None = None) -> Rows:
    names: Names | None = None
    dates: dict[Name, Any] = {}
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif _is_records(X):
        fields = dict.fromkeys(name for record in X for name in record)
        X, names, dates = _from_columns({name: [record.get(name) for record in X] for name in fields}, len(X))
    elif not isinstance(X, np.ndarray | list | tuple):
        frame = as_frame(X)
        X, names, dates = Rows(np.asarray(X), None, {}) if frame is None else _from_frame(frame)
    try:
        values = np.asarray(X, dtype=float) if np.asarray(X[:1]).dtype.kind not in "cmM" else None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"X must hold numbers, in rows of equal length: {error}") from None
    if values is None:
        raise InputError("X must hold real numbers, not dates or complex numbers.")
    if values.shape == (0,):
        values = values.reshape(0, len(features or ()))
    if values.ndim != 2:
        raise InputError(
            f"X must be rows by features, but has shape {values.shape}. "
            "Use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if features is not None:
        names = tuple(features)
        if len(names) != values.shape[1]:
            raise InputError(f"X has {values.shape[1]} columns, but {len(names)} features are named.")
    if dates and not values.shape[1]:
        raise InputError("X has only dates. It needs a column of numbers too.")
    return Rows(values if values.flags.aligned else values.copy(), names, dates)


def only_date(dates: Mapping[Name, Any], option: str) -> Any:
    """The one field that holds dates, or None."""
    if len(dates) > 1:
        names = " and ".join(map(repr, dates))
        raise InputError(f"{names} hold dates. Say with {option}= which is the time.")
    return next(iter(dates.values()), None)


def times_of(X: Any, dates: Mapping[Name, Any]) -> Any:
    """The times that a table carries: its DatetimeIndex, or else its date column, or else None."""
    index = date_index(X)
    return only_date(dates, "times") if index is None else index


def date_index(X: Any) -> Any:
    """A pandas table's index, if it holds dates."""
    index = getattr(X, "index", None)
    if hasattr(index, "to_timestamp"):  # a PeriodIndex
        return index.to_timestamp()  # type: ignore[union-attr]
    return index if getattr(index, "inferred_type", None) in ("datetime64", "datetime", "date") else None


def is_date(value: Any) -> bool:
    return isinstance(value, _DATES)


def split_off(X: Any, name: Name) -> tuple[Any, Any]:
    """A table without one column, and that column."""
    if _is_records(X) and all(name in record for record in X):
        rest = [{field: value for field, value in record.items() if field != name} for record in X]
        return rest, [record[name] for record in X]
    frame = as_frame(X)
    if frame is None or name not in frame.columns:
        raise InputError(f"X has no column {name!r}.")
    return frame.drop([name]).to_native(), frame.get_column(name).to_native()


def as_number(name: Name, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        if type(value).__name__ == "NAType":
            return math.nan
        raise InputError(
            f"Feature {name!r} is {value!r}, not a number. Leave it out, or encode it."
        ) from None


def as_frame(X: Any) -> Any:
    """A dataframe, a query or a series of any library as a narwhals dataframe; None for anything else."""
    import narwhals as nw

    try:
        frame = nw.from_native(X, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(" ".join(str(error).split())) from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if isinstance(frame, nw.Series):
        return (frame.alias(UNNAMED) if frame.name in (None, "") else frame).to_frame()
    return frame if isinstance(frame, nw.DataFrame) else None


def _is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def _from_frame(frame: Any) -> Rows:
    import narwhals as nw

    schema = frame.schema
    if all(kind == nw.Float64 for kind in schema.values()):
        return Rows(frame.to_numpy(), tuple(schema), {})
    columns, dates = {}, {}
    for name, kind in schema.items():
        column = frame.get_column(name)
        if kind in (nw.Datetime, nw.Date):
            dates[name] = column.to_native()
        elif kind.is_numeric() or kind == nw.Boolean:
            columns[name] = column.cast(nw.Float64).to_numpy()
        else:
            columns[name] = column.to_list()
    values, names, python_dates = _from_columns(columns, len(frame))
    return Rows(values, names, dates | python_dates)


def _from_columns(columns: Mapping[Name, Any], rows: int) -> Rows:
    """Each is an array of floats, or a list of Python values."""
    dates = {name: column for name, column in columns.items() if _holds_dates(name, column)}
    names = tuple(name for name in columns if name not in dates)
    values = np.empty((rows, len(names)), order="F")
    for index, name in enumerate(names):
        column = columns[name]
        values[:, index] = (
            [as_number(name, value) for value in column] if isinstance(column, list) else column
        )
    return Rows(values, names, dates)


def _holds_dates(name: Name, column: Any) -> bool:
    """One date among numbers is a mistake, and does not make a date column."""
    if not isinstance(column, list) or not any(map(is_date, column)):
        return False
    return all(is_date(value) or math.isnan(as_number(name, value)) for value in column)


def like(X: Any, columns: Mapping[Any, Any]) -> Any:
    """The columns as the kind of dataframe that X is, with its index; as an array if X is no dataframe."""
    import narwhals as nw

    frame = as_frame(X)
    if frame is None:
        return np.column_stack(list(columns.values())) if columns else np.empty((len(X), 0))
    if frame.implementation.is_pandas_like():
        return type(frame.to_native())(dict(columns), index=X.index)
    named = {str(name): column for name, column in columns.items()}
    return nw.from_dict(named, backend=frame.implementation).to_native()


def frame_like(X: Any, columns: Mapping[Any, Any]) -> Any:
    """As `like`, but a polars dataframe if X is none."""
    import polars as pl

    return pl.DataFrame(dict(columns)) if as_frame(X) is None else like(X, columns)


def rows_of(X: Any, rows: Ints) -> Any:
    """Of a dataframe; None for anything else."""
    frame = as_frame(X)
    return None if frame is None else frame[rows % max(len(frame), 1)].to_native()


def as_list(column: Any) -> Sequence[Any]:
    """A column of any library as Python values."""
    for convert in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, convert):
            values: list[Any] = getattr(column, convert)()
            return values
    return column if isinstance(column, Sequence) else list(column)
