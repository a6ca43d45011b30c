"""A run with no broker behind it: its source, and what must follow the last record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streammahal.alerts.notifier import Notifier
from streammahal.errors import StreamMahalError
from streammahal.stream.local import LocalSource
from streammahal.stream.loop import Pipelines, Sink
from streammahal.web.probes import Probes


@dataclass
class LocalRun:
    title: str
    source: LocalSource
    pipelines: Pipelines
    notifier: Notifier
    sinks: Sequence[Sink]
    share_done: Callable[[], float]
    is_reversed: Callable[[], bool] = lambda: False
    """Whether the input had its newest record first, and its rows were counted from its end."""
    _undelivered: int = 0

    @property
    def probes(self) -> Probes:
        notifier = self.notifier
        return Probes(
            failed_deliveries=lambda: notifier.failures, pending_deliveries=lambda: notifier.pending
        )

    def finish(self) -> None:
        """Save for the last time, and deliver the last notifications."""
        self.source.store()
        self._undelivered = self.notifier.drain()
        self.source.store()

    def require_delivered(self) -> None:
        """Call it last, so that the output and the report are complete before it fails."""
        if self._undelivered and not self.source.is_saved:
            raise StreamMahalError(
                f"{self._undelivered:,} notifications were not delivered. "
                "`detect --model` keeps them for the next run."
            )
