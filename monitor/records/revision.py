"""How a key's fields follow its records: a field changes type, an entry leaves a map, a counter is none.

Columns never move, so that the detector keeps what it knows of the others.
"""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.batch import Column, objects
from monitor.config import Config
from monitor.records.fields import AnyField, Counter, Falls, Number, Retired, Scalar, Vector, filled
from monitor.records.inference import RUN, next_form, run_lengths, with_spares
from monitor.records.schema import Schema, Unread
from monitor.records.selection import chosen_type
from monitor.records.table import Table
from monitor.records.values import NO_VALUE, TRUTH, split

GAUGE_FALLS = 0.1  # A supposed counter that falls in this share of a window is a gauge.


class Revision(NamedTuple):
    fields: list[AnyField]
    renewed: Sequence[int]  # The fields whose break with their past is no change of the stream's.
    notices: Sequence[str] = ()


def screen(schema: Schema, rows: Table, unread: Sequence[Unread]) -> int:
    """How many of the rows come before the schema has to be revised. Their unread values are noted."""
    count = len(rows)
    for at in schema.plan(rows).entries:
        if not (has := filled(*rows.cells(schema.fields[at].name))).all():
            count = min(count, int(has.argmin()))
    unread = [each for each in unread if each.fields[0].unread or each.odd.any()]
    for each in unread:
        due = np.flatnonzero(run_lengths(each, len(each.fields[0].unread)) >= RUN)
        count = min(count, int(due[0]) + 1) if len(due) else count
    for fields, numbers, others, odd, read in unread:
        start = int(np.flatnonzero(read[:count]).max(initial=-1)) + 1
        run = [_kept(numbers, others, row) for row in (start + odd[start:count].nonzero()[0]).tolist()]
        fields[0].unread = run if start else fields[0].unread + run
    schema.in_run = any(each.fields[0].unread for each in unread)
    return count


def without_departed(schema: Schema, row: Table) -> Revision:
    """A map's entry is watched by itself until a record lacks it."""
    entries = (schema.fields[at].name for at in schema.plan(row).entries)
    gone = {name for name in entries if not filled(*row.cells(name))[0]}
    fields = [Retired(field.name, field.width) if field.name in gone else field for field in schema.fields]
    return Revision(fields, _places(schema, gone))


def retyped(schema: Schema, config: Config, spares: int) -> Revision | None:
    """A field's going missing was the change, so its new form joins without another."""
    due = [field for field in schema.fields if len(field.unread) >= RUN]
    new: list[AnyField] = []
    for first in due:
        run, first.unread = first.unread, []
        values = objects([np.zeros(value) if type(value) is int else value for value in run])
        forms = [field for field in schema.fields if field.name == first.name]
        new += next_form(forms, *split(values, config.records.decimal), np.full(len(run), np.nan), config)
    notices = [f"{field.name} is now watched as: {field}" for field in new if not isinstance(field, Falls)]
    fields = schema.fields + with_spares(new, spares)
    watched = {
        field.name for field in schema.fields if field.width
    }  # Of the others, the new form is the news.
    renewed = [at for at in range(len(schema.fields), len(fields)) if fields[at].name in watched]
    return Revision(fields, renewed, notices) if due else None


def with_gauges(schema: Schema, window: int, config: Config) -> Revision | None:
    """A gauge that rose all through the warm-up was taken for a counter, until it gives itself away."""
    fields, gauges = list(schema.fields), []
    for at, field in enumerate(schema.fields):
        if isinstance(field, Falls):
            if field.name in gauges:
                fields[at] = Retired(field.name, field.width)
        elif isinstance(field, Counter):
            if field.falls > GAUGE_FALLS * window and not chosen_type(field.name, config.records):
                fields[at] = Number(field.name, True, field.unit, succeeds=field.succeeds)
                gauges.append(field.name)
            field.falls = 0
    notices = [f"{name} is no counter after all, and is now watched as a number" for name in gauges]
    return Revision(fields, _places(schema, gauges), notices) if gauges else None


def complaints(unread: Unread) -> Iterator[tuple[int, str]]:
    """The rows whose value is lost, with what is wrong."""
    field = unread.fields[-1]
    for row in unread.odd.nonzero()[0].tolist() if isinstance(field, Scalar | Vector) else ():
        value = _kept(unread.numbers, unread.others, row)
        if not (type(value) is str and value.lower() in NO_VALUE):
            shown = f"a list of {value}" if type(value) is int else repr(value)
            yield row, f"{field.name!r} is watched as: {field}, so {shown} counts as missing"


def _places(schema: Schema, names: Container[str]) -> list[int]:
    return [at for at, field in enumerate(schema.fields) if field.name in names]


def _kept(numbers: Column, others: Column | None, row: int) -> str | float | int:
    number, other = float(numbers[row]), None if others is None else others[row]
    if other is None or type(other) is not str:
        return number if other is None else len(other)
    return str(bool(number)).lower() if other == TRUTH else other
