"""A stream's latest rows, each with the band that the detector expected.

Any row may turn out to precede an incident, so all are kept for a while: by reference, as copying them would
slow the loop. Rows go by their number in the stream, which carries on from one run to the next.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Bools, Floats, Ints

LEVEL_BAND, JUMP_BAND = 0, 2
"""Where each test has its residual in `Verdicts.bands`. Its half-width follows."""

_SMALL_BLOCK = 2048

Names = tuple[str, ...]


class Rows(NamedTuple):
    """Columns of equal length."""

    code: Ints
    """The hash of the row's key."""
    ordinal: Ints
    """How many rows of that key came before."""
    position: Ints
    time: Floats
    score: Floats
    """The squared distance over its threshold; NaN in warm-up."""
    is_muted: Bools
    values: Floats
    bands: NDArray[np.float32]

    def take(self, rows: Any) -> "Rows":
        return Rows._make([column[rows] for column in self])

    def with_features(self, values: Names, bands: Names, wanted: Names) -> "Rows":
        """Given the names that its values and bands have now. A feature that they lack is NaN."""
        return self._replace(
            values=_columns(self.values, values, wanted), bands=_columns(self.bands, bands, wanted)
        )

    @classmethod
    def join(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls._make([np.concatenate(columns) for columns in zip(*parts, strict=True)])


class Block(NamedTuple):
    """Rows that follow each other in the stream."""

    first: int
    rows: Rows
    value_names: Names
    band_names: Names

    @property
    def stop(self) -> int:
        return self.first + len(self.rows.code)

    @property
    def size(self) -> int:
        """In bytes, with any padding between the rows."""
        return sum(max(column.nbytes, len(column) * column.strides[0]) for column in self.rows)


@dataclass(frozen=True)
class Excerpt:
    """Some rows of one key, with some of their features."""

    numbers: Ints
    rows: Rows
    features: Names

    def take(self, rows: Any) -> "Excerpt":
        return Excerpt(self.numbers[rows], self.rows.take(rows), self.features)

    def after(self, earlier: "Excerpt") -> "Excerpt":
        """Both, with the features of this one."""
        before = earlier.rows.with_features(earlier.features, earlier.features, self.features)
        return Excerpt(np.r_[earlier.numbers, self.numbers], Rows.join([before, self.rows]), self.features)


class RecentRows:
    """Holds the rows up to before `end`."""

    def __init__(self, first_row: int) -> None:
        self.blocks: list[Block] = []
        self.end, self.size = first_row, 0

    @property
    def features(self) -> Names:
        return self.blocks[-1].band_names if self.blocks else ()

    def add(self, block: Block) -> None:
        """Small blocks are joined to others of their size, so they are few and seldom copied."""
        while self.blocks and _fit_together(self.blocks[-1], block):
            last = self.blocks.pop()
            self.size -= last.size
            block = last._replace(rows=Rows.join([last.rows, block.rows]))
        self.blocks.append(block)
        self.end, self.size = block.stop, self.size + block.size

    def drop_oldest(self) -> None:
        self.size -= self.blocks.pop(0).size

    def before(self, code: int, stop: int, most: int) -> Ints:
        """The numbers of a key's last `most` rows before a row."""
        return _first(most, (each[::-1] for each in self._found(self.blocks[::-1], code, 0, stop)))[::-1]

    def since(self, code: int, first: int, most: int) -> Ints:
        """The numbers of a key's first `most` rows from a row on."""
        return _first(most, self._found(self.blocks, code, first, self.end))

    def between(self, code: int, first: int, stop: int) -> Ints:
        return _first(self.end, self._found(self.blocks, code, first, stop))

    def scores(self, numbers: Ints) -> Floats:
        return np.concatenate([np.zeros(0), *(block.rows.score[at] for block, at in self._places(numbers))])

    def excerpt(self, numbers: Ints, features: Sequence[str]) -> Excerpt:
        names = tuple(features)
        parts = [
            block.rows.take(at).with_features(block.value_names, block.band_names, names)
            for block, at in self._places(numbers)
        ]
        return Excerpt(numbers, Rows.join([_no_rows(len(names)), *parts]), names)

    @staticmethod
    def _found(blocks: list[Block], code: int, first: int, stop: int) -> Iterator[Ints]:
        for block in blocks:
            if block.first < stop and first < block.stop:
                skipped = max(first - block.first, 0)
                is_key = block.rows.code[skipped : stop - block.first] == code
                yield block.first + skipped + is_key.nonzero()[0]

    def _places(self, numbers: Ints) -> Iterator[tuple[Block, Ints]]:
        """Each block that has some of these rows, which are in order, and their places in it."""
        cuts = numbers.searchsorted([*(block.first for block in self.blocks), self.end]).tolist()
        for block, first, stop in zip(self.blocks, cuts, cuts[1:], strict=False):
            if first < stop:
                yield block, numbers[first:stop] - block.first


def _fit_together(earlier: Block, later: Block) -> bool:
    has_same_names = (earlier.value_names, earlier.band_names) == (later.value_names, later.band_names)
    return has_same_names and len(earlier.rows.code) <= min(2 * len(later.rows.code), _SMALL_BLOCK)


def _first(most: int, parts: Iterable[Ints]) -> Ints:
    found = [np.zeros(0, np.int64)]
    for part in parts:
        found.append(part[:most])
        most -= len(found[-1])
        if not most:
            break
    return np.concatenate(found)


def _no_rows(features: int) -> Rows:
    columns = [np.zeros(0, kind) for kind in (np.int64, np.int64, np.int64, float, float, np.bool_)]
    return Rows._make([*columns, np.zeros((0, features)), np.zeros((0, 4, features), np.float32)])


def _columns(table: NDArray[Any], names: Names, wanted: Names) -> NDArray[Any]:
    chosen = np.full((*table.shape[:-1], len(wanted)), np.nan, table.dtype)
    for column, name in enumerate(wanted):
        if name in names:
            chosen[..., column] = table[..., names.index(name)]
    return chosen
