"""What a column of text means: numbers, times or labels, however they are spelt."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.batch import Column
from monitor.config import Config
from monitor.files import dates
from monitor.files.batches import as_objects
from monitor.files.options import Dialect
from monitor.records.selection import chosen_type
from monitor.records.times import USUAL_NAMES

MISSING = frozenset(r"|na|n/a|#n/a|<na>|nan|-nan|nat|null|none|nil|\n|-|--|?".split("|"))  # noqa: SIM905
SAMPLE_CELLS = 200
FEWEST_AMOUNTS = 10  # Fewer distinct values with a unit, such as 2xx to 5xx, are labels.

# What turns a numeral as people write it into one of the two forms below.
_RESPELLINGS = (
    ("[%$€£'’ ]", ""),
    ("−", "-"),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.*)-$", r"-\1"),
)
_POINT = r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?"
_COMMA = r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?"
_NUMBER = re.compile(f"{_POINT}|{_COMMA}", re.ASCII)
_AMOUNT = re.compile(r"[-+]?\d+(?:[.,]\d+)* ?([^\d\s.,]{1,6})")

Kind = Literal["number", "time", "label"]


@lru_cache(maxsize=1024)
def kind_of(cell: str) -> Kind:
    plain = unicodedata.normalize("NFKC", cell).lower()
    for pattern, replacement in () if _NUMBER.fullmatch(plain) else _RESPELLINGS:
        plain = re.sub(pattern, replacement, plain)
    if _NUMBER.fullmatch(plain) or plain in ("true", "false"):
        return "number"
    return "time" if dates.is_date(cell) else "label"


def is_value(cell: str) -> bool:
    return kind_of(cell) != "label" or bool(_AMOUNT.fullmatch(cell) and re.search(r"\d[ .,]", cell))


def names_time(name: str, config: Config) -> bool:
    return name == config.records.time or name.lower() in USUAL_NAMES


class ColumnReader:
    """Reads one column. Its first values settle its kind for good.

    `file_marks` gathers the decimal marks that all columns have shown, for those that show none.
    """

    def __init__(self, name: str, config: Config, dialect: Dialect, file_marks: set[str]) -> None:
        verbatim = name == config.records.key or chosen_type(name, config.records) == "category"
        self.kind: Kind | None = "label" if verbatim else None
        self._name, self._timely, self._timezone = name, names_time(name, config), config.detection.timezone
        self._decimal, self._order = dialect.decimal, dialect.date_order
        self._marks, self._file_marks = set[str](), file_marks
        self._doubt: tuple[str, str] | None = None  # The first cell with two readings: its place and text.
        self._began_empty = False
        self._unit = ""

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
            return _labels(tidy if self._began_empty else cells)
        if self._unit:
            tidy = pc.replace_substring_regex(tidy, rf"(\d) ?\Q{self._unit}\E$", r"\1")
        doubtful = self._study_spelling(tidy)
        if self._doubt is None and doubtful.any():
            row = int(doubtful.argmax())
            self._doubt = f"{origin}, line {lines[row]}", tidy[row].as_py()
        return tidy

    def _usual_kind(self, cells: pa.Array) -> Kind | None:
        if not len(cells):
            return None
        sample = cells.take(np.arange(0, len(cells), len(cells) // SAMPLE_CELLS + 1)).to_pylist()
        if self._timely and all(map(dates.COMPACT.fullmatch, sample)):
            return "time"
        kind = Counter(map(kind_of, sample)).most_common(1)[0][0]
        units = Counter(match[1] for cell in set(sample) if (match := _AMOUNT.fullmatch(cell)))
        for unit, amounts in units.most_common(1):
            if kind == "label" and amounts >= max(FEWEST_AMOUNTS, len(set(sample)) / 2):
                self._unit, kind = unit, "number"
        return kind

    def _study_spelling(self, cells: pa.Array) -> Column:
        """Which cells have two readings."""
        doubtful = np.zeros(len(cells), bool)
        if self.kind == "number":
            plain, point, comma = _spellings(cells)
            shown = {"point": point & ~comma, "comma": comma & ~point}
            self._marks |= {mark for mark, only in shown.items() if only.any()}
            self._file_marks |= self._marks
            doubtful = point & comma & _mask(pc.match_substring(plain, ","))
        elif self.kind == "time" and self._order is None and self._cast(cells) is None:
            self._order, doubtful = dates.find_order(cells)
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
            return dates.parse(cells, self._order, self._timezone)
        values = _numbers(cells, self._mark() or "point")
        odd = np.isnan(values) & _mask(cells.is_valid())
        return np.where(odd, _labels(cells), as_objects(values)) if odd.any() else values

    def _mark(self) -> str | None:
        marks = self._marks or self._file_marks
        return self._decimal or (next(iter(marks)) if len(marks) == 1 else None)

    def _cast(self, cells: pa.Array) -> Column | None:
        """The fast way, for cells that are all in the plainest spelling."""
        try:
            if self.kind == "time":
                return dates.parse_iso(cells)
            if self.kind == "number":
                if self._mark() == "comma":  # A point now parts thousands, and must fail the cast.
                    cells = pc.replace_substring(pc.replace_substring(cells, ".", " "), ",", ".")
                return np.asarray(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
        return None


def _mask(flags: pa.Array) -> Column:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def _tidy(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(list(MISSING))), None, cells)


def _labels(cells: pa.Array) -> Column:
    coded = cells.dictionary_encode(null_encoding="encode")  # So that each label is one Python string.
    return np.asarray(coded.dictionary.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()])


def _spellings(cells: pa.Array) -> tuple[pa.Array, Column, Column]:
    """The bare numerals, which of them can be read with a decimal point, and which with a comma."""
    plain = pc.ascii_lower(pc.utf8_normalize(cells, "NFKC"))
    for pattern, replacement in _RESPELLINGS:
        if pc.any(
            pc.match_substring_regex(plain, pattern)
        ).as_py():  # Searching is far quicker than replacing.
            plain = pc.replace_substring_regex(plain, pattern, replacement)
    point, comma = (_mask(pc.match_substring_regex(plain, f"^{form}$")) for form in (_POINT, _COMMA))
    return plain, point, comma


def _numbers(cells: pa.Array, mark: str) -> Column:
    plain, point, comma = _spellings(cells)
    with_point = pc.replace_substring(plain, ",", "")
    with_comma = pc.replace_substring(pc.replace_substring(plain, ".", ""), ",", ".")
    numerals = pc.if_else(comma if mark == "comma" else comma & ~point, with_comma, with_point)
    return np.asarray(pc.if_else(point | comma, numerals, None).cast(pa.float64()))
