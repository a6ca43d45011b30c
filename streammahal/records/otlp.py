"""OpenTelemetry metrics, as OTLP's protobuf and JSON."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from google.protobuf import proto
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK,
    MetricsData,
    ResourceMetrics,
)

from streammahal.errors import InputError

Readings = tuple[object, dict[str, Any], str, dict[str, Any]]
"""Values by name that share a time, tags, and the start of their names."""

# Field 1 of the request, its length, and then the resource or the scope that opens it.
_OPENING = re.compile(rb"\n[\x80-\xff]{0,3}[\x00-\x7f][\n\x12]")
_SIZE_BYTES = 4


class _Json(msgspec.Struct, rename="camel", gc=False):
    """Any part of OTLP's JSON, read as its protobuf is. Protobuf's own JSON parser is 20 times slower."""

    resource_metrics: "tuple[_Json, ...]" = ()
    resource: "_Json | None" = None
    attributes: "tuple[_Json, ...]" = ()
    key: str = ""
    value: "_Json | float" = 0.0
    scope_metrics: "tuple[_Json, ...]" = ()
    metrics: "tuple[_Json, ...]" = ()
    name: str = ""
    data_points: "tuple[_Json, ...]" = ()
    time_unix_nano: int = 0
    flags: int = 0
    count: int = 0
    quantile_values: "tuple[_Json, ...]" = ()
    quantile: float = 0.0
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    as_double: float | None = None
    as_int: int | None = None
    gauge: "_Json | None" = None
    sum: "_Json | float | None" = None
    histogram: "_Json | None" = None
    exponential_histogram: "_Json | None" = None
    summary: "_Json | None" = None

    def WhichOneof(self, _group: str) -> str | None:
        return next((name for name in _CHOICES if getattr(self, name) is not None), None)


_CHOICES = _Json.__struct_fields__[_Json.__struct_fields__.index("string_value") :]


def is_protobuf(data: bytes) -> bool:
    """Text can open in the same way, but has no byte 0x12, which marks a message's second field."""
    return _OPENING.match(data) is not None and b"\x12" in data


def is_protobuf_file(head: bytes) -> bool:
    """The Collector's file exporter puts its size before each request."""
    return is_protobuf(head[_SIZE_BYTES:] if head.startswith(b"\0") else head)


def from_protobuf(data: bytes) -> list[Readings]:
    try:
        return list(_readings(MetricsData.FromString(data)))
    except DecodeError:
        raise ValueError("not OTLP metrics: the protobuf is damaged, or holds logs or traces") from None


def from_json(record: dict[str, Any]) -> list[Readings]:
    try:
        return list(_readings(msgspec.convert(record, _Json, strict=False)))
    except (msgspec.ValidationError, AttributeError) as error:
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


def _readings(metrics: Any) -> Iterator[Readings]:
    for resource in metrics.resource_metrics:
        common = _attributes(resource.resource.attributes if resource.resource else ())
        for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
            kind = metric.WhichOneof("data")
            for point in getattr(metric, kind).data_points if kind else ():
                if not point.flags & DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK:
                    tags = common | _attributes(point.attributes)
                    yield point.time_unix_nano or None, tags, metric.name, _values(point, kind)


def _values(point: Any, kind: str) -> dict[str, Any]:
    """Each number of a point, by what it adds to the metric's name."""
    if kind in ("gauge", "sum"):
        return {"": getattr(point, which)} if (which := point.WhichOneof("value")) else {}
    if kind == "summary":
        quantiles = {f".p{100 * each.quantile:g}": each.value for each in point.quantile_values}
        return {".count": point.count, ".sum": point.sum or 0.0} | quantiles
    has_sum = isinstance(point, _Json) or point.HasField("sum")
    return {".count": point.count, ".sum": point.sum if has_sum else None}


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    """Those with a single value."""
    found = {}
    for pair in pairs:
        if (value := pair.value) and (kind := value.WhichOneof("value")) in _CHOICES:
            found[pair.key] = getattr(value, kind)
    return found
