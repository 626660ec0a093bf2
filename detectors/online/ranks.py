"""Normal scores: each field mapped through its own quantiles, whatever its units, tails and ties."""

from math import erf, sqrt

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32

# A thousand rows place quantiles out to 2.5 deviations. Scores stop there, which bounds every kernel.
EDGE = 2.5
KNOTS = 11
MIDDLE = KNOTS // 2
SPACING = EDGE / MIDDLE
_PROBABILITIES = np.array([(1 + erf(z / sqrt(2))) / 2 for z in np.linspace(-EDGE, EDGE, KNOTS)])

JITTER = 0.01  # Of the bulk's width. A reading of 31.998 is the 32 of a coarse sensor.
ROUNDING = 1e-6  # Of the range. Stored rows have single precision, and their ties must survive it.

# Kernel points are scores stored in one byte each, in units of 1/50.
BYTE_SCALE = 50
# In more dimensions a Gaussian kernel sees little but the mean, which the scores see better.
POINT_WIDTH = 16


def quantile_knots(series: Floats) -> Floats:
    """Each series' quantiles at evenly spaced normal scores; NaN for one with no value."""
    ordered = np.sort(series, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    return np.asarray(ordered[np.arange(len(ordered))[:, None], (_PROBABILITIES * present).astype(np.intp)])


@compiled
def tie_tolerance(knots: Floats) -> float:
    """How near two values must be to count as one."""
    return float(JITTER * (knots[MIDDLE + 2] - knots[MIDDLE - 2]) + ROUNDING * (knots[-1] - knots[0]))


@compiled
def normal_scores(series: Floats, knots: Floats) -> Array:
    """Interpolates between the knots. A value tied with several gets their middle; a missing one, 0."""
    scores, count = np.empty(series.shape, np.float32), series.shape[1]
    below, reached, low, high = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for f in range(len(series)):
        values, tolerance, first = series[f], tie_tolerance(knots[f]), knots[f, 0]
        for i in range(count):
            below[i], reached[i], low[i], high[i] = 0, 0, first, first
        # Knot by knot, since only a loop over the values vectorises.
        for k in range(KNOTS):
            knot, following = knots[f, k], knots[f, min(k + 1, KNOTS - 1)]
            for i in range(count):
                passed = values[i] > knot + tolerance
                below[i] += passed
                reached[i] += values[i] >= knot - tolerance
                low[i], high[i] = knot if passed else low[i], following if passed else high[i]
        for i in range(count):
            between = (below[i] == reached[i]) & (high[i] > low[i])
            part = (values[i] - low[i]) / (high[i] - low[i])
            place = below[i] - 1 + part if between else (below[i] + reached[i] - 1) / 2
            score = min(max(place * SPACING - EDGE, -EDGE), EDGE)
            scores[f, i] = 0.0 if np.isnan(values[i] + first) else score
    return scores


@compiled
def as_points(scores: Array, columns: Array, width: int) -> Array:
    """The chosen columns of `scores`, one byte each. More than `width` are folded, with arbitrary signs."""
    points, folded = np.empty((len(scores), width), np.int8), np.zeros(width, np.float32)
    weights = np.empty(len(columns), np.float32)
    for f in range(len(columns)):
        sign = 1 - ((f // width) ** 2 * (2 * f + 1) * 2654435761 >> 15 & 2)
        weights[f] = sign * BYTE_SCALE * np.sqrt(width / len(columns))
    for i in range(len(scores)):
        at = 0
        for f in range(len(columns)):
            folded[at] += scores[i, columns[f]] * weights[f]
            at = at + 1 if at + 1 < width else 0
        for at in range(width):
            points[i, at], folded[at] = np.rint(min(max(folded[at], f32(-127)), f32(127))), 0
    return points
