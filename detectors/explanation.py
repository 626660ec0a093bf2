"""What a change consists of: which fields, in which respect, from what to what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from detectors.compiled import Floats, quietly
from detectors.descriptive import (
    deviation,
    is_flag,
    mean,
    median,
    present,
    variance,
    winsorised,
    winsorised_columns,
)
from detectors.display import phrase
from detectors.modes import ModeMeasure, moved_mode

Aspect = Literal["level", "spread", "shape", "relation", "missing", "trend", "rhythm"]
Measure = Literal[
    "median", "mean", "deviation", "p10", "p90", "p99", "correlation", "missing", "slope",
    "period", "waveform match", ModeMeasure,
]  # fmt: skip

_OF_VALUES: dict[Measure, Callable[[Floats], Any]] = {
    "median": median,
    "mean": lambda values: mean(winsorised(values)),
    "deviation": deviation,
    "p10": lambda values: np.quantile(values, 0.1),
    "p90": lambda values: np.quantile(values, 0.9),
    "p99": lambda values: np.quantile(values, 0.99),
}
# A level that moves by this many deviations is the news, whatever else moved with it.
PLAIN_SHIFT = 1.0
# With this share of the values tied at the median, the median hides most of what happens.
TIED_SHARE = 0.2
# The 99th percentile is noisier than the others, so its movement counts for less.
_QUANTILE_WEIGHTS: dict[Measure, float] = {"p10": 1.0, "p90": 1.0, "p99": 0.3}


@dataclass(frozen=True)
class FieldChange:
    """One column's part in a change. `before` and `after` are its `measure`, in its own units.

    A "correlation" is with the column `partner`; "missing" is the share of absent values. `expected` is
    what the season gives for the time of the change. `name` is the column's, where the rows came with names.
    """

    column: int
    share: float
    aspect: Aspect
    measure: Measure
    before: float
    after: float
    partner: int | None = None
    expected: float | None = None
    name: str | None = None
    partner_name: str | None = None

    def __str__(self) -> str:
        return phrase(self)


@quietly
def describe(
    before: Floats, after: Floats, evidence: Floats, aspects: Sequence[Aspect]
) -> tuple[FieldChange, ...]:
    """Rank the columns by `evidence`, and measure each in its own aspect on both sides."""
    shares = evidence / (evidence.sum() or 1.0)
    ranked = [int(column) for column in np.argsort(-shares, kind="stable") if shares[column] > 0]
    return tuple(
        describe_column(before, after, column, float(shares[column]), aspects[column]) for column in ranked
    )


def describe_column(before: Floats, after: Floats, column: int, share: float, aspect: Aspect) -> FieldChange:
    aspect, measure, partner = _choose_measure(before, after, column, aspect)
    old, new = (measured(rows, column, measure, partner) for rows in (before, after))
    if aspect in ("level", "spread", "shape"):
        mode = moved_mode(present(before[:, column]), present(after[:, column]))
        measure, old, new = mode or (measure, old, new)
    return FieldChange(column, share, aspect, measure, old, new, partner)


def effect_size(fields: Sequence[FieldChange], before: Floats) -> float:
    """The largest movement, in deviations of the field before. A share or a correlation has deviation ½."""
    effects = [0.0]
    for field in fields:
        if field.aspect == "rhythm" or field.measure == "slope":  # These have no size in deviations.
            return np.inf
        if field.measure in ("missing", "correlation", "upper mode share"):
            unit = 0.5
        else:
            values = present(before[:, field.column])
            unit = deviation(values) if len(values) else 0.0
        effects.append(abs(field.after - field.before) / unit if unit else np.inf)
    return max(effects)


def check_effect(min_effect: float) -> None:
    if not min_effect >= 0:
        raise ValueError(f"min_effect must be at least 0, not {min_effect}")


def measured(rows: Floats, column: int, measure: Measure, partner: int | None = None) -> float:
    """One column's measure over `rows`; NaN where it has no value to measure."""
    values = present(rows[:, column])
    if measure == "missing":
        return 1 - len(values) / len(rows)
    if measure == "correlation":
        return float(_correlations(rows, column)[partner])
    return float(_OF_VALUES[measure](values)) if len(values) else np.nan


def _choose_measure(
    before: Floats, after: Floats, column: int, aspect: Aspect
) -> tuple[Aspect, Measure, int | None]:
    old, new = present(before[:, column]), present(after[:, column])
    if aspect == "missing" or not (len(old) and len(new)):
        return "missing", "missing", None
    flag = is_flag(old) and is_flag(new)
    if aspect != "level" and (
        (flag and aspect != "relation") or _level_moved(old, new, 0 if flag else PLAIN_SHIFT)
    ):
        aspect = "level"
    if aspect == "relation":
        moved = np.abs(_correlations(after, column) - _correlations(before, column))
        moved[column] = -1
        return aspect, "correlation", int(np.argmax(moved))
    if aspect == "spread":
        return aspect, "deviation", None
    if aspect == "shape":
        moves = {q: w * abs(_OF_VALUES[q](new) - _OF_VALUES[q](old)) for q, w in _QUANTILE_WEIGHTS.items()}
        return aspect, max(moves, key=moves.__getitem__), None
    tied = np.count_nonzero(old == median(old)) > max(TIED_SHARE * len(old), 1)
    return aspect, "mean" if tied or flag else "median", None


def _level_moved(old: Floats, new: Floats, least: float) -> bool:
    """Whether the median moved by `least` deviations, and the mean clearly: by three standard errors."""
    old, new = winsorised(old), winsorised(new)
    spread = variance(old)
    error = np.sqrt(spread / len(old) + max(spread, variance(new)) / len(new))
    far = abs(median(new) - median(old)) >= least * np.sqrt(spread)
    return bool(far and abs(mean(new) - mean(old)) > 3 * error)


def _correlations(rows: Floats, column: int) -> Floats:
    rows, counts = winsorised_columns(rows), np.maximum((~np.isnan(rows)).sum(axis=0), 1)
    centred = np.nan_to_num(rows - np.nansum(rows, axis=0) / counts)
    norms = np.linalg.norm(centred, axis=0)
    return np.asarray(np.nan_to_num(centred[:, column] @ centred / (norms * norms[column])))
