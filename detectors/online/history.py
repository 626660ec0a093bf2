"""The latest rows as they came. They take most of a key's memory, so closed blocks are packed."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats, compiled

STEP = 4  # Observations between two looks of the scan.
BLOCK = 64  # Observations between two rounds of the slower work: learning, Gram rows and the baseline.
FEWEST_BLOCKS = 4  # Even a small window needs this many to learn from.
LARGEST_PACKED = 1e38
ORIGIN_ROWS = 11  # A block is packed round the median of its last values, which outliers leave alone.


@dataclass(slots=True)
class History:
    open_block: Floats
    packed: Array  # A ring of closed blocks, in single precision.
    units: Floats  # Each closed block's origin and scale, per field, so that any offset keeps its detail.
    count: int = 0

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

    def append(self, rows: Floats) -> int:
        """Stores rows up to the end of the open block, and returns how many."""
        at = self.count % BLOCK
        if not at and self.count:
            _pack(self.open_block, self.packed, self.units, self.count // BLOCK - 1)
        rows = rows[: BLOCK - at]
        self.open_block[at : at + len(rows)] = rows
        self.count += len(rows)
        return len(rows)

    def rows(self, first: int, end: int) -> Floats:
        """The observations from `first` up to `end`, or the last `capacity` of them. Infinity is missing."""
        opened = (self.count - 1) // BLOCK * BLOCK
        numbers = np.arange(max(first, end - self.capacity, opened - self.capacity), end)
        closed = numbers[numbers < opened]
        slots = closed // BLOCK % len(self.packed)
        unpacked = self.units[slots, 0] + self.units[slots, 1] * self.packed[slots, closed % BLOCK]
        return finite(np.concatenate([unpacked, self.open_block[numbers[len(closed) :] % BLOCK]]))

    def widen(self, width: int) -> None:
        self.open_block, self.packed, self.units = (
            widened(array, width) for array in (self.open_block, self.packed, self.units)
        )


def finite(rows: Floats) -> Floats:
    return np.where(np.isinf(rows), np.nan, rows)


def widened(array: Array, width: int, fill: float = np.nan) -> Array:
    """With more columns on the right of its last axis."""
    padding = [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])]
    return np.pad(array, padding, constant_values=fill)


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
        for i in range(BLOCK):
            offset = (block[i, f] - origin) / scale
            bounded = min(max(offset, -LARGEST_PACKED), LARGEST_PACKED)
            packed[slot, i, f] = bounded if np.isfinite(block[i, f]) else np.nan
