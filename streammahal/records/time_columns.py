"""Which columns of a record hold times, and which of those is the record's own."""

import math
import re

from streammahal.records.names import words_of
from streammahal.records.numbers import parse_number
from streammahal.records.times import EXCEL, LEAST_EPOCH, format_of, seconds_of

_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(\b|[Tt_])|(19|20)\d\d-[01]\d$|\d{8}[Tt]\d{4}"
    r"|\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\4\d{4}\b"
    r"|\d\d?/\d\d?/\d\d\b|([A-Za-z]{3} )?[A-Za-z]{3,9} +\d\d?\w{0,2},? \d\d(\d\d\b|:\d\d)"
)
_CLOCK = re.compile(r"\d\d?(:\d\d|\.\d\d\.\d\d$)")
_STAMP = {"timestamp", "ts", "datetime", "date"}
_TIME = _STAMP | {"time", "epoch", "unixtime"}
_DETAIL = {"stamp", "event", "unix", "utc", "local", "s", "sec", "seconds", "ms", "millis", "us", "ns"}
_MOMENT = _TIME | {"t", "created", "updated", "received", "sent"}
_BOOKKEEPING = re.compile("(load|ingest|import|export|insert|process|updated|modified|receiv|batch|stop|end)")
_PARTS = (
    "year|yr|yy|yyyy",
    "month|mo|mon|mm",
    "day|dy|dd",
    "hour|hr|hh",
    "minute|min|mn|mm",
    "second|sec|ss",
)
_CLOCK_TEMPLATES = ("", " {}:00", " {}:{}", " {}:{}:{}")
_YEAR = 365 * 86_400


def says_time(name: str) -> bool:
    """Whether the name says that this is the time, and nothing else."""
    words = set(words_of(name))
    return bool(words & _TIME) and words <= _TIME | _DETAIL


def may_be_excel(name: str) -> bool:
    """A name with a unit, such as `time_s`, holds no days."""
    return words_of(name)[-1:] in (["time"], ["date"], ["datetime"], ["timestamp"])


def times_in(fields: dict[str, str], names: list[str]) -> list[str]:
    """Those of the named fields that hold times, the likeliest to be the record's own first."""
    found = [name for name in names if _is_time(name, fields[name])]
    # `sent` or `cpu_time` may hold an epoch, or a measurement that is as large. The other times tell.
    for name in names:
        words = set(words_of(name))
        if (
            name not in found
            and (words & _MOMENT or name == "0")
            and (moment := seconds_of(fields[name])) >= 1e9
        ):
            own = (seconds_of(text) for each, text in fields.items() if says_time(each))
            epochs = [each for each in own if each > LEAST_EPOCH]
            is_likely = moment < 2.2e9 and not words <= {"sent", "received", "bytes", "total"}
            found += [name] * (abs(moment - epochs[0]) < _YEAR if epochs else is_likely)

    def rank(name: str) -> tuple[bool, ...]:
        text, is_bookkeeping = fields[name], any(map(_BOOKKEEPING.match, words_of(name)))
        return is_bookkeeping, not says_time(name), _is_day(text), bool(_CLOCK.match(text))

    parts = _parts({name: fields[name] for name in names}, 0) if len(names) > 2 else ()
    return sorted(found, key=rank) + list(parts)


def own_time(fields: dict[str, str], times: list[str]) -> tuple[tuple[str, ...], str]:
    """The columns that make up the record's time, and how they are put together."""
    days = [name for name in times if _is_day(fields[name])]
    clocks = [name for name in fields if _CLOCK.match(fields[name])]
    if whole_days := [name for name in times if _is_excel_day(name, fields[name])]:
        days += whole_days
        clocks += [name for name in times if says_time(name) and 0 <= seconds_of(fields[name]) < 1]
    if days and clocks and times[0] in (days[0], clocks[0]):
        return (days[0], clocks[0]), "{} {}"
    if times[0] in days and (hours := _parts(fields, 3)):
        return (times[0], *hours), "{}" + _CLOCK_TEMPLATES[len(hours)]
    if times[0] in (parts := _parts(fields, 0)):
        return parts, "{}-{}-{}" + _CLOCK_TEMPLATES[len(parts) - 3]
    return (times[0],), "{}"


def _is_time(name: str, text: str) -> bool:
    words, number = words_of(name), parse_number(text)
    if number is None and _DATE.match(text):
        return True
    if not words or not any(letter.isdigit() for letter in text):
        return False
    if words[-1] in _STAMP or says_time(name):
        return number is None or not math.isnan(seconds_of(text))  # "35 ms" is a duration
    return number is not None and (
        number.is_integer() if name == "t" else words[-1] == "at" and number >= 1e9
    )


def _is_day(text: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d{6}|\d\d?([-.])\w+\2\d\d", text) or _DATE.match(text)) and not (
        re.search(r"\d[:Tt]\d", text)
    )


def _is_excel_day(name: str, text: str) -> bool:
    return format_of(text, may_be_excel(name)) == EXCEL and seconds_of(text).is_integer()


def _parts(fields: dict[str, str], first: int) -> tuple[str, ...]:
    """Columns of whole numbers for the year, the month and so on, from the part `first` up to a gap."""
    found: list[str] = []
    for part in _PARTS[first:]:
        fitting = (name for name in fields if re.fullmatch(part, "".join(words_of(name)).lstrip("#")))
        if not (name := next((each for each in fitting if each not in found and fields[each].isdigit()), "")):
            break
        found.append(name)
    return tuple(found) if first + len(found) >= 3 else ()
