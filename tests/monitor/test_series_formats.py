"""OTLP, Telegraf, line protocol and Debezium. OpenTelemetry's SDK and Influx's client write the messages."""

import base64
import json
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from google.protobuf import json_format
from google.protobuf.json_format import MessageToJson
from influxdb_client import Point
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.sdk import logs, metrics, trace
from opentelemetry.sdk.logs import export as log_export
from opentelemetry.sdk.metrics import export, view
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import SpanKind, StatusCode

from monitor.formats import Decoder, Totals, increments
from monitor.formats.proto_json import Transcoder
from tests.monitor.decoded import batches_of, damaged, read, rows_of
from tests.monitor.streams import START, configure
from tests.servers import payloads
from tests.servers.payloads import cumulative_sum, gauge, otlp, record_schema
from tests.servers.registry import Registry

AT = datetime.fromtimestamp(START, UTC).replace(tzinfo=None)
PAY = Resource({"service.name": "pay", "service.version": "1.4", "host.name": "a", "telemetry.sdk.name": "x"})
DELTA = export.AggregationTemporality.DELTA


@pytest.fixture(params=["protobuf", "json"])
def written(request):
    if request.param == "protobuf":
        return lambda message: message.SerializeToString()
    return lambda message: MessageToJson(message, use_integers_for_enums=True).encode()


def test_each_series_of_a_gauge_is_a_key(written):
    request = otlp(
        "pay", {"depth": gauge(START, 3, queue="a", shard=2), "load": gauge(START, 0.0)}, **PAY.attributes
    )
    [batch] = batches_of([written(request)])
    assert rows_of([batch]) == [
        {"value": 3, "timestamp": AT, "series": "depth{host.name=a,queue=a,service.name=pay,shard=2}"},
        {"value": 0, "timestamp": AT, "series": "load{host.name=a,service.name=pay}"},
    ]
    assert batch.series[1].labels == {"metric": "load", "host.name": "a", "service.name": "pay"}
    assert batch.column("service.version").tolist() == ["1.4", "1.4"]
    assert batch.column("queue").tolist() == ["a", None]


def test_a_cumulative_sum_gives_its_rate_through_restarts_repeats_and_replicas(written):
    points = [
        (0, 10, 100),
        (0, 20, 150),
        (0, 20, 150),
        (5, 25, 7),
        (0, 40, 350),
        (5, 35, 17),
        (50, 60, 1),
        (50, 70, 4),
    ]
    requests = [otlp("pay", {"n": cumulative_sum(START + a, START + b, total)}) for a, b, total in points]
    assert [row["rate"] for row in read(list(map(written, requests)))] == [5, 10, 1, 0.3]


@pytest.mark.parametrize("delta", [False, True])
@pytest.mark.parametrize(
    "buckets", [view.ExplicitBucketHistogramAggregation, view.ExponentialBucketHistogramAggregation]
)
def test_a_histogram_describes_each_interval_alone(written, delta, buckets):
    reader = export.InMemoryMetricReader(
        {metrics.Histogram: DELTA} if delta else {}, {metrics.Histogram: buckets()}
    )
    histogram = (
        metrics.MeterProvider([reader], PAY, shutdown_on_exit=False).get_meter("m").create_histogram("ms")
    )
    samples, requests = [np.linspace(low, high, 200) for low, high in ((50, 75), (25, 50), (250, 500))], []
    for sample in samples:
        for value in sample.tolist():
            histogram.record(value + 1e-6)
        requests.append(written(encode_metrics(reader.get_metrics_data())))
    rows = read(requests)
    assert len(rows) == 2 + delta
    for row, sample in zip(rows[::-1], samples[::-1], strict=False):
        expected = [sample.mean(), *np.quantile(sample, [0.5, 0.95])]
        assert [row["avg"], row["p50"], row["p95"]] == pytest.approx(expected, rel=0.015)


def test_delta_sums_and_sums_that_may_fall(written):
    point = export.NumberDataPoint({}, (START - 10) * 10**9, START * 10**9, 30)
    sums = {
        "a": export.Sum([point], DELTA, True),
        "b": export.Sum([point], export.AggregationTemporality.CUMULATIVE, False),
    }
    assert [(row.get("rate"), row.get("value")) for row in read([written(otlp("s", sums))])] == [
        (3, None),
        (None, 30),
    ]


