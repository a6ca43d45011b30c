"""Kafka's codecs, decompressing into a buffer of fixed size so that no batch can exhaust memory."""

from typing import Any

import cramjam

from streammahal.arrays import Bytes

_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


def decompress_into(codec: int, packed: Bytes, room: Bytes) -> int | None:
    """The bytes that it took. None if it does not fit, or is damaged."""
    try:
        return int(_CODECS[codec](packed, room))
    except (cramjam.DecompressionError, LookupError, ValueError):
        return None


def _copy(packed: Bytes, room: Bytes) -> int:
    room[: len(packed)] = packed
    return len(packed)


def _snappy(packed: Any, room: Any) -> int:
    """Java's producer writes a header and then blocks, each after its length. Others write one block."""
    if packed[: len(_XERIAL_MAGIC)].tobytes() != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw_into(packed, room)
    end, size = _XERIAL_HEADER_BYTES, 0
    while (start := end + 4) <= len(packed):
        end = start + int.from_bytes(packed[end:start].tobytes())
        size += cramjam.snappy.decompress_raw_into(packed[start:end], room[size:])
    return size


_CODECS: list[Any] = [
    _copy,
    cramjam.gzip.decompress_into,
    _snappy,
    cramjam.lz4.decompress_into,
    cramjam.zstd.decompress_into,
]
