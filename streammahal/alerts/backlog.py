"""Tells a backlog of old records from a live stream, by the records' own times, and sums up its incidents."""

import math
import time
from hashlib import blake2b

import msgspec
import numpy as np

from streammahal.alerts.incident import Incident, seconds_of
from streammahal.arrays import Floats
from streammahal.records.times import LEAST_EPOCH

WATCH_SECONDS = 10.0
_NEWEST_ROWS = 101
_WORST = ". The worst: "


class Backlog:
    def __init__(self, max_age: float) -> None:
        self.max_age = max_age
        self._stream_time = self._marked_stream_time = math.nan
        self._arrived_at = self._marked_at = time.monotonic()
        self._keeps_pace = False

    def observe(self, times: Floats | None) -> None:
        known = np.empty(0) if times is None else times[np.isfinite(times)]
        if not len(known):
            return
        # The median, since one device's clock may be anything.
        self._stream_time = float(np.median(known[-_NEWEST_ROWS:]))
        self._arrived_at = time.monotonic()
        elapsed = self._arrived_at - self._marked_at
        if elapsed >= WATCH_SECONDS or math.isnan(self._marked_stream_time):
            self._keeps_pace = abs(self._stream_time - self._marked_stream_time - elapsed) < elapsed / 4
            self._marked_at, self._marked_stream_time = self._arrived_at, self._stream_time

    def is_old(self, seconds: float) -> bool:
        """A stream that keeps pace with our clock is live, though it may be in another time zone."""
        return not self._keeps_pace and LEAST_EPOCH <= seconds < time.time() - self.max_age

    @property
    def is_over(self) -> bool:
        is_recent = not (math.isnan(self._stream_time) or self.is_old(self._stream_time))
        return is_recent or time.monotonic() - self._arrived_at >= WATCH_SECONDS


def summed_up(summary: Incident | None, ended: Incident) -> Incident:
    """Add an incident to the summary of those too old to send. The summary has the worst one's figures."""
    if summary is None:
        summary_id = blake2b(f"summary {ended.id}".encode(), digest_size=8).hexdigest()
        summary = msgspec.structs.replace(ended, id=summary_id, count=0, message=_WORST + ended.message)
    worst, words = summary, summary.message.partition(_WORST)[2]
    if (ended.rarity, ended.peak) > (summary.rarity, summary.peak):
        worst, words = ended, ended.message
    count = summary.count + 1
    moments = {summary.start_time, summary.end_time, ended.start_time, ended.end_time}
    dates = sorted((each for each in moments if isinstance(each, str)), key=seconds_of)
    span = f", between {dates[0]} and {dates[-1]}" if dates else ""
    told = "1 incident" if count == 1 else f"{count:,} incidents"
    return msgspec.structs.replace(
        worst,
        id=summary.id,
        key=None,
        status="summary",
        severity="warning",
        first_severity="warning",
        reason="backlog",
        message=f"{told} began and ended in old records{span}{_WORST}{words}",
        ended_by=None,
        count=count,
        start=min(summary.start, ended.start),
        end=max(summary.end, ended.end),
        start_time=dates[0] if dates else None,
        end_time=dates[-1] if dates else None,
    )
