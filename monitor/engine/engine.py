"""One monitor on one ordered input: its records are shaped, routed to their keys, and their changes told."""

import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.engine import aggregates, snapshot
from monitor.engine.buckets import row_sizes
from monitor.engine.context import Context, Observations, Outcome
from monitor.engine.context_log import context_values
from monitor.engine.key import Key
from monitor.engine.pace import note_arrivals
from monitor.engine.roster import Roster
from monitor.engine.shaping import Shaper, pin
from monitor.engine.tracker import WARM_UP, Tracker
from monitor.engine.watch import check_detection
from monitor.events import printable
from monitor.records.selection import key_labels, record_labels
from monitor.records.table import POSITION, TIME, Grouped, Table, group

Map = Callable[[Callable[[Tracker, Table], None], list[Tracker], list[Table]], Iterable[None]]

SHARED = ""  # In place of a key, which is never empty: the state that all of a monitor's keys share.
_ticks = itertools.count()  # Numbers the batches of all engines, to tell which key was seen longest ago.


class Engine:
    """The limits on keys and memory hold for this engine and its `peers` together."""

    def __init__(self, config: Config, baseline: Batch | None = None, peers: Iterable["Engine"] = ()) -> None:
        self.config, self.monitor = config, config.name
        self.shaper = Shaper(config)
        pinned = None if baseline is None else pin(baseline, config)
        self._context = Context(self.shaper.observed, pinned, bool(config.records.bucket))
        self._roster: Roster = Roster(self._context, lambda: (peer._roster for peer in peers))
        self._admit = self._roster.admit  # One bound method serves all trackers.
        self.keys, self.trackers = self._roster.keys, self._roster.trackers
        check_detection(config.detection, pinned)

    @property
    def tap(self) -> Callable[[str, Observations], None] | None:
        """Called with each key's observations, once they have been tested."""
        return self._context.tap

    @tap.setter
    def tap(self, tap: Callable[[str, Observations], None] | None) -> None:
        self._context.tap = tap

    @property
    def watched(self) -> int:
        return self._roster.watched

    def labels(self, key: str) -> dict[str, str]:
        return self.keys[key].labels if key in self.keys else key_labels(key, self.config.records)

    def process(self, batch: Batch, now: float | None = None, map: Map = map) -> Outcome:
        """Apply the records. `map` may spread the keys over threads, which changes no event.

        `now` is the wall clock's time. It has a say in alarms alone, and without it none is raised.
        """
        for observations in self.shaper.feed(batch):
            self._observe(observations, now, map)
        self._context.outcome.notices += self.shaper.complaints(at_end=False)
        return self.drain()

    def finish(self, now: float | None = None) -> Outcome:
        """At the end of the input, apply the few rows that may be held back."""
        for observations in self.shaper.finish():
            self._observe(observations, now, map)
        for tracker in list(self.trackers.values()):
            tracker.finish()
        self._tell(now, {})
        self._context.outcome.notices += self.shaper.complaints(at_end=True)
        return self.drain()

    def drain(self) -> Outcome:
        """What has happened since the last outcome. A peer may have evicted a key in the meantime."""
        outcome, self._context.outcome = self._context.outcome, Outcome(monitor=self.monitor)
        outcome.records.update(self.shaper.bucketed)
        self.shaper.bucketed.clear()
        outcome.rejections += self.shaper.rejections
        self.shaper.rejections.clear()
        outcome.keys = [key for key in dict.fromkeys(outcome.keys) if key in self.keys]
        outcome.alarms = [key for key in dict.fromkeys(outcome.alarms) if key in self.keys]
        outcome.evicted = [key for key in dict.fromkeys(outcome.evicted) if key not in self.keys]
        return outcome

    def snapshot(self, key: str) -> bytes:
        """Empty for a key that is gone."""
        if key == SHARED:
            return snapshot.save_shared(self.shaper.state, self.config)
        return snapshot.save(self.keys[key]) if key in self.keys else b""

    def restore(self, key: str, data: bytes, same_offsets: bool = True) -> list[str]:
        """Take up a key where its snapshot left it, and say what the present config made us drop."""
        if key == SHARED:
            state = snapshot.load_shared(data, self.config)
            state.position = state.position if same_offsets else -1
            self.shaper = Shaper(self.config, state)
            return []
        fresh = self._new_key(key, None, next(_ticks))
        notices = snapshot.load(fresh, data)
        fresh.tracker.position = fresh.tracker.position if same_offsets else -1
        self._roster.add(fresh, len(data))
        return [printable(f"{key}: {notice}") for notice in notices]

    def positions(self) -> list[int]:
        """Of the last record that each key has applied, and that the monitor has."""
        shared = self.shaper.state.position
        return [*(tracker.position for tracker in self.trackers.values()), *[shared] * (shared >= 0)]

    def rewind(self, position: int) -> None:
        """Take all records after `position` for new ones."""
        self.shaper.state.position = min(self.shaper.state.position, position)
        for tracker in self.trackers.values():
            tracker.position = min(tracker.position, position)

    def _new_key(self, name: str, labels: dict[str, str] | None, tick: int) -> Key:
        key = Key(self.config, Tracker(name, self._context, self._admit, tick), labels)
        key.sweep = self.shaper.state.sweeper.count
        return key

    def _observe(self, batch: Batch, now: float | None, map: Map) -> None:
        """Silent keys are forgotten between two records, wherever the batch begins and ends."""
        config, sweeper = self._context.config, self.shaper.state.sweeper
        grouped = group(batch, config)
        times = np.full(len(batch), np.nan)
        times[grouped.order] = grouped.table.numbers[:, TIME]
        sweeps = sweeper.due(times, config.records.forget_after)
        for number, (start, end) in enumerate(itertools.pairwise([0, *sweeps, len(batch)])):
            if number:
                sweeper.count += 1
                self._roster.sweep(sweeper.count, int(batch.positions[start]))
            if start < end:
                self._route(batch.take(slice(start, end)), grouped.between(batch, start, end), now, map)

    def _route(self, batch: Batch, grouped: Grouped, now: float | None, map: Map) -> None:
        table, names, bounds, order, rejections = grouped
        context, tick = self._context, next(_ticks)
        table.numbers[:, POSITION] += context.enter(batch)
        context.outcome.rejections += rejections.values()
        context.outcome.records.update(each.key for each in rejections.values() if each.key)
        context.outcome.keys += names
        keys, spans = [], []
        for name, start, end in zip(names, bounds, bounds[1:], strict=False):
            if not (key := self.keys.get(name)):
                labels = (
                    None if self.config.records.keys else record_labels(batch, context.config, order[start])
                )
                self._roster.add(key := self._new_key(name, labels, tick))
            if key.tracker.resuming:  # Its snapshot holds the first of these rows already.
                start += int((table.numbers[start:end, POSITION] <= key.tracker.position).sum())
            if start < end:
                keys.append(key)
                spans.append(slice(start, end))
        arrivals = (
            np.full(len(table), now or math.nan)
            if batch.message_times is None
            else batch.message_times[order]
        )
        self._note_records(keys, spans, batch, order, tick)
        before = [key.tracker.observations for key in keys]
        refusals = len(context.outcome.rejections)
        self._feed(keys, spans, table, map)
        if context.config.records.context:
            self._note_contexts(keys, spans, before, batch, order, refusals)
        if now is not None:
            self._note_arrivals(keys, spans, table.numbers[:, TIME], arrivals, now)
        if context.found:
            self._tell(
                now,
                dict(
                    zip(
                        table.numbers[:, POSITION].tolist(),
                        zip(order.tolist(), arrivals.tolist(), strict=True),
                        strict=True,
                    )
                ),
            )
        for key in keys if context.config.records.context else ():
            key.context.trim(key.tracker.observations - self.config.detection.window - 2 * WARM_UP)
        self._roster.enforce()

    def _note_records(
        self, keys: list[Key], spans: list[slice], batch: Batch, order: Column, tick: int
    ) -> None:
        """That the keys are alive, which an empty bucket does not show."""
        counts = batch.columns[aggregates.COUNT][order] if self._context.is_bucketed else None
        alive, rows, records = [], [], self._context.outcome.records
        for key, span in zip(keys, spans, strict=True):
            own = order[span] if counts is None else order[span][counts[span] > 0]
            if len(own):
                if counts is None:
                    records[key.name] += len(own)
                key.tracker.seen, key.sweep = tick, self.shaper.state.sweeper.count
                alive.append(key.pace)
                rows.append(own)
        if batch.message_times is not None and rows:
            bounds = np.cumsum([0, *(len(own) for own in rows)])
            note_arrivals(
                alive, batch.message_times[np.concatenate(rows)], bounds, self.config.metrics.stale_after
            )

    def _feed(self, keys: list[Key], spans: list[slice], table: Table, map: Map) -> None:
        watched, their_rows, young = [], [], []
        for key, span in zip(keys, spans, strict=True):
            if key.tracker.watch:
                watched.append(key)
                their_rows.append(table[span])
            else:
                young.append((key, span))
        if young:  # They may evict, so they stay out of the threads.
            rows = [np.arange(span.start, span.stop) for _, span in young]
            sizes = np.add.reduceat(
                row_sizes(table[np.concatenate(rows)]), np.cumsum([0, *(len(own) for own in rows[:-1])])
            )
            for (key, span), size in zip(young, sizes.tolist(), strict=True):
                key.tracker.feed(table[span])
                self._roster.measure(key, size)
        list(map(Tracker.feed, [key.tracker for key in watched], their_rows))
        for key in watched:
            self._roster.measure(key)

    def _note_contexts(
        self,
        keys: list[Key],
        spans: list[slice],
        before: list[int],
        batch: Batch,
        order: Column,
        refusals: int,
    ) -> None:
        values = context_values(batch, self._context.config.records.context)
        refused = [rejection.position for rejection in self._context.outcome.rejections[refusals:]]
        kept = ~np.isin(batch.positions[order], refused)
        for key, span, first in zip(keys, spans, before, strict=True):
            rows = order[span]
            rows = rows if key.tracker.observations - first == len(rows) else rows[kept[span]]
            key.context.add(key.tracker.observations - len(rows), [values[row] for row in rows.tolist()])

    def _note_arrivals(
        self, keys: list[Key], spans: list[slice], times: Column, arrivals: Column, now: float
    ) -> None:
        for key, span in zip(keys, spans, strict=True):
            state, last = key.alarm_state, span.stop - 1
            state.note_arrival(float(times[span.start]), float(arrivals[span.start]), float(now), self.config)
            if self._context.baseline:
                key.is_live = state.is_recent(float(times[last]), float(arrivals[last]), now, self.config)

    def _tell(self, now: float | None, rows: dict[float, tuple[int, float]]) -> None:
        """Finish the events that the trackers have found, and move the alarms.

        `rows` has, for each place in the batch, its row and when it arrived. Other rows were held back.
        """
        context = self._context
        found, context.found = context.found, []
        told = [(*rows.get(place, (-1, math.nan)), event) for place, event in found]
        for _, arrival, event in sorted(told, key=lambda item: (item[0], item[2].key)):
            key = self.keys.get(event.key) or next(k for k in context.outcome.dropped if k.name == event.key)
            if context.is_bucketed and aggregates.is_echo(event, key.last_event):
                continue
            event = key.describe(event, self.shaper.state.bucket_state)
            key.changes, key.last_event = key.changes + 1, event
            context.outcome.events.append(event)
            time = event.detected_time.timestamp() if event.detected_time else math.nan
            is_news = now is not None and key.alarm_state.is_recent(time, arrival, now, self.config)
            if key.alarm_state.note(event, now if now is not None and is_news else -math.inf, self.config):
                context.outcome.alarms.append(key.name)
