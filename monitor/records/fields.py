"""The kinds of field, and how each becomes columns of numbers. Snapshots store these as they stand."""

import math
import zlib
from typing import Any

import numpy as np
from msgspec import Struct

from monitor.batch import Column
from monitor.records.numerals import base_unit, numeral
from monitor.records.values import TRUTH, has_value, label

OTHER = "(other)"
OR_OTHER = f" or {OTHER}"  # After the value that makes up most of a pool.
POOL_MEMORY = 8  # A pool is named after the value that makes up most of this many.
RESET_SHARE = 0.5  # After a counter has lost more of its value than this, its increase is unknown.
RESTART_SHARE = 0.1  # A total with less than this left has begun again from zero.
JUMP_SHARE, JUMP_STEPS = 0.05, 10  # A total jumps if it moves by this share, and as many usual increases.
HABIT, HABIT_ROWS = 3, 1000  # So many falls within so many rows are a sawtooth, and no news.
GLITCH = 2  # So many wrong totals in a row are no collapse.
ROW_NUMBER, TIMESTAMP = "row number", "timestamp"  # Reasons not to watch a field, as are these two.
FREE_TEXT, ONLY_IN_BASELINE = "identifier or free text", "only in the baseline"


class _Named(Struct, tag_field="kind"):
    name: str


class Field(_Named, kw_only=True):
    """One way to read a name's values. A name whose type has changed has a field for each type."""

    since: int = 0  # The observation with which it came, if that was after the key's first ones.
    succeeds: int = 0  # How many fields its name had before. Those have the first pick of the values.
    unread: list[str | float | int] = []  # The latest run of values that no field read; an array by its size.
    has_complained: bool = False

    @property
    def width(self) -> int:
        return 1

    def reads(self, numbers: Column, others: Column | None) -> Column:
        """Which values are of this field's type."""
        return filled(numbers, others)

    def is_picky(self, has_others: bool) -> bool:
        """Whether such a column may have values that it does not read."""
        return False

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        """The columns of at most `window` observations, the first of which has `index`."""
        return np.full((len(numbers), self.width), np.nan)


class Ignored(Field, tag="ignored"):
    reason: str

    def __str__(self) -> str:
        return f"not watched: {self.reason}"

    @property
    def width(self) -> int:
        return 0

    def reads(self, numbers: Column, others: Column | None) -> Column:
        """Free text that gives way to numbers has changed its type."""
        return filled(numbers, others) & (np.isnan(numbers) | (self.reason != FREE_TEXT))

    def is_picky(self, has_others: bool) -> bool:
        return self.reason == FREE_TEXT


class Map(Field, tag="map"):
    """Names that come and go, such as `pods.*`. Their values are pooled into fields of their own."""

    @property
    def width(self) -> int:
        return 0


class Retired(Field, tag="retired"):
    """Columns that stay empty, such as those of a map's entry that has left."""

    size: int

    @property
    def width(self) -> int:
        return self.size


class Presence(Field, tag="presence"):
    """Only whether a record has the field: the detectors watch how often a column is missing."""

    reason: str | None = None  # Why the values are not watched. None while there are too few to tell.

    def __str__(self) -> str:
        return f"presence only: {self.reason or 'rare'}"

    def reads(self, numbers: Column, others: Column | None) -> Column:
        return filled(numbers, others) & (self.reason is not None)

    def is_picky(self, has_others: bool) -> bool:
        return self.reason is None

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        return np.where(filled(numbers, others), 1.0, np.nan)[:, None]


