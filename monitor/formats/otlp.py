"""OpenTelemetry's metrics, logs and spans, as the collector's Kafka and file exporters write them."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from monitor.batch import Series
from monitor.formats.errors import Refused
from monitor.formats.points import Instant, Point, Record, known
from monitor.formats.proto_json import Transcoder
from monitor.formats.totals import FIELDS, Totals, describe
from monitor.records.values import label

# Attributes of a resource that describe it. They are no part of a key, which a release would then change.
DESCRIPTIVE = (
    *("telemetry.", "os.", "process.runtime.", "process.command", "process.executable.path", "process.owner"),
    *("host.arch", "host.type", "host.cpu.", "host.ip", "host.mac", "host.image.", "container.image."),
    *("service.version", "vcs.", "k8s.pod.start_time"),
)
LONGEST_VALUE = 256  # Of the attribute of a resource, which may be a whole command line.
MOST_LABELS = 500_000  # In one message. The collector's batches have 8,192 points.
MOST_BUCKETS = 2048  # The SDKs make up to 320.
SERVICE = "service.namespace", "service.name"
SEVERITIES = "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"
CUMULATIVE = metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE
NO_VALUE = metrics_pb2.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK
KINDS = {  # Each kind of span, as its attributes.
    number: [
        KeyValue(key="kind", value=AnyValue(string_value=name.split("_")[-1].lower())).SerializeToString()
    ]
    for name, number in Span.SpanKind.items()
    if number
}

Labels = dict[str, str]


class _Resource:
    """What sent the points. The attributes that identify it are labels, and the rest are information."""

    def __init__(self, resource: Any, name_label: str, identifies: Callable[[str], bool]) -> None:
        self._resource, self._name_label, self._identifies = resource, name_label, identifies
        self._digest = hashlib.sha256(name_label.encode() + resource.SerializeToString()).digest()

    @cached_property
    def _parts(self) -> tuple[Labels, Labels]:
        info = {name: value[:LONGEST_VALUE] for name, value in _labels(self._resource.attributes).items()}
        return {name: info.pop(name) for name in list(info) if self._identifies(name)}, info

    def series(self, name: str, attributes: Sequence[bytes] = ()) -> Series:
        """`attributes` are serialized, and are parsed only for a series that is new."""
        if found := known.get(identity := (self._digest, name, *attributes[:])):
            return found
        (labels, info), own = self._parts, _labels(map(KeyValue.FromString, attributes))
        return known.add(identity, name, labels | own, self._name_label, info)


def _lean_metrics() -> Any:
    """MetricsData, but for the attributes of its points, which stay bytes."""
    pool = descriptor_pool.DescriptorPool()
    for module in common_pb2, resource_pb2, metrics_pb2:
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (f for kind in file.message_type if kind.name.endswith("DataPoint") for f in kind.field):
            if field.name == "attributes":
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
        pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(metrics_pb2.MetricsData.DESCRIPTOR.full_name)
    )


def read_protobuf(payload: bytes) -> list[Point]:
    """No header tells the three signals apart. Read as another, a message has no times."""
    for _, points in SIGNALS.values():
        with suppress(DecodeError):
            if found := _bounded(points(payload)):
                return found
    return []


def read_json(record: Record) -> list[Point]:
    to_wire, points = next(signal for name, signal in SIGNALS.items() if name in record)
    return _bounded(points(to_wire(record)))


def _bounded(points: Iterator[Point]) -> list[Point]:
    """Each series has its resource's labels, so a small message could fill much memory with them."""
    found, labels = [], 0
    for point in points:
        found.append(point)
        labels += len(point.series.labels) if point.series else 0
        if labels > MOST_LABELS:
            raise Refused("oversized", f"its points have more than {MOST_LABELS:,} labels in all")
    return found


