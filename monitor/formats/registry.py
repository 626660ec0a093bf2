"""Messages in a schema registry's framing: the id of a schema, and then Avro, Protobuf or JSON."""

import time
import uuid
from collections.abc import Callable, Iterable
from subprocess import SubprocessError
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import requests

from monitor.config import Server
from monitor.formats.errors import Refused, RegistryUnavailable
from monitor.formats.http import Client
from monitor.formats.points import Alike

TIMEOUT_SECONDS = 5
MOST_SCHEMAS = 1000  # Held at a time, and referred to by one schema.
ASK_AGAIN_SECONDS = 1  # For a schema that is missing. A registry's replica may only have been behind.
NO_SUCH = 40401, 40402, 40403  # Subject, version, schema. Any other 404 means that the URL is wrong.


class SchemaReference(msgspec.Struct):
    name: str
    subject: str
    version: int


class RegisteredSchema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[SchemaReference] | None = None


class SchemaReader(NamedTuple):
    format: str
    read: Callable[[bytes], Any]
    read_all: Callable[[list[bytes]], Alike]  # Faster, but one bad message fails them all.


class Registry:
    def __init__(self, server: Server) -> None:
        self._client = Client(server)
        self._readers: dict[bytes, SchemaReader] = {}
        self._failures: dict[bytes, tuple[str, float]] = {}  # Why, and until when that holds.

    def reader(self, schema_id: bytes) -> SchemaReader:
        """`schema_id` is a zero and four bytes of an id, or a one and sixteen bytes of a GUID."""
        if reader := self._readers.get(schema_id):
            return reader
        why, until = self._failures.get(schema_id, ("", 0.0))
        if time.monotonic() >= until:
            for cache in self._readers, self._failures:
                if len(cache) >= MOST_SCHEMAS:
                    del cache[next(iter(cache))]
            try:
                self._readers[schema_id] = self._fetch(schema_id)
                return self._readers[schema_id]
            except _Missing as missing:
                why, until = str(missing), time.monotonic() + ASK_AGAIN_SECONDS
            except Refused as refusal:
                why, until = refusal.detail, float("inf")
            self._failures[schema_id] = why, until
        raise Refused("unknown_schema", why)

    def _fetch(self, schema_id: bytes) -> SchemaReader:
        if len(schema_id) == 17 and schema_id[0] == 1:
            path = f"schemas/guids/{uuid.UUID(bytes=schema_id[1:])}"
        elif len(schema_id) == 5 and schema_id[0] == 0 and schema_id[1] < 0x80:
            path = f"schemas/ids/{int.from_bytes(schema_id)}"
        else:
            raise Refused("unknown_schema", f"{schema_id[:17].hex()} is not the id of a schema")
        schema = self._get(path)
        if schema.schema_type == "JSON":
            return SchemaReader(
                "json", msgspec.json.decode, lambda payloads: list(map(msgspec.json.decode, payloads))
            )
        options = {}
        if schema.schema_type == "PROTOBUF":  # Only Protobuf has this form. Some registries still give text.
            schema = self._get(path, **(options := {"format": "serialized"}))
        references = self._references(schema, options, {}).values()
        try:
            return _build(schema, references)
        except (OSError, SubprocessError) as error:
            raise RegistryUnavailable(f"protoc could not be run on the registry's {path}: {error}") from None
        except Exception as error:  # The libraries raise all kinds.
            raise Refused("unknown_schema", f"the registry's {path} cannot be used: {error}") from None

    def _references(
        self, schema: RegisteredSchema, options: dict[str, str], found: dict[str, tuple[str, str]]
    ) -> dict[str, tuple[str, str]]:
        """The names and texts of all that it refers to, each after those that it needs itself."""
        for reference in schema.references or ():
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            if path not in found and len(found) < MOST_SCHEMAS:
                found[path] = reference.name, ""  # This ends a circle.
                other = self._get(path, deleted="true", **options)
                self._references(other, options, found)
                del found[path]
                found[path] = reference.name, other.schema
        return found

    def _get(self, path: str, **query: str) -> RegisteredSchema:
        try:
            answer = self._client.get(path, query, timeout=TIMEOUT_SECONDS)
            if answer.status_code == 404 and answer.json().get("error_code") in NO_SUCH:
                raise _Missing(f"the registry has no {path}")
            if answer.status_code == 200:
                return msgspec.json.decode(answer.content, type=RegisteredSchema)
            why = f"it answers {answer.status_code} {answer.reason}"
            why += "; check its credentials in schema_registry" * (answer.status_code in (401, 403))
        except (requests.JSONDecodeError, msgspec.DecodeError, AttributeError):
            why = "its answer is not that of a schema registry; check schema_registry.url"
        except (OSError, ValueError) as error:
            why = self._client.cause(error)
        raise RegistryUnavailable(f"no {path} from the schema registry at {self._client.address}: {why}")


class _Missing(Exception):
    pass


def _build(schema: RegisteredSchema, references: Iterable[tuple[str, str]]) -> SchemaReader:
    if schema.schema_type == "PROTOBUF":
        from monitor.formats import descriptors

        protobuf = descriptors.reader(schema.schema, references)
        return SchemaReader("protobuf", protobuf, protobuf.read_all)
    from monitor.formats.avro import AvroReader

    avro = AvroReader(schema.schema, [text for _, text in references])
    return SchemaReader("avro", avro, avro.read_all)
