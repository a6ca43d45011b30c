"""Runs a `Program` over a batch of messages.

Floats are left as gaps in the text, and polars then spells them all at once, in their shortest exact form.
"""

import io
import math
from typing import NamedTuple

import numpy as np
import polars as pl

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.compiling.jit import in_place, step
from streammahal.kafka.avro import program as op
from streammahal.kafka.avro import values
from streammahal.kafka.avro.program import Program
from streammahal.kafka.record_batches import varint
from streammahal.records.rows import MAX_RECORD_BYTES

PIECE_BYTES = 4 << 20
"""About this much JSON is made at a time. It can be many times the size of its Avro."""
_MOST_DEPTH = 200
_MOST_DECIMAL_BYTES = 128
# A message is checked against its limit between values, and escapes can make a string six times as long.
_ROOM_FOR_A_MESSAGE = 7 * MAX_RECORD_BYTES

_OK, _CUT_SHORT, _LEFT_OVER, _BAD_VALUE, _TOO_DEEP, _TOO_LONG = range(6)
_REASONS = {
    _CUT_SHORT: "not Avro of its schema (it ends too soon)",
    _LEFT_OVER: "not Avro of its schema (bytes are left over)",
    _BAD_VALUE: "not Avro of its schema (a value is out of its range)",
    _TOO_DEEP: f"nested more than {_MOST_DEPTH} deep",
    _TOO_LONG: f"longer than {MAX_RECORD_BYTES >> 20} MiB as JSON",
}
_GAP, _NEWLINE, _COMMA = b"\0\n,"
_TRUE, _FALSE, _NULL, _INFINITY = (
    np.frombuffer(each, np.uint8) for each in (b"true", b"false", b"null", b"Infinity")
)


class Piece(NamedTuple):
    """The first messages of a batch. Message i is `text[edges[i]:edges[i + 1]]`."""

    text: Bytes
    edges: Ints
    reasons: dict[int, str]
    """Why some could not be read. Their text is empty."""


def to_json(program: Program, entries: Ints, data: Bytes, starts: Ints, ends: Ints) -> Piece:
    """`entries` has each message's place in the program. It is negative for one to pass over."""
    # Only the pages that are written take memory.
    draft = np.empty(PIECE_BYTES + _ROOM_FOR_A_MESSAGE, np.uint8)
    floats, stack = np.empty(PIECE_BYTES + MAX_RECORD_BYTES + 1), np.empty(_MOST_DEPTH, np.int64)
    edges, faults = np.zeros(len(entries) + 1, np.int64), np.zeros(len(entries), np.int64)
    done, count = _draft(
        program.instructions, program.texts, entries, data, starts, ends, stack, draft, floats, edges, faults
    )
    lines = io.BytesIO()
    pl.DataFrame({"float": floats[:count]}).write_csv(lines, include_header=False)
    spelt, edges = np.frombuffer(lines.getbuffer(), np.uint8), edges[: done + 1]
    text = np.empty(edges[-1] + len(spelt) - 2 * count, np.uint8)
    _fill_gaps(draft, spelt, edges, text)
    return Piece(text, edges, {row: _REASONS[faults[row]] for row in np.flatnonzero(faults).tolist()})


@in_place
def _draft(
    instructions: Ints,
    texts: Bytes,
    entries: Ints,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    stack: Ints,
    out: Bytes,
    floats: Floats,
    edges: Ints,
    faults: Ints,
) -> tuple[int, int]:
    """Gives how many messages, and how many floats, were read before `out` was full."""
    row = size = count = 0
    while row < len(entries) and size < PIECE_BYTES:
        if entries[row] >= 0:
            faults[row], new_size, new_count = _message(
                instructions,
                texts,
                entries[row],
                data,
                starts[row],
                ends[row],
                stack,
                out,
                size,
                floats,
                count,
            )
            if faults[row] == _OK:
                size, count = new_size, new_count
        row += 1
        edges[row] = size
    return row, count


