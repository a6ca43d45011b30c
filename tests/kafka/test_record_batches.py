"""The whole-batch reader against kafka-python's own decoder, and against damaged bytes."""

import struct
from contextlib import suppress
from types import SimpleNamespace

import pytest
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import IsolationLevel, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from streammahal.errors import InputError
from streammahal.kafka import record_batches
from streammahal.kafka.record_batches import KEY_END, KEY_START, OFFSET, TIMESTAMP, BatchReader, Records

LOG_APPEND_TIME, CONTROL = 0x08, 0x20

blobs = st.none() | st.binary(max_size=200)
records = st.tuples(
    st.integers(1, 3),
    st.integers(0, 2**45),
    blobs,
    blobs,
    st.lists(st.tuples(st.text(max_size=3), blobs), max_size=2),
)


def sealed(batch):
    batch[8:12] = struct.pack(">i", len(batch) - 12)
    batch[17:21] = struct.pack(">I", crc32c(batch[21:]))
    return bytes(batch)


def build(base, rows, codec=0, producer=-1, flags=0):
    """A batch and the offset after it. Each row starts with its step in offsets, as in a compacted topic."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    delta = -1
    for step, *fields in rows:
        delta += step
        builder.append(delta, *fields)
    batch = builder.build()
    batch[:8] = struct.pack(">q", base)
    batch[22] |= flags
    return sealed(batch), base + delta + 1


@st.composite
def logs(draw):
    """The bytes of interleaved plain and transactional batches, the aborted ones, and where to start."""
    data, offset, began, aborted = b"", draw(st.integers(0, 2**40)), {}, []
    first = offset
    for _ in range(draw(st.integers(1, 8))):
        producer = draw(st.integers(-1, 1))
        if producer in began and draw(st.booleans()):
            commits = draw(st.booleans())
            start = began.pop(producer)
            aborted += [] if commits else [(start, producer)]
            marker = (1, 0, struct.pack(">hh", 0, commits), bytes(6), [])
            batch, offset = build(offset, [marker], 0, producer, CONTROL)
        else:
            if producer >= 0:
                began.setdefault(producer, offset)
            rows, flags = (
                draw(st.lists(records, min_size=1, max_size=5)),
                draw(st.sampled_from([0, LOG_APPEND_TIME])),
            )
            batch, offset = build(offset, rows, draw(st.integers(0, 4)), producer, flags)
        data += batch
    aborted += [(start, producer) for producer, start in began.items() if draw(st.booleans())]
    return data, aborted, draw(st.integers(first, offset - 1))


def read(data, offset=0, aborted=()):
    reader, pieces = BatchReader(data, offset, aborted), []
    while reader:
        pieces.append(reader.read())
    return pieces, reader.offset


def rows(pieces):
    joined = Records.join(pieces)
    places = joined.index[[OFFSET, TIMESTAMP]].T.tolist()
    return [(*place, joined.key(row), joined.value(row)) for row, place in enumerate(places)]


@settings(max_examples=300)
@given(logs(), st.integers(0, 60), st.sampled_from([1, 7, 1000]), st.sampled_from([1, 500, 1 << 20]))
def test_it_reads_what_the_stock_decoder_reads(case, partial, most_records, most_bytes):
    data, aborted, offset = case
    data += data[:partial]  # a broker cuts the last batch where the fetch is full
    stock = Fetcher.PartitionRecords(
        offset,
        TopicPartition("t", 0),
        MemoryRecords(data),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=[SimpleNamespace(first_offset=first, producer_id=who) for first, who in aborted],
    )
    expected = [(each.offset, each.timestamp, each.key, each.value) for each in stock.take()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_batches, "MOST_RECORDS", most_records)
        patch.setattr(record_batches, "MOST_BYTES", most_bytes)
        pieces, next_offset = read(data, offset, aborted)
    assert (rows(pieces), next_offset) == (expected, stock.next_fetch_offset)


@settings(max_examples=1000)
@given(st.lists(records, min_size=1, max_size=4), st.sampled_from([0, 0, 0, 1, 2, 3, 4]), st.data())
def test_damage_under_a_valid_checksum_is_refused_or_stays_in_bounds(good, codec, data):
    batch = bytearray(build(0, good, codec)[0])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(21, len(batch)))
        junk = st.binary(max_size=4) | st.sampled_from(
            [b"\xff" * 11, b"\xfe" + b"\xff" * 8 + b"\x01", b"\x01"]
        )
        batch[at : at + data.draw(st.integers(0, 2))] = data.draw(junk)
    try:
        pieces, _ = read(sealed(batch))
    except CorruptRecordError:
        return
    for piece in pieces:
        starts, ends = piece.index[KEY_START::2], piece.index[KEY_END::2]
        assert ((starts >= -1) & (starts <= ends) & (ends <= len(piece.data))).all()
        assert len(piece.keys()) == len(piece)


@given(st.binary(max_size=100), st.integers(0, 90))
def test_junk_gives_no_records(junk, length):
    with suppress(CorruptRecordError, InputError):
        assert read(bytes(8) + struct.pack(">i", length) + junk)[0] == []


@pytest.mark.parametrize("codec", [1, 2, 3, 4], ids=["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_inflates_too_far_is_set_aside_between_its_neighbours(codec, monkeypatch):
    monkeypatch.setattr(record_batches, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(record_batches, "BATCH_RECORDS", 100)
    data, offset = b"", 0
    for count, size in (1, 99_000), (3, 40_000), (1, 10), (101, 1), (100, 1):
        batch, offset = build(offset, [(1, 0, None, b"0" * size, [])] * count, codec)
        data += batch
    pieces, next_offset = read(data)
    records = Records.join(pieces)
    assert (records.index[OFFSET].tolist(), next_offset) == ([0, 4, *range(106, 206)], 206)
    assert [each.position for each in records.skipped] == [1, 5] and records.value(1) == b"0" * 10
    assert "offsets 1 to 3 " in records.skipped[0].reason


def test_a_flipped_bit_is_noticed():
    batch = bytearray(build(7, [(1, 0, b"key", b"value", [])])[0])
    batch[-3] ^= 1
    with pytest.raises(CorruptRecordError, match="offset 7 fails its checksum"):
        BatchReader(bytes(batch), 0)


def test_keys_become_distinct_texts():
    keys = [b"007", b"7", None, b"", "pümpe".encode(), b"a\nb", b"a b", b"\0\0\0\xff", b"\0\0\0\xfe"]
    (piece,), _ = read(build(0, [(1, 0, key, b"", []) for key in keys])[0])
    assert piece.keys().to_list() == [
        "007",
        "7",
        None,
        "",
        "pümpe",
        r"a\x0ab",
        "a b",
        "\0\0\0\\xff",
        "\0\0\0\\xfe",
    ]
