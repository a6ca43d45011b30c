"""The scanner of delimited text: where records end, and the cells of the plain ones."""

import math

from streammahal.arrays import Bools, Bytes, Floats, Ints
from streammahal.core.jit import kernel, step
from streammahal.records.cells import NEWLINE, QUOTE, SPACE, TAB, is_usable, take_cell, trim
from streammahal.records.numbers import byte_at, read_number

# Past this, a quote is taken for a stray one, which then spoils its own line only.
MAX_QUOTED_LINES = 100
NO_DELIMITER = -2


@step
def _is_blank(data: Bytes, i: int, end: int, delimiter: int) -> bool:
    quote = SPACE if delimiter == NO_DELIMITER else QUOTE
    while byte_at(data, i, end) in (SPACE, TAB, delimiter, quote):
        i += 1
    return i == end


@step
def _last_line(data: Bytes, start: int, breaks: Ints, first: int, delimiter: int) -> int:
    """The line on which the record that starts on line `first` ends; -1 if a quote is still open."""
    line, lines, quoted, may_open = first, 0, False, True
    end = breaks[-1] + 1
    i = start
    while i < end:
        byte = byte_at(data, i, end)
        i += 1
        if byte == NEWLINE:
            if not quoted:
                return line
            line += 1
            lines += byte_at(data, i, end) != NEWLINE
            if lines > MAX_QUOTED_LINES:
                return first
        elif not quoted:
            quoted = may_open and byte == QUOTE
            may_open = byte == delimiter or (may_open and byte == SPACE)
        elif byte == QUOTE:
            following = byte_at(data, i, end)
            if following not in (QUOTE, delimiter, NEWLINE, SPACE):
                return first
            quoted = following == QUOTE
            i += quoted
    return -1


@kernel
def find_records(
    data: Bytes, breaks: Ints, delimiter: int, quotes: bool, final: bool, bounds: Ints
) -> tuple[int, int]:
    """Fill in the bounds of the records that are complete and not blank: their count, and the bytes used."""
    count = start = line = 0
    while line < len(breaks):
        last = _last_line(data, start, breaks, line, delimiter) if quotes else line
        if last < 0 and not final:
            break
        line = max(last, line)
        if not _is_blank(data, start, breaks[line], delimiter):
            bounds[0, count], bounds[1, count] = start, breaks[line]
            count += 1
        start = breaks[line] + 1
        line += 1
    return count, start


@step
def _take_next(
    data: Bytes, i: int, end: int, role: int, delimiter: int, mark: int, values: Floats, spans: Ints
) -> int:
    """Take the cell at `i`; where it stops, or -1 if it is not plain."""
    if role >= 0:
        values[role], stop = read_number(data, i, end, mark if mark != delimiter else NO_DELIMITER)
        if not math.isnan(values[role]) and byte_at(data, stop, end) in (delimiter, -1):
            return stop
    i, _ = trim(data, i, end)
    quoted = byte_at(data, i, end) == QUOTE
    start = stop = i + quoted
    closer = QUOTE if quoted else delimiter
    while byte_at(data, stop, end) not in (closer, NEWLINE, -1):
        stop += 1
    if quoted and (byte_at(data, stop, end) != QUOTE or byte_at(data, stop + 1, end) not in (delimiter, -1)):
        return -1
    return stop + quoted if take_cell(data, start, stop, role, mark, values, spans) else -1


@kernel
def scan_table(
    data: Bytes,
    bounds: Ints,
    keyed: bool,
    values: Floats,
    spans: Ints,
    pending: Bools,
    roles: Ints,
    delimiter: int,
    mark: int,
) -> None:
    """Read the pending records that are plain, and clear their mark. `roles` has one for each column."""
    for row in range(len(pending)):
        if not pending[row]:
            continue
        i, end = max(bounds[0, row], 0), min(bounds[1, row], len(data))
        cells = 0
        while cells < len(roles) and i <= end:
            stop = _take_next(data, i, end, roles[cells], delimiter, mark, values[row], spans[row])
            if stop < 0:
                break
            i, cells = stop + 1, cells + 1
        while byte_at(data, i, end) == delimiter:
            i += 1
        pending[row] = not (cells == len(roles) and i >= end and is_usable(values[row], spans[row], keyed))
