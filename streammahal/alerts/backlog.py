"""Tells a backlog of old records from a live stream, by the records' own times."""

import math
import time

import numpy as np

from streammahal.arrays import Floats
from streammahal.records.times import LEAST_EPOCH

WATCH_SECONDS = 10.0
_NEWEST_ROWS = 101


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
