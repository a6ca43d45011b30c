"""Verdicts and rejects as JSON. Verdicts are written by columns, so that flags in bulk stay cheap."""

from io import BytesIO
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Ints
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch, Partition, Reject
from streammahal.records.times import LEAST_EPOCH, format_times

MOST_CAUSES = 5
LEAST_SHARE = 0.01

_MEASURES = (
    "is_outlier",
    "score",
    "p_value",
    "distance",
    "distance_sq",
    "threshold_sq",
    "is_warm",
    "is_new_normal",
)
_CAUSE = pl.Struct(
    {"feature": pl.String, "observed": pl.Float64, "expected": pl.Float64, "share": pl.Float64}
)


def verdict_lines(batch: Batch, verdicts: Verdicts, rows: Ints | None = None) -> bytes:
    """JSON Lines for these rows of a batch, by default the flagged ones."""
    rows = verdicts.flagged if rows is None else rows
    if not len(rows):
        return b""
    lines = BytesIO()
    for run in _runs_of_one_time_type(batch, rows):
        _frame(batch, verdicts, run).write_ndjson(lines)
    return lines.getvalue()


def reject_json(reject: Reject, origin: Partition | None = None) -> bytes:
    place = {"row": reject.position} if origin is None else {**origin._asdict(), "offset": reject.position}
    raw: dict[str, Any]
    try:
        raw = {"raw": reject.raw.decode()}
    except UnicodeDecodeError:
        raw = {"raw_base64": reject.raw}
    return msgspec.json.encode({**place, "reason": reject.reason.encode(errors="replace").decode(), **raw})


def _runs_of_one_time_type(batch: Batch, rows: Ints) -> list[Ints]:
    """An epoch is written as text and any other time as a number, and a column holds one type."""
    if batch.times is None:
        return [rows]
    known = np.flatnonzero(~np.isnan(batch.times[rows]))
    is_epoch = np.abs(batch.times[rows[known]]) >= LEAST_EPOCH
    return np.split(rows, known[1:][np.diff(is_epoch)])


def _frame(batch: Batch, verdicts: Verdicts, rows: Ints) -> pl.DataFrame:
    positions = pl.Series(batch.positions[rows])
    place: dict[str, Any]
    if batch.origin is None:
        prefix, place = "row-", {"row": positions}
    else:
        prefix, place = "{}:{}:".format(*batch.origin), {**batch.origin._asdict(), "offset": positions}
    chosen = verdicts.take(rows)
    return pl.DataFrame(
        {
            "id": prefix + positions.cast(pl.String),
            **place,
            "key": None if batch.keys is None else batch.keys.gather(rows),
            "time": None if batch.times is None else format_times(batch.times[rows]),
            **{name: getattr(chosen, name) for name in _MEASURES},
            "causes": _causes(chosen),
        }
    )


def _causes(verdicts: Verdicts) -> pl.Series:
    """For each row a list of its leading causes, which is empty unless the row is flagged."""
    lists = pl.Series([[]], dtype=pl.List(_CAUSE))
    if len(verdicts.flagged):
        shares = np.nan_to_num(verdicts.share, nan=-np.inf)
        leading = np.argsort(-shares, axis=1, kind="stable")[:, :MOST_CAUSES]
        columns = {"feature": pl.Series(map(str, verdicts.features)).gather(leading.ravel())}
        for name in ("observed", "expected", "share"):
            columns[name] = pl.Series(np.take_along_axis(getattr(verdicts, name), leading, axis=1).ravel())
        counts = np.maximum((shares >= LEAST_SHARE).sum(axis=1), 1)
        table = pl.DataFrame(columns).to_struct().reshape(leading.shape)
        lists = pl.concat([lists, table.arr.to_list().list.head(pl.lit(counts))])
    choice = np.zeros(len(verdicts), np.int64)
    choice[verdicts.flagged] = np.arange(1, len(lists))
    return lists.gather(choice)
