"""The family of bounded kernels: k(x, y) = φ(x)·φ(y), for each score φ of an observation.

The MMD of such a kernel is the difference of φ's means, so it needs running sums and no Gram row.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32
from detectors.online.prediction import CENTRE, DECAY, FORECAST, GAIN, HIGH, LOW, forecast_errors
from detectors.online.ranks import KNOTS, MIDDLE, ROUNDING, normal_scores, quantile_knots

# Kinds of score. The first six are each field's own, in this order.
LEVEL, SPREAD, HUMPS, SKEW, FAR, MISSING, PAIR, POOLED = range(8)
OWN_SCORES = 6
POOLED_SCORES = 3  # Of level, spread and correlation, over all fields.

# Pairs grow with the square of the width: all are watched among this many columns, then only neighbours.
FULLY_PAIRED = 24
# A value is far at twice the outer quantile's distance from the median: five deviations, if normal.
FAR_FACTOR = 2.0
HUMPS_FREQUENCY, SKEW_FREQUENCY = (
    f32(0.47),
    f32(0.35),
)  # Cycles per deviation: most power on two humps, on a lean.
PAIR_CLIP = f32(1.6)  # Keeps the tails of a product light.
POOLED_CLIP = f32(4.0)  # Keeps a spike in all fields at once from counting as many.
# The part of the false alarms that each kind may spend. Changes of level are the commonest.
BUDGET = np.array([0.3, 0.08, 0.08, 0.03, 0.06, 0.03, 0.05, 0.3])
FITTING_BIAS = 4.0  # Two tails, half a row each, at a squared score of six.
FIRST_VALUES, LONG_MEMORY = 5, 0.75  # A forecast that decays this slowly starts at the median of so many.
OVERLAP_POWER = 0.17  # The scores of few fields overlap, and so raise fewer false alarms than their number.


class Layout(NamedTuple):
    """What each score is. A wider stream's scores begin with a narrower one's."""

    kind: Array
    field: Array
    partner: Array  # The other field of a pair, else the field again.
    levels: Array  # Where each field's LEVEL score stands.
    is_level: Array
    penalty: Array  # Evidence deducted from each score for being one of many.

    def fitting_bias(self, rows: int) -> Floats:
        """Excess variance to allow each score, if its quantiles came from so many rows.

        New rows fall outside them a little more often than those did. Over many fields that adds up.
        """
        return np.asarray((self.kind == POOLED) * FITTING_BIAS * len(self.levels) / rows)

    def by_field(self, per_score: Array) -> Array:
        """For each field, the greatest value among its own scores."""
        return np.asarray(per_score[self.levels[:, None] + np.arange(OWN_SCORES)].max(axis=1))

    def worst(self, per_field: Array) -> Array:
        """For each score, the greatest value among the fields that it is made of."""
        return np.where(
            self.kind == POOLED, per_field.max(), np.maximum(per_field[self.field], per_field[self.partner])
        )


@lru_cache(maxsize=64)
def layout(width: int) -> Layout:
    scores = [(POOLED, 0, 0)] * POOLED_SCORES
    for field in range(width):
        scores += [(kind, field, field) for kind in range(OWN_SCORES)]
        scores += [(PAIR, field, other) for other in range(0 if field < FULLY_PAIRED else field - 1, field)]
    kind, fields, partners = np.array(scores).T.copy()
    penalty = np.log(np.bincount(kind)[kind] / BUDGET[kind] * max(width, 1) ** OVERLAP_POWER).astype(
        np.float32
    )
    return Layout(
        kind, fields, partners, np.flatnonzero(kind == LEVEL), (kind == LEVEL).astype(np.float32), penalty
    )


class Scorer(NamedTuple):
    """Turns rows into scores: forecast errors, their normal scores, and functions of those."""

    model: Floats
    knots: Floats

    @classmethod
    def fit(cls, rows: Floats, filters: Floats | float = 0.0) -> "Scorer":
        knots = quantile_knots(rows.T)
        model = np.zeros((rows.shape[1], 6))
        model[:, CENTRE] = np.nan_to_num(knots[:, MIDDLE])
        model[:, [DECAY, GAIN]] = filters
        # The errors' range and the errors depend on each other; two rounds settle both.
        knots = knots - model[:, [CENTRE]]
        for _ in range(2 if np.any(filters) else 0):
            model[:, HIGH] = np.nan_to_num(knots[:, -1] - knots[:, 0]) / 2
            model[:, LOW] = -model[:, HIGH]
            knots = quantile_knots(forecast_errors(rows, _started(model, rows)))
        reach = np.nan_to_num(knots[:, [0, -1]])
        model[:, LOW], model[:, HIGH] = (
            np.minimum(reach[:, 0], -reach[:, 1] / 2),
            np.maximum(reach[:, 1], -reach[:, 0] / 2),
        )
        return cls(model, knots)

    def started_at(self, rows: Floats) -> "Scorer":
        """A copy that is ready to score `rows`, which need not follow the rows scored so far."""
        return Scorer(_started(self.model, rows), self.knots)

    def score(self, rows: Floats) -> Array:
        return score_rows(self, rows, len(layout(len(self.model)).kind))


def _started(model: Floats, rows: Floats) -> Floats:
    model = model.copy()
    first = np.nan_to_num(quantile_knots(rows[:FIRST_VALUES].T)[:, MIDDLE] - model[:, CENTRE])
    model[:, FORECAST] = first * (model[:, DECAY] > LONG_MEMORY)
    return model


@compiled
def _wave(phase: np.float32) -> np.float32:
    """A parabolic stand-in for sin(2π·phase)."""
    x = phase - np.rint(phase)
    return f32(f32(8) * x * (f32(1) - f32(2) * abs(x)))


@compiled
def score_rows(scorer: Scorer, rows: Floats, count: int) -> Array:
    """The `count` scores of each row, in the order of `layout`. Moves the forecasts on."""
    errors, knots = forecast_errors(rows, scorer.model), scorer.knots
    ranks, width = normal_scores(errors, knots), rows.shape[1]
    scores, sums = np.empty((len(rows), count), np.float32), np.zeros((POOLED_SCORES, len(rows)), np.float32)
    # Each score is worked out for all rows at once, which vectorises, and then put in its column.
    own, at = np.empty((OWN_SCORES + FULLY_PAIRED, len(rows)), np.float32), POOLED_SCORES
    for f in range(width):
        low, middle, high = knots[f, 0], knots[f, MIDDLE], knots[f, KNOTS - 1]
        above = middle + FAR_FACTOR * (high - middle + ROUNDING * (high - low))
        below = middle + FAR_FACTOR * (low - middle - ROUNDING * (high - low))
        for i in range(len(rows)):
            own[FAR, i] = (errors[f, i] > above) | (errors[f, i] < below)
            own[MISSING, i] = np.isnan(errors[f, i])
        for i in range(len(rows)):
            z, present = ranks[f, i], f32(1) - own[MISSING, i]
            own[LEVEL, i], own[SPREAD, i] = z, z * z - present
            own[HUMPS, i] = _wave(z * HUMPS_FREQUENCY + f32(0.25)) * present
            own[SKEW, i] = _wave(z * SKEW_FREQUENCY)
        for i in range(len(rows)):
            sums[2, i] += own[LEVEL, i] * sums[0, i]
            sums[0, i] += own[LEVEL, i]
            sums[1, i] += own[SPREAD, i]
            ranks[f, i] = min(max(ranks[f, i], -PAIR_CLIP), PAIR_CLIP)
        partners = f if f < FULLY_PAIRED else 1
        for p in range(partners):
            for i in range(len(rows)):
                own[OWN_SCORES + p, i] = ranks[f, i] * ranks[f - partners + p, i]
        for k in range(OWN_SCORES + partners):
            column = scores[:, at + k]
            for i in range(len(rows)):
                column[i] = own[k, i]
        at += OWN_SCORES + partners
    # These make for about unit variance, on independent fields.
    for k, scale in enumerate((1 / np.sqrt(width), 0.7 / np.sqrt(width), 1.4 / width)):
        for i in range(len(rows)):
            scores[i, k] = min(max(sums[k, i] * f32(scale), -POOLED_CLIP), POOLED_CLIP)
    return scores
