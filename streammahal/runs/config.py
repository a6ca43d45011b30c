"""Flags or keywords, environment variables and the config file, all read into the same typed settings."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec import inspect as types

from streammahal.alerts.settings import PER_KEY, REPLACED, IncidentSettings, NotifySettings
from streammahal.errors import SettingsError, did_you_mean
from streammahal.experiments.settings import ExperimentSettings
from streammahal.kafka.settings import ClusterSettings, ConsumeSettings, GroupSettings, ProduceSettings
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.settings import Settings
from streammahal.shaping.settings import WindowSettings
from streammahal.stream.settings import DetectSettings, KeySettings, ModelSettings, OutputSettings
from streammahal.web.settings import WebSettings

# Every group, so that one config file serves all commands.
GROUPS: tuple[type[Settings], ...] = (
    RecordSettings,
    FileSettings,
    WindowSettings,
    ModelSettings,
    OutputSettings,
    DetectSettings,
    IncidentSettings,
    NotifySettings,
    WebSettings,
    ClusterSettings,
    GroupSettings,
    ConsumeSettings,
    ProduceSettings,
    ExperimentSettings,
)

STREAM_GROUPS = (
    RecordSettings,
    WindowSettings,
    ModelSettings,
    OutputSettings,
    IncidentSettings,
    NotifySettings,
    WebSettings,
)
"""The groups of every command that runs a stream."""
DETECT_GROUPS = (DetectSettings, *STREAM_GROUPS, FileSettings)

_TABLES = KeySettings.__struct_fields__

Group = TypeVar("Group", bound=Settings)


class Field(NamedTuple):
    name: str
    kind: types.Type
    default: Any
    description: str
    metavar: str | None
    secret: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"STREAMMAHAL_{self.name.upper()}"


class Given(NamedTuple):
    value: Any
    place: str
    """Where the user wrote it, for an error message."""


class Config:
    """The settings of one run. Those that are given beat those in the config file."""

    def __init__(self, given: Mapping[str, Given], path: str | None) -> None:
        self.path = path
        stored = _read_config(Path(path)) if path else {}
        self._given = {name: Given(value, f"{path}: {name}") for name, value in stored.items()} | dict(given)

    @classmethod
    def of_flags(cls, flags: Mapping[str, Any]) -> Self:
        """For a command. Flags beat environment variables."""
        given = {}
        for field in (field for group in GROUPS for field in fields_of(group)):
            if (flag := flags.get(field.name)) not in (None, ()):
                given[field.name] = Given(",".join(flag) if isinstance(flag, tuple) else flag, field.flag)
            elif variable := os.environ.get(field.variable):
                given[field.name] = Given(variable, field.variable)
        return cls(given, flags.get("config"))

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Any], groups: Sequence[type[Settings]]) -> Self:
        """For a Python call, which the environment has no part in. None means "not given"."""
        known = [*(field.name for group in groups for field in fields_of(group)), *_TABLES, "config"]
        for name in keywords.keys() - known:
            hint = f" {REPLACED[name]}" if name in REPLACED else did_you_mean(name, known)
            raise SettingsError(f"There is no setting {name!r}.{hint}")
        given = {name: Given(_plain(value), name) for name, value in keywords.items() if value is not None}
        return cls(given, given["config"].value if "config" in given else None)

    def with_default(self, name: str, value: Any) -> Self:
        """These settings, with a default for one of them."""
        config = copy(self)
        config._given = self._given if value is None else {name: Given(value, name)} | self._given
        return config

    def load(self, group: type[Group]) -> Group:
        given = [field for field in fields_of(group) if field.name in self._given]
        return group(**{field.name: _convert(*self._given[field.name], group, field) for field in given})

    def key_settings(self) -> KeySettings:
        """The `[overrides."PATTERN"]` and `[[mute]]` tables."""
        tables = {name: self._given[name].value for name in _TABLES if name in self._given}
        keys = KeySettings.read(tables, f"{self.path}: " if self.path else "")
        if keys.overrides is None:
            return keys
        place = self._given["overrides"].place
        overrides = {
            pattern: _overrides(table, f'{place}."{pattern}"') for pattern, table in keys.overrides.items()
        }
        return KeySettings(overrides=overrides, mute=keys.mute)


def _plain(value: Any) -> Any:
    """A Python value as a config file would have it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | set | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _overrides(table: dict[str, Any], place: str) -> dict[str, Any]:
    allowed: dict[str, tuple[type[Settings], Field]] = {
        **{each.name: (ModelSettings, each) for each in fields_of(ModelSettings) if each.name != "max_keys"},
        **{
            each.name: (IncidentSettings, each)
            for each in fields_of(IncidentSettings)
            if each.name in PER_KEY
        },
    }
    values = {}
    for name, value in _plainly_named(table).items():
        if name not in allowed:
            raise SettingsError(f"{place}: {name!r} cannot be set by key.{did_you_mean(name, allowed)}")
        values[name] = _convert(value, f"{place}.{name}", *allowed[name])
    return values


