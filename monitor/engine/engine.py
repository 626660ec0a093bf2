"""Routing a batch to its keys' trackers, and keeping their number within the limits."""

import itertools
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter

import numpy as np

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.engine import snapshot
from monitor.engine.baseline import PinnedBaseline
from monitor.engine.context import Context, Outcome
from monitor.engine.tracker import Tracker
from monitor.engine.watch import new_detector, observations_between_alarms
from monitor.errors import InputError
from monitor.records.table import POSITION, Table, group

Map = Callable[[Callable[[Tracker, Table], None], list[Tracker], list[Table]], Iterable[None]]

THINNED = 0.9  # Going well below the limit makes the sorting rare.
_ticks = itertools.count()  # Numbers the batches of all engines, to tell which key was seen longest ago.


class Engine:
    """The keys of one ordered input: a topic partition, or files read one after another.

    The limits on keys hold for this engine and its `peers` together.
    """

    def __init__(
        self, config: Config, baseline: Batch | None = None, peers: Collection["Engine"] = ()
    ) -> None:
        self.config, self._peers = config, peers
        self.trackers: dict[str, Tracker] = {}
        self._young: dict[str, Tracker] = {}  # The trackers that have no detector yet.
        self._context = Context(config, None if baseline is None else PinnedBaseline(baseline, config))
        self._admit = self._make_room  # One bound method serves all trackers.
        _check_detection(config, self._context.baseline)

    def process(self, batch: Batch, map: Map = map) -> Outcome:
        """Apply the records. `map` may spread the keys over threads, which changes no event."""
        table, keys, bounds, order, rejections = group(batch, self.config)
        table.numbers[:, POSITION] += self._context.enter(batch)
        self._context.outcome.rejections += rejections
        self._context.outcome.keys += keys
        tick = next(_ticks)
        trackers = [self.trackers.get(key) or self._add(key, tick) for key in keys]
        for tracker in trackers:
            tracker.seen = tick
        if batch.message_times is not None and keys:
            _note_arrivals(trackers, batch.message_times[order], np.array(bounds))
        watched, their_rows = [], []
        for tracker, start, end in zip(trackers, bounds, bounds[1:], strict=False):
            if tracker.watch:
                watched.append(tracker)
                their_rows.append(table[start:end])
            else:
                tracker.feed(table[start:end])  # This may evict, so it stays out of the threads.
        list(map(Tracker.feed, watched, their_rows))
        if len(watched) < len(trackers):
            self._thin_young()
        return self.drain()

    def finish(self) -> Outcome:
        """At the end of the input, apply the few rows that may be held back."""
        for tracker in self.trackers.values():
            tracker.finish()
        return self.drain()

    def drain(self) -> Outcome:
        """What has happened since the last outcome. A peer may have evicted a key in the meantime."""
        context = self._context
        outcome, context.outcome = context.outcome, Outcome()
        context.found.sort(key=lambda found: (found[0], found[1].key))
        outcome.events, context.found = [event for _, event in context.found], []
        if outcome.evicted:
            outcome.keys = [key for key in outcome.keys if key in self.trackers]
            outcome.evicted = [key for key in outcome.evicted if key not in self.trackers]
        return outcome

    def snapshot(self, key: str) -> bytes:
        return snapshot.save(self.trackers[key])

    def restore(self, key: str, data: bytes) -> list[str]:
        """Take up a key where its snapshot left it, and say what the present config made us drop."""
        tracker = Tracker(key, self._context, self._admit, next(_ticks))
        notices = snapshot.load(tracker, data)
        self.trackers[key] = self._young[key] = tracker
        if tracker.watch:
            del self._young[key]
        return notices

    def _add(self, key: str, tick: int) -> Tracker:
        tracker = self.trackers[key] = self._young[key] = Tracker(key, self._context, self._admit, tick)
        return tracker

    def _evict(self, tracker: Tracker) -> None:
        del self.trackers[tracker.key]
        self._young.pop(tracker.key, None)
        self._context.outcome.evicted.append(tracker.key)

    def _engines(self) -> list["Engine"]:
        return [self, *(peer for peer in self._peers if peer is not self)]

    def _make_room(self, newcomer: Tracker) -> bool:
        """At the limit, a key is watched only in place of one that was silent all through its warm-up."""
        engines = self._engines()
        if sum(len(engine.trackers) - len(engine._young) for engine in engines) >= self.config.limits.keys:
            watched = ((t, engine) for engine in engines for t in engine.trackers.values() if t.watch)
            oldest, owner = min(watched, key=lambda pair: pair[0].seen)
            if oldest.seen >= newcomer.born:
                return False
            owner._evict(oldest)
            owner._context.notify(oldest.key, "forgotten, as it has gone silent and limits.keys is reached")
        del self._young[newcomer.key]
        return True

    def _thin_young(self) -> None:
        """Of the half of the young keys with the fewest records, forget those seen longest ago."""
        engines, limit = self._engines(), self.config.limits.new_keys
        weight = sum(t.held.weight for engine in engines for t in engine._young.values() if t.held)
        if weight <= limit:
            return
        owners = {tracker: engine for engine in engines for tracker in engine._young.values()}
        ranked, half = sorted(owners, key=attrgetter("observations", "seen")), len(owners) // 2
        for tracker in sorted(ranked[:half], key=attrgetter("seen")) + ranked[half:]:
            owners[tracker]._evict(tracker)
            weight -= tracker.held.weight if tracker.held else 0
            if weight <= THINNED * limit:
                break
        self._context.outcome.notices.append("limits.new_keys is reached: forgot some keys with few records")


def _note_arrivals(trackers: list[Tracker], times: Column, bounds: Column) -> None:
    previous = np.roll(times, 1)
    previous[bounds[:-1]] = [tracker.last_arrival for tracker in trackers]
    gaps = np.fmax.reduceat(times - previous, bounds[:-1]).tolist()
    for tracker, last, gap in zip(trackers, times[bounds[1:] - 1].tolist(), gaps, strict=True):
        tracker.last_arrival = last
        if gap > tracker.longest_gap:
            tracker.longest_gap = gap


def _check_detection(config: Config, baseline: PinnedBaseline | None) -> None:
    """Let the detector refuse a setting now, and not when the first key has warmed up."""
    place, every = "detection", observations_between_alarms(config.detection, None)
    try:
        new_detector(config.detection, every, None)
        if baseline:
            key = min(baseline.tables, key=lambda key: len(baseline.tables[key]))
            place = f"{baseline.origin}, key {key!r}" if len(baseline.tables) > 1 else baseline.origin
            new_detector(config.detection, every, baseline.rows(key, baseline.tables[key].names)[0])
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
