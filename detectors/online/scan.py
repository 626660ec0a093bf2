"""The max-partition scan over the family of scores: the latest rows against the rest of the window.

Splits thin out with age, about two to the octave. Each is a mark that sums the scores since it was set.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.history import STEP
from detectors.online.restlessness import NEW, PEAKS, SQUARES, Restlessness, scale_of
from detectors.online.scores import Layout
from detectors.online.tails import quadratic_evidence, quadratic_law, spread_out, unskewed

SHORTEST_HEAD = 12  # Rows that must precede a split.
LEAST_VARIANCE = np.float32(1e-4)  # Below this a score is constant, and its movement is rounding.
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
        law[0] = max(np.count_nonzero(np.ptp(scores[:, levels], axis=0)), 1)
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
def score_shapes(moments: Array, shapes: Array) -> None:
    """Fills in each score's inverse deviation, and the skew that its upper and its lower tail act like."""
    for k in range(moments.shape[1]):
        mean, second, third, fourth = moments[0, k], moments[1, k], moments[2, k], moments[3, k]
        square = mean * mean
        inverse = np.float32(1) / max(second - square, LEAST_VARIANCE)
        shapes[0, k] = np.sqrt(inverse)
        skew = (third - mean * (np.float32(3) * second - np.float32(2) * square)) * inverse * shapes[0, k]
        central = (
            fourth - np.float32(4) * mean * third + square * (np.float32(6) * second - np.float32(3) * square)
        )
        # Kurtosis that the skew does not explain means jumps on both sides, so neither is short.
        unexplained = central * inverse * inverse - np.float32(3.5) - np.float32(1.2) * skew * skew
        jumps = np.float32(0.5) * np.sqrt(max(unexplained, np.float32(0)))
        shapes[1, k] = max(skew + jumps, min(skew + np.float32(4) * jumps, jumps))
        shapes[2, k] = min(skew - jumps, max(skew - np.float32(4) * jumps, -jumps))


@compiled
def contrast(tail: Array, m: int, whole: Array, n: int, shapes: Array, squares: Array) -> None:
    """Fills in each score's squared normal deviate, between the last m of n rows and the others.

    It is the weighted squared MMD of the score's kernel, over its variance under permutation.
    """
    share = np.float32(m / n)
    weight = np.float32(1 / np.sqrt(m * (n - m) / n))
    lopsided = (np.float32(1) - np.float32(2) * share) * weight
    for k in range(len(squares)):
        t = (tail[k] - share * whole[k]) * shapes[0, k] * weight
        rising, falling = shapes[1, k], shapes[2, k]
        deviate = unskewed(t, (rising if t * lopsided > 0 else falling) * lopsided)
        squares[k] = deviate * deviate


@compiled
def _run(
    scores: Array, first: int, look_from: int, limit: float, schedule: Array, ages: Array, sums: Array,
    moments: Array, joint_law: Floats, best: Floats, penalty: Array, levels: Array,
    history: Array, looks: Array, discount: Array,
) -> int:  # fmt: skip
    count = scores.shape[1]
    shapes = np.empty((3, count), np.float32)
    squares = np.empty(count, np.float32)
    for row in range(0, len(scores), STEP):
        _absorb(scores[row : row + STEP], (first + row) // STEP, schedule, ages, sums, moments)
        if first + row < look_from:
            continue
        score_shapes(moments, shapes)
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


@compiled
def power_sums(scores: Array) -> Array:
    """The sums of each score's first four powers."""
    sums = np.zeros((4, scores.shape[1]), np.float32)
    for i in range(len(scores)):
        for k in range(scores.shape[1]):
            value = scores[i, k]
            sums[0, k] += value
            sums[1, k] += value * value
            sums[2, k] += value * value * value
            sums[3, k] += value * value * value * value
    return sums
