"""One key: its records are screened, held back until their fields are known, and then watched."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from monitor.batch import Column
from monitor.engine.context import Context
from monitor.engine.held import Held
from monitor.engine.lateness import Lateness
from monitor.engine.watch import Watch, mean_gap, observations_between_alarms
from monitor.events import Event
from monitor.records.fields import AnyField, Counter, Ignored, Number
from monitor.records.inference import infer
from monitor.records.schema import Schema, without
from monitor.records.selection import chosen_type
from monitor.records.table import POSITION, TIME, Table

if TYPE_CHECKING:
    from detectors import Status

WARM_UP = 200  # The detector needs as many before it watches, so holding them back delays nothing.
NEW_FIELD_ROWS = 16  # Held back when a field first appears: less than the usual delay of an alarm.
SPARE_CATEGORIES = 2
GAUGE_FALLS = 0.1  # A supposed counter that falls in this share of a window is a gauge.
BYTES_PER_CELL, BYTES_PER_ROW = 9, 42  # Of the window, as measured on snapshots.
NO_FIELDS = Schema()


class Tracker:
    __slots__ = (
        *("key", "context", "schema", "held", "watch", "lateness", "index", "position", "resuming"),
        *("changes", "last_event", "last_arrival", "longest_gap", "admit", "born", "seen"),
    )

    def __init__(self, key: str, context: Context, admit: Callable[["Tracker"], bool], tick: int) -> None:
        self.key, self.context, self.admit = key, context, admit
        self.schema = NO_FIELDS
        self.held: Held | None = Held(WARM_UP)
        self.watch: Watch | None = None
        self.lateness = Lateness()
        self.index = 0  # Of the next observation that is not held back.
        self.position = -1  # Of the last record applied.
        self.resuming = False  # Restored, and not yet past `position`.
        self.changes = 0
        self.last_event: Event | None = None
        self.last_arrival = math.nan  # The last message's time.
        self.longest_gap = 0.0  # Between messages, in seconds. It halves with each window.
        self.born = self.seen = tick

    @property
    def observations(self) -> int:
        return self.index + (self.held.count if self.held else 0)

    @property
    def watching(self) -> bool:
        return self.watch is not None and self.watch.fed >= WARM_UP

    @property
    def differs(self) -> bool:
        """Whether the stream differs from its pinned baseline at present."""
        return (
            self.watch is not None and self.watch.digest is not None and self.watch.detector.status().differs
        )

    def status(self) -> "Status | None":
        return self.watch.detector.status() if self.watch else None

    def describe(self) -> dict[str, str]:
        """The kind of each field. While the key is young, as far as its records show."""
        return self._likely_schema().kinds()

    @property
    def columns(self) -> int:
        return self._likely_schema().width

    def memory(self) -> int:
        """About how many bytes the key takes once it is watched."""
        return self.context.config.detection.window * (BYTES_PER_ROW + BYTES_PER_CELL * self.columns)

    def gap(self) -> float | None:
        """The mean number of seconds between records."""
        if self.watch:
            return self.watch.gap
        return mean_gap(self.held.table().numbers[:, TIME]) if self.held else None

    def false_alarm_every(self) -> float:
        """The setting as a number of this key's observations."""
        return observations_between_alarms(self.context.config.detection, self.gap())

    def feed(self, rows: Table) -> None:
        records = self.context.config.records
        if self.resuming:
            rows = rows[rows.numbers[:, POSITION] > self.position]
            self.resuming = not len(rows)
            if self.resuming:
                return
        self.position = int(rows.numbers[-1, POSITION])
        if records.time and (
            late := self.lateness.late_rows(rows.numbers[:, TIME].tolist(), records.max_lateness)
        ):
            for place in rows.numbers[late, POSITION]:
                self.context.reject(place, "late", "older than its key's latest by over records.max_lateness")
            rows = without(rows, late)
        count, start = len(rows.numbers), 0
        while start < count:
            room = self.held.wanted - self.held.count if self.held else self._room()
            part = rows if count <= room and not start else rows[start : start + room]
            start += self._hold(part, self.held) if self.held else self._pass_on(part)

    def finish(self) -> None:
        """At the end of the input, watch what was held back for a new field's sake."""
        while self.watch and self.held:
            self._settle(self.held)

    def _room(self) -> int:
        return self.watch.room() if self.watch else WARM_UP

    def _pass_on(self, rows: Table) -> int:
        """Watch the rows up to the first with a new field, and return how many were used."""
        plan, used = self.schema.plan(rows), len(rows.numbers)
        misfits = self.schema.misfits(rows) if plan.doubtful or plan.nested else {}
        if len(plan.unknown) and self._takes_new_fields():
            novel = rows.filled(plan.unknown).nonzero()[0].tolist()
            if novel := [row for row in novel if row not in misfits]:
                used, self.held = novel[0], Held(NEW_FIELD_ROWS)
                rows, misfits = rows[:used], {row: why for row, why in misfits.items() if row < used}
        self._watch(self._reject(rows, misfits) if misfits else rows)
        return used

    def _takes_new_fields(self) -> bool:
        is_pinned = self.watch is not None and self.watch.digest is not None
        return not is_pinned and len(self.schema.fields) < self.context.config.limits.fields

    def _hold(self, rows: Table, held: Held) -> int:
        screen = Schema(self.schema.fields + held.guessed) if held.guessed else self.schema
        held.add(self._reject(rows, screen.misfits(rows)) if screen.fields else rows)
        if held.count == held.wanted:
            self._settle(held)
        return len(rows)

    def _reject(self, rows: Table, misfits: dict[int, str]) -> Table:
        for row, why in sorted(misfits.items()):
            self.context.reject(rows.numbers[row, POSITION], "wrong_type", why)
        return without(rows, misfits) if misfits else rows

    def _settle(self, held: Held) -> None:
        """Infer the new fields and watch the held rows. If some are bad, first wait for good ones."""
        rows = held.table()
        fields = self._new_fields(rows)
        schema = Schema(self.schema.fields + fields)
        if misfits := schema.misfits(rows):
            self.held = Held(held.wanted, guessed=fields)
            self.held.add(self._reject(rows, misfits))
            return
        if not self.watch and schema.width and not self.admit(self):
            for place in rows.numbers[:, POSITION]:
                self.context.reject(place, "too_many_keys", "as many keys as limits.keys are being watched")
            self.held, self.born = Held(WARM_UP), self.seen
            return
        self._announce(fields, schema)
        if not schema.width:
            self.index, self.held = self.index + len(rows), Held(WARM_UP)
            return
        self.schema, self.held = schema, None
        if not self.watch:
            self.start_watch(mean_gap(rows.numbers[:, TIME]))
        start = 0
        while start < len(rows):
            self._watch(rows[start : (start := start + self._room())])

    def _new_fields(self, rows: Table) -> list[AnyField]:
        config, baseline = self.context.config, self.context.baseline
        known = {field.name for field in self.schema.fields}
        fields = infer(rows, known, config, SPARE_CATEGORIES)[: config.limits.fields - len(known)]
        if self.watch or not baseline or not baseline.covers(self.key):
            return fields
        # Training data often has columns, such as the label, that the stream never will.
        wanted = {field.name for field in fields} | set(config.records.fields)
        pinned = {
            field.name: field if field.name in wanted else Ignored(field.name, "only in the baseline")
            for field in baseline.fields(self.key)
        }
        extra = [Ignored(field.name, "not in the baseline") for field in fields if field.name not in pinned]
        return [*pinned.values(), *extra]

    def _likely_schema(self) -> Schema:
        is_young = self.held is not None and self.held.count and not self.watch
        return Schema(self._new_fields(self.held.table())) if self.held and is_young else self.schema

    def _announce(self, fields: list[AnyField], schema: Schema) -> None:
        config, baseline, notices = self.context.config, self.context.baseline, []
        if self.watch:
            notices += [f"new field {field.name} ({field}) at observation {self.index}" for field in fields]
        elif schema.width or not self.index:
            self.context.check_names(schema.kinds())
            if not schema.width:
                kinds = ", ".join(f"{name} ({kind})" for name, kind in schema.kinds().items())
                notices.append(f"nothing to watch in its first {WARM_UP} records: {kinds or 'no fields'}")
            elif baseline and not baseline.covers(self.key):
                notices.append("the baseline has no rows of this key, so it learns its own")
        if fields and len(schema.fields) == config.limits.fields:
            notices.append("it has as many fields as limits.fields, and further ones are not watched")
        for notice in notices:
            self.context.notify(self.key, notice)

    def pinned(self) -> tuple[Column, bytes] | None:
        baseline = self.context.baseline
        if not baseline or not baseline.covers(self.key):
            return None
        return baseline.rows(self.key, {field.name for field in self.schema.fields if field.width})

    def start_watch(self, gap: float | None) -> None:
        self.watch = Watch(self.context.config.detection, self.index, gap, self.pinned())

    def _watch(self, rows: Table) -> None:
        watch, count = self.watch, len(rows.numbers)
        if watch is None or not count:
            return
        for event in watch.feed(rows, self.schema, self.key, self.context):
            self.changes, self.last_event = self.changes + 1, event
        self.index += count
        if not watch.fed % len(watch.stamps):
            self.longest_gap /= 2
            self._review_counters(watch)

    def _review_counters(self, watch: Watch) -> None:
        """A gauge that rose all through the warm-up was taken for a counter, until it gives itself away."""
        gauges = set()
        for field in self.schema.fields:
            if isinstance(field, Counter):
                is_chosen = watch.digest or chosen_type(field.name, self.context.config.records)
                if field.falls > GAUGE_FALLS * len(watch.stamps) and not is_chosen:
                    gauges.add(field.name)
                    self.context.notify(self.key, f"{field.name} is no counter after all; warming up again")
                field.falls = 0
        if gauges:
            self.schema = Schema(
                Number(f.name, strict=True) if f.name in gauges else f for f in self.schema.fields
            )
            self.start_watch(watch.gap)
