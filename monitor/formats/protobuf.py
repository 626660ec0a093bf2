"""Protobuf messages as records. A number that is zero is not sent, and is read as zero all the same."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor

from monitor.formats.points import Alike, decimal, instant

Convert = Callable[[Any], Any]

WRAPPERS = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: instant(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Any": attrgetter("type_url"),
    **{f"google.protobuf.{name}": json_format.MessageToDict for name in ("Struct", "Value", "ListValue")},
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in WRAPPERS},
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda m: {"amount": m.units + m.nanos / 1e9, "currency_code": m.currency_code},
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
}


def _index(payload: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint, and where it ends. Two bytes hold more indexes than a file has messages."""
    if payload[at] < 0x80:
        return payload[at] >> 1, at + 1
    return (payload[at] & 0x7F | payload[at + 1] << 7) >> 1, at + 2


class ProtobufReader:
    """Reads the registry's payload: the place of the message's type in its file, and then the message."""

    def __init__(self, file: Any, type_names: list[str]) -> None:
        self._types = [file.message_types_by_name[name] for name in type_names]
        self._getters: dict[Any, dict[str, Convert]] = {}

    def __call__(self, payload: bytes) -> Any:
        kind, start = self._type_of(payload)
        return self._convert(kind.FromString(payload[start:]))

    def read_all(self, payloads: list[bytes]) -> Alike:
        kind, start = self._type_of(payloads[0])
        if {payload[:start] for payload in payloads} != {
            payloads[0][:start]
        } or kind.DESCRIPTOR.full_name in WELL_KNOWN:
            return list(map(self, payloads))
        messages = [kind.FromString(payload[start:]) for payload in payloads]
        return {name: list(map(get, messages)) for name, get in self._getters_of(kind.DESCRIPTOR).items()}

    def _type_of(self, payload: bytes) -> tuple[Any, int]:
        """The class of the message, and where it begins."""
        count, at = _index(payload, 0)
        descriptor, choices = self._types[0], self._types
        for _ in range(count):
            index, at = _index(payload, at)
            descriptor = choices[index]
            choices = descriptor.nested_types
        return message_factory.GetMessageClass(descriptor), at

    def _convert(self, message: Any) -> Any:
        if convert := WELL_KNOWN.get(message.DESCRIPTOR.full_name):
            return convert(message)
        return {name: get(message) for name, get in self._getters_of(message.DESCRIPTOR).items()}

    def _getters_of(self, descriptor: Any) -> dict[str, Convert]:
        if descriptor not in self._getters:
            self._getters[descriptor] = {field.name: self._getter(field) for field in descriptor.fields}
        return self._getters[descriptor]

    def _getter(self, field: Any) -> Convert:
        name, raw, convert = field.name, attrgetter(field.name), self._field(field)
        get: Convert = (lambda message: convert(raw(message))) if convert else raw
        return (
            (lambda message: get(message) if message.HasField(name) else None) if field.has_presence else get
        )

    def _field(self, field: Any) -> Convert | None:
        """None for a value that needs no conversion."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            item = self._item(field.message_type.fields_by_name["value"])
            return lambda values: {str(key): item(values[key]) for key in sorted(values)}
        if field.is_repeated:
            item = self._item(field)
            return lambda values: list(map(item, values))
        if field.type == FieldDescriptor.TYPE_ENUM:
            return self._item(field)
        return self._convert if field.message_type else None

    def _item(self, field: Any) -> Convert:
        if field.type == FieldDescriptor.TYPE_ENUM:
            names = {value.number: value.name for value in field.enum_type.values}
            return lambda number: names.get(number) or f"unknown ({number})"
        if field.message_type and field.message_type.full_name not in WELL_KNOWN:
            # Without the defaults, which would swell a long list of empty messages.
            return lambda item: json_format.MessageToDict(item, preserving_proto_field_name=True)
        return self._convert if field.message_type else lambda value: value