class Scalar(Field):
    strict: bool = False  # Whether true and false are unreadable, rather than 1 and 0.
    unit: str = ""

    @property
    def scale(self) -> float:
        """How many base units, such as seconds or bytes, the field's own unit is."""
        return base_unit(self.unit)[1]

    def reads(self, numbers: Column, others: Column | None) -> Column:
        return ~np.isnan(self.values(numbers, others))

    def is_picky(self, has_others: bool) -> bool:
        return has_others

    def values(self, numbers: Column, others: Column | None) -> Column:
        """In the field's unit, and NaN where they are missing or unreadable."""
        if others is None:
            return numbers
        values, rows = numbers.copy(), np.flatnonzero(numbers == numbers)
        values[rows] /= [self._divisor(other) for other in others[rows].tolist()]
        return values

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        return self.values(numbers, others)[:, None]

    def _divisor(self, other: str | Column | None) -> float:
        base, scale = base_unit(self.unit)
        if type(other) is str and (written := numeral(other)) and written.unit:
            return scale if base_unit(written.unit)[0] == base else math.nan
        if self.strict and type(other) is str and other == TRUTH:
            return math.nan
        return 1.0  # Among "120 ms", a bare 95 is in milliseconds.


class Number(Scalar, tag="number"):
    flag: bool = False

    def __str__(self) -> str:
        return "flag" if self.flag else "number" + f" in {self.unit}" * bool(self.unit)


class Counter(Scalar, tag="counter"):
    """A running total, watched by its increase from one value to the next."""

    last: float = math.nan
    falls: int = 0  # Since they were last reviewed.

    def __str__(self) -> str:
        return "counter"

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        numbers = self.values(numbers, others)
        rows = np.flatnonzero(numbers == numbers)
        totals = np.concatenate(([self.last], numbers[rows]))
        steps = totals[1:] - totals[:-1]
        if (fell := steps < 0).any():
            self.falls += int(fell.sum())
            # What was added across a restart is unknown. A small fall is a record out of order.
            steps[fell & (totals[1:] < RESET_SHARE * totals[:-1])] = np.nan
        self.last = float(totals[-1])
        increases = np.full((len(numbers), 1), np.nan)
        increases[rows, 0] = steps
        return increases


class Falls(Counter, tag="falls"):
    """The sum of a total's collapses. Among its increases, each would pass for one odd value."""

    step: float = 1.0  # The usual increase.
    recent: list[float] = []  # The last totals.
    lost: float = 0.0
    undo: tuple[float, float] = (math.inf, 0.0)  # The total and `lost` before the last collapse.
    collapses: list[int] = []  # The indexes of the last ones.

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        numbers = self.values(numbers, others)
        rows, known = np.flatnonzero(numbers == numbers), len(self.recent)
        totals = np.concatenate((self.recent, numbers[rows]))
        least = np.maximum(JUMP_SHARE * totals[:-1], JUMP_STEPS * self.step)
        lost = np.full((len(numbers), 1), self.lost)
        for at in (np.flatnonzero(np.abs(totals[1:] - totals[:-1]) > least) + 1).tolist():
            if at >= known:
                row = int(rows[at - known])
                earlier = totals[max(at - GLITCH - 1, 0) : at]
                before = earlier[earlier <= earlier.min() + JUMP_STEPS * self.step][-1]  # Not a spike.
                self._jump(float(before), float(totals[at]), index + row)
                lost[row:] = self.lost
        self.recent = totals[-GLITCH - 1 :].tolist()
        return lost

    def _jump(self, before: float, total: float, index: int) -> None:
        least = JUMP_STEPS * self.step
        if total >= self.undo[0] and before < self.undo[0]:
            self.lost, self.undo = self.undo[1], (math.inf, 0.0)
        elif max(RESTART_SHARE * before, least) < total < before - max(JUMP_SHARE * before, least):
            self.collapses = [*(at for at in self.collapses if index - at < HABIT_ROWS), index][-HABIT:]
            if len(self.collapses) < HABIT:
                self.lost, self.undo = self.lost + total - before, (before, self.lost)


class Vector(Field, tag="array"):
    size: int

    def __str__(self) -> str:
        return f"array of {self.size} numbers"

    @property
    def width(self) -> int:
        return self.size

    def reads(self, numbers: Column, others: Column | None) -> Column:
        values = [None] * len(numbers) if others is None else others.tolist()
        return np.array([type(value) is np.ndarray and len(value) == self.size for value in values], bool)

    def is_picky(self, has_others: bool) -> bool:
        return True

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        rows = np.full((len(numbers), self.size), np.nan)
        for row, value in enumerate(() if others is None else others.tolist()):
            if type(value) is np.ndarray and len(value) == self.size:
                rows[row] = value
        rows[np.isinf(rows)] = np.nan
        return rows


