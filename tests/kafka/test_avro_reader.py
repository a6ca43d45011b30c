"""The compiled Avro reader against fastavro, on random schemas and messages."""

import base64
import io
import json
import random
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import fastavro
import msgspec
import numpy as np
import pytest

from streammahal.kafka.avro import reader
from streammahal.kafka.avro.program import Program
from streammahal.records.batch import BadRecord

EPOCH = datetime(1970, 1, 1)


def read(schema, messages):
    """Each message's JSON, or the reason that it has none."""
    program = Program()
    program.add('"string"')  # so that the schema does not start at 0
    entries = np.full(len(messages), program.add(json.dumps(schema)))
    data, ends = np.frombuffer(b"".join(messages), np.uint8), np.cumsum([0, *map(len, messages)])
    text, edges, reasons = reader.to_json(program, entries, data, ends[:-1], ends[1:])
    return [reasons.get(row) or text[edges[row] : edges[row + 1]].tobytes() for row in range(len(edges) - 1)]


def written(schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def parsed(text):
    return json.loads(text, parse_float=Decimal)


def by_fastavro(schema, message):
    value = fastavro.schemaless_reader(io.BytesIO(message), schema)
    return parsed(msgspec.json.Encoder(decimal_format="number").encode(value))


def random_type(chance, depth=0):
    """A schema, and a function that draws a value of it."""
    name = f"T{chance.getrandbits(60)}"

    def text():
        return "".join(chance.choices('ab"\\\n\0,é\N{PILE OF POO}', k=chance.randrange(5)))

    def moment(step):
        return EPOCH + timedelta(microseconds=chance.randrange(-6 * 10**16, 25 * 10**16) // step * step)

    def number():
        return chance.choice([0.0, -1.5, chance.gauss(0, 1) * 10 ** chance.randrange(-30, 30), float("nan")])

    def amount():
        return Decimal(
            f"{chance.choice([-1, 1]) * chance.choice([0, 128, 256, chance.getrandbits(90)])}e-{scale}"
        )

    def logical(kind, meaning, **more):
        return {"type": kind, "logicalType": meaning, **more}

    scale = chance.choice([0, 2, 9])
    simple = [
        ("null", lambda: None),
        ("boolean", lambda: chance.random() < 0.5),
        ("int", lambda: chance.randrange(-99, 99)),
        ("long", lambda: chance.choice([-(2**63), 2**63 - 1, chance.getrandbits(50)])),
        ("float", number),
        ({"type": "double"}, number),
        ("string", text),
        ("bytes", lambda: chance.randbytes(chance.randrange(6))),
        ({"type": "fixed", "name": name, "size": 4}, lambda: chance.randbytes(4)),
        ({"type": "enum", "name": name, "symbols": ["A", "B", "C"]}, lambda: chance.choice("ABC")),
        (logical("bytes", "decimal", precision=28, scale=scale), amount),
        (logical("fixed", "decimal", name=name, size=16, precision=28, scale=scale), amount),
        (logical("int", "date"), lambda: date.fromordinal(chance.randrange(1, 3_652_059))),
        (logical("int", "time-millis"), lambda: time(chance.randrange(24), 59, 7, chance.choice([0, 5000]))),
        (logical("long", "timestamp-millis"), lambda: moment(1000).replace(tzinfo=UTC)),
        (logical("long", "timestamp-micros"), lambda: moment(1).replace(tzinfo=UTC)),
        (logical("long", "local-timestamp-micros"), lambda: moment(10**6)),
        (logical("long", "unheard-of"), lambda: 7),
    ]
    kind = (
        "record"
        if depth == 0
        else chance.choice(["record", "array", "map", "union", *["simple"] * depth * 3])
    )
    if kind == "simple":
        return chance.choice(simple)
    if kind == "union":
        branches = chance.sample([simple[0], simple[5], simple[6], random_type(chance)][: 4 - (depth > 1)], 3)
        return [schema for schema, _ in branches], lambda: chance.choice(branches)[1]()
    if kind == "record":
        fields = {f"f{n}": random_type(chance, depth + 1) for n in range(chance.randrange(6))}
        listed = [{"name": field, "type": schema} for field, (schema, _) in fields.items()]
        schema = {"type": "record", "name": name, "fields": listed}
        return schema, lambda: {field: draw() for field, (_, draw) in fields.items()}
    item, draw = random_type(chance, depth + 1)
    if kind == "array":
        return {"type": "array", "items": item}, lambda: [draw() for _ in range(chance.randrange(4))]
    return {"type": "map", "values": item}, lambda: {text(): draw() for _ in range(chance.randrange(4))}


def test_random_messages_are_read_as_fastavro_reads_them():
    for seed in range(300):
        schema, draw = random_type(random.Random(seed))
        whole = fastavro.parse_schema(schema)
        messages = [written(whole, draw()) for _ in range(5)]
        assert list(map(parsed, read(schema, messages))) == [by_fastavro(whole, each) for each in messages]


def test_a_damaged_message_is_refused_or_valid_json_and_never_touches_its_neighbours():
    refused = 0
    for seed in range(300):
        chance = random.Random(seed)
        schema, draw = random_type(chance)
        good = written(schema, draw())
        cut = [good[: chance.randrange(len(good))]] if good else []
        noisy = [
            bytes(each if chance.random() < 0.8 else chance.randrange(256) for each in good) for _ in "123"
        ]
        first, *middle, last = read(schema, [good, *noisy, *cut, good + b"\0", good])
        assert first == last == read(schema, [good])[0]
        assert all(isinstance(each, str) for each in middle[3:])
        for each in middle[:3]:
            if isinstance(each, bytes):
                json.loads(each.decode(errors="replace"))
        refused += sum(isinstance(each, str) for each in middle[:3])
    assert refused > 100


def test_names_resolve_in_their_namespace_and_a_type_may_contain_itself():
    unit = {"type": "enum", "name": "Unit", "symbols": ["BAR", "PSI"]}
    other = {"type": "fixed", "name": "Unit", "namespace": "other", "size": 1}
    types = {"a": unit, "b": other, "c": "Unit", "d": "other.Unit", "next": ["null", "plant.Node"]}
    fields = [{"name": name, "type": each} for name, each in types.items()]
    schema = {"type": "record", "name": "plant.Node", "fields": fields}
    node = {"a": "BAR", "b": b"x", "c": "PSI", "d": b"y", "next": None}
    message = written(schema, node | {"next": node})
    deep, endless = read(schema, [message, b"\0x\0y\2" * 500])
    assert parsed(deep) == by_fastavro(schema, message)
    assert "deep" in endless


def test_blocks_may_give_their_size():
    assert read({"type": "array", "items": "int"}, [bytes([3, 4, 2, 4, 2, 6, 0])]) == [b"[1,2,3]"]


def test_values_that_json_has_no_number_or_date_for():
    floats = [struct.pack("<d", float(each)) for each in ("inf", "-inf", "nan")]
    assert read("double", floats) == [b"Infinity", b"-Infinity", b"null"]
    never, nanos = written("long", 2**63 - 1), written("long", 1_700_000_000_123_456_789)
    assert read({"type": "long", "logicalType": "timestamp-millis"}, [never]) == [b'"out of range"']
    assert read({"type": "long", "logicalType": "timestamp-nanos"}, [nanos]) == [
        b'"2023-11-14T22:13:20.123456Z"'
    ]


def test_a_message_that_grows_too_much_is_refused_and_a_batch_comes_in_pieces():
    nulls = {"type": "array", "items": "null"}
    assert "1 MiB" in read(nulls, [written("long", 2**60) + b"\0"])[0]
    assert "1 MiB" in read("string", [written("string", "\0" * 1_000_000)])[0]
    blob = bytes(700_000)
    assert read("bytes", [written("bytes", blob)] * 9) == [b'"%s"' % base64.b64encode(blob)] * 5


@pytest.mark.parametrize(
    "schema",
    ["{", "5", "null", '"Motor"', '{"type": "record"}', '{"type": "fixed", "name": "F", "size": 1e30}'],
)
def test_a_broken_schema_is_refused(schema):
    with pytest.raises(BadRecord):
        Program().add(schema)
