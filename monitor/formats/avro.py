"""Avro, read with the writer's schema, so that an evolving schema only adds and drops fields."""

import io
import json
import os
import uuid
from collections.abc import Callable, Iterable
from typing import Any, cast

import fastavro
from fastavro.read import LOGICAL_READERS

from monitor.formats import connect
from monitor.formats.errors import Refused
from monitor.formats.points import decimal, instant

# fastavro would make objects of these, slowly, and fail at a year past 9999. A time of day stays a number.
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "date": lambda days: instant(days * connect.DAY),
    **dict.fromkeys(["timestamp-millis", "local-timestamp-millis"], lambda millis: instant(millis * 1000)),
    **dict.fromkeys(["timestamp-micros", "local-timestamp-micros"], instant),
    **dict.fromkeys(["timestamp-nanos", "local-timestamp-nanos"], lambda nanos: instant(nanos // 1000)),
    **connect.TIMES,
}
_OURS = "shiftwatch"
_END = os.urandom(8)  # No message can hold it, but by chance.


def _convert(value: Any, schema: Any, _: object) -> Any:
    kind = schema[_OURS]
    if type(value) is int:
        return _CONVERSIONS[kind](value) if kind in _CONVERSIONS else value
    if kind == "decimal":
        return decimal(value, schema.get("scale", 0))
    if kind == "duration":
        months, days, millis = (int.from_bytes(value[at : at + 4], "little") for at in (0, 4, 8))
        return (30 * months + days) * 86_400 + millis / 1000
    return str(uuid.UUID(bytes=value)) if kind == "uuid" else value


LOGICAL_READERS.update({f"{base}-{_OURS}": _convert for base in ("int", "long", "bytes", "fixed")})


class AvroReader:
    def __init__(self, schema: str, references: Iterable[str] = ()) -> None:
        """`references` are the schemas of the named types that it uses, each after those that it needs."""
        named: dict[str, Any] = {}
        for text in (*references, schema):
            earlier = dict(named)
            # Wrapping adds no bytes. Only a record keeps its named types, and a schema may be a union.
            field = {"name": "value", "type": json.loads(text, object_hook=_for_reading)}
            self._schema = fastavro.parse_schema({"type": "record", "name": _OURS, "fields": [field]}, named)
        for each in named.values():
            _refuse_empty_items(each, named)
        _refuse_empty_items(self._schema, named)
        end = {"name": "end", "type": {"type": "fixed", "name": f"{_OURS}_end", "size": len(_END)}}
        item = {"type": "record", "name": f"{_OURS}_item", "fields": [field, end]}
        many = {"name": "items", "type": {"type": "array", "items": item}}
        self._many = fastavro.parse_schema({"type": "record", "name": _OURS, "fields": [many]}, earlier)

    def __call__(self, payload: bytes) -> Any:
        stream = io.BytesIO(payload)
        record = self.read(stream)
        if stream.tell() < len(payload):
            raise Refused("malformed", "the Avro record ends before its message does")
        return record

    def read_all(self, payloads: list[bytes]) -> list[Any]:
        """As one array, since each call of fastavro costs a quarter of a record. A mark follows each."""
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, "long", len(payloads))
        stream.writelines([_END.join(payloads), _END, b"\0"])
        stream.seek(0)
        items = cast(Any, fastavro.schemaless_reader(stream, self._many, None))["items"]
        if [item["end"] for item in items] != [_END] * len(payloads):
            raise ValueError("a record does not end with its message")
        return [item["value"] for item in items]

    def read(self, stream: io.BytesIO) -> Any:
        record: Any = fastavro.schemaless_reader(stream, self._schema, None)
        return record["value"]


def _for_reading(schema: dict[str, Any]) -> dict[str, Any]:
    schema.pop("default", None)  # Registries accept some that fastavro refuses, and a reader needs none.
    kind = schema.pop("logicalType", None) or schema.get("connect.name")
    if kind and schema.get("type") in ("int", "long", "bytes", "fixed"):
        schema |= {"logicalType": _OURS, _OURS: kind}
    return schema


def _refuse_empty_items(schema: Any, named: dict[str, Any]) -> None:
    """A few bytes could announce an endless array of items that take none."""
    if isinstance(schema, dict):
        if schema["type"] == "array" and _is_empty(schema["items"], named):
            raise ValueError("it has an array of items without content")
        inner = [schema.get("items"), schema.get("values"), *(f["type"] for f in schema.get("fields", ()))]
    else:
        inner = schema if isinstance(schema, list) else []
    for each in inner:
        _refuse_empty_items(each, named)


def _is_empty(schema: Any, named: dict[str, Any]) -> bool:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    if isinstance(schema, list):
        return False
    if "fields" in schema:
        return all(_is_empty(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)
