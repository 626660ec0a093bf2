"""Descriptive statistics of a few values. NumPy's own spend most of their time on their options."""

import math

import numpy as np

from detectors.compiled import Floats, compiled, inlined, is_finite
from detectors.simd import Vector, lanes, where

OUTLIER_REACH = 10.0  # Times the width of the middle three fifths: 17 deviations, if normal.
GROUP = 8  # Columns at a time.


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def mean(values: Floats) -> float:
    return float(np.add.reduce(values) / len(values))


def variance(values: Floats) -> float:
    centred = values - mean(values)
    return float(centred @ centred / len(values))


def median(values: Floats) -> float:
    """Of values without NaN."""
    middle = (len(values) - 1) // 2, len(values) // 2
    ordered = values.copy()
    ordered.partition(middle)
    return float(ordered[middle[0]] + ordered[middle[1]]) / 2


def deviation(values: Floats) -> float:
    """The standard deviation, which one enormous value does not rule."""
    return math.sqrt(variance(winsorised(values)))


def winsorised(values: Floats) -> Floats:
    """With enormous outliers drawn in. NaN stays as it is."""
    ordered = np.sort(values)
    if not (count := int(ordered.searchsorted(np.nan))):
        return values
    low, high = ordered[count // 5], ordered[count - 1 - count // 5]
    reach = OUTLIER_REACH * (high - low) if high > low else np.inf
    if low - reach <= ordered[0] and ordered[count - 1] <= high + reach:
        return values
    return np.asarray(np.clip(values, low - reach, high + reach))


def winsorised_columns(rows: Floats) -> Floats:
    return np.column_stack([winsorised(column) for column in rows.T])


def is_flag(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def short_medians(values: Floats) -> Floats:
    """Along a short first axis, leaving out NaN."""
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), math.prod(values.shape[1:]))
    return _short_medians(columns).reshape(values.shape[1:])


@compiled
def _short_medians(columns: Floats) -> Floats:
    middles, ordered = np.empty(columns.shape[1]), np.empty((len(columns), GROUP))
    for start in range(0, len(middles), GROUP):
        f = lanes(start, len(middles), GROUP)
        low, high = middle_values(columns, f, ordered)
        middles[f] = (low + high) / 2
    return middles


@inlined
def middle_values(rows: Floats, f: Vector, ordered: Floats) -> tuple[Vector, Vector]:
    """The lower and the upper median of the last finite values in the columns `f`; NaN where there is none.

    It sorts by insertion, and takes as many values as `ordered` has rows.
    """
    everything, found, taken = lanes(0, GROUP, GROUP), 0.0, 0
    for i in range(len(rows) - 1, -1, -1):
        counts = is_finite(rows[i, f]) & (found < len(ordered))
        if any(counts):
            value, found = where(counts, rows[i, f], np.inf), where(counts, found + 1, found)
            for at in range(taken):
                there = ordered[at, everything]
                ordered[at, everything], value = min(there, value), max(there, value)
            if taken < len(ordered):
                ordered[taken, everything], taken = value, taken + 1
    low = high = np.nan
    for at in range(taken):
        low = where(found > 2 * at, ordered[at, everything], low)
        high = where(found >= max(2 * at, 1), ordered[at, everything], high)
    return low, high
