"""All that one ordered stream (a file, a pipe or a partition) has learned, and its step."""

import math
import time
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from streammahal.alerts.events import Incidents
from streammahal.alerts.incident import Ending, Incident
from streammahal.alerts.settings import PER_KEY, IncidentSettings
from streammahal.alerts.tracker import Tracker
from streammahal.arrays import Bools
from streammahal.errors import SettingsError
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch, Partition
from streammahal.records.schema import Schema
from streammahal.records.settings import RecordSettings
from streammahal.records.times import LEAST_EPOCH
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.shaper import Shaper
from streammahal.storage import State, refusing_damage
from streammahal.stream.commands import AddMute, Command, Moved, Reset, Unmute
from streammahal.stream.explain import Selection
from streammahal.stream.feature_filter import FeatureFilter
from streammahal.stream.mutes import dated, is_muted, muted_rows, status
from streammahal.stream.outcome import Outcome
from streammahal.stream.settings import KeySettings, ModelSettings, Mute

METHOD = 2
"""Raise it in any release that gives other verdicts or incidents for the same state and records.

A journal says which method wrote it, since only that one can replay it. Release 0.1.0 had method 1.
"""


class _Commanded(msgspec.Struct):
    """What commands leave in the stored state."""

    mutes: list[Mute] = []
    endings: list[tuple[str | None, Ending]] = []
    """Keys whose incidents end at the next `announce`. Only a run has the receivers to tell."""


