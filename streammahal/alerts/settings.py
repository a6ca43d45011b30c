"""Settings of incidents and notifications."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

import msgspec

from streammahal.durations import parse_duration
from streammahal.errors import SettingsError, did_you_mean
from streammahal.settings import Settings, about

DEFAULT_RARITY = 1000
PER_KEY = ("rarer_than", "resolve_after", "silence", "silent_after")
"""The settings that may differ by key."""
REPLACED = dict.fromkeys(
    ("open_after", "open_below"),
    "It is replaced by rarer_than (--rarer-than): page for what a key shows less often than once in "
    f"that many records, by default {DEFAULT_RARITY}.",
)


class IncidentSettings(Settings, frozen=True):
    """Incidents"""

    rarer_than: Annotated[
        float | str,
        about("Page for what a key shows less than once in N records, or in a time such as 1d.", metavar="N"),
    ] = DEFAULT_RARITY
    resolve_after: Annotated[
        int, about("Normal records in a row that resolve an incident.", ge=1, le=10**9)
    ] = 30
    silence: Annotated[bool, about("Page when a key or a live stream stops reporting.")] = True
    silent_after: (
        Annotated[
            float | str,
            about("Wait at least this long for a record. [1m for a key, 1h for the stream]", metavar="TIME"),
        ]
        | None
    ) = None
    retire_after: Annotated[
        float | str, about("End the incidents of a key that stays silent this long.", metavar="TIME")
    ] = "7d"

    def __post_init__(self) -> None:
        for name in ("rarer_than", "silent_after", "retire_after"):
            if (value := getattr(self, name)) is not None:
                msgspec.structs.force_setattr(self, name, _number_or_duration(name, value))

    @property
    def rare_records(self) -> float:
        """`rarer_than`, or its default if it is a duration."""
        return DEFAULT_RARITY if self.rare_seconds else float(self.rarer_than)

    @property
    def rare_seconds(self) -> float:
        """`rarer_than` if it is a duration, else 0."""
        is_duration = isinstance(self.rarer_than, str) and self.rarer_than != "inf"
        return seconds(self.rarer_than) if is_duration else 0.0

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """These settings as they are for some keys. Raises SettingsError if `changes` are not valid."""
        for name in changes:
            if name not in PER_KEY:
                hint = f" {REPLACED[name]}" if name in REPLACED else did_you_mean(name, PER_KEY)
                raise SettingsError(f"{name!r} is not an incident setting that can differ by key.{hint}")
        try:
            return msgspec.convert(msgspec.structs.asdict(self) | dict(changes), type(self), strict=False)
        except msgspec.ValidationError as error:
            raise SettingsError(str(error)) from None

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """From stored state, which may have settings that are gone, and null for an infinite one."""
        kept = {name: value for name, value in values.items() if name not in REPLACED and value is not None}
        return msgspec.convert(kept, cls)


def seconds(length: float | str) -> float:
    """A setting that is a number of seconds, or a duration."""
    return parse_duration(length) if isinstance(length, str) and length != "inf" else float(length)


def _number_or_duration(name: str, given: float | str) -> float | str:
    value = given
    with suppress(ValueError):
        value = float(value)
    with suppress(ValueError):
        if seconds(value) > 0:
            return "inf" if value == math.inf else value  # JSON has no infinity
    raise SettingsError(
        f"{name} = {given!r}: expected a number above 0, or a duration such as 90s, 8h or 1d."
    )


class NotifySettings(Settings, frozen=True):
    """Notifications"""

    webhook: Annotated[tuple[str, ...], about("Post incidents to this address as JSON.", metavar="URL")] = ()
    alertmanager: Annotated[
        tuple[str, ...], about("Send incidents to this Prometheus Alertmanager.", metavar="URL")
    ] = ()
    notify: Annotated[
        tuple[str, ...],
        about("Slack, PagerDuty, e-mail and so on, as an Apprise URL. Keep it in a variable.", metavar="URL"),
    ] = ()
    notify_max_age: Annotated[
        float,
        about("Incidents that were over this long ago go out as one summary.", metavar="SECONDS", gt=0),
    ] = 3600
    page_url: (
        Annotated[str, about("Where people open the live page. Notifications link to it.", metavar="URL")]
        | None
    ) = None

    def __post_init__(self) -> None:
        if self.page_url and not re.fullmatch(r"https?://[^\s/@#]+(/[^\s#]*)?", self.page_url):
            raise SettingsError(
                "--page-url must start with http:// or https://, and have no password, space or # in it."
            )
