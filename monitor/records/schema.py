"""A key's fields together, and the matrix that the detectors see."""

import bisect
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.batch import Column
from monitor.records.fields import (
    ONLY_IN_BASELINE,
    AnyField,
    Falls,
    Ignored,
    Map,
    Number,
    Retired,
    filled,
)
from monitor.records.maps import Folding, branch_of
from monitor.records.table import BLANK, FIRST_FIELD, Table


class Plan(NamedTuple):
    """How a table's columns meet a schema. Keys with the same fields share one for the batch."""

    places: list[int]  # Each field's column in the table.
    sources: Column  # The same, for each encoded column.
    encoded: list[int]  # The fields that are not just copied.
    forms: list[list[int]]  # The fields of each name.
    doubtful: list[list[int]]  # Those of them that may meet a value which none of them reads.
    entries: list[int]  # The fields that are a map's entries, and are kept while every record has them.
    unknown: Column  # The names that the schema lacks.


class Unread(NamedTuple):
    """Which values of a name none of its fields reads, and which one does."""

    fields: list[AnyField]
    numbers: Column
    others: Column | None
    odd: Column
    read: Column


class Schema:
    __slots__ = ("_signature", "fields", "in_run", "maps", "starts", "width")

    def __init__(self, fields: Iterable[AnyField] = ()) -> None:
        self.fields = list(fields)
        self.maps = tuple(field.name for field in self.fields if isinstance(field, Map))
        self.in_run = any(field.unread for field in self.fields)
        *self.starts, self.width = itertools.accumulate((field.width for field in self.fields), initial=0)
        self._signature = sys.intern(
            repr([(type(f).__name__, f.name, f.width, _kind(f)) for f in self.fields])
        )

    def current(self) -> dict[str, AnyField]:
        """The field that each name is at present."""
        return {field.name: field for field in self.fields if not isinstance(field, Map | Retired)}

    def kinds(self) -> dict[str, str]:
        """The same, in words."""
        return {name: str(field) for name, field in self.current().items()}

    def locate(self, column: int) -> tuple[AnyField, int]:
        """The field that an encoded column belongs to, and which of its columns it is."""
        at = bisect.bisect_right(self.starts, column) - 1
        return self.fields[at], column - self.starts[at]

    def columns(self, fields: Iterable[int]) -> list[int]:
        return [self.starts[at] + inner for at in fields for inner in range(self.fields[at].width)]

    def folded(self, table: Table) -> Table:
        """The table with its maps' entries pooled. A table that is folded already is left as it is."""
        if not self.maps or "folded" in table.plans:
            return table
        if (folding := table.plans.get(key := f"folding {self._signature}")) is None:
            folding = table.plans[key] = Folding.of(table.names, self.maps, self.current())
            folding.plans["folded"] = True
        return folding.apply(table)

    def plan(self, table: Table) -> Plan:
        plan: Plan | None = table.plans.get(self._signature)
        if plan is None:
            plan = table.plans[self._signature] = self._plan(table)
        return plan

    def _plan(self, table: Table) -> Plan:
        columns = {name: place for place, name in enumerate(table.names, FIRST_FIELD)}
        places = [columns.get(field.name, BLANK) for field in self.fields]
        forms, encoded, entries = defaultdict(list), [], []
        for at, field in enumerate(self.fields):
            if isinstance(field, Map | Retired) or not (field.width or field.is_picky(True)):
                continue
            if not isinstance(field, Number | Ignored) or field.name in table.others or field.name in forms:
                encoded.append(at)
            if not isinstance(field, Falls):
                forms[field.name].append(at)
            if self.maps and (branch := branch_of(field.name, self.maps)) and branch.is_instance:
                entries.append(at)
        doubtful = [
            own
            for name, own in forms.items()
            if all(self.fields[at].is_picky(name in table.others) for at in own)
        ]
        known = {f.name for f in self.fields if not isinstance(f, Map) and not is_awaited(f)}
        unknown = np.array([place for place, name in enumerate(table.names) if name not in known], int)
        sources = np.repeat(np.array(places, int), [field.width for field in self.fields])
        return Plan(places, sources, encoded, list(forms.values()), doubtful, entries, unknown)

    def unread(self, table: Table) -> Iterator[Unread]:
        """For each name that may have values of another type. The table must be folded."""
        plan = self.plan(table)
        for own in plan.forms if self.in_run else plan.doubtful:
            fields = [self.fields[at] for at in own]
            yield unread_by(fields, table.numbers[:, plan.places[own[0]]], table.others.get(fields[0].name))

    def encode(self, table: Table, index: int, window: int) -> Column:
        """At most `window` rows, the first of which is the key's observation `index`."""
        plan = self.plan(table := self.folded(table))
        rows = table.numbers.take(plan.sources, axis=1)
        for at in plan.encoded:
            field, start = self.fields[at], self.starts[at]
            numbers, others = table.numbers[:, plan.places[at]], table.others.get(field.name)
            if field.succeeds:  # A value goes to the first field of its name that reads it.
                earlier = [f for f in self.fields if f.name == field.name and f.succeeds < field.succeeds]
                taken = unread_by(earlier, numbers, others).read
                numbers = np.where(taken, np.nan, numbers)
                others = None if others is None else np.where(taken, np.array(None), others)
            rows[:, start : start + field.width] = field.encode(numbers, others, index, window)
        return rows


def unread_by(fields: Sequence[AnyField], numbers: Column, others: Column | None) -> Unread:
    read = fields[0].reads(numbers, others)
    for field in fields[1:]:
        read = read | field.reads(numbers, others)
    odd = ~read if read.all() else filled(numbers, others) & ~read
    return Unread(list(fields), numbers, others, odd, read)


def is_awaited(field: AnyField) -> bool:
    """Whether it is a baseline's field that the stream has not had so far."""
    return isinstance(field, Ignored) and field.reason == ONLY_IN_BASELINE


def _kind(field: AnyField) -> str:
    return "" if isinstance(field, Map | Retired) else str(field)


def without(table: Table, rows: Iterable[int]) -> Table:
    return table[np.delete(np.arange(len(table)), list(rows))]
