"""What a format makes of a message, before it becomes columns."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from monitor.batch import Series
from monitor.formats.errors import Refused
from monitor.formats.totals import Totals

LABEL_BYTES = 100  # What one takes beside its text.
SERIES_BYTES = 32_000
KNOWN_BYTES = 32_000_000
LONGEST_DECIMAL = 128  # Bytes. No float holds more.
YEAR_10000 = 253_402_300_800 * 10**6

Record = dict[str, Any]
Alike = list[Any] | dict[str, Any]  # Many records: one by one, or as the values of each name.


class Point(Struct, gc=False):
    """A record, with its series if the format names one."""

    record: Record
    series: Series | None = None
    totals: Totals | None = None


class Instant(int):
    """A time that a schema declares, in microseconds since 1970."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(np.datetime64(int(self), "us"))


def instant(microseconds: int) -> Instant | None:
    """None for the values that stand for "never" or "for ever"."""
    return Instant(microseconds) if abs(microseconds) < YEAR_10000 else None


def decimal(unscaled: bytes, scale: int) -> float:
    """A decimal as Avro, Kafka Connect and Confluent's Protobuf write it.

    >>> decimal(bytes.fromhex("cfc7"), 2)
    -123.45
    """
    if len(unscaled) > LONGEST_DECIMAL:
        raise Refused("oversized", f"a decimal of {len(unscaled)} bytes")
    return float(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def series(name: str, labels: Mapping[str, str], name_label: str) -> Series:
    identity = name_label, name, *labels.items()
    return known.get(identity) or known.add(identity, name, labels, name_label)


class KnownSeries(dict[Hashable, Series]):
    """A series is made once for its many points. All are forgotten when they take too much room."""

    size = 0

    def add(
        self,
        identity: tuple[Any, ...],
        name: str,
        labels: Mapping[str, str],
        name_label: str,
        info: Mapping[str, str] = {},
    ) -> Series:
        size = len(name) + sum(
            LABEL_BYTES + len(a) + len(b) for each in (labels, info) for a, b in each.items()
        )
        if size > SERIES_BYTES:
            raise Refused("oversized", f"the labels of a series take more than {SERIES_BYTES:,} bytes")
        if self.size > KNOWN_BYTES:
            self.clear()
            self.size = 0
        self.size += size + 4 * LABEL_BYTES + sum(map(len, identity))
        self[identity] = made = replace(Series.of(name, labels, name_label), info=info)
        return made


known = KnownSeries()
