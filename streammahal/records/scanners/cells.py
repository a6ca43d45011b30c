"""What the scanners share: a cell goes where its column's role says."""

import math

import numpy as np

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import in_place, step
from streammahal.records.scanners.numbers import POINT, byte_at, read_number

# A role is one of these, or else the index of a feature.
IGNORED = -1
TEXT = -2
"""Ignored, but for a plain number, which may show that it is a feature after all."""
UNKNOWN = -3
"""Any value is evidence."""
UNMET = -4
"""No record had this name before, so the settings may yet give it a role."""
SPAN = -5
"""Kept as text. The roles from here down are the parts of the time, and then keys, names and the like."""
TIME_PARTS = 6
ANY_FEATURE = 0

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "nil", "-", "--", "?", "\\n"}
    | {"undefined", "unavailable", "unknown", "missing", "no data"}
)
BOOLEANS = {"true": 1.0, "false": 0.0}

SPACE, TAB, NEWLINE, QUOTE = b' \t\n"'

_WORDS = dict.fromkeys(sorted(word for word in MISSING if len(word) < 8), math.nan) | BOOLEANS
_SPELLINGS = np.array([int.from_bytes(b"\1" + word.encode()) for word in _WORDS])
_MEANINGS = np.array(list(_WORDS.values()))


@step
def trim(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    while byte_at(data, start, stop) == SPACE:
        start += 1
    while start < stop and byte_at(data, stop - 1, stop) == SPACE:
        stop -= 1
    return start, stop


@step
def _read_word(data: Bytes, start: int, stop: int) -> tuple[float, bool]:
    """The value of a boolean or of a word for "missing", and whether the cell is one."""
    if stop - start < 8:
        word = 1
        for i in range(start, stop):
            byte = byte_at(data, i, stop)
            word = word << 8 | (byte | 32 if ord("A") <= byte <= ord("Z") else byte)
        for index in range(len(_SPELLINGS)):
            if word == _SPELLINGS[index]:
                return _MEANINGS[index], True
    return math.nan, False


@step
def take_cell(data: Bytes, start: int, stop: int, role: int, mark: int, values: Floats, spans: Ints) -> bool:
    """False if the cell takes a closer look."""
    if role in (IGNORED, UNMET):
        return role == IGNORED
    start, stop = trim(data, start, stop)
    if role <= SPAN:
        spans[SPAN - role, 0], spans[SPAN - role, 1] = start, stop
        return True
    value, after = read_number(data, start, stop, POINT if role == TEXT and mark < 0 else mark)
    is_read = not math.isnan(value)
    if after != stop:
        value, is_read = _read_word(data, start, stop)
    if role >= 0:
        values[role] = value
        return is_read
    return after != stop and math.isnan(value) and (is_read or role == TEXT)


@step
def is_usable(values: Floats, spans: Ints, required: Ints) -> bool:
    """`required` has the roles of the texts that a record must have, and perhaps ANY_FEATURE."""
    has_number = False
    for value in values:
        if not math.isnan(value):
            has_number = True
            break
    for role in required:
        if not (has_number if role == ANY_FEATURE else spans[SPAN - role, 0] < spans[SPAN - role, 1]):
            return False
    return True


@in_place
def _join_spans(data: Bytes, starts: Ints, stops: Ints, joined: Bytes) -> None:
    size = 0
    for row in range(len(starts)):
        for i in range(starts[row], stops[row]):
            joined[np.uint64(size)] = byte_at(data, i, len(data))
            size += 1
        joined[size] = NEWLINE
        size += 1


def join_spans(data: Bytes, starts: Ints, stops: Ints) -> Bytes:
    """With a line break after each."""
    joined = np.empty(int((stops - starts).sum()) + len(starts), np.uint8)
    _join_spans(data, starts.copy(), stops.copy(), joined)
    return joined
