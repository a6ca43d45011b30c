"""When records arrive, by the wall clock, and so whether the stream is quieter than usual."""

import time
from collections import deque

LEAST_QUIET_SECONDS = 10.0
_USUAL_GAPS = 3


class Arrivals:
    def __init__(self) -> None:
        self.last = time.monotonic()
        self._gaps: deque[float] = deque([0.0], maxlen=64)

    def note(self) -> float | None:
        """Records have come. Gives the length of the pause that they end, if there was one."""
        pause, now = self.quiet(), time.monotonic()
        if now - self.last >= 1:  # the gaps within a burst say nothing of those between bursts
            self._gaps.append(now - self.last)
        self.last = now
        return pause

    def quiet(self) -> float | None:
        """Seconds since the last record, if that is unusually long."""
        waited = time.monotonic() - self.last
        if waited < LEAST_QUIET_SECONDS:
            return None
        gaps = sorted(self._gaps)
        return waited if waited > _USUAL_GAPS * gaps[(len(gaps) - 1) * 9 // 10] else None
