"""Avro values, against a stand-in that answers as the schema registry's API does."""

import base64
import json
import math
import ssl
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import numpy as np
import pytest

from streammahal.errors import StreamMahalError
from streammahal.kafka import registered
from streammahal.kafka import registry as registry_module
from streammahal.kafka.cluster import Outage
from streammahal.kafka.decoding import decode
from streammahal.kafka.registry import Registry
from streammahal.records.batch import Partition
from streammahal.records.decoder import Decoder
from streammahal.records.settings import RecordSettings
from tests.kafka.broker import free_port
from tests.kafka.support import as_avro, reading_schema, readings, registry
from tests.kafka.test_record_batches import build, read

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


def decoded(messages, client, auth=None):
    """A message is a value, or (key, value, headers). `client` is a Registry or its address."""
    rows = [(1, 5000, *(each if isinstance(each, tuple) else (b"key", each, []))) for each in messages]
    (records,), _ = read(build(0, rows)[0])
    client = Registry(client, auth) if isinstance(client, str) else client
    return decode(records, Partition("t", 0), Decoder(RecordSettings()), client, keyed=True)


def record(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": each, "type": types[each]} for each in types]}


def served(schema, **more):
    return {"schema": json.dumps(schema), **more}


FLOW = record("plant.Flow", flow="double")


def flow(value, schema_id=1):
    return as_avro(schema_id, FLOW, {"flow": value})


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
        b"\0\xff\0\0\0",
        b"\0\0",
    ]
    with registry(REPLIES) as server:
        batch = decoded([*bad, pump(2.0)], server.url)
    assert batch.positions.tolist() == [8] and [each.raw for each in batch.rejects] == bad
    words = [
        "ends too soon",
        "left over",
        "THRIFT",
        "schema 4",
        "not in the registry",
        "not in the registry",
        "not in the registry",
        "not JSON",
    ]
    assert all(word in each.reason for word, each in zip(words, batch.rejects, strict=True))
    assert sum(path.endswith("/5") for path, _ in server.requests) == 1


def test_infinity_is_rejected_and_nan_is_missing():
    schema = record("R", flow="double", level="float")
    rows = [(1, 2), (math.inf, 2), (1, -math.inf), (math.nan, 3)]
    with registry({"/schemas/ids/1": served(schema)}) as server:
        batch = decoded([as_avro(1, schema, {"flow": a, "level": b}) for a, b in rows], server.url)
    assert str(batch.values.tolist()) == "[[1.0, 2.0], [nan, 3.0]]"
    assert [each.reason for each in batch.rejects] == [
        "flow: 'Infinity' is beyond ±1e+100",
        "level: '-Infinity' is beyond ±1e+100",
    ]


def test_a_union_of_references_mixes_event_types():
    valve = record("plant.Valve", flow="float", angle="int")
    references = [{"name": f"plant.{name}", "subject": name, "version": 1} for name in ("Valve", "Flow")]
    replies = {
        "/schemas/ids/1": served(["plant.Flow", "plant.Valve"], references=references),
        "/subjects/Flow/versions/1?deleted=true": served(FLOW),
        "/subjects/Valve/versions/1?deleted=true": served(valve),
    }
    events = [("plant.Valve", {"flow": 1, "angle": 30}), ("plant.Flow", {"flow": 2})]
    with registry(replies) as server:
        batch = decoded([as_avro(1, [FLOW, valve], each) for each in events], server.url)
    assert str(batch.values.tolist()) == "[[1.0, 30.0], [2.0, nan]]"


def test_an_invalid_default_does_no_harm():
    schema = FLOW | {"fields": [{"name": "flow", "type": "double", "default": "none"}]}
    with registry({"/schemas/ids/1": served(schema)}) as server:
        assert decoded([flow(2)], server.url).values.tolist() == [[2]]


def test_the_schema_may_be_named_in_a_header_by_guid_or_number():
    guid, unknown = uuid.UUID(int=7), uuid.UUID(int=8)
    replies = {f"/schemas/guids/{guid}": served(FLOW), "/schemas/ids/1": served(FLOW)}
    replies[f"/schemas/guids/{unknown}"] = 404, {"error_code": 404}

    def message(value, named):
        return b"key", flow(value)[5:], [("trace", None), ("__value_schema_id", named), ("z", b"1")]

    with registry(replies) as server:
        # The payload of the first starts with a zero, as a value with its id in front does.
        messages = [message(0, b"\1" + guid.bytes), message(1, b"\0\0\0\0\1"), flow(2)]
        batch = decoded([*messages, message(3, b"\1" + unknown.bytes)], server.url)
    assert batch.values.tolist() == [[0], [1], [2]]
    assert [each.reason for each in batch.rejects] == [f"schema {unknown}: not in the registry"]


