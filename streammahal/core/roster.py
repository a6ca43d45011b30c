"""Which key has which model, and whose model goes when there is no room.

Keys seen once wait in one queue and keys seen again in another, each ordered by last use. A newcomer
replaces the oldest key seen once, so a flood of one-off keys cannot push out working models. A key
seen again gives way only when no other can, or when it has been idle for long.
"""

import numpy as np

from streammahal.arrays import Ints
from streammahal.core.jit import kernel, step

OLDER, NEWER, LAST_SEEN, CODE = range(4)
"""Columns of the links. LAST_SEEN is twice the row number, plus the queue."""
ONCE, AGAIN = 0, 1
"""The queues are rings through these two rows of the links. Slot s is row s + HEADS."""
HEADS = 2
IDLE_ROUNDS = 20
"""A key is idle after this many times `max_keys` rows without it."""


def linked(last_seen: Ints) -> Ints:
    """The queues of keys with these LAST_SEEN values."""
    links = np.zeros((len(last_seen) + HEADS, 4), np.int64)
    links[HEADS:, LAST_SEEN] = last_seen
    by_age = np.argsort(last_seen, kind="stable")
    for queue in (ONCE, AGAIN):
        ring = np.r_[queue, by_age[last_seen[by_age] % 2 == queue] + HEADS]
        links[ring, OLDER], links[ring, NEWER] = np.roll(ring, 1), np.roll(ring, -1)
    return links


@step
def _unlink(links: Ints, node: int) -> None:
    older, newer = links[node, OLDER], links[node, NEWER]
    links[older, NEWER], links[newer, OLDER] = newer, older


@step
def _append(links: Ints, queue: int, node: int, clock: int) -> None:
    newest = links[queue, OLDER]
    links[node, OLDER], links[node, NEWER], links[node, LAST_SEEN] = newest, queue, 2 * clock + queue
    links[newest, NEWER] = links[queue, OLDER] = node


@kernel
def assign(codes: Ints, known: Ints, links: Ints, used: int, max_keys: int, clock: int) -> Ints:
    """Each row's model, counted from 1, and bitwise inverted at the row where a key takes it.

    `codes` number the batch's distinct keys, and `known` has the slot of each, or -1.
    """
    models = np.empty(len(codes), np.int64)
    for code in range(len(known)):
        if known[code] >= 0:
            links[known[code] + HEADS, CODE] = code
    for row in range(len(codes)):
        code, now = codes[row], clock + row
        node = known[code] + HEADS
        if node >= HEADS and links[node, CODE] == code:
            _unlink(links, node)
            _append(links, AGAIN, node, now)
            models[row] = node - HEADS + 1
            continue
        if used < max_keys:
            node, used = used + HEADS, used + 1
        else:
            node, regular = links[ONCE, NEWER], links[AGAIN, NEWER]
            if node == ONCE or (
                regular != AGAIN and now - links[regular, LAST_SEEN] // 2 > IDLE_ROUNDS * max_keys
            ):
                node = regular
            _unlink(links, node)
        _append(links, ONCE, node, now)
        known[code], links[node, CODE] = node - HEADS, code
        models[row] = ~(node - HEADS + 1)
    return models


@kernel
def factorize(values: Ints) -> tuple[Ints, Ints]:
    """Number the distinct values in order of appearance: each row's number, and each number's first row."""
    codes, firsts, count = np.empty(len(values), np.int64), np.empty(len(values), np.int64), 0
    bits, row = 8, 0
    while True:
        # Open addressing over (value, number + 1), kept under half full so that it stays in the cache.
        bits += 2
        table, mask = np.zeros(2 << bits, np.int64), (2 << bits) - 1
        for code in range(count):
            at = _place(table, values[firsts[code]], bits, mask)
            table[at], table[at + 1] = values[firsts[code]], code + 1
        while row < len(values) and 2 * count < 1 << bits:
            at = _place(table, values[row], bits, mask)
            if table[at + 1] == 0:
                table[at], table[at + 1], firsts[count] = values[row], count + 1, row
                count += 1
            codes[row] = table[at + 1] - 1
            row += 1
        if row == len(values):
            return codes, firsts[:count]


@step
def _place(table: Ints, value: int, bits: int, mask: int) -> int:
    at = 2 * int(np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)))
    while table[at + 1] != 0 and table[at] != value:
        at = (at + 2) & mask
    return at
