"""One stream's undelivered notifications. They are stored in the same commit as its state."""

import logging
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, takewhile

import msgspec

from streammahal.alerts.backlog import Backlog, summed_up
from streammahal.alerts.events import Incidents
from streammahal.alerts.incident import Incident
from streammahal.alerts.messages import is_group
from streammahal.alerts.on_call import Page, Pages
from streammahal.alerts.rate_limit import TokenBucket
from streammahal.arrays import Floats
from streammahal.storage import State, refusing_damage

log = logging.getLogger(__name__)

MAX_PENDING = 100_000
_SUMMARY = "summary"
_PAGE = "page-"
_UNPAGED = "an on-call service"
"""The queue of incidents that have not been given to a page yet."""


class _Notification(msgspec.Struct):
    incident: Incident
    owed_to: list[str]
    """Empty while the notification is held back."""


class Outbox:
    """A stream's loop calls `add` and `tick`, stores the changes, and then calls `release`.

    Each receiver's thread takes the released notifications, which stay until all have delivered them.
    An incident that opens in a backlog of old records is held back, and is sent only if it lasts into the
    present. The others go out as one summary when the backlog is over.
    """

    def __init__(
        self,
        receivers: Sequence[str],
        max_age: float,
        still_open: Iterable[Incident],
        stored: Mapping[str, bytes],
        *,
        on_call: Sequence[str] = (),
        page_rate: TokenBucket | None = None,
    ) -> None:
        """`receivers` get every incident. Those `on_call` get pages, which may stand for several."""
        self.is_closed = False
        self._receivers = [*receivers, _UNPAGED] if on_call else receivers
        self._on_call = on_call
        self._backlog = Backlog(max_age)
        self._lock = threading.Lock()
        self._incidents: dict[int, Incident] = {}
        self._queues: defaultdict[str, OrderedDict[int, None]] = defaultdict(OrderedDict)
        self._held: dict[str, list[int]] = {}  # by incident, and under _SUMMARY
        self._changed: set[int] = set()
        self._omitted: Counter[str] = Counter()
        self._unreleased: list[Incident] = []
        self._firing = {each.id: each for each in still_open} if self._receivers else {}
        notifications, pages = _decode(stored)
        self._restore(notifications)
        self._pages = Pages(pages, page_rate or TokenBucket())
        if on_call:
            self._pages.forget_all_but(self._firing.keys() | {each.id for each in self._unpaged()})
        self._released = self._next_number = max(self._incidents, default=-1) + 1

    def add(self, incidents: Incidents, times: Floats | None) -> None:
        """Take the incidents of a batch, and the times of its records."""
        if not self._receivers:
            return
        self._backlog.observe(times)
        for incident, end_time in zip(incidents, incidents.end_times.tolist(), strict=True):
            with self._lock:
                self._post_or_hold(incident, is_old=self._backlog.is_old(end_time))

    def tick(self, *, last: bool = False) -> None:
        """Post what was held back, once the stream has caught up or ended, and give incidents to pages."""
        with self._lock:
            if self._held and (last or self._backlog.is_over):
                for name in list(self._held):
                    self._post(*self._take_held(name))
            if self._on_call and (self._pages.can_take(unpaged := self._unpaged()) or last):
                for number in list(self._queues[_UNPAGED]):
                    self._settle(_UNPAGED, number)
                for page in self._pages.take(unpaged):
                    self._enqueue(page, self._on_call)

    def release(self) -> None:
        """All that was added is committed, and may be sent."""
        with self._lock:
            self._released = self._next_number
            for incident in self._unreleased:
                if incident.is_open:
                    self._firing[incident.id] = incident
                else:
                    self._firing.pop(incident.id, None)
            self._unreleased.clear()

    def close(self) -> None:
        """Send no more: the stream's next owner takes over from what was stored."""
        self.is_closed = True

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._pages.changed)

    def changes(self) -> dict[str, bytes | None]:
        """The records to store, or to delete (None), since the last call."""
        with self._lock:
            changes = self._records(sorted(self._changed), sorted(self._pages.changed))
            self._changed, self._pages.changed = set(), set()
            return changes

    def store_in(self, state: State) -> None:
        """Put the whole outbox in a model file."""
        with self._lock:
            self._changed, self._pages.changed = set(), set()
            records = self._records(self._incidents, self._pages.by_id)
            state.meta["outbox"] = {name: record.decode() for name, record in records.items() if record}

    @staticmethod
    def stored_in(state: State) -> dict[str, bytes]:
        with refusing_damage("The stored outbox"):
            return {name: record.encode() for name, record in state.meta.get("outbox", {}).items()}

    @staticmethod
    def incidents_in(stored: Mapping[str, bytes]) -> list[Incident]:
        """The incidents of stored notifications, oldest first."""
        notifications, _ = _decode(stored)
        return [each.incident for each in notifications.values() if not is_group(each.incident)]

    def waiting(self, receiver: str, limit: int | None) -> dict[int, Incident]:
        """The oldest released notifications, by number."""
        with self._lock:
            released = takewhile(lambda number: number < self._released, self._queues[receiver])
            return {number: self._incidents[number] for number in islice(released, limit)}

    def pending(self, receiver: str) -> int:
        with self._lock:
            return len(self._queues[receiver])

    def omitted(self, receiver: str) -> int:
        """Notifications that a full outbox dropped, of which the receiver has not heard."""
        return self._omitted[receiver]

    def firing(self) -> list[Incident]:
        with self._lock:
            return list(self._firing.values())

    def acknowledge(self, receiver: str, numbers: Iterable[int], omitted: int) -> None:
        with self._lock:
            self._omitted[receiver] -= omitted
            for number in numbers:
                self._settle(receiver, number)

    def _post_or_hold(self, incident: Incident, *, is_old: bool) -> None:
        is_held = incident.id in self._held
        if not is_old or not (is_held or incident.status == "open"):
            self._post(*self._take_held(incident.id), incident)
        elif incident.is_open:
            self._hold(incident.id, incident)
        else:
            self._take_held(incident.id)
            summary = next(iter(self._take_held(_SUMMARY)), None)
            if summary is None:
                log.info(
                    "Incidents that ended over %g seconds ago go out as one summary; see --notify-max-age.",
                    self._backlog.max_age,
                )
            self._hold(_SUMMARY, summed_up(summary, incident))

    def _number(self, incident: Incident) -> int:
        number = self._next_number
        self._next_number += 1
        self._incidents[number] = incident
        self._changed.add(number)
        return number

    def _hold(self, name: str, incident: Incident) -> None:
        self._held.setdefault(name, []).append(self._number(incident))

    def _take_held(self, name: str) -> list[Incident]:
        numbers = self._held.pop(name, [])
        self._changed.update(numbers)
        return [self._incidents.pop(number) for number in numbers]

    def _post(self, *incidents: Incident) -> None:
        self._unreleased += incidents
        for incident in incidents:
            self._enqueue(incident, self._receivers)
            for receiver in self._receivers:
                if receiver != _UNPAGED and len(self._queues[receiver]) > MAX_PENDING:
                    self._drop_oldest(receiver)

    def _enqueue(self, incident: Incident, receivers: Sequence[str]) -> None:
        number = self._number(incident)
        for receiver in receivers:
            self._queues[receiver][number] = None

    def _unpaged(self) -> list[Incident]:
        return [self._incidents[number] for number in self._queues.get(_UNPAGED, ())]

    def _drop_oldest(self, receiver: str) -> None:
        if not self._omitted[receiver]:
            log.warning(
                "%s is %d incidents behind. It will get only a count of older ones.", receiver, MAX_PENDING
            )
        self._settle(receiver, next(iter(self._queues[receiver])))
        self._omitted[receiver] += 1

    def _settle(self, receiver: str, number: int) -> None:
        self._queues[receiver].pop(number, None)
        self._changed.add(number)
        if not self._owed_to(number):
            self._incidents.pop(number, None)

    def _owed_to(self, number: int) -> list[str]:
        return [receiver for receiver, queue in self._queues.items() if number in queue]

    def _records(self, numbers: Iterable[int], page_ids: Iterable[str]) -> dict[str, bytes | None]:
        records: dict[str, _Notification | Page | None] = {
            _PAGE + name: self._pages.by_id.get(name) for name in page_ids
        }
        for number in numbers:
            incident = self._incidents.get(number)
            records[str(number)] = (
                None if incident is None else _Notification(incident, self._owed_to(number))
            )
        return {
            name: None if record is None else msgspec.json.encode(record) for name, record in records.items()
        }

    def _restore(self, notifications: Mapping[int, _Notification]) -> None:
        for number, stored in notifications.items():
            for receiver in stored.owed_to:
                self._queues[receiver][number] = None
            name = _SUMMARY if stored.incident.status == "summary" else stored.incident.id
            is_held = not stored.owed_to and (name == _SUMMARY or name in self._firing)
            if is_held:
                self._held.setdefault(name, []).append(number)
            if stored.owed_to or is_held:
                self._incidents[number] = stored.incident
            else:
                self._changed.add(number)
        for name in self._held:
            self._firing.pop(name, None)
        for receiver in self._queues.keys() - {*self._receivers, *self._on_call}:
            count = len(self._queues[receiver])
            log.warning(
                "%d notifications wait for %s, which is not among this run's settings.", count, receiver
            )


def _decode(stored: Mapping[str, bytes]) -> tuple[dict[int, _Notification], dict[str, Page]]:
    """The notifications in their order, and the open pages."""
    notifications, pages = {}, {}
    with refusing_damage("The stored outbox"):
        for name, record in stored.items():
            if name.startswith(_PAGE):
                pages[name.removeprefix(_PAGE)] = msgspec.json.decode(record, type=Page)
            else:
                notifications[int(name)] = msgspec.json.decode(record, type=_Notification)
    return dict(sorted(notifications.items())), pages
