"""Changes of rhythm: the max-partition scan on delay vectors, with a nearest-neighbour kernel.

Each short window of a waveform is joined to the windows most like it. While the rhythm holds, those lie
anywhere in the series. After a change, few edges cross the split.

References: Chen and Zhang, "Graph-Based Change-Point Detection", Annals of Statistics 43, 2015;
Ermshaus, Schäfer and Leser, "ClaSP: Parameter-Free Time Series Segmentation", DMKD 37, 2023.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats
from detectors.explanation import FieldChange
from detectors.neighbours import MOST_QUERIES, crossings, delay_vectors, edges
from detectors.periods import periods

WIDTHS = (12, 24, 48)  # Of the delay vectors, in points.
PERIOD_POINTS = 48  # A slower waveform is averaged down to between this many a cycle and twice as many.
NEIGHBOURS = 2
SIDE_WIDTHS = 2.5  # Each side of a split holds at least this many widths,
SIDE_PERIODS = 3  # and this many periods, or the parts of one cycle would pass for different rhythms.
SPLITS_COST = 6.0  # The evidence that the choice of a split and a width gains by chance.
# A real waveform never repeats exactly, so with enough cycles any slow modulation is significant.
SEPARATION = 0.25  # A change must remove this share of the edges across it.
INTERVAL_DEFICIT = 0.1  # Within the interval, the scan falls short of its peak by less than this share.
SAME_PERIOD = 0.03  # Periods that differ by less than this share are told as a change of waveform.
WAVEFORM = 0.05  # The largest share of slow variance in a field whose cycles are expected to keep their form.


class Split(NamedTuple):
    """`evidence` is −log p. `separation` is the share of the edges expected across it that are absent."""

    evidence: float
    separation: float
    change_index: int
    interval: tuple[int, int]
    is_inner: bool  # If not, the scan peaks at the end of its range, and the change may lie beyond.


def stride_of(period: float) -> int:
    """How many rows are averaged into one point."""
    return max(int(period / PERIOD_POINTS), 1)


def scan(values: Floats, period: float) -> Split:
    """The best split of a waveform. The widths choose it together, and the clearest one speaks for it."""
    stride = stride_of(period)
    points, side = _points(values, stride), ceil(SIDE_PERIODS * period / stride)
    profiles = np.array([_profile(points, width, side) for width in WIDTHS])
    total = profiles[:, 0].sum(axis=0)
    at = int(total.argmax())
    evidence, separation = profiles[:, :, at].max(axis=0)
    likely = np.flatnonzero(total >= (1 - INTERVAL_DEFICIT) * total[at])
    low, high = max(int(likely[0]) - WIDTHS[0], 1), min(int(likely[-1]) + WIDTHS[0], len(points) - 1)
    is_inner = bool(total[likely[-1] + 1 : likely[-1] + 2].any())
    return Split(
        float(evidence) - SPLITS_COST, float(separation), at * stride, (low * stride, high * stride), is_inner
    )


def describe(column: int, before: Floats, after: Floats, period: float) -> FieldChange:
    """By the period if that moved. Else by the correlation of windows with their nearest on their own side,
    and on the other.
    """
    old, new = (_local_period(side, period) for side in (before, after))
    if abs(new - old) > SAME_PERIOD * old:
        return FieldChange(column, 1.0, "rhythm", "period", old, new)
    stride, width = stride_of(period), WIDTHS[1]
    rows = stride * width * MOST_QUERIES // 4
    shapes = [delay_vectors(_points(side, stride), width).T for side in (before[-rows:], after[:rows])]
    within, across = [], []
    for own, other in shapes, shapes[::-1]:
        queries = np.arange(0, len(own), width // 4)
        likeness = own[queries] @ own.T
        likeness[np.abs(queries[:, None] - np.arange(len(own))) < width] = -1
        within.append(likeness.max(axis=1).mean())
        across.append((own[queries] @ other.T).max(axis=1).mean())
    return FieldChange(
        column, 1.0, "rhythm", "waveform match", float(np.mean(within)), float(np.mean(across))
    )


def is_telling(field: FieldChange, slow_share: float) -> bool:
    """A ripple on a moving level changes its form with that level, so only its period is news."""
    return field.measure == "period" or slow_share < WAVEFORM


def _local_period(values: Floats, period: float) -> float:
    """The period of one side. Too few cycles for a spectrum are counted by their strongest frequency."""
    [found] = periods(values[None])
    if found > 0:
        return float(found)
    length = 16 * len(values)
    power = np.abs(np.fft.rfft(values - values.mean(), length)) ** 2
    peak = 32 + int(power[32:].argmax())
    return length / peak if power[peak - 16 : peak + 16].sum() > power.sum() / 2 else np.nan


def _points(values: Floats, stride: int) -> Floats:
    unit = values[: len(values) // stride * stride] / (np.abs(values).max() or 1.0)
    return np.asarray(unit.reshape(-1, stride).mean(axis=1))


def _profile(points: Floats, width: int, side: int) -> Floats:
    """The evidence and the separation at each split."""
    profile = np.zeros((2, len(points)))
    side, count = max(side - width // 2, int(SIDE_WIDTHS * width)), len(points) - width + 1
    if count > 2 * side:
        sources, targets = edges(delay_vectors(points, width), NEIGHBOURS)
        splits = slice(side + width // 2, count - side + width // 2)
        profile[:, splits] = crossings(sources, targets, count, width)[:, side:-side]
    return profile
