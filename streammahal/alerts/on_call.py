"""Which page of an on-call service stands for which incidents.

A page stays open until it is closed by its id, so incidents cannot be summed up as they are sent, as they
are for chat. They are given to pages beforehand, and that is committed before a page goes out. Whoever
restores the stream then knows every page that may be open.
"""

import math
import time
from collections.abc import Mapping, Sequence, Set

import msgspec
from msgspec.structs import replace

from streammahal.alerts import rate_limit
from streammahal.alerts.incident import Incident
from streammahal.alerts.messages import group_of
from streammahal.alerts.rate_limit import TokenBucket


class Page(msgspec.Struct):
    shown: Incident
    """As last sent: one incident, or a group that stands for several."""
    still_open: set[str]
    """The ids of its incidents. It closes when none is left."""


class Pages:
    """The open pages of one stream."""

    def __init__(self, stored: Mapping[str, Page], bucket: TokenBucket) -> None:
        self.by_id = dict(stored)
        self.changed: set[str] = set()
        self._page_of = {each: page for page in self.by_id.values() for each in page.still_open}
        self._bucket = bucket
        self._grouped_at = -math.inf

    def forget_all_but(self, ids: Set[str]) -> None:
        """Keep only these incidents open. Others ended in a run without the service, so their pages close."""
        for page in self.by_id.values():
            page.still_open &= ids
        self._page_of = {each: page for each, page in self._page_of.items() if each in ids}

    def can_take(self, incidents: Sequence[Incident]) -> bool:
        """Whether the rate limit allows these now. In a flood, one shared page opens each SECONDS_APART."""
        is_due = time.monotonic() - self._grouped_at >= rate_limit.SECONDS_APART
        return is_due or len(_openings(incidents)) <= self._bucket.tokens

    def take(self, incidents: Sequence[Incident]) -> list[Incident]:
        """What to send for these incidents, in order."""
        openings, sent = _openings(incidents), []
        if len(openings) > self._bucket.tokens:
            self._grouped_at = time.monotonic()
        if len(openings) > max(self._bucket.tokens, 1):
            sent.append(self._open(group_of(openings), openings))
            incidents = [each for each in incidents if each.status != "open"]
        self._bucket.take(len(sent) or len(openings))
        for incident in incidents:
            sent += (
                [self._open(incident, [incident])] if incident.status == "open" else self._update(incident)
            )
        return sent + [self._close(page) for page in list(self.by_id.values()) if not page.still_open]

    def _open(self, shown: Incident, members: Sequence[Incident]) -> Incident:
        page = self.by_id[shown.id] = Page(shown, {each.id for each in members})
        self._page_of |= dict.fromkeys(page.still_open, page)
        self.changed.add(shown.id)
        return shown

    def _update(self, incident: Incident) -> list[Incident]:
        page = self._page_of.get(incident.id)
        if page is None:  # a backlog's summary, or an incident from before its pages were stored
            return [incident]
        self.changed.add(page.shown.id)
        if not incident.is_open:
            del self._page_of[incident.id]
            page.still_open.remove(incident.id)
        if page.shown.id == incident.id:
            page.shown = incident
            return [incident if incident.is_open else self._close(page)]
        if incident.status == "escalated" and page.shown.severity != "critical":
            page.shown = replace(
                page.shown, status="escalated", severity="critical", message=incident.message
            )
            return [page.shown]
        return []

    def _close(self, page: Page) -> Incident:
        del self.by_id[page.shown.id]
        self.changed.add(page.shown.id)
        return replace(page.shown, status="resolved")


def _openings(incidents: Sequence[Incident]) -> list[Incident]:
    return [each for each in incidents if each.status == "open"]
