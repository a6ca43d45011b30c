"""An incident as people and receivers see it."""

import math
import secrets
from datetime import datetime
from typing import Literal

import msgspec

from streammahal.durations import format_duration
from streammahal.records.text import printable
from streammahal.records.times import format_time

# Only stored records still have the ending "silence".
Ending = Literal["recovery", "new_normal", "silence", "eviction", "end_of_input", "reset", "retired", "moved"]
Reason = Literal["level", "jump", "shift", "stuck", "silence", "backlog"]
Status = Literal["open", "escalated", "resolved", "summary"]
Severity = Literal["warning", "critical"]
Unit = Literal["record", "window"]

_SHARE_WORTH_SAYING = 0.15
_LONGEST_NAME = 100
_ENDING_WORDS = {
    "recovery": "recovered",
    "new_normal": "accepted as the new normal",
    "silence": "fell silent",
    "eviction": "dropped to make room for other keys",
    "end_of_input": "not yet recovered when the input ended",
    "reset": "reset by an operator",
    "retired": "given up, as the key has stopped reporting",
    "moved": "closed without a recovery, as the key moved to another partition",
}
_SILENCE_ENDING_WORDS = {
    "end_of_input": "still silent when the input ended",
    "retired": "given up",
    "moved": "the key moved to another partition",
}
_VERBS = {"jump": ("dropped to ", "jumped to "), "shift": ("is running low at ", "is running high at ")}


class Reading(msgspec.Struct, frozen=True):
    """A feature's part in an incident's worst record."""

    feature: str
    observed: float
    expected: float
    share: float


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    """One problem on one key, as it opened, escalated or resolved. Encoded by msgspec, this is its JSON."""

    id: str
    key: str | None
    status: Status
    severity: Severity
    reason: Reason = "level"
    message: str
    ended_by: Ending | None
    start: int
    """Row or offset of the first flag, or of the last record before a silence."""
    end: int
    """Row or offset of the last flag so far."""
    start_time: str | float | None
    end_time: str | float | None
    count: int
    rarity: float = 0.0
    """The key shows something like the rarest flag once in this many rows; 0 if that is not known."""
    unit: Unit = "record"
    """What a row is, and so what `count` and `rarity` count."""
    peak: float
    """The largest `distance_sq / threshold_sq`."""
    peak_at: int
    causes: tuple[Reading, ...]
    first_severity: Severity
    """The severity on opening."""
    topic: str | None
    partition: int | None

    @property
    def is_open(self) -> bool:
        return self.status in ("open", "escalated")


def example() -> Incident:
    """A made-up incident with a new id, to try a receiver with."""
    causes = Reading("flow", 12.1, 31.8, 0.9), Reading("pressure", 4.2, 4.1, 0.1)
    return Incident(
        id=secrets.token_hex(8),
        key="test",
        status="open",
        severity="warning",
        message=f"This is a test from streammahal. A real one reads: {describe('pump-7', causes, 4, None)}",
        ended_by=None,
        start=0,
        end=3,
        start_time=None,
        end_time=None,
        count=4,
        rarity=25_000,
        peak=2.5,
        peak_at=1,
        causes=causes,
        first_severity="warning",
        topic=None,
        partition=None,
    )


def describe(
    subject: str | None,
    causes: tuple[Reading, ...],
    count: int,
    ended_by: Ending | None,
    reason: str = "level",
    unit: Unit = "record",
) -> str:
    """One line, such as "pump-7: flow 12.1, expected 31.8 given the other readings"."""
    said = causes[:1] + tuple(cause for cause in causes[1:] if cause.share >= _SHARE_WORTH_SAYING)
    words = "; ".join(_compare(cause, reason) for cause in said) or f"a {unit} far from the usual"
    if reason == "level" and len(causes) > 1:
        words += " given the other readings"
    if ended_by:
        flagged = f"1 flagged {unit}" if count == 1 else f"{count:,} flagged {unit}s"
        words = f"{_ENDING_WORDS[ended_by]}, after {flagged}. At the peak: {words}"
    return _about(subject, words)


def describe_silence(
    subject: str | None, place: str, start: float, end: float, ended_by: Ending | None, *, is_stream: bool
) -> str:
    """Such as "web-2: no record since 2025-03-03T08:13:00Z". The last record was at `place` and `start`."""
    moment = format_time(start)
    since = f"since {moment if isinstance(moment, str) else place}"
    if ended_by == "recovery":
        length = f" after {format_duration(end - start)}" if isinstance(moment, str) and end > start else ""
        words = f"{'the stream is ' * is_stream}reporting again{length}"
    elif ended_by:
        words = f"{_SILENCE_ENDING_WORDS.get(ended_by, _ENDING_WORDS[ended_by])}; no record {since}"
    else:
        words = f"{'the whole stream has ' * is_stream}stopped reporting; no record {since}"
    return _about(subject, words)


def seconds_of(moment: str | float | None) -> float:
    """An incident's `start_time` or `end_time` as a number; NaN if it has none."""
    if isinstance(moment, str):
        return datetime.fromisoformat(moment).timestamp()
    return math.nan if moment is None else moment


def place_of(position: int, topic: str | None, unit: Unit) -> str:
    """Such as "offset 7442". Windows are numbered as rows, on Kafka too."""
    return f"{'offset' if topic and unit == 'record' else 'row'} {position}"


def short_name(name: str) -> str:
    """A key or a feature's name, fit for one line of a message."""
    return printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")


def _about(subject: str | None, words: str) -> str:
    return f"{short_name(subject)}: {words}" if subject else words


def _compare(cause: Reading, reason: str) -> str:
    name = short_name(cause.feature)
    if reason == "stuck":
        return f"{name} has not moved from {cause.observed:z.12g}"
    verb = _VERBS.get(reason, ("", ""))[cause.observed > cause.expected]
    return f"{name} {verb}{_numbers(cause)}"


def _numbers(cause: Reading) -> str:
    """Both numbers to the same digit: three figures, or as many as show their difference."""
    size = max(abs(cause.observed), abs(cause.expected)) or 1.0
    difference = abs(cause.observed - cause.expected) or size
    magnitude = math.floor(math.log10(size))
    decimals = max(2 - magnitude, 1 - math.floor(math.log10(difference)))
    spec = f"z.{max(decimals, 0)}f" if -5 < magnitude < 15 else f".{min(magnitude + decimals + 1, 17)}g"
    return f"{cause.observed:{spec}}, expected {cause.expected:{spec}}"
