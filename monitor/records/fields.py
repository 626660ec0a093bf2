"""The kinds of field, and how each becomes columns of numbers. Snapshots store these as they stand."""

import math
import zlib

import numpy as np
from msgspec import Struct

from monitor.batch import Column
from monitor.records.values import label, present

OTHER = "(other)"
POOL_MEMORY = 8  # A pool is named after the value that makes up most of this many.
RESET_SHARE = 0.5  # A counter that loses more of its value than this has restarted.


class Field(Struct, tag_field="kind"):
    name: str

    @property
    def width(self) -> int:
        return 1

    def misfits(self, numbers: Column, others: Column | None) -> Column | None:
        """Which values are of the wrong type. None if there can be none in such columns."""
        return None

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        """The columns of at most `window` observations, the first of which has `index`."""
        return numbers[:, None]


class Ignored(Field, tag="ignored"):
    reason: str

    def __str__(self) -> str:
        return f"not watched: {self.reason}"

    @property
    def width(self) -> int:
        return 0


class Scalar(Field):
    strict: bool = False  # Whether true and false are wrong, rather than 1 and 0.

    def misfits(self, numbers: Column, others: Column | None) -> Column | None:
        return None if others is None else present(others) & (self.strict | np.isnan(numbers))


class Number(Scalar, tag="number"):
    flag: bool = False

    def __str__(self) -> str:
        return "flag" if self.flag else "number"


class Counter(Scalar, tag="counter"):
    """A running total, watched by its increase from one value to the next."""

    last: float = math.nan
    falls: int = 0  # Since they were last reviewed.

    def __str__(self) -> str:
        return "counter"

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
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


class Vector(Field, tag="array"):
    size: int

    def __str__(self) -> str:
        return f"array of {self.size} numbers"

    @property
    def width(self) -> int:
        return self.size

    def misfits(self, numbers: Column, others: Column | None) -> Column:
        values = [None] * len(numbers) if others is None else others.tolist()
        odd = [value is not None and (type(value) is str or len(value) != self.size) for value in values]
        return np.where(np.isnan(numbers), odd, True)

    def encode(self, numbers: Column, others: Column | None, index: int, window: int) -> Column:
        rows = np.full((len(numbers), self.size), np.nan)
        for row, value in enumerate(() if others is None else others.tolist()):
            if value is not None:
                rows[row] = value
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
    return next((f"{value} or {OTHER}" for value in latest if 2 * latest.count(value) > len(latest)), OTHER)


def labels_of(numbers: Column, others: Column | None) -> list[str | None]:
    texts = [None] * len(numbers) if others is None else others.tolist()
    return [
        label(number) if text is None or number == number else text if type(text) is str else OTHER
        for number, text in zip(numbers.tolist(), texts, strict=True)
    ]


AnyField = Ignored | Number | Counter | Vector | Category
