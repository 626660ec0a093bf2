"""The sliding window under the Gaussian kernel, which sees any change that the scores do not."""

from typing import NamedTuple

import numpy as np

from detectors.calibration import SPECTRUM_ROWS, quadratic_evidence, quadratic_law
from detectors.compiled import Array, Floats, compiled, f32, inlined, shared
from detectors.gram import kernel_sums, squared_distances, squared_mmd
from detectors.online.history import BLOCK
from detectors.online.scores import UNIT
from detectors.samples import evenly
from detectors.simd import lanes, total

EDGE_SHARE = 10  # Theorem 6 searches the splits from a tenth of the window to nine tenths.
LATEST_BLOCKS = 4  # The two-sample test takes its sums among the latest rows from the window.
# No row counts for more than a one-in-twenty event, however rare its like has been.
EVIDENCE_PER_ROW = 3.0


class Kernel(NamedTuple):
    """exp(−‖x − y‖²/w) on points, which are (field, point), with the null law of its weighted squared MMD."""

    inverse_bandwidth: Floats
    law: Floats

    @classmethod
    def of(cls, points: Array, exact: bool) -> "Kernel":
        """The bounds get the mean squared distance between rows of normal scores, which is 2d.

        The calibrated tests leave levels and spreads to the scores, and in few fields look at finer detail.
        """
        fields, sample = len(points), evenly(points.T, SPECTRUM_ROWS).T
        inverse = 1 / ((2 * fields if exact else fields**2 / 8) * UNIT**2)
        if sample.shape[1] <= 2:
            return cls(np.array([inverse]), np.ones(3))
        # Flags look quieter than they are: no law is taken to be tighter than that of normal fields.
        law = quadratic_law(np.exp(squared_distances(sample, sample) * f32(-inverse)), 0.3 / fields)
        return cls(np.array([inverse]), law)

    @classmethod
    def none(cls) -> "Kernel":
        return cls(np.ones(1), np.ones(3))

    def sums(self, points: Array, others: Array | None = None) -> Floats:
        """Each point's sum over the `others`, or else over the points after it."""
        points = np.ascontiguousarray(points)
        met = points if others is None else np.ascontiguousarray(others)
        return kernel_sums(points, points.shape[1], met, self.inverse_bandwidth[0], others is None).astype(
            float
        )


@shared
def gaussian_evidence(squared: float, n: int, m: int, law: Floats, discount: float) -> float:
    weighted, (mean, _, _) = squared * n * m / (n + m) * discount, law
    most = EVIDENCE_PER_ROW * np.sqrt(max(weighted - mean, 0.0) * min(n, m) / 2)
    return float(min(quadratic_evidence(weighted, law), most))


class GramWindow(NamedTuple):
    """The latest blocks of points, in a ring. Each block costs one kernel row for each of its points."""

    points: Array
    sums: Array  # The kernel's, between every two blocks, by their ages.
    taken: Array  # Blocks so far.
    kernel: Kernel

    @classmethod
    def of(cls, points: Array, window: int, kernel: Kernel) -> "GramWindow":
        """Of the last whole blocks of the points."""
        blocks = max(-(-window // BLOCK), LATEST_BLOCKS) * bool(window)
        ring, sums = np.zeros((len(points), blocks * BLOCK), np.int8), np.zeros((blocks, blocks), np.float32)
        made = cls(ring, sums, np.zeros(1, np.int64), Kernel(*(array.copy() for array in kernel)))
        for start in range(points.shape[1] % BLOCK, points.shape[1], BLOCK):
            slide(made, np.ascontiguousarray(points[:, start : start + BLOCK]))
        return made

    def in_order(self) -> Array:
        end = int(self.taken[0]) * BLOCK
        return self.points.take(np.arange(max(end - self.points.shape[1], 0), end), axis=1, mode="wrap")


@compiled
def slide(window: GramWindow, block: Array) -> None:
    """Moves the window on by one block."""
    points, sums, taken, kernel = window
    slot, taken[0] = taken[0] % len(sums), taken[0] + 1
    blocks = min(taken[0], len(sums))
    for f in range(len(points)):
        points[f, lanes(slot * BLOCK, (slot + 1) * BLOCK, BLOCK)] = block[f, lanes(0, BLOCK, BLOCK)]
    for one in range(blocks - 1, 0, -1):
        for other in range(1, blocks):
            sums[one, other] = sums[one - 1, other - 1]
    by_point = kernel_sums(points, blocks * BLOCK, block, kernel.inverse_bandwidth[0], np.bool_(False))
    for age in range(blocks):
        start = (slot - age) % len(sums) * BLOCK
        sums[0, age] = sums[age, 0] = total(by_point[lanes(start, start + BLOCK, BLOCK)])


@inlined
def sum_within(window: GramWindow, youngest: int, end: int) -> float:
    """The kernel's sum among the blocks of these ages."""
    sums = 0.0
    for one in range(youngest, end):
        for other in range(youngest, end):
            sums += window.sums[one, other]
    return sums


@shared
def blocks_in_view(window: GramWindow, rows: int) -> int:
    return int(min(window.taken[0], max(-(-rows // BLOCK), 2)))


@compiled
def best_split(window: GramWindow, blocks: int, discount: float) -> tuple[float, float]:
    """Among the splits between the latest `blocks`: the greatest d_k, and the greatest evidence.

    The first keeps to Theorem 6's range. The second weights d_k² by i(n−i), for one null law at all splits.
    """
    sums, law = window.sums, window.kernel.law
    if blocks < 2:
        return 0.0, 0.0
    n, whole = blocks * BLOCK, sum_within(window, 0, blocks)
    head, tail, greatest, weightiest, best = whole, 0.0, 0.0, 0.0, BLOCK
    for age in range(blocks - 1):  # This block passes from the head to the tail.
        head, tail, m = head - sums[age, age], tail + sums[age, age], (age + 1) * BLOCK
        for other in range(age):
            tail += 2 * sums[age, other]
        for other in range(age + 1, blocks):
            head -= 2 * sums[age, other]
        squared = squared_mmd(head, n - m, tail, m, whole)
        if min(m, n - m) >= n // EDGE_SHARE:
            greatest = max(greatest, squared)
        if squared * m * (n - m) > weightiest:
            best, weightiest = m, squared * m * (n - m)
    law[0] = 1 - (whole - n) / (n * (n - 1))  # The mean under permutation.
    return np.sqrt(greatest), gaussian_evidence(
        weightiest / (best * (n - best)), n - best, best, law, discount
    )
