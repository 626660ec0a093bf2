"""What users are told about a change. docs/events.md describes the members."""

import re
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from monitor.config import DEFAULT_MONITOR

Impact = Literal["worse", "better"]
# Controls, line breaks, overrides of the direction of writing, and lone surrogates.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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
    expected: float | None = None  # What the season gives for that time.
    examples: tuple[int, ...] = ()  # For an embedding: the observations most typical of the new points.

    @property
    def usual(self) -> float:
        """What `after` would have been without the change."""
        return self.before if self.expected is None else self.expected


class Offset(Struct, frozen=True, tag="kafka", tag_field="source"):
    topic: str
    partition: int
    offset: int


class Line(Struct, frozen=True, tag="file", tag_field="source"):
    file: str
    line: int


class Event(Struct, frozen=True, kw_only=True):
    """One change. Found by `segment`, it has a `pvalue` and no `detected_*` members."""

    schema: int = 1
    id: str
    type: str = "change"
    monitor: str = DEFAULT_MONITOR
    key: str
    labels: dict[str, str] = {}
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
    mmd: float | None = None
    bound: float | None
    pvalue: float | UnsetType = UNSET
    reverts: str | None = None
    impact: Impact | None = None
    alarm: bool = True  # False for a return, an improvement, or a change too small to matter.
    context: dict[str, str | None] = {}
    context_before: dict[str, str | None] = {}  # The earlier values, where they differ.
    fields: tuple[FieldShift, ...]
    summary: str


def encode(event: Event) -> bytes:
    """One line of JSON, without the line end."""
    return msgspec.json.encode(event)


def printable(text: str) -> str:
    """Users' text with line breaks and terminal controls spelt out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
