"""Plain decimal numbers, rounded as Python rounds them."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from streammahal.arrays import Bytes
from streammahal.compiling.jit import step

POINT, COMMA, PLUS, MINUS, ZERO = b".,+-0"


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 5^power, as the Eisel-Lemire method wants them rounded."""
    five = 5 ** abs(power)
    if power >= 0:
        bits = five << 128
    else:
        bits = (1 << (five.bit_length() + 127 if power >= -27 else 2 * five.bit_length() + 128)) // five + 1
    leading: int = bits >> (bits.bit_length() - 128)
    return divmod(leading, 1 << 64)


_LEAST_POWER, _GREATEST_POWER = -300, 80  # no subnormal result, and none above 1e100
_POWERS_OF_FIVE = np.array([_leading_bits(q) for q in range(_LEAST_POWER, _GREATEST_POWER + 1)], np.uint64)
_EACH = 0x0101010101010101


@intrinsic  # type: ignore[untyped-decorator]
def _high_product(_context: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product of two uint64."""

    def build(_context: Any, builder: Any, _signature: Any, factors: Any) -> Any:
        wide = type(factors[0].type)(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.lshr(product, wide(64)), factors[0].type)

    return types.uint64(types.uint64, types.uint64), build


@intrinsic  # type: ignore[untyped-decorator]
def _load_eight(_context: Any, address: Any) -> Any:
    """Eight bytes as a uint64, the first lowest, as on every machine that numba supports."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()), align=1)

    return types.uint64(types.intp), build


@step
def byte_at(data: Bytes, i: int, end: int) -> int:
    """How scanners read: past `end` there is -1."""
    return np.int64(data[np.uint64(i)]) if i < end else -1  # type: ignore[return-value]


@step
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@step
def _nearest_double(digits: Any, power: int) -> Any:
    """digits * 10^power, correctly rounded (Lemire, "Number Parsing at a Gigabyte per Second", 2021)."""
    shift = leading_zeros(digits)
    digits <<= shift
    five = _POWERS_OF_FIVE[power - _LEAST_POWER]
    high, low = _high_product(digits, five[0]), digits * five[0]
    if np.int64(high) & 511 == 511:
        carry = _high_product(digits, five[1])
        low += carry
        high += np.uint64(carry > low)
    spare = (high >> np.uint64(63)) + np.uint64(9)
    mantissa = np.int64(high >> spare)
    if low <= 1 and -4 <= power <= 23 and mantissa & 3 == 1 and np.uint64(mantissa) << spare == high:
        mantissa -= 1  # exactly halfway: round to even
    exponent = (217706 * power >> 16) + 1076 + np.int64(spare) - np.int64(shift)
    return np.int64((exponent << 52) + ((mantissa + 1) >> 1)).view(np.float64)


@step
def _read_digits(data: Bytes, i: int, end: int, digits: Any) -> tuple[Any, int]:
    """Append a run of digits to an unsigned number, which wraps round past 19 of them."""
    while i + 8 <= end:
        word = np.int64(_load_eight(np.intp(data.ctypes.data) + i)) ^ _EACH * ZERO
        if (word | (word & _EACH * 15) + _EACH * 6) & ~(_EACH * 15):
            break
        # Eight digits at once: fold them in pairs, fours and eights.
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
        word = (word * 10_000 + (word >> 32)) & 0xFFFFFFFF
        digits = digits * np.uint64(100_000_000) + np.uint64(word)
        i += 8
    while is_digit(byte_at(data, i, end)):
        digits = digits * np.uint64(10) + np.uint64(byte_at(data, i, end) - ZERO)
        i += 1
    return digits, i


@step
def read_number(data: Bytes, i: int, end: int, mark: int) -> tuple[float, int]:
    """The number at `i` and where it stops (-1 if there is none). NaN if it is too long or large for here."""
    sign = byte_at(data, i, end)
    first = i + (sign == MINUS) + (sign == PLUS)
    digits, i = _read_digits(data, first, end, np.uint64(0))
    if i == first:
        return math.nan, -1
    power, count = 0, i - first
    if byte_at(data, i, end) == mark:
        fraction = i + 1
        digits, i = _read_digits(data, fraction, end, digits)
        if i == fraction:
            return math.nan, -1
        power = fraction - i
        count -= power
    while count > 19 and byte_at(data, first, end) in (ZERO, mark):
        count -= byte_at(data, first, end) == ZERO
        first += 1
    if byte_at(data, i, end) | 32 == ord("e"):
        direction = byte_at(data, i + 1, end)
        first = i + 1 + (direction == MINUS) + (direction == PLUS)
        exponent, i = _read_digits(data, first, end, np.uint64(0))
        if not 0 < i - first <= 4:
            return math.nan, -1
        power += -int(np.int64(exponent)) if direction == MINUS else int(np.int64(exponent))
    if count > 19 or not _LEAST_POWER <= power <= _GREATEST_POWER:
        return math.nan, i
    return (_nearest_double(digits, power) if digits else 0.0) * (1 - 2 * (sign == MINUS)), i
