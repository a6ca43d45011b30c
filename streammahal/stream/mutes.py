"""Which records a list of mutes covers."""

import logging
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import numpy as np
import polars as pl

from streammahal.arrays import Bools, Floats
from streammahal.estimators.times import offsets_in
from streammahal.records.batch import Batch
from streammahal.records.times import LEAST_EPOCH
from streammahal.stream.schedule import DAY_MINUTES, WEEK_MINUTES, weekly_spans
from streammahal.stream.settings import Mute

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday

log = logging.getLogger(__name__)


def log_mutes(mutes: Iterable[Mute]) -> None:
    for mute in mutes:
        log.info("Muted: %s.", mute)


def muted_rows(mutes: Iterable[Mute], batch: Batch, clock: float, timezone: str | None) -> Bools | None:
    """A bool for each row, or None if no row is muted. A row without a date has the time `clock`."""
    times = dated(np.full(len(batch), np.nan) if batch.times is None else batch.times, clock)
    muted = np.zeros(len(batch), np.bool_)
    for mute in mutes:
        is_due = is_in_force(mute, times, timezone, batch.utc_offsets)
        if is_due.any():
            muted |= is_due & _matches(mute, batch.keys)
    return muted if muted.any() else None


def is_muted(mutes: Iterable[Mute], key: str | None, time: float, timezone: str | None) -> bool:
    """For a key that has no row, such as a silent one."""
    times = np.array([time])
    return any(mute.fits(key) and is_in_force(mute, times, timezone)[0] for mute in mutes)


def status(mute: Mute, time: float, timezone: str | None) -> Literal["active", "scheduled", "over"]:
    if time >= mute.span(timezone)[1]:
        return "over"
    return "active" if is_in_force(mute, np.array([time]), timezone)[0] else "scheduled"


def dated(times: Floats, clock: float) -> Floats:
    return np.where(np.abs(times) >= LEAST_EPOCH, times, clock)


def is_in_force(mute: Mute, times: Floats, timezone: str | None, utc_offsets: Floats | None = None) -> Bools:
    start, end = mute.span(timezone)
    holds = np.ones(len(times), np.bool_)
    if mute.start:
        holds &= times >= start
    if mute.until:
        holds &= times < end
    if mute.weekly and holds.any():
        local = times + _offsets(times, mute.timezone or timezone, utc_offsets)
        minutes = np.nan_to_num(local // 60).astype(np.int64) + _EPOCH_WEEKDAY * DAY_MINUTES
        holds &= _week(mute.weekly)[minutes % WEEK_MINUTES] & ~np.isnan(local)
    return holds


def _offsets(times: Floats, timezone: str | None, utc_offsets: Floats | None) -> Floats:
    """Seconds east of UTC: by the zone, or else as the times were written."""
    if not timezone:
        return np.zeros(len(times)) if utc_offsets is None else np.nan_to_num(utc_offsets)
    return offsets_in(timezone, times)


@lru_cache(maxsize=256)
def _week(weekly: str) -> Bools:
    """A bool for each minute from Monday 00:00."""
    week = np.zeros(WEEK_MINUTES, np.bool_)
    for span in weekly_spans(weekly):
        week.put(span, True, mode="wrap")
    return week


def _matches(mute: Mute, keys: pl.Series | None) -> Bools | bool:
    if keys is None or mute.keys == "*":
        return mute.keys == "*"
    return keys.is_in(list(filter(mute.fits, keys.unique().to_list()))).to_numpy()
