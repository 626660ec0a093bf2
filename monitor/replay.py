"""A logged sequence through the live engine."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from monitor.batch import Batch
from monitor.config import Config
from monitor.engine import Engine, Outcome, Tracker
from monitor.engine.tracker import WARM_UP
from monitor.events import Event
from monitor.files import Listener
from monitor.files.batches import take
from monitor.records.table import Table
from monitor.report.recording import Finding, Recording

ROWS_WORTH_A_THREAD = 32  # With fewer to a key, the work is mostly Python's, which threads only slow down.
FINEST_TRACE, TRACE_SAMPLES = 4, 6000  # Rows between samples of the statistics; samples before that grows.


class Replay:
    """One ordered input: files one after another, or a topic partition. A `recording` serves the report."""

    def __init__(
        self, config: Config, baseline: Batch | None, listener: Listener, recording: Recording | None
    ) -> None:
        self._engine = Engine(config, baseline)
        self._listener, self._recording = listener, recording
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._rows, self._active_keys = 0, 1
        self._unit = "line"

    def events(self, batches: Iterable[Batch]) -> Iterator[Event]:
        cores = usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            spread = partial(_spread, pool, cores)
            for batch in batches:
                self._unit = "line" if batch.partition is None else f"partition {batch.partition}, offset"
                for part in self._recorded(batch, self._recording) if self._recording else [batch]:
                    outcome = self._engine.process(part, spread)
                    if part.positions[0] > part.positions[-1]:  # The engine takes positions to rise.
                        outcome.events.reverse()
                    yield from self._account(outcome)
        yield from self._account(self._engine.finish())

    def findings(self) -> list[Finding]:
        found = []
        for key, tracker in self._engine.trackers.items():
            kinds, rows, untested = tracker.describe(), tracker.observations, None
            if rows <= WARM_UP or (tracker.watch and not tracker.watching):
                untested = f"too short to test: the warm-up takes {WARM_UP} observations, and it has {rows}"
            elif not tracker.watch:
                untested = "it has no field that could be tested"
            found.append(Finding(key, rows, kinds, self._events[key], untested, self._recording))
        return found

    def _recorded(self, batch: Batch, recording: Recording) -> Iterator[Batch]:
        """The batch in slices, between which the statistics are sampled. Slicing changes no event."""
        recording.add(batch)
        start = 0
        while start < len(batch):
            size = self._active_keys * max(FINEST_TRACE, self._rows // TRACE_SAMPLES)
            part = take(batch, slice(start, start := start + size))
            self._rows += len(part)
            yield part

    def _account(self, outcome: Outcome) -> list[Event]:
        self._listener.rejected(outcome.rejections, self._unit)
        for notice in outcome.notices:
            self._listener.note(notice)
        for event in outcome.events:
            self._events[event.key].append(event)
        if self._recording:
            self._recording.rejections += outcome.rejections
            self._active_keys = len(outcome.keys) or 1
            for key in outcome.keys:
                tracker = self._engine.trackers[key]
                if (status := tracker.status()) and status.watching:
                    self._recording.sample(key, tracker.index - 1, status.statistic, status.threshold)
        return outcome.events


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _spread(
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


def read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read the next batch while this one is watched."""
    with ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)
        while batch is not None:
            upcoming = reader.submit(next, batches, None)
            yield batch
            batch = upcoming.result()
