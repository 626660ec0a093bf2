"""A field's distributions in two stretches of rows. What a heading names is drawn from its numbers."""

import math

import numpy as np

from detectors.descriptive import present
from detectors.display import figures
from monitor.batch import Column
from monitor.engine.explain import LEVELS, phrase
from monitor.events import FieldShift, printable
from monitor.report.panels import CATEGORIES, Json, Values, decimals

HISTOGRAM_ROWS, CLOUD_ROWS, BINS, FEWEST_BINS = 20_000, 150, 32, 16

Spans = tuple[slice, slice]


def figure(
    values: Values | None, spans: Spans, shift: FieldShift | None, partner: Values | None
) -> Json | None:
    """None where there is nothing to draw."""
    sides = [_thin(values.numbers[span], HISTOGRAM_ROWS) for span in spans] if values else []
    if shift and shift.measure in ("missing", "outlying"):
        chart: Json = {"shares": [_bar(shift.measure, shift.before, shift.after, named=True)]}
    elif values is None:
        return None
    elif values.labels:
        chart = {"shares": _bars(values, list(map(present, sides)), shift)}
    elif partner:
        clouds = [_cloud(values.numbers[span], partner.numbers[span]) for span in spans]
        chart = {"clouds": clouds, "axes": [values.name, partner.name]}
    else:
        chart = _histogram(list(map(present, sides)), shift if shift and shift.measure in LEVELS else None)
    return chart | {
        "title": phrase(shift) if shift else values and values.name,
        "share": shift and shift.share,
        "rows": [span.stop - span.start for span in spans],
    }


def _thin(numbers: Column, most: int) -> Column:
    return numbers[:: len(numbers) // (most + 1) + 1]


def _cloud(x: Column, y: Column) -> list[list[float]]:
    whole = ~np.isnan(x + y)
    return [_thin(numbers[whole], CLOUD_ROWS).round(decimals(numbers)).tolist() for numbers in (x, y)]


def _bar(label: str, before: float, after: float, *, named: bool = False) -> Json:
    return {"label": label, "before": round(before, 5), "after": round(after, 5), "named": named}


def _bars(values: Values, sides: list[Column], shift: FieldShift | None) -> list[Json]:
    """The value that changed, then those that moved most, each with its part of what that value leaves."""
    counts = np.array([np.bincount(side.astype(int), minlength=len(values.labels)) for side in sides])
    bars, left = [], np.ones((2, 1))
    if shift and shift.measure == "frequency":
        bars.append(_bar(printable(shift.category or "true"), shift.before, shift.after, named=True))
        left -= [[shift.before], [shift.after]]
        if (code := values.code(shift)) is not None:
            counts[:, code] = 0
    overall = counts.sum(axis=0) / max(counts.sum(), 1)  # Stands in on a side with only the named value.
    shares = left * [side / side.sum() if side.any() else overall * bool(bars) for side in counts]
    moved = np.lexsort([-overall, -np.abs(shares[1] - shares[0])]).tolist()
    drawn = [code for code in moved if overall[code] and values.label(code)][: CATEGORIES - 2]
    bars += [_bar(values.label(code) or "", *shares[:, code].tolist()) for code in drawn]
    rest = np.delete(shares, drawn, axis=1).sum(axis=1)
    return [*bars, _bar("others", *rest.tolist())] if rest.any() else bars


def _histogram(sides: list[Column], shift: FieldShift | None) -> Json:
    """The outermost bins take in what lies beyond, so that an outlier does not squeeze the rest."""
    marks = [shift.before, shift.after] if shift and math.isfinite(shift.before + shift.after) else []
    ends = [end for side in sides if len(side) for end in np.quantile(side, [0.01, 0.99], method="nearest")]
    low, high = float(min(ends + marks, default=0)), float(max(ends + marks, default=0))
    bins = BINS if sum(map(len, sides)) > 4 * BINS else FEWEST_BINS
    pad = (high - low or abs(low) or 1) / 20
    low, width = low - pad, (high - low + 2 * pad) / bins
    places = (np.nan_to_num((side - low) / width).clip(0, bins - 1).astype(int) for side in sides)
    before, after = ((np.bincount(p, minlength=bins) / max(len(p), 1)).round(3).tolist() for p in places)
    chart: Json = {"start": low, "step": width, "before": before, "after": after}
    if shift and marks:
        texts = (f"{shift.measure} {text}" for text in figures(shift.before, shift.after, digits=3))
        chart["marks"] = list(zip(marks, texts, strict=True))
    return chart
