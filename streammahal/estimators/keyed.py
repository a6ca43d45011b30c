"""One model a key."""

import logging
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, Self, Unpack

import numpy as np
from river import base

from streammahal import defaults
from streammahal.arrays import Ints
from streammahal.core import summary
from streammahal.core.row import LEARN, SCORE
from streammahal.errors import InputError, SettingsError
from streammahal.estimators import saving
from streammahal.estimators.detector import Detector
from streammahal.estimators.keys import MOST_COUNTED, Assignment, KeyTable, distinct
from streammahal.estimators.named_models import NamedModels, Overrides
from streammahal.estimators.row_options import RowOptions, read_rows
from streammahal.estimators.rules import check, check_freeze, check_names, check_overrides
from streammahal.estimators.tables import Name, Names, Record, split_off
from streammahal.estimators.times import as_time
from streammahal.estimators.verdicts import Verdict, Verdicts
from streammahal.storage import State

log = logging.getLogger(__name__)
ROWS_TO_JUDGE_KEYS = 1000
IN_RECORD: Any = object()
"""The default for a call's key. None will not do, since it is the key of records that have none."""
LEFT_OUT = "max_keys = %s is reached. Keys left out, which have no model: %s. Raise it to watch them."
UNIQUE_KEYS = (
    "No key came twice in %s records. If the key is unique to each record, no model will ever warm up: "
    "choose a key that repeats, such as a device or a host."
)


