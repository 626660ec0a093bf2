"""Theorem 6 as it is printed: d_k at every split of the window, and not only between its blocks."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats
from detectors.gram import split_discrepancies
from detectors.online.window import EDGE_SHARE, Kernel, gaussian_evidence

SHORTEST_SIDE = 16  # Fewer rows are too far from the limit law.


class Splits(NamedTuple):
    """The latest points, as (field, point), each with its kernel sums over those before and after it."""

    points: Array
    earlier: Floats
    later: Floats

    @classmethod
    def none(cls) -> "Splits":
        return cls(np.zeros((0, 0), np.int8), np.zeros(0), np.zeros(0))

    def moved_on(self, arrivals: Array, window: int, kernel: Kernel) -> "Splits":
        arrivals = arrivals[:, -window:]
        gone = max(len(self.earlier) + arrivals.shape[1] - window, 0)
        leaving, staying = np.split(self.points.reshape(len(arrivals), len(self.earlier)), [gone], axis=1)
        earlier = (
            self.earlier[gone:] - kernel.sums(staying, leaving),
            kernel.sums(arrivals, staying) + kernel.sums(arrivals[:, ::-1])[::-1],
        )
        later = self.later[gone:] + kernel.sums(staying, arrivals), kernel.sums(arrivals)
        return Splits(np.hstack([staying, arrivals]), np.concatenate(earlier), np.concatenate(later))

    def mmd(self) -> float:
        """The greatest d_k over Theorem 6's range of splits."""
        if (n := len(self.earlier)) < 2 * SHORTEST_SIDE:
            return 0.0
        edge = max(n // EDGE_SHARE, 2)
        return float(np.sqrt(split_discrepancies(self.earlier, self.later)[edge : n - edge + 1].max()))

    def best(self, law: Floats, discount: float) -> tuple[float, int]:
        """The evidence and the age of the split at which d_k² · i(n − i) is greatest."""
        n, squares = len(self.earlier), split_discrepancies(self.earlier, self.later)
        sizes = np.arange(SHORTEST_SIDE, n - SHORTEST_SIDE + 1)
        head = int(sizes[np.argmax(squares[sizes] * sizes * (n - sizes))])
        return gaussian_evidence(squares[head], head, n - head, law, discount), n - head