class Pipeline:
    """The same batches give the same outcomes, however they are cut and wherever state was stored."""

    def __init__(self, model: Detector | KeyedDetector) -> None:
        self.model = model
        self.schema = Schema()
        """As the last batch left it. The decoder's own may be further on."""
        self.shaper = Shaper(WindowSettings())
        self._filter = FeatureFilter([])
        self.rules = IncidentSettings()
        self.explain = Selection()
        self.clock = math.nan
        """When the batch in hand was read. Mutes go by it for records that have no date."""
        self._tracker = Tracker(_keys(model))
        self._rules_by_key: dict[str, dict[str, Any]] = {}
        self._configured_mutes: tuple[Mute, ...] = ()
        self._commanded = _Commanded()
        self._last_record_at = time.monotonic()
        self._ahead = 0.0  # seconds by which the last record's time was ahead of our clock

    @classmethod
    def start(cls, settings: ModelSettings, *, keyed: bool, baseline: Detector | None = None) -> "Pipeline":
        """A new stream. With `baseline`, each of its models starts as a copy of that one."""
        given = _detector_settings(msgspec.structs.asdict(settings))
        if baseline is not None:
            detector = baseline.with_settings(**given)
        else:
            detector = Detector.textbook(**given) if settings.textbook else Detector(**given)
        if not keyed:
            return cls(detector)
        return cls(
            KeyedDetector(detector, settings.max_keys) if settings.max_keys else KeyedDetector(detector)
        )

    def adopt(self, settings: ModelSettings) -> None:
        """Carry on under changed settings, or raise SettingsError where that is not valid."""
        given = _detector_settings(msgspec.structs.asdict(settings))
        if isinstance(self.model, KeyedDetector) and settings.max_keys:
            given["max_keys"] = settings.max_keys
        self.model = self.model.with_settings(**given)

    def drop_features(self, names: Collection[Hashable]) -> None:
        """Forget these features. Open incidents go on, without them as causes."""
        self.model.drop_features(names)
        self._tracker.drop_features(names)

    def shape(self, windows: WindowSettings) -> None:
        """Take a run's window settings, or raise SettingsError if it has learned under others."""
        if self.shaper.is_used or self.model.features:
            self.shaper.adopt(windows)
        else:
            self.shaper = Shaper(windows)

    def choose_features(self, records: RecordSettings) -> None:
        """Drop from the stored models what --exclude names. What --features names gets another chance."""
        if dropped := self._filter.choose(records, self.model.features, is_shaped=self.shaper.is_used):
            self.drop_features(dropped)

    def decoder_options(self, records: RecordSettings) -> dict[str, Any]:
        """What a decoder must be told of this stream, or SettingsError."""
        is_shaped = self.shaper.is_used or records.names_from
        known: Sequence[Hashable] = self.shaper.fields if is_shaped else self.model.features
        return {"known": known, "schema": self.schema, "needs": self.shaper.needs(records)}

    def configure(self, rules: IncidentSettings, keys: KeySettings) -> None:
        """Take a run's incident settings, its settings by key and its mutes, or raise SettingsError."""
        for mute in keys.mute:
            self.check_mute(mute)
        self.rules, self._configured_mutes = rules, keys.mute
        self._rules_by_key = _part_of(keys.overrides or {}, incidents=True)
        for changes in self._rules_by_key.values():
            rules.changed(changes)  # now, and not at the first flag of such a key
        if keys.overrides is not None and isinstance(self.model, KeyedDetector):
            tables = _part_of(keys.overrides, incidents=False).items()
            self.model = self.model.with_settings(
                overrides={pattern: _detector_settings(table) for pattern, table in tables}
            )
        elif keys.overrides:
            raise SettingsError("The config file has overrides by key, but there are no keys. Give --key.")

    def check_mute(self, mute: Mute) -> None:
        if mute.keys != "*" and not isinstance(self.model, KeyedDetector):
            raise SettingsError(f"The mute of {mute.keys!r} fits nothing: without --key, only '*' does.")

    def step(self, records: Batch, *, bands: bool = False) -> Outcome:
        batch = self.rows_of(records)
        if len(records) or len(batch):  # empty windows page for an outage, so no silence is needed
            self._last_record_at = time.monotonic()
        if len(records):
            self._ahead = 0.0 if records.times is None else _lead(records.times[-1], self.clock)
        verdicts, muted = self.learn(batch, bands=bands)
        first_row = self._tracker.rows
        incidents = self._tracker.step(
            batch, verdicts, self.rules, overrides=self._rules_by_key, muted=muted, is_muted=self._is_muted
        )
        return Outcome(
            batch, verdicts, self.model, self._with_unit(incidents), muted, first_row, len(records)
        )

    def rows_of(self, records: Batch) -> Batch:
        """The shaper's part of a step. A value that means "no reading" must not go into a window's mean."""
        self.schema = records.schema or self.schema
        if self.shaper.settings.window and (missing := self.model.settings.get("missing")):
            records = replace(
                records, values=np.where(np.isin(records.values, missing), np.nan, records.values)
            )
        return self._filter.apply(self.shaper.step(records), self.model)

    def learn(self, batch: Batch, *, bands: bool = False) -> tuple[Verdicts, Bools | None]:
        """The model's part of a step: the verdicts, and which rows were muted."""
        muted = muted_rows(self.mutes, batch, self.clock, self._timezone) if self.mutes else None
        if batch.windows and batch.windows.is_partial.any():  # a window cut short has a low count
            muted = batch.windows.is_partial if muted is None else muted | batch.windows.is_partial
        explained = self.explain.rows(batch, self._timezone)
        options: dict[str, Any] = {
            "learn": True if muted is None else ~muted,
            "features": batch.features,
            "times": batch.times,
            "utc_offsets": batch.utc_offsets,
            "explain": False if explained is None else explained,
            "bands": bands,
        }
        if isinstance(self.model, KeyedDetector):
            keys = () if batch.keys is None else batch.keys
            return self.model.process(batch.values, keys, **options), muted
        return self.model.process(batch.values, **options), muted

    def apply(self, command: Command) -> None:
        """Obey an operator. Call `announce` before the next step."""
        commanded, model = self._commanded, self.model
        if isinstance(command, AddMute):
            commanded.mutes = list(dict.fromkeys([*commanded.mutes, command.mute]))
        elif isinstance(command, Unmute):
            commanded.mutes = [mute for mute in commanded.mutes if mute.keys != command.keys]
        elif isinstance(command, Moved):
            self.shaper.forget(command.keys)
            commanded.endings += [(key, "moved") for key in command.keys]
        elif self.has_key(command.key):
            change = model.reset if isinstance(command, Reset) else model.accept
            change(*([] if command.key is None else [command.key]))
            self.end_later(command.key, "reset" if isinstance(command, Reset) else "new_normal")

    def has_key(self, key: str | None) -> bool:
        """None is the key of a stream that has no keys."""
        return key in self.model if isinstance(self.model, KeyedDetector) else key is None

    def are_reporting(self) -> Bools:
        return self._tracker.are_reporting()

    def reporting_keys(self) -> list[str]:
        """The keys that have had a record here, and have not been reset or moved since."""
        moved = {key for key, ending in self._commanded.endings if ending == "moved"}
        return [key for key in self._tracker.reporting_keys() if key not in moved]

    def end_later(self, key: str | None, ending: Ending) -> None:
        self._commanded.endings.append((key, ending))

    def announce(self, origin: Partition | None = None) -> list[Outcome]:
        """The resolutions that commands have caused, in outcomes that have no records."""
        endings, self._commanded.endings = self._commanded.endings, []
        ended = (
            self._tracker.end_keys({key for key, _ in alike}, ending, origin)
            for ending, alike in groupby(endings, itemgetter(1))
        )
        return [self._outcome_of(incidents, origin) for incidents in ended if len(incidents)]

    @property
    def command_mutes(self) -> list[Mute]:
        return self._commanded.mutes

    @property
    def mutes(self) -> tuple[Mute, ...]:
        return (*self._configured_mutes, *self._commanded.mutes)

    def mute_status(self, mute: Mute) -> str:
        """By the last record's time plus the wall time since. One that no record reached is not over."""
        now = status(mute, time.time() + self._ahead, self._timezone)
        is_ahead = LEAST_EPOCH <= self.last_time < mute.span(self._timezone)[0]
        return "scheduled" if now == "over" and is_ahead else now

    def active_mutes(self) -> list[Mute]:
        return [mute for mute in self.mutes if self.mute_status(mute) == "active"]

    def open_incidents(self, origin: Partition | None = None) -> Incidents:
        return self._with_unit(self._tracker.open_incidents(origin))

    def inherit(self, incidents: Sequence[Incident]) -> None:
        """Replace all incidents by these open ones, which a release with another METHOD announced."""
        self._tracker = Tracker(_keys(self.model))
        self._tracker.inherit(incidents, self.model.features)

    @property
    def last_time(self) -> float:
        return self._tracker.last_time

    @property
    def silent_after(self) -> float:
        """Seconds without a record after which the stream is silent."""
        return self._tracker.silent_after(self.rules)

    @property
    def has_fallen_silent(self) -> bool:
        """No record has come for long. The answer depends on the wall clock, so a journal must keep it."""
        is_idle = time.monotonic() - self._last_record_at > self.silent_after
        return is_idle and not self._is_muted(None, time.time() + self._ahead)

    def fall_silent(self, origin: Partition | None = None) -> Outcome:
        return self._outcome_of(self._tracker.fall_silent(origin), origin)

    def end_incidents(self, ending: Ending, origin: Partition | None = None) -> Outcome:
        """Resolve every open incident."""
        return self._outcome_of(self._tracker.end_all(ending, origin), origin)

    def state(self) -> State:
        """A model file with more in it, so `Detector.load` opens it too."""
        state = self.model.state()
        self.shaper.store_in(state)
        self._tracker.store_in(state)
        state.meta |= {"schema": msgspec.to_builtins(self.schema), "without": list(self._filter.without)}
        state.meta["commanded"] = msgspec.to_builtins(self._commanded)
        return state

    @classmethod
    def from_state(cls, state: State, name: str = "stored state") -> "Pipeline":
        kind = KeyedDetector if state.meta.get("kind") == "KeyedDetector" else Detector
        pipeline = cls(kind.from_state(state, name))
        with refusing_damage(name):
            pipeline.shaper = Shaper.stored_in(state)
            pipeline._filter = FeatureFilter(msgspec.convert(state.meta.get("without", []), list[str]))
            if roles := state.meta.get("reading", {}).get("set_apart"):
                pipeline.schema = Schema.of_format_1(msgspec.convert(roles, dict[str, int]))
            if "schema" in state.meta:
                pipeline.schema = msgspec.convert(state.meta["schema"], Schema)
            pipeline._tracker = Tracker.stored_in(state, _keys(pipeline.model))
            pipeline._commanded = msgspec.convert(state.meta.get("commanded", {}), _Commanded)
        return pipeline

    @property
    def _timezone(self) -> str | None:
        timezone: str | None = self.model.settings.get("timezone")
        return timezone

    def _is_muted(self, key: str | None, moment: float) -> bool:
        return is_muted(self.mutes, key, float(dated(np.array(moment), self.clock)), self._timezone)

    def _outcome_of(self, incidents: Incidents, origin: Partition | None) -> Outcome:
        batch = Batch.empty(origin)
        return Outcome(batch, self.learn(batch)[0], self.model, self._with_unit(incidents))

    def _with_unit(self, incidents: Incidents) -> Incidents:
        return replace(incidents, unit="window") if self.shaper.settings.window else incidents


def _lead(moment: float, clock: float) -> float:
    lead = float(dated(np.array(moment), clock)) - clock
    return 0.0 if math.isnan(lead) else lead


def _keys(model: Detector | KeyedDetector) -> list[Any]:
    return model.keys if isinstance(model, KeyedDetector) else [None]


def _part_of(overrides: Mapping[str, Mapping[str, Any]], *, incidents: bool) -> dict[str, dict[str, Any]]:
    """Each pattern's incident settings or, without `incidents`, its detector settings."""
    tables = {
        pattern: {name: value for name, value in table.items() if (name in PER_KEY) == incidents}
        for pattern, table in overrides.items()
    }
    return {pattern: table for pattern, table in tables.items() if table}


def _detector_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in settings.items() if value is not None and name != "max_keys"}
    return (Detector.TEXTBOOK if given.pop("textbook", False) else {}) | given
