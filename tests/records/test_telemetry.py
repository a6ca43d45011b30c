"""Telegraf, line protocol and OpenTelemetry. The examples are of the forms that their specifications give."""

import gzip
import json

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

from streammahal.errors import InputError
from streammahal.records.batch import Batch
from streammahal.records.decoder import Decoder
from streammahal.records.files import FileReader, read_table
from streammahal.records.settings import FileSettings, RecordSettings

DOCKER = {
    "fields": {"field_1": 30, "n_images": 660},
    "name": "docker",
    "tags": {"host": "raynor"},
    "timestamp": 1458229140,
}


def decode(messages, known=(), **settings):
    messages = [each.encode() if isinstance(each, str) else each for each in messages]
    messages = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    decoder = Decoder(RecordSettings(**settings), known=known)
    return decoder.decode_messages(messages, np.arange(len(messages)))


def readings(batch):
    return list(zip(batch.names, map(json.loads, batch.tags), batch.values[:, 0].tolist(), strict=True))


def read(tmp_path, data, **settings):
    (tmp_path / "file").write_bytes(data)
    return Batch.join(
        list(FileReader(tmp_path / "file", RecordSettings(**settings), FileSettings()).batches())
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "weather,location=us-midwest temperature=82 1465839830100400200",
            [("weather.temperature", {"location": "us-midwest"}, 82)],
        ),
        ('myMeasurement,tag1=value1,tag2=value2 fieldKey="fieldValue" 1556813561098000000', []),
        (
            "m a=1.0,b=1,c=-1.234456e+78,d=12485903i,e=-1i,f=1u",
            [
                (f"m.{name}", {}, value)
                for name, value in zip("abcdef", [1, 1, -1.234456e78, 12485903, -1, 1], strict=True)
            ],
        ),
        ("m a=t,b=True,c=FALSE,d=f", [("m.a", {}, 1), ("m.b", {}, 1), ("m.c", {}, 0), ("m.d", {}, 0)]),
        (
            r"wea\,ther\ 1,location\ place=us\,mid\=west temp\=rat\ ure=82",
            [("wea,ther 1.temp=rat ure", {"location place": "us,mid=west"}, 82)],
        ),
        (r'm s="too \"hot\", x=5 1",a=2,t="ends in \\",b=3,u="n=4"', [("m.a", {}, 2), ("m.b", {}, 3)]),
        (r"disk,path=C:\Users free=4i", [("disk.free", {"path": r"C:\Users"}, 4)]),
        ('we⛅️ther,tag=🍭 "quoted"=1', [('we⛅️ther."quoted"', {"tag": "🍭"}, 1)]),
        ("# a comment\nm a=1\r\n\nm a=2\n", [("m.a", {}, 1), ("m.a", {}, 2)]),
    ],
)
def test_line_protocol(line, expected):
    batch = decode([line])
    assert (readings(batch), batch.rejects) == (expected, [])


def test_times_in_any_precision():
    stamps = ["1465839830100400200", "1465839830100", "1465839830", ""]
    times = decode([f"m a=1 {stamp}" for stamp in stamps]).times
    np.testing.assert_allclose(times, [1465839830.1004, 1465839830.1, 1465839830, np.nan], 0, 1e-6)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("m,host=a", "not Telegraf's JSON, line protocol or OTLP"),
        ("m,host=a x=1\nm,host=a x=1 y=2", "not Telegraf's"),
        ("m,host=a x=one", "not Telegraf's"),
        ('m,host=a x="open', "not Telegraf's"),
        (b"m,host=\xff x=1", "not Telegraf's"),
        ("m,host=a x=1e200", "m.x is beyond"),
        ("m,hots=a x=1", "no tag 'host'. Did you mean 'hots'?"),
        ({"x": 1}, "not Telegraf's"),
        ('{"name":', "truncated"),
        ({"resourceMetrics": 3}, "not OTLP"),
        (b"\n\x05\x12\x09", "not OTLP"),
    ],
)
def test_a_bad_message_is_set_aside(message, reason):
    batch = decode(["m,host=a x=1", message, "m,host=b x=2"], key="host")
    assert (batch.keys.to_list(), batch.positions.tolist()) == (["a", "b"], [0, 2])
    assert [each.position for each in batch.rejects] == [1] and reason in batch.rejects[0].reason


@given(st.lists(st.text('m,= \\"1i\n#t{}', max_size=14).map(str.encode) | st.binary(max_size=9), max_size=6))
def test_no_message_stops_the_stream(messages):
    assert readings(decode(["m a=1", *messages, "m a=7"]))[-1] == ("m.a", {}, 7)


@pytest.mark.parametrize("key", ["host", "tags.host", "Host"])
def test_telegrafs_json_alone_and_in_batches(key):
    other = DOCKER | {
        "name": "storage",
        "fields": {"up": True, "state": "ok"},
        "timestamp": "2016-03-17T15:39:10Z",
    }
    batch = decode([DOCKER, {"metrics": [DOCKER, other]}], key=key, exclude="docker.field_*")
    assert readings(batch) == [("docker.n_images", {}, 660)] * 2 + [("storage.up", {}, 1)]
    assert (set(batch.keys), batch.positions.tolist()) == ({"raynor"}, [0, 1, 1])
    assert batch.times.tolist() == [1458229140, 1458229140, 1458229150]


