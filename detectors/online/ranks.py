"""Normal scores: each field mapped through its own quantiles, whatever its units, tails and ties."""

from math import erf, sqrt

import numpy as np

from detectors.compiled import Array, Floats, compiled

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


def quantile_knots(rows: Floats) -> Floats:
    """Each column's quantiles at evenly spaced normal scores; NaN for a column with no value."""
    ordered = np.sort(rows.T, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    return np.take_along_axis(ordered, (_PROBABILITIES * present).astype(np.intp), axis=1)


@compiled
def tie_tolerance(knots: Floats, field: int) -> float:
    """How near two values must be to count as one."""
    bulk, whole = (
        knots[field, MIDDLE + 2] - knots[field, MIDDLE - 2],
        knots[field, KNOTS - 1] - knots[field, 0],
    )
    return float(JITTER * bulk + ROUNDING * whole)


@compiled
def normal_score(value: float, knots: Floats, field: int) -> float:
    """Interpolates between the knots. A value tied with several gets their middle; a missing one, 0."""
    below = 0
    reached = 0
    tolerance = tie_tolerance(knots, field)
    for k in range(KNOTS):
        below += knots[field, k] < value - tolerance
        reached += knots[field, k] <= value + tolerance
    if np.isnan(value + knots[field, 0]):
        return 0.0
    if below < reached or below == 0 or below == KNOTS:
        return min(max((below + reached - 1) * SPACING / 2 - EDGE, -EDGE), EDGE)
    low, high = knots[field, below - 1], knots[field, below]
    return float((below - 1 + (value - low) / (high - low)) * SPACING - EDGE)


@compiled
def normal_scores(rows: Floats, knots: Floats) -> Array:
    scores = np.empty(rows.shape, np.float32)
    for i in range(len(rows)):
        for f in range(rows.shape[1]):
            scores[i, f] = normal_score(rows[i, f], knots, f)
    return scores


@compiled
def as_points(scores: Array, columns: Array) -> Array:
    """The chosen columns of `scores`, one byte each."""
    points = np.empty((len(scores), len(columns)), np.int8)
    for i in range(len(scores)):
        for f in range(len(columns)):
            points[i, f] = np.rint(scores[i, columns[f]] * BYTE_SCALE)
    return points
