"""Protobuf values, against a stand-in that answers as the schema registry's API does."""

import base64
import struct

import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from tests.kafka.support import registry
from tests.kafka.test_avro import decoded

MOTOR = 'syntax = "proto3"; package plant; message Motor { float amps = 1; optional sint32 trips = 2; }'
PUMP = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "plant/motor.proto";
message Pump { google.protobuf.Timestamp time = 1; int64 flow_rate = 2; plant.Motor motor = 3; }
message Site { message Door {} message Tank { double level = 1; } }
"""
COMPILED = FileDescriptorProto(name="tank.proto", syntax="proto3")
COMPILED.message_type.add(name="Tank").field.add(
    name="level", number=1, type=FieldDescriptorProto.TYPE_DOUBLE, label=1
)


def schema(text, **more):
    return {"schemaType": "PROTOBUF", "schema": text, **more}


REPLIES = {
    "/schemas/ids/1": schema(
        PUMP, references=[{"name": "plant/motor.proto", "subject": "motor", "version": 1}]
    ),
    "/subjects/motor/versions/1?deleted=true": schema(MOTOR),
    "/schemas/ids/2": schema(base64.b64encode(COMPILED.SerializeToString()).decode()),
    "/schemas/ids/3": schema(PUMP),
    "/schemas/ids/4": schema(PUMP, references=[{"name": "../motor.proto", "subject": "motor", "version": 1}]),
}
# A time of 1,700,000,000 s, a flow of 150 and a motor at 1.5 A.
FULL = b"\x0a\x06\x08\x80\xe2\xcf\xaa\x06" + b"\x10\x96\x01" + b"\x1a\x05\x0d" + struct.pack("<f", 1.5)


def value(schema_id, path, payload):
    return b"\0" + schema_id.to_bytes(4) + path + payload


def test_imports_nested_types_and_zeros():
    tank = value(1, b"\x04\x02\x02", b"\x09" + struct.pack("<d", 2.5))
    with registry(REPLIES) as server:
        batch = decoded([value(1, b"\0", FULL), value(1, b"\0", b""), *[tank] * 10], server.url)
    assert batch.features == ("flow_rate", "motor.amps", "level")
    assert str(batch.values[[0, 1, -1]].tolist()) == "[[150.0, 1.5, nan], [0.0, nan, nan], [nan, nan, 2.5]]"
    assert batch.times[0] == 1_700_000_000


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (value(1, b"\0", FULL[:-1]), "not Protobuf"),
        (value(1, b"\x02\x0a", FULL), "not Protobuf"),
        (value(1, b"\xff", b""), "not Protobuf"),
        (value(3, b"\0", FULL), "plant/motor.proto"),
        (value(4, b"\0", FULL), "no relative path"),
    ],
)
def test_unreadable_values_are_set_aside(bad, reason):
    with registry(REPLIES) as server:
        batch = decoded([bad, value(1, b"\0", FULL)], server.url)
    assert len(batch) == 1 and batch.rejects[0].raw == bad and reason in batch.rejects[0].reason


def test_a_schema_that_comes_compiled():
    with registry(REPLIES) as server:
        assert decoded([value(2, b"\0", b"\x09" + struct.pack("<d", 7))], server.url).values.tolist() == [[7]]


def test_a_header_holds_the_path_to_the_type_too():
    tank = b"key", b"\x09" + struct.pack("<d", 2.5), [("__value_schema_id", value(1, b"\x04\x02\x02", b""))]
    with registry(REPLIES) as server:
        assert decoded([tank], server.url).features == ("level",)
