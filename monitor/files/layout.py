"""Where the table is in a delimited text: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from monitor.errors import InputError
from monitor.files.cells import is_value
from monitor.files.options import Dialect
from monitor.records.values import NO_VALUE

SEPARATORS = "\t;|, "
SAMPLE_ROWS, BODY_ROWS = 500, 30  # The first rows, and the last of those, which are taken as typical.

_NO_NAME = re.compile(r"^#[A-Z].*[!?]$| -?\d+[.,]\d+$")

Rows = list[tuple[int, list[str]]]  # Each with the number of its last line.


@dataclass(frozen=True)
class TableLayout:
    separator: str
    names: list[str]
    skipped: int  # The lines above the first row.
    header: str  # As it is written, for files that were joined with theirs.


def find_layout(head: str, origin: str, dialect: Dialect) -> TableLayout:
    separator = dialect.separator or _find_separator(head)
    rows = _sample(head, separator)
    if not rows:
        raise InputError(f"{origin} is empty")
    width = _usual_width(rows)[0]
    if dialect.header_line is None:
        number, header = _find_header(rows, width, origin)
    else:
        number, header = dialect.header_line, []
    line = "".join(head.split("\n", number)[:number][-1:])
    if dialect.header_line:
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    is_named = _name_count(header, width) > 0
    skipped = _units_line(rows, number) or number if is_named else number
    header += [""] * (width - len(header))
    return TableLayout(separator, _distinct(header), skipped, line * is_named)


def _sample(head: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    try:
        return list(islice((row for row in rows if any(row[1])), SAMPLE_ROWS))
    except csv.Error:  # An open quote, which the parser reports with its line.
        return [(1, head.split("\n", 1)[0].split(separator))]


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    counts = Counter([len(row) for _, row in rows if not row[0].startswith("# ")] or [1])
    width = max(counts, key=lambda width: (counts[width], width))
    return width, counts[width] / counts.total()


def _find_separator(head: str) -> str:
    """Of the separators that give a regular table, the one that lays bare the most numbers and dates."""
    scores = {}
    for separator in filter(head.__contains__, SEPARATORS):
        rows = _sample(head, separator)
        width, share = _usual_width(rows)
        if width > 1 and share >= 0.5 and not _is_one_column(rows, separator, share):
            values = sum(len(cell) for _, row in rows[-BODY_ROWS:] for cell in row if is_value(cell))
            scores[separator] = separator != " ", values, share
    return max(scores, key=scores.__getitem__, default=";")  # One column may hold decimal commas.


def _is_one_column(rows: Rows, separator: str, regular_share: float) -> bool:
    """Does the separator only split values, such as 12,5 under a one-word header?"""
    if separator == " ":
        return regular_share < 1 and not all(is_value(cell) for cell in rows[-1][1] if cell)
    joined = [",".join(row) for _, row in rows[1:]]
    return separator == "," and len(rows[0][1]) == 1 and all(re.fullmatch(r"-?\d+(,\d+)?", v) for v in joined)


def _find_header(rows: Rows, width: int, origin: str) -> tuple[int, list[str]]:
    """The header is the fullest row above the first one that looks like the body."""
    body = [row for _, row in rows[len(rows) // 2 :][-BODY_ROWS:] if len(row) == width]
    valued = [c for c in range(width) if 2 * sum(is_value(row[c]) for row in body) > len(body)]

    def is_body(row: list[str]) -> bool:
        cells = [row[c] for c in valued if c < len(row) and row[c].lower() not in NO_VALUE]
        return 2 * len(row) > width and bool(cells) and all(map(is_value, cells))

    first = next((i for i, (_, row) in enumerate(rows) if is_body(row)), len(rows))
    if first == 0:
        counted = [cell for cell in rows[0][1] if cell]  # pandas names columns 0, 1, 2...
        return rows[0] if width > 1 and counted == list(map(str, range(max(len(counted), 2)))) else (0, [])
    # A title stands further up than the header, and a row of units further down, with fewer names.
    above = rows[:first] if valued else rows[: len(rows) // 2 + 1][::-1]
    line, header = max(reversed(above), key=lambda row: _name_count(row[1], width))
    if not _name_count(header, width):
        return 0, []
    if header[0].startswith("#"):  # As numpy.savetxt writes a header, or a comment above a bare table.
        header = [name for name in (header[0].lstrip("# "), *header[1:]) if name]
        return line, header if len(header) == width else []
    if len(header) == 1 < width - 1:
        return line, []
    if any(any(row[len(header) :]) for row in body):
        raise InputError(
            f"{origin}, line {line}: the header has {len(header)} names but the rows have {width} cells. "
            "Quote values that hold the separator, or give --separator or --header-line"
        )
    return line, header


def _units_line(rows: Rows, header_line: int) -> int | None:
    """A row of units has words where the rows below have numbers, and nothing in common with them."""
    below = [row for row in rows if row[0] > header_line][: BODY_ROWS + 1]
    if len(below) < 2 or any(map(is_value, below[0][1])):
        return None
    columns = zip(below[0][1], zip(*(row for _, row in below[1:]), strict=False), strict=False)
    words = [(cell, rest) for cell, rest in columns if cell.lower() not in NO_VALUE]
    is_units = any(2 * sum(map(is_value, rest)) > len(rest) for _, rest in words)
    return below[0][0] if is_units and not any(cell in rest for cell, rest in words) else None


def _name_count(row: list[str], width: int) -> int:
    """How many of the cells are words. A gap, a spreadsheet's error or "about 6.2" is a row's."""
    names = {
        cell for cell in row if re.search(r"\w", cell) and not _NO_NAME.search(cell) and not is_value(cell)
    }
    return sum(name.lower() not in NO_VALUE for name in names) if len(row) <= width + 1 else 0


def _distinct(header: list[str]) -> list[str]:
    """Name unnamed columns by their place, and number repeated names."""
    seen: Counter[str] = Counter()
    names = []
    for place, cell in enumerate(header, 1):
        name = cell.strip() or f"column{place}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
