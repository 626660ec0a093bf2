"""The annotated CSV in which InfluxDB answers. It has a row for each field, and these are put together."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.batch import Batch, Series
from monitor.config import Limits
from monitor.errors import InputError
from monitor.files.jsonlines import drafts
from monitor.files.options import Listener
from monitor.files.streams import Lines
from monitor.files.tables import Draft
from monitor.formats.decoder import tabulate
from monitor.formats.points import Point, Record

BOOKKEEPING = {"", "result", "table", "_start", "_stop", "_time", "_measurement", "_field", "_value"}
NUMERIC = "double", "long", "unsignedLong", "boolean"

# The header begins with an empty name, `result` and `table`. Annotations or a title may stand above it.
_HEADER = re.compile(r'(?i)(?:.*+\n){0,20}?[" ]*+([,;\t])[" ]*+result[" ]*+\1[" ]*+table[" ]*+\1')


def is_annotated(head: str) -> bool:
    return bool(_HEADER.match(head))


def read_annotated(
    lines: Lines, named: Collection[str], limits: Limits, listener: Listener
) -> Iterator[Draft]:
    """A config that names `_field` or `_value` gets the rows as they are written."""
    as_written, text = not {"_field", "_value"}.isdisjoint(named), lines.whole()
    points: dict[tuple[str, str], tuple[int, Point]] = {}
    known: dict[tuple[str, ...], Series] = {}
    for line, row, tags in _rows(text, lines.origin, listener):
        field = row.get("_field") or "_value"
        labels = {tag: row[tag] for tag in tags} | ({"_field": row.get("_field", "")} if as_written else {})
        if (identity := (row.get("_measurement", ""), *labels, *labels.values())) not in known:
            known[identity] = Series.of(identity[0], labels, "_measurement")
        series, time = known[identity], row.get("_time") or row.get("_stop", "")
        fields: Record = {
            name: cell for name, cell in row.items() if name not in BOOKKEEPING and name not in tags
        }
        if "_value" in row:
            fields["_value" if as_written else field] = row["_value"]
        _, point = points.setdefault((time or str(line), series.key), (line, Point({"_time": time}, series)))
        point.record.update(fields)
    ordered = [
        entry for _, entry in sorted(points.items(), key=lambda item: item[1][1].record["_time"].rstrip("Z"))
    ]
    places = Batch(lines.origin, np.array([line for line, _ in ordered], np.int64), {})
    for draft in drafts(
        tabulate([point for _, point in ordered], places, len(text), limits), listener, "line"
    ):
        yield replace(
            draft, columns={name: pa.array(cells, pa.string()) for name, cells in draft.columns.items()}
        )


def _rows(text: str, origin: str, listener: Listener) -> Iterator[tuple[int, dict[str, str], list[str]]]:
    """Each row by its header's names, with its line, and the names that are tags."""
    separator = match[1] if (match := _HEADER.match(text)) else ","
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    notes, names, tags, defaults = dict[str, list[str]](), list[str](), list[str](), list[str]()
    try:
        for cells in filter(any, ([cell.strip() for cell in row] for row in reader)):
            place = f"{origin}, line {reader.line_num}"
            if cells[0].startswith("#"):
                notes[cells[0].lower()] = cells
            elif [cell.lower() for cell in cells[1:3]] in (["result", "table"], ["error", "reference"]):
                names = [cell.lower() if cell.lower() in BOOKKEEPING else cell for cell in cells]
                tags = _tags(names, notes)
                defaults, notes = [*notes.get("#default", ()), *[""] * len(names)], {}
            elif not names:
                continue
            elif names[1] == "error":
                raise InputError(f"{place}: InfluxDB's answer ends in an error: {' '.join(cells).strip()}")
            elif len(cells) < len(names) or any(cells[len(names) :]):
                listener.skip("malformed", place, f"{len(cells)} cells under {len(names)} columns")
            else:
                yield (
                    reader.line_num,
                    {n: c or d for n, c, d in zip(names, cells, defaults, strict=False)},
                    tags,
                )
    except csv.Error as error:
        raise InputError(f"{origin}, line {reader.line_num}: {error}") from None


def _tags(names: list[str], notes: dict[str, list[str]]) -> list[str]:
    """Beside `_value` all text is a tag. In a table that the query has pivoted, the group key tells."""
    types, groups = (dict(zip(names, notes.get(note, ()), strict=False)) for note in ("#datatype", "#group"))
    own = [name for name in names if name not in BOOKKEEPING]
    if "_value" in names:
        return [name for name in own if types.get(name) not in NUMERIC]
    return [name for name in own if groups.get(name, "").lower() == "true"]
