"""A tracker fed with verdicts that the test dictates."""

from types import SimpleNamespace

import numpy as np

from streammahal.alerts.settings import IncidentSettings
from streammahal.alerts.tracker import Tracker
from streammahal.storage import State
from tests.alerts.streams import batch

FEATURES = tuple("abcdefgh")
REASONS = "", "level", "jump", "shift", "stuck"
NEW_NORMAL = "new normal"


def flag(rarity=1e4, reason="level", **deviations):
    """A flagged row, whose features are off by these deviations."""
    values = np.zeros(len(FEATURES))
    for name, deviation in (deviations or {"a": 10}).items():
        values[FEATURES.index(name)] = deviation
    own_rarity = 1000 * (abs(values) / 7) ** 3  # about what a detector gives a feature with no habits
    return [
        SimpleNamespace(rarity=rarity, reason=REASONS.index(reason), values=values, own_rarity=own_rarity)
    ]


def calm(count=30):
    return [None] * count


class Scripted:
    def __init__(self, **settings):
        self.rules, self.tracker, self.slots, self.position = IncidentSettings(**settings), Tracker(), {}, 0

    def play(self, script=None, keys=None, times=None, **options):
        """The incidents of one batch. Without a script, no row is flagged."""
        script = calm(len(keys)) if script is None else script
        rows = [row for row, each in enumerate(script) if each not in (None, NEW_NORMAL)]
        values = np.reshape([script[row].values for row in rows], (-1, len(FEATURES)))
        distance_sq = (values**2).sum(axis=1)
        flagged = SimpleNamespace(
            rarity=np.array([script[row].rarity for row in rows], float),
            reason_codes=np.array([script[row].reason for row in rows], np.uint8),
            distance_sq=distance_sq,
            threshold_sq=np.full(len(rows), 20.0),
            observed=values,
            expected=0 * values,
            share=values**2 / distance_sq[:, None],
            own_distance_sq=values**2,
            own_rarity=np.reshape([script[row].own_rarity for row in rows], values.shape),
        )
        names = [None] * len(script) if keys is None else keys
        verdicts = SimpleNamespace(
            features=FEATURES,
            slots=np.array([self.slots.setdefault(key, len(self.slots)) for key in names], np.int64),
            flagged=np.array(rows, np.int64),
            take=lambda _: flagged,
            is_new_normal=np.array([each == NEW_NORMAL for each in script]),
            evicted=[],
        )
        times = None if times is None else np.array(times, float)
        records = batch(np.zeros((len(script), 0)), keys, times, self.position, features=())
        self.position += len(script)
        return list(self.tracker.step(records, verdicts, self.rules, **options))

    def restart(self):
        state = State()
        self.tracker.store_in(state)
        self.tracker = Tracker.stored_in(State.from_bytes(state.to_bytes()), list(self.slots))

    @property
    def still_open(self):
        return list(self.tracker.open_incidents(None))
