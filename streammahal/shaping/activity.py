"""Which keys are active, and so get a row even for a window in which they had no records."""

from bisect import bisect_right

import numpy as np
import polars as pl

from streammahal.arrays import Bools, Ints
from streammahal.compiling.jit import in_place
from streammahal.shaping.clock import FOREVER

MOST_EMPTY = 1440
EMPTY_FOR_EACH = 10
"""A key stays active through this many empty windows for each that had records, up to MOST_EMPTY."""
_MEMORY_WITHOUT_WINDOWS = 90 * 86_400 * 10**6  # in microseconds

SCHEMA = pl.Schema(
    {
        "window": pl.Int64,  # the key's last with records
        "key": pl.String,
        "position": pl.Int64,  # these two are of its last record
        "utc_offset": pl.Float64,
        "since": pl.Int64,  # the window in which it became active
        "filled": pl.Int64,  # its windows with records since then
    }
)


def close(
    active: pl.DataFrame, filled: pl.DataFrame, first: int, stop: int, most_rows: int, *, windowed: bool
) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Close the windows from `first` up to `stop`, or to an earlier one if that makes too many rows.

    `filled` has those with records. Gives the rows in order, each with its `index` in `filled` or else null;
    the keys that are still active; and where it stopped. If `stop` is FOREVER, keys end with their records.
    """
    rows = pl.concat([active, filled.with_row_index("index")], how="diagonal").sort("key", "window")
    windows = rows["window"].to_numpy(writable=True)
    since, count = (rows[name].fill_null(0).to_numpy(writable=True) for name in ("since", "filled"))
    starts_key, patience = rows["key"].is_first_distinct().to_numpy(writable=True), np.empty_like(windows)
    _follow_keys(starts_key, windows, since, count, patience, windowed)
    rows = rows.with_columns(since=since, filled=count)

    # Each row is followed by a run of empty windows, up to the key's next row or the end of its patience.
    goes_on = ~np.roll(starts_key, -1) & (np.roll(since, -1) == since)
    following, expires = np.where(goes_on, np.roll(windows, -1), FOREVER), windows + 1 + patience
    empty_from = np.maximum(windows + 1, first)
    empty_to = np.where(goes_on, following, first if stop == FOREVER else expires) if windowed else empty_from

    def empty_before(window: int) -> Ints:
        counts: Ints = np.maximum(np.minimum(empty_to, window) - empty_from, 0)
        return counts

    def rows_before(window: int) -> int:
        return int(empty_before(window).sum() + (filled["window"] < window).sum())

    if stop < FOREVER and rows_before(stop) > most_rows:
        stops = range(max(int(windows.min()), first) + 1, stop + 1)
        stop = stops[max(bisect_right(stops, most_rows, key=rows_before) - 1, 0)]

    counts = empty_before(stop)
    owners = np.repeat(np.arange(len(rows)), counts)
    empty_windows = empty_from[owners] + np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    empty = rows[owners].with_columns(window=empty_windows, index=pl.lit(None, pl.UInt32))
    closed = rows.filter(pl.col("index").is_not_null(), windows < stop)
    still_active = rows.filter((windows < stop) & (stop <= np.minimum(expires, following)))
    every = pl.concat([closed, empty]).sort("window", "index", "key", nulls_last=True)
    return every, still_active.drop("index"), stop


@in_place
def _follow_keys(
    starts_key: Bools, windows: Ints, since: Ints, filled: Ints, patience: Ints, windowed: bool
) -> None:
    """Fill in `since` and `filled` of new rows, whose `filled` is 0, and the empty windows each may have."""
    for row in range(len(windows)):
        if not filled[row]:
            is_active = not starts_key[row] and windows[row] - windows[row - 1] - 1 <= patience[row - 1]
            since[row], filled[row] = (
                (since[row - 1], filled[row - 1] + 1) if is_active else (windows[row], 1)
            )
        patience[row] = min(EMPTY_FOR_EACH * filled[row], MOST_EMPTY) if windowed else _MEMORY_WITHOUT_WINDOWS
