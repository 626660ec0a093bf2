"""Kafka's record batches, read straight into columns.

kafka-python makes two objects of every message, which costs as much as detecting changes in it, and
decompresses a batch whole, however large it turns out. Here a batch is read a part at a time.
"""

import gzip
import io
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, Self

import lz4.frame
import numpy as np
import zstandard
from kafka.codec import snappy_decode
from kafka.record.util import decode_varint

from detectors.compiled import Array, compiled, inlined
from monitor.batch import Batch, Rejection, join
from monitor.formats import SCHEMA_HEADER, Decoded, Decoder

BYTES_PER_MESSAGE = 80  # What Python adds to a message's own size.
PART_BYTES = 1 << 20
DECODE_BYTES = 1 << 20
EXCESS_BYTES = 8 << 20  # How far a record may exceed limits.message_bytes and still be unpacked.
LENGTH_BYTES = 5  # The longest that a record's length can be.
_NAME = SCHEMA_HEADER.encode()
# What is known of a record: its time and offset from the batch's, and where its parts begin and it ends.
DELAY, STEP, VALUE, HEADERS, END = range(5)
# By Kafka's number for each.
CODECS: list[Callable[[bytes], Any]] = [
    io.BytesIO,
    lambda data: gzip.open(io.BytesIO(data)),  # noqa: SIM115
    lambda data: io.BytesIO(snappy_decode(data)),  # Snappy cannot swell more than 22 times.
    lambda data: lz4.frame.open(io.BytesIO(data)),
    lambda data: io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)),
]


class Messages(NamedTuple):
    """Consecutive messages of one partition."""

    values: list[bytes | None]
    offsets: list[int]
    timestamps: list[int]
    headers: dict[int, dict[str, bytes]]  # By offset, and only those that name a schema.

    @classmethod
    def of(cls, polled: Iterable[Any]) -> Self:
        """From what polls returned for a partition. A batch may begin before the offset asked for."""
        values, offsets, timestamps, headers = messages = cls([], [], [], {})
        for each in polled:
            whole = isinstance(each.value, Messages)  # Batches from before Kafka 0.11 are not.
            more: Any = each.value if whole else ([each.value], [each.offset], [each.timestamp], {})
            values += more[0]
            offsets += more[1]
            timestamps += more[2]
            headers |= more[3]
        return messages

    def size(self) -> int:
        """About how much memory they take."""
        return sum(map(len, filter(None, self.values))) + BYTES_PER_MESSAGE * len(self.values)

    def part(self, start: int, stop: int) -> Self:
        rows = slice(start, stop)
        return type(self)(self.values[rows], self.offsets[rows], self.timestamps[rows], self.headers)

    def between(self, start: int, end: float) -> Self:
        """Those with offsets from `start` up to, not including, `end`."""
        return self.part(bisect_left(self.offsets, start), bisect_left(self.offsets, end))

    def decode(self, source: Any, decoder: Decoder) -> Decoded:
        """A piece at a time, since records take ten times their bytes until they are in columns."""
        batches, rejections = list[Batch](), list[Rejection]()
        for values, offsets, timestamps, headers in self.pieces(DECODE_BYTES):
            times = np.array(timestamps) / 1000
            times[times < 0] = np.nan
            more, refused = decoder.decode(values, offsets, source.topic, source.partition, times, headers)
            batches, rejections = batches + more, rejections + refused
        return [join(alike) for _, alike in groupby(batches, lambda batch: batch.columns.keys())], rejections

    def pieces(self, size: int, most: float = math.inf) -> Iterator[Self]:
        """Of about `size` bytes, and at most `most` messages."""
        count = int(min(1 + len(self.offsets) * size // max(self.size(), size), most))
        return (self.part(start, start + count) for start in range(0, len(self.offsets), count))


def unpack(batch: Any, payload: bytes, message_bytes: int) -> Iterator[tuple[int, Messages]]:
    """The messages of a batch in parts, each after the number of bytes that it took."""
    stream, longest = CODECS[batch.compression_type](payload), message_bytes + EXCESS_BYTES
    data = b""
    while data := data + stream.read(PART_BYTES):
        records = index_records(np.frombuffer(data, np.uint8), False)
        if not len(records):  # The first is longer than a part: get the rest of it.
            data += stream.read(LENGTH_BYTES)
            length, start = decode_varint(data, 0)
            data += stream.read(max(start + min(length, longest) - len(data), 0))
            _skip(stream, start + length - len(data))
            records = index_records(np.frombuffer(data, np.uint8), start + length > len(data))
        yield int(records[-1, END]), _messages(batch, data, records)
        data = data[records[-1, END] :]


def _messages(batch: Any, data: bytes, records: Array) -> Messages:
    spans = zip(records[:, VALUE].tolist(), records[:, HEADERS].tolist(), strict=True)
    values: list[bytes | None] = [data[start:stop] if start >= 0 else None for start, stop in spans]
    offsets, headers = (batch.base_offset + records[:, STEP]).tolist(), {}
    timestamps = (batch.first_timestamp + records[:, DELAY]).tolist()
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        timestamps = [batch.max_timestamp] * len(offsets)
    for row in (
        np.flatnonzero(records[:, END] - records[:, HEADERS] > len(_NAME)).tolist() if _NAME in data else ()
    ):
        if schema := _schema(data[records[row, HEADERS] : records[row, END]]):
            headers[offsets[row]] = {SCHEMA_HEADER: schema}
    return Messages(values, offsets, timestamps, headers)


@compiled
def index_records(data: Array, is_cut: bool) -> Array:
    """The places of the whole records in `data`. If it `is_cut`, those of one record, as far as it goes.

    A record is: length, a byte of attributes, time and offset from the base, key, value, headers.
    """
    count = end = 0
    while end < len(data):
        length, start = _varint(data, end)
        end = start + max(length, 0)
        count += end <= len(data) or is_cut
    records, end = np.empty((count, END + 1), np.int64), 0
    for record in records:
        length, start = _varint(data, end)
        end = record[END] = min(start + max(length, 0), len(data))
        record[DELAY], at = _varint(data, start + 1)
        record[STEP], at = _varint(data, at)
        size, at = _varint(data, at)
        size, at = _varint(data, at + max(size, 0))
        if is_cut:  # All that there is stands for the value, which is then rejected for its size.
            size, at = end - start, start
        record[VALUE], record[HEADERS] = at if size >= 0 else -1, min(at + max(size, 0), end)
    return records


@inlined
def _varint(data: Array, at: int) -> tuple[int, int]:
    """A zigzag number, and where it ends. It reads nothing outside `data`."""
    number = 0
    for place in range(10):
        byte = int(data[at + place]) if 0 <= at + place < len(data) else 0x80
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return (number >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(number & 1), at + place + 1


def _schema(headers: bytes) -> bytes | None:
    """The value of the last header that names a schema."""
    if _NAME not in headers:
        return None
    found, (count, at) = None, decode_varint(headers, 0)
    for _ in range(count):
        size, at = decode_varint(headers, at)
        name = headers[at : at + size]
        size, start = decode_varint(headers, at + size)
        at = start + max(size, 0)
        if name == _NAME:
            found = headers[start:at]
    return found


def _skip(stream: Any, count: int) -> None:
    for left in range(count, 0, -PART_BYTES):
        stream.read(min(left, PART_BYTES))
