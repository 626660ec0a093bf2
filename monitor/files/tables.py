"""From the tables that the formats give to the batches that the engine takes."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.batch import Batch, Column, objects
from monitor.config import Config
from monitor.errors import InputError
from monitor.files.cells import ColumnReader, names_time
from monitor.files.options import Dialect, Listener
from monitor.records import dates
from monitor.records.numerals import Mark
from monitor.records.selection import selected
from monitor.records.values import label

# How many tables may wait for a row that settles an ambiguous date or number. At a row a second,
# these reach the 13th of the month.
MOST_WAITING = 64
MOST_MAP_CELLS = 1 << 24  # A block's rows times its map's names.


@dataclass(frozen=True)
class Draft:
    """A batch in the making: a column is finished if it is NumPy's, and still to be read if Arrow's."""

    origin: str
    lines: Column
    columns: dict[str, Any]
    series: Column | None = None
    totals: Column | None = None

    @classmethod
    def of(cls, origin: str, lines: Column, cells: pa.Table) -> Self:
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in cells.columns)
        return cls(origin, lines, dict(zip(cells.column_names, arrays, strict=True)))


class Converter:
    """Reads the columns of one run of tables, which may span files."""

    def __init__(self, config: Config, dialect: Dialect, listener: Listener) -> None:
        self._config, self._dialect, self._listener = config, dialect, listener
        self._readers: dict[str, ColumnReader] = {}
        self._marks: set[Mark] = set()

    def batches(self, tables: Iterable[Draft]) -> Iterator[Batch]:
        waiting: deque[Draft] = deque()
        question = None
        for table in tables:
            table = replace(table, columns=dict(_without_maps(table.columns)))
            columns = {name: self._study(table, name) for name in table.columns}
            waiting.append(replace(table, columns=columns))
            question = next(self._questions(), None)
            if len(waiting) > MOST_WAITING:
                break
            while waiting and not question:
                if len(batch := self._convert(waiting.popleft())):
                    yield batch
        if question:
            raise InputError(question)

    def _questions(self) -> Iterator[str]:
        """Doubts about the columns that matter."""
        for name, reader in self._readers.items():
            if (question := reader.question()) and self._matters(name):
                yield question

    def _matters(self, name: str) -> bool:
        records = self._config.records
        if self._readers[name].kind != "time":
            return bool(selected([name], records))
        times = [other for other, reader in self._readers.items() if reader.kind == "time"]
        usual = [other for other in times if names_time(other, self._config)]
        return name in ([records.time] if records.time else usual or times)

    def _study(self, table: Draft, name: str) -> Any:
        cells = table.columns[name]
        if isinstance(cells, np.ndarray):
            if not (names_time(name, self._config) and _may_be_ambiguous(cells)):
                return cells
            cells = pa.array(map(label, cells), pa.string())  # Unlike a stream, a file can be read ahead.
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if name not in self._config.records.verbatim and (values := _typed(cells)) is not None:
            return values
        try:
            if pa.types.is_nested(cells.type) and not pa.types.is_map(cells.type):  # As in a message.
                return objects([msgspec.json.encode(v).decode() if v else None for v in cells.to_pylist()])
            cells = cells.cast(pa.string())
        except (pa.ArrowException, TypeError):
            self._listener.note(f"{table.origin}: column {name!r} is not read, as it holds {cells.type}")
            return np.full(len(cells), np.nan)
        if name not in self._readers:
            self._readers[name] = ColumnReader(name, self._config, self._dialect, self._marks)
        return self._readers[name].study(cells, table.origin, table.lines)

    def _convert(self, table: Draft) -> Batch:
        columns, strays = dict(table.columns), list[int]()
        for name, cells in table.columns.items():
            if not isinstance(cells, np.ndarray):
                columns[name] = self._readers[name].convert(cells)
                if columns[name].dtype.kind == "M" and self._matters(name):
                    strays += self._strays(table, cells, np.isnat(columns[name]))
        batch = Batch(table.origin, table.lines, columns, series=table.series, totals=table.totals)
        return batch.take(np.delete(np.arange(len(batch)), strays)) if strays else batch

    def _strays(self, table: Draft, cells: pa.Array, timeless: Column) -> Iterator[int]:
        """The rows with a word for a time: totals and repeated headers. A damaged time only is reported."""
        for row in np.flatnonzero(timeless & np.asarray(cells.is_valid())):
            text, place = cells[row].as_py(), f"{table.origin}, line {table.lines[row]}"
            if any(map(str.isdigit, text)):
                self._listener.problem("without a time", place, f"{text[:50]!r} is not a date")
            else:
                self._listener.skip("no record", place, f"{text[:50]!r} is not a date")
                yield int(row)


def _without_maps(columns: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A map's entries become columns with dotted paths, as those of a JSON object do."""
    for name, cells in columns.items():
        is_map = isinstance(cells, pa.MapArray)
        if is_map and len(keys := cells.keys.unique()) * len(cells) <= MOST_MAP_CELLS:
            yield from _without_maps({f"{name}.{key}": pc.map_lookup(cells, key, "last") for key in keys})
        elif isinstance(cells, pa.StructArray):
            paths = (f"{name}.{field.name}" for field in cells.type)
            yield from _without_maps(dict(zip(paths, cells.flatten(), strict=True)))
        else:
            yield name, cells


def _may_be_ambiguous(times: Column) -> bool:
    first = next((time for time in times if time is not None), None)
    return isinstance(first, str) and dates.is_date(first) and not dates.ISO.match(first)


def _typed(cells: pa.Array) -> Column | None:
    """The values of a column that has a type other than text."""
    kind, types = cells.type, pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    if types.is_timestamp(kind) or types.is_date(kind):
        return np.asarray(np.asarray(cells), "datetime64[us]")
    if types.is_duration(kind):
        return np.asarray(np.asarray(cells) / np.timedelta64(1, "s"))
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return None
    values = _typed(cells.flatten())
    if values is None or values.dtype != float or values.ndim > 1:
        return None
    sizes = np.asarray(pc.list_value_length(cells).fill_null(0))
    if sizes.min() == sizes.max() > 0:
        return values.reshape(len(cells), -1)
    return objects([row if len(row) else None for row in np.split(values, sizes.cumsum()[:-1])])