class KeyedDetector(base.AnomalyDetector, saving.Saveable):
    """A model for each key, such as a device or a host, from one interleaved stream.

    Parameters
    ----------
    detector
        Each new key starts as a copy of this one. Train it first to give keys a baseline in place of a
        warm-up.
    max_keys
        With more keys than this, a new one replaces a key that has long been idle, or else is left out: its
        rows are scored by the starting detector.
    overrides
        Settings for the keys that match a pattern, such as `{"db-*": {"alpha": 1e-4}}`. Later patterns win.
    key
        The field of a record, or the column of a table, that holds its key. Calls then need give none.

    Examples
    --------
    >>> fleet = KeyedDetector(Detector(), max_keys=1000)
    >>> verdicts = fleet.process([[20.1, 3.0], [75.2, 9.1], [20.3, 3.1]], keys=["a", "b", "a"])
    >>> fleet.keys, fleet["a"].rows
    (['a', 'b'], 2)
    """

    KIND = "KeyedDetector"
    key: Name = None

    def __init__(
        self,
        detector: Detector | None = None,
        max_keys: int = defaults.MAX_KEYS,
        overrides: Overrides | None = None,
        key: Name = None,
    ) -> None:
        check({"max_keys": max_keys})
        detector = detector or Detector()
        check_overrides(overrides, detector.settings, is_warm=detector.is_warm)
        # Model 0 is the one that new keys copy.
        self._models = detector._models.copy(overrides=overrides)
        self._key_table = KeyTable(int(max_keys))
        self.key = key
        self._judged_keys = False
        self._told_left_out = 0

    def process(self, X: Any, keys: Any = None, learn: Any = True, **options: Unpack[RowOptions]) -> Verdicts:
        """Score, then learn, each row of an array or a dataframe with the model of its key.

        `keys` has a key for each row, or names the column of X that has them.
        The options are those of `Detector.process`. With `learn=False`, an unknown key is scored by the
        starting detector.
        """
        if keys is None or isinstance(keys, str):
            X, keys = split_off(X, keys or self._key_name("keys"))
        values, names, given = read_rows(X, learn, options, by_row=True)
        if isinstance(keys, bytes) or len(keys) != len(values):
            raise InputError(f"keys must have one key for each of the {len(values):,} rows.")
        models, learns = self._models, bool(np.ndim(learn) or learn)
        with models.lock:
            codes, found = distinct(keys)
            columns = models.columns(values, names, learn=learns)
            numbers, slots, evicted = self._assign(codes, found, learn=learns)
            given["model"] = numbers
            if evicted:
                given["action"][numbers == 0] = SCORE
            if models.overrides:
                given["rule_set"] = _rule_sets(models, found)[codes + 1]
            verdicts = models.run(values, columns, given, bands=options.get("bands", False))._of(X, slots)
        verdicts.evicted = evicted
        return verdicts

    def process_one(
        self, x: Record, key: Hashable = IN_RECORD, *, learn: bool = True, time: Any = None
    ) -> Verdict:
        """Score a record with the model of its key, then learn it."""
        with self._models.lock:
            return self._models.verdict(self._run_one(x, key, learn, time))

    def score_one(self, x: Record, key: Hashable = IN_RECORD, *, time: Any = None) -> float:
        """How strange a record is for its key. Changes nothing."""
        with self._models.lock:
            self._run_one(x, key, False, time)
            return self._models.score()

    def learn_one(self, x: Record, key: Hashable = IN_RECORD, *, time: Any = None) -> None:
        with self._models.lock:
            self._run_one(x, key, True, time)

    def reset(self, key: Hashable) -> None:
        """Let a key start again, as a new one would."""
        models, number = self._models, self._key_table.slot[key] + 1
        with models.lock:
            models.states.profiles.rows[number : number + 1] = 0.0
            models.restore(models.arrays([0]), [number])
            models.states.revise([number], [models.rule_set(key)])

    def drop_features(self, names: Collection[Name]) -> None:
        """Forget these features for every key, and keep all that was learned of the others."""
        models = self._models.without(names)
        models.states.rebuild(_rule_sets(models, self.keys))
        self._models = models

    def accept(self, key: Hashable) -> bool:
        """Take a key's recent flagged rows as a new normal, now. Returns False if there are none."""
        with self._models.lock:
            return self._models.states.accept(self._key_table.slot[key] + 1, self._models.rule_set(key))

    def __len__(self) -> int:
        return len(self._key_table.keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._key_table.slot

    def __getitem__(self, key: Hashable) -> Detector:
        """A copy of a key's model."""
        models, number = self._models, self._key_table.slot[key] + 1
        return Detector._holding(models.copy([number], models.rule_sets[models.rule_set(key)]))

    def __repr__(self) -> str:
        return f"<KeyedDetector: {len(self):,} keys, {self.warm_count:,} warm, {self.evictions:,} evicted>"

    @property
    def detector(self) -> Detector:
        """A copy of the detector that new keys start from."""
        return Detector._holding(self._models.copy([0]))

    @property
    def overrides(self) -> Overrides | None:
        return self._models.overrides or None

    @property
    def keys(self) -> list[Any]:
        """The keys that have a model. Do not change this list."""
        return self._key_table.keys

    @property
    def features(self) -> Names:
        return self._models.features

    @property
    def rows(self) -> int:
        return self._key_table.rows

    @property
    def rows_by_key(self) -> Ints:
        """Rows that each of `keys` has learned."""
        rows: Ints = self._models.states.fields["moments.rows"][1:].astype(np.int64)
        return rows

    @property
    def evictions(self) -> int:
        """Models dropped to make room for other keys."""
        return self._key_table.evictions

    @property
    def max_keys(self) -> int:
        return self._key_table.max_keys

    @property
    def warm_count(self) -> int:
        return int(self._models.states.fields["moments.warm"][1:].sum())

    @property
    def settings(self) -> dict[str, Any]:
        return self._models.settings | {"max_keys": self.max_keys, "overrides": self.overrides}

    def warmup_progress(self, key: Hashable) -> float:
        """From 0 to 1."""
        return float(summary.warmup_progress(self._models.states.arrays([self._key_table.slot[key] + 1]))[0])

    def with_settings(self, **changes: Any) -> Self:
        """A copy that keeps what was learned and carries on under changed settings."""
        check_names(changes, self.settings)
        old, settings = self._models, self.settings | changes
        max_keys, overrides = settings.pop("max_keys"), settings.pop("overrides")
        check(settings | {"max_keys": max_keys})
        is_warm = bool(old.states.fields["moments.warm"].any())
        if "freeze_after" in changes and not is_warm:
            check_freeze(settings)
        check_overrides(overrides, settings, is_warm=is_warm)
        if max_keys < len(self):
            raise SettingsError(f"max_keys is {max_keys:,}, but {len(self):,} keys have a model already.")
        models = old.copy(settings=settings, overrides=overrides)
        if (models.settings, list(models.overrides.items())) != (old.settings, list(old.overrides.items())):
            before, after = _rule_sets(old, self.keys), _rule_sets(models, self.keys)
            periods = [np.array([each["period"] for each in one.rule_sets], object) for one in (old, models)]
            changed = periods[0][before] != periods[1][after]
            models.states.profiles.forget_period(models.states.with_profiles(changed))
            models.states.rebuild(after)
        key_table = KeyTable(max_keys, self.keys, self._key_table.last_seen)
        return self._holding(models, key_table, self.rows, self.evictions)

    def merge(self, other: "KeyedDetector") -> Self:
        """A new detector with the keys of both. A key that both have gets the moments of both."""
        keys = list(dict.fromkeys(self.keys + other.keys))
        last_seen = np.r_[
            self._key_table.last_seen, other._key_table.last_seen[[key not in self for key in other.keys]]
        ]
        key_table, models = KeyTable(max(self.max_keys, len(keys)), keys, last_seen), self._copy()
        models.states.resize(len(keys) + 1, len(models.dimensions))
        models.merge(other._models, key_table.look_up(other.keys)[0] + 1, np.arange(1, len(other) + 1))
        models.states.rebuild(_rule_sets(models, keys))
        return self._holding(models, key_table, self.rows + other.rows, self.evictions + other.evictions)

    def take_models(self, other: "KeyedDetector", keys: Iterable[Hashable]) -> list[Hashable]:
        """Replace the models of these keys by those of `other`, where both have one and it has learned.

        Returns the keys whose models were replaced.
        """
        rows, their_slot = other._models.states.fields["moments.rows"], other._key_table.slot
        taken = [key for key in keys if key in self and key in other and rows[their_slot[key] + 1] != rows[0]]
        if taken:
            with self._models.lock:
                mine, theirs = (each._key_table.look_up(taken)[0] + 1 for each in (self, other))
                self._models.replace(other._models, mine, theirs)
                self._models.states.rebuild(_rule_sets(self._models, self.keys))
        return taken

    def subset(self, keys: Iterable[Hashable]) -> Self:
        """A new detector with these keys alone."""
        keys = list(dict.fromkeys(keys))
        slots = np.array([self._key_table.slot[key] for key in keys], np.int64)
        key_table = KeyTable(self.max_keys, keys, self._key_table.last_seen[slots])
        return self._holding(self._copy(np.r_[0, slots + 1]), key_table, self.rows, self.evictions)

    def state(self) -> State:
        state = saving.store(self.KIND, self._models)
        state.meta["keys"] = saving.to_json(tuple(self.keys))
        state.meta |= {"max_keys": self.max_keys, "rows": self.rows, "evictions": self.evictions}
        state.meta["key"] = saving.to_json(self.key)
        state.arrays["keys.last_seen"] = self._key_table.last_seen
        return state

    @classmethod
    def _restore(cls, state: State) -> Self:
        meta, models, last_seen = state.meta, saving.restore(state), state.arrays["keys.last_seen"]
        check({"max_keys": meta["max_keys"]})
        if state.format == 1:
            last_seen = last_seen // 2  # its lowest bit told whether the key had come twice
        key_table = KeyTable(int(meta["max_keys"]), saving.from_json(meta["keys"]), last_seen)
        if (
            not len(key_table.slot)
            == len(key_table.keys)
            == len(last_seen)
            == models.states.count - 1
            <= key_table.max_keys
        ):
            raise ValueError("its keys do not fit its models")
        empty = cls(key=saving.from_json(meta.get("key")))
        return empty._holding(models, key_table, int(meta["rows"]), int(meta["evictions"]))

    def _holding(self, models: NamedModels, key_table: KeyTable, rows: int, evictions: int) -> Self:
        fleet = type(self)(key=self.key)
        fleet._models, fleet._key_table = models, key_table
        key_table.rows, key_table.evictions = rows, evictions
        return fleet

    def _key_name(self, option: str) -> Name:
        if self.key is None:
            raise InputError(f"Give {option}=, or name the field that holds the key: KeyedDetector(key=...).")
        return self.key

    def _run_one(self, x: Record, key: Hashable, learn: bool, time: Any) -> int:
        """Returns the number of the key's set of rules."""
        models = self._models
        if key is IN_RECORD:
            (x,), (key,) = split_off([x], self._key_name("key"))
        as_time(time)  # a bad one must be refused before the key is admitted
        time = models.take(x, learn=learn, time=time)
        number, rule_set = int(self._assign(*distinct([key]), learn=learn).models[0]), models.rule_set(key)
        models.run_one(LEARN if learn and number else SCORE, time, number, rule_set)
        return rule_set

    def _copy(self, which: Any = slice(None)) -> NamedModels:
        return self._models.copy(which, overrides=self._models.overrides)

    def _assign(self, codes: Ints, keys: list[Hashable], *, learn: bool) -> Assignment:
        models, key_table = self._models, self._key_table
        known, count = key_table.look_up(keys)
        if not learn:
            slots = known[codes]
            return Assignment(slots + 1, slots, [])
        if count > len(key_table.keys):
            models.states.resize(count + 1, len(models.dimensions), most=key_table.max_keys + 1)
        had_evictions = key_table.evictions > 0
        assignment = key_table.admit(codes, keys, known)
        self._warn(is_first_eviction=key_table.evictions > 0 and not had_evictions)
        return assignment

    def _warn(self, *, is_first_eviction: bool) -> None:
        left_out = len(self._key_table.left_out)
        if left_out > 2 * self._told_left_out:
            self._told_left_out = left_out
            count = f"{left_out:,}" + (" or more" if left_out == MOST_COUNTED else "")
            log.warning(LEFT_OUT, f"{self.max_keys:,}", count)
        if is_first_eviction:
            log.warning("More than max_keys = %s keys: idle keys lose their models.", f"{self.max_keys:,}")
        if not self._judged_keys and self.rows > ROWS_TO_JUDGE_KEYS:
            self._judged_keys = True
            has_baseline = self._models.states.fields["moments.warm"][0]
            if len(self) + self.evictions + left_out == self.rows and not has_baseline:
                log.warning(UNIQUE_KEYS, f"{self.rows:,}")


def _rule_sets(models: NamedModels, keys: Sequence[Hashable]) -> Ints:
    """By model number, for keys in the order of their slots."""
    if not models.overrides:
        return np.zeros(len(keys) + 1, np.int64)
    return np.array([0, *map(models.rule_set, keys)])
