"""Encoding a finished table at once, as a baseline or for an offline test."""

import copy
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.batch import Batch, Column, Rejection
from monitor.config import Config
from monitor.records.fields import (
    ROW_NUMBER,
    TIMESTAMP,
    AnyField,
    Category,
    Counter,
    Ignored,
    Map,
    Number,
    Scalar,
    labels_of,
)
from monitor.records.growth import extend
from monitor.records.inference import TOTAL, words_of
from monitor.records.order import is_disordered, time_order
from monitor.records.revision import complaints
from monitor.records.schema import Schema
from monitor.records.selection import chosen_type
from monitor.records.table import FIRST_FIELD, POSITION, TIME, Table, group, join
from monitor.records.times import record_times

SEED = 0
EVEN = 0.7  # The gaps of a sorted sample vary by at least their mean, as exponential ones do.
MISSED = 10  # A table lacks a field if the other table's rate would have given it this many values.


class Unreadable(NamedTuple):
    position: int
    detail: str


def by_key(batch: Batch, config: Config) -> tuple[dict[str, Table], list[Rejection]]:
    table, keys, bounds, _, rejections = group(batch, config)
    return {key: table[bounds[at] : bounds[at + 1]] for at, key in enumerate(keys)}, list(rejections.values())


def samples(batch: Batch, config: Config) -> tuple[dict[str, Table], list[Rejection]]:
    """Each key's rows, for a comparison. Their order is that of time, or else means nothing."""
    tables, rejections = by_key(batch, config := lenient(config, batch))
    return {key: _as_sample(table, config) for key, table in tables.items()}, rejections


def lenient(config: Config, batch: Batch) -> Config:
    """The config for a sample that need not say whose or when its rows are."""
    records, is_timed = config.records, not np.isnan(record_times(batch, config)).any()
    relaxed = msgspec.structs.replace(
        records,
        keys=records.keys if set(records.keys) <= set(batch.names()) else (),
        time=records.time if is_timed else None,
        ignore=(*records.ignore, *records.keys, *filter(None, [records.time])),
    )
    return Config(records=relaxed, limits=config.limits)


def schema_of(table: Table, config: Config) -> Schema:
    return Schema(extend(Schema(), table, 0, config))


def shared_schema(first: Table, second: Table, config: Config) -> Schema:
    """Kinds are told from both tables, so that a category is known whichever side has it."""
    # An identifier may repeat in the other table, and a row number or a total may start again there.
    one, other = ({name: list(own) for name, own in _by_name(schema_of(t, config))} for t in (first, second))
    has_maps = any(isinstance(own[0], Map) for side in (one, other) for own in side.values())
    plain = {
        name for name, own in one.items() if own == other.get(name) and isinstance(own[0], Number | Ignored)
    }
    settled = {
        name: one[name] for name in ([] if has_maps else plain)
    }  # Joining these would only take memory.
    rest = [[name for name in table.names if name not in settled] for table in (first, second)]
    joined = schema_of(join([first.only(rest[0]), second.only(rest[1])]), config) if any(rest) else Schema()
    for name, shared in _by_name(joined):
        kinds = {type(side[name][0]) if name in side else None for side in (one, other)}
        settled[name] = one[name] if kinds in ({Ignored}, {Counter}) else list(shared)
    return Schema(field for name in (settled if has_maps else sorted(settled)) for field in settled[name])


def lacking(first: Table, second: Table, schema: Schema) -> tuple[list[str], list[str]]:
    """The fields that only the first table has, and those that only the second has, unless by chance."""
    names = list(dict.fromkeys(field.name for field in schema.fields if field.width))
    one, other = schema.folded(first).counts(), schema.folded(second).counts()

    def only(has: dict[str, int], size: int, lacks: dict[str, int], other_size: int) -> list[str]:
        least = size * min(MISSED / other_size, 1)
        return [name for name in names if name not in lacks and has.get(name, 0) >= least]

    return only(one, len(first), other, len(second)), only(other, len(second), one, len(first))


def rows(table: Table, schema: Schema) -> Column:
    # Encoding moves counters on, and the schema may serve another table.
    return Schema(copy.deepcopy(schema.fields)).encode(table, 0, len(table))


def unreadable(table: Table, schema: Schema) -> list[Unreadable]:
    """The values that count as missing because their field cannot read them."""
    positions = table.numbers[:, POSITION]
    found = (complaint for unread in schema.unread(schema.folded(table)) for complaint in complaints(unread))
    return [Unreadable(int(positions[row]), detail) for row, detail in sorted(found)]


def _by_name(schema: Schema) -> "groupby[str, AnyField]":
    return groupby(schema.fields, lambda field: field.name)


def _as_sample(table: Table, config: Config) -> Table:
    """A table without times that is sorted by a column is shuffled, so that no test sees the sorting."""
    times, same = table.numbers[:, TIME], np.zeros(len(table), int)
    if not np.isnan(times).all():
        is_gross = is_disordered(times, same, same, config.records.max_lateness)
        return table[time_order(times, same)] if is_gross else table
    fields = schema_of(table, config).fields
    if any(_tells_time(field, config) for field in fields) or not any(_is_sorted(f, table) for f in fields):
        return table
    shuffled = table[np.random.default_rng(SEED).permutation(len(table))]
    for field in fields:
        if isinstance(field, Ignored) and field.reason == ROW_NUMBER:  # It has to stay one.
            place = FIRST_FIELD + table.names.index(field.name)
            shuffled.numbers[:, place] = table.numbers[:, place]
    return shuffled


def _tells_time(field: AnyField, config: Config) -> bool:
    """A bare `total` is as likely a sum of money that the table is sorted by."""
    if isinstance(field, Counter):
        is_named = TOTAL.search(words := words_of(field.name)) and words != "total"
        return bool(is_named or chosen_type(field.name, config.records))
    return isinstance(field, Ignored) and field.reason == TIMESTAMP


def _is_sorted(field: AnyField, table: Table) -> bool:
    if isinstance(field, Category):
        runs = [label for label, _ in groupby(filter(None, labels_of(*table.cells(field.name))))]
        return 1 < len(runs) == len(set(runs))
    if not isinstance(field, Scalar):
        return False
    values = field.values(*table.cells(field.name))
    steps = np.diff(values[~np.isnan(values)])
    is_even = not len(steps) or steps.std() <= EVEN * abs(steps.mean())  # A constant, a clock or a counter.
    return not is_even and bool((steps >= 0).all() or (steps <= 0).all())
