"""Kafka's record batches, read straight into columns.

kafka-python makes two objects of every message, which costs as much as detecting changes in it. Here
it sees each batch as one message, and still does the rest: checksums, transactions and positions.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from monitor import records
from monitor.batch import Batch, Rejection
from monitor.config import Config

BYTES_PER_COUNT = 1 << 14  # A poll of 500, kafka-python's default, then brings about 8 MB.


class Messages(NamedTuple):
    """Consecutive messages of one partition."""

    values: list[bytes | None]
    offsets: list[int]
    timestamps: list[int]

    @classmethod
    def of(cls, polled: Iterable[Any]) -> Self:
        """From what polls returned for a partition. A batch may begin before the offset asked for."""
        values, offsets, timestamps = messages = cls([], [], [])
        for each in polled:
            whole = isinstance(each.value, Messages)  # Batches from before Kafka 0.11 are not.
            more = each.value if whole else ([each.value], [each.offset], [each.timestamp])
            values += more[0]
            offsets += more[1]
            timestamps += more[2]
        return messages

    def size(self) -> int:
        return sum(map(len, filter(None, self.values)))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop], self.offsets[start:stop], self.timestamps[start:stop])

    def between(self, start: int, end: float) -> Self:
        """Those with offsets from `start` up to, not including, `end`."""
        return self.part(bisect_left(self.offsets, start), bisect_left(self.offsets, end))

    def decode(self, source: Any, config: Config) -> tuple[list[Batch], list[Rejection]]:
        times = np.array(self.timestamps) / 1000
        times[times < 0] = np.nan
        return records.decode(self.values, self.offsets, source.topic, source.partition, times, config)


def in_columns(consumer: Any) -> Any:
    """Makes this consumer's polls return whole batches, for `Messages.of`."""
    consumer._fetcher.PartitionRecords = _WholeBatches
    return consumer


class _WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: Any, fetched: Any, *deserializers: Any) -> Any:
        def next_batch() -> Any:
            if type(batch := fetched.next_batch()) is DefaultRecordBatch:
                batch.__class__ = _WholeBatch
            return batch

        return super()._unpack_records(partition, SimpleNamespace(next_batch=next_batch), *deserializers)


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        self._maybe_uncompress()
        messages = _unpack(
            bytes(self._buffer), self._pos, self.records_count, self.base_offset, self.first_timestamp
        )
        if self.timestamp_type == self.LOG_APPEND_TIME:
            messages.timestamps[:] = [self.max_timestamp] * self.records_count
        # A poll stops at a count, however much the batches swell. So a large one is followed by empty ones.
        for value in messages, *[Messages([], [], [])] * (len(self._buffer) // BYTES_PER_COUNT):
            yield DefaultRecord(0, self.last_offset, self.max_timestamp, self.timestamp_type, None, value, [])


def _unpack(data: bytes, at: int, count: int, base_offset: int, base_time: int) -> Messages:
    """A record is: length, a byte of attributes, time and offset from the base, key, value, headers."""
    values, offsets, timestamps = messages = Messages([], [], [])
    for _ in range(count):
        length, start = decode_varint(data, at)
        delay, at = decode_varint(data, start + 1)
        step, at = decode_varint(data, at)
        size, at = decode_varint(data, at)
        size, at = decode_varint(data, at + size if size > 0 else at)
        values.append(data[at : at + size] if size >= 0 else None)
        offsets.append(base_offset + step)
        timestamps.append(base_time + delay)
        at = start + length
    return messages
