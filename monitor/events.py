"""What users are told about a change. docs/events.md describes the members."""

from datetime import datetime

import msgspec
from msgspec import UNSET, Struct, UnsetType


class FieldShift(Struct, frozen=True, omit_defaults=True):
    """One field's part in a change. `before` and `after` are its `measure`, in its own units."""

    name: str
    share: float
    before: float
    after: float
    aspect: str
    measure: str
    category: str | None = None  # The value whose frequency is measured.
    element: int | None = None  # The element of an array that is measured.
    partner: str | None = None  # The other field of a correlation.
    counter: bool = False  # The measure is of the increase from one record to the next.


class Offset(Struct, frozen=True, tag="kafka", tag_field="source"):
    topic: str
    partition: int
    offset: int


class Line(Struct, frozen=True, tag="file", tag_field="source"):
    file: str
    line: int


class Event(Struct, frozen=True, kw_only=True):
    """One change. Found with hindsight, it has a `pvalue` and no `detected_*` members."""

    schema: int = 1
    id: str
    type: str = "change"
    key: str
    detector: str
    change_index: int
    detected_index: int | UnsetType = UNSET
    change_interval: tuple[int, int]
    change_time: datetime | None
    detected_time: datetime | UnsetType | None = UNSET
    change_position: Offset | Line
    detected_position: Offset | Line | UnsetType = UNSET
    statistic: float
    threshold: float
    bound: float | None
    pvalue: float | UnsetType = UNSET
    reverts: str | None = None
    fields: tuple[FieldShift, ...]
    summary: str


def encode(event: Event) -> bytes:
    """One line of JSON, without the line end."""
    return msgspec.json.encode(event)


def printable(text: str) -> str:
    """Users' text with line breaks and terminal controls spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