def test_sparkplugs_json():
    metrics = [
        {"name": "Tank/Level", "dataType": "Float", "value": 4.5},
        {"name": "Open", "timestamp": 1.7e12, "value": False},
    ]
    batch = decode([{"timestamp": 1700000001000, "metrics": metrics, "seq": 3, "node": "n1"}], key="node")
    assert readings(batch) == [("Tank/Level", {}, 4.5), ("Open", {}, 0)]
    assert batch.times.tolist() == [1700000001, 1700000000]


def test_plain_records_stay_plain():
    assert decode([DOCKER | {"level": 3}]).features[0] == "fields.field_1"
    assert decode([b'\xef\xbb\xbf{"a": 1, "b": NaN}', DOCKER | {"tags": {}}]).features == ("a",)
    assert decode([{"name": "a", "value": 1}]).features == ("value",)
    assert decode([DOCKER], features="fields.n_images").values.tolist() == [[660]]
    assert decode([DOCKER], known=("fields.n_images",)).names is None
    assert len(decode(["level=info took=3", {"a": 1}, "m a=1"]).rejects) == 2


def test_a_first_message_with_a_fault_is_telemetry_all_the_same():
    for first in (DOCKER | {"name": None}, {"resourceMetrics": 3}):
        batch = decode([first, DOCKER])
        assert (len(readings(batch)), len(batch.rejects)) == (2, 1)


def test_a_stream_stays_telemetry_after_a_restart():
    batch = decode([{"a": 1}, DOCKER], known=decode([DOCKER]).features)
    assert len(batch) == 2 and len(batch.rejects) == 1


def exported(host):
    """A request as the official SDK sends it."""
    reader = InMemoryMetricReader()
    views = [View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation())]
    provider = MeterProvider(
        [reader], Resource({"host.name": host, "pid": 13}), shutdown_on_exit=False, views=views
    )
    meter = provider.get_meter("test")
    meter.create_gauge("system.cpu.utilization").set(0.25, {"state": "user"})
    meter.create_counter("requests").add(13, {"code": 200})
    meter.create_up_down_counter("queue").add(0)
    for histogram in (meter.create_histogram("duration"), meter.create_histogram("size")):
        histogram.record(2)
        histogram.record(3.5)
    return encode_metrics(reader.get_metrics_data())


SDK_READINGS = [
    ("system.cpu.utilization", {"pid": "13", "state": "user"}, 0.25),
    ("requests", {"code": "200", "pid": "13"}, 13),
    ("queue", {"pid": "13"}, 0),
    *(
        (f"{name}.{part}", {"pid": "13"}, value)
        for name in ("duration", "size")
        for part, value in (("count", 2), ("sum", 5.5))
    ),
]


def as_json(request):
    return json.dumps(MessageToDict(request, use_integers_for_enums=True)).encode()


@pytest.mark.parametrize("encode", [lambda request: request.SerializeToString(), as_json])
def test_otlp_from_the_sdk(encode):
    request = exported("a")
    batch = decode([encode(request)], key="host.name")
    assert (readings(batch), set(batch.keys)) == (SDK_READINGS, {"a"})
    point = request.resource_metrics[0].scope_metrics[0].metrics[0].gauge.data_points[0]
    assert batch.times[0] == pytest.approx(point.time_unix_nano / 1e9, abs=1e-6, rel=0)


def test_otlp_summaries_and_points_with_no_value():
    summary = {
        "count": "4",
        "sum": 9,
        "quantileValues": [{"quantile": 0.99, "value": 5}],
        "timeUnixNano": 1544712660300000000,
    }
    metrics = [
        {"name": "s", "summary": {"dataPoints": [summary]}},
        {"name": "g", "gauge": {"dataPoints": [{"asDouble": 1, "flags": 1}, {"asDouble": "NaN"}, {}]}},
    ]
    batch = decode([{"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics, "later": 1}]}]}])
    assert readings(batch) == [("s.count", {}, 4), ("s.sum", {}, 9), ("s.p99", {}, 5)]


@pytest.mark.parametrize(
    "encode",
    [
        lambda request: request.SerializeToString(),
        lambda request: request.ByteSize().to_bytes(4) + request.SerializeToString(),
        lambda request: gzip.compress(request.SerializeToString()),
        lambda request: as_json(request) + b"\n",
    ],
)
def test_otlp_files(tmp_path, encode):
    data = b"".join(encode(exported(host)) for host in "ab")
    batch = read(tmp_path, data, key="host.name")
    assert readings(batch) == SDK_READINGS * 2 and batch.keys.unique(maintain_order=True).to_list() == [
        "a",
        "b",
    ]


def test_a_protobuf_file_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, exported("a").SerializeToString()[:-5])


def test_a_choice_that_leaves_no_reading_is_reported(tmp_path, caplog):
    with pytest.raises(InputError, match="no reading"):
        read(tmp_path, b"cpu idle=1\n" * 1000, features="mem")
    assert "leave none of cpu.idle" in caplog.text


def test_a_file_of_line_protocol_is_no_table(tmp_path):
    data = (
        b"# DML\r\ncpu,host=a,cpu=0 idle=1,user=2 1700000000\r\n\r\ncpu,host=b,cpu=0 idle=3,user=4 1700000000"
    )
    batch = read(tmp_path, data, key="host,cpu", features="cpu.user")
    assert (readings(batch), batch.keys.to_list()) == (
        [("cpu.user", {}, 2), ("cpu.user", {}, 4)],
        ["a/0", "b/0"],
    )
    with pytest.raises(InputError, match="one reading a record"):
        read_table(tmp_path / "file")
