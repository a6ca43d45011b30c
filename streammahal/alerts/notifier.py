"""A command's receivers, and the outboxes that feed them."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Self

from streammahal.alerts.courier import POLL_SECONDS, Courier
from streammahal.alerts.incident import Incident
from streammahal.alerts.outbox import Outbox
from streammahal.alerts.receivers import receivers
from streammahal.alerts.settings import NotifySettings

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10.0


class Notifier:
    """Delivers in the background for as long as its `with` block lasts."""

    def __init__(self, settings: NotifySettings) -> None:
        self._max_age = settings.notify_max_age
        self._outboxes: list[Outbox] = []
        self._couriers = [Courier(receiver, self._open_outboxes) for receiver in receivers(settings)]
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        for courier in self._couriers:
            # A daemon, so that a receiver that hangs cannot keep the process alive.
            threading.Thread(target=courier.run, args=(self._stop,), name="courier", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def outbox(self, still_open: Iterable[Incident], stored: Mapping[str, bytes]) -> Outbox:
        """The outbox of a stream, given its committed state: the open incidents and the stored letters."""
        outbox = Outbox(
            [courier.receiver.name for courier in self._couriers], self._max_age, still_open, stored
        )
        self._outboxes = [*self._open_outboxes(), outbox]
        return outbox

    @property
    def failures(self) -> int:
        return sum(courier.failures for courier in self._couriers)

    @property
    def pending(self) -> int:
        return sum(courier.pending for courier in self._couriers)

    def drain(self) -> int:
        """Wait for as long as deliveries make progress, and return the number that are left."""
        started = time.monotonic()
        for courier in self._couriers:
            courier.hurry()
        for courier in self._couriers:
            while (
                courier.has_work and time.monotonic() < max(started, courier.delivered_at) + PATIENCE_SECONDS
            ):
                time.sleep(POLL_SECONDS / 5)
            if left := courier.pending:
                log.warning(
                    "%s has not taken %d notifications: %s.", courier.receiver.name, left, courier.last_error
                )
        return self.pending

    def _open_outboxes(self) -> list[Outbox]:
        return [outbox for outbox in self._outboxes if not outbox.is_closed]
