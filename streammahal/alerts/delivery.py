"""Sends notifications to one receiver, on a thread of its own, so that no receiver holds up anything else."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from streammahal.alerts.incident import Incident
from streammahal.alerts.outbox import Outbox
from streammahal.alerts.rate_limit import TokenBucket
from streammahal.alerts.receivers import Alertmanager, DeliveryError, Receiver

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
RENEW_SECONDS = 60.0
FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 60.0
LONGEST_RETRY_AFTER = 3600.0


class _Waiting(NamedTuple):
    outbox: Outbox
    number: int
    incident: Incident


class Delivery:
    """No message blocks the queue. Incidents that failed go behind the others, in ever smaller messages."""

    def __init__(self, receiver: Receiver, outboxes: Callable[[], list[Outbox]]) -> None:
        self.receiver = receiver
        self.failures = 0
        self.last_error = "no answer yet"
        self.delivered_at = -math.inf
        self._outboxes = outboxes
        self._bucket = TokenBucket()
        self._is_hurried = False
        self._size, self._was_refused = receiver.max_incidents, False
        self._first_failed_at: dict[str, float] = {}  # by incident
        self._failed_at: dict[str, float] = {}
        self._backoff = 0.0
        self._retry_at = self._barred_until = -math.inf
        self._is_down = False
        self._renewed: list[Outbox] = []
        self._renew_at = -math.inf

    @property
    def pending(self) -> int:
        return sum(outbox.pending(self.receiver.name) for outbox in self._outboxes())

    @property
    def has_work(self) -> bool:
        return self._owes_renewal or any(outbox.waiting(self.receiver.name, 1) for outbox in self._outboxes())

    def hurry(self) -> None:
        """The run is ending: wait for nothing but a Retry-After."""
        self._is_hurried = True
        self._backoff, self._retry_at = min(self._backoff, FIRST_RETRY_SECONDS), -math.inf

    def run(self, stop: threading.Event) -> None:
        has_sent = True
        while not stop.wait(0 if has_sent else POLL_SECONDS):
            if not self._is_barred:
                self._renew()
            has_sent = not self._is_barred and self._send_next()
        self.receiver.close()

    @property
    def _is_barred(self) -> bool:
        """Whether the receiver's Retry-After is still running."""
        return time.monotonic() < self._barred_until

    @property
    def _owes_renewal(self) -> bool:
        is_due = time.monotonic() >= self._renew_at or self._outboxes() != self._renewed
        return is_due and isinstance(self.receiver, Alertmanager)

    def _renew(self) -> None:
        """Alertmanager forgets an open incident unless it is told again."""
        if not (isinstance(self.receiver, Alertmanager) and self._owes_renewal):
            return
        outboxes, size, pause = self._outboxes(), self.receiver.max_incidents, RENEW_SECONDS
        firing = [incident for outbox in outboxes for incident in outbox.firing()]
        for first in range(0, len(firing), size):
            if error := self._attempt(partial(self.receiver.renew, firing[first : first + size])):
                self._back_off(error)
                pause = self._backoff
                if not error.is_refusal:
                    break
        self._renewed, self._renew_at = outboxes, time.monotonic() + pause

    def _send_next(self) -> bool:
        """Send one message, if there is one and it is time. Returns whether to try the next at once."""
        message = self._next_message()
        if not message:
            return False
        name, incidents = self.receiver.name, [each.incident for each in message]
        omitted = {outbox: outbox.omitted(name) for outbox in {each.outbox for each in message}}
        error = self._attempt(partial(self.receiver.send, incidents, sum(omitted.values())))
        if error and len(message) == 1 and self._is_undeliverable(incidents[0], error):
            log.warning("%s refuses incident %s: %s. Going on without it.", name, incidents[0].id, error)
            message[0].outbox.acknowledge(name, [message[0].number], 0)
            return True
        if error:
            return self._postpone(incidents, error)
        for outbox, count in omitted.items():
            outbox.acknowledge(name, [each.number for each in message if each.outbox is outbox], count)
        for incident in incidents:
            self._first_failed_at.pop(incident.id, None)
            self._failed_at.pop(incident.id, None)
        self._bucket.take(1)
        # After an outage, full messages fit again. After a refusal, they grow back step by step.
        full = self.receiver.max_incidents
        self._size = min(2 * self._size, full) if self._was_refused else full
        return True

    def _is_undeliverable(self, incident: Incident, error: DeliveryError) -> bool:
        """Whether to skip an incident for good.

        A wrong API key can get a 400 too, so a refusal counts only once another message has passed.
        """
        others_pass = self.delivered_at > self._first_failed_at.get(incident.id, math.inf)
        # A refused escalation is skipped at once: its opening passed, and its resolution waits behind it.
        return error.status == 413 or (error.is_refusal and (others_pass or incident.status == "escalated"))

    def _postpone(self, incidents: list[Incident], error: DeliveryError) -> bool:
        """Move a failed message's incidents behind the others. Returns whether to send the next at once."""
        # When a new message fails right after another, the fault is the receiver's, and all must wait.
        if self._backoff and incidents[0].id not in self._failed_at:
            self._is_down = not error.is_refusal
        now = time.monotonic()
        for incident in incidents:
            self._first_failed_at.setdefault(incident.id, now)
            self._failed_at[incident.id] = now
        self._size, self._was_refused = max(len(incidents) // 2, 1), error.is_refusal
        if error.is_refusal and len(incidents) > 1:
            return True
        self._back_off(error)
        return False

    def _next_message(self) -> list[_Waiting]:
        """One incident while the rate limit allows. Past it, all that wait go in one summary, when due."""
        pending, tokens = self.pending, self._bucket.tokens
        if not pending:
            self._first_failed_at.clear()
            self._failed_at.clear()
            return []
        is_early = time.monotonic() < self._retry_at
        if (is_early and self._is_down) or (tokens < 1 and pending < self._size and not self._is_hurried):
            return []
        size = 1 if pending <= tokens else self._size
        if not self._failed_at:
            return list(islice(self._waiting(size), size))
        if is_early:
            new = (each for each in self._waiting(None) if each.incident.id not in self._failed_at)
            return list(islice(new, size))
        # The sort is stable, so the records of one incident stay in their order.
        failed_at = self._failed_at
        return sorted(self._waiting(None), key=lambda each: failed_at.get(each.incident.id, -math.inf))[:size]

    def _waiting(self, limit: int | None) -> Iterator[_Waiting]:
        name = self.receiver.name
        return chain.from_iterable(
            [_Waiting(outbox, *each) for each in outbox.waiting(name, limit).items()]
            for outbox in sorted(self._outboxes(), key=lambda outbox: -outbox.pending(name))
        )

    def _attempt(self, request: Callable[[], None]) -> DeliveryError | None:
        try:
            request()
        except Exception as error:
            self.failures += 1
            # A library's error text may quote the URL, which is secret.
            return error if isinstance(error, DeliveryError) else DeliveryError(type(error).__name__)
        if self._backoff:
            log.info("%s takes notifications again.", self.receiver.name)
        self._backoff, self._retry_at, self._is_down = 0.0, -math.inf, False
        self.delivered_at = time.monotonic()
        return None

    def _back_off(self, error: DeliveryError) -> None:
        if not self._backoff or str(error) != self.last_error:
            log.warning("Could not notify %s: %s. Will keep trying.", self.receiver.name, error)
        self.last_error = str(error)
        self._backoff = min(2 * self._backoff or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._backoff * random.uniform(0.8, 1)
        self._barred_until = time.monotonic() + min(error.retry_after, LONGEST_RETRY_AFTER)