def test_avro_keys_are_read_and_other_keys_stay_as_they_are():
    place = record("Place", site="string", pump="long")
    replies = {
        "/schemas/ids/1": served(FLOW),
        "/schemas/ids/2": served("string"),
        "/schemas/ids/3": served(place),
    }
    keys = {
        as_avro(2, "string", 'pump "é"'): 'pump "é"',
        as_avro(3, place, {"site": "north", "pump": 7}): "north/7",
        b'"plain"': '"plain"',
        **{
            each: each.decode() for each in ((n << 32).to_bytes(8) for n in range(1, 50)) if b"\n" not in each
        },
    }
    in_header = as_avro(2, "string", "tank")[5:], flow(1), [("__key_schema_id", b"\0\0\0\0\2")]
    with registry(replies) as server:
        batch = decoded([*((key, flow(1), []) for key in keys), in_header, (None, flow(1), [])], server.url)
    assert batch.keys.to_list() == [*keys.values(), "tank"]
    assert [each.reason for each in batch.rejects] == ["the message has no key"]
    assert len(server.requests) < 10


def test_a_missing_schema_or_reference_is_asked_for_again(monkeypatch):
    monkeypatch.setattr(registry_module, "ASK_AGAIN_SECONDS", 0)
    replies, counts = {}, []
    with registry(replies) as server:
        client = Registry(server.url, None)
        for path in [None, "/schemas/ids/1", "/subjects/a%2Fb/versions/3?deleted=true"]:
            replies[path] = REPLIES.get(path)
            counts.append(len(decoded([pump(1.0)], client)))
    assert counts == [0, 0, 1]


def test_a_redirect_is_followed_and_the_password_stays_with_its_host():
    with registry({"/moved": served(FLOW), "/locked": (401, {})}) as other:
        replies = {
            "/schemas/ids/1": (307, "/v2/1"),
            "/v2/1": (302, f"{other.url}/moved"),
            "/schemas/ids/2": (302, f"{other.url}/locked"),
        }
        with registry(replies) as server:
            assert len(decoded([flow(1)], server.url, "me:pw")) == 1
            with pytest.raises(StreamMahalError, match="redirects to 127"):
                decoded([flow(1, 2)], server.url, "me:pw")
    assert all(auth for _, auth in server.requests)
    assert not any(auth for _, auth in other.requests)


@pytest.mark.parametrize("piece", [1, 3])
def test_the_size_of_a_piece_changes_nothing(monkeypatch, piece):
    messages = [
        pump(1.5),
        b"junk",
        b'{"flow": 4}',
        pump(2.5)[:-1],
        None,
        b'\0\0\0\0\2{"flow": 3}',
        pump(None),
    ]
    keyed = [(b"k%d" % number, each, []) for number, each in enumerate(messages)]
    with registry(REPLIES) as server:
        whole = decoded(keyed, server.url)
        monkeypatch.setattr(registered, "PIECE_RECORDS", piece)
        cut = decoded(keyed, server.url)
    assert cut.keys.to_list() == whole.keys.to_list() == ["k0", "k2", "k5", "k6"]
    assert cut.rejects == whole.rejects
    assert [cut.raw.record(row) for row in range(4)] == [messages[each] for each in cut.positions]
    np.testing.assert_array_equal(np.c_[cut.values, cut.times], np.c_[whole.values, whole.times])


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


@pytest.fixture
def own_authority(tmp_path):
    """A self-signed certificate, and a server's context for it."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey ed25519 -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context


def test_a_registry_that_is_not_trusted_names_the_flag(own_authority):
    with registry(REPLIES, own_authority[1]) as server, pytest.raises(StreamMahalError, match="--tls-ca"):
        decoded([pump(1.0)], server.url)


def test_avro_gives_the_verdicts_of_json_once_the_registry_behind_tls_is_back(new_topic, own_authority):
    plain, avro, pairs, schema = new_topic(), new_topic(), readings(1500), reading_schema()
    plain.send(pairs)
    avro.send([(key, as_avro(9, schema, json.loads(value))) for key, value in pairs])
    replies, (certificate, tls) = {"/schemas/ids/9": (503, {})}, own_authority
    with registry(replies, tls) as server:
        flags = "--schema-registry", server.url, "--tls-ca", certificate, "--no-tls"
        worker = avro.start("consume", "--exit-at-end", "--emit", "all", *flags)
        worker.wait_for("HTTP 503")
        replies["/schemas/ids/9"] = {"schema": json.dumps(schema)}
        lines = worker.finish().lines
    assert [line["distance"] for line in lines] == [
        line["distance"] for line in plain.consume("--emit", "all").lines
    ]


def test_precompiling_covers_the_kernels_of_a_run():
    script = """
from numba.core.dispatcher import Dispatcher
from streammahal.kafka import precompile, record_batches, schema_ids
from streammahal.kafka.avro import reader
from tests.kafka.test_avro import REPLIES, decoded, pump, registry
def compiled():
    values = [each for module in (record_batches, schema_ids, reader) for each in vars(module).values()]
    return sum(len(each.signatures) for each in values if isinstance(each, Dispatcher))
precompile.precompile()
before = compiled()
with registry(REPLIES) as server:
    decoded([pump(1.0), pump(2.0), b"{}"], server.url)
assert compiled() == before > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