def _metrics(payload: bytes) -> Iterator[Point]:
    for group in LeanMetrics.FromString(payload).resource_metrics:
        series = _Resource(group.resource, "metric", lambda name: not name.startswith(DESCRIPTIVE)).series
        for metric in (metric for scope in group.scope_metrics for metric in scope.metrics[:]):
            if not (kind := metric.WhichOneof("data")):
                continue
            data, name = getattr(metric, kind), metric.name
            cumulative = kind in ("gauge", "summary") or data.aggregation_temporality == CUMULATIVE
            # A sum that may fall is a gauge too, such as the length of a queue.
            is_gauge = kind == "gauge" or (kind == "sum" and cumulative and not data.is_monotonic)
            for point in data.data_points[:]:  # A slice is quicker to go through.
                if (time := point.time_unix_nano) and not point.flags & NO_VALUE:
                    fields, totals = (
                        ({"value": _number(point)}, None) if is_gauge else _counted(kind, point, cumulative)
                    )
                    fields["timestamp"] = Instant(time // 1000)
                    yield Point(fields, series(name, point.attributes), totals)


def _counted(kind: str, point: Any, cumulative: bool) -> tuple[Record, Totals | None]:
    """A cumulative point has its fields empty, until its key has subtracted the previous one."""
    times = point.start_time_unix_nano / 1e9, point.time_unix_nano / 1e9
    if kind == "sum":
        totals = Totals(*times, _number(point))
        return ({"rate": math.nan}, totals) if cumulative else (describe(totals), None)
    if kind == "summary":
        fields = {f"p{100 * each.quantile:g}": each.value for each in point.quantile_values}
        return fields | {"rate": math.nan, "avg": math.nan}, Totals(*times, point.count, point.sum)
    bounds, counts = (
        (point.explicit_bounds, point.bucket_counts) if kind == "histogram" else _exponential(point)
    )
    if max(len(bounds), len(counts)) > MOST_BUCKETS:
        raise Refused("oversized", f"a histogram has more than {MOST_BUCKETS} buckets")
    total = point.sum if point.HasField("sum") else math.nan
    totals = Totals(*times, point.count, total, tuple(bounds), tuple(map(float, counts)))
    empty = dict.fromkeys(FIELDS, math.nan)
    return (empty, totals) if cumulative else (empty | describe(totals), None)


def _number(point: Any) -> float:
    return float(point.as_double or point.as_int or (0 if point.WhichOneof("value") else math.nan))


def _exponential(point: Any) -> tuple[list[float], list[int]]:
    """Each side's buckets, with an empty one that marks where they begin."""

    def edges(side: Any) -> list[float]:
        count = len(side.bucket_counts)
        return [2 ** ((side.offset + at) * 2.0**-point.scale) for at in range(count + 1)] if count else []

    below, above = edges(point.negative), edges(point.positive)
    negative = [0, *point.negative.bucket_counts[::-1]][: len(below)]
    positive = [0, *point.positive.bucket_counts][: len(above)]
    return [*(-edge for edge in below[::-1]), 0.0, *above], [*negative, point.zero_count, *positive]


def _logs(payload: bytes) -> Iterator[Point]:
    for group in LogsData.FromString(payload).resource_logs:
        resource = _Resource(group.resource, "signal", SERVICE.__contains__)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            if time := log.time_unix_nano or log.observed_time_unix_nano:
                level = log.severity_number
                severity = SEVERITIES[(level - 1) // 4] if 1 <= level <= 24 else log.severity_text or None
                own = {"timestamp": Instant(time // 1000), "severity": severity, "body": _body(log.body)}
                yield Point(_values(log.attributes) | own, resource.series("logs"))


def _body(value: Any) -> Any:
    """Many programs log a line of JSON, which arrives as text."""
    if type(body := _value(value)) is str and body.startswith("{"):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(body)
    return body


def _spans(payload: bytes) -> Iterator[Point]:
    for group in TracesData.FromString(payload).resource_spans:
        resource = _Resource(group.resource, "span", SERVICE.__contains__)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            if (start := span.start_time_unix_nano) and (end := span.end_time_unix_nano):
                own = {
                    "timestamp": Instant(end // 1000),  # Spans are sent in the order in which they end.
                    "duration_ms": (end - start) / 1e6,
                    "error": span.status.code == Status.STATUS_CODE_ERROR,
                }
                series = resource.series(span.name, KINDS.get(span.kind, ()))
                yield Point(_values(span.attributes) | own, series)


def _labels(attributes: Iterable[Any]) -> Labels:
    return {each.key: each.value.string_value or _text(each.value) for each in attributes}


def _text(any_value: Any) -> str:
    value = _value(any_value)
    return msgspec.json.encode(value).decode() if type(value) in (list, dict, bytes) else label(value) or ""


def _values(attributes: Iterable[Any]) -> Record:
    return {each.key: _value(each.value) for each in attributes}


def _value(any_value: Any) -> Any:
    kind = any_value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, any_value.array_value.values))
    if kind == "kvlist_value":
        return _values(any_value.kvlist_value.values)
    return kind and getattr(any_value, kind)


LeanMetrics = _lean_metrics()
SIGNALS: dict[str, tuple[Transcoder, Callable[[bytes], Iterator[Point]]]] = {
    "resourceMetrics": (Transcoder(metrics_pb2.MetricsData.DESCRIPTOR), _metrics),
    "resourceLogs": (Transcoder(LogsData.DESCRIPTOR), _logs),
    "resourceSpans": (Transcoder(TracesData.DESCRIPTOR), _spans),
}
