"""Keys of any kind to the numbers of their models."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streammahal.arrays import Ints
from streammahal.core import eviction
from streammahal.estimators.tables import as_list

if TYPE_CHECKING:
    import polars as pl

FEW_ROWS = 64
"""Below this, Python's own dict is quicker than a call into a column library."""
MOST_COUNTED = 100_000


def distinct(keys: Any) -> tuple[Ints, list[Hashable]]:
    """Each row's key as an index into a list of the distinct keys. All missing keys are the key None."""
    codes, found = _by_column(keys) or _by_dict(as_list(keys))
    if float in set(map(type, found)) and any(key != key for key in found):  # no NaN equals another
        merged, found = _by_dict([None if key != key else key for key in found])
        codes = merged[codes]
    return codes, found


def _by_column(keys: Any) -> tuple[Ints, list[Hashable]] | None:
    if len(keys) <= FEW_ROWS:
        return None
    if isinstance(getattr(keys, "dtype", None), np.dtype) and keys.dtype.kind in "iu":
        codes, firsts = eviction.factorize(np.array(keys, np.int64))
        return codes, np.asarray(keys)[firsts].tolist()
    if hasattr(keys, "factorize"):  # pandas
        codes, found = keys.factorize(use_na_sentinel=False)
        return np.array(codes, np.int64), found.tolist()
    if hasattr(keys, "__arrow_c_stream__") or hasattr(keys, "__arrow_c_array__"):
        import polars as pl

        column = keys if isinstance(keys, pl.Series) else pl.Series(keys)
        codes, firsts = eviction.factorize(codes_of(column))
        return codes, column.gather(firsts).to_list()
    return None


def codes_of(keys: "pl.Series") -> Ints:
    """A 64-bit hash of each key, so that compiled loops can tell keys apart."""
    return keys.hash().to_numpy(writable=True).view(np.int64)


def _by_dict(keys: Sequence[Hashable]) -> tuple[Ints, list[Hashable]]:
    code = dict.fromkeys(keys, 0)
    code.update(zip(code, range(len(code)), strict=True))
    return np.fromiter(map(code.__getitem__, keys), np.int64, len(keys)), list(code)


class Assignment(NamedTuple):
    """Which model each row of a batch goes to."""

    models: Ints
    """As the kernel takes them."""
    slots: Ints
    """The place of each row's key in the table, or -1 if it has none."""
    evicted: list[tuple[int, Hashable]]
    """The (row, key) of each model that was dropped, and of each row that was left out."""


class KeyTable:
    """The keys that have a model, at most `max_keys` of them."""

    def __init__(self, max_keys: int, keys: Iterable[Hashable] = (), last_seen: ArrayLike = ()) -> None:
        self.max_keys = max_keys
        self.keys = list(keys)
        self.slot = {key: slot for slot, key in enumerate(self.keys)}
        self.links = eviction.linked(np.asarray(last_seen, np.int64))
        self.rows = self.evictions = 0
        self.left_out: set[Hashable] = set()
        """Some of the keys for which there was no room; not stored."""

    def look_up(self, keys: list[Hashable]) -> tuple[Ints, int]:
        """Each key's slot, or -1, and how many keys there will be once all are admitted."""
        known = np.fromiter(map(self.slot.get, keys, repeat(-1)), np.int64, len(keys))
        return known, min(len(self.keys) + int(np.count_nonzero(known < 0)), self.max_keys)

    def admit(self, codes: Ints, keys: list[Hashable], known: Ints) -> Assignment:
        """Give each row a model, making room for new keys where it can."""
        newcomers = int(np.count_nonzero(known < 0))
        needed = min(len(self.keys) + newcomers, self.max_keys) + 1
        if needed > len(self.links):
            self.links = np.pad(self.links, ((0, 2 * needed - len(self.links)), (0, 0)))
        models = eviction.assign(codes, known, self.links, len(self.keys), self.max_keys, self.rows)
        self.rows += len(codes)
        slots = models - 1
        evicted: list[tuple[int, Hashable]] = []
        rows = np.flatnonzero(models <= 0) if newcomers else codes[:0]
        for row, model, code in np.c_[rows, models[rows], codes[rows]].tolist() if len(rows) else ():
            key = keys[code]
            if not model:
                evicted.append((row, key))
                if len(self.left_out) < MOST_COUNTED:
                    self.left_out.add(key)
                continue
            slot = slots[row] = ~model - 1
            if slot < len(self.keys):
                self.evictions += 1
                evicted.append((row, self.keys[slot]))
                del self.slot[self.keys[slot]]
            self.keys[slot : slot + 1], self.slot[key] = [key], slot
        return Assignment(models, slots, evicted)

    @property
    def last_seen(self) -> Ints:
        return self.links[1 : 1 + len(self.keys), eviction.LAST_SEEN]
