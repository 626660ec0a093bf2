"""The latest rows as they came. They take most of a key's memory, so closed blocks are packed."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, inlined, is_finite
from detectors.descriptive import GROUP, middle_values
from detectors.simd import lanes, where

STEP = 4  # Observations between two looks of the scan.
BLOCK = 64  # Observations between two rounds of the slower work: learning, Gram rows and the baseline.
NEVER = 2**62  # A row's index.
LARGEST_PACKED = 1e38
ORIGIN_ROWS = 11  # A block is packed round the median of its last values, which outliers leave alone.


class History(NamedTuple):
    open_block: Floats
    packed: Array  # A ring of closed blocks, in single precision.
    origins: Floats  # Each closed block's, per field, so that any offset keeps its detail.

    @classmethod
    def empty(cls, rows: int, width: int) -> "History":
        blocks = rows // BLOCK
        packed = np.full((blocks, BLOCK, width), np.nan, np.float32)
        return cls(np.full((BLOCK * bool(rows), width), np.nan), packed, np.zeros((blocks, width)))

    @property
    def width(self) -> int:
        return int(self.open_block.shape[1])

    @property
    def capacity(self) -> int:
        return len(self.packed) * BLOCK

    def rows(self, first: int, end: int, stored: int) -> Floats:
        """The observations from `first` up to `end`, or the last `capacity` of them. Infinity is missing."""
        opened = (stored - 1) // BLOCK * BLOCK
        return _unpack(self, max(first, end - self.capacity, opened - self.capacity, 0), end, opened)

    def fill(self, rows: Floats, end: int) -> None:
        """Stores `rows` as the observations up to `end`."""
        stored = end - len(rows)
        while stored < end:
            stored += store(self, stored, rows[stored - end :])


@compiled
def _unpack(history: History, first: int, end: int, opened: int) -> Floats:
    open_block, packed, origins = history
    rows, units = np.empty((max(end - first, 0), open_block.shape[1])), np.empty(open_block.shape[1])
    for number in range(first // BLOCK, -(-end // BLOCK)):
        slot, width = number % len(packed), len(units)
        _set_units(origins[slot], units)
        for row in range(max(first, number * BLOCK), min(end, (number + 1) * BLOCK)):
            for start in range(0, width, GROUP):
                f, at = lanes(start, width, GROUP), row % BLOCK
                value = (
                    origins[slot, f] + units[f] * packed[slot, at, f] if row < opened else open_block[at, f]
                )
                rows[row - first, f] = where(is_finite(value), value, np.nan)
    return rows


@compiled
def store(history: History, stored: int, rows: Floats) -> int:
    """Stores rows up to the end of the open block, and returns how many."""
    (block, packed, origins), at = history, stored % BLOCK
    if not at and stored and len(rows):
        slot = (stored // BLOCK - 1) % len(packed)
        _pack(block, packed[slot], origins[slot], np.empty(block.shape[1]), np.empty((ORIGIN_ROWS, GROUP)))
    count = min(len(rows), BLOCK - at)
    for i in range(count):
        for start in range(0, block.shape[1], GROUP):
            f = lanes(start, block.shape[1], GROUP)
            block[at + i, f] = rows[i, f]
    return count


@inlined
def _set_units(origins: Floats, units: Floats) -> None:
    """A power of two near each origin, so that packing is exact for whole numbers and suits any unit."""
    for f in range(len(origins)):
        units[f] = 2.0 ** np.floor(np.log2(abs(origins[f]))) if abs(origins[f]) > 1e-300 else 1.0


@inlined
def _pack(block: Floats, packed: Array, origins: Floats, units: Floats, ordered: Floats) -> None:
    for start in range(0, len(origins), GROUP):
        f = lanes(start, len(origins), GROUP)
        middle = middle_values(block, f, ordered)[1]
        origins[f] = where(is_finite(middle), middle, 0)
    _set_units(origins, units)
    for start in range(0, len(origins), GROUP):
        f = lanes(start, len(origins), GROUP)
        origin, inverse = origins[f], 1 / units[f]
        for i in range(BLOCK):
            bounded = min(max((block[i, f] - origin) * inverse, -LARGEST_PACKED), LARGEST_PACKED)
            packed[i, f] = where(is_finite(block[i, f]), bounded, np.nan)
