"""What a change consists of: which fields, in which respect, from what to what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from detectors.compiled import Floats

Aspect = Literal["level", "spread", "shape", "relation", "missing"]
Measure = Literal["median", "mean", "deviation", "p10", "p90", "p99", "correlation", "missing"]


@dataclass(frozen=True)
class FieldChange:
    """One column's part in a change. `before` and `after` are its `measure`, in its own units.

    A "correlation" is with the column `partner`; "missing" is the share of absent values.
    """

    column: int
    share: float
    aspect: Aspect
    measure: Measure
    before: float
    after: float
    partner: int | None = None


def describe(
    before: Floats, after: Floats, evidence: Floats, aspects: Sequence[Aspect]
) -> tuple[FieldChange, ...]:
    """Rank the columns by `evidence`, and measure each in its own aspect on both sides."""
    shares = evidence / (evidence.sum() or 1.0)
    ranked = [int(column) for column in np.argsort(-shares, kind="stable") if shares[column] > 0]
    return tuple(_measure(before, after, c, float(shares[c]), aspects[c]) for c in ranked)


def _measure(before: Floats, after: Floats, column: int, share: float, aspect: Aspect) -> FieldChange:
    sides = before[:, column], after[:, column]
    old, new = (side[~np.isnan(side)] for side in sides)
    if aspect == "missing" or not (len(old) and len(new)):
        return FieldChange(column, share, "missing", "missing", *_both(np.isnan(s).mean() for s in sides))
    if aspect == "relation":
        first, second = _correlations(before, column), _correlations(after, column)
        partner = int(np.argmax(np.abs(second - first) - (np.arange(len(first)) == column)))
        old_r, new_r = float(first[partner]), float(second[partner])
        return FieldChange(column, share, aspect, "correlation", old_r, new_r, partner)
    if aspect == "spread":
        return FieldChange(column, share, aspect, "deviation", float(old.std()), float(new.std()))
    if aspect == "shape":
        quantiles = np.quantile(old, [0.1, 0.9]), np.quantile(new, [0.1, 0.9])
        side = int(np.argmax(np.abs(quantiles[1] - quantiles[0])))
        return FieldChange(
            column, share, aspect, "p90" if side else "p10", *_both(q[side] for q in quantiles)
        )
    # The median of a flag or a small count hides most of what happens to it.
    if 2 * len(np.unique(old)) < len(old) and np.mean(old == np.median(old)) > 0.2:
        return FieldChange(column, share, aspect, "mean", float(old.mean()), float(new.mean()))
    return FieldChange(column, share, aspect, "median", float(np.median(old)), float(np.median(new)))


def _both(values: Iterable[float]) -> tuple[float, float]:
    first, second = values
    return float(first), float(second)


def _correlations(rows: Floats, column: int) -> Floats:
    centred = np.nan_to_num(rows - np.nansum(rows, axis=0) / np.maximum((~np.isnan(rows)).sum(axis=0), 1))
    norms = np.linalg.norm(centred, axis=0)
    return centred[:, column] @ centred / np.maximum(norms * norms[column], np.finfo(float).tiny)
