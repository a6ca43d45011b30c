"""Which key has which model, and whose model goes when there is no room.

Keys stand in a queue by last use. When there is no room, a newcomer replaces the oldest only if that has
long been idle, and is left out otherwise. So working models stay, however many other keys there are.
"""

import numpy as np

from streammahal.arrays import Ints
from streammahal.compiling.jit import kernel, step

OLDER, NEWER, LAST_SEEN, CODE = range(4)
"""Columns of the links. The queue is a ring through row 0, and model m has row m."""
IDLE_ROUNDS = 20
"""A key is idle after this many times `max_keys` rows without it."""


def linked(last_seen: Ints) -> Ints:
    """The queue of keys that were last seen at these rows."""
    links = np.zeros((len(last_seen) + 1, 4), np.int64)
    links[1:, LAST_SEEN] = last_seen
    ring = np.r_[0, np.argsort(last_seen, kind="stable") + 1]
    links[ring, OLDER], links[ring, NEWER] = np.roll(ring, 1), np.roll(ring, -1)
    return links


@step
def _unlink(links: Ints, node: int) -> None:
    older, newer = links[node, OLDER], links[node, NEWER]
    links[older, NEWER], links[newer, OLDER] = newer, older


@step
def _append(links: Ints, node: int, clock: int) -> None:
    newest = links[0, OLDER]
    links[node, OLDER], links[node, NEWER], links[node, LAST_SEEN] = newest, 0, clock
    links[newest, NEWER] = links[0, OLDER] = node


@kernel
def assign(codes: Ints, known: Ints, links: Ints, used: int, max_keys: int, clock: int) -> Ints:
    """Each row's model: counted from 1, bitwise inverted at the row where a key takes it, 0 if left out.

    `codes` number the batch's distinct keys, and `known` has the slot of each, or -1.
    """
    models = np.empty(len(codes), np.int64)
    for code in range(len(known)):
        if known[code] >= 0:
            links[known[code] + 1, CODE] = code
    for row in range(len(codes)):
        code, now = codes[row], clock + row
        node = models[row] = known[code] + 1
        if node and links[node, CODE] == code:
            _unlink(links, node)
        else:
            if used < max_keys:
                node = used = used + 1
            elif now - links[links[0, NEWER], LAST_SEEN] > IDLE_ROUNDS * max_keys:
                node = links[0, NEWER]
                _unlink(links, node)
            else:
                models[row] = 0
                continue
            known[code], links[node, CODE], models[row] = node - 1, code, ~node
        _append(links, node, now)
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
