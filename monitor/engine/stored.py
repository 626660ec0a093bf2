"""The format of snapshots: a header with the version and a checksum, then a struct as MessagePack.

Every later version must read them. That goes for the structs that they hold too: a new member needs a
default, and any other change needs a new VERSION and a migration from the old one.
"""

import math
import struct
from typing import TypeVar

import crc32c
import msgspec
from msgspec import Struct

from monitor.config import FieldType
from monitor.engine.alarms import AlarmState, OpenAlarm
from monitor.engine.context_log import ContextLog
from monitor.engine.held import Held
from monitor.engine.lateness import Lateness
from monitor.engine.pace import Pace
from monitor.engine.shaping import Shared
from monitor.events import Event
from monitor.records.fields import AnyField

VERSION = 2
MAGIC = b"shiftwatch"
HEADER = struct.Struct(f"<{len(MAGIC)}sHI")  # The magic, the version, and the CRC-32C of these and the body.

T = TypeVar("T")


class DamagedSnapshot(Exception):
    """The snapshot cannot be trusted. Its key has to warm up again."""


class NewerSnapshot(Exception):
    """A later version of shiftwatch wrote the snapshot."""


class Array(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class Settings(Struct):
    """Those that give stored values their meaning."""

    keys: tuple[str, ...]
    fields: tuple[str, ...]
    ignore: tuple[str, ...]  # With the context.
    types: dict[str, FieldType]
    timezone: str | None  # None without a season.
    bucket: float = 0.0
    where: dict[str, tuple[str, ...]] = {}


class Watch(Struct):
    first: int
    fed: int
    gap: float | None
    digest: bytes | None
    ids: dict[int, str]
    stamps: Array
    detector: dict[str, Array]  # `ChangeDetector.state()`, which has a version and migrations of its own.


class _Core(Struct):
    """What both formats have of a key."""

    key: str
    fields: list[AnyField]
    held: Held | None
    watch: Watch | None
    lateness: Lateness
    index: int
    position: int
    changes: int
    last_event: Event | None


class Key(_Core):
    settings: Settings
    labels: dict[str, str] | None  # Of a key that its format names.
    pace: Pace
    context: ContextLog
    alarms: AlarmState
    sweep: int
    is_live: bool


class Monitor(Struct):
    settings: Settings
    shared: Shared


class _Settings1(Struct):
    key: str | None
    fields: tuple[str, ...]
    ignore: tuple[str, ...]
    types: dict[str, FieldType]
    timezone: str | None


class _Key1(_Core):
    settings: _Settings1
    last_arrival: float
    longest_gap: float


def seal(content: Key | Monitor) -> bytes:
    body = msgspec.msgpack.encode(content)
    return HEADER.pack(MAGIC, VERSION, _checksum(VERSION, body)) + body


def open_key(data: bytes) -> Key:
    version, body = _unseal(data)
    return _from_format_1(_decode(body, _Key1)) if version == 1 else _decode(body, Key)


def open_monitor(data: bytes) -> Monitor:
    return _decode(_unseal(data)[1], Monitor)


def _from_format_1(old: _Key1) -> Key:
    """It had one monitor and keys of one field, and its last event held the alarm from its own time on."""
    alarms, settings = AlarmState(), old.settings
    if event := old.last_event:
        old.last_event = msgspec.structs.replace(event, alarm=event.reverts is None)
        time = event.detected_time.timestamp() if event.detected_time else -math.inf
        alarms.open = [OpenAlarm(event, min(time, old.last_arrival))] * (event.reverts is None)
    keys = (settings.key,) if settings.key else ()
    return Key(
        **{name: getattr(old, name) for name in _Core.__struct_fields__},
        settings=Settings(keys, settings.fields, settings.ignore, settings.types, settings.timezone),
        labels=None,
        pace=Pace.of(old.last_arrival, old.longest_gap),
        context=ContextLog(),
        alarms=alarms,
        sweep=0,
        is_live=True,
    )


def _checksum(version: int, body: bytes | memoryview) -> int:
    return int(crc32c.crc32c(body, crc32c.crc32c(HEADER.pack(MAGIC, version, 0))))


def _unseal(data: bytes) -> tuple[int, memoryview]:
    if len(data) < HEADER.size or not data.startswith(MAGIC):
        raise DamagedSnapshot("it is not a snapshot")
    (_, version, checksum), body = HEADER.unpack_from(data), memoryview(data)[HEADER.size :]
    if checksum != _checksum(version, body):
        raise DamagedSnapshot("its checksum is wrong")
    if version > VERSION:
        raise NewerSnapshot(f"it has format {version}, and this version of shiftwatch reads up to {VERSION}")
    return version, body


def _decode(body: memoryview, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, ValueError) as error:
        raise DamagedSnapshot(f"its content is wrong: {error}") from None
