"""An incident as people and receivers see it."""

import math
import secrets
from typing import Literal

import msgspec

from streammahal.records.text import printable

Ending = Literal["recovery", "new_normal", "silence", "eviction", "end_of_input"]
Severity = Literal["warning", "critical"]

CRITICAL_PEAK = 10
_SHARE_WORTH_SAYING = 0.15
_LONGEST_NAME = 100
_ENDING_WORDS = {
    "recovery": "recovered",
    "new_normal": "accepted as the new normal",
    "silence": "fell silent",
    "eviction": "dropped to make room for other keys",
    "end_of_input": "not yet recovered when the input ended",
}


class Reading(msgspec.Struct, frozen=True):
    """A feature's part in an incident's worst record."""

    feature: str
    observed: float
    expected: float
    share: float


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    """One problem on one key, as it opened or as it resolved. Encoded by msgspec, this is its JSON."""

    id: str
    key: str | None
    status: Literal["open", "resolved"]
    severity: Severity
    message: str
    ended_by: Ending | None
    start: int
    """Row or offset of the first flag."""
    end: int
    """Row or offset of the last flag so far."""
    start_time: str | float | None
    end_time: str | float | None
    count: int
    peak: float
    """The largest `distance_sq / threshold_sq`."""
    peak_at: int
    causes: tuple[Reading, ...]
    first_severity: Severity
    """The severity on opening, for receivers that need the same label to resolve."""
    topic: str | None
    partition: int | None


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
        peak=2.5,
        peak_at=1,
        causes=causes,
        first_severity="warning",
        topic=None,
        partition=None,
    )


def severity_of(peak: float) -> Severity:
    return "critical" if peak >= CRITICAL_PEAK else "warning"


def describe(subject: str | None, causes: tuple[Reading, ...], count: int, ended_by: Ending | None) -> str:
    """One line, such as "pump-7: flow 12.1, expected 31.8 given the other readings"."""
    said = causes[:1] + tuple(cause for cause in causes[1:] if cause.share >= _SHARE_WORTH_SAYING)
    words = "; ".join(map(_compare, said)) + (" given the other readings" if len(causes) > 1 else "")
    if ended_by:
        records = "1 flagged record" if count == 1 else f"{count:,} flagged records"
        words = f"{_ENDING_WORDS[ended_by]}, after {records}. At the peak: {words}"
    return f"{short_name(subject)}: {words}" if subject else words


def short_name(name: str) -> str:
    """A key or a feature's name, fit for one line of a message."""
    return printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")


def _compare(cause: Reading) -> str:
    """Both numbers to the same digit: three figures, or as many as show their difference."""
    size = max(abs(cause.observed), abs(cause.expected)) or 1.0
    difference = abs(cause.observed - cause.expected) or size
    magnitude = math.floor(math.log10(size))
    decimals = max(2 - magnitude, 1 - math.floor(math.log10(difference)))
    spec = f"z.{max(decimals, 0)}f" if -5 < magnitude < 15 else f".{min(magnitude + decimals + 1, 17)}g"
    return f"{short_name(cause.feature)} {cause.observed:{spec}}, expected {cause.expected:{spec}}"
