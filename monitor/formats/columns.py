"""From records to columns: paths are flattened, and lists become arrays or text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from monitor.batch import Column, objects
from monitor.config import Limits
from monitor.formats.errors import Refused
from monitor.formats.points import Instant, Record
from monitor.records.times import USUAL_NAMES
from monitor.records.values import LONGEST_NAME

NUMERIC = {float, int, type(None)}
TEXTUAL = {str, type(None)}
LARGEST_EXACT = 2**53  # A float loses digits of larger integers, which are mostly ids.
LONGEST_BYTES = 32  # Bytes become text in hexadecimal, so that an id can be a key.
# A batch has a cell for every record and name. Where records share few names, it is cut into smaller
# ones, so that the cells stay within a multiple of the input, or within a fixed allowance.
BYTES_PER_CELL = 2
CELLS_PER_VALUE = 8
FREE_CELLS = 2_000_000

Columns = dict[str, Column]
Named = Iterable[tuple[str, Any]]  # Each name, with its value in each record: a list, or an array of floats.
Cells = tuple[Any, set[type]]  # A column's values, and the types among them.


def dense(records: list[Record], size: int, limits: Limits) -> Columns | None:
    """The fast way, a column at a time, for records from `size` bytes. None if that meets a limit."""
    cells = max(size // BYTES_PER_CELL, FREE_CELLS, CELLS_PER_VALUE * sum(map(len, records)))
    return of_values(_values_by_name(records), cells // len(records), limits)


def of_values(named: Named, room: int, limits: Limits) -> Columns | None:
    """The same from each name's values, for at most `room` columns."""
    with suppress(Refused):
        return _typed(_flat_columns(named, min(room, limits.fields), limits).items())
    return None


def sparse(records: list[Record], limits: Limits) -> tuple[list[tuple[Column, Columns]], dict[int, Refused]]:
    """Each record by itself. Returns runs of rows with their columns, and the rows that break a limit."""
    flat, refused = [], {}
    for row, record in enumerate(records):
        try:
            flat.append((row, _flat(record, limits)))
        except Refused as refusal:
            refused[row] = refusal.with_traceback(None)
    return [
        (
            np.array([row for row, _ in run]),
            _typed(_with_types(_values_by_name([record for _, record in run]))),
        )
        for run in _dense_runs(flat)
    ], refused


def _flat(record: Record, limits: Limits) -> Record:
    within = len(record) <= limits.fields and max(map(len, record)) <= LONGEST_NAME
    if within and {dict, list}.isdisjoint(map(type, record.values())):
        return record
    return {
        name: values[0]
        for name, (values, _) in _flat_columns(_values_by_name([record]), limits.fields, limits).items()
    }


def _dense_runs(flat: list[tuple[int, Record]]) -> Iterator[list[tuple[int, Record]]]:
    most = max(CELLS_PER_VALUE, FREE_CELLS // (1 + sum(len(record) for _, record in flat)))
    start, values, names = 0, 0, set[str]()
    for end, (_, record) in enumerate(flat, 1):
        names.update(record)
        values += len(record)
        if end == len(flat) or len(names) * (end - start) > most * values:
            yield flat[start:end]
            start, values, names = end, 0, set()


def _with_types(named: Named) -> Iterator[tuple[str, Cells]]:
    for name, values in named:
        yield name, (values, {float} if isinstance(values, np.ndarray) else set(map(type, values)))


def _values_by_name(records: list[Record]) -> Named:
    names = dict(records[0])
    if len(names) > 1 and set(map(len, records)) == {len(names)}:
        with suppress(KeyError):  # Records mostly have the same names, and then one pass takes all values.
            cells = list(chain.from_iterable(map(itemgetter(*names), records)))
            return [(name, cells[at :: len(names)]) for at, name in enumerate(names)]
    for record in records:
        names.update(record)
    return ((name, [record.get(name) for record in records]) for name in names)


def _flat_columns(named: Named, room: int, limits: Limits) -> dict[str, Cells]:
    """The records' values by dotted path, with lists turned into arrays or text."""
    columns: dict[str, Cells] = {}
    nothing: Record = {}
    # Not recursive: a closure that calls itself is a cycle, and would keep every value until a collection.
    levels = [(named, "", 1)]
    for level, prefix, depth in levels:
        for name, (values, types) in _with_types(level):
            path, room = prefix + name, room - 1
            if room < 0:
                raise Refused("too_many_fields", "more fields than limits.fields")
            if len(path) > LONGEST_NAME:
                raise Refused("oversized", f"a field's name is longer than {LONGEST_NAME} characters")
            if dict in types:
                if depth == limits.nesting:
                    raise Refused("too_deep", "nested deeper than limits.nesting")
                inner = [value if type(value) is dict else nothing for value in values]
                levels.append((_values_by_name(inner), f"{path}.", depth + 1))
                if types <= {dict, type(None)}:
                    continue
            if dict in types or list in types:
                values = [_leaf(value, limits.nesting - depth) for value in values]
                types = set(map(type, values))
            if path in columns and len(values) > 1:
                raise Refused("malformed", "one path is spelt both nested and dotted")
            columns[path] = values, types
    return columns


def _leaf(value: Any, levels_left: int) -> Any:
    if type(value) is not list:
        return None if type(value) is dict else value
    if _deeper_than(value, levels_left):
        raise Refused("too_deep", "nested deeper than limits.nesting")
    try:
        return np.array(value, float).ravel() if value else None
    except (TypeError, ValueError, OverflowError):
        return msgspec.json.encode(value, enc_hook=str).decode()


def _deeper_than(value: list[Any] | Record, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    if levels <= 0 or {list, dict}.isdisjoint(map(type, items)):
        return levels <= 0
    return any(_deeper_than(item, levels - 1) for item in items if isinstance(item, list | dict))


def _typed(columns: Iterable[tuple[str, Cells]]) -> Columns:
    return {name: _column(name, values, types) for name, (values, types) in columns}


def _column(name: str, values: Any, types: set[type]) -> Column:
    if types <= TEXTUAL:
        return objects(values)
    if types <= {Instant, type(None)}:
        return np.array(values, "M8[us]" if type(None) in types else np.int64).view("M8[us]")
    if types <= NUMERIC:
        with suppress(OverflowError):
            numbers = values if isinstance(values, np.ndarray) else np.fromiter(values, float, len(values))
            if not (int in types and may_be_id(name, numbers)):
                return numbers
    return objects([value if type(value) is str else _cell(value) for value in values])


def may_be_id(name: str, numbers: Column) -> bool:
    return name.lower() not in USUAL_NAMES and bool((np.abs(numbers) >= LARGEST_EXACT).any())


def _cell(value: Any) -> Any:
    if type(value) is int:
        return float(value) if abs(value) < LARGEST_EXACT else str(value)
    if type(value) is bytes:
        return value[:LONGEST_BYTES].hex() + "…" * (len(value) > LONGEST_BYTES)
    return str(value) if type(value) is Instant else value
