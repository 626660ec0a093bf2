"""The relations between fields: every pair's rank correlation in the latest blocks, against its past."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, f32, inlined, subroutine
from detectors.online.history import BLOCK
from detectors.online.scan import GROUP, Scan
from detectors.online.scores import KINDS, POOLED
from detectors.simd import Vector, as_float32, greatest, inside, lanes, total, where

MOST_PAIRED = 1024  # Columns. Pairs grow with the square of the width.
FAST, SLOW = 3, 16  # Blocks that the two running means reach back.
FAST_VARIANCE = 0.13  # Of the difference of those means, as a share of one block's.


class Pairs(NamedTuple):
    """Fisher's transform of each pair's correlation, in the order (1, 0), (2, 0), (2, 1) …"""

    fast: Array
    slow: Array
    blocks: Array  # Per field, those since it last changed.
    best: Array  # The two fields with the greatest evidence in the last block.

    @classmethod
    def unknown(cls, width: int) -> "Pairs":
        paired = min(width, MOST_PAIRED)
        fast, slow = (np.zeros(paired * (paired - 1) // 2, np.float32) for _ in range(2))
        return cls(fast, slow, np.zeros(width, np.float32), np.zeros(2, np.int64))


@subroutine
def compare_pairs(pairs: Pairs, scan: Scan, inflation: Array, masked: Array, end: int) -> float:
    """Takes the block that ends at `end`, and returns the greatest evidence of any pair."""
    (fast, slow, blocks, best), width = pairs, min(len(pairs.blocks), MOST_PAIRED)
    series, unit = (
        np.empty((width, BLOCK), np.float32),
        np.zeros((-(-width // GROUP), BLOCK, GROUP), np.float32),
    )
    discount, skews, spikes = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for f in range(width):
        k = POOLED + KINDS * f
        spikes[f] = _standardise(scan.block[k], series[f])
        blocks[f] = min(blocks[f] + 1, SLOW) if scan.start[k] <= end - BLOCK and not masked[f] else 0
        discount[f] = 1 / min(inflation[k], BLOCK)
        skews[f] = max(abs(scan.upper_skew[k]), abs(scan.lower_skew[k]))
    for f in range(width):
        for i in range(BLOCK):
            unit[f // GROUP, i, f % GROUP] = series[f, i]
    squares, strongest = np.empty(width, np.float32), f32(0)
    for f in range(1, width):
        recent, usual, top = fast[f * (f - 1) // 2 :], slow[f * (f - 1) // 2 :], f32(0)
        for start in range(0, f, GROUP):
            g = lanes(start, f, GROUP)
            r = _products(series[f], unit[start // GROUP]) / (1 + BLOCK * spikes[f] * spikes[g])
            z, n = r * (1 + r * r * (1 / 3 + r * r / 5)), max(min(blocks[g], blocks[f]), 1)
            latest = (z - usual[g]) * (z - usual[g]) * (n - 1) / n
            new_recent, new_usual = recent[g] + (z - recent[g]) / min(n, FAST), usual[g] + (z - usual[g]) / n
            recent[g], usual[g], gap = new_recent, new_usual, new_recent - new_usual
            # A product forgets as fast as the quicker of its two fields.
            square = max(latest, gap * gap / FAST_VARIANCE) * max(discount[g], discount[f])
            square /= 1 + skews[f] * skews[g]  # Two rare flags that coincide once do not correlate.
            squares[g], top = square, max(top, where(inside(g), square, 0))
        if greatest(top) > strongest:
            strongest, best[0], best[1] = greatest(top), f, 0
            while squares[best[1]] < strongest:
                best[1] += 1
    return float(strongest * BLOCK / 2 - np.log(max(len(fast), 1)))


@inlined
def _standardise(scores: Array, unit: Array) -> float:
    """Centres a block at unit length. Returns nearly 1 if one row is all that varies, and 0 from eight."""
    rows = lanes(0, BLOCK, BLOCK)
    centred = as_float32(scores[rows]) - total(as_float32(scores[rows])) / BLOCK
    unit[rows] = scaled = centred * (1 / np.sqrt(total(centred * centred) + 1))
    return float(max(total(scaled * scaled * scaled * scaled) - 1 / 8, 0.0))


@inlined
def _products(series: Array, unit: Array) -> Vector:
    """Of one series with each column of `unit`. Four sums side by side hide the latency of each."""
    g = lanes(0, GROUP, GROUP)
    a = b = c = d = f32(0)
    for quarter in range(BLOCK // 4):
        i = 4 * quarter
        a, b = a + series[i] * unit[i, g], b + series[i + 1] * unit[i + 1, g]
        c, d = c + series[i + 2] * unit[i + 2, g], d + series[i + 3] * unit[i + 3, g]
    return a + b + c + d
