"""How many messages people get. Past this rate, incidents go out together in one summary."""

import time

BURST = 10
SECONDS_APART = 10.0


class TokenBucket:
    """Allows BURST messages at once, and then one in each SECONDS_APART."""

    def __init__(self) -> None:
        self._tokens, self._counted_at = float(BURST), time.monotonic()

    @property
    def tokens(self) -> float:
        return min(BURST, self._tokens + (time.monotonic() - self._counted_at) / SECONDS_APART)

    def take(self, count: int) -> None:
        self._tokens, self._counted_at = max(self.tokens - count, 0), time.monotonic()
