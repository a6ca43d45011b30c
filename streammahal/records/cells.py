"""What the two scanners share.

A scanner reads the plain records of a batch straight into arrays, and leaves every other record, good or
bad, to `Columns.read`. That Python path defines the result: a scanner may decline a record but never differ.
"""

import math
import unicodedata

import numpy as np
import polars as pl

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import kernel, step
from streammahal.records.numbers import byte_at, read_number, says_missing

# A column's role: one of these, a lower number for a further text, or a feature's index.
# A record's texts are indexed by their roles.
KEY, TIME, LABEL, IGNORED, UNDECIDED = -3, -2, -1, -4, -5
ANY_FEATURE = 0
SPACE, TAB, NEWLINE, QUOTE = b' \t\n"'


@step
def trim(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    while byte_at(data, start, stop) == SPACE:
        start += 1
    while start < stop and byte_at(data, stop - 1, stop) == SPACE:
        stop -= 1
    return start, stop


@step
def take_cell(data: Bytes, start: int, stop: int, role: int, mark: int, values: Floats, spans: Ints) -> bool:
    """Put a cell's text where its role says; False if that takes a closer look."""
    if role == IGNORED:
        return True
    start, stop = trim(data, start, stop)
    if role == UNDECIDED:
        return says_missing(data, start, stop)
    if role < 0:
        spans[role, 0], spans[role, 1] = start, stop
        return True
    values[role], after = read_number(data, start, stop, mark)
    if math.isnan(values[role]):
        return says_missing(data, start, stop)
    return after == stop


@step
def is_usable(values: Floats, spans: Ints, required: Ints) -> bool:
    """`required` has the roles of the texts that a record must have, and perhaps ANY_FEATURE."""
    has_number = False
    for value in values:
        if not math.isnan(value):
            has_number = True
            break
    for role in required:  # noqa: SIM110 (numba compiles no generator)
        if not (has_number if role == ANY_FEATURE else spans[role, 0] < spans[role, 1]):
            return False
    return True


@kernel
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


def gather_texts(data: Bytes, spans: Ints) -> pl.Series:
    """The spans, which hold no line break, as a column. Texts that look the same are made equal."""
    joined = join_spans(data, spans[:, 0], spans[:, 1])
    text = unicodedata.normalize("NFC", str(joined.data, "utf-8", "replace")).replace(
        "\N{NO-BREAK SPACE}", " "
    )
    return pl.Series([text]).str.split("\n")[0].head(len(spans))  # type: ignore[no-any-return]
