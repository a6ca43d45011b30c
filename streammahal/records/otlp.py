"""OpenTelemetry metrics, as OTLP's protobuf and JSON."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from google.protobuf import json_format, proto
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK,
    MetricsData,
    ResourceMetrics,
)

from streammahal.errors import InputError

Reading = tuple[str | None, str, str, float | None]
"""A time as text, tags as a JSON object, a name and a value."""

# Field 1 of the request, its length, and then the resource or the scope that opens it.
_OPENING = re.compile(rb"\n[\x80-\xff]{0,3}[\x00-\x7f][\n\x12]")
_SIZE_BYTES = 4


def is_protobuf(data: bytes) -> bool:
    """Text can open in the same way, but has no byte 0x12, which marks a message's second field."""
    return _OPENING.match(data) is not None and b"\x12" in data


def is_protobuf_file(head: bytes) -> bool:
    """The Collector's file exporter puts its size before each request."""
    return is_protobuf(head[_SIZE_BYTES:] if head.startswith(b"\0") else head)


def from_protobuf(data: bytes) -> list[Reading]:
    try:
        return list(_readings(MetricsData.FromString(data)))
    except DecodeError:
        raise ValueError("not OTLP metrics: the protobuf is damaged, or holds logs or traces") from None


def from_json(record: dict[str, Any]) -> list[Reading]:
    try:
        return list(_readings(json_format.ParseDict(record, MetricsData(), ignore_unknown_fields=True)))
    except (json_format.ParseError, TypeError) as error:
        raise ValueError(f"not OTLP metrics: {str(error)[-100:]}") from None


def requests_in(file: BinaryIO, name: str, *, sized: bool) -> Iterator[bytes]:
    """Those of a file. Without sizes, they run together as one list of resources."""
    try:
        while head := file.read(_SIZE_BYTES if sized else 1):
            if sized:
                metrics = MetricsData.FromString(file.read(int.from_bytes(head)))
            else:
                resource = proto.parse_length_prefixed(ResourceMetrics, file)  # type: ignore[arg-type]
                metrics = MetricsData(resource_metrics=[resource] if resource else [])
            yield metrics.SerializeToString()
    except (DecodeError, ValueError, TypeError):
        raise InputError(f"{name} is damaged or cut short, or holds no OTLP metrics.") from None


def _readings(metrics: MetricsData) -> Iterator[Reading]:
    for resource in metrics.resource_metrics:
        common = _attributes(resource.resource.attributes)
        for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
            kind = metric.WhichOneof("data")
            for point in getattr(metric, kind).data_points if kind else ():
                if not point.flags & DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK:
                    nanoseconds = point.time_unix_nano
                    time = "{}.{:09}".format(*divmod(nanoseconds, 10**9)) if nanoseconds else None
                    tags = msgspec.json.encode(common | _attributes(point.attributes)).decode()
                    yield from (
                        (time, tags, metric.name + part, value) for part, value in _values(point, kind)
                    )


def _values(point: Any, kind: str | None) -> Iterator[tuple[str, float]]:
    """Each number of a point, with what it adds to the metric's name."""
    if kind in ("gauge", "sum"):
        if which := point.WhichOneof("value"):
            yield "", float(getattr(point, which))
        return
    yield ".count", float(point.count)
    if kind == "summary":
        yield ".sum", point.sum
        yield from ((f".p{100 * each.quantile:g}", each.value) for each in point.quantile_values)
    elif point.HasField("sum"):
        yield ".sum", point.sum


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    """Those with a single value."""
    kinds = ((pair, pair.value.WhichOneof("value")) for pair in pairs)
    scalars = ("string_value", "bool_value", "int_value", "double_value")
    return {pair.key: getattr(pair.value, kind) for pair, kind in kinds if kind in scalars}