@step
def _message(
    instructions: Ints,
    texts: Bytes,
    here: int,
    data: Bytes,
    at: int,
    end: int,
    stack: Ints,
    out: Bytes,
    size: int,
    floats: Floats,
    count: int,
) -> tuple[int, int, int]:
    """`stack` has, for each open named type, where to return, and for each open list, its items left."""
    depth, limit, fault = 0, size + MAX_RECORD_BYTES, _OK
    while fault == _OK:
        operation, first, second = instructions[here, 0], instructions[here, 1], instructions[here, 2]
        here += 1
        if at > end:
            fault = _CUT_SHORT
        elif size + (second - first if operation == op.TEXT else 0) > limit:
            fault = _TOO_LONG
        elif operation == op.TEXT:
            size = values.copy(out, size, texts, first, second)
        elif operation in (op.DOUBLE, op.FLOAT):
            floats[count], at = _float(data, at, end, operation == op.DOUBLE)
            size, count = _write_float(out, size, floats[count]), count + math.isfinite(floats[count])
        elif operation == op.JUMP:
            here = first
        elif operation == op.RETURN:
            if depth == 0:
                return _LEFT_OVER if at < end else _OK, size, count
            depth -= 1
            here = stack[depth]
        elif operation in (op.CALL, op.OPEN_LIST) and depth == len(stack):
            fault = _TOO_DEEP
        elif operation == op.CALL:
            stack[depth], depth, here = here, depth + 1, first
        elif operation == op.OPEN_LIST:
            stack[depth], depth = 0, depth + 1
        elif operation == op.NEXT_ITEM:
            if stack[depth - 1] == 0:
                stack[depth - 1], at = _block(data, at, end)
            if stack[depth - 1] == 0:
                depth, here, size = depth - 1, first, size - (out[size - 1] == _COMMA)
            else:
                stack[depth - 1] -= 1
        elif operation == op.CHOOSE:
            branch, at = varint(data, at, end)
            here, fault = here + branch, _OK if 0 <= branch < first else _BAD_VALUE
        else:
            fault, at, size = _value(operation, first, second, data, at, end, out, size, limit)
    return fault, size, count


@step
def _value(
    operation: int, first: int, second: int, data: Bytes, at: int, end: int, out: Bytes, size: int, limit: int
) -> tuple[int, int, int]:
    """Gives a fault, the position after the value, and the new size of `out`."""
    if operation in (op.LONG, op.TIME):
        number, at = varint(data, at, end)
        if operation == op.LONG:
            return _OK, at, values.integer(out, size, number, 1)
        return _OK, at, values.time(out, size, number, first, second)
    length = 1 if operation == op.BOOLEAN else first
    if operation == op.STRING or length < 0:
        length, at = varint(data, at, end)
    if length > end - at:
        return _CUT_SHORT, at, size
    if length < 0 or (operation == op.DECIMAL and length > _MOST_DECIMAL_BYTES):
        return _BAD_VALUE, at, size
    if operation == op.BOOLEAN:
        return (
            _OK if data[at] <= 1 else _BAD_VALUE,
            at + 1,
            values.word(out, size, _TRUE if data[at] else _FALSE),
        )
    if operation == op.DECIMAL:
        return _OK, at + length, values.decimal(out, size, data, at, at + length, second)
    if size + length > limit:
        return _TOO_LONG, at, size
    if operation == op.STRING:
        return _OK, at + length, values.string(out, size, data, at, at + length)
    return _OK, at + length, values.base64(out, size, data, at, at + length)


@step
def _block(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number of items in a list's next block. A negative one is followed by the block's size."""
    items, at = varint(data, at, end)
    return abs(items), varint(data, at, end)[1] if items < 0 else at


@step
def _float(data: Bytes, at: int, end: int, is_double: bool) -> tuple[float, int]:
    if at + (8 if is_double else 4) > end:
        return 0.0, end + 1
    if is_double:
        return np.uint64(_little_endian(data, at, 8)).view(np.float64), at + 8
    return np.float64(np.uint32(_little_endian(data, at, 4)).view(np.float32)), at + 4


@step
def _little_endian(data: Bytes, at: int, length: int) -> int:
    bits = 0
    for place in range(length):
        bits |= int(np.int64(data[np.uint64(at + place)])) << 8 * place
    return bits


@step
def _write_float(out: Bytes, size: int, number: float) -> int:
    if math.isfinite(number):
        return values.put(out, size, _GAP)
    if number < 0:
        size = values.put(out, size, values.MINUS)
    return values.word(out, size, _NULL if math.isnan(number) else _INFINITY)


@in_place
def _fill_gaps(draft: Bytes, spelt: Bytes, edges: Ints, out: Bytes) -> None:
    """Put a line of `spelt` into each gap, and move the edges to match."""
    at = size = taken = 0
    for row in range(1, len(edges)):
        end = edges[row]
        while at < end:
            if draft[np.uint64(at)] != _GAP:
                size = values.put(out, size, draft[np.uint64(at)])
            else:
                while spelt[np.uint64(taken)] != _NEWLINE:
                    size = values.put(out, size, spelt[np.uint64(taken)])
                    taken += 1
                taken += 1
            at += 1
        edges[row] = size
