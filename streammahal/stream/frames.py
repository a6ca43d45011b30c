"""A sink that keeps a run's output as polars frames, with the fields of its JSON."""

from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec import inspect as types

from streammahal.alerts.incident import Incident, seconds_of
from streammahal.arrays import Floats
from streammahal.records.batch import Reject
from streammahal.records.times import LEAST_EPOCH
from streammahal.stream.outcome import Outcome
from streammahal.stream.output import verdict_frame
from streammahal.stream.sinks import emitted_rows

_VERDICT_TIMES = ("time", "window_start", "window_end")
_INCIDENT_TIMES = ("start_time", "end_time")
_PLAIN_TYPES = {types.IntType: pl.Int64, types.FloatType: pl.Float64, types.BoolType: pl.Boolean}


class FrameSink:
    """Times are datetimes in UTC, or numbers for a stream that counts time in other units."""

    def __init__(self, emit: str) -> None:
        self.is_shaped = False
        self._emit, self._is_dated = emit, False
        self._verdicts: list[pl.DataFrame] = []
        self._incidents: list[Incident] = []
        self._rejects: list[Reject] = []

    def write(self, outcome: Outcome) -> None:
        batch = outcome.batch
        self._incidents += outcome.incidents
        self._rejects += batch.rejects
        self.is_shaped |= batch.windows is not None
        self._is_dated |= batch.times is not None and bool((np.abs(batch.times) >= LEAST_EPOCH).any())
        rows = emitted_rows(outcome, self._emit)
        if len(rows) or not self._verdicts:  # with no rows, a frame still has its columns
            self._verdicts.append(verdict_frame(batch, outcome.verdicts, rows, outcome.muted, _as_seconds))

    def verdicts(self) -> pl.DataFrame:
        return self._dated(pl.concat(self._verdicts, how="diagonal_relaxed"), _VERDICT_TIMES)

    def incidents(self) -> pl.DataFrame:
        records = [
            msgspec.to_builtins(each) | {name: seconds_of(getattr(each, name)) for name in _INCIDENT_TIMES}
            for each in self._incidents
        ]
        schema = _type_of(types.type_info(Incident)).to_schema() | dict.fromkeys(_INCIDENT_TIMES, pl.Float64)
        return self._dated(pl.DataFrame(records, schema), _INCIDENT_TIMES)

    def rejects(self) -> pl.DataFrame:
        records = [
            (each.position, each.reason.encode(errors="replace").decode(), each.raw.decode(errors="replace"))
            for each in self._rejects
        ]
        return pl.DataFrame(records, {"row": pl.Int64, "reason": pl.String, "raw": pl.String}, orient="row")

    def _dated(self, frame: pl.DataFrame, names: tuple[str, ...]) -> pl.DataFrame:
        seconds = pl.selectors.by_name(names, require_all=False).as_expr().cast(pl.Float64).fill_nan(None)
        dates = (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))
        return frame.with_columns(dates if self._is_dated else seconds)


def _as_seconds(seconds: Floats) -> pl.Expr:
    return pl.lit(pl.Series(seconds))


def _type_of(kind: types.Type) -> Any:
    """The polars type of a record's field, so that a frame has the same columns whatever happened."""
    if isinstance(kind, types.StructType):
        return pl.Struct({field.encode_name: _type_of(field.type) for field in kind.fields})
    if isinstance(kind, types.CollectionType):
        return pl.List(_type_of(kind.item_type))
    if isinstance(kind, types.UnionType):
        return _type_of(kind.types[0])
    return _PLAIN_TYPES.get(type(kind), pl.String)
