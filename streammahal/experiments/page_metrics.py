"""How well pages match labelled events. A page is the opening of an incident."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from streammahal.arrays import Bools, Floats, Ints

APART = 30
"""Runs of anomalous rows with fewer rows than this between them are one event."""
SLACK = 10
"""A page belongs to an event from this many rows before it to this many after."""


class PageCounts(NamedTuple):
    """Of one stream, or of several pooled."""

    rows: int
    events: int
    pages: int
    false_pages: int
    delays: tuple[int, ...]
    """For each event caught, the rows from its start to its first page."""
    missed_delay: int
    """Summed over the events missed: the rows from the start until a page would be too late."""

    @classmethod
    def pooled(cls, counts: Iterable["PageCounts"]) -> Self:
        rows, events, pages, false_pages, delays, missed_delays = zip(*counts, strict=True)
        all_delays = tuple(delay for some in delays for delay in some)
        return cls(sum(rows), sum(events), sum(pages), sum(false_pages), all_delays, sum(missed_delays))

    @property
    def caught(self) -> int:
        return len(self.delays)

    @property
    def missed(self) -> int:
        return self.events - self.caught

    @property
    def recall(self) -> float | None:
        return self.caught / self.events if self.events else None

    @property
    def f1(self) -> float | None:
        """A second page for one event counts against it."""
        return 2 * self.caught / (self.events + self.pages) if self.events else None

    @property
    def false_per_10k(self) -> float | None:
        return 10_000 * self.false_pages / self.rows if self.rows else None

    @property
    def delay(self) -> float | None:
        """The mean over all events, so that missing one never beats catching it late."""
        return (sum(self.delays) + self.missed_delay) / self.events if self.events else None


def count_pages(labels: Floats, pages: Ints, keys: Ints | None = None) -> PageCounts:
    """`pages` are rows. Distances are in rows of the same key, and a row labelled NaN has no false page."""
    places = np.arange(len(labels))
    if keys is not None:
        # The keys' rows end to end, too far apart for an event or a page to reach from one key to the next.
        order = np.argsort(keys, kind="stable")
        places[order] = places + keys[order] * APART
    is_anomalous = np.zeros(places.max(initial=0) + 1, bool)
    is_anomalous[places] = labels == 1
    events = find_events(is_anomalous)
    pages = pages[np.argsort(places[pages])]
    owners = owning_events(events, places[pages])
    caught, first = np.unique(owners[owners >= 0], return_index=True)
    delays = np.maximum(places[pages[owners >= 0][first]] - events[caught, 0], 0)
    false_pages = int(np.count_nonzero(labels[pages[owners < 0]] == 0))
    missed = np.delete(events, caught, axis=0)
    return PageCounts(
        rows=int(np.count_nonzero(~np.isnan(labels))),
        events=len(events),
        pages=int(np.count_nonzero(owners >= 0)) + false_pages,
        false_pages=false_pages,
        delays=tuple(delays.tolist()),
        missed_delay=int((missed[:, 1] + SLACK + 1 - missed[:, 0]).sum()),
    )


def find_events(is_anomalous: Bools) -> Ints:
    """The first and the last row of each event."""
    rows = np.flatnonzero(is_anomalous)
    is_break = np.diff(rows, prepend=-np.inf, append=np.inf) > APART
    return np.column_stack([rows[is_break[:-1]], rows[is_break[1:]]])


def owning_events(events: Ints, pages: Ints) -> Ints:
    """For each page, the index of the event that it belongs to, or -1."""
    nearest = np.searchsorted(events[:, 1] + SLACK, pages)
    return np.where(pages >= np.append(events[:, 0] - SLACK, np.inf)[nearest], nearest, -1)
