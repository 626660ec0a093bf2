"""CSV and its kin, as tables of text with true line numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.batch import Column
from monitor.errors import InputError
from monitor.files.layout import TableLayout, find_layout
from monitor.files.options import Dialect, Listener
from monitor.files.streams import Lines
from monitor.files.tables import Draft


def read_delimited(lines: Lines, dialect: Dialect, listener: Listener) -> Iterator[Draft]:
    if "\0" in lines.head[:8]:
        raise InputError(
            f"{lines.origin} is not CSV, TSV, JSON Lines, Parquet or .npy. For text, give --encoding"
        )
    _encode(lines.head, 1, lines.origin)
    layout = find_layout(lines.head, lines.origin, dialect)
    for first, block in lines:
        if first == 1:
            first, block = layout.skipped + 1, block.split("\n", layout.skipped)[-1]
        if layout.header and f"{layout.header}\n" in block:
            block = re.sub(f"(?m)^\ufeff?{re.escape(layout.header)}$", "", block)
        if len(layout.names) == 1:  # This is how a missing value differs from an empty row.
            block = re.sub('(?m)^""$', "NA", block) if '"' in block else block
        if not block:
            continue
        cells = _parse_regular(_encode(block, first, lines.origin), layout)
        if cells is not None and len(cells) == lines.number - first:
            yield _without_empty_rows(lines.origin, np.arange(first, lines.number), cells)
        else:
            yield _parse_irregular(block, first, lines, layout, listener)


def _encode(block: str, first: int, origin: str) -> bytes:
    try:
        return block.encode()
    except UnicodeEncodeError as error:
        line = first + block.count("\n", 0, error.start)
        raise InputError(
            f"{origin}, line {line}: not UTF-8. Give its encoding, as in --encoding cp1252"
        ) from None


def _parse_regular(block: bytes, layout: TableLayout) -> pa.Table | None:
    """The fast way, for blocks in which each line is one whole row."""
    if b'"' in block and (block.count(b'"') % 2 or f'{layout.separator} "'.encode() in block):
        return None
    try:
        return pa.csv.read_csv(
            pa.py_buffer(block),
            pa.csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(block) + 1),
            pa.csv.ParseOptions(delimiter=layout.separator),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _without_empty_rows(origin: str, lines: Column, cells: pa.Table) -> Draft:
    filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        filled |= np.asarray(pc.binary_length(pc.ascii_trim_whitespace(column))) > 0
        if filled.all():
            return Draft.of(origin, lines, cells)
    return Draft.of(origin, lines[filled], cells.filter(filled))


def _parse_irregular(block: str, first: int, lines: Lines, layout: TableLayout, listener: Listener) -> Draft:
    """The careful way, for empty rows, comments, ragged rows and line breaks within quotes."""
    own = [line + "\n" for line in block.split("\n")[:-1]]
    line, width = first, len(layout.names)

    def overrun() -> str:
        if not (text := lines.next_line()):
            raise csv.Error
        return _encode(text, line, lines.origin).decode()

    reader = csv.reader(chain(own, iter(overrun, None)), delimiter=layout.separator, skipinitialspace=True)
    rows, numbers = [], []
    while reader.line_num < len(own):
        line = first + reader.line_num
        try:
            row = next(reader)
        except csv.Error:
            raise InputError(f"{lines.origin}, line {line}: a quote is opened and never closed") from None
        if not "".join(row).strip() or (len(row) != width and row[0].startswith("#")):
            continue
        place, detail = f"{lines.origin}, line {line}", f"{len(row)} cells under {width} columns"
        if "".join(row[width:]).strip():
            listener.skip("too many cells", place, detail)
            continue
        if len(row) < width:
            listener.problem("too few cells, the rest taken as missing", place, detail)
        rows.append(row[:width] + [""] * (width - len(row)))
        numbers.append(line)
    columns = [pa.array([row[c] or None for row in rows], pa.string()) for c in range(width)]
    return Draft.of(lines.origin, np.array(numbers, np.int64), pa.table(columns, layout.names))
