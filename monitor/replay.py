"""A logged sequence through the live engine."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

from monitor.batch import Batch, join
from monitor.config import Config
from monitor.engine import Driver, Key, Outcome, Tracker
from monitor.engine.tracker import WARM_UP
from monitor.errors import NO_FIELD, Obstacle
from monitor.events import Event
from monitor.files import Listener
from monitor.records.table import Table
from monitor.report.recording import Finding, Recording

ROWS_WORTH_A_THREAD = 500  # With fewer to a key, the work is mostly Python's, which threads only slow down.
FINEST_TRACE, TRACE_SAMPLES = 4, 6000  # Rows between samples of the statistics; samples before that grows.
LONGEST_SLICE = 4096
ROWS_PER_KEY, MOST_CELLS = 50, 4_000_000  # In one batch.


class Replay:
    """One ordered input: files one after another, or a topic partition. A `recording` serves the report."""

    def __init__(
        self, config: Config, baseline: Batch | None, listener: Listener, recording: Recording | None
    ) -> None:
        self._driver = Driver([config], {} if baseline is None else {config.name: baseline})
        self._engine = self._driver.engines[config.name]
        self._engine.tap = recording.add if recording else None
        self._listener, self._recording = listener, recording
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._findings: dict[str, Finding] = {}
        self._refused: set[str | None] = set()
        self._rows, self._slice = 0, FINEST_TRACE
        self._unit = "line"

    def events(self, batches: Iterable[Batch]) -> Iterator[Event]:
        cores = usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            in_parallel = partial(_in_parallel, pool, cores)
            for batch in self._joined(batches):
                self._unit = "line" if batch.partition is None else f"partition {batch.partition}, offset"
                for part in self._sliced(batch) if self._recording else [batch]:
                    yield from self._account(*self._driver.process(part, map=in_parallel))
        yield from self._account(*self._driver.finish())
        for key in self._engine.keys.values():
            self._conclude(key, forgotten=False)

    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def _conclude(self, key: Key, forgotten: bool) -> None:
        """A key that was forgotten and came back has one finding for all its lives."""
        tracker, earlier = key.tracker, self._findings.get(key.name)
        rows, untested = tracker.observations, self._obstacle(key)
        is_brief = forgotten and not tracker.watch  # There may be millions of these.
        if self._recording and not tracker.watch and not is_brief and len((held := key.recent()).rows):
            self._recording.add(key.name, held)
        fields, gap = ({}, None) if is_brief else (tracker.likely_schema().current(), tracker.gap())
        if earlier:
            rows, fields = rows + earlier.observations, earlier.fields | fields
            untested = earlier.untested and untested
        events = self._events[key.name]
        self._findings[key.name] = Finding(
            key.name, rows, fields, events, untested, self._recording, key.monitor, gap
        )

    def _obstacle(self, key: Key) -> Obstacle | None:
        tracker, rows = key.tracker, key.tracker.observations
        if tracker.watching and (rows > WARM_UP or (tracker.watch and tracker.watch.digest)):
            return None
        if key.name in self._refused:
            return Obstacle("it got no place within limits.keys, limits.new_keys and limits.memory")
        if rows <= WARM_UP or tracker.watch:
            return Obstacle(
                "too short to test", f"the warm-up takes {WARM_UP} observations, and it has {rows}"
            )
        return NO_FIELD

    def _joined(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Visiting a key costs as much as ten of its records, so many keys get larger batches."""
        for _, alike in groupby(batches, lambda batch: (batch.origin, batch.columns.keys())):
            parts: list[Batch] = []
            for batch in alike:
                parts.append(batch)
                rows = sum(map(len, parts))
                if rows >= ROWS_PER_KEY * len(self._engine.keys) or rows * len(batch.columns) > MOST_CELLS:
                    yield join(parts)
                    parts = []
            yield from [join(parts)] if parts else []

    def _sliced(self, batch: Batch) -> Iterator[Batch]:
        """The batch in slices, between which the statistics are sampled. Slicing changes no event."""
        start = 0
        while start < len(batch):
            yield batch.take(slice(start, start := start + self._slice))

    def _account(self, outcome: Outcome) -> list[Event]:
        self._listener.rejected(outcome.rejections, self._unit)
        self._refused.update(r.key for r in outcome.rejections if r.reason == "too_many_keys")
        for notice in outcome.notices:
            self._listener.note(notice)
        for event in outcome.events:
            self._events[event.key].append(event)
        for key in outcome.dropped:
            self._conclude(key, forgotten=True)
        if self._recording:
            self._recording.rejections += outcome.rejections
            self._sample(outcome, self._recording)
        return outcome.events

    def _sample(self, outcome: Outcome, recording: Recording) -> None:
        self._rows += self._slice
        wanted = max(FINEST_TRACE * (len(outcome.keys) or 1), len(outcome.keys) * self._rows // TRACE_SAMPLES)
        # Behind a filter or a bucket, it takes many records to make an observation.
        self._slice = (
            max(wanted, self._slice * 7 // 8) if outcome.keys else min(2 * self._slice, LONGEST_SLICE)
        )
        for key in outcome.keys:
            tracker = self._engine.trackers[key]
            if (status := tracker.status()) and status.watching:
                recording.sample(key, tracker.index - 1, status.statistic, status.threshold)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_parallel(
    pool: ThreadPoolExecutor,
    cores: int,
    feed: Callable[[Tracker, Table], None],
    trackers: list[Tracker],
    tables: list[Table],
) -> Iterable[None]:
    """Feed the keys on all cores. The detectors release the interpreter's lock."""
    if min(cores, len(tables)) < 2 or sum(map(len, tables)) < ROWS_WORTH_A_THREAD * len(tables):
        return map(feed, trackers, tables)
    work = iter(sorted(zip(trackers, tables, strict=True), key=lambda pair: -len(pair[1])))

    def share(_: int) -> None:
        for tracker, table in work:
            feed(tracker, table)

    return pool.map(share, range(cores))
