"""Telling a message's format. Each is judged alone, so a topic may mix formats, or move to another."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from monitor.config import Config
from monitor.formats import connect, telegraf
from monitor.formats.errors import Refused, RegistryUnavailable
from monitor.formats.flat_json import read_like
from monitor.formats.points import Alike, Point, Record

if TYPE_CHECKING:
    from monitor.formats.registry import Registry, SchemaReader

OTLP_MEMBERS = {"resourceMetrics", "resourceLogs", "resourceSpans"}
ENVELOPE_MEMBERS = {*OTLP_MEMBERS, "fields", "metrics", "payload", "op"}  # Each envelope has one of these.
LONGEST_DETAIL = 200
ID_BYTES, GUID_BYTES = 5, 17  # A registry's framing: a zero and a schema's id, or a one and its GUID.
JSON_STARTS = b'{"', b"{\n", b"{ ", b"[{"
NOT_A_RECORD = Refused("not_a_record", "expected an object with fields, or a list of them")

Item = Point | Refused
Read = tuple[str | None, list[Item]]  # A message's format, and its records or why they are refused.
parse_json = msgspec.json.Decoder().decode


def envelope(record: Record) -> str | None:
    """The format of which the record is an envelope, round the records that are to be watched."""
    if ENVELOPE_MEMBERS.isdisjoint(record):
        return None
    if telegraf.is_telegraf(record):
        return "telegraf"
    if connect.is_debezium(record) or connect.is_connect(record):
        return "debezium"
    return None if OTLP_MEMBERS.isdisjoint(record) else "otlp"


def _refusal(error: Exception) -> Refused:
    """The libraries raise all kinds of error at a damaged message. The result holds on to no frames."""
    if isinstance(error, Refused):
        return Refused(error.reason, error.detail[:LONGEST_DETAIL])
    if isinstance(error, RecursionError):
        return Refused("too_deep", "nested deeper than limits.nesting")
    return Refused("malformed", f"{type(error).__name__}: {error}"[:LONGEST_DETAIL])


class MessageReader:
    def __init__(self, config: Config, named: Collection[str]) -> None:
        self._config, self._named, self._format = config, named, config.records.format

    def read(self, value: bytes | None, schema_id: bytes | None) -> Read:
        try:
            found, content = self._open(value, schema_id)
        except RegistryUnavailable:
            raise
        except Exception as error:
            return None, [_refusal(error)]
        return self.read_parsed(found, content)

    def read_alike(self, values: Sequence[bytes]) -> tuple[str, Alike]:
        """The format and the records of messages that are all like the first. Otherwise it raises."""
        first = values[0]
        if not first.startswith(b"\0"):
            if type(record := parse_json(first)) is not dict or (self._format != "json" and envelope(record)):
                raise ValueError("they need reading one by one")
            is_plain = ENVELOPE_MEMBERS.isdisjoint(record) and len(record) <= self._config.limits.fields
            return "json", (is_plain and read_like(record, values)) or list(map(parse_json, values))
        if {value[:ID_BYTES] for value in values} != {first[:ID_BYTES]}:
            raise ValueError("they need reading one by one")
        payloads = [value[ID_BYTES:] for value in values]
        if first.startswith(JSON_STARTS, ID_BYTES):
            return "json", list(map(parse_json, payloads))
        reader = self._reader(first[:ID_BYTES])
        return reader.format, reader.read_all(payloads)

    def read_parsed(self, found: str, content: Any) -> Read:
        try:
            found, items = (found, content) if found in ("influx", "otlp") else self._unwrap(found, content)
        except Exception as error:
            return None, [_refusal(error)]
        if self._format not in ("auto", found):
            return found, [Refused("malformed", f"this is {found}, and records.format is {self._format}")]
        return found, items or [Refused("not_a_record", f"the {found} message has no records")]

    def _open(self, value: bytes | None, schema_id: bytes | None) -> tuple[str, Any]:
        if value is None:
            raise Refused("tombstone", "the message has no value")
        if len(value) > self._config.limits.message_bytes:
            raise Refused("oversized", f"{len(value)} bytes, more than limits.message_bytes")
        if schema_id:
            return self._framed(schema_id, value)
        for kind, size in enumerate((ID_BYTES, GUID_BYTES)):
            if len(value) >= size and value[0] == kind:
                return self._framed(value[:size], value[size:])
        try:
            return "json", parse_json(value)
        except (msgspec.DecodeError, ValueError):
            return self._other(value)

    def _other(self, value: bytes) -> tuple[str, Any]:
        """OTLP, line protocol, or JSON with the NaN that Python's encoder writes."""
        if value.startswith(b"\n"):  # The tag of the first field. Text may begin so too.
            from monitor.formats import otlp

            if points := otlp.read_protobuf(value):
                return "otlp", points
        try:
            if "\0" in (text := value.decode()):
                raise UnicodeError
        except UnicodeError:
            raise Refused("binary", "not UTF-8, OTLP, or Avro or Protobuf from a schema registry") from None
        if is_unbracketed := not text.lstrip().startswith(("{", "[")):
            lines = list(telegraf.read_lines(text))
            if self._format == "influx" or telegraf.has_point(lines):
                return "influx", lines
        try:
            content = json.loads(text, parse_constant=self._not_finite)
            msgspec.json.encode(content)  # It fails at half a character.
        except json.JSONDecodeError as error:
            why = (
                "neither JSON nor line protocol" if is_unbracketed else f"{error.msg} (character {error.pos})"
            )
            raise Refused("broken_json", why) from None
        except ValueError:
            raise Refused("broken_json", "a number or a character is out of range") from None
        return "json", content

    def _framed(self, schema_id: bytes, payload: bytes) -> tuple[str, Any]:
        if payload.startswith(JSON_STARTS):  # JSON needs no schema.
            with suppress(msgspec.DecodeError, ValueError):
                return "json", parse_json(payload)
        found, read, _ = self._reader(schema_id)
        try:
            return found, read(payload)
        except (Refused, RecursionError):
            raise
        except Exception as error:
            detail = f"the {found} message does not fit its schema: {str(error) or 'it ends too soon'}"
            raise Refused("malformed", detail) from None

    def _reader(self, schema_id: bytes) -> "SchemaReader":
        if not self._config.schema_registry.url:
            raise Refused(
                "unknown_schema", "Avro or Protobuf from a schema registry; set schema_registry.url"
            )
        return self._registry.reader(schema_id)

    @cached_property
    def _registry(self) -> "Registry":
        from monitor.formats.registry import Registry

        return Registry(self._config.schema_registry)

    def _not_finite(self, word: str) -> float | None:
        if self._config.records.nan == "reject":
            raise Refused("not_finite", f"{word} is not JSON, and records.nan is reject")
        return None if word == "NaN" else float(word)

    def _unwrap(self, found: str, content: Any) -> tuple[str, list[Item]]:
        items: list[Item] = []
        for record in content if type(content) is list and content else (content,):
            if type(record) is not dict or not record:
                items.append(NOT_A_RECORD)
            elif self._format == "json" or not (inner := envelope(record)):
                items.append(Point(record))
            else:
                items += self._contents(inner, record)
                found = inner if found == "json" or inner != "debezium" else found
        return found, items

    def _contents(self, inner: str, record: Record) -> Iterable[Item]:
        if inner == "telegraf":
            return telegraf.read_json(record, self._named)
        if inner == "debezium":
            return [connect.read(record, self._named)]
        from monitor.formats import otlp

        return otlp.read_json(record)
