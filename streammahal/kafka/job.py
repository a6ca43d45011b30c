"""What a worker was asked to do, and whether stored state can carry on under it."""

import json
import logging
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.errors import SettingsError
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.kafka import group_settings
from streammahal.kafka.entries import Restored, Setup
from streammahal.kafka.settings import ConsumeSettings, Names
from streammahal.records.settings import RecordSettings
from streammahal.records.text import listed
from streammahal.shaping.settings import WindowSettings
from streammahal.stream.explain import Selection
from streammahal.stream.model_file import read_pipeline
from streammahal.stream.pipeline import METHOD, Pipeline
from streammahal.stream.settings import KeySettings, ModelSettings

log = logging.getLogger(__name__)


@dataclass
class Job:
    names: Names
    consume: ConsumeSettings
    records: RecordSettings
    windows: WindowSettings
    model: ModelSettings
    rules: IncidentSettings
    keys: KeySettings
    explain: Selection
    notify: NotifySettings

    def __post_init__(self) -> None:
        if self.records.key and self.consume.message_key:
            raise SettingsError("Give --key or --message-key, not both.")
        self.started_at = time.time()
        self.partitions, self.grown_at = 0, 0.0
        self._detector_settings: dict[str, Any] = {}
        self.continue_from(None)  # wrong settings are refused before anything is done to the cluster

    def continue_from(self, stored: Restored | None) -> None:
        """Take the detector and window settings that were left out from the group's state, or refuse."""
        if stored and stored.unusable_from is None:
            self.adopt(stored)
            self._detector_settings, self.windows = (
                stored.pipeline.model.settings,
                stored.pipeline.shaper.settings,
            )
        if stored:
            self.partitions, self.grown_at = stored.setup.partitions, stored.setup.grown_at
        pipeline = self.new_pipeline()
        self.needs, self.settings = pipeline.shaper.needs(self.records), self._describe(pipeline)

    def note_partitions(self, count: int) -> None:
        if self.is_keyed and 0 < self.partitions < count:
            self.grown_at = time.time()
            log.warning(
                f"{self.names.topic} has grown from {self.partitions} to {count} partitions, so keys may "
                "move and warm up again. Once they have reported, stop the workers and carry their models "
                f"over with: {self.names.state_command('repartition')}"
            )
        self.partitions = count

    def announce_changes(self, stored: Restored) -> None:
        before = self._describe(stored.pipeline) if stored.setup.settings is None else stored.setup.settings
        if changes := group_settings.changes(before, self.settings):
            log.warning(f"The settings of group {self.names.group!r} change: {changes}.")

    def _describe(self, pipeline: Pipeline) -> group_settings.Described:
        """All settings that decide what the group writes or sends."""
        notify, of_group = self.notify, group_settings.of_group
        shared = "message_key", "guarantee", "outliers_topic", "incidents_topic", "rejected_topic"
        return (
            of_group(self.records)
            | of_group(self.rules)
            | of_group(self.consume, only=shared)
            | of_group(notify, only=("notify_max_age",))
            | group_settings.of_pipeline(pipeline)
            | group_settings.of_keys(self.keys)
            | group_settings.digests(
                {"webhook": notify.webhook, "alertmanager": notify.alertmanager, "notify": notify.notify}
            )
            | ({"schema_registry": "given"} if self.consume.schema_registry else {})
        )

    @property
    def is_keyed(self) -> bool:
        return bool(self.records.key or self.consume.message_key)

    @property
    def reading(self) -> str:
        """Stored state has this text, so a setting is in it only if it is used."""
        records = msgspec.structs.asdict(self.records) | {"key": self.records.key_text}
        if not self.records.names_from:
            del records["names_from"], records["values_from"]
        needs = [self.needs] if self.needs.counts_records else []
        return msgspec.json.encode(
            [records, self.consume.message_key, bool(self.consume.schema_registry), *needs]
        ).decode()

    @cached_property
    def _baseline_file(self) -> Pipeline | None:
        return read_pipeline(Path(self.consume.model)) if self.consume.model else None

    @property
    def baseline(self) -> Detector | KeyedDetector | None:
        return self._baseline_file.model if self._baseline_file else None

    def new_pipeline(self) -> Pipeline:
        if not isinstance(self.baseline, KeyedDetector):
            pipeline = Pipeline.start(self.model, keyed=self.is_keyed, baseline=self.baseline)
        elif self.is_keyed:
            pipeline = Pipeline(self.baseline)
            pipeline.adopt(self.model)  # which copies it
        else:
            raise SettingsError(f"{self.consume.model} holds one model a key. Give --key or --message-key.")
        if self._baseline_file:
            pipeline.schema, pipeline.shaper = self._baseline_file.schema, self._baseline_file.shaper.afresh()
        self._configure(pipeline)
        return pipeline

    def _configure(self, pipeline: Pipeline) -> None:
        own = pipeline.model.settings
        if differing := {
            name: value for name, value in self._detector_settings.items() if value != own[name]
        }:
            pipeline.model = pipeline.model.with_settings(**differing)
        pipeline.shape(self.windows)
        pipeline.shaper.needs(self.records)
        pipeline.choose_features(self.records)
        pipeline.configure(self.rules, self.keys)
        pipeline.explain = self.explain

    def setup(self, topic_id: str, before: Setup | None) -> Setup:
        return Setup(
            group=self.names.group,
            topic=self.names.topic,
            topic_id=topic_id,
            key=self.records.key_text,
            message_key=self.consume.message_key,
            reading=self.reading,
            method=METHOD,
            rules=msgspec.to_builtins(self.rules),
            keys=json.dumps(msgspec.to_builtins(self.keys)),
            settings=self.settings,
            has_plain_names=self.names.has_plain_names,
            partitions=self.partitions,
            grown_at=self.grown_at,
            has_keyed_baseline=before.has_keyed_baseline
            if before
            else isinstance(self.baseline, KeyedDetector),
        )

    def adopt(self, restored: Restored) -> None:
        """Put stored state under this job's settings, or refuse."""
        pipeline, wanted = restored.pipeline, self.records.features
        # What --features says of shaped records is not what the models call them.
        stored = [] if pipeline.shaper.is_used else list(map(str, pipeline.model.features))
        before = _describe_keys(restored.setup.key, restored.setup.message_key)
        now = _describe_keys(self.records.key_text, self.consume.message_key)
        try:
            if before != now:
                raise SettingsError(f"It has {before}, and this run asks for {now}.")
            if wanted and stored and not set(wanted) & set(stored):
                raise SettingsError(f"It has learned {listed(stored)}, and none of --features.")
            pipeline.adopt(self.model)
            self._configure(pipeline)
        except SettingsError as error:
            raise SettingsError(
                f"The state of group {self.names.group!r} cannot carry on. {error} "
                f"Use another --group, or drop the state with: {self.names.state_command('reset')}"
            ) from None
        if restored.setup.reading != self.reading:
            pipeline.schema = pipeline.schema.reconsidered()
        if dropped := [name for name in stored if wanted and name not in wanted]:
            log.info("The stored models carry on without %s.", listed(dropped))


def _describe_keys(key: str | None, message_key: bool) -> str:
    return "one model for each " + ("message key" if message_key else repr(key) if key else "partition")
