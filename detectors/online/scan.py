"""The max-partition scan over the family of scores: the latest rows against the rest of the window."""

from typing import NamedTuple

import numpy as np

from detectors.calibration import normal_deviate, quadratic_evidence, tail_skews
from detectors.compiled import Array, Floats, compiled, f32, inlined, subroutine
from detectors.online.history import BLOCK, NEVER, STEP
from detectors.online.scores import JUMP, KINDS, POOLED, POOLED_LEVEL
from detectors.simd import Vector, as_float32, greatest, inside, lanes, total, where

NEAR_SPLITS = (4, 8, 12, 16, 24, 32, 48, 64, 96)  # Ages, in rows, that every look tries.
FAR_SPLITS = (2, 3, 4, 6, 8, 12, 24, 48)  # In blocks. They change slowly, and every fourth look tries them.
NEAR_SLOTS = (96 + BLOCK) // STEP + 1
SPLITS = len(NEAR_SPLITS) + len(FAR_SPLITS)
SHORTEST_HEAD = 12  # Rows that must precede a split.
GROUP = 16  # Scores at a time.
ALONE, TOGETHER = 0, 1  # The evidence of any one score, and that of all levels.


class Scan(NamedTuple):
    """Arrays have a column for each score. The sums wrap round, which leaves their differences exact."""

    near: Array  # A ring of the cumulative sums at each look,
    far: Array  # and one at each block.
    start: Array  # The first row of each score's window,
    base: Array  # and the cumulative sum there.
    moments: Array  # The first four, over about that window.
    deviation: Array
    upper_skew: Array
    lower_skew: Array
    block: Array  # The open block's scores, as (score, row).
    penalty: Array  # The evidence that each gives up for being one of many.
    excess_variance: Array  # By what share the variance of a mean is taken to grow with each row.
    joint_law: Floats  # The null law of the sum of the squared deviates of all levels.

    @classmethod
    def idle(cls, count: int, window: int) -> "Scan":
        return cls(
            near=np.zeros((NEAR_SLOTS, count), np.int32),
            far=np.zeros((max(window // BLOCK, 2) + 1, count), np.int32),
            start=np.full(count, NEVER),
            base=np.zeros(count, np.int32),
            moments=np.zeros((4, count), np.float32),
            deviation=np.ones(count, np.float32),
            upper_skew=np.zeros(count, np.float32),
            lower_skew=np.zeros(count, np.float32),
            block=np.zeros((count, BLOCK), np.int8),
            penalty=np.zeros(count, np.float32),
            excess_variance=np.zeros(1, np.float32),
            joint_law=np.ones(3),
        )


@compiled
def fill_scan(scan: Scan, scores: Array, end: int, least_variance: Array) -> None:
    """Sets the sums and moments from the scores of the rows up to `end`, given each score's `start`."""
    first, near, far = end - scores.shape[1], scan.near, scan.far
    for k in range(len(scores)):
        series, sums = scores[k], 0
        for row in range(first, end + 1, STEP):
            if row > end - NEAR_SLOTS * STEP:
                near[row // STEP % NEAR_SLOTS, k] = sums
            if row % BLOCK == 0:
                far[row // BLOCK % len(far), k] = sums
            if row == scan.start[k]:
                scan.base[k] = sums
            if row < end:
                sums += _sum_of_look(series, row - first)
        for i in range(end % BLOCK):
            scan.block[k, i] = series[i - end % BLOCK]
        if scan.start[k] < end:
            _add_moments(scan.moments, k, series[scan.start[k] - first :], 1.0)
    _move_on(scan, end, least_variance)


@inlined
def _sum_of_look(series: Array, first: int) -> int:
    return int(total(as_float32(series[lanes(first, first + STEP, STEP)])))


@inlined
def _add_moments(moments: Array, k: int, scores: Array, rate: float) -> None:
    first = second = third = fourth = f32(0)
    for start in range(0, len(scores), GROUP):
        x = as_float32(scores[lanes(start, len(scores), GROUP)])
        first, second, third, fourth = first + x, second + x * x, third + x * x * x, fourth + x * x * x * x
    for power, sums in enumerate((total(first), total(second), total(third), total(fourth))):
        moments[power, k] += rate * (sums / len(scores) - moments[power, k])


@inlined
def _move_on(scan: Scan, end: int, least_variance: Array) -> None:
    """Slides the windows up to `end`, and gives each score the law that its moments imply."""
    start, moments, oldest = scan.start, scan.moments, (end // BLOCK - len(scan.far) + 1) * BLOCK
    for k in range(len(start)):
        if start[k] < oldest:
            start[k], scan.base[k] = oldest, scan.far[oldest // BLOCK % len(scan.far), k]
        mean, second, third, fourth = float(moments[0, k]), moments[1, k], moments[2, k], moments[3, k]
        # One jump is taken as seen, so that a score that was constant has a law too.
        unseen = 1 / max(end - start[k], 1)
        variance = max(second - mean**2, least_variance[k]) + JUMP**2 * unseen
        fourth += JUMP**4 * unseen - 4 * mean * third + mean**2 * (6 * second - 3 * mean**2)
        third -= mean * (3 * second - 2 * mean**2)
        scan.deviation[k] = np.sqrt(variance)
        scan.upper_skew[k], scan.lower_skew[k] = tail_skews(variance, third, fourth)


@subroutine
def close_scan(scan: Scan, end: int, least_variance: Array) -> None:
    """Learns the block that ends at `end`."""
    for k in range(len(scan.start)):
        scan.far[end // BLOCK % len(scan.far), k] = scan.near[end // STEP % NEAR_SLOTS, k]
        _add_moments(scan.moments, k, scan.block[k], BLOCK / max(end - scan.start[k], BLOCK))
    _move_on(scan, end, least_variance)


@inlined
def squared_deviate(
    scan: Scan, inflation: Array, k: Vector, tail: Vector, m: np.float32, whole: Vector, n: Vector
) -> Vector:
    """From the sums of the scores `k` over the last m rows and over all n.

    t² is the weighted squared MMD of the score's kernel over its variance under permutation. It is
    corrected for skew, and divided by the variance inflation, which in m rows is at most m.
    """
    share = m / n
    variance, excess = m * (1 - share), (tail - share * whole) / scan.deviation[k]  # t = excess / √variance
    lopsided = (1 - 2 * share) / variance
    z = normal_deviate(
        excess, where(excess * lopsided > 0, scan.upper_skew[k], scan.lower_skew[k]) * lopsided
    )
    return where(n - m >= SHORTEST_HEAD, z * z / (variance * max(min(inflation[k], m), inflation[k] / 4)), 0)


@subroutine
def look_at_scores(
    scan: Scan, inflation: Array, first: int, count: int, limit: float, evidence: Floats, ages: Array
) -> int:
    """Takes whole looks of the open block until some evidence passes `limit`, and returns the rows taken.

    For each look, `evidence` and `ages` get the best split's: of any one score, and of all levels together.
    """
    is_level = np.zeros(len(scan.start), np.float32)
    for k in range(POOLED, len(is_level), KINDS):
        is_level[k] = 1
    splits, levels = np.empty((SPLITS, 2), np.int64), np.empty((SPLITS, GROUP), np.float32)
    _add_sums(scan, first, count)
    for look in range(count // STEP):
        now = first + (look + 1) * STEP
        tried = splits[: _choose_splits(splits, now, len(scan.far))]
        evidence[look, ALONE], ages[look, ALONE] = _try_splits(scan, inflation, now, tried, is_level, levels)
        evidence[look, TOGETHER], ages[look, TOGETHER] = _try_together(scan, now, tried, levels)
        if max(evidence[look, ALONE], evidence[look, TOGETHER]) > limit:
            return (look + 1) * STEP
    return count


@inlined
def _add_sums(scan: Scan, first: int, count: int) -> None:
    near, block = scan.near, scan.block
    for row in range(first, first + count, STEP):
        last, sums, at = near[row // STEP % NEAR_SLOTS], near[(row // STEP + 1) % NEAR_SLOTS], row % BLOCK
        for k in range(len(block)):
            sums[k] = last[k] + block[k, at] + block[k, at + 1] + block[k, at + 2] + block[k, at + 3]


@inlined
def _choose_splits(splits: Array, now: int, far_slots: int) -> int:
    """Writes the age of each split to try, and its slot in the ring of its sums. Returns their number."""
    count = 0
    for age in NEAR_SPLITS:
        splits[count, 0], splits[count, 1], count = age, (now - age) // STEP % NEAR_SLOTS, count + 1
    for blocks in FAR_SPLITS:
        if not now % (4 * STEP) and blocks < far_slots - 1:
            block = now // BLOCK - blocks
            splits[count, 0], splits[count, 1], count = now - block * BLOCK, block % far_slots, count + 1
    return count


@inlined
def _try_splits(
    scan: Scan, inflation: Array, now: int, splits: Array, is_level: Array, levels: Array
) -> tuple[float, int]:
    """The greatest evidence of any score, and its age. `levels` gets each split's squared level deviates."""
    best, best_age, everything = f32(0), f32(0), lanes(0, GROUP, GROUP)
    for start in range(0, len(scan.start), GROUP):
        k = lanes(start, len(scan.start), GROUP)
        sums = scan.near[now // STEP % NEAR_SLOTS, k]
        whole, n = as_float32(sums - scan.base[k]), as_float32(where(inside(k), now - scan.start[k], 0))
        for split in range(len(splits)):
            age, slot = splits[split, 0], splits[split, 1]
            tail = as_float32(sums - (scan.near[slot, k] if split < len(NEAR_SPLITS) else scan.far[slot, k]))
            squares = squared_deviate(scan, inflation, k, tail, f32(age), whole, n)
            squares *= f32(1) / (f32(1) + scan.excess_variance[0] * f32(age))
            evidence = squares / 2 - scan.penalty[k]
            best, best_age = max(best, evidence), where(evidence > best, f32(age), best_age)
            levels[split, everything] = squares * is_level[k] + (levels[split, everything] if start else 0)
    top = greatest(best)
    return float(top), int(greatest(where(best == top, best_age, 0)))


@inlined
def _try_together(scan: Scan, now: int, splits: Array, levels: Array) -> tuple[float, int]:
    best, best_age = 0.0, 0
    for split in range(len(splits)):
        squares, age = float(total(levels[split, lanes(0, GROUP, GROUP)])), splits[split, 0]
        if squares > best and age < now - scan.start[POOLED_LEVEL]:
            best, best_age = squares, age
    evidence = quadratic_evidence(best, scan.joint_law)
    return max(evidence - scan.penalty[POOLED_LEVEL], 0.0) if evidence else 0.0, best_age


@compiled
def squared_deviates(scan: Scan, inflation: Array, scores: Array, end: int) -> Array:
    """Each score's at each age from 1 on. Both the result and the latest rows' `scores` are (age, score)."""
    squares = np.empty(scores.shape, np.float32)
    for start in range(0, len(scan.start), GROUP):
        k = lanes(start, len(scan.start), GROUP)
        whole, tail = as_float32(scan.near[end // STEP % NEAR_SLOTS, k] - scan.base[k]), f32(0)
        for age in range(1, len(scores) + 1):
            tail += as_float32(scores[age - 1, k])
            n = as_float32(end - scan.start[k])
            squares[age - 1, k] = squared_deviate(scan, inflation, k, tail, f32(age), whole, n)
    return squares
