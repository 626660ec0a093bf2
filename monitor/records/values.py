"""What one value means. The same rules serve every source, so "12.5" in a CSV file equals 12.5 in JSON."""

import math
import re
from contextlib import suppress
from itertools import filterfalse, repeat
from operator import is_not
from typing import Any

import msgspec
import numpy as np

from monitor.batch import Column, objects
from monitor.records.numerals import PLAIN, Mark, base_unit, numeral

LONGEST_TEXT = 100  # Longer text is cut, which bounds what a key holds on to.
LONGEST_NAME = 512  # Of a key or a field.
TRUTH = "true or false"
INFINITE = "inf"
MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "null"])
# Among numbers and dates, more words are missing values. Among labels, these may be labels.
NO_VALUE = MISSING | {"<na>", "-nan", "nat", "none", "nil", "\\n", "--", "?"}
NO_NUMBER = NO_VALUE | {sign + word for sign in ("", "+", "-") for word in (INFINITE, "infinity")}
SOME_DATE = "1970-01-01"

# Most identifiers and messages. No number begins with a letter or a slash, or has a digit after a, b, c or f.
_MERE_TEXT = re.compile(rf"(?=\S.{{4,{LONGEST_TEXT - 2}}}\S\Z)(?:[A-Za-z/]|[^[].*?[abcf]\d)", re.DOTALL)
_parse_numbers = msgspec.json.Decoder(list[float | None]).decode


def label(value: Any) -> str | None:
    """A key or category as text: 200, 200.0 and "200" are one."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, int) else None


def split(column: Column, mark: Mark | None = None) -> tuple[Column, Column | None]:
    """The column's numbers (NaN elsewhere), and its texts and arrays (None elsewhere) if it has any.

    What may be a number or a label is in both: "420 ms" as 0.42 and as written, true as 1 and as TRUTH.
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
    if set(map(type, values)) <= {str, type(None)}:
        return _split_texts(column, values, mark)
    meanings = {text: meaning(text, mark) for text in {value for value in values if type(value) is str}}
    pairs = [meanings[value] if type(value) is str else _typed(value) for value in values]
    numbers, others = zip(*pairs, strict=True) if pairs else ((), ())
    has_others = any(other is not None for other in others)
    return np.array(numbers, float), objects(others) if has_others else None


def _split_texts(column: Column, texts: list[str | None], mark: Mark | None) -> tuple[Column, Column | None]:
    """The same, quickly, for a column of text alone."""
    distinct = {text for text in set(texts) if text is not None}
    meanings = {text: meaning(text, mark) for text in filterfalse(_MERE_TEXT.match, distinct)}
    numbers: dict[Any, float] = {text: number for text, (number, _) in meanings.items() if number == number}
    others: dict[Any, Any] = {text: other for text, (_, other) in meanings.items() if other is not text}
    has_others = len(others) < len(distinct) or any(other is not None for other in others.values())
    if has_others and others:
        column = np.fromiter(map(others.get, texts, texts), object, len(texts))
    found = map(numbers.get, texts, repeat(math.nan))
    return np.fromiter(found, float, len(texts)) if numbers else np.full(
        len(texts), np.nan
    ), column if has_others else None


def has_value(others: Column) -> Column:
    return np.fromiter(map(is_not, others.tolist(), repeat(None)), bool, len(others))


def meaning(text: str, mark: Mark | None) -> tuple[float, str | Column | None]:
    """A text's number, in its base unit, and what else is to be kept of it."""
    text = text.strip()
    if PLAIN.fullmatch(text) and mark != "comma":
        return float(text), None
    if (word := text.lower()) in MISSING:
        return math.nan, None
    if word in ("true", "false"):
        return word == "true", TRUTH
    if text.startswith("["):
        with suppress(msgspec.DecodeError, ValueError):
            return math.nan, np.array(numbers, float) if (numbers := _parse_numbers(text)) else None
    if written := numeral(text):
        return written.value(mark) * base_unit(written.unit)[1], None if PLAIN.fullmatch(text) else text
    return math.nan, text[:LONGEST_TEXT]


def _typed(value: Any) -> tuple[float | None, str | Column | None]:
    if type(value) is np.ndarray:
        return math.nan, value
    return value, TRUTH if type(value) is bool else None