class Spare(Struct):
    """A column lent to a category that came later, until a whole window has passed without it."""

    label: str | None = None
    previous: str | None = None
    since: int = 0
    last_used: int = 0


class Category(Field, tag="category"):
    """A 0/1 column for each known value, then spare columns, then pools that all other values share."""

    labels: dict[str, int]
    spares: list[Spare]
    pools: list[list[tuple[int, str]]]  # Each pool's latest values, with their indexes.

    def __str__(self) -> str:
        count = "many" if len(self.pools) > 1 else len(self.labels)
        return f"category of {count} value{'s' * (count != 1)}"

    @property
    def width(self) -> int:
        return len(self.labels) + len(self.spares) + len(self.pools)

    def reads(self, numbers: Column, others: Column | None) -> Column:
        """Any text, and the numbers that it knows. Others count too, but may mean a change of type."""
        if others is None:
            known = {n for n in set(numbers[numbers == numbers].tolist()) if label(n) in self.labels}
            return np.fromiter(map(known.__contains__, numbers.tolist()), bool, len(numbers))
        read = np.array([type(other) is str for other in others.tolist()], bool)
        if (rows := numbers == numbers).any():
            read[rows] = [text in self.labels for text in labels_of(numbers[rows], others[rows])]
        return read

    def is_picky(self, has_others: bool) -> bool:
        return True

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        rows = np.zeros((len(numbers), self.width))
        self.pools = [pool[-POOL_MEMORY:] for pool in self.pools]
        for row, value in enumerate(labels_of(numbers, others)):
            if value is None:
                rows[row] = np.nan
            elif value in self.labels:
                rows[row, self.labels[value]] = 1
            else:
                rows[row, len(self.labels) + self._place(value, index + row, window)] = 1
        return rows

    def _place(self, value: str, index: int, window: int) -> int:
        for place, spare in enumerate(self.spares):
            if spare.label == value:
                spare.last_used = index
                return place
        for place, spare in enumerate(self.spares):
            if spare.label is None or index - spare.last_used > window:
                self.spares[place] = Spare(value, spare.label, index, index)
                return place
        pool = zlib.crc32(value.encode(errors="replace")) % len(self.pools)
        self.pools[pool].append((index, value))
        return len(self.spares) + pool

    def label_at(self, column: int, index: int) -> str:
        """What `column` stood for at the observation `index`, one of those last encoded."""
        lent = [spare.label if spare.since <= index else spare.previous for spare in self.spares]
        pooled = [_pool_label([value for at, value in pool if at <= index]) for pool in self.pools]
        return [*self.labels, *lent, *pooled][column] or OTHER


def _pool_label(values: list[str]) -> str:
    latest = values[-POOL_MEMORY:]
    return next((value + OR_OTHER for value in latest if 2 * latest.count(value) > len(latest)), OTHER)


def labels_of(numbers: Column, others: Column | None) -> list[str | None]:
    if others is None:
        labels = {number: label(number) for number in set(numbers[numbers == numbers].tolist())}
        return list(map(labels.get, numbers.tolist()))
    texts: list[Any] = others.tolist()
    if set(map(type, texts)) == {str} and TRUTH not in texts:
        return texts
    return list(map(_label, numbers.tolist(), texts))


def _label(number: float, other: str | Column | None) -> str | None:
    if type(other) is np.ndarray:
        return OTHER
    return other if type(other) is str and other != TRUTH else label(number)


def filled(numbers: Column, others: Column | None) -> Column:
    has_number: Column = numbers == numbers
    return has_number if others is None else has_number | has_value(others)


AnyField = Ignored | Map | Retired | Presence | Number | Counter | Falls | Vector | Category
