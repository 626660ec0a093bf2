"""The latest rows as they came. They take most of a key's memory, so closed blocks are packed."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled

STEP = 4  # Observations between two looks of the scan.
BLOCK = 64  # Observations between two rounds of the slower work: learning, Gram rows and the baseline.
FEWEST_BLOCKS = 4  # Even a small window needs this many to learn from.
LARGEST_PACKED = 1e38
ORIGIN_ROWS = 11  # A block is packed round the median of its last values, which outliers leave alone.


class History(NamedTuple):
    open_block: Floats
    packed: Array  # A ring of closed blocks, in single precision.
    units: Floats  # Each closed block's origin and scale, per field, so that any offset keeps its detail.

    @classmethod
    def empty(cls, window: int, width: int) -> "History":
        blocks = max(window // BLOCK, FEWEST_BLOCKS)
        packed = np.zeros((blocks, BLOCK, width), np.float32)
        return cls(np.zeros((BLOCK, width)), packed, np.zeros((blocks, 2, width)))

    @property
    def width(self) -> int:
        return int(self.open_block.shape[1])

    @property
    def capacity(self) -> int:
        return len(self.packed) * BLOCK

    def rows(self, first: int, end: int, stored: int) -> Floats:
        """The observations from `first` up to `end`, or the last `capacity` of them. Infinity is missing."""
        opened = (stored - 1) // BLOCK * BLOCK
        numbers = np.arange(max(first, end - self.capacity, opened - self.capacity), end)
        closed = numbers[numbers < opened]
        slots = closed // BLOCK % len(self.packed)
        unpacked = self.units[slots, 0] + self.units[slots, 1] * self.packed[slots, closed % BLOCK]
        return finite(np.concatenate([unpacked, self.open_block[numbers[len(closed) :] % BLOCK]]))

    def widened(self, width: int) -> "History":
        return History(*(widened(array, width) for array in self))


def finite(rows: Floats) -> Floats:
    return np.where(np.isinf(rows), np.nan, rows)


def widened(array: Array, width: int, fill: float = np.nan) -> Array:
    """With more columns on the right of its last axis."""
    added = np.full((*array.shape[:-1], width - array.shape[-1]), fill, array.dtype)
    return np.concatenate([array, added], axis=-1)


@compiled
def store(history: History, stored: int, rows: Floats) -> int:
    """Stores rows up to the end of the open block, and returns how many."""
    block, at = history.open_block, stored % BLOCK
    if not at and stored and len(rows):
        _pack(block, history.packed, history.units, stored // BLOCK - 1)
    count = min(len(rows), BLOCK - at)
    for i in range(count):
        for f in range(block.shape[1]):
            block[at + i, f] = rows[i, f]
    return count


@compiled
def _pack(block: Floats, packed: Array, units: Floats, number: int) -> None:
    slot = number % len(packed)
    latest = np.zeros(ORIGIN_ROWS)
    for f in range(block.shape[1]):
        found = 0
        for value in block[::-1, f]:
            if np.isfinite(value):
                at = found
                while at and latest[at - 1] > value:
                    latest[at] = latest[at - 1]
                    at -= 1
                latest[at], found = value, found + 1
                if found == ORIGIN_ROWS:
                    break
        origin = latest[found // 2]
        scale = 2.0 ** np.floor(np.log2(abs(origin))) if abs(origin) > 1e-300 else 1.0
        units[slot, 0, f], units[slot, 1, f] = origin, scale
        inverse = 1 / scale
        for i in range(BLOCK):
            offset = (block[i, f] - origin) * inverse
            bounded = min(max(offset, -LARGEST_PACKED), LARGEST_PACKED)
            packed[slot, i, f] = bounded if np.isfinite(block[i, f]) else np.nan
