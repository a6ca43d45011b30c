"""Keys of any kind to the numbers of their models."""

import sys
from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streammahal.arrays import Ints
from streammahal.core import roster
from streammahal.estimators.tables import as_list

FEW_ROWS = 64
"""Below this, Python's own dict is quicker than a call into a column library."""


def distinct(keys: Any) -> tuple[Ints, list[Hashable]]:
    """Each row's key as an index into a list of the distinct keys."""
    if len(keys) > FEW_ROWS:
        polars = sys.modules.get("polars")
        if polars and isinstance(keys, polars.Series):
            codes, firsts = roster.factorize(keys.hash().to_numpy(writable=True).view(np.int64))
            return codes, keys.gather(firsts).to_list()
        if isinstance(getattr(keys, "dtype", None), np.dtype) and keys.dtype.kind in "iu":
            codes, firsts = roster.factorize(np.array(keys, np.int64))
            return codes, np.asarray(keys)[firsts].tolist()
    keys = as_list(keys)
    code = dict.fromkeys(keys, 0)
    if float in set(map(type, code)) and any(key != key for key in code):  # no NaN equals another
        return distinct([None if key != key else key for key in keys])
    code.update(zip(code, range(len(code)), strict=True))
    return np.fromiter(map(code.__getitem__, keys), np.int64, len(keys)), list(code)


class Roster:
    """The keys that have a model, at most `max_keys` of them."""

    def __init__(self, max_keys: int, keys: Iterable[Hashable] = (), last_seen: ArrayLike = ()) -> None:
        self.max_keys = max_keys
        self.keys = list(keys)
        self.slot = {key: slot for slot, key in enumerate(self.keys)}
        self.links = roster.linked(np.asarray(last_seen, np.int64))
        self.rows = self.evictions = 0

    def look_up(self, keys: list[Hashable]) -> tuple[Ints, int]:
        """Each key's slot, or -1, and how many keys there will be once all are admitted."""
        known = np.fromiter(map(self.slot.get, keys, repeat(-1)), np.int64, len(keys))
        return known, min(len(self.keys) + int(np.count_nonzero(known < 0)), self.max_keys)

    def admit(
        self, codes: Ints, keys: list[Hashable], known: Ints
    ) -> tuple[Ints, list[tuple[int, Hashable]]]:
        """The kernel's model number for each row, and the (row, key) of each eviction."""
        newcomers = int(np.count_nonzero(known < 0))
        needed = min(len(self.keys) + newcomers, self.max_keys) + roster.HEADS
        if needed > len(self.links):
            self.links = np.pad(self.links, ((0, 2 * needed - len(self.links)), (0, 0)))
        models = roster.assign(codes, known, self.links, len(self.keys), self.max_keys, self.rows)
        self.rows += len(codes)
        evicted: list[tuple[int, Hashable]] = []
        if newcomers:
            rows = np.flatnonzero(models < 0)
            for row, slot, code in np.c_[rows, ~models[rows] - 1, codes[rows]].tolist():
                if slot < len(self.keys):
                    evicted.append((row, self.keys[slot]))
                    del self.slot[self.keys[slot]]
                    self.keys[slot] = keys[code]
                else:
                    self.keys.append(keys[code])
                self.slot[keys[code]] = slot
            self.evictions += len(evicted)
        return models, evicted

    @property
    def last_seen(self) -> Ints:
        return self.links[roster.HEADS : roster.HEADS + len(self.keys), roster.LAST_SEEN]
