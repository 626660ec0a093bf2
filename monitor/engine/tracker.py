"""One key: its records are screened, held back until their fields are known, and then watched."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from monitor.batch import Column
from monitor.engine.context import Context
from monitor.engine.held import Held
from monitor.engine.lateness import Lateness
from monitor.engine.watch import Watch, expected_memory, mean_gap, observations_between_alarms
from monitor.events import Line
from monitor.records import revision
from monitor.records.fields import Falls
from monitor.records.growth import MOST_RARE, extend, is_rare
from monitor.records.schema import Schema, Unread, without
from monitor.records.table import POSITION, TIME, Table

if TYPE_CHECKING:
    from detectors import Status

WARM_UP = 200  # The detector needs as many before it watches, so holding them back delays nothing.
NEW_FIELD_ROWS = 16  # Held back when a field first appears: less than the usual delay of an alarm.
SPARE_CATEGORIES = 2
NO_FIELDS = Schema()


class Tracker:
    __slots__ = (
        *("key", "context", "schema", "held", "watch", "lateness", "index", "position", "resuming"),
        *("admit", "born", "seen"),
    )

    def __init__(
        self, key: str, context: Context, admit: Callable[["Tracker", int], bool], tick: int
    ) -> None:
        self.key, self.context, self.admit = key, context, admit
        self.schema = NO_FIELDS
        self.held: Held | None = self.first_hold()
        self.watch: Watch | None = None
        self.lateness = Lateness()
        self.index = 0  # Of the next observation that is not held back.
        self.position = -1  # Of the last record applied.
        self.resuming = False  # Restored, and not yet past `position`.
        self.born = self.seen = tick

    @property
    def observations(self) -> int:
        return self.index + (self.held.count if self.held else 0)

    @property
    def watching(self) -> bool:
        return self.watch is not None and (self.watch.fed >= WARM_UP or self.watch.digest is not None)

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
        return self.likely_schema().kinds()

    @property
    def columns(self) -> int:
        return self.likely_schema().width

    def memory(self, schema: Schema | None = None) -> int:
        """About how many bytes the key takes once it is watched."""
        width = (schema or self.likely_schema()).width
        return expected_memory(self.context.config.detection, width, self.gap() is not None)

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
        if late := self.lateness.late_rows(rows.numbers[:, TIME], records.max_lateness, bool(records.time)):
            for place in rows.numbers[late, POSITION]:
                self.context.reject(
                    place, "late", "older than its key's latest by over records.max_lateness", self.key
                )
            rows = without(rows, late)
        count, start = len(rows.numbers), 0
        while start < count:
            room = self.held.wanted - self.held.count if self.held else self._room()
            part = rows if count <= room and not start else rows[start : start + room]
            start += self._hold(part, self.held) if self.held else self._pass_on(part)

    def finish(self) -> None:
        """At the end of the input, watch what was held back, unless it is too little to learn from."""
        while self.held and self.held.count and (self.watch or self._is_pinned()):
            self._settle(self.held)

    def first_hold(self) -> Held:
        """A pinned key has nothing to learn but which of the baseline's fields it has."""
        return Held(NEW_FIELD_ROWS if self._is_pinned() else WARM_UP)

    def pinned(self) -> tuple[Column, bytes] | None:
        baseline, fields = self.context.baseline, self.schema.fields
        if not baseline or not self._is_pinned():
            return None
        names = {field.name for field in fields if field.width}
        return baseline.rows(self.key, names, falls=any(isinstance(field, Falls) for field in fields))

    def start_watch(self, gap: float | None) -> None:
        self.watch = Watch(self.context.config.detection, self.index, gap, self.pinned())

    def _is_pinned(self) -> bool:
        return self.context.baseline is not None and self.context.baseline.covers(self.key)

    def _room(self) -> int:
        return self.watch.room() if self.watch else WARM_UP

    def _pass_on(self, rows: Table) -> int:
        """Watch the rows up to the first with a new field, and return how many were used."""
        rows = self.schema.folded(rows)
        unknown = self.schema.plan(rows).unknown
        if len(unknown) and len(self.schema.fields) < self.context.config.limits.fields:
            novel = rows.filled(unknown).nonzero()[0]
            if len(novel) and not novel[0]:
                self.held = Held(NEW_FIELD_ROWS)
                return 0
            rows = rows[: novel[0]] if len(novel) else rows
        return self._watch(rows)

    def _hold(self, rows: Table, held: Held) -> int:
        held.add(rows)
        if held.count >= held.wanted:
            self._settle(held)
        return len(rows)

    def _settle(self, held: Held) -> None:
        """Infer the new fields, and watch the held rows."""
        rows = held.table()
        schema = self._grown(rows)
        if not self.watch and schema.width and not self.admit(self, self.memory(schema)):
            for place in rows.numbers[:, POSITION]:
                self.context.reject(
                    place, "too_many_keys", "limits.keys or limits.memory is reached", self.key
                )
            self.held, self.born = self.first_hold(), self.seen
            return
        self._announce(schema, rows)
        if not schema.width:
            self.index, self.held = self.index + len(rows), self.first_hold()
            return
        old, self.schema, self.held = self.schema, schema, None
        if not self.watch or (self._is_pinned() and schema.width != old.width):
            self.start_watch(mean_gap(rows.numbers[:, TIME]))
        elif len(schema.maps) > len(old.maps):  # The pools' values are no news.
            new = range(len(old.fields), len(schema.fields))
            self._revise(
                revision.Revision(schema.fields, [at for at in new if "*" in schema.fields[at].name])
            )
        start = 0
        while start < len(rows):
            start += self._watch(self.schema.folded(rows[start : start + self._room()]))

    def _grown(self, rows: Table) -> Schema:
        """The schema with the fields that these rows add."""
        if self.context.baseline and self._is_pinned():
            return self.context.baseline.schema(self.key, rows, self.schema)
        index = self.index if self.watch else 0
        return Schema(
            self.schema.fields + extend(self.schema, rows, index, self.context.config, SPARE_CATEGORIES)
        )

    def likely_schema(self) -> Schema:
        if self.watch or not self.held or not self.held.count:
            return self.schema
        return self._grown(self.held.table())

    def _announce(self, schema: Schema, rows: Table) -> None:
        config, notices, old = self.context.config, [], self.schema.kinds()
        if self.watch:
            notices += [
                f"new field {name} ({kind}) at observation {self.index}"
                for name, kind in schema.kinds().items()
                if old.get(name) != kind
            ]
            notices += [
                f"the names in {name} keep changing, so their values are pooled"
                for name in schema.maps[len(self.schema.maps) :]
            ]
        elif schema.width or not self.index:
            self.context.check_names([*schema.current(), *rows.names])
            if not schema.width:
                kinds = ", ".join(f"{name} ({kind})" for name, kind in schema.kinds().items())
                notices.append(f"nothing to watch in its first {len(rows)} records: {kinds or 'no fields'}")
            elif self.context.baseline and not self._is_pinned():
                notices.append("the baseline has no rows of this key, so it learns its own")
        if len(self.schema.fields) < len(schema.fields) == config.limits.fields:
            notices.append("it has as many fields as limits.fields, and further ones are not watched")
        if sum(map(is_rare, self.schema.fields)) < sum(map(is_rare, schema.fields)) == MOST_RARE:
            notices.append(
                f"it has {MOST_RARE} rare fields, and further ones are watched only once they are common"
            )
        for notice in notices:
            self.context.notify(self.key, notice)

    def _watch(self, rows: Table) -> int:
        """Watch folded rows up to the first that changes the schema, and return how many were used."""
        schema, watch, config, count = self.schema, self.watch, self.context.config, len(rows.numbers)
        assert watch
        plan, is_pinned = schema.plan(rows), watch.digest is not None  # A baseline's kinds hold for good.
        if plan.doubtful or plan.entries or schema.in_run:
            unread = list(schema.unread(rows))
            if not is_pinned and not (count := revision.screen(schema, rows, unread)):
                self._revise(revision.without_departed(schema, rows[:1]))
                return 0
            self._complain(unread, rows := rows[:count])
        watch.feed(rows, schema, self.key, self.context)
        self.index += count
        if schema.in_run:
            self._revise(revision.retyped(schema, config, SPARE_CATEGORIES))
        if not watch.fed % len(watch.stamps) and not is_pinned:
            self._revise(revision.with_gauges(self.schema, len(watch.stamps), config))
        return count

    def _complain(self, unread: list[Unread], rows: Table) -> None:
        """Point out each field's first unreadable value. How many follow is the detector's business."""
        for each in unread:
            first = None if each.fields[-1].has_complained else next(revision.complaints(each), None)
            if first and first[0] < len(rows):
                each.fields[-1].has_complained = True
                at = self.context.locate(rows.numbers[first[0], POSITION])
                place = f"{at.file}, line {at.line}" if isinstance(at, Line) else f"offset {at.offset}"
                self.context.notify(self.key, f"{place}: {first[1]}")

    def _revise(self, change: revision.Revision | None) -> None:
        if change and self.watch:
            self.schema = Schema(change.fields)
            if columns := self.schema.columns(change.renewed):
                self.watch.detector.restart(columns, self.schema.width)
            for notice in change.notices:
                self.context.notify(self.key, f"{notice}, from observation {self.index}")
