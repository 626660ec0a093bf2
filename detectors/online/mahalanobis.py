"""Hotelling's T² of each row against a pinned baseline, which knows how its fields move together."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats, compiled, is_finite, subroutine
from detectors.descriptive import winsorised_columns
from detectors.online.history import BLOCK, STEP
from detectors.ranks import medians

COMPONENTS = 64  # The rest of a wider row counts as one sphere of noise.
RIDGE = 1e-3  # Of a field's variance. No relation is taken to be more exact.
FOLDS = 5
IN_A_ROW = 3  # One or two odd rows are no change.


class Mahalanobis(NamedTuple):
    centre: Floats
    scale: Floats  # Zero for a field that is constant or absent, which the other tests see.
    axes: Floats  # (component, field)
    precisions: Floats  # Along each axis, and last off all of them.
    law: Floats  # The median of T² out of sample, and the rise for each unit of evidence.
    recent: Floats  # A ring of the latest rows' T².

    @classmethod
    def none(cls) -> "Mahalanobis":
        return cls(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros(1), np.ones(2), np.zeros(BLOCK))

    @classmethod
    def of(cls, rows: Floats) -> "Mahalanobis":
        """Its tail is exponential, through the largest T² of a stretch against the rest of the rows."""
        model, folds = cls._fit(rows), np.array_split(np.arange(len(rows)), FOLDS)
        unseen = np.concatenate([distances(cls._fit(np.delete(rows, fold, 0)), rows[fold]) for fold in folds])
        usual, most = np.median(unseen), max(unseen.max(), distances(model, rows).max())
        model.law[:] = usual, max((most - usual) / np.log(IN_A_ROW**2 * len(rows)), 1)
        return model

    @classmethod
    def _fit(cls, rows: Floats) -> "Mahalanobis":
        middle = np.nan_to_num(medians(rows))
        moved = np.nan_to_num(winsorised_columns(rows) - middle)
        deviation = moved.std(axis=0)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        scaled = (moved - moved.mean(axis=0)) * scale
        _, roots, axes = np.linalg.svd(scaled / np.sqrt(len(rows)), full_matrices=False)
        kept = min(COMPONENTS, len(roots), len(rows) // 4)
        rest = (roots[kept:] ** 2).sum() / max(rows.shape[1] - kept, 1)
        precisions = 1 / (np.append(roots[:kept] ** 2, rest) + RIDGE)
        return cls(
            middle + moved.mean(axis=0), scale, axes[:kept].copy(), precisions, np.ones(2), np.zeros(BLOCK)
        )

    def contributions(self, rows: Floats) -> Floats:
        """By how much T² would fall if each field alone were put right, as a mean over the rows."""
        scaled = np.nan_to_num((rows[:, : len(self.centre)] - self.centre) * self.scale)
        extra = self.precisions[:-1] - self.precisions[-1]
        pull = scaled * self.precisions[-1] + scaled @ self.axes.T * extra @ self.axes
        return np.asarray((pull**2).mean(axis=0) / (self.precisions[-1] + extra @ self.axes**2))


@compiled
def distances(model: Mahalanobis, rows: Floats) -> Floats:
    """T² of each row. One with a missing value that the baseline expects has none."""
    centre, scale, axes, precisions = model[:4]
    squares, scaled = np.empty(len(rows)), np.empty(len(centre))
    for i in range(len(rows)):
        rest = total = 0.0
        for f in range(len(centre)):
            scaled[f] = (rows[i, f] - centre[f]) * scale[f] if scale[f] else 0.0
            rest += scaled[f] ** 2
        for j in range(len(axes)):
            along = 0.0
            for f in range(len(centre)):
                along += axes[j, f] * scaled[f]
            total, rest = total + along**2 * precisions[j], rest - along**2
        total += max(rest, 0.0) * precisions[-1]
        squares[i] = total if is_finite(total) else 0.0
    return squares


@subroutine
def look_at_distances(model: Mahalanobis, rows: Floats, first: int, limit: float, evidence: Floats) -> int:
    """Takes whole looks from row `first` until one's `evidence` passes `limit`. Returns the rows taken."""
    squares, recent = distances(model, rows), model.recent
    for look in range(len(rows) // STEP):
        held = 0.0
        for i in range(look * STEP, (look + 1) * STEP):
            least = recent[(first + i) % BLOCK] = squares[i]
            for back in range(1, IN_A_ROW):
                least = min(least, recent[(first + i - back) % BLOCK])
            held = max(held, least)
        evidence[look] = max(held - model.law[0], 0.0) / model.law[1]
        if evidence[look] > limit:
            return (look + 1) * STEP
    return len(rows)
