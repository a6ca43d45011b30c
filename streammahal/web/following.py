"""Which keys have a timeline of their own: the first to come, then those that someone may look at."""

from collections import OrderedDict

import numpy as np
import polars as pl

from streammahal.arrays import Ints
from streammahal.compiling.jit import kernel
from streammahal.estimators.keys import codes_of
from streammahal.web.timelines import ALL, Timelines

MOST_KEYS = 1024
_PLACES = 16 * MOST_KEYS  # a power of two; in so sparse a table a search nearly always ends at once


class Following:
    def __init__(self) -> None:
        self.timelines = Timelines(1 + MOST_KEYS)
        self.lines: OrderedDict[str, int] = OrderedDict()
        self._table: tuple[Ints, Ints] | None = None

    def line(self, key: str) -> int:
        """The key's line. If need be it takes over that of the key that was of interest longest ago."""
        if key not in self.lines:
            full = len(self.lines) == MOST_KEYS
            self.lines[key] = self.lines.popitem(last=False)[1] if full else 1 + len(self.lines)
            self.timelines.clear(self.lines[key])
            self._table = None
        self.lines.move_to_end(key)
        return self.lines[key]

    def lines_of(self, keys: pl.Series, codes: Ints) -> Ints:
        """Each row's line, or ALL. New keys are followed while there is room."""
        lines = self._look_up(codes)
        room = MOST_KEYS - len(self.lines)
        if room and not lines.all():
            for key in keys.filter(lines == ALL).unique(maintain_order=True).head(room):
                self.line(key)
            lines = self._look_up(codes)
        return lines

    def _look_up(self, codes: Ints) -> Ints:
        if self._table is None:
            known = np.zeros(1 + len(self.lines), np.int64)
            known[list(self.lines.values())] = codes_of(pl.Series(list(self.lines), dtype=pl.String))
            self._table = _hash_table(known), known
        return _find(*self._table, codes)


@kernel
def _hash_table(known: Ints) -> Ints:
    table = np.full(_PLACES, ALL)
    for line in range(1, len(known)):
        place = known[line] % _PLACES
        while table[place] != ALL:
            place = (place + 1) % _PLACES
        table[place] = line
    return table


@kernel
def _find(table: Ints, known: Ints, codes: Ints) -> Ints:
    lines = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        place = code % _PLACES
        while table[place] != ALL and known[table[place]] != code:
            place = (place + 1) % _PLACES
        lines[row] = table[place]
    return lines
