"""A batch made ready for the trackers: values read, rows grouped by key, unusable rows rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from monitor.batch import Batch, Column, Reason, Rejection
from monitor.config import Config
from monitor.errors import suggest
from monitor.records.dates import is_date, order_of
from monitor.records.selection import needs_time, record_keys, selected
from monitor.records.times import both_times
from monitor.records.values import INFINITE, LONGEST_NAME, has_value, split

# The columns of `Table.numbers` that come before the fields. BLANK stands in for an absent field.
POSITION, TIME, OWN_TIME, BLANK, FIRST_FIELD = range(5)


@dataclass(slots=True)
class Table:
    """Rows of named values. Numbers share one matrix, so that one slice gives a key all of its own."""

    names: tuple[str, ...]
    numbers: Column
    others: dict[str, Column]  # Texts and arrays, for the names that have any.
    plans: dict[str, Any] = field(default_factory=dict)  # What schemas have worked out about the columns.

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Column) -> "Table":
        others = {name: column[rows] for name, column in self.others.items()} if self.others else self.others
        return Table(self.names, self.numbers[rows], others, self.plans)

    def cells(self, name: str) -> tuple[Column, Column | None]:
        """A name's numbers, and its texts and arrays."""
        place = FIRST_FIELD + self.names.index(name) if name in self.names else BLANK
        return self.numbers[:, place], self.others.get(name)

    def filled(self, places: Column) -> Column:
        """Whether each row has a value, for the names at `places`."""
        filled: Column = ~np.isnan(self.numbers)[:, FIRST_FIELD + places]
        for at, place in enumerate(places.tolist() if self.others else ()):
            if (others := self.others.get(self.names[place])) is not None:
                filled[:, at] |= has_value(others)
        return filled

    def rows_of(self) -> dict[str, Column]:
        """Which rows have a value, for each name that has any."""
        columns = zip(self.names, self.filled(np.arange(len(self.names))).T, strict=True)
        return {name: rows for name, rows in columns if rows.any()}

    def counts(self) -> dict[str, int]:
        return {name: int(rows.sum()) for name, rows in self.rows_of().items()}

    def narrowed(self) -> "Table":
        """Without the names that have no value."""
        has_values = self.filled(np.arange(len(self.names))).any(axis=0)
        return self.only(list(compress(self.names, np.ravel(has_values))))

    def only(self, names: Sequence[str]) -> "Table":
        places = {name: place for place, name in enumerate(self.names, FIRST_FIELD)}
        others = {name: self.others[name] for name in names if name in self.others}
        return Table(
            tuple(names), self.numbers[:, [*range(FIRST_FIELD), *(places[name] for name in names)]], others
        )


def join(tables: Sequence[Table]) -> Table:
    names = sorted({name for table in tables for name in table.names})
    places = {name: place for place, name in enumerate(names, FIRST_FIELD)}
    numbers = np.full((sum(map(len, tables)), FIRST_FIELD + len(names)), np.nan)
    others = {name: np.full(len(numbers), None) for name in {name for t in tables for name in t.others}}
    start = 0
    for table in tables:
        rows = slice(start, start := start + len(table))
        numbers[rows, [*range(FIRST_FIELD), *map(places.__getitem__, table.names)]] = table.numbers
        for name, column in table.others.items():
            others[name][rows] = column
    return Table(tuple(names), numbers, others)


class Grouped(NamedTuple):
    table: Table  # Sorted by key.
    keys: list[str]
    bounds: list[int]  # The rows of keys[i] are bounds[i]:bounds[i + 1].
    order: Column  # Each row's place in the batch.
    rejections: dict[int, Rejection]  # By their places in the batch.

    def between(self, batch: Batch, start: int, end: int) -> "Grouped":
        """Of those rows of the batch alone."""
        if end - start == len(batch):
            return self
        kept = (self.order >= start) & (self.order < end)
        counts = np.diff(np.append(0, kept.cumsum())[self.bounds])
        keys = [key for key, count in zip(self.keys, counts.tolist(), strict=True) if count]
        rejections = {row - start: each for row, each in self.rejections.items() if start <= row < end}
        return Grouped(self.table[kept], keys, _bounds(counts), self.order[kept] - start, rejections)


