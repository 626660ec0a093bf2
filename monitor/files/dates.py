"""Dates in the usual spellings. dateutil reads each distinct day once; the clocks are read in bulk."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from monitor.batch import Column
from monitor.errors import InputError

Order = Literal["dmy", "mdy"]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2027-01-31
    r"\d{4}[-/]\d\d$",  # 2027-01
    r"\d{8}t\d{6}",  # 20270131T090000
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",  # 31.01.2027
    r"\d\d?/\d\d?/\d\d",  # 1/31/27
    r"\d\d?[-.]\d\d?[-.]\d\d \d",  # 31.01.27 09:00; without a clock it may be a version.
    rf"(\d\d?\.?[-/ ]?)?{_MONTH}[-/ .].*\d{{4}}",  # 31 Jan 2027, Jan 31 09:00:00 2027
    rf"\d\d?[- ]{_MONTH}[- ]\d\d",  # 31-Jan-27
)
_WEEKDAY, _CLOCK_AND_ZONE = "([a-z]{3,9},? )?", r"([-+:.,/ @\d]|t\d|[a-z]{1,5}$|[ap]m |(utc|gmt)[-+])*"
_DATE = re.compile(f"{_WEEKDAY}({'|'.join(_DAYS)}){_CLOCK_AND_ZONE}", re.ASCII | re.IGNORECASE)
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?: @ |, |[t :_])(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m\b)?(?P<rest>.*))?$"
)
_COMPACT_PARTS = r"^(\d{4})(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d))?"
COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d(\d{6})?")  # A date only under a time's name.
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_MAX_LENGTH = 50


def is_date(cell: str) -> bool:
    return len(cell) <= _MAX_LENGTH and bool(_DATE.fullmatch(cell))


def find_order(cells: pa.Array) -> tuple[Order | None, Column]:
    """The order of day and month if a cell shows it, and which cells could be read in two ways."""
    days = pc.list_element(pc.split_pattern(cells.fill_null(""), " ", max_splits=1), 0).dictionary_encode()
    doubtful = np.zeros(len(days.dictionary), bool)
    for code, day in enumerate(days.dictionary.to_pylist()):
        if match := _DAY_AND_MONTH.match(day):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12 or match[2] == ".":  # Nobody puts the month first with dots.
                return "mdy" if second > 12 else "dmy", np.zeros(len(cells), bool)
            doubtful[code] = first != second
    return None, doubtful[days.indices.to_numpy()]


def parse_iso(cells: pa.Array) -> Column:
    """Raises ArrowInvalid unless all cells are ISO 8601, and all or none have an offset."""
    zoned = re.search(r":.*[-+Z]", cells[0].as_py() or "") if len(cells) else None
    return np.asarray(cells.cast(pa.timestamp("us", "UTC" if zoned else None)))


def parse(cells: pa.Array, order: Order | None, timezone: str) -> Column:
    """NaT where a cell is not a date."""
    cells = pc.replace_substring_regex(cells.fill_null(""), _COMPACT_PARTS, r"\1-\2-\3 \4:\5:\6")
    parts = pc.extract_regex(pc.replace_substring(pc.replace_substring(cells, " ::", ""), "\n", " "), _PARTS)
    hour, minute, second = (_count(parts.field(name)) for name in ("hour", "minute", "second"))
    half = pc.ascii_lower(parts.field("half"))
    am, pm = (pc.equal(half, name).to_numpy(zero_copy_only=False) for name in ("am", "pm"))
    clock = (np.where(am | pm, hour % 12 + 12 * pm, hour) * 60 + minute) * 60 + second
    days = pc.binary_join_element_wise(parts.field("day"), parts.field("rest"), "\n").dictionary_encode()
    known = [_midnight(day, order, timezone) for day in days.dictionary.to_pylist()]
    codes = days.indices.to_numpy()
    local = np.array([day for day, _ in known], "datetime64[us]")[codes] + np.rint(clock * 1e6).astype(
        "m8[us]"
    )
    offsets = np.array([offset for _, offset in known], "m8[s]")[codes]
    if (named := np.isnat(offsets)).any():
        zoned = pc.assume_timezone(pa.array(local), timezone, ambiguous="earliest", nonexistent="latest")
        return np.where(named, np.asarray(zoned), local - offsets)
    return np.asarray(local - offsets)


def _count(digits: pa.Array) -> Column:
    padded = pc.utf8_lpad(pc.replace_substring(digits, ",", "."), 1, "0")
    return np.asarray(padded.cast(pa.float64()))


@lru_cache(maxsize=4096)
def _midnight(text: str, order: Order | None, timezone: str) -> tuple[datetime | None, int | None]:
    """The start of a day that is written without its clock, and its seconds east of UTC.

    The seconds are None for a zone such as CST, whose meaning `timezone` gives.
    """
    day, rest = text.split("\n")
    rest = re.sub(r"(UTC|GMT)(?=[-+])", "", rest)  # dateutil would turn the sign round, as POSIX does.
    spelt = f"{day} 00:00 {rest}".strip()
    numeric = _DAY_AND_MONTH.match(day)
    # dateutil would swap day and month for a cell that breaks the column's order.
    if not (is_date(day) or is_date(spelt)) or (numeric and int(numeric[3 if order == "dmy" else 1]) > 12):
        return None, 0

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None and timezone == "UTC":
            raise InputError(f"zone names such as {name} are ambiguous. Give --timezone, as in Europe/Paris")
        return offset if name else offset or 0

    try:
        day_first = bool(numeric) and order == "dmy"
        moment = parser.parse(spelt if rest else day, default=datetime.min, dayfirst=day_first, tzinfos=zone)
        offset = moment.utcoffset()
    except (ValueError, OverflowError):
        return None, 0
    return moment.replace(tzinfo=None), None if offset is None else int(offset.total_seconds())
