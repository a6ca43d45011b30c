"""The scanner of times: epochs in any unit, and ISO 8601 with its everyday liberties."""

import math

import numpy as np

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import in_place, step
from streammahal.records.scanners.cells import SPACE
from streammahal.records.scanners.numbers import (
    COMMA,
    MINUS,
    PLUS,
    POINT,
    ZERO,
    byte_at,
    is_digit,
    read_number,
)

LAST_SECOND = 6e10  # some 1,900 years from 1970

_COLON, _SLASH, _T = b":/t"
_AM, _PM, _Z, _UTC, _GMT = (int.from_bytes(word) for word in (b"am", b"pm", b"z", b"utc", b"gmt"))
_UNREAD = (math.nan, math.nan)
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@step
def _read_part(data: Bytes, i: int, end: int, most: int) -> tuple[int, int]:
    """A number of up to `most` digits (-1 if there is none), and where it stops."""
    value, start = 0, i
    while i < start + most and is_digit(byte_at(data, i, end)):
        value = value * 10 + byte_at(data, i, end) - ZERO
        i += 1
    return (value if i > start else -1), i


@step
def _read_fraction(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """In millionths. Further digits are dropped."""
    millionths, i = _read_part(data, start, end, 6)
    _, stop = _read_part(data, i, end, 12)
    return max(millionths, 0) * 10 ** (start + 6 - i), stop


@step
def _read_word(data: Bytes, i: int, end: int) -> tuple[int, int]:
    word = 0
    i += byte_at(data, i, end) == SPACE
    while word < 1 << 24 and ord("a") <= byte_at(data, i, end) | 32 <= ord("z"):
        word = word << 8 | byte_at(data, i, end) | 32
        i += 1
    return word, i


@step
def _read_clock(data: Bytes, i: int, end: int) -> tuple[float, float]:
    """Microseconds since midnight in UTC, and the offset in seconds if one is written."""
    hour, i = _read_part(data, i, end, 2)
    if byte_at(data, i, end) != _COLON:
        return _UNREAD
    minute, i = _read_part(data, i + 1, end, 2)
    second, microsecond, offset = 0, 0, 0
    if byte_at(data, i, end) == _COLON:
        second, i = _read_part(data, i + 1, end, 2)
    if byte_at(data, i, end) in (POINT, COMMA):
        microsecond, i = _read_fraction(data, i + 1, end)
    word, i = _read_word(data, i, end)
    if word in (_AM, _PM) and 1 <= hour <= 12:
        hour = hour % 12 + 12 * (word == _PM)
        word, i = _read_word(data, i, end)
    sign = byte_at(data, i, end)
    has_offset = sign in (PLUS, MINUS)
    if has_offset:
        hours, i = _read_part(data, i + 1, end, 2)
        minutes, i = _read_part(data, i + (byte_at(data, i, end) == _COLON), end, 2)
        if not (0 <= hours < 24 and minutes < 60):
            return _UNREAD
        offset = (hours * 60 + max(minutes, 0)) * (1 if sign == PLUS else -1)
    if i == end and word in (0, _Z, _UTC, _GMT) and 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60:
        clock = ((hour * 60 + minute - offset) * 60 + second) * 1e6 + microsecond
        return clock, offset * 60.0 if has_offset else math.nan
    return _UNREAD


@step
def _read_date(data: Bytes, start: int, end: int) -> tuple[float, float]:
    year, i = _read_part(data, start, end, 4)
    mark = byte_at(data, i, end)
    month, i = _read_part(data, i + 1, end, 2)
    if year < 1000 or mark not in (MINUS, _SLASH) or byte_at(data, i, end) != mark or not 1 <= month <= 12:
        return _UNREAD
    day, i = _read_part(data, i + 1, end, 2)
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return _UNREAD
    past = year - 1
    days: int = past * 365 + past // 4 - past // 100 + past // 400 - 719_162
    days += int(_DAYS_BEFORE[month - 1]) + (leap and month > 2) + day - 1
    if i == end:
        return days * 86_400.0, math.nan
    if byte_at(data, i, end) | 32 not in (_T, SPACE):
        return _UNREAD
    clock, offset = _read_clock(data, i + 1, end)
    return (days * 86_400e6 + clock) / 1e6, offset


@in_place
def scan_times(data: Bytes, spans: Ints, seconds: Floats, offsets: Floats) -> None:
    """NaN for any other spelling. Epochs in milli-, micro- and nanoseconds are known by their size."""
    for row in range(len(spans)):
        start, end = spans[row, 0], min(spans[row, 1], len(data))
        value, offset = _read_date(data, start, end)
        for mark in (POINT, COMMA):
            if math.isnan(value):
                value, stop = read_number(data, start, end, mark)
                size = abs(value)
                unit = 1e9 if size >= 1e17 else 1e6 if size >= 1e14 else 1e3 if size >= 1e11 else 1.0
                value = value / unit if stop == end else math.nan
        seconds[row], offsets[row] = (value, offset) if abs(value) <= LAST_SECOND else _UNREAD
