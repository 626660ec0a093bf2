"""All that an engine holds of one key, and what the metrics and the page may ask of it."""

import copy

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.config import Config
from monitor.engine import aggregates, explain, impact
from monitor.engine.alarms import AlarmState
from monitor.engine.buckets import BucketState
from monitor.engine.context import Observations
from monitor.engine.context_log import LENT, SLACK, ContextLog
from monitor.engine.pace import Pace
from monitor.engine.tracker import Tracker
from monitor.events import Event
from monitor.records.schema import Schema
from monitor.records.selection import key_labels
from monitor.records.table import TIME


class Key:
    __slots__ = (
        *("config", "name", "series_labels", "tracker", "pace", "context", "alarm_state"),
        *("changes", "last_event", "sweep", "size", "is_live"),
    )

    def __init__(self, config: Config, tracker: Tracker, series_labels: dict[str, str] | None) -> None:
        self.config, self.name, self.tracker = config, tracker.key, tracker
        self.series_labels = series_labels or None  # Of a key that its format names.
        self.pace = Pace()
        self.context = ContextLog(tracker.context.config.records.context)
        self.alarm_state = AlarmState()
        self.changes = 0
        self.last_event: Event | None = None
        self.sweep = 0  # How many sweeps for silent keys there had been at its last record.
        self.size = 0  # In bytes.
        self.is_live = False  # Whether its last record was news, and no history.

    @property
    def monitor(self) -> str:
        return self.config.name

    @property
    def labels(self) -> dict[str, str]:
        return self.series_labels or key_labels(self.name, self.config.records)

    def describe(self, event: Event, buckets: BucketState | None) -> Event:
        """Add to what the tracker found: whose it is, its context, its impact and its summary."""
        assert isinstance(event.detected_index, int)
        (first, last), shifts = event.change_interval, event.fields
        told, earlier = self.context.around(
            event.change_index, first - SLACK, min(last + SLACK, event.detected_index)
        )
        if buckets:
            del told[LENT]
            earlier.pop(LENT, None)
            lent = msgspec.json.decode(self.context.at(event.detected_index)[LENT] or "{}")
            shifts = aggregates.field_shifts(shifts, buckets.kinds, lent)
        verdict, alarm = impact.judge(shifts, self.config.detection, event.reverts is not None)
        event = replace(
            event, monitor=self.monitor, labels=self.labels, fields=shifts, impact=verdict, alarm=alarm
        )
        event = replace(event, context=told, context_before=earlier)
        return replace(event, summary=explain.summary(event))

    def alarms(self, now: float) -> list[Event]:
        """The changes that hold the alarm up at this time of the wall clock."""
        state = self.alarm_state
        if events := state.up(now, self.config):
            return events
        return [state.open[-1].event] if state.open and self.is_live and self.tracker.differs else []

    def resume_alarm(self) -> None:
        """For a source without snapshots: the changes for the worse in its history were paged for before."""
        for alarm in self.alarm_state.open:
            if alarm.raised == -np.inf and alarm.event.impact == "worse" and alarm.event.detected_time:
                alarm.raised = alarm.event.detected_time.timestamp()

    def recent(self) -> Observations:
        """A copy of the window. For a young key, the rows that it holds, as far as their fields are known."""
        tracker = self.tracker
        if tracker.watch:
            return tracker.watch.recent(tracker.schema)
        schema = Schema(copy.deepcopy(tracker.likely_schema().fields))
        if not tracker.held or not tracker.held.count:
            return Observations(tracker.index, np.empty(0), np.empty((0, schema.width)), schema)
        table = tracker.held.table()
        rows = schema.encode(table, tracker.index, len(table))
        return Observations(tracker.index, table.numbers[:, TIME], rows, schema)
