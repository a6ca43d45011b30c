"""Single values as JSON text. Each function writes to `out` at `size`, and gives the new size."""

import numpy as np

from streammahal.arrays import Bytes
from streammahal.compiling.jit import routine, step
from streammahal.kafka.avro.program import CLOCK_PART, DATE_PART, UTC_PART

QUOTE, BACKSLASH, MINUS, POINT, ZERO, COLON, EQUALS = b'"\\-.0:='
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_BASE64 = np.frombuffer(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", np.uint8)
_ESCAPE = np.frombuffer(b"\\u00", np.uint8)
_NO_TIME = np.frombuffer(b'"out of range"', np.uint8)
_DAY = 86_400
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999


@step
def put(out: Bytes, size: int, byte: int) -> int:
    out[np.uint64(size)] = byte
    return size + 1


@step
def copy(out: Bytes, size: int, data: Bytes, start: int, end: int) -> int:
    while start < end:
        size = put(out, size, data[np.uint64(start)])
        start += 1
    return size


@step
def word(out: Bytes, size: int, text: Bytes) -> int:
    return copy(out, size, text, 0, len(text))


@routine
def integer(out: Bytes, size: int, number: int, least_digits: int) -> int:
    if number < 0:
        size = put(out, size, MINUS)
    first, rest = size, np.uint64(abs(number))
    while rest or size - first < least_digits:
        size = put(out, size, ZERO + int(np.int64(rest % np.uint64(10))))
        rest //= np.uint64(10)
    _reverse(out, first, size)
    return size


@step
def string(out: Bytes, size: int, data: Bytes, start: int, end: int) -> int:
    size = put(out, size, QUOTE)
    for at in range(start, end):
        byte = data[at]
        if byte < 0x20:
            size = put(out, put(out, word(out, size, _ESCAPE), _HEX[byte >> 4]), _HEX[byte & 15])
        elif byte in (QUOTE, BACKSLASH):
            size = put(out, put(out, size, BACKSLASH), byte)
        else:
            size = put(out, size, byte)
    return put(out, size, QUOTE)


@routine
def base64(out: Bytes, size: int, data: Bytes, start: int, end: int) -> int:
    size = put(out, size, QUOTE)
    for first in range(start, end, 3):
        bits = 0
        for at in range(first, first + 3):
            bits = bits << 8 | (int(np.int64(data[at])) if at < end else 0)
        for place in range(4):
            size = put(out, size, _BASE64[bits >> 18 - 6 * place & 63] if first + place <= end else EQUALS)
    return put(out, size, QUOTE)


@routine
def decimal(out: Bytes, size: int, data: Bytes, start: int, end: int, scale: int) -> int:
    """A big-endian integer in two's complement, of any length, over 10 ** scale."""
    is_negative = start < end and data[start] >= 0x80
    if is_negative:
        size = put(out, size, MINUS)
    first = size
    for at in range(start, end):  # the digits, lowest first, times 256 plus the next byte
        carry = int(np.int64(data[at]))
        carry = 0xFF - carry + (at == end - 1) if is_negative else carry
        for place in range(first, size):
            carry += (int(np.int64(out[place])) - ZERO) << 8
            out[place], carry = ZERO + carry % 10, carry // 10
        while carry:
            size, carry = put(out, size, ZERO + carry % 10), carry // 10
    while size - first <= scale:
        size = put(out, size, ZERO)
    if scale:
        for place in range(size, first + scale, -1):
            out[place] = out[place - 1]
        out[first + scale], size = POINT, size + 1
    _reverse(out, first, size)
    return size


@routine
def time(out: Bytes, size: int, ticks: int, per_second: int, parts: int) -> int:
    """As in RFC 3339, to the microsecond. A date alone is counted in days."""
    seconds, micros = ticks // per_second, ticks % per_second * 1_000_000 // per_second
    day, second = divmod(seconds, _DAY) if parts & CLOCK_PART else (ticks, 0)
    if not _FIRST_DAY <= day <= _LAST_DAY:
        return word(out, size, _NO_TIME)
    size = put(out, size, QUOTE)
    if parts & DATE_PART:
        size = _date(out, size, day)
    if parts & DATE_PART and parts & CLOCK_PART:
        size = put(out, size, ord("T"))
    if parts & CLOCK_PART:
        size = put(out, integer(out, size, second // 3600, 2), COLON)
        size = put(out, integer(out, size, second // 60 % 60, 2), COLON)
        size = integer(out, size, second % 60, 2)
    if micros:
        size = integer(out, put(out, size, POINT), micros, 6)
    if parts & UTC_PART:
        size = put(out, size, ord("Z"))
    return put(out, size, QUOTE)


@step
def _date(out: Bytes, size: int, day: int) -> int:
    """Counted in eras of 400 years whose years start on 1 March, so that a leap day comes last."""
    era, day = divmod(day + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    size = put(out, integer(out, size, 400 * era + year + (month >= 10), 4), MINUS)
    size = put(out, integer(out, size, (month + 2) % 12 + 1, 2), MINUS)
    return integer(out, size, day - (153 * month + 2) // 5 + 1, 2)


@step
def _reverse(out: Bytes, start: int, end: int) -> None:
    for offset in range((end - start) // 2):
        out[start + offset], out[end - 1 - offset] = out[end - 1 - offset], out[start + offset]
