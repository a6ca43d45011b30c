"""Settings of the detector that a command runs, of single keys, and of what it prints."""

import math
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import msgspec

from streammahal import defaults
from streammahal.errors import SettingsError
from streammahal.records.text import printable
from streammahal.settings import Settings, about
from streammahal.stream.schedule import epoch, weekly_spans, zone


class ModelSettings(Settings, frozen=True):
    """Detector"""

    # None means "not given": a stored model then keeps its own value.
    alpha: (
        Annotated[float, about(f"Share of normal records to flag. [{defaults.ALPHA}]", gt=0, lt=1)] | None
    ) = None
    metric: Annotated[defaults.Metric, about(f"The distance. [{defaults.METRIC}]")] | None = None
    textbook: Annotated[bool, about("No forgetting, no robustness, plain chi-square.")] | None = None
    halflife: (
        Annotated[float, about(f"Rows after which a row has half its weight. [{defaults.HALFLIFE}]", ge=1)]
        | None
    ) = None
    warmup: (
        Annotated[
            int,
            about(f"Rows to learn before the first verdict. [{defaults.LEAST_WARMUP}, more if wide]", ge=0),
        ]
        | None
    ) = None
    relearn_after: (
        Annotated[
            int,
            about(
                f"Flagged rows after which a lasting change is the new normal. [{defaults.RELEARN_AFTER}]",
                ge=1,
            ),
        ]
        | None
    ) = None
    freeze_after: Annotated[int, about("Stop learning after this many rows a model.", ge=0)] | None = None
    resolution: (
        Annotated[dict[str, float], about("A feature's smallest step that matters.", metavar="NAME=STEP,...")]
        | None
    ) = None
    direction: (
        Annotated[
            dict[str, Literal["up", "down"]],
            about("Features where only a rise, or a fall, matters.", metavar="NAME=up|down,..."),
        ]
        | None
    ) = None
    least_change: (
        Annotated[
            float | str | dict[str, float | str],
            about("The least departure to flag, such as 2 or 5%.", metavar="SIZE|NAME=SIZE,..."),
        ]
        | None
    ) = None
    missing: (
        Annotated[tuple[float, ...], about("Values that mean 'no reading', such as -999.", metavar="A,B")]
        | None
    ) = None
    period: (
        Annotated[float | str, about("A cycle besides the day and the week: 8h, or rows.", metavar="TIME")]
        | None
    ) = None
    timezone: (
        Annotated[str, about("The clock of cycles and mutes, such as Europe/Berlin.", metavar="ZONE")] | None
    ) = None
    drift: (
        Annotated[
            float, about(f"Extra standard deviations for wandering features. [{defaults.DRIFT:g}]", ge=0)
        ]
        | None
    ) = None
    robust: Annotated[bool, about("Keep strange rows out of the model. [on]")] | None = None
    calibrate: Annotated[bool, about("Fit the threshold to the stream's tail. [on]")] | None = None
    smooth: Annotated[bool, about("Flag small lasting shifts too. [on]")] | None = None
    max_keys: Annotated[int, about(f"Most models to keep. [{defaults.MAX_KEYS}]", ge=1)] | None = None


class Mute(Settings, frozen=True, omit_defaults=True):
    """The records of some keys, at some times. They page no one and are not learned."""

    keys: str
    """A pattern such as "web-*". Only "*" covers a stream without keys."""
    start: str | None = msgspec.field(default=None, name="from")
    until: str | None = None
    weekly: str | None = None
    timezone: str | None = None
    """The zone of the three times above, in place of the detector's."""
    note: str | None = None

    def __post_init__(self) -> None:
        zone(self.timezone)
        start, end = self.span(None)
        if start >= end:
            raise ValueError(f"it would end at {self.until}, which is not after its start, {self.start}")
        if self.weekly is not None:
            weekly_spans(self.weekly)

    def fits(self, key: str | None) -> bool:
        return fnmatchcase(key or "", self.keys)

    def span(self, timezone: str | None) -> tuple[float, float]:
        """From and until, in seconds since the epoch."""
        timezone = self.timezone or timezone
        return (
            -math.inf if self.start is None else epoch(self.start, timezone),
            math.inf if self.until is None else epoch(self.until, timezone),
        )

    def __str__(self) -> str:
        parts = {"from": self.start, "until": self.until, "weekly": self.weekly, "in": self.timezone}
        when = " ".join(f"{word} {text}" for word, text in parts.items() if text) or "at all times"
        return printable(f"{self.keys} {when}" + (f" ({self.note})" if self.note else ""))


class KeySettings(Settings, frozen=True):
    """The config file's tables, which have no flags."""

    overrides: dict[str, dict[str, Any]] | None = None
    """Detector and incident settings by key pattern. With None, a stored model keeps its own."""
    mute: tuple[Mute, ...] = ()

    @classmethod
    def read(cls, tables: dict[str, Any], place: str = "") -> Self:
        try:
            # As plain data first, so that a date is the same as one in quotes.
            return msgspec.convert(msgspec.to_builtins(tables), cls)
        except (ValueError, TypeError) as error:
            raise SettingsError(f'{place}{error}. Write [overrides."PATTERN"] and [[mute]] tables.') from None

    def without_keys(self) -> "KeySettings":
        """The part that applies to a stream with no keys."""
        return KeySettings(mute=tuple(each for each in self.mute if each.keys == "*"))


class OutputSettings(Settings, frozen=True):
    """Output"""

    emit: Annotated[Literal["outliers", "all", "incidents"], about("What goes to stdout.")] = "outliers"
    explain: Annotated[
        tuple[str, ...],
        about("Give causes for these rows too: 17, 300..320, TIME..TIME or all.", metavar="ROWS,..."),
    ] = ()


class DetectSettings(Settings, frozen=True):
    """Stored files"""

    model: Annotated[str, about("Resume from this model, and save to it.", metavar="FILE")] | None = None
    save: Annotated[bool, about("--no-save is a back-test: it leaves --model alone and notifies no one.")] = (
        True
    )
    rejects: Annotated[str, about("Write bad records here, with reasons.", metavar="FILE")] | None = None
    report: Annotated[str, about("Write a self-contained page.", metavar="FILE.html")] | None = None
