"""What a table's column of text holds, and which spelling it keeps to. `records` reads each value."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.batch import Column, objects
from monitor.config import Config
from monitor.errors import InputError
from monitor.files.options import Dialect
from monitor.records import dates
from monitor.records.numerals import Mark, numeral
from monitor.records.selection import chosen_type
from monitor.records.times import USUAL_NAMES
from monitor.records.values import NO_VALUE

SAMPLE_CELLS = 200

Kind = Literal["number", "time", "label"]


@lru_cache(maxsize=1024)
def kind_of(cell: str) -> Kind:
    """A unit makes a number only if the cell is plainly no name, as 5G and 2xx are."""
    written = numeral(cell)
    if (written and (not written.unit or re.search(r"\d[ .,]", cell))) or cell.lower() in ("true", "false"):
        return "number"
    return "time" if dates.is_date(cell) else "label"


def is_value(cell: str) -> bool:
    return kind_of(cell) != "label"


def names_time(name: str, config: Config) -> bool:
    return name == config.records.time or name.lower() in USUAL_NAMES


class ColumnReader:
    """Reads one column. Its first values settle its kind for good.

    `file_marks` gathers the decimal marks that all columns have shown, for those that show none.
    """

    def __init__(self, name: str, config: Config, dialect: Dialect, file_marks: set[Mark]) -> None:
        records = config.records
        verbatim = name in records.verbatim or chosen_type(name, records) == "category"
        self.kind: Kind | None = "label" if verbatim else None
        self._name, self._timely, self._timezone = name, names_time(name, config), config.detection.timezone
        self._decimal, self._order = (
            dialect.decimal or records.decimal,
            dialect.date_order or records.date_order,
        )
        self._marks, self._file_marks = set[Mark](), file_marks
        self._engine_mark = records.decimal
        self._doubt: tuple[str, str] | None = None  # The first cell with two readings: its place and text.
        self._began_empty = False

    def study(self, cells: pa.Array, origin: str, lines: Column) -> pa.Array | Column:
        """Learn the kind and the spelling. Gives the values if they need no more than a cast, else text."""
        if (values := self._cast(cells)) is not None:
            return values
        tidy = cells if self.kind == "label" and not self._began_empty else _tidy(cells)
        if (values := self._cast(tidy)) is not None:
            return values
        self.kind = self.kind or self._usual_kind(tidy.drop_null())
        self._began_empty |= self.kind is None  # Then "none" has been missing, and has to stay so.
        if self.kind in ("label", None):
            return _each(tidy if self._began_empty else cells, str)
        doubtful = self._study_spelling(tidy)
        if self._doubt is None and doubtful:
            self._doubt = f"{origin}, line {lines[tidy.index(doubtful[0]).as_py()]}", doubtful[0]
        return tidy

    def _usual_kind(self, cells: pa.Array) -> Kind | None:
        if not len(cells):
            return None
        sample = cells.take(np.arange(0, len(cells), len(cells) // SAMPLE_CELLS + 1)).to_pylist()
        if self._timely and all(map(dates.COMPACT.fullmatch, sample)):
            return "time"
        return Counter(map(kind_of, sample)).most_common(1)[0][0]

    def _study_spelling(self, cells: pa.Array) -> list[str]:
        """The cells that have two readings."""
        if self.kind == "time":
            if self._order or self._cast(cells) is not None:
                return []
            orders = {cell: dates.order_of(cell) for cell in cells.drop_null().unique().to_pylist()}
            self._order = next((order for order in orders.values() if order and order != "either"), None)
            return [cell for cell, order in orders.items() if order == "either"]
        doubtful = []
        for mark in ".", ",":
            for cell in cells.filter(pc.match_substring(cells, mark)).unique().to_pylist():
                if (written := numeral(cell)) and written.is_ambiguous:
                    doubtful.append(cell)
                elif written and math.isnan(written.point + written.comma):
                    self._marks.add("point" if math.isnan(written.comma) else "comma")
                    break
        self._file_marks |= self._marks
        return doubtful

    def question(self) -> str | None:
        """What the user has to settle, unless rows that are yet to come do."""
        if self._doubt is None or (self._mark() if self.kind == "number" else self._order):
            return None
        start = f"{self._doubt[0]}: {self._doubt[1]!r} in column {self._name!r} may have"
        if self.kind == "number":
            return f"{start} a decimal comma or a thousands comma. Give --decimal comma or --decimal point"
        return f"{start} the day or the month first. Give --date-order dmy or --date-order mdy"

    def convert(self, cells: pa.Array) -> Column:
        """The values of studied text. What is no number stays text, which the engine accounts for."""
        if (values := self._cast(cells)) is not None:
            return values
        if self.kind == "time":
            microseconds = np.rint(1e6 * _each(cells, self._seconds).astype(float))
            return np.asarray(microseconds.astype("M8[us]"))
        values = _each(cells, self._number)
        return values if str in set(map(type, values.tolist())) else values.astype(float)

    def _seconds(self, cell: str) -> float:
        try:
            return dates.seconds(cell, self._order, self._timezone)
        except dates.AmbiguousZone as name:
            advice = "Give --timezone, as in Europe/Paris"
            raise InputError(f"zone names such as {name} are ambiguous. {advice}") from None

    def _number(self, cell: str) -> float | str:
        """An amount keeps its unit, for its field to convert, but in a spelling with one reading."""
        if (written := numeral(cell)) is None:
            return cell
        number = written.value(self._mark() or "point")
        if not written.unit:
            return number
        return cell if number == written.value(self._engine_mark) else f"{number:.16e} {written.unit}"

    def _mark(self) -> Mark | None:
        marks = self._marks or self._file_marks
        return self._decimal or (next(iter(marks)) if len(marks) == 1 else None)

    def _cast(self, cells: pa.Array) -> Column | None:
        """The fast way, for cells that are all in the plainest spelling."""
        try:
            if self.kind == "time":
                zoned = re.search(r":.*[-+Z]", cells[0].as_py() or "") if len(cells) else None
                return np.asarray(cells.cast(pa.timestamp("us", "UTC" if zoned else None)))
            if self.kind == "number":
                if self._mark() == "comma":  # A point now parts thousands, and must fail the cast.
                    cells = pc.replace_substring(pc.replace_substring(cells, ".", " "), ",", ".")
                return np.asarray(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
        return None


def _tidy(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(list(NO_VALUE))), None, cells)


def _each(cells: pa.Array, read: Callable[[str], object]) -> Column:
    """Each distinct cell is read once, and its rows share the result."""
    coded = cells.dictionary_encode(null_encoding="encode")
    values = objects([None if cell is None else read(cell) for cell in coded.dictionary.to_pylist()])
    return np.asarray(values[coded.indices.to_numpy()])
