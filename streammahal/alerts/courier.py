"""Carries letters to one receiver, on a thread of its own, so that no receiver holds up anything else."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable

from streammahal.alerts.outbox import Outbox
from streammahal.alerts.receivers import Alertmanager, DeliveryError, Receiver

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
REMIND_SECONDS = 60.0
# A receiver gets up to BURST messages at once, then one in each PACE_SECONDS: a summary of what waits.
BURST = 10
PACE_SECONDS = 10.0
FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 60.0
LONGEST_RETRY_AFTER = 3600.0
_SLOW_SECONDS = 1.0


class Courier:
    def __init__(self, receiver: Receiver, outboxes: Callable[[], list[Outbox]]) -> None:
        self.receiver = receiver
        self.failures = 0
        self.last_error = "no answer yet"
        self.delivered_at = -math.inf
        self._is_hurried = False
        self._outboxes = outboxes
        self._max_incidents = receiver.max_incidents
        self._allowance, self._allowed_at = float(BURST), time.monotonic()
        self._is_slow = False
        self._reminded: list[Outbox] = []
        self._reminded_at = -math.inf
        self._backoff = 0.0
        self._retry_at = self._barred_until = -math.inf

    @property
    def pending(self) -> int:
        return sum(outbox.pending(self.receiver.name) for outbox in self._outboxes())

    @property
    def has_work(self) -> bool:
        return self._owes_reminder or any(
            outbox.waiting(self.receiver.name, 1) for outbox in self._outboxes()
        )

    def hurry(self) -> None:
        """The run is ending: wait for nothing but a Retry-After."""
        self._is_hurried = True
        self._backoff, self._retry_at = min(self._backoff, FIRST_RETRY_SECONDS), -math.inf

    def run(self, stop: threading.Event) -> None:
        has_sent = True
        while not stop.wait(0 if has_sent else POLL_SECONDS):
            has_sent = time.monotonic() >= max(self._retry_at, self._barred_until) and self._attempt()
        self.receiver.close()

    def _attempt(self) -> bool:
        try:
            self._remind()
            return self._deliver()
        except DeliveryError as error:
            self._back_off(error)
        except Exception as error:  # a fault in a library: its text may quote the address
            self._back_off(DeliveryError(type(error).__name__))
        return False

    @property
    def _owes_reminder(self) -> bool:
        is_due = time.monotonic() - self._reminded_at >= REMIND_SECONDS
        return isinstance(self.receiver, Alertmanager) and (is_due or self._outboxes() != self._reminded)

    def _remind(self) -> None:
        if isinstance(self.receiver, Alertmanager) and self._owes_reminder:
            outboxes = self._outboxes()
            firing = [incident for outbox in outboxes for incident in outbox.firing()]
            for first in range(0, len(firing), self._max_incidents):
                self.receiver.remind(firing[first : first + self._max_incidents])
                self._note_success()
            self._reminded, self._reminded_at = outboxes, time.monotonic()

    def _deliver(self) -> bool:
        """Send one message, if there is one and it is time."""
        started = time.monotonic()
        self._allowance = min(BURST, self._allowance + (started - self._allowed_at) / PACE_SECONDS)
        self._allowed_at = started
        pending = self.pending
        if self._allowance < 1 and pending < self._max_incidents and not self._is_hurried:
            return False
        name = self.receiver.name
        room = 1 if pending <= self._allowance and not self._is_slow else self._max_incidents
        taken = {}
        for outbox in sorted(self._outboxes(), key=lambda outbox: -outbox.pending(name)):
            taken[outbox] = outbox.waiting(name, room), outbox.omitted(name)
            room -= len(taken[outbox][0])
        incidents = [incident for letters, _ in taken.values() for incident in letters.values()]
        if not incidents:
            return False
        try:
            self.receiver.send(incidents, sum(omitted for _, omitted in taken.values()))
        except DeliveryError as error:
            if not error.is_too_large:
                raise
            self.failures += 1
            if len(incidents) > 1:
                self._max_incidents = len(incidents) // 2
                return True
            log.warning("%s refuses incident %s as too large. Going on without it.", name, incidents[0].id)
        for outbox, (letters, omitted) in taken.items():
            outbox.acknowledge(name, letters, omitted)
        self._allowance = max(self._allowance - 1, 0)
        self._is_slow = time.monotonic() - started > _SLOW_SECONDS
        self._note_success()
        return True

    def _note_success(self) -> None:
        if self._backoff:
            log.info("%s takes notifications again.", self.receiver.name)
        self._backoff, self.delivered_at = 0.0, time.monotonic()

    def _back_off(self, error: DeliveryError) -> None:
        if not self._backoff or str(error) != self.last_error:
            log.warning("Could not notify %s: %s. Will keep trying.", self.receiver.name, error)
        self.last_error = str(error)
        self._backoff = min(2 * self._backoff or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._backoff * random.uniform(0.8, 1)
        self._barred_until = time.monotonic() + min(error.retry_after, LONGEST_RETRY_AFTER)
        self.failures += 1