def test_the_previous_points_survive_being_saved():
    requests = [
        otlp("s", {"n": cumulative_sum(START, START + t, t * t)}).SerializeToString() for t in (1, 2, 3)
    ]
    previous, rates = {}, []
    for request in requests:
        [batch], _ = Decoder(configure()).decode([request], [0], "t")
        assert not len(increments(batch, [None]))
        rates += increments(batch, [previous]).columns["rate"].tolist()
        previous = msgspec.msgpack.decode(msgspec.msgpack.encode(previous), type=dict[str, Totals])
    assert rates == [3, 5]


def test_logs(written):
    provider, exporter = (
        logs.LoggerProvider(PAY, shutdown_on_exit=False),
        log_export.InMemoryLogRecordExporter(),
    )
    provider.add_log_record_processor(log_export.SimpleLogRecordProcessor(exporter))
    log, common = provider.get_logger("l"), {"timestamp": AT, "series": "logs{service.name=pay}"}
    log.emit(
        timestamp=START * 10**9,
        severity_number=SeverityNumber.ERROR2,
        body="no",
        attributes={"http.status": 502},
    )
    log.emit(observed_timestamp=START * 10**9, severity_text="notice", body='{"ms": 12}')
    assert read([written(encode_logs(exporter.get_finished_logs()))]) == [
        common | {"severity": "ERROR", "body": "no", "http.status": 502},
        common | {"severity": "notice", "body.ms": 12},
    ]


def test_spans(written):
    tracer = trace.TracerProvider(resource=PAY, shutdown_on_exit=False).get_tracer("t")
    span = tracer.start_span(
        "GET /cart", kind=SpanKind.SERVER, attributes={"rows": 3}, start_time=START * 10**9 - 25 * 10**6
    )
    span.set_status(StatusCode.ERROR)
    span.end(START * 10**9)
    key = "GET /cart{kind=server,service.name=pay}"
    expected = {"rows": 3, "timestamp": AT, "duration_ms": 25, "error": True, "series": key}
    assert read([written(encode_spans([span]))]) == [expected]


def test_damaged_otlp_is_skipped(written):
    point = export.HistogramDataPoint({"a": "b"}, 10**18, 2 * 10**18, 3, 9.5, [1, 2], [5.0], 1, 6)
    histogram = export.Histogram([point], export.AggregationTemporality.CUMULATIVE)
    assert damaged(written(otlp("pay", {"h": histogram, "g": gauge(START, 1.5, k="v")})))


def test_a_resource_cannot_multiply_without_bound():
    many = export.Gauge([export.NumberDataPoint({"n": n}, 0, 10**18, 1) for n in range(2100)])
    wide = otlp("s", {"m": many}, **{f"a{n}": "b" for n in range(250)})
    vast = otlp("s", {"m": gauge(START, 1)}, **{f"a{n}": "b" for n in range(5000)})
    batches, rejections = Decoder(configure()).decode(
        [m.SerializeToString() for m in (wide, vast)], [0, 1], "t"
    )
    assert (batches, [each.reason for each in rejections]) == ([], ["oversized"] * 2)


CPU = {"name": "cpu", "tags": {"host": "web 2"}, "fields": {"idle": 91.5, "n": 4}, "timestamp": START}
DISK = {
    "name": "diskio",
    "tags": {"name": "sda"},
    "fields": {"state": 'a "b", c=d', "up": True},
    "timestamp": START,
}


def line(metric):
    point = {"measurement": metric["name"], "time": metric["timestamp"]} | metric
    return Point.from_dict(point, write_precision="s").to_line_protocol()


@pytest.mark.parametrize(
    "values", [[CPU, DISK], [{"metrics": [CPU, DISK]}], [f"{line(CPU)}\n# Note\n{line(DISK)}\n".encode()]]
)
def test_telegraf_single_batched_and_in_lines(values):
    [batch] = batches_of(values)
    assert rows_of([batch]) == [
        CPU["fields"] | {"timestamp": START, "series": "cpu{host=web 2}"},
        DISK["fields"] | {"timestamp": START, "series": "diskio{name=sda}"},
    ]
    assert batch.series[1].labels == {"name": "diskio", "exported_name": "sda"}


