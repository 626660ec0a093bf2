"""Avro, Protobuf and JSON Schema in the registry's framing, as Confluent's serializers write them."""

import base64
import json
import ssl
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
import trustme
from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.confluent.type.decimal_pb2 import Decimal as Scaled
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type.money_pb2 import Money

from monitor.formats import Decoder, RegistryUnavailable
from tests.monitor.decoded import damaged, read, rows_of
from tests.monitor.streams import configure
from tests.servers import payloads
from tests.servers.payloads import record_schema
from tests.servers.registry import Registry

NOON = datetime(2027, 1, 15, 12, tzinfo=UTC)
NAIVE = NOON.replace(tzinfo=None)
SIMPLE = record_schema("Simple", ms="double")
COMMON = 'syntax = "proto3"; package shop; message Place { string region = 1; }'
ORDER = """
syntax = "proto3";
package shop;
import "shop/common.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
message Unused { string a = 1; }
message Outer {
  message Order {
    enum State { NEW = 0; PAID = 1; }
    int64 id = 1; int32 errors = 2; optional double discount = 3; State state = 4; Place place = 5;
    google.protobuf.Timestamp at = 6; google.protobuf.Duration took = 7; google.protobuf.Int32Value age = 8;
    repeated float vector = 9; map<string, int32> counts = 10; bytes token = 11; repeated Place stops = 12;
  }
}
"""


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture(scope="module")
def order_type(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    (folder / "shop").mkdir()
    (folder / "shop/common.proto").write_text(COMMON)
    (folder / "order.proto").write_text(ORDER)
    command = sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oall", "order.proto"
    subprocess.run(command, cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "all").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Order"))


def test_avro_with_logical_types(registry):
    def logical(base, kind, **more):
        return {"type": base, "logicalType": kind} | more

    schema = record_schema(
        "Payment",
        at=logical("long", "timestamp-millis"),
        fine=["null", logical("long", "timestamp-micros")],
        day=logical("int", "date"),
        never=logical("long", "timestamp-millis"),
        amount=logical("bytes", "decimal", precision=9, scale=2),
        id=logical("string", "uuid"),
        account="long",
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        shop=record_schema("Shop", region="string"),
        counts={"type": "map", "values": "int"},
        vector={"type": "array", "items": "float"},
        note=["null", "string"],
    )
    same = {"id": str(uuid.UUID(int=7)), "state": "PAID", "vector": [0.5, 2.0]}
    record = same | {"at": NOON, "fine": NOON, "day": date(2027, 1, 15), "never": 2**63 - 1, "note": None}
    record |= {
        "amount": Decimal("-12.34"),
        "account": 2**62 + 1,
        "shop": {"region": "eu"},
        "counts": {"a": 3},
    }
    assert read([payloads.avro(registry.url, "t", schema)(record)], schema_registry__url=registry.url) == [
        same
        | {"at": NAIVE, "fine": NAIVE, "day": datetime(2027, 1, 15), "amount": -12.34}
        | {"account": str(2**62 + 1), "shop.region": "eu", "counts.a": 3}
    ]


def test_avro_evolves_and_each_schema_is_fetched_once(registry):
    old = payloads.avro(registry.url, "t", record_schema("R", ms="int", gone="string"))
    new = payloads.avro(registry.url, "t", record_schema("R", added="boolean", ms="double"))
    messages = [old({"ms": 1, "gone": "x"}), new({"added": True, "ms": 2.5}), b'{"ms": 3}']
    registry.requests.clear()
    expected = [{"ms": 1, "gone": "x"}, {"added": True, "ms": 2.5}, {"ms": 3}]
    assert read(messages * 3, schema_registry__url=registry.url) == expected * 3
    assert registry.requests == ["/schemas/ids/1", "/schemas/ids/2"]


def test_avro_references_even_if_deleted(registry):
    def reference(name):
        return {"name": name, "subject": f"types/{name}", "version": 1}

    money = record_schema(
        "Money", value={"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 1}
    )
    registry.register("types/Money", json.dumps(money))
    registry.register(
        "types/Line", json.dumps(record_schema("Line", net="Money")), references=[reference("Money")]
    )
    references = [SchemaReference(**reference(name)) for name in ("Line", "Money")]
    write = payloads.avro(registry.url, "t", record_schema("Order", line="Line", tax="Money"), references)
    message = write({"line": {"net": {"value": Decimal("1.5")}}, "tax": {"value": Decimal("0.3")}})
    registry.deleted.add("types/Money")
    assert read([message], schema_registry__url=registry.url) == [{"line.net.value": 1.5, "tax.value": 0.3}]


def test_a_union_of_referenced_records_with_a_wrong_default(registry):
    wrong = {"type": "record", "name": "B", "fields": [{"name": "b", "type": "int", "default": None}]}
    for name, schema in ("A", record_schema("A", a="int")), ("B", wrong):
        registry.register(name, json.dumps(schema))
    references = [{"name": name, "subject": name, "version": 1} for name in "AB"]
    start = registry.register("t", '["A", "B"]', references=references)
    assert read([start + b"\0\2", start + b"\2\4"], schema_registry__url=registry.url) == [{"a": 1}, {"b": 2}]


def test_protobuf_text_with_the_types_and_options_that_registries_build_in(registry):
    text = """syntax = "proto3";
    import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/money.proto";
    message R { confluent.type.Decimal d = 1 [(confluent.field_meta) = {doc: "x"}];
                google.type.Money m = 2; }"""
    parts = (
        Scaled(value=b"\x19", scale=1).SerializeToString(),
        Money(units=3, nanos=5 * 10**8).SerializeToString(),
    )
    payload = payloads.flat_type("R", d="bytes", m="bytes")(d=parts[0], m=parts[1]).SerializeToString()
    message = registry.register("t", text, schemaType="PROTOBUF") + b"\0" + payload
    assert read([message], schema_registry__url=registry.url) == [
        {"d": 2.5, "m.amount": 3.5, "m.currency_code": ""}
    ]


def test_the_schema_may_be_named_in_a_header(registry):
    options, headers = {"schema.id.serializer": header_schema_id_serializer}, {}
    message = payloads.avro(registry.url, "t", record_schema("R", n="int"), **options)({"n": 25}, headers)
    assert message == b"2"  # Which is JSON too.
    decoder = Decoder(configure(schema_registry__url=registry.url))
    batches, _ = decoder.decode([message, b'{"n": 1}'], [70, 71], "t", headers={70: headers})
    assert rows_of(batches) == [{"n": 25}, {"n": 1}]


def test_json_schema_needs_no_registry(registry):
    write = payloads.json_schema(registry.url, "t", {"title": "R", "type": "object"})
    assert read([write({"a": {"b": 1}})]) == [{"a.b": 1}]


@pytest.mark.parametrize("as_text", [False, True])
def test_protobuf_with_references_and_defaults(registry, order_type, as_text):
    full = order_type(id=2**60 + 1, errors=2, discount=0, state="PAID", place={"region": "eu"}, at=NOON)
    full.MergeFrom(order_type(took={"nanos": 250_000_000}, age={"value": 0}, vector=[1, 2], counts={"a": 1}))
    full.MergeFrom(order_type(token=b"\x01\xff", stops=[{"region": "us"}]))
    messages = list(map(payloads.protobuf(registry.url, "t", order_type), [full, order_type()]))
    if as_text:  # As a registry gives them that lacks format=serialized.
        for entry in registry.schemas:
            name = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(entry["schema"])).name
            entry["schema"] = {"order.proto": ORDER, "shop/common.proto": COMMON}[name]
    assert read(messages, schema_registry__url=registry.url) == [
        {"id": str(2**60 + 1), "errors": 2, "discount": 0, "state": "PAID", "place.region": "eu", "at": NAIVE}
        | {
            "took": 0.25,
            "age": 0,
            "vector": [1, 2],
            "counts.a": 1,
            "token": "01ff",
            "stops": '[{"region":"us"}]',
        },
        {"id": 0, "errors": 0, "state": "NEW", "token": ""},
    ]


def test_without_a_registry_the_rejection_names_the_format_and_the_setting(registry):
    message = payloads.avro(registry.url, "t", SIMPLE)({"ms": 1.0})
    _, [rejection] = Decoder(configure()).decode([message], [0], "t")
    assert rejection.detail == "Avro or Protobuf from a schema registry; set schema_registry.url"


def test_a_registry_that_is_down_rejects_nothing(registry):
    message = payloads.avro(registry.url, "t", SIMPLE)({"ms": 1.0})
    decoder, registry.down = Decoder(configure(schema_registry__url=registry.url)), True
    with pytest.raises(RegistryUnavailable, match=f"{registry.url}: it answers 503"):
        decoder.decode([message], [0], "t")
    registry.down = False
    assert rows_of(decoder.decode([message], [0], "t")[0]) == [{"ms": 1}]
    registry.down = True  # A schema that is known needs it no more.
    assert rows_of(decoder.decode([message], [1], "t")[0]) == [{"ms": 1}]
    registry.down = False
    with pytest.raises(RegistryUnavailable, match="404"):  # A wrong URL is not a missing schema.
        read([message], schema_registry__url=f"{registry.url}/wrong")


def test_schemas_that_are_missing_or_unusable(registry):
    endless = record_schema("R", a={"type": "array", "items": record_schema("Empty", nothing="null")})
    messages = [
        (99).to_bytes(5) + b"x",
        b"\0\xff\xff\xff\xffx",
        registry.register("a", json.dumps(endless)) + b"\xfe" + b"\xff" * 7 + b"\x01",
        registry.register("b", "{") + b"x",
        registry.register("c", "message {", schemaType="PROTOBUF") + b"\0",
        registry.register("d", '"int"', references=[{"name": "n", "subject": "none", "version": 1}]) + b"x",
    ]
    batches, rejections = Decoder(configure(schema_registry__url=registry.url)).decode(
        messages, range(6), "t"
    )
    assert (batches, [each.reason for each in rejections]) == ([], ["unknown_schema"] * 6)


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("Basic YW5uOnPDqXNhbWU=", {"username": "ann", "password": "sésame"}),
        ("Bearer sesame", {"token": "sesame"}),
    ],
)
def test_credentials_and_certificates(tmp_path, header, settings):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert")
    settings = settings | {"ca_file": str(tmp_path / "ca"), "cert_file": str(tmp_path / "cert")}
    with Registry(header, tls) as registry:
        message = registry.register("t", json.dumps(SIMPLE)) + np.float64(1.5).tobytes()

        def attempt(*left_out):
            kept = {f"schema_registry__{n}": value for n, value in settings.items() if n not in left_out}
            return read([message], schema_registry__url=registry.url, **kept)

        assert attempt() == [{"ms": 1.5}]
        with pytest.raises(RegistryUnavailable, match="certificate verify failed"):
            attempt("ca_file")
        with pytest.raises(RegistryUnavailable, match=r"401.*credentials"):
            attempt("username", "password", "token")


