"""Protobuf's JSON mapping, read by msgspec and Protobuf's C code. `json_format` is several times slower."""

from typing import Any, TypedDict

import msgspec
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

SCALARS: dict[int, Any] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BYTES: bytes,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_FLOAT: float,
    FieldDescriptor.TYPE_ENUM: int | str,
}


class Transcoder:
    """From a message's parsed JSON to its wire format. Members that it does not know are dropped."""

    def __init__(self, descriptor: Descriptor) -> None:
        pool = descriptor_pool.DescriptorPool()
        _add_with_json_names(descriptor.file, pool)
        self._message = message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))
        self._shape = _shape(descriptor, {})

    def __call__(self, record: dict[str, Any]) -> bytes:
        members = msgspec.convert(record, self._shape, strict=False)  # Large integers come as text.
        wire: bytes = self._message(**members).SerializeToString()
        return wire


def _add_with_json_names(file: FileDescriptor, pool: Any) -> None:
    def rename(message: DescriptorProto, original: Descriptor) -> None:
        for field in message.field:
            field.name = original.fields_by_number[field.number].json_name
        for nested in message.nested_type:
            rename(nested, original.nested_types_by_name[nested.name])

    for needed in file.dependencies:
        _add_with_json_names(needed, pool)
    copy = FileDescriptorProto.FromString(file.serialized_pb)
    for message in copy.message_type:
        rename(message, file.message_types_by_name[message.name])
    pool.Add(copy)


def _shape(descriptor: Descriptor, known: dict[str, Any]) -> Any:
    """The message as a TypedDict. It gets its members afterwards, since a message may contain itself."""
    if descriptor.full_name not in known:
        shape = known[descriptor.full_name] = TypedDict("Message", {}, total=False)  # type: ignore[operator]
        for field in descriptor.fields:
            kind = _shape(field.message_type, known) if field.message_type else SCALARS.get(field.type, int)
            shape.__annotations__[field.json_name] = (list[kind] if field.is_repeated else kind) | None  # type: ignore[valid-type]
    return known[descriptor.full_name]
