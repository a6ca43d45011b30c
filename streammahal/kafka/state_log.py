"""A partition's state as records of a compacted topic: a snapshot, then a journal of what followed.

A record's key is `SERIES/ENTRY/PART/PARTS`. Entry 0 of a series is its snapshot. A series has one writer,
and is deleted only after the next has begun, so the newest whole one is valid even without transactions.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile

import zstandard

from streammahal.errors import ModelFileError, SettingsError
from streammahal.storage import State

_KEY = re.compile(rb"([0-9a-f]{12}-[0-9a-f]{8})/(\d{1,9})/(\d{1,9})/(\d{1,9})")

# A snapshot is due when the journal outweighs the last one this much: the price of state in traffic is
# then at most 1.5 journals, and in time to restore 3 snapshots.
_JOURNAL_TO_SNAPSHOT = 2
_LIGHT_JOURNAL = 256 << 10
_ENTRY_WEIGHT = 4 << 10  # an entry takes time to replay however few records it has


@dataclass
class Checkpoint:
    """What to write to a partition of the state topic."""

    records: dict[bytes, bytes]
    is_snapshot: bool
    obsolete: list[bytes] = field(default_factory=list)


class StateLog:
    def __init__(self, stored: dict[bytes, bytes]) -> None:
        """Carry on after the records stored, in a series of its own."""
        self._keys = list(stored)
        self._number = max((int(key[:12], 16) for key in self._keys), default=0)
        self._series = ""
        self._entries = self._snapshot_weight = self._journal_weight = 0

    @property
    def has_journal(self) -> bool:
        return self._entries > 1

    def prefers_snapshot(self, weight: int) -> bool:
        """Whether to write a snapshot in place of a journal entry of this many bytes."""
        room = max(_JOURNAL_TO_SNAPSHOT * self._snapshot_weight, _LIGHT_JOURNAL) - self._journal_weight
        return weight >= min(self._snapshot_weight, room)

    def snapshot(self, state: State, part_bytes: int) -> Checkpoint:
        data = state.to_bytes()
        self._number += 1
        self._series = f"{self._number:012x}-{secrets.token_hex(4)}"
        self._entries, self._snapshot_weight, self._journal_weight = 0, len(data), 0
        obsolete, self._keys = self._keys, []
        return Checkpoint(self._entry(data, part_bytes), True, obsolete)

    def append(self, state: State, part_bytes: int) -> Checkpoint:
        data = state.to_bytes()
        self._journal_weight += len(data) + _ENTRY_WEIGHT
        return Checkpoint(self._entry(data, part_bytes), False)

    def _entry(self, data: bytes, part_bytes: int) -> dict[bytes, bytes]:
        packed = zstandard.compress(data, 1)
        starts = range(0, len(packed), part_bytes)
        records = {
            f"{self._series}/{self._entries}/{part}/{len(starts)}".encode(): packed[
                start : start + part_bytes
            ]
            for part, start in enumerate(starts)
        }
        self._entries += 1
        self._keys += records
        return records


def is_ours(key: bytes) -> bool:
    return _KEY.fullmatch(key) is not None


def read_entries(stored: dict[bytes, bytes], name: str) -> Iterator[State]:
    """The newest whole snapshot, and its journal up to the first entry that is not whole."""
    parts: dict[tuple[bytes, int], dict[int, bytes]] = defaultdict(dict)
    whole = set()
    for key, value in stored.items():
        match = _KEY.fullmatch(key)
        if not match:
            raise SettingsError(f"{name} has records of another program. Give another --state-topic.")
        entry = match[1], int(match[2])
        parts[entry][int(match[3])] = value
        if len(parts[entry]) == int(match[4]):
            whole.add(entry)
    series = max((series for series, number in whole if number == 0), default=b"")
    for entry in takewhile(whole.__contains__, ((series, number) for number in count())):
        packed = b"".join(value for _, value in sorted(parts[entry].items()))
        try:
            # As a stream, since a damaged header could claim any size.
            data = zstandard.ZstdDecompressor().decompressobj(write_size=1 << 20).decompress(packed)
        except zstandard.ZstdError as error:
            raise ModelFileError(f"{name} is damaged: {error}") from None
        yield State.from_bytes(data, name)
