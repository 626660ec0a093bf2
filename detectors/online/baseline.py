"""The latest rows against the baseline's: the kernel two-sample test, and the rows for the sphere counts."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, subroutine
from detectors.gram import kernel_sums, squared_mmd
from detectors.online.history import BLOCK
from detectors.online.spheres import Spheres, count_empty
from detectors.online.window import LATEST_BLOCKS, GramWindow, Kernel, gaussian_evidence, sum_within
from detectors.samples import evenly

LATEST = LATEST_BLOCKS * BLOCK  # How many of the latest rows are compared, and the most centres.


class Baseline(NamedTuple):
    centres: Array  # As (field, point).
    within: Floats  # The kernel's sum among them,
    across: Floats  # and between them and each of the latest blocks, newest first.
    taken: Array  # Rows so far.
    kernel: Kernel
    spheres: Spheres

    @classmethod
    def of(cls, points: Array, kernel: Kernel) -> "Baseline":
        sample = evenly(points.T, 2 * LATEST)
        centres, others = (np.ascontiguousarray(half.T) for half in np.split(sample, [len(sample) // 2]))
        within, spheres = kernel.sums(centres, centres).sum(keepdims=True), Spheres.around(centres, others)
        return cls(centres, within, np.zeros(LATEST_BLOCKS), np.zeros(1, np.int64), kernel, spheres)

    @classmethod
    def none(cls) -> "Baseline":
        sums = np.zeros(1), np.zeros(LATEST_BLOCKS)
        return cls(np.zeros((0, 0), np.int8), *sums, np.zeros(1, np.int64), Kernel.none(), Spheres.none())

    @property
    def sizes(self) -> tuple[int, int]:
        """How many centres and how many of the latest rows the kernel test compares."""
        return self.centres.shape[1] or LATEST, min(max(int(self.taken[0]), 1), LATEST)


@subroutine
def compare_points(
    baseline: Baseline, window: GramWindow, block: Array, discount: float
) -> tuple[float, float, float]:
    """Takes the window's newest block. Returns d_k, and the evidence of the kernel and of the spheres."""
    centres, within, across, taken, (inverse_bandwidth, law), spheres = baseline
    n, taken[0] = centres.shape[1], taken[0] + BLOCK
    for age in range(LATEST_BLOCKS - 1, 0, -1):
        across[age] = across[age - 1]
    across[0] = 0
    for sums in kernel_sums(centres, n, block, inverse_bandwidth[0], np.bool_(False)):
        across[0] += sums
    blocks = min(taken[0] // BLOCK, window.taken[0], LATEST_BLOCKS)
    latest = sum_within(window, 0, blocks)
    whole = within[0] + latest
    for age in range(blocks):
        whole += 2 * across[age]
    squared = max(squared_mmd(within[0], n, latest, blocks * BLOCK, whole), 0.0)
    by_kernel = gaussian_evidence(squared, n, blocks * BLOCK, law, discount)
    return np.sqrt(squared), by_kernel, count_empty(spheres, centres, block, taken[0]) * discount
