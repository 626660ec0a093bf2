"""Normal scores: each field mapped through its own quantiles, whatever its units, tails and ties."""

from math import erf, sqrt

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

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
    """Interpolates between each series' knots. A value tied with several gets their middle; a missing one, 0."""
    scores = np.empty(series.shape, np.float32)
    for f in range(len(series)):
        own = to_fixed_tuple(knots[f], KNOTS)  # In registers, so that the loop over values vectorises.
        tolerance = tie_tolerance(knots[f])
        for i in range(series.shape[1]):
            value, below, reached, low, high = series[f, i], 0.0, 0.0, -np.inf, np.inf
            for k in range(KNOTS):
                is_below = own[k] < value - tolerance
                below += is_below
                reached += own[k] <= value + tolerance
                low, high = (own[k], high) if is_below else (low, min(high, own[k]))
            between = below == reached and 0 < below < KNOTS
            place = below - 1 + (value - low) / (high - low) if between else (below + reached - 1) / 2
            score = min(max(place * SPACING - EDGE, -EDGE), EDGE)
            scores[f, i] = 0 if np.isnan(value + own[0]) else score
    return scores


@compiled
def as_points(scores: Array, columns: Array) -> Array:
    """The chosen columns of `scores`, one byte each."""
    points = np.empty((len(scores), len(columns)), np.int8)
    for i in range(len(scores)):
        for f in range(len(columns)):
            points[i, f] = np.rint(scores[i, columns[f]] * BYTE_SCALE)
    return points
