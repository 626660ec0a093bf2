"""From messages to batches. No message is fatal: what cannot be read is rejected with its reason."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from monitor.batch import Batch, Column, Rejection, objects
from monitor.config import Config, Limits
from monitor.formats import columns
from monitor.formats.errors import Refused, RegistryUnavailable
from monitor.formats.messages import ENVELOPE_MEMBERS, MessageReader, Read, envelope
from monitor.formats.points import Point

SCHEMA_HEADER = "__value_schema_id"
MOST_REJECTIONS = 1000  # Counted for one message, whose every second byte could be a bad record.
# The parts of envelopes that are renamed or dropped, unless the config names them.
WRAPPING = {"tags", "fields", "payload", "before", "source", "transaction", "ts_ms", "ts_us", "ts_ns"}

Decoded = tuple[list[Batch], list[Rejection]]
Headers = Mapping[int, Mapping[str, bytes]]  # By position.


def decoding(config: Config) -> Hashable:
    """Monitors for which this is equal can share a decoder, and its batches."""
    return config.records.format, config.records.nan, _named_wrapping(config)


def named_paths(config: Config) -> set[str]:
    records, detection = config.records, config.detection
    paths = *records.verbatim, records.time, *records.fields, *records.ignore, *records.types
    return set(filter(None, (*paths, *detection.worse, *detection.min_change)))


def _named_wrapping(config: Config) -> frozenset[str]:
    return frozenset(path for path in named_paths(config) if path.partition(".")[0] in WRAPPING)


class Decoder:
    """Holds nothing but caches, so one serves any number of partitions, and a restart changes no record."""

    def __init__(self, config: Config) -> None:
        self._format, self._limits = config.records.format, config.limits
        self._reader = MessageReader(config, _named_wrapping(config))
        self.seen = Counter[str]()  # Messages by format.

    def decode(
        self,
        values: Sequence[bytes | None],
        positions: Sequence[int] | Column,
        origin: str,
        partition: int | None = None,
        message_times: Sequence[float] | Column | None = None,
        headers: Headers | None = None,
    ) -> Decoded:
        """The messages' records in order, nearly always in one batch. Of the headers, SCHEMA_HEADER is read.

        Raises RegistryUnavailable, and nothing else.
        """
        times = None if message_times is None else np.asarray(message_times, float)
        messages = Batch(origin, np.asarray(positions, np.int64), {}, partition, times)
        size = sum(map(len, filter(None, values)))
        if not headers and (alike := self._alike(values, size)):
            self.seen[alike[0]] += len(values)
            return [replace(messages, columns=alike[1])], []
        ids = [(headers or {}).get(at, {}).get(SCHEMA_HEADER) for at in messages.positions.tolist()]
        return self._gather(map(self._reader.read, values, ids), messages, size)

    def parsed(self, found: str, contents: Sequence[Any], numbers: range, origin: str, size: int) -> Decoded:
        """The same for messages of the format `found` that a file's reader has parsed, from `size` bytes."""
        messages = Batch(origin, np.array(numbers, np.int64), {})
        return self._gather(
            (self._reader.read_parsed(found, content) for content in contents), messages, size
        )

    def _gather(self, read: Iterable[Read], messages: Batch, size: int) -> Decoded:
        points, counts, rejections, formats = list[Any](), list[int](), list[Rejection](), []
        for position, (found, items) in zip(messages.positions.tolist(), read, strict=True):
            if Refused in map(type, items):
                refusals = [item for item in items if isinstance(item, Refused)][:MOST_REJECTIONS]
                rejections += [
                    Rejection(position, why.reason, why.detail, messages.origin) for why in refusals
                ]
                items = [item for item in items if not isinstance(item, Refused)]
            points += items
            counts.append(len(items))
            formats.append(found)
        self.seen.update(filter(None, formats))
        places = messages.take(np.arange(len(counts)).repeat(counts))
        batches, refused = tabulate(points, places, size, self._limits)
        return batches, rejections + refused

    def _alike(self, values: Sequence[Any], size: int) -> tuple[str, columns.Columns] | None:
        """A short cut for the usual case: each message is one plain record, in JSON or by the same schema."""
        try:
            if max(map(len, values)) > self._limits.message_bytes:
                return None
            found, records = self._reader.read_alike(values)
        except RegistryUnavailable:
            raise
        except Exception:  # Reading them one by one tells which is wrong, and why.
            return None
        if self._format not in ("auto", found):
            return None
        if isinstance(records, dict):
            room = max(size // columns.BYTES_PER_CELL, columns.FREE_CELLS) // len(values)
            is_plain = records and ENVELOPE_MEMBERS.isdisjoint(records)
            table = columns.of_values(records.items(), room, self._limits) if is_plain else None
        elif set(map(type, records)) == {dict} and all(records):
            table = columns.dense(records, size, self._limits)
            may_wrap = any(path.partition(".")[0] in ENVELOPE_MEMBERS for path in table or ())
            table = None if self._format != "json" and may_wrap and any(map(envelope, records)) else table
        else:
            table = None
        return (found, table) if table else None


def tabulate(points: Sequence[Point], places: Batch, size: int, limits: Limits) -> Decoded:
    """Batches of the points, which came in `size` bytes. `places` has their positions and no columns."""
    if not points:
        return [], []
    records, series, totals = (list(map(attrgetter(name), points)) for name in Point.__struct_fields__)
    places = replace(
        places,
        series=objects(series) if any(series) else None,
        totals=objects(totals) if any(totals) else None,
    )
    if found := columns.dense(records, size, limits):
        return [replace(places, columns=found)], []
    runs, refused = columns.sparse(records, limits)
    return [replace(places.take(rows), columns=found) for rows, found in runs], [
        Rejection(int(places.positions[row]), why.reason, why.detail, places.origin)
        for row, why in refused.items()
    ]
