"""The max-partition scan over the family of scores: the latest rows against the rest of the window.

Splits thin out with age, about two to the octave. Each is a mark that sums the scores since it was set.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.contrasts import contrast, score_shapes
from detectors.online.history import STEP
from detectors.online.restlessness import NEW, PEAKS, SQUARES, Restlessness, scale_of
from detectors.online.scores import Layout
from detectors.online.tails import quadratic_evidence, quadratic_law, spread_out

SHORTEST_HEAD = 12  # Rows that must precede a split.
JOINT_PENALTY = 1.5  # Deducted from the evidence of all levels together, as from each score its own.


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


@dataclass(slots=True)
class Scan:
    schedule: Array
    ages: Array  # Rows since each mark was set.
    sums: Array  # (mark, score)
    moments: Array  # The scores' first four moments over about a window.
    joint_law: Floats  # The null law of the sum of the squared level contrasts.
    best: Floats  # The last look's greatest evidence, and the age of its split.

    @classmethod
    def empty(cls, window: int, scores: Array, levels: Array) -> "Scan":
        """A scan that has seen nothing yet, for rows that correlate as those of `scores` do."""
        schedule = _schedule(window)
        sample = spread_out(scores)[:, levels].astype(np.float64)
        sample /= np.maximum(scores[:, levels].std(axis=0), 0.01)
        law = quadratic_law(sample @ sample.T, least_eigenvalue=1.0)
        law[0] = np.count_nonzero(np.ptp(scores[:, levels], axis=0)) or 1
        law[1] = max(law[1], 2 * law[0])
        sums = np.zeros((len(schedule), scores.shape[1]), np.float32)
        moments = np.zeros((4, scores.shape[1]), np.float32)
        return cls(schedule, np.zeros(len(schedule), np.int64), sums, moments, law, np.zeros(2))

    def run(
        self,
        scores: Array,
        first: int,
        layout: Layout,
        past: Restlessness,
        *,
        look_from: int = 0,
        limit: float = np.inf,
    ) -> int:
        """Takes whole steps, from observation `first`, until evidence passes `limit`. Returns the rows taken."""
        return _run(
            scores, first, look_from, limit, self.schedule, self.ages, self.sums, self.moments, self.joint_law,
            self.best, layout.penalty, layout.levels, past.history, past.looks, past.discount,
        )  # fmt: skip


@compiled
def _absorb(scores: Array, step: int, schedule: Array, ages: Array, sums: Array, moments: Array) -> None:
    """Adds one step's rows to every mark and to the moments."""
    rate = np.float32(1 / (ages.max() + STEP))
    total = np.empty(scores.shape[1], np.float32)
    for k in range(len(total)):
        a, b, c, d = scores[0, k], scores[1, k], scores[2, k], scores[3, k]
        aa, bb, cc, dd = a * a, b * b, c * c, d * d
        total[k] = a + b + c + d
        moments[0, k] += rate * (total[k] - np.float32(STEP) * moments[0, k])
        moments[1, k] += rate * (aa + bb + cc + dd - np.float32(STEP) * moments[1, k])
        moments[2, k] += rate * (aa * a + bb * b + cc * c + dd * d - np.float32(STEP) * moments[2, k])
        moments[3, k] += rate * (aa * aa + bb * bb + cc * cc + dd * dd - np.float32(STEP) * moments[3, k])
    for mark in range(len(ages)):
        kept = step % schedule[mark, 0] != schedule[mark, 1]
        ages[mark] = ages[mark] * kept + STEP
        row, keep = sums[mark], np.float32(kept)
        for k in range(len(total)):
            row[k] = keep * row[k] + total[k]


@compiled
def _run(
    scores: Array, first: int, look_from: int, limit: float, schedule: Array, ages: Array, sums: Array,
    moments: Array, joint_law: Floats, best: Floats, penalty: Array, levels: Array,
    history: Array, looks: Array, discount: Array,
) -> int:  # fmt: skip
    count = scores.shape[1]
    squares = np.empty(count, np.float32)
    for row in range(0, len(scores), STEP):
        _absorb(scores[row : row + STEP], (first + row) // STEP, schedule, ages, sums, moments)
        if first + row < look_from:
            continue
        shapes = score_shapes(moments)
        oldest = ages.argmax()
        best[0] = best[1] = 0
        for mark in range(len(ages)):
            m, n = ages[mark], ages[oldest]
            if n - m < SHORTEST_HEAD:
                continue
            scale = min(scale_of(min(m, 2 * (n - m))), len(discount) - 1)
            contrast(sums[mark], m, sums[oldest], n, shapes, squares)
            looks[NEW, scale] += 1
            seen, peaks, discounts = history[NEW, SQUARES, scale], history[NEW, PEAKS, scale], discount[scale]
            # A maximum vectorises over integers, and positive floats order as their bits do.
            greatest = np.int32(0)
            for k in range(count):
                seen[k] += squares[k]
                peaks[k] = max(peaks[k], squares[k])
                squares[k] *= discounts[k]
                greatest = max(greatest, np.float32(squares[k] * np.float32(0.5) - penalty[k]).view(np.int32))
            joint = 0.0
            for k in levels:
                joint += squares[k]
            evidence = float(np.int32(greatest).view(np.float32))
            if (joint - joint_law[0]) / joint_law[2] - JOINT_PENALTY > evidence:
                evidence = max(evidence, quadratic_evidence(joint - joint_law[0], joint_law) - JOINT_PENALTY)
            if evidence > best[0]:
                best[0], best[1] = evidence, m
        if best[0] > limit:
            return row + STEP
    return len(scores)
