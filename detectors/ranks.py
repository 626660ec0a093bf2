"""Normal scores: each field mapped through its own quantiles, whatever its units, tails and ties."""

from math import erf, sqrt

import numpy as np

from detectors.compiled import Floats, inlined
from detectors.simd import Vector, as_float32, where

# A thousand rows place quantiles out to 2.5 deviations. Scores stop there, which bounds every kernel.
EDGE = 2.5
KNOTS = 11
MIDDLE = KNOTS // 2
SPACING = EDGE / MIDDLE
_PROBABILITIES = np.array([(1 + erf(z / sqrt(2))) / 2 for z in np.linspace(-EDGE, EDGE, KNOTS)])

JITTER = 0.01  # Of the bulk's width. A reading of 31.998 is the 32 of a coarse sensor.
ROUNDING = 1e-6  # Of the range. Stored rows have single precision, and their ties must survive it.


def quantile_knots(series: Floats) -> Floats:
    """Each series' quantiles at evenly spaced normal scores; NaN for one with no value."""
    ordered = np.sort(series, axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    return np.ascontiguousarray(
        ordered[np.arange(len(ordered))[:, None], (_PROBABILITIES * present).astype(np.intp)]
    )


def medians(rows: Floats) -> Floats:
    """Each column's median, leaving out NaN; NaN for a column with no value."""
    return quantile_knots(rows.T)[:, MIDDLE] if len(rows) else np.full(rows.shape[1], np.nan)


@inlined
def normal_scores(values: Vector, knots: Floats) -> Vector:
    """Interpolates between the knots. A value that is tied with several gets their middle."""
    tolerance = JITTER * (knots[MIDDLE + 2] - knots[MIDDLE - 2]) + ROUNDING * (knots[KNOTS - 1] - knots[0])
    below = reached = 0.0
    low = high = knots[0]
    for k in range(KNOTS):
        passed = values > knots[k] + tolerance
        below, reached = (
            where(passed, k + 1.0, below),
            where(values >= knots[k] - tolerance, k + 1.0, reached),
        )
        low, high = where(passed, knots[k], low), where(passed, knots[min(k + 1, KNOTS - 1)], high)
    between = (below == reached) & (high > low)
    place = where(between, below - 1 + (values - low) / (high - low), (below + reached - 1) / 2)
    return as_float32(min(max(place * SPACING - EDGE, -EDGE), EDGE))
