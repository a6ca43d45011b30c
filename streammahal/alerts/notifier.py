"""A command's receivers, and the outboxes that feed them."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

from streammahal.alerts.delivery import POLL_SECONDS, Delivery
from streammahal.alerts.incident import Incident
from streammahal.alerts.outbox import Outbox
from streammahal.alerts.rate_limit import TokenBucket
from streammahal.alerts.receivers import Alertmanager, Receiver, Webhook
from streammahal.alerts.settings import NotifySettings

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10.0


class Notifier:
    """Delivers in the background for as long as its `with` block lasts."""

    def __init__(self, settings: NotifySettings) -> None:
        self._max_age = settings.notify_max_age
        self._outboxes: list[Outbox] = []
        self._deliveries = [Delivery(receiver, self._open_outboxes) for receiver in receivers(settings)]
        self._page_rate = TokenBucket()
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        for delivery in self._deliveries:
            # A daemon, so that a receiver that hangs cannot keep the process alive.
            threading.Thread(target=delivery.run, args=(self._stop,), name="delivery", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def outbox(self, still_open: Iterable[Incident], stored: Mapping[str, bytes]) -> Outbox:
        """A stream's outbox, given its committed state: its open incidents and stored notifications."""
        chosen = [delivery.receiver for delivery in self._deliveries]
        outbox = Outbox(
            [each.name for each in chosen if not each.is_on_call],
            self._max_age,
            still_open,
            stored,
            on_call=[each.name for each in chosen if each.is_on_call],
            page_rate=self._page_rate,
        )
        self._outboxes = [*self._open_outboxes(), outbox]
        return outbox

    @property
    def failures(self) -> int:
        return sum(delivery.failures for delivery in self._deliveries)

    @property
    def pending(self) -> int:
        return sum(delivery.pending for delivery in self._deliveries)

    def drain(self) -> int:
        """Wait for as long as deliveries make progress, and return the number that are left."""
        started = time.monotonic()
        for delivery in self._deliveries:
            delivery.hurry()
        for delivery in self._deliveries:
            while (
                delivery.has_work
                and time.monotonic() < max(started, delivery.delivered_at) + PATIENCE_SECONDS
            ):
                time.sleep(POLL_SECONDS / 5)
            if left := delivery.pending:
                log.warning(
                    "%s has not taken %d notifications: %s.",
                    delivery.receiver.name,
                    left,
                    delivery.last_error,
                )
        return self.pending

    def _open_outboxes(self) -> list[Outbox]:
        return [outbox for outbox in self._outboxes if not outbox.is_closed]


def receivers(settings: NotifySettings) -> list[Receiver]:
    kinds: dict[str, Callable[[str, str, str | None], Receiver]] = {
        "webhook": Webhook,
        "alertmanager": Alertmanager,
    }
    if settings.notify:
        from streammahal.alerts.services import Service

        kinds["notify"] = Service
    return [
        kind(f"--{setting}" + (f" #{number}" if number > 1 else ""), address, settings.page_url)
        for setting, kind in kinds.items()
        for number, address in enumerate(_addresses(getattr(settings, setting)), 1)
    ]


def _addresses(pieces: Sequence[str]) -> list[str]:
    """Rejoin URLs that were split at a comma of their own, as list settings are."""
    return re.split(r"[,\s]+(?=[A-Za-z][\w+.-]*://)", ",".join(pieces).strip()) if pieces else []
