"""What one value means. The same rules serve every source, so "12.5" in a CSV file equals 12.5 in JSON."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from monitor.batch import Column

LONGEST_TEXT = 100  # Longer text is cut, which bounds what a key holds on to.
LONGEST_NAME = 512  # Of a key or a field.
TRUTH = "true or false"
WORDS = {"true": True, "false": False} | dict.fromkeys(
    ["", "-", "na", "n/a", "#n/a", "nan", "null"], math.nan
)
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)")
SOME_DATE = "1970-01-01"

_parse_numbers = msgspec.json.Decoder(list[float | None]).decode


def objects(values: Sequence[Any]) -> Column:
    """A column of `values` as they are. `np.array` would merge arrays into a second dimension."""
    return np.fromiter(values, object, len(values))


def label(value: Any) -> str | None:
    """A key or category as text: 200, 200.0 and "200" are one."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, int) else None


def split(column: Column) -> tuple[Column, Column | None]:
    """The column's numbers (NaN elsewhere), and its texts and arrays (None elsewhere) if it has any.

    True and false are in both: as 1 and 0, and as the text TRUTH.
    """
    if column.ndim == 2:
        arrays = objects(list(column))
        arrays[np.isnan(column).all(axis=1)] = None
        return np.full(len(column), np.nan), arrays
    if column.dtype.kind == "M":
        # Dates are never watched, so it is enough to show that these are dates.
        return np.full(len(column), np.nan), objects([SOME_DATE, None])[np.isnat(column).astype(int)]
    if column.dtype != object:
        return column, None
    values = column.tolist()
    meanings = {text: _meaning(text) for text in {value for value in values if type(value) is str}}
    values = [meanings[value] if type(value) is str else value for value in values]
    is_other = np.array([isinstance(value, (str, np.ndarray)) for value in values], bool)
    mixed = objects(values)
    numbers = np.where(is_other, np.nan, mixed).astype(float)
    is_truth = np.array([type(value) is bool for value in values], bool)
    others = np.where(is_other, mixed, objects([None, TRUTH])[is_truth.astype(int)])
    return numbers, others if (is_other | is_truth).any() else None


def present(others: Column) -> Column:
    return np.array([value is not None for value in others.tolist()], bool)


def _meaning(text: str) -> float | str | Column:
    text = text.strip()
    if NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    if text.startswith("["):
        try:
            return np.array(numbers, float) if (numbers := _parse_numbers(text)) else math.nan
        except (msgspec.DecodeError, ValueError):
            pass
    return WORDS.get(text.lower(), text[:LONGEST_TEXT])