def test_telegraf_keeps_its_paths_for_a_config_that_names_them():
    expected = {"name": "cpu", "tags.host": "web 2", "fields.idle": 91.5, "fields.n": 4, "timestamp": START}
    assert read([CPU], records__key="tags.host") == [expected | {"series": "cpu{host=web 2}"}]
    assert read([CPU], records__format="json") == [expected]


def test_an_envelope_is_found_wherever_it_is_in_a_batch():
    lookalike = {"op": "add", "fields": {"a": 1}, "metrics": [1, 2]}
    assert read([lookalike, CPU]) == [{"op": "add", "fields.a": 1, "metrics": [1, 2]}, *read([CPU])]


def test_one_bad_line_or_metric_costs_no_other():
    values = [
        f"cpu idle=\n{line(CPU)}".encode(),
        json.dumps({"metrics": [CPU, {"name": 1}]}).encode(),
        b"a=1 b=2",
    ]
    batches, rejections = Decoder(configure()).decode(values, range(3), "t")
    assert rows_of(batches) == read([CPU, CPU])
    assert [each.reason for each in rejections] == ["malformed", "malformed", "broken_json"]
    assert damaged(line(DISK).encode()) and damaged(json.dumps({"metrics": [CPU, DISK]}).encode())


SOURCE = {"connector": "postgresql", "ts_ms": START * 1000, "db": "shop", "table": "orders", "lsn": 77}
CHANGED = {"op": "u", "after.total": -123.45, "after.rate": 0.25, "after.paid": AT}
CHANGED |= {"timestamp": AT, "series": "shop.orders"}


def change(binary):
    row = {
        "total": binary(b"\xcf\xc7"),
        "rate": {"scale": 2, "value": binary(b"\x19")},
        "paid": START * 10**6,
    }
    return {"before": row, "after": row, "source": SOURCE, "op": "u", "ts_ms": START * 1000 + 9000}


def test_debezium_in_json():
    columns = [
        {
            "field": "total",
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": "2"},
        },
        {"field": "paid", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    ]
    schema = {
        "type": "struct",
        "fields": [{"field": f, "type": "struct", "fields": columns} for f in ("before", "after")],
    }
    message = {"schema": schema, "payload": change(lambda value: base64.b64encode(value).decode())}
    assert read([message]) == [CHANGED]
    [named] = read([message], records__key="payload.source.table", records__fields="payload.before.total")
    assert (named["payload.source.table"], named["payload.before.total"]) == ("orders", -123.45)
    assert "payload.source.lsn" not in named
    assert "malformed" in damaged(json.dumps(message).encode())


def test_debezium_in_avro():
    row = record_schema(
        "Value",
        total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        rate=record_schema("VariableScaleDecimal", scale="int", value="bytes"),
        paid={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
    )
    source = record_schema(
        "Source", connector="string", ts_ms="long", db="string", table="string", lsn="long"
    )
    schema = record_schema(
        "Envelope", before=["null", row], after=["null", "Value"], source=source, op="string"
    )
    with Registry() as registry:
        message = payloads.avro(registry.url, "t", schema)(change(bytes))
        assert read([message], schema_registry__url=registry.url) == [CHANGED]


def test_the_transcoder_agrees_with_protobufs_own_reader():
    def attribute(key, **value):
        return {"key": key, "value": value}

    nested = attribute(
        "n", kvlistValue={"values": [attribute("a", arrayValue={"values": [{"intValue": "7"}]})]}
    )
    points = [
        {"timeUnixNano": "1800000000000000001", "asInt": -3, "attributes": [nested], "flags": None},
        {"timeUnixNano": 5, "asDouble": "-Infinity", "attributes": [attribute("b", bytesValue="aGk=")]},
    ]
    metrics = [
        {"name": "m", "sum": {"aggregationTemporality": temporality, "dataPoints": points}, "later": 1}
        for temporality in (2, "AGGREGATION_TEMPORALITY_DELTA")
    ]
    record = {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}
    expected = json_format.ParseDict(record, MetricsData(), ignore_unknown_fields=True)
    assert MetricsData.FromString(Transcoder(MetricsData.DESCRIPTOR)(record)) == expected
