"""Avro values, against a stand-in that answers as the schema registry's API does."""

import base64
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from tests.kafka.test_log import build, read

from streammahal.errors import StreamMahalError
from streammahal.kafka.cluster import Outage
from streammahal.kafka.decoding import decode
from streammahal.kafka.registry import Registry
from streammahal.records.batch import Partition
from streammahal.records.decoder import JsonDecoder
from streammahal.records.settings import RecordSettings
from tests.kafka.broker import free_port
from tests.kafka.support import as_avro, reading_schema, readings, registry

pytestmark = pytest.mark.xdist_group("kafka")

MOTOR = {"type": "record", "name": "Motor", "fields": [{"name": "amps", "type": ["null", "float"]}]}
PUMP = {
    "type": "record",
    "name": "Pump",
    "fields": [
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "flow", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
        {"name": "motor", "type": "Motor"},
    ],
}
REPLIES = {
    "/schemas/ids/1": {
        "schema": json.dumps(PUMP),
        "references": [{"name": "Motor", "subject": "a/b", "version": 3}],
    },
    "/subjects/a%2Fb/versions/3?deleted=true": {"schema": json.dumps(MOTOR)},
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": "struct M {}", "schemaType": "THRIFT"},
    "/schemas/ids/4": {"schema": '{"type": "record"}'},
}


def pump(amps):
    named = {}
    fastavro.parse_schema(MOTOR, named)
    record = {"time": datetime(2024, 1, 1, tzinfo=UTC), "flow": Decimal("12.25"), "motor": {"amps": amps}}
    return as_avro(1, fastavro.parse_schema(PUMP, named), record)


def decoded(values, url, auth=None):
    (records,), _ = read(build(0, [(1, 5000, b"key", value, []) for value in values])[0])
    return decode(
        records, Partition("t", 0), JsonDecoder(RecordSettings()), url and Registry(url, auth), keyed=True
    )


def test_nested_logical_and_referenced_types_and_json_on_the_same_topic():
    with registry(REPLIES) as server:
        batch = decoded(
            [pump(1.5), pump(None), b'\0\0\0\0\2{"flow": 3}', b'{"flow": 4}'], server.url, "me:pass:word"
        )
    assert batch.features == ("flow", "motor.amps") and batch.keys.to_list() == ["key"] * 4
    assert str(batch.values.tolist()) == "[[12.25, 1.5], [12.25, nan], [3.0, nan], [4.0, nan]]"
    assert batch.times.tolist() == [1704067200, 1704067200, 5, 5]
    assert [auth for _, auth in server.requests] == [
        "Basic " + base64.b64encode(b"me:pass:word").decode()
    ] * 3


def test_unreadable_values_are_set_aside_with_their_own_bytes():
    bad = [
        pump(1.0)[:-2],
        pump(1.0) + b"x",
        b"\0\0\0\0\3x",
        b"\0\0\0\0\4x",
        b"\0\0\0\0\5x",
        b"\0\0\0\0\5y",
        b"\0\0",
    ]
    with registry(REPLIES) as server:
        batch = decoded([*bad, pump(2.0)], server.url)
    assert batch.positions.tolist() == [7] and [each.raw for each in batch.rejects] == bad
    words = [
        "not Avro",
        "left over",
        "THRIFT",
        "schema 4",
        "not in the registry",
        "not in the registry",
        "not JSON",
    ]
    assert all(word in each.reason for word, each in zip(words, batch.rejects, strict=True))
    assert sum(path.endswith("/5") for path, _ in server.requests) == 1


def test_without_a_registry_the_reason_names_the_flag():
    assert "--schema-registry" in decoded([pump(1.0)], None).rejects[0].reason


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        ((500, {"error_code": 50001}), Outage, "HTTP 500"),
        ((429, {}), Outage, "HTTP 429"),
        ((401, {}), StreamMahalError, "STREAMMAHAL_SCHEMA_REGISTRY_AUTH"),
        ((404, {"error_code": 404}), StreamMahalError, "Check --schema-registry"),
        ((200, "a login page"), StreamMahalError, "Check --schema-registry"),
    ],
)
def test_a_failing_registry_costs_no_record(reply, error, message):
    with registry({"/schemas/ids/1": reply}) as server, pytest.raises(error, match=message) as raised:
        decoded([pump(1.0)], server.url)
    assert type(raised.value) is error


def test_a_password_in_the_address_is_not_shown():
    with pytest.raises(Outage, match="cannot be reached") as raised:
        decoded([pump(1.0)], f"http://me:hunter2@127.0.0.1:{free_port()}")
    assert "hunter2" not in str(raised.value)


def test_avro_gives_the_verdicts_of_json_once_the_registry_is_back(new_topic):
    plain, avro, pairs, schema = new_topic(), new_topic(), readings(1500), reading_schema()
    plain.send(pairs)
    avro.send([(key, as_avro(9, schema, json.loads(value))) for key, value in pairs])
    replies = {"/schemas/ids/9": (503, {})}
    with registry(replies) as server:
        worker = avro.start("consume", "--exit-at-end", "--emit", "all", "--schema-registry", server.url)
        worker.wait_for("HTTP 503")
        replies["/schemas/ids/9"] = {"schema": json.dumps(schema)}
        lines = worker.finish().lines
    assert [line["distance"] for line in lines] == [
        line["distance"] for line in plain.consume("--emit", "all").lines
    ]
