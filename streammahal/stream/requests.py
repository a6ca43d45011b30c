"""Builds commands from an operator's arguments. The stored state is checked, so that a typo is an error."""

import logging
import time
from collections.abc import Callable, Mapping

from streammahal.errors import SettingsError, did_you_mean
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.batch import Partition
from streammahal.records.text import listed
from streammahal.records.times import LEAST_EPOCH, format_time
from streammahal.stream.commands import Accept, AddMute, Command, Reset, Unmute
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import Mute

log = logging.getLogger(__name__)

_CLOCKS_DIFFER_SECONDS = 900

Streams = Mapping[Partition | None, Pipeline]
"""A group's pipelines by partition, or a model file's under None."""
Request = Callable[[Streams], Command]


def mute(streams: Streams, wanted: Mute) -> AddMute:
    for pipeline in streams.values():
        pipeline.check_mute(wanted)
    if wanted.keys != "*" and not any(map(wanted.fits, _keys(streams))):
        log.warning(f"No key matches {wanted.keys!r} so far.{did_you_mean(wanted.keys, _keys(streams))}")
    latest = max((each.last_time for each in streams.values() if each.last_time >= LEAST_EPOCH), default=None)
    if wanted.until and latest and abs(latest - time.time()) > _CLOCKS_DIFFER_SECONDS:
        log.warning(f"A mute goes by the records' own times, and the latest is {format_time(latest)}.")
    return AddMute(wanted)


def unmute(streams: Streams, pattern: str) -> Unmute:
    patterns = dict.fromkeys(each.keys for pipeline in streams.values() for each in pipeline.command_mutes)
    if pattern not in patterns:
        others = f"Commands have muted {listed(patterns)}. " if patterns else ""
        raise SettingsError(
            f"No command has muted {pattern!r}. {others}A mute of the config file is taken out there."
        )
    return Unmute(pattern)


def reset(streams: Streams, key: str | None, partition: int | None) -> Reset:
    _check_key(_within(streams, partition), key, "key")
    return Reset(key, partition)


def accept(streams: Streams, name: str | None, partition: int | None) -> Accept:
    """`name` is the id of an open incident, or a key."""
    streams = _within(streams, partition)
    for origin, pipeline in streams.items():
        for incident in pipeline.open_incidents(origin):  # ids depend on the origin
            if incident.id == name and incident.reason == "silence":
                raise SettingsError(
                    f"Incident {name} is a silence, which has no readings to accept. "
                    "It ends with the next record, or when you reset its key."
                )
            if incident.id == name:
                _check_flags({origin: pipeline}, incident.key)
                return Accept(incident.key, incident.partition)
    _check_key(streams, name, "open incident or key")
    _check_flags(streams, name)
    return Accept(name, partition)


def _check_flags(streams: Streams, key: str | None) -> None:
    holders = [pipeline for pipeline in streams.values() if pipeline.has_key(key)]
    models = (each.model for each in holders)
    copies = (model[key] if isinstance(model, KeyedDetector) else model.with_settings() for model in models)
    if any(copy.accept() for copy in copies):
        return
    nothing = f"{'The model' if key is None else repr(key)} has no recent flagged readings to accept"
    incidents = (incident for pipeline in holders for incident in pipeline.open_incidents())
    if not any(each.key == key and each.reason != "silence" for each in incidents):
        raise SettingsError(f"{nothing}.")
    log.warning(f"{nothing}, so its incidents only end. Readings like theirs will page again.")


def _within(streams: Streams, partition: int | None) -> Streams:
    if partition is None:
        return streams
    chosen: Streams = {
        origin: each for origin, each in streams.items() if origin and origin.partition == partition
    }
    if not chosen:
        raise SettingsError(f"There is no model of partition {partition}.")
    return chosen


def _check_key(streams: Streams, key: str | None, what: str) -> None:
    is_keyed = any(isinstance(each.model, KeyedDetector) for each in streams.values())
    if key is None and is_keyed:
        raise SettingsError(f"There is a model for each key. Name the {what}.")
    if key is not None and key not in _keys(streams):
        hint = did_you_mean(key, _keys(streams)) if is_keyed else " The stream has no keys, so name none."
        raise SettingsError(f"There is no {what} {key!r}.{hint}")


def _keys(streams: Streams) -> list[str]:
    models = (each.model for each in streams.values())
    keys = (key for model in models if isinstance(model, KeyedDetector) for key in model.keys)
    return [key for key in keys if isinstance(key, str)]  # only Python can add keys that are not text
