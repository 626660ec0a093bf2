"""A key's fields together: which rows fit them, and the matrix that the detectors see."""

import bisect
import itertools
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.batch import Column
from monitor.records.fields import AnyField, Number
from monitor.records.inference import parent
from monitor.records.table import BLANK, FIRST_FIELD, Table


class Plan(NamedTuple):
    """How a table's columns meet a schema. Keys with the same fields share one for the batch."""

    places: list[int]  # Each field's column in the table.
    sources: Column  # The same, for each encoded column.
    encoded: list[int]  # The fields that are not just copied.
    doubtful: list[int]  # The fields that may have values of the wrong type.
    nested: list[tuple[int, Column]]  # The fields that some rows hold an object for, with its names.
    unknown: Column  # The names that the schema lacks.


class Schema:
    __slots__ = ("_signature", "fields", "starts", "width")

    def __init__(self, fields: Iterable[AnyField] = ()) -> None:
        self.fields = list(fields)
        *self.starts, self.width = itertools.accumulate((field.width for field in self.fields), initial=0)
        self._signature = sys.intern(repr([(type(f).__name__, f.name, f.width) for f in self.fields]))

    def kinds(self) -> dict[str, str]:
        return {field.name: str(field) for field in self.fields}

    def locate(self, column: int) -> tuple[AnyField, int]:
        """The field that an encoded column belongs to, and which of its columns it is."""
        at = bisect.bisect_right(self.starts, column) - 1
        return self.fields[at], column - self.starts[at]

    def plan(self, table: Table) -> Plan:
        plan: Plan | None = table.plans.get(self._signature)
        if plan is None:
            plan = table.plans[self._signature] = self._plan(table)
        return plan

    def _plan(self, table: Table) -> Plan:
        unknown = {name: place for place, name in enumerate(table.names)}
        places = [FIRST_FIELD + unknown.pop(field.name, BLANK - FIRST_FIELD) for field in self.fields]
        watched = {field.name: at for at, field in enumerate(self.fields) if field.width}
        nested: dict[int, list[int]] = {}
        for name, place in unknown.items():
            if parent(name) in watched:
                nested.setdefault(watched[parent(name)], []).append(place)
        no_rows = table[:0]
        return Plan(
            places,
            np.repeat(np.array(places, int), [field.width for field in self.fields]),
            [at for at in watched.values() if not isinstance(self.fields[at], Number)],
            [at for at in watched.values() if self._misfits(no_rows, at, places[at]) is not None],
            [(at, np.array(inner)) for at, inner in nested.items()],
            np.array(list(unknown.values()), int),
        )

    def _misfits(self, table: Table, at: int, place: int) -> Column | None:
        field = self.fields[at]
        return field.misfits(table.numbers[:, place], table.others.get(field.name))

    def misfits(self, table: Table) -> dict[int, str]:
        """The rows that have a value of the wrong type, with what is wrong."""
        plan = self.plan(table)
        wrong = [(at, self._misfits(table, at, plan.places[at])) for at in plan.doubtful]
        for at, inner in plan.nested:
            absent = ~table.filled(np.array([plan.places[at] - FIRST_FIELD]))[:, 0]
            wrong.append((at, absent & table.filled(inner).any(axis=1)))
        return {
            row: f"{self.fields[at].name!r} is watched as: {self.fields[at]}; records.types can change that"
            for at, rows in sorted(wrong, key=lambda item: item[0])
            if rows is not None
            for row in rows.nonzero()[0].tolist()
        }

    def encode(self, table: Table, index: int, window: int) -> Column:
        """At most `window` rows, the first of which is the key's observation `index`."""
        plan = self.plan(table)
        rows = table.numbers.take(plan.sources, axis=1)
        for at in plan.encoded:
            field, start = self.fields[at], self.starts[at]
            values = table.numbers[:, plan.places[at]], table.others.get(field.name)
            rows[:, start : start + field.width] = field.encode(*values, index, window)
        return rows


def without(table: Table, rows: Iterable[int]) -> Table:
    return table[np.delete(np.arange(len(table)), list(rows))]
