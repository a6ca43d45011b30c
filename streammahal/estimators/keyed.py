"""One model a key."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from streammahal.arrays import Ints
from streammahal.core import summary
from streammahal.core.kernel import LEARN, SCORE
from streammahal.errors import InputError, SettingsError
from streammahal.estimators import saving
from streammahal.estimators.detector import Detector
from streammahal.estimators.keys import Roster, distinct
from streammahal.estimators.models import Models
from streammahal.estimators.rules import check, check_names
from streammahal.estimators.tables import Name, Names, Record, as_table
from streammahal.estimators.verdicts import Verdict, Verdicts
from streammahal.storage import State

log = logging.getLogger(__name__)
ROWS_TO_JUDGE_KEYS = 1000
UNIQUE_KEYS = (
    "No key came twice in %s records. If the key is unique to each record, no model will ever warm up: "
    "choose a key that repeats, such as a device or a host."
)


class KeyedDetector(saving.Saveable):
    """A model for each key, such as a device or a host, from one interleaved stream.

    Parameters
    ----------
    detector
        Each new key starts as a copy of this one. Train it first to give keys a baseline in place of a
        warm-up.
    max_keys
        With more keys than this, a new one replaces a key that was seen only once or has long been idle.

    Examples
    --------
    >>> fleet = KeyedDetector(Detector(), max_keys=1000)
    >>> verdicts = fleet.process([[20.1, 3.0], [75.2, 9.1], [20.3, 3.1]], keys=["a", "b", "a"])
    >>> fleet.keys, fleet["a"].rows
    (['a', 'b'], 2)
    """

    KIND = "KeyedDetector"

    def __init__(self, detector: Detector | None = None, max_keys: int = 100_000) -> None:
        check({"max_keys": max_keys})
        # Model 0 is the one that new keys copy.
        self._models = (detector or Detector())._models.copy()
        self._roster = Roster(int(max_keys))
        self._judged_keys = False

    def process(
        self, X: Any, keys: Any, learn: bool = True, *, features: Sequence[Name] | None = None
    ) -> Verdicts:
        """Score, then learn, each row of an array or a dataframe with the model of its key.

        With `learn=False` nothing changes, and an unknown key is scored by the starting detector.
        """
        values, names = as_table(X, features)
        if isinstance(keys, str | bytes) or len(keys) != len(values):
            raise InputError(f"keys must have one key for each of the {len(values):,} rows.")
        models = self._models
        with models.lock:
            found = distinct(keys)
            columns = models.columns(values, names, learn=learn)
            slots, evicted = self._slots(*found, learn=learn)
            records, causes = models.bank.run(values, columns, slots, LEARN if learn else SCORE)
            return Verdicts(records, causes, models.lanes, models.bank.alpha, slots, evicted)

    def process_one(self, x: Record, key: Hashable, *, learn: bool = True) -> Verdict:
        """Score a record with the model of its key, then learn it."""
        models = self._models
        with models.lock:
            models.take(x, learn=learn)
            models.run_one(LEARN if learn else SCORE, self._slots(*distinct([key]), learn=learn)[0])
            return models.verdict()

    def __len__(self) -> int:
        return len(self._roster.keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._roster.slot

    def __getitem__(self, key: Hashable) -> Detector:
        """A copy of a key's model."""
        return Detector._holding(self._models.copy([self._roster.slot[key] + 1]))

    def __repr__(self) -> str:
        return f"<KeyedDetector: {len(self):,} keys, {self.warm_count:,} warm, {self.evictions:,} evicted>"

    @property
    def keys(self) -> list[Any]:
        """The keys that have a model. Do not change this list."""
        return self._roster.keys

    @property
    def features(self) -> Names:
        return self._models.features

    @property
    def rows(self) -> int:
        return self._roster.rows

    @property
    def rows_by_key(self) -> Ints:
        """Rows that each of `keys` has learned."""
        rows: Ints = self._models.bank.fields["rows"][1:].astype(np.int64)
        return rows

    @property
    def evictions(self) -> int:
        return self._roster.evictions

    @property
    def max_keys(self) -> int:
        return self._roster.max_keys

    @property
    def warm_count(self) -> int:
        return int(self._models.bank.fields["warm"][1:].sum())

    @property
    def settings(self) -> dict[str, Any]:
        return self._models.settings | {"max_keys": self.max_keys}

    def warmup_progress(self, key: Hashable) -> float:
        """From 0 to 1."""
        return float(summary.warmup_progress(self._models.bank.arrays([self._roster.slot[key] + 1]))[0])

    def with_settings(self, **changes: Any) -> Self:
        """A copy that keeps what was learned and carries on under changed settings."""
        check_names(changes, self.settings)
        check(changes)
        settings = self.settings | changes
        max_keys = settings.pop("max_keys")
        if max_keys < len(self):
            raise SettingsError(f"max_keys is {max_keys:,}, but {len(self):,} keys have a model already.")
        roster = Roster(max_keys, self.keys, self._roster.last_seen)
        return self._holding(self._models.copy(settings=settings), roster, self.rows, self.evictions)

    def merge(self, other: "KeyedDetector") -> Self:
        """A new detector with the keys of both. A key that both have gets the moments of both."""
        keys = list(dict.fromkeys(self.keys + other.keys))
        last_seen = np.r_[
            self._roster.last_seen, other._roster.last_seen[[key not in self for key in other.keys]]
        ]
        roster, models = Roster(max(self.max_keys, len(keys)), keys, last_seen), self._models.copy()
        models.bank.resize(len(keys) + 1, len(models.lanes))
        models.merge(other._models, roster.look_up(other.keys)[0] + 1, slice(1, None))
        return self._holding(models, roster, self.rows + other.rows, self.evictions + other.evictions)

    def subset(self, keys: Iterable[Hashable]) -> Self:
        """A new detector with these keys alone."""
        keys = list(dict.fromkeys(keys))
        slots = np.array([self._roster.slot[key] for key in keys], np.int64)
        roster = Roster(self.max_keys, keys, self._roster.last_seen[slots])
        return self._holding(self._models.copy(np.r_[0, slots + 1]), roster, self.rows, self.evictions)

    def state(self) -> State:
        state = saving.store(self.KIND, self._models)
        state.meta["keys"] = saving.to_json(tuple(self.keys))
        state.meta |= {"max_keys": self.max_keys, "rows": self.rows, "evictions": self.evictions}
        state.arrays["keys.last_seen"] = self._roster.last_seen
        return state

    @classmethod
    def _restore(cls, state: State) -> Self:
        meta, models, last_seen = state.meta, saving.restore(state), state.arrays["keys.last_seen"]
        check({"max_keys": meta["max_keys"]})
        roster = Roster(int(meta["max_keys"]), saving.from_json(meta["keys"]), last_seen)
        if (
            not len(roster.slot)
            == len(roster.keys)
            == len(last_seen)
            == models.bank.count - 1
            <= roster.max_keys
        ):
            raise ValueError("its keys do not fit its models")
        return cls._holding(models, roster, int(meta["rows"]), int(meta["evictions"]))

    @classmethod
    def _holding(cls, models: Models, roster: Roster, rows: int, evictions: int) -> Self:
        fleet = cls()
        fleet._models, fleet._roster = models, roster
        roster.rows, roster.evictions = rows, evictions
        return fleet

    def _slots(
        self, codes: Ints, keys: list[Hashable], *, learn: bool
    ) -> tuple[Ints, list[tuple[int, Hashable]]]:
        """The kernel's model number for each row, and the evictions that made room."""
        models, roster = self._models, self._roster
        known, count = roster.look_up(keys)
        if not learn:
            return known[codes] + 1, []
        if count > len(roster.keys):
            models.bank.resize(count + 1, len(models.lanes), most=roster.max_keys + 1)
        slots, evicted = roster.admit(codes, keys, known)
        if evicted and len(evicted) == self.evictions:
            log.warning(
                "More than max_keys = %s keys: one-off and idle keys lose their models.", self.max_keys
            )
        if not self._judged_keys and (evicted or self.rows > ROWS_TO_JUDGE_KEYS):
            self._judged_keys = True
            if len(self) + self.evictions == self.rows and not models.bank.fields["warm"][0]:
                log.warning(UNIQUE_KEYS, f"{self.rows:,}")
        return slots, evicted