def _convert(value: Any, place: str, group: type[Settings], field: Field) -> Any:
    wanted = next(each.type for each in msgspec.structs.fields(group) if each.name == field.name)
    try:
        return msgspec.convert(_as_meant(value, field.kind), wanted, strict=False)
    except ValueError as error:
        shown = "" if field.secret or field.metavar == "URL" else f" = {value!r}"
        raise SettingsError(f"{place}{shown}: {error}") from None


@cache
def fields_of(group: type[Settings]) -> list[Field]:
    struct = types.type_info(group)
    assert isinstance(struct, types.StructType)
    fields = []
    for field in struct.fields:
        annotated = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
        assert isinstance(annotated, types.Metadata), f"{field.name} lacks about()"
        description = (annotated.extra_json_schema or {})["description"]
        fields.append(
            Field(field.name, annotated.type, field.default, description, **(annotated.extra or {}))
        )
    return fields


def _as_meant(value: Any, kind: types.Type) -> Any:
    """Lists are typed as `a,b`, tables as `a=1,b=2`, choices in any case, and a port without quotes."""
    if isinstance(kind, types.UnionType):
        return _as_one_of(value, kind)
    if isinstance(kind, types.StrType) and type(value) is int:
        return str(value)
    if isinstance(kind, types.LiteralType) and isinstance(value, str):
        return value.strip().lower()
    if isinstance(kind, types.CollectionType) and type(value) in (int, float):
        value = [value]
    if isinstance(kind, types.CollectionType) and isinstance(value, list):
        return [_as_meant(item, kind.item_type) for item in value]
    if not isinstance(value, str) or not isinstance(kind, types.CollectionType | types.DictType):
        return value
    items = [item.strip() for item in value.split(",") if item.strip()]
    if isinstance(kind, types.CollectionType):
        return items
    if not all("=" in item for item in items):
        raise ValueError("expected NAME=VALUE pairs")
    return {name.strip(): setting.strip() for name, setting in (item.rsplit("=", 1) for item in items)}


def _as_one_of(value: Any, kind: types.UnionType) -> Any:
    """Read a setting that takes a number, a text such as 8h or 5%, or perhaps a table of those."""
    table = next((each for each in kind.types if isinstance(each, types.DictType)), None)
    if table and (isinstance(value, dict) or "=" in str(value)):
        return {name: _as_meant(each, table.value_type) for name, each in _as_meant(value, table).items()}
    if isinstance(value, str) and any(isinstance(each, types.FloatType) for each in kind.types):
        with suppress(ValueError):
            return float(value)
    return value


def _read_config(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        table = tomllib.loads(data.decode(json.detect_encoding(data)))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None
    config = _plainly_named(table)
    known = [*(field.name for group in GROUPS for field in fields_of(group)), *_TABLES]
    for name in config:
        if name in REPLACED:
            raise SettingsError(f"{path}: no setting {name!r}. {REPLACED[name]}")
        if name not in known:
            hint = " Settings stand at the top, under no [heading]." if isinstance(config[name], dict) else ""
            raise SettingsError(
                f"{path}: no setting {name!r}.{did_you_mean(name, _TABLES if hint else known) or hint}"
            )
    return config


def _plainly_named(table: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
