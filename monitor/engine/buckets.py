"""A key's records as one observation for each interval, closed by the partition's time."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.batch import Batch, Column, Reason, Rejection, Series, objects
from monitor.config import Config, Duration, Records, memory_limit
from monitor.engine.aggregates import COUNT, Kind, Lent, aggregate, retyped, revised_kinds
from monitor.engine.clocks import WITNESSES, Frontier
from monitor.engine.context_log import LENT, context_values
from monitor.engine.held import Held
from monitor.records.selection import record_labels
from monitor.records.table import POSITION, TIME, Table, group, join
from monitor.records.values import has_value

START = "(start)"  # The column with a bucket's time.
SAMPLE = 256  # A bucket's quantiles and shares rest on one to two times this many of its records.
GRACE = 30, 300  # A bucket stays open for another of its length, but within these seconds.
MOST_EMPTY = 1000  # In one step of the partition's time. More would only push zeros through the window.
EMPTY_PER_RECORD = 20  # A key gets this many empty buckets for each record so far, so that one-off keys end.
MOST_CONTEXTS = 8
MEMORY_SHARE = 0.25
ROWS_PER_BATCH = 20_000
GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples fill the unit interval evenly, and in step with no period.


def observed(config: Config) -> Config:
    """The config under which the buckets are watched. Their keys are in `Batch.series`."""
    records = Records(
        time=START,
        context=(*config.records.context, LENT),
        types={COUNT: "number", "*=*": "number"},
        max_lateness=Duration(math.inf),
        forget_after=config.records.forget_after,
    )
    return replace(config, records=records)


class Bucket(Struct):
    count: int = 0
    size: int = 0  # Of the sample, in bytes.
    sample: Held = field(default_factory=lambda: Held(0))  # In place of its position, a row has its lot.
    contexts: dict[tuple[str | None, ...], int] = {}

    def add(self, rows: Table) -> None:
        """The sample is of the rows whose lot is below a bar, which halves whenever the count doubles."""
        before, self.count = self.count, self.count + len(rows)
        rows.numbers[:, POSITION] = np.arange(before, self.count) * GOLDEN % 1
        if (bar := _bar(self.count)) < _bar(before):
            rows = join([self.sample.table(), rows]) if before else rows
            self.sample, self.size = Held(0), 0
        rows = rows[rows.numbers[:, POSITION] < bar] if bar < 1 else rows
        self.sample.add(rows)
        self.size += int(row_sizes(rows).sum())


def _bar(count: int) -> float:
    return 1 / (1 << max((count // SAMPLE).bit_length() - 1, 0))


def row_sizes(rows: Table) -> Column:
    """About how many bytes it takes to hold each row."""
    sizes: Column = 8 * (~np.isnan(rows.numbers)).sum(axis=1)
    for column in rows.others.values():
        sizes += 64 * has_value(column)
        if np.ndarray in map(type, column.tolist()):
            sizes += [getattr(value, "nbytes", 0) for value in column.tolist()]
    return sizes


class KeyBuckets(Struct):
    labels: dict[str, str]
    open: dict[int, Bucket] = {}
    last: int | None = None  # The last closed bucket that had records.
    records: int = 0
    fields: dict[str, None] = {}
    lent: Lent = {}


class BucketState(Struct):
    frontier: Frontier = field(default_factory=Frontier)
    keys: dict[str, KeyBuckets] = {}
    kinds: dict[str, Kind] = {}
    whole_from: float = -math.inf  # After records were lost, the first bucket that lacks none.


class Closing(NamedTuple):
    """The record at which buckets close. Their observations have its position."""

    origin: str
    partition: int | None
    position: int
    arrival: float


Row = tuple[Closing, Series, dict[str, Any]]


class Buckets:
    def __init__(
        self, config: Config, state: BucketState, rejections: list[Rejection], records: Counter[str]
    ) -> None:
        assert config.records.bucket
        self.state, self._config, self._rejections = state, config, rejections
        self._records = records
        self._width = float(config.records.bucket)
        self._grace = min(max(self._width, GRACE[0]), GRACE[1], config.records.max_lateness)
        self._most_open = 2 * WITNESSES + math.ceil(self._grace / self._width)
        self._size = sum(bucket.size for key in state.keys.values() for bucket in key.open.values())
        self._last: Closing | None = None

    def finish(self) -> Iterator[Row]:
        """At the end of the input, close all buckets but the one that it ends in, which is half filled."""
        frontier = self.state.frontier
        if self._last and frontier.witnesses.times:
            times = np.array(frontier.witnesses.times)
            lead = times - np.median(times)  # The very latest may be wild.
            end = times[lead <= 4 * np.median(np.abs(lead)) + self._width].max()
            if (target := math.floor(end / self._width)) > frontier.bucket:
                yield from self._close(frontier.bucket, target, self._last)
                frontier.bucket = target

    def note_gap(self) -> None:
        """Records were lost here. The time without them is no time without traffic."""
        self.state.frontier, self.state.whole_from, self._size = Frontier(), math.inf, 0
        for key in self.state.keys.values():
            key.open.clear()

    def feed(self, batch: Batch) -> Iterator[Row]:
        """The observations of the buckets that these records close."""
        table, keys, bounds, order, rejections = group(batch, self._config)
        self._rejections += rejections.values()
        self._records.update(dict(zip(keys, np.diff(bounds).tolist(), strict=True)))
        self._records.update(each.key for each in rejections.values() if each.key)
        if not len(table):
            return
        arrival = np.argsort(order)  # From here on, the rows are in the order in which they came.
        table, rows, owners = (
            table[arrival],
            order[arrival],
            np.repeat(np.arange(len(keys)), np.diff(bounds))[arrival],
        )
        numbers, before = np.floor(table.numbers[:, TIME] / self._width), self.state.frontier.bucket
        path = np.append(before, self.state.frontier.follow(table.numbers[:, TIME], self._width, self._grace))
        late = numbers < path[:-1]
        for at in np.flatnonzero(late).tolist():
            self._reject(batch, rows[at : at + 1], keys[owners[at]], "late", "its bucket has been closed")
        contexts = context_values(batch, self._config.records.context)
        ends = {*(np.flatnonzero(path[1:] != path[:-1]) + 1).tolist(), len(table)}
        for start, end in itertools.pairwise([0, *sorted(ends)]):
            part = start + np.flatnonzero(~late[start:end])
            part = part[np.lexsort((numbers[part], owners[part]))]
            cuts = np.flatnonzero((np.diff(owners[part]) != 0) | (np.diff(numbers[part]) != 0)) + 1
            for own in np.split(part, cuts) if len(part) else ():
                if bucket := self._open(keys[owners[own[0]]], int(numbers[own[0]]), batch, rows[own]):
                    self._size -= bucket.size
                    bucket.add(table[own])
                    self._size += bucket.size
                    _count_contexts(bucket, [contexts[row] for row in rows[own].tolist()] if contexts else [])
            row = rows[end - 1]
            time = math.nan if batch.message_times is None else float(batch.message_times[row])
            self._last = Closing(batch.origin, batch.partition, int(batch.positions[row]), time)
            if path[end] > path[end - 1]:
                yield from self._close(path[end - 1], int(path[end]), self._last)

    def _open(self, name: str, number: int, batch: Batch, rows: Column) -> Bucket | None:
        keys, limits = self.state.keys, self._config.limits
        if name not in keys:
            if len(keys) >= limits.keys + limits.new_keys or self._is_full():
                self._reject(
                    batch,
                    rows,
                    name,
                    "too_many_keys",
                    "the open buckets have reached limits.keys or limits.memory",
                )
                return None
            keys[name] = KeyBuckets(record_labels(batch, self._config, int(rows[0])))
        buckets = keys[name].open
        if number not in buckets:
            if len(buckets) >= self._most_open:  # Wild times must not take the places of true ones.
                if number > max(buckets):
                    self._reject(batch, rows, name, "late", "its time is far ahead of the other records'")
                    return None
                self._size -= buckets.pop(max(buckets)).size
            if self._is_full(2):
                self._reject(
                    batch, rows, name, "too_many_keys", "the open buckets have reached limits.memory"
                )
                return None
            buckets[number] = Bucket()
        return buckets[number]

    def _is_full(self, times: int = 1) -> bool:
        """New keys are refused at half the share, so that those which are there can go on."""
        return self._size > times / 2 * MEMORY_SHARE * memory_limit(self._config.limits)

    def _reject(self, batch: Batch, rows: Column, key: str, reason: Reason, detail: str) -> None:
        positions = batch.positions[rows].tolist()
        self._rejections += [Rejection(position, reason, detail, batch.origin, key) for position in positions]

    def _close(self, start: float, end: int, closing: Closing) -> Iterator[Row]:
        keys, patience = self.state.keys, self._config.records.forget_after / self._width
        if self.state.whole_from == math.inf:
            self._resume(end)
        if end <= self.state.whole_from:
            return
        start = max(start, self.state.whole_from)
        self._learn_kinds(end)
        for name, key in sorted(keys.items()):
            series, filled = Series(name, key.labels), sorted(number for number in key.open if number < end)
            first = start if key.last is not None else filled[0] if filled else end
            for stop in [*filled, end]:
                if key.last is not None:
                    until = min(
                        stop, first + MOST_EMPTY, key.last + 1 + min(patience, EMPTY_PER_RECORD * key.records)
                    )
                    for number in range(int(first), int(until)):
                        yield closing, series, {START: number * self._width, COUNT: 0.0}
                if stop < end:
                    bucket, is_first = key.open.pop(stop), key.last is None
                    self._size -= bucket.size
                    key.last, key.records, first = stop, key.records + bucket.count, max(stop + 1, start)
                    if not is_first and stop >= start:  # Or it may be half filled.
                        yield closing, series, {START: stop * self._width} | self._cells(key, bucket)
            if not key.open and end - (key.last or 0) > min(patience, EMPTY_PER_RECORD * key.records):
                del keys[name]

    def _resume(self, end: int) -> None:
        """`end` is the first frontier after a gap, and lies a grace behind the records."""
        first = self.state.whole_from = end + math.ceil(self._grace / self._width) + 1
        for key in self.state.keys.values():
            key.last = key.last and first - 1

    def _learn_kinds(self, end: int) -> None:
        """From the samples of all open buckets, if one that closes has a field of a new name or type."""
        state = self.state
        buckets = [
            (number, b) for _, key in sorted(state.keys.items()) for number, b in sorted(key.open.items())
        ]
        closing = [bucket.sample for number, bucket in buckets if number < end]
        doubtful = (
            s for s in closing if any(name not in state.kinds for run in s.runs for name in run.names)
        )
        has_new = any(name not in state.kinds for s in doubtful for name in s.table().narrowed().names)
        if has_new or (closing and retyped(closing[0].table(), state.kinds, 1)):
            step = 1 + sum(bucket.sample.count for _, bucket in buckets) // ROWS_PER_BATCH
            rows = join([bucket.sample.table() for _, bucket in buckets[::step]])
            state.kinds = revised_kinds(rows, state.kinds, self._config)

    def _cells(self, key: KeyBuckets, bucket: Bucket) -> dict[str, Any]:
        cells = aggregate(bucket.sample.table(), self.state.kinds, key.fields, key.lent)
        if bucket.contexts:
            usual = max(bucket.contexts, key=bucket.contexts.__getitem__)
            cells |= zip(self._config.records.context, usual, strict=True)
        return cells | {COUNT: float(bucket.count), LENT: msgspec.json.encode(key.lent).decode()}


def _count_contexts(bucket: Bucket, values: list[tuple[str | None, ...]]) -> None:
    for value, count in Counter(values).items():
        if value in bucket.contexts or len(bucket.contexts) < MOST_CONTEXTS:
            bucket.contexts[value] = bucket.contexts.get(value, 0) + count


def batches(rows: Iterator[Row], size: int | None = ROWS_PER_BATCH) -> Iterator[Batch]:
    while part := list(itertools.islice(rows, size)):
        closings, series, cells = zip(*part, strict=True)
        columns = {}
        for name in dict.fromkeys(name for row in cells for name in row):
            values = [row.get(name) for row in cells]
            is_numeric = set(map(type, values)) <= {float, type(None)}
            columns[name] = np.array(values, float) if is_numeric else objects(values)
        origin, partition = closings[0][:2]
        positions, arrivals = (
            np.array([c.position for c in closings]),
            np.array([c.arrival for c in closings]),
        )
        yield Batch(
            origin,
            positions,
            columns,
            partition,
            None if np.isnan(arrivals).all() else arrivals,
            objects(series),
        )
