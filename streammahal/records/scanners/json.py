"""The scanner of plain JSON objects. Fields are known by a hash of their dotted path, as spelt in JSON."""

import math
from typing import Any

import numpy as np
from numba import types

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import kernel, step
from streammahal.records.scanners.cells import (
    IGNORED,
    NEWLINE,
    QUOTE,
    SPACE,
    TAB,
    TEXT,
    UNMET,
    is_usable,
    take_cell,
)
from streammahal.records.scanners.numbers import COMMA, MINUS, POINT, ZERO, byte_at, is_digit, read_number

MAX_DEPTH = 32
MAX_PATH = 300

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COLON, BACKSLASH, RETURN = b"{}[]:\\\r"
_SEED, _PRIME = 0xCBF29CE484222325 - 2**64, 0x100000001B3  # FNV-1a, in signed 64 bits
_NULL, _NAN, _TRUE, _FALSE = (int.from_bytes(word) for word in (b"null", b"NaN", b"true", b"false"))
_ESCAPED = np.array([byte in b'"\\/bfnrt' for byte in range(256)])
_HEXADECIMAL = np.array([byte in b"0123456789abcdefABCDEF" for byte in range(256)])

# The name that was last read at each place in a record. Most records repeat them.
_NAME = np.dtype([(field, np.int64) for field in ("start", "length", "parent", "path", "role")])
_NAMES_KEPT = 256

_memcmp = types.ExternalFunction("memcmp", types.intc(types.intp, types.intp, types.intp))


def hash_path(spelling: bytes) -> int:
    path = _SEED
    for byte in spelling:
        path = ((path ^ byte) * _PRIME + 2**63) % 2**64 - 2**63
    return path


@step
def _extend(path: int, byte: int) -> int:
    return np.int64(np.uint64(path ^ byte) * np.uint64(_PRIME))  # type: ignore[return-value]


