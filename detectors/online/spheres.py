"""The sphere counts: spheres round half of the baseline, which a healthy stream keeps filling."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.gram import squared_distances

LONG_AGO = 30_000


class Spheres(NamedTuple):
    squared_radii: Array
    filled: Array  # By the baseline's other half.
    crowding: Floats  # How many spheres a row fills at once, and the size of that other half.
    idle: Array  # Per sphere, the rows since one fell inside.

    @classmethod
    def around(cls, centres: Array, others: Array) -> "Spheres":
        distances = squared_distances(centres, centres)
        ties = distances <= 0
        nearest = np.where(ties, np.inf, distances).min(axis=1)
        # Tied centres share the first one's sphere, which reaches to the nearest distinct centre.
        first = ties.argmax(axis=1) == np.arange(len(centres))
        squared_radii = np.where(first, nearest * 2 ** (-2 / max(centres.shape[1], 1)), 0).astype(np.float32)
        inside = squared_distances(others, centres) < squared_radii
        hits = inside.sum(axis=1)
        crowding = np.array([max((hits**2).sum() / max(hits.sum(), 1), 1), len(others)])
        return cls(squared_radii, inside.sum(axis=0) > 0, crowding, np.full(len(centres), LONG_AGO, np.int16))


@compiled
def emptied(spheres: Spheres, distances: Array, taken: int) -> float:
    """Takes rows, by their squared distances, which end with the centres'. `taken` counts all so far.

    Returns the evidence that the latest leave more spheres empty than as many of the baseline's own did.
    """
    squared_radii, filled, crowding, idle = spheres
    for i in range(len(distances)):
        row = distances[i, distances.shape[1] - len(idle) :]
        for j in range(len(idle)):
            idle[j] = 0 if row[j] < squared_radii[j] else min(idle[j] + 1, LONG_AGO)
    if taken < crowding[1]:
        return 0.0
    lost = gained = 0
    for j in range(len(filled)):
        hit = idle[j] < crowding[1]
        lost += filled[j] and not hit
        gained += hit and not filled[j]
    return float(max(lost - gained, 0) ** 2 / (2 * crowding[0] * max(lost + gained, 1)))
