"""The incidents of one stream that a page can show: all that are open, and the latest and strongest others.

They stay columns until they are shown, since a noisy stream ends thousands a second.
"""

from dataclasses import replace

import numpy as np

from streammahal.alerts.episodes import ENDINGS, EPISODE, OPEN
from streammahal.alerts.events import Incidents
from streammahal.arrays import Bools, Floats
from streammahal.records.batch import Partition

_SILENCE_STRENGTH = 10.0  # a silence has no distance, so it ranks with this peak


def strengths(incidents: Incidents) -> Floats:
    return np.where(incidents.are_silences, _SILENCE_STRENGTH, incidents.peaks)


def are_unresolved(incidents: Incidents) -> Bools:
    """Open, or cut off by the end of the input."""
    endings = incidents.episodes["ending"]
    return np.asarray((endings == OPEN) | (endings == ENDINGS.index("end_of_input")))


class IncidentLog:
    """`open` and `ended` are as of the last `refresh`, so no incident is in both."""

    def __init__(self, origin: Partition | None) -> None:
        self.open = self.ended = Incidents(np.zeros(0, EPISODE), np.zeros(0, object), (), origin)
        self.waiting = 0
        self._newly_ended: list[Incidents] = []

    def add(self, events: Incidents) -> None:
        if events.resolved:
            self._newly_ended.append(events[events.episodes["ending"] != OPEN])
            self.waiting += events.resolved

    def refresh(self, still_open: Incidents, most: int) -> None:
        """Of the ended ones, keep the `most` latest and the `most` strongest."""
        self.open = still_open
        if not self._newly_ended:
            return
        ended = _joined([self.ended, *self._newly_ended])
        is_kept = are_unresolved(ended)
        is_kept[-most:] = is_kept[np.argsort(-strengths(ended))[:most]] = True
        self.ended, self._newly_ended, self.waiting = ended[is_kept], [], 0


def _joined(parts: list[Incidents]) -> Incidents:
    """The parts may number their features differently."""
    features = tuple(dict.fromkeys(name for part in parts for name in part.features))
    episodes = np.concatenate([part.episodes for part in parts], dtype=EPISODE)
    first, place = 0, {name: index for index, name in enumerate(features)}
    for part in parts:
        numbers = np.array([*map(place.get, part.features), -1])
        episodes["feature"][first : first + len(part)] = numbers[part.episodes["feature"]]
        first += len(part)
    keys = np.concatenate([part.keys for part in parts])
    return replace(parts[0], episodes=episodes, keys=keys, features=features)