def test_damaged_messages_are_skipped(registry, order_type):
    nested = record_schema(
        "Node", text="string", numbers={"type": "array", "items": "long"}, next=["null", "Node"]
    )
    avro = payloads.avro(registry.url, "a", nested)({"text": "abc", "numbers": [1, 2**40], "next": None})
    order = order_type(id=5, place={"region": "eu"}, at=NOON, vector=[1], counts={"a": 1})
    protobuf = payloads.protobuf(registry.url, "p", order_type)(order)
    for message in avro, protobuf:
        assert "malformed" in damaged(message, keep=5, schema_registry__url=registry.url)
    huge, bottomless = b"\xfe" + b"\xff" * 7 + b"\x01", b"\0\0\x02" * 300_000
    bad = [avro[:5] + body for body in (huge, b"\0" + huge, bottomless, avro[5:] + b"more")]
    _, rejections = Decoder(configure(schema_registry__url=registry.url)).decode(bad, range(4), "t")
    assert [each.reason for each in rejections] == ["malformed", "malformed", "too_deep", "malformed"]


def test_a_chosen_format_refuses_the_others(registry):
    messages = [payloads.avro(registry.url, "t", SIMPLE)({"ms": 1.0}), b'{"ms": 2}']
    decoder = Decoder(configure(schema_registry__url=registry.url, records__format="avro"))
    batches, [rejection] = decoder.decode(messages, range(2), "t")
    assert (rows_of(batches), rejection.detail) == ([{"ms": 1}], "this is json, and records.format is avro")


def test_an_avro_record_that_runs_into_the_next_is_refused_alone(registry):
    write = payloads.avro(registry.url, "t", record_schema("Pair", a="double", b="double"))
    good = write({"a": 1.0, "b": 2.0})
    decoder = Decoder(configure(schema_registry__url=registry.url))
    batches, rejections = decoder.decode([good, good[:-8], good + good[-8:], good], range(4), "t")
    assert (rows_of(batches), [each.position for each in rejections]) == ([{"a": 1, "b": 2}] * 2, [1, 2])