@step
def _extend_by_index(path: int, index: int) -> int:
    unit = 1
    while unit * 10 <= index:
        unit *= 10
    while unit:
        path = _extend(path, ZERO + index // unit % 10)
        unit //= 10
    return path


@step
def _role_of(path: int, paths: Ints, roles: Ints) -> int:
    low, high = 0, len(paths)
    while low < high:
        middle = (low + high) >> 1
        if paths[middle] == path:
            return roles[middle]  # type: ignore[no-any-return]
        low, high = (middle + 1, high) if paths[middle] < path else (low, middle)
    return UNMET


@step
def _skip_space(data: Bytes, i: int, end: int) -> int:
    while byte_at(data, i, end) <= SPACE and byte_at(data, i, end) in (SPACE, NEWLINE, TAB, RETURN):
        i += 1
    return i


@step
def _read_string(data: Bytes, i: int, end: int) -> tuple[int, bool]:
    """Where the string whose text starts at `i` closes (-1 if malformed), and whether it has escapes."""
    escapes = False
    while byte_at(data, i, end) != QUOTE:
        byte = byte_at(data, i, end)
        if byte < SPACE:
            return -1, escapes
        if byte == BACKSLASH:
            escapes = True
            i += 1
            if byte_at(data, i, end) == ord("u"):
                for digit in range(i + 1, i + 5):
                    if not _HEXADECIMAL[byte_at(data, digit, end)]:
                        return -1, escapes
            elif not _ESCAPED[byte_at(data, i, end)]:
                return -1, escapes
        i += 1
    return i, escapes


@step
def _read_name(data: Bytes, i: int, end: int, parent: int, paths: Ints, roles: Ints, name: Any) -> bool:
    """Make `name` the quoted name at `i`, unless it is that already. False if there is none."""
    address = np.intp(data.ctypes.data)
    may_repeat = name.parent == parent and 0 < name.length <= end - i
    if may_repeat and _memcmp(address + name.start, address + i, name.length) == 0:
        return True
    stop, _ = _read_string(data, i + 1, end)
    if byte_at(data, i, end) != QUOTE or stop < 0:
        return False
    path = parent
    for letter in range(i + 1, stop):
        path = _extend(path, byte_at(data, letter, stop))
    name.start, name.length, name.parent = i, stop + 1 - i, parent
    name.path, name.role = path, _role_of(path, paths, roles)
    return True


@step
def _take_scalar(data: Bytes, i: int, end: int, role: int, values: Floats, spans: Ints) -> int:
    """Take the value at `i`; where it stops, or -1 if it is not plain."""
    byte = byte_at(data, i, end)
    first = i + (byte == MINUS)
    if is_digit(byte_at(data, first, end)):
        if (byte_at(data, first, end) == ZERO) & is_digit(byte_at(data, first + 1, end)):
            return -1
        value, after = read_number(data, i, end, POINT)
        if role >= 0:
            values[role] = value
            return -1 if math.isnan(value) else after
        start, stop = i, after
    elif byte == QUOTE:
        stop, escapes = _read_string(data, i + 1, end)
        if stop < 0 or (escapes and role not in (IGNORED, TEXT)):
            return -1
        start, after = i + 1, stop + 1
    else:
        word, after = 0, i
        while after < i + 5 and ord("a") <= byte_at(data, after, end) | 32 <= ord("z"):
            word = word << 8 | byte_at(data, after, end)
            after += 1
        if word not in (_NULL, _NAN, _TRUE, _FALSE):
            return -1
        start, stop = i, (i if word in (_NULL, _NAN) else after)
    return after if after >= 0 and take_cell(data, start, stop, role, POINT, values, spans) else -1


@step
def _scan_object(
    data: Bytes,
    i: int,
    end: int,
    paths: Ints,
    roles: Ints,
    values: Floats,
    spans: Ints,
    stack: Ints,
    names: Any,
) -> bool:
    i = _skip_space(data, i, end)
    if byte_at(data, i, end) != OPEN_OBJECT:
        return False
    i += 1
    depth, parent, length, count, closer, place = 0, _SEED, 0, 0, CLOSE_OBJECT, 0
    while True:
        i = _skip_space(data, i, end)
        if byte_at(data, i, end) == closer:
            i += 1
            if depth == 0:
                return _skip_space(data, i, end) == end
            depth -= 1
            parent, length, count, closer = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
            continue
        if count:
            if byte_at(data, i, end) != COMMA:
                return False
            i = _skip_space(data, i + 1, end)
        if closer == CLOSE_ARRAY:
            path, letters = _extend_by_index(parent, count), 6
            role = _role_of(path, paths, roles)
        else:
            name, place = names[place], (place + 1) % _NAMES_KEPT
            if not _read_name(data, i, end, parent, paths, roles, name):
                return False
            path, role, letters = name.path, name.role, name.length - 1
            i = _skip_space(data, i + name.length, end)
            if byte_at(data, i, end) != COLON:
                return False
            i = _skip_space(data, i + 1, end)
        if length + letters > MAX_PATH:
            return False
        count += 1
        byte = byte_at(data, i, end)
        if byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == len(stack):
                return False
            stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = parent, length, count, closer
            depth, parent, length, count = depth + 1, _extend(path, POINT), length + letters + 1, 0
            closer = CLOSE_OBJECT if byte == OPEN_OBJECT else CLOSE_ARRAY
            i += 1
        else:
            i = _take_scalar(data, i, end, role, values, spans)
            if i < 0:
                return False


@kernel
def scan_json(
    row: int, data: Bytes, bounds: Ints, required: Ints, values: Floats, spans: Ints, paths: Ints, roles: Ints
) -> int:
    """Read the records from `row` on, and give the first that is not plain. `paths` is sorted."""
    stack, names = np.empty((MAX_DEPTH - 1, 4), np.int64), np.zeros(_NAMES_KEPT, _NAME)
    while row < len(values):
        start, end = max(bounds[0, row], 0), min(bounds[1, row], len(data))
        is_plain = _scan_object(data, start, end, paths, roles, values[row], spans[:, row], stack, names)
        if not (is_plain and is_usable(values[row], spans[:, row], required)):
            break
        row += 1
    return row
