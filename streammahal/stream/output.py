"""Verdicts and rejects as JSON. Verdicts are written by columns, so that flags in bulk stay cheap."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Bools, Floats, Ints
from streammahal.estimators.verdicts import REASONS, Verdicts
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
    "rarity",
)
_CAUSE = pl.Struct({"feature": pl.String} | dict.fromkeys(("observed", "expected", "share"), pl.Float64))
_REASONS = pl.Series([reason or None for reason in REASONS])


def verdict_lines(
    batch: Batch, verdicts: Verdicts, rows: Ints | None = None, muted: Bools | None = None
) -> bytes:
    """JSON Lines for these rows of a batch, by default the flagged ones."""
    rows = verdicts.flagged if rows is None else rows
    if not len(rows):
        return b""
    lines = BytesIO()
    for run in _runs_of_one_time_type(batch, rows):
        verdict_frame(batch, verdicts, run, muted, format_times).write_ndjson(lines)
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


def verdict_frame(
    batch: Batch, verdicts: Verdicts, rows: Ints, muted: Bools | None, as_time: Callable[[Floats], pl.Expr]
) -> pl.DataFrame:
    """One query, since each costs as much as writing a few hundred rows."""
    chosen, position = verdicts.take(rows), pl.lit(pl.Series(batch.positions[rows]))
    key = None if batch.keys is None else pl.lit(batch.keys).gather(pl.Series(rows))
    time = None if batch.times is None else as_time(batch.times[rows])
    place: dict[str, Any] = {"id": pl.format("row-{}", position), "row": position}
    if batch.origin:
        topic, partition = batch.origin
        place = {
            "id": pl.format(f"{topic}:{partition}:{{}}", position),
            "topic": pl.lit(topic),
            "partition": pl.lit(partition),
            "offset": position,
        }
        if batch.windows:  # rows are numbered anew after a reset, but no window comes twice
            place["id"] = pl.concat_str(
                pl.lit(f"{topic}:{partition}"), key, time, separator=":", ignore_nulls=True
            )
            place |= {"offset": pl.Series(batch.windows.last_positions[rows]), "row": position}
    columns: dict[str, Any] = {
        **place,
        "key": key,
        "time": time,
        **_span(batch, rows, as_time),
        **{name: pl.Series(getattr(chosen, name)) for name in _MEASURES},
        "reason": pl.lit(_REASONS).gather(pl.Series(chosen.reason_codes)),
        "is_left_out": pl.Series(chosen.slots < 0),
        "is_muted": pl.lit(False) if muted is None else pl.Series(muted[rows]),
        "causes": _causes(chosen),
    }
    return pl.DataFrame().select(**columns)


def _span(batch: Batch, rows: Ints, as_time: Callable[[Floats], pl.Expr]) -> dict[str, Any]:
    """The fields that only shaped rows have: the window's span, and its number of records."""
    if batch.windows is None or batch.times is None:
        return {}
    starts, seconds = batch.times[rows], batch.windows.seconds
    ends = {"window_start": as_time(starts), "window_end": as_time(starts + seconds)} if seconds else {}
    return ends | {"records": pl.Series(batch.windows.records[rows])}


def _causes(verdicts: Verdicts) -> pl.Expr:
    """For each row a list of its leading causes, which is empty unless the row is explained."""
    if not len(verdicts.explained):
        return pl.lit([], pl.List(_CAUSE))
    shares = np.nan_to_num(verdicts.share, nan=-np.inf)
    counts = np.where(
        verdicts.is_outlier[verdicts.explained],
        np.clip((shares >= LEAST_SHARE).sum(axis=1), 1, MOST_CAUSES),
        np.isfinite(shares).sum(axis=1),  # --explain lists all: the one of interest may have the least share
    )
    leading = np.argsort(-shares, axis=1, kind="stable")[:, : max(counts.max(), 1)]
    cells = np.arange(len(leading))[:, None], leading
    names = pl.lit(pl.Series("feature", list(map(str, verdicts.features))))
    numbers = (
        pl.Series(name, getattr(verdicts, name)[cells].ravel()) for name in ("observed", "expected", "share")
    )
    causes = pl.struct(names.gather(pl.Series(leading.ravel())), *numbers)
    lists = causes.reshape(leading.shape).arr.to_list().list.head(pl.lit(pl.Series(counts)))
    if len(leading) == len(verdicts):
        return lists
    choice = np.full(len(verdicts), len(leading))
    choice[verdicts.explained] = np.arange(len(leading))
    return lists.append(lists.head(1).list.head(0)).gather(pl.Series(choice))
