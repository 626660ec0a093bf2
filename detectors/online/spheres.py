"""The sphere counts: spheres round half of the baseline, which a healthy stream keeps filling."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, subroutine
from detectors.gram import WIDE, distances_to, paired, room_for_pairs, squared_distances
from detectors.simd import lanes, where

LONG_AGO = 30_000


class Spheres(NamedTuple):
    squared_radii: Array
    filled: Array  # By the baseline's other half,
    others: Array  # which has so many rows.
    crowding: Floats  # How many spheres a row fills at once.
    idle: Array  # Per sphere, the rows since one fell inside.

    @classmethod
    def around(cls, centres: Array, others: Array) -> "Spheres":
        (fields, count), distances = centres.shape, squared_distances(centres, centres)
        ties = distances <= 0
        # Tied centres share the first one's sphere, which reaches to the nearest distinct centre.
        first, distances[ties] = ties.argmax(axis=1) == np.arange(count), np.inf
        squared_radii = np.where(first, distances.min(axis=0) * 2 ** (-2 / max(fields, 1)), 0)
        rows, spheres = np.divmod(np.flatnonzero(squared_distances(others, centres) < squared_radii), count)
        crowding = max((np.bincount(rows) ** 2).sum() / max(len(rows), 1), 1.0)
        filled, idle = np.bincount(spheres, minlength=count) > 0, np.full(count, LONG_AGO, np.int32)
        return cls(squared_radii, filled, np.array([others.shape[1]]), np.array([crowding]), idle)

    @classmethod
    def none(cls) -> "Spheres":
        return cls(
            np.zeros(0, np.float32), np.zeros(0, bool), np.ones(1, int), np.ones(1), np.zeros(0, np.int32)
        )


@subroutine
def count_empty(spheres: Spheres, centres: Array, block: Array, taken: int) -> float:
    """Takes a block of points. `taken` counts all so far.

    Returns the evidence that the latest leave more spheres empty than as many of the baseline's own did.
    """
    squared_radii, filled, others, crowding, idle = spheres
    pairs, met, met_norms = room_for_pairs(len(centres))
    met_norms[lanes(0, WIDE, WIDE)] = paired(block, lanes(0, WIDE, WIDE), met, np.int64(-2))
    for start in range(0, len(idle), WIDE):
        at = lanes(start, len(idle), WIDE)
        norms, radii, rows = paired(centres, at, pairs, np.int64(1)), squared_radii[at], idle[at]
        for i in range(block.shape[1]):
            rows = where(distances_to(pairs, norms, met, met_norms, i) < radii, 0, rows + 1)
        idle[at] = min(rows, LONG_AGO)
    if taken < others[0]:
        return 0.0
    lost = gained = 0
    for j in range(len(filled)):
        hit = idle[j] < others[0]
        lost += filled[j] & ~hit
        gained += hit & ~filled[j]
    return float(max(lost - gained, 0) ** 2 / (2 * crowding[0] * max(lost + gained, 1)))