def _bounds(counts: Column) -> list[int]:
    return [0, *counts[counts > 0].cumsum().tolist()]


def group(batch: Batch, config: Config) -> Grouped:
    table = _table(batch, config)
    keys = record_keys(batch, config)
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    rows = np.zeros(len(keys), np.min_scalar_type(len(codes)))
    if len(codes) > 1:
        rows[:] = np.fromiter(map(codes.__getitem__, keys), rows.dtype, len(keys))
    usable, rejections = np.ones(len(batch), bool), {}
    for faulty, reason, detail in _faults(batch, table, rows, codes, config):
        for row in np.flatnonzero(faulty & usable).tolist():
            key = keys[row] if reason == "missing_time" else None
            rejections[row] = Rejection(int(batch.positions[row]), reason, detail, batch.origin, key)
        usable &= ~faulty
    order = np.argsort(rows, kind="stable")
    order = order[usable[order]]
    counts = np.bincount(rows[order], minlength=len(codes))
    found = [key for key, count in zip(codes, counts.tolist(), strict=True) if count and key]
    is_as_it_came = len(codes) == 1 and not rejections
    return Grouped(table if is_as_it_came else table[order], found, _bounds(counts), order, rejections)


def _table(batch: Batch, config: Config) -> Table:
    names = selected(batch.columns, config.records)
    numbers, others = np.empty((len(batch), FIRST_FIELD + len(names))).T, {}  # Filled by column, read by row.
    numbers[POSITION], numbers[BLANK] = batch.positions, np.nan
    numbers[TIME], numbers[OWN_TIME] = both_times(batch, config)
    for place, name in enumerate(names, FIRST_FIELD):
        numbers[place], rest = split(batch.columns[name], config.records.decimal)
        if rest is not None:
            others[name] = rest
    for place in np.unique(np.flatnonzero(np.isinf(numbers.T)) % len(numbers)).tolist():
        rows, name = np.isinf(numbers[place]), names[place - FIRST_FIELD]
        numbers[place, rows] = np.nan
        others.setdefault(name, np.full(len(batch), None))[rows] = INFINITE
    return Table(tuple(names), numbers.T, others)


def _faults(
    batch: Batch, table: Table, rows: Column, codes: dict[str | None, int], config: Config
) -> list[tuple[Column, Reason, str]]:
    """What can be told of a record without knowing its key's past."""

    def lacking(what: str, names: Sequence[str]) -> str:
        known = batch.names()
        nearest = next((suggest(name, known) for name in names if name not in known), "")
        fields = " or ".join(map(repr, names))
        return f"no {what} in the field {fields}{nearest}" if names else f"no {what}; set records.{what}"

    faults: list[tuple[Column, Reason, str]] = []
    if None in codes:
        faults.append((rows == codes[None], "missing_key", lacking("key", config.records.keys)))
    if long := [code for key, code in codes.items() if key and len(key) > LONGEST_NAME]:
        faults.append((np.isin(rows, long), "oversized", f"the key is longer than {LONGEST_NAME} characters"))
    if needs_time(config) and (timeless := np.isnan(table.numbers[:, TIME])).any():
        name = config.records.time
        hint = _ambiguity(batch.columns.get(name or ""), int(timeless.argmax()))
        faults.append((timeless, "missing_time", lacking("time", [name] if name else []) + hint))
    return faults


def _ambiguity(times: Column | None, row: int) -> str:
    if times is None or type(text := times[row]) is not str or not is_date(text):
        return ""
    setting = "records.date_order" if order_of(text) == "either" else "detection.timezone, if it names a zone"
    return f": {text!r} needs {setting}"
