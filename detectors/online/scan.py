"""The max-partition scan over the family of scores: the latest rows against the rest of the window.

Splits thin out with age, about two to the octave. Each is a mark that sums the scores since it was set.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32
from detectors.online.contrasts import score_shapes, split_weights, squared_deviate
from detectors.online.history import STEP
from detectors.online.restlessness import NEW, PEAKS, SQUARES, Restlessness, scale_of
from detectors.online.scores import Layout
from detectors.online.tails import SPECTRUM_ROWS, quadratic_evidence, quadratic_law
from detectors.samples import evenly

SHORTEST_HEAD = 12  # Rows that must precede a split.
JOINT_PENALTY = 1.5  # Deducted from the evidence of all levels together, as from each score its own.
EVERY_STEP_SCALE = 3  # Older splits change slowly: each octave beyond this is looked at half as often.


@lru_cache(maxsize=16)
def _schedule(window: int) -> Array:
    """Each mark's (period, offset) in steps. A step is held four times the power of two that divides it."""
    steps = window // STEP
    marks, period = [], 4
    while 3 * period < steps:
        marks += [(period, period // 4), (period, 3 * period // 4)]
        period *= 2
    marks += [(last, quarter * last // 4) for last in (period, steps) for quarter in range(4)]
    return np.array(marks)


class Scan(NamedTuple):
    marks: Array  # (mark, 3): its period and the steps until it is next set, and the rows since it was.
    sums: Array  # (mark, score)
    moments: Array  # The scores' first four moments over about a window.
    joint_law: Floats  # The null law of the sum of the squared level contrasts.

    @classmethod
    def empty(cls, window: int, first: int, scores: Array, levels: Array) -> "Scan":
        """A scan that begins at observation `first`, for rows that correlate as those of `scores` do."""
        periods, offsets = _schedule(window).T
        marks = np.column_stack([periods, (offsets - first // STEP) % periods, 0 * periods])
        deviations = scores[:, levels].std(axis=0)
        sample = evenly(scores, SPECTRUM_ROWS)[:, levels] / np.maximum(deviations, f32(0.01))
        law = quadratic_law(sample @ sample.T, least_eigenvalue=1.0)
        law[0] = np.count_nonzero(deviations > 1e-4) or 1
        law[1] = max(law[1], 2 * law[0])
        sums, moments = (np.zeros((rows, scores.shape[1]), np.float32) for rows in (len(marks), 4))
        return cls(marks, sums, moments, law)


PERIOD, DUE, AGE = range(3)


@compiled
def scan_rows(
    scan: Scan, past: Restlessness, layout: Layout, scores: Array, first: int, look_from: int, limit: float
) -> tuple[int, float, int]:
    """Takes whole steps from observation `first`, until the evidence passes `limit`.

    Returns the rows taken, and the last look's greatest evidence with the age of its split.
    """
    marks, sums, moments, joint_law = scan
    history, looks, _, discount = past
    penalty, is_level, count = layout.penalty, layout.is_level, scores.shape[1]
    total, shapes = np.empty(count, np.float32), np.empty((3, count), np.float32)
    greatest, age = 0.0, 0
    for row in range(0, len(scores), STEP):
        oldest = _absorb(scores, row, marks, sums, moments, total)
        if first + row < look_from:
            continue
        score_shapes(moments, shapes)
        greatest, n = 0.0, marks[oldest, AGE]
        for mark in range(len(marks)):
            m = marks[mark, AGE]
            scale = min(scale_of(min(m, 2 * (n - m))), len(discount) - 1)
            stride = 1 << min(max(scale - EVERY_STEP_SCALE, 0), 3)
            if n - m < SHORTEST_HEAD or ((first + row) // STEP + 1) & (stride - 1):
                continue
            looks[NEW, scale] += stride
            weights, repeats = split_weights(m, n), f32(stride)
            # A maximum vectorises over integers, and positive floats order as their bits do.
            best, joint = np.int32(0), f32(0)
            for k in range(count):
                shape = shapes[0, k], shapes[1, k], shapes[2, k]
                square = squared_deviate(sums[mark, k], sums[oldest, k], weights, shape)
                history[NEW, SQUARES, scale, k] += repeats * square
                history[NEW, PEAKS, scale, k] = max(history[NEW, PEAKS, scale, k], square)
                square *= discount[scale, k]
                joint += square * is_level[k]
                best = max(best, f32(square * f32(0.5) - penalty[k]).view(np.int32))
            evidence, excess = float(np.int32(best).view(np.float32)), joint - joint_law[0]
            if excess / joint_law[2] - JOINT_PENALTY > max(evidence, greatest):
                evidence = max(evidence, quadratic_evidence(excess, joint_law) - JOINT_PENALTY)
            if evidence > greatest:
                greatest, age = evidence, m
        if greatest > limit:
            return row + STEP, greatest, age
    return len(scores), greatest, age


@compiled
def _absorb(scores: Array, row: int, marks: Array, sums: Array, moments: Array, total: Array) -> int:
    """Adds one step's rows to every mark and to the moments. Returns the oldest mark."""
    oldest = 0
    for mark in range(len(marks)):
        due = marks[mark, DUE]
        marks[mark, AGE] = STEP + marks[mark, AGE] * (due > 0)
        marks[mark, DUE] = (due or marks[mark, PERIOD]) - 1
        oldest = mark if marks[mark, AGE] > marks[oldest, AGE] else oldest
    rate = f32(1 / marks[oldest, AGE])
    kept = f32(1) - STEP * rate
    for k in range(len(total)):
        a, b, c, d = scores[row, k], scores[row + 1, k], scores[row + 2, k], scores[row + 3, k]
        aa, bb, cc, dd = a * a, b * b, c * c, d * d
        total[k] = a + b + c + d
        moments[0, k] = f32(kept) * moments[0, k] + rate * total[k]
        moments[1, k] = f32(kept) * moments[1, k] + rate * (aa + bb + cc + dd)
        moments[2, k] = f32(kept) * moments[2, k] + rate * (aa * a + bb * b + cc * c + dd * d)
        moments[3, k] = f32(kept) * moments[3, k] + rate * (aa * aa + bb * bb + cc * cc + dd * dd)
    for mark in range(len(marks)):
        keep = f32(marks[mark, AGE] > STEP)
        for k in range(len(total)):
            sums[mark, k] = keep * sums[mark, k] + total[k]
    return oldest
