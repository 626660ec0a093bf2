"""The sliding window under the Gaussian kernel, which sees any change that the scores do not."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.gram import admit, evict, split_discrepancies, squared_distances
from detectors.online.history import BLOCK
from detectors.online.ranks import BYTE_SCALE
from detectors.online.tails import quadratic_evidence, quadratic_law, spread_out

SHORTEST_SIDE = 16  # Fewer rows are too far from the limit law.
# No row counts for more than a one-in-twenty event, however rare its like has been.
EVIDENCE_PER_ROW = 3.0


def inverse_bandwidth(fields: int) -> np.float32:
    """One over the mean squared distance between two rows of normal scores."""
    return np.float32(1 / (2 * max(fields, 1) * BYTE_SCALE**2))


def gaussian_law(points: Array) -> Floats:
    """The null law of the weighted squared MMD between samples like `points`."""
    sample, fields = spread_out(points), points.shape[1]
    gram = np.exp(-squared_distances(sample, sample) * inverse_bandwidth(fields)).astype(np.float64)
    # Flags look quieter than they are: no law is taken to be tighter than that of normal fields.
    return quadratic_law(gram, least_eigenvalue=0.3 / max(fields, 1))


@compiled
def gaussian_evidence(squared_mmd: float, n: int, m: int, law: Floats, discount: float) -> float:
    excess = max(squared_mmd * n * m / (n + m) - law[0] / discount, 0.0) * discount
    return min(quadratic_evidence(excess, law), EVIDENCE_PER_ROW * np.sqrt(excess * min(n, m) / 2))


@dataclass(slots=True)
class GramWindow:
    """The latest points, oldest first, each with its kernel sums over those before and after it."""

    points: Array
    earlier: Array
    later: Array

    @classmethod
    def empty(cls, fields: int) -> "GramWindow":
        return cls(np.empty((0, fields), np.int8), np.empty(0, np.float32), np.empty(0, np.float32))

    def extend(self, points: Array, capacity: int) -> None:
        scale = inverse_bandwidth(points.shape[1])
        for start in range(max(len(points) - capacity, 0), len(points), BLOCK):
            self.points, self.earlier, self.later = _slide(
                self.points, self.earlier, self.later, points[start : start + BLOCK], capacity, scale
            )

    def discrepancies(self) -> Floats:
        """d_k² at every split."""
        return split_discrepancies(self.earlier.astype(np.float64), self.later.astype(np.float64))


@compiled
def _slide(
    points: Array, earlier: Array, later: Array, arrivals: Array, capacity: int, scale: np.float32
) -> tuple[Array, Array, Array]:
    leaving = max(len(points) + len(arrivals) - capacity, 0)
    if leaving:
        evict(points, leaving, scale, earlier)
    blank = np.zeros(len(arrivals), np.float32)
    points = np.concatenate((points[leaving:], arrivals))
    earlier, later = np.concatenate((earlier[leaving:], blank)), np.concatenate((later[leaving:], blank))
    admit(points, len(arrivals), scale, earlier, later)
    return points, earlier, later


@compiled
def strongest_split(discrepancies: Floats) -> int:
    """The split with the greatest i(n−i)·d_k², a weight that gives all splits the same null law."""
    n = len(discrepancies) - 1
    best, greatest = n // 2, 0.0
    for i in range(SHORTEST_SIDE, n - SHORTEST_SIDE + 1):
        weighted = discrepancies[i] * (i * (n - i))
        if weighted > greatest:
            best, greatest = i, weighted
    return best
