"""The latest rows as they came. They take most of a key's memory, so closed blocks are packed."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled

STEP = 4  # Observations between two looks of the scan.
BLOCK = 64  # Observations between two rounds of the slower work: learning, Gram rows and the baseline.
LARGEST_PACKED = 1e38
ORIGIN_ROWS = 11  # A block is packed round the median of its last values, which outliers leave alone.


class History(NamedTuple):
    open_block: Floats
    packed: Array  # A ring of closed blocks, in single precision.
    origins: Floats  # Each closed block's, per field, so that any offset keeps its detail.

    @classmethod
    def empty(cls, rows: int, width: int) -> "History":
        blocks = rows // BLOCK
        packed = np.zeros((blocks, BLOCK, width), np.float32)
        return cls(np.zeros((BLOCK, width)), packed, np.zeros((blocks, width)))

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
        unpacked = self.origins[slots] + _unit(self.origins)[slots] * self.packed[slots, closed % BLOCK]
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
        _pack(block, history.packed, history.origins, stored // BLOCK - 1)
    count = min(len(rows), BLOCK - at)
    for i in range(count):
        for f in range(block.shape[1]):
            block[at + i, f] = rows[i, f]
    return count


@compiled
def _unit(origins: Floats) -> Floats:
    """A power of two near each origin, so that packing is exact for whole numbers and suits any unit."""
    return np.where(np.abs(origins) > 1e-300, 2.0 ** np.floor(np.log2(np.abs(origins))), 1.0)


@compiled
def _pack(block: Floats, packed: Array, origins: Floats, number: int) -> None:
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
        origins[slot, f] = latest[found // 2]
    origin, unit = origins[slot], _unit(origins[slot])
    for f in range(block.shape[1]):
        inverse = 1 / unit[f]
        for i in range(BLOCK):
            offset = (block[i, f] - origin[f]) * inverse
            bounded = min(max(offset, -LARGEST_PACKED), LARGEST_PACKED)
            packed[slot, i, f] = bounded if np.isfinite(block[i, f]) else np.nan
