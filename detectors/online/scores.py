"""The family of bounded kernels: k(x, y) = φ(x)·φ(y), for each score φ of an observation.

The MMD of such a kernel is the difference of φ's means, so it needs running sums and no Gram row.
A score takes one byte, which makes those sums exact.
"""

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32, inlined, is_finite
from detectors.ranks import JITTER, KNOTS, MIDDLE, normal_scores
from detectors.simd import Vector, as_float32, lanes, where

# The scores begin with three that are pooled over all fields. Each field then has five of its own.
POOLED_LEVEL, POOLED_SPREAD, POOLED_CORRELATION, POOLED = range(4)
LEVEL, SPREAD, HUMPS, FAR, MISSING, KINDS = range(6)

UNIT = 50  # A level score of one deviation.
JUMP = 100  # A flag that is set.
FAR_FACTOR = 2.0  # A value is far at twice the outer knot's distance from the median.
HUMPS_FREQUENCY = 0.47  # Cycles per deviation, at which a wave tells two humps best from one.
POOLED_UNIT = 30  # It bounds a pooled score at four deviations, so a spike in all fields counts as one.
# In many dimensions a Gaussian kernel sees little but the mean, which the scores see better.
MOST_UNFOLDED, FOLDED = 16, 8
STRIP = 16  # Rows at a time.


def count_scores(width: int) -> int:
    return POOLED + KINDS * width


def by_field(per_score: Array) -> Array:
    """A view of the fields' own scores, as (field, kind, …)."""
    return per_score[POOLED:].reshape(-1, KINDS, *per_score.shape[1:])


def score_rows(residuals: Floats, observed: Floats, knots: Floats, centres: Array) -> Array:
    """The scores of some rows, as (score, row). Where a residual is NaN, they rest at their `centres`."""
    scores = np.empty((len(centres), len(residuals)), np.int8)
    write_scores(residuals, observed, knots, centres, scores, 0)
    return scores


@compiled
def write_scores(
    residuals: Floats, observed: Floats, knots: Floats, centres: Array, scores: Array, first: int
) -> None:
    """The same, into `scores` from column `first`."""
    count, width = residuals.shape
    series = np.empty((width, STRIP))
    for start in range(0, count, STRIP):
        for f in range(width):
            for i in range(start, min(start + STRIP, count)):
                series[f, i - start] = residuals[i, f]
                scores[POOLED + KINDS * f + MISSING, first + i] = 0 if is_finite(observed[i, f]) else JUMP
        rows = lanes(first + start, first + count, STRIP)
        levels = spreads = products = f32(0)
        for f in range(width):
            values = series[f, lanes(0, count - start, STRIP)]
            level, spread = _write_field(values, knots[f], centres, scores, POOLED + KINDS * f, rows)
            levels, spreads, products = levels + level, spreads + spread, products + level * levels
        # These make for about unit variance, on independent fields.
        scores[POOLED_LEVEL, rows] = _clipped(levels * (POOLED_UNIT / UNIT / np.sqrt(width)), 120)
        scores[POOLED_SPREAD, rows] = _clipped(spreads * (POOLED_UNIT * 0.035 / np.sqrt(width)), 120)
        scores[POOLED_CORRELATION, rows] = _clipped(products * (POOLED_UNIT * 1.4 / UNIT**2 / width), 120)


@inlined
def _write_field(
    values: Vector, knots: Floats, centres: Array, scores: Array, k: int, rows: Vector
) -> tuple[Vector, Vector]:
    """Writes the scores from the k-th on. Returns those of level and spread, less their centres."""
    low, middle, high = knots[0], knots[MIDDLE], knots[KNOTS - 1]
    above = middle + FAR_FACTOR * (high - middle) + JITTER * (high - low)
    below = middle + FAR_FACTOR * (low - middle) - JITTER * (high - low)
    z, known = normal_scores(values, knots), is_finite(values + middle)
    phase = z * HUMPS_FREQUENCY + 0.25
    phase -= np.rint(phase)
    wave = 8 * JUMP * phase * (1 - 2 * abs(phase))  # A parabolic cosine.
    far = where((values > above) | (values < below), f32(JUMP), 0)
    level, spread = where(known, UNIT * z, centres[k + LEVEL]), where(known, 20 * z * z, centres[k + SPREAD])
    scores[k + LEVEL, rows], scores[k + SPREAD, rows] = np.rint(level), np.rint(spread)
    scores[k + HUMPS, rows] = np.rint(where(known, wave, centres[k + HUMPS]))
    scores[k + FAR, rows] = np.rint(where(known, far, centres[k + FAR]))
    return level - centres[k + LEVEL], spread - centres[k + SPREAD]


@inlined
def _clipped(values: Vector, most: int) -> Vector:
    return np.rint(min(max(values, -most), most))


@compiled
def as_points(scores: Array, width: int) -> Array:
    """The level scores, as (field, row), for the Gaussian kernel. More than `width` fields are folded."""
    fields, count = (len(scores) - POOLED) // KINDS, scores.shape[1]
    points = np.empty((width, count), np.int8)
    for start in range(0, count, STRIP):
        rows = lanes(start, count, STRIP)
        for at in range(width):
            folded = f32(0)
            for f in range(at, fields, width):
                sign = 1 - ((f // width) ** 2 * (2 * f + 1) * 2654435761 >> 15 & 2)  # Arbitrary, but fixed.
                folded += sign * np.sqrt(width / fields) * as_float32(scores[POOLED + KINDS * f, rows])
            points[at, rows] = _clipped(folded, 127)
    return points
