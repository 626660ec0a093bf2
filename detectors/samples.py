"""From the arrays that callers bring to the columns that the tests work on."""

from typing import Any, get_args

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from detectors.compiled import Array, Floats
from detectors.frames import Data, Reader

Seed = int | np.random.Generator | None

LARGEST = 1e100  # Squared distances must not overflow.
EVEN_STEPS = 0.7  # The steps of a sorted sample deviate by at least their mean.
SPARSE = 0.5
SORTED_ROWS = 10  # Fewer values fall in order by chance, even more so if they wander.


def as_rows(data: Data, name: str, *, at_least: int, gaps: bool = False) -> Floats:
    """`data` as a matrix with one observation per row. With `gaps`, what is not finite is missing."""
    rows = Reader().read_all(data)[0].rows
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or not rows.shape[1]:
        raise ValueError(f"{name} must be a vector, or a matrix of one observation per row, not {rows.shape}")
    if len(rows) < at_least:
        raise ValueError(f"{name} is too short to test: it has {len(rows)} rows and needs {at_least}")
    usable = ~np.isinf(rows) if gaps else np.abs(rows) < LARGEST
    if usable.all():
        return rows
    if gaps:
        return np.where(usable, rows, np.nan)
    row, column = np.argwhere(~usable)[0]
    raise ValueError(
        f"{name} holds {rows[row, column]} in row {row}, column {column}: values must be below {LARGEST}"
    )


def as_sides(x: Data, y: Data, *, at_least: int, gaps: bool = False) -> tuple[Floats, Floats]:
    """Two matrices with the same columns. Those of frames are matched by name."""
    x, y = (frame.rows for frame in Reader().read_all(x, y))
    first = as_rows(x, "x", at_least=at_least, gaps=gaps)
    second = as_rows(y, "y", at_least=at_least, gaps=gaps)
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"x has {first.shape[1]} columns and y has {second.shape[1]}")
    return first, second


def as_pair(x: Data, y: Data, *, at_least: int) -> tuple[Floats, int]:
    """The rows of `x` followed by those of `y`, and how many belong to `x`."""
    first, second = as_sides(x, y, at_least=at_least)
    return np.concatenate([first, second]), len(first)


def check_choice(name: str, value: str, choices: Any) -> None:
    """Refuse a `value` that is not among those of the Literal type `choices`."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, get_args(choices)))}, not {value!r}")


def is_sorted(rows: Floats) -> bool:
    """Whether some column only rises or only falls, and not by the even steps of a clock or a counter."""
    for column in rows.T:
        values = column[~np.isnan(column)]
        steps = np.diff(values)
        if len(steps) and (steps.min() >= 0 or steps.max() <= 0):
            varied = np.count_nonzero(values != values[len(values) // 2]) >= SORTED_ROWS
            if varied and steps.std() > EVEN_STEPS * abs(steps.mean()):
                return True
    return False


def evenly(rows: Array, most: int) -> Array:
    """A copy of at most `most` of the rows, evenly spaced."""
    count = min(most, len(rows))
    return np.asarray(rows[np.arange(count) * len(rows) // max(count, 1)])


def centred(rows: Floats) -> Floats:
    return np.asarray(rows - np.median(rows, axis=0))


def scaled(rows: Floats) -> Floats:
    """Each field about its median, in units that neither outliers nor ties can inflate or zero."""
    rows = centred(rows)
    return np.asarray(
        rows / [np.median(sizes[sizes > 0]) if sizes.any() else 1.0 for sizes in np.abs(rows.T)]
    )


def gapless(rows: Floats) -> tuple[Floats, Array]:
    """A series per column, each gap holding the median of three values before it; and those with gaps.

    Each of those adds a series at the end, which flags its gaps. Holding would make a staircase of a column
    that is mostly gaps, so those get its median.
    """
    series = np.array(rows.T, order="C")
    missing = np.isnan(series)
    gappy = np.flatnonzero(missing.any(axis=1))
    for column in gappy:
        values, gaps = series[column, ~missing[column]], missing[column]
        if gaps.mean() > SPARSE or len(values) < 3:
            series[column, gaps] = np.median(values) if len(values) else 0
            continue
        held = np.median(sliding_window_view(np.pad(values, (2, 0), "reflect"), 3), axis=1)
        series[column, gaps] = held[np.maximum(np.cumsum(~gaps) - 1, 0)[gaps]]
    return np.concatenate([series, missing[gappy]]) if len(gappy) else series, gappy


def normal_scores(series: Floats) -> Array:
    """Each value's rank in its series, as a normal quantile. Ties share one score.

    The ranks are exact. Those of `detectors.ranks` would hide a move of a narrow hump beside a distant one.
    """
    scores = np.empty(series.shape, np.float32)
    for values, out in zip(series, scores, strict=True):
        order = np.argsort(values)
        # Where each run of ties ends.
        ends = np.flatnonzero(np.append(values[order[1:]] != values[order[:-1]], True)) + 1
        counts = np.diff(ends, prepend=0)
        out[order] = scipy.special.ndtri((ends - counts / 2) / len(values)).astype(np.float32).repeat(counts)
    return scores


def standardised(series: Array) -> Array:
    """Mean 0 and variance 1 along the last axis. A constant becomes 0."""
    unit = series - series[..., :1]  # Exact for a constant, which subtracting its mean is not.
    unit -= unit.mean(axis=-1, keepdims=True)
    deviation = np.sqrt(np.vecdot(unit, unit) / series.shape[-1])[..., None]
    unit /= np.where(deviation > 0, deviation, 1)
    return np.asarray(unit)
