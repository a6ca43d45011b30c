"""A group's one set of settings, as text to show and to compare."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from streammahal.alerts.settings import PER_KEY
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.text import printable
from streammahal.settings import Settings
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import KeySettings

Described = dict[str, str]
"""The settings that differ from their defaults, by name."""


def of_pipeline(pipeline: Pipeline) -> Described:
    """Those that keep their stored value when they are left out."""
    defaults = KeyedDetector().settings
    detector = {
        name: _text(value)
        for name, value in pipeline.model.settings.items()
        if value not in (defaults[name], {})
    }
    return detector | of_group(pipeline.shaper.settings)


def of_group(settings: Settings, *, only: tuple[str, ...] = ()) -> Described:
    return {
        field.name: _text(value)
        for field in msgspec.structs.fields(settings)
        if (value := getattr(settings, field.name)) != field.default and (field.name in only or not only)
    }


def of_keys(keys: KeySettings) -> Described:
    """Overrides of the detector are stored with it, and so come from `of_pipeline`."""
    incident_overrides = {
        f"overrides.{pattern}.{name}": _text(value)
        for pattern, table in (keys.overrides or {}).items()
        for name, value in table.items()
        if name in PER_KEY
    }
    return incident_overrides | ({"mute": _text(keys.mute)} if keys.mute else {})


def digests(addresses: Mapping[str, tuple[str, ...]]) -> Described:
    """A receiver's address is a secret."""
    return {
        name: ",".join(sorted(f"#{hashlib.sha256(url.encode()).hexdigest()[:6]}" for url in urls))
        for name, urls in addresses.items()
        if urls
    }


def listing(settings: Described, separator: str = "; ") -> str:
    lines = (printable(f"{name} = {value}") for name, value in sorted(settings.items()))
    return separator.join(lines) or "the defaults"


def changes(before: Described, after: Described) -> str:
    return printable(
        "; ".join(
            f"{name}: {before.get(name, 'default')} -> {after.get(name, 'default')}"
            for name in sorted(before.keys() | after.keys())
            if before.get(name) != after.get(name)
        )
    )


def _text(value: Any) -> str:
    """The same for a value as it was typed and as it was stored."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} = {_text(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, int | float) else str(value)
