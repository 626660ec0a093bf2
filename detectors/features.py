"""Bounded features of a field, and the evidence that they differ between two samples."""

import numpy as np
import scipy

from detectors.calibration import normal_deviate
from detectors.compiled import Array, Floats, f32
from detectors.dependence import inflation, tail_weight
from detectors.explanation import Aspect, FieldChange, describe
from detectors.samples import standardised

COMPONENTS = 16  # Joint tests look at this many fields, or principal components of more.
PLAINER = 0.4  # An aspect with this share of the best evidence is named in place of a subtler one.
# A sharp function of a slow series looks like a clean step, so its τ is at least this power of the series'.
INHERITED = 0.85
ASPECTS: tuple[Aspect, ...] = ("missing", "level", "spread", "shape", "relation")


def spread_feature(unit: Array) -> Array:
    """A Fourier feature of the Gaussian kernel that falls steadily over ±4 standard deviations."""
    return np.asarray(np.cos(0.8 * unit))


def shape_features(unit: Array) -> tuple[Array, Array]:
    """Fourier features fast enough to tell one hump from two, and a lean to one side."""
    return np.cos(2.2 * unit), np.sin(1.8 * unit)


def leading_components(scores: Array) -> Array:
    """The series themselves or, if there are many, their leading principal components."""
    if len(scores) <= COMPONENTS:
        return scores
    unit = standardised(scores)
    if len(unit) > unit.shape[1]:
        return np.ascontiguousarray(np.linalg.eigh(unit.T @ unit)[1][:, -COMPONENTS:].T[::-1])
    return np.asarray(np.linalg.eigh(unit @ unit.T)[1][:, -COMPONENTS:].T[::-1] @ unit)


def chi2_evidence(square: Array, freedom: int) -> Floats:
    """−log P(χ² > square), continued along its asymptote where the probability would underflow."""
    reachable = np.minimum(square.astype(np.float64), 1000 + 2 * freedom)
    return np.asarray((square - reachable) / 2 - np.log(scipy.special.chdtrc(freedom, reachable) + 1e-300))


def field_evidence(scores: Array, split: int, gappy: Array) -> Floats:
    """For each column and each of ASPECTS, a χ²₁ statistic of the rows before `split` against the rest.

    `scores` ends with one missing-value flag for each of the columns `gappy`.
    """
    columns = len(scores) - len(gappy)
    evidence = np.zeros((columns, len(ASPECTS)))
    evidence[gappy, 0] = [_difference(flag, split) for flag in scores[columns:]]
    inherited = np.empty((columns, 2))
    for column, unit in enumerate(map(standardised, scores[:columns])):
        inherited[column] = _autocorrelation_times(unit, split) ** INHERITED
        evidence[column, 1:4] = _own_evidence(unit, split, inherited[column])
    if columns > 1:
        before, after = standardised(scores[:columns, :split]), standardised(scores[:columns, split:])
        moved = np.abs(before @ before.T / split - after @ after.T / after.shape[1]) - 9 * np.eye(columns)
        for column, partner in enumerate(moved.argmax(axis=1)):
            products = np.concatenate([side[column] * side[partner] for side in (before, after)])
            evidence[column, 4] = _difference(
                products, split, np.minimum(inherited[column], inherited[partner])
            )
    return evidence


def trials(columns: int, gappy: int) -> Floats:
    """For each of ASPECTS, the factor that makes its p-values hold for all columns and aspects at once."""
    tests = np.array([gappy, columns, columns, 2 * columns, columns * (columns - 1) / 2])
    return np.asarray(np.maximum(tests, 1) * np.count_nonzero(tests))


def explain(before: Floats, after: Floats, evidence: Floats) -> tuple[FieldChange, ...]:
    """Describe each column that has evidence by its plainest aspect, since a shift moves all features."""
    best = evidence.max(axis=1)
    plainest = np.argmax(evidence >= PLAINER * best[:, None], axis=1)
    return describe(before, after, best, [ASPECTS[aspect] for aspect in plainest])


def _own_evidence(unit: Array, split: int, least_taus: Floats) -> Floats:
    """Of level, spread and shape. A change of level moves every feature, and one of spread the last two."""
    features = [unit, spread_feature(unit), *shape_features(unit)]
    shifts = np.array([abs(each[:split].mean() - each.mean()) / (each.std() + 1e-4) for each in features])
    subtlest = 0 if shifts[0] == shifts.max() else 1 if shifts[1] >= PLAINER * shifts.max() else 2
    evidence = np.zeros(3)
    for feature, aspect in zip(features, np.minimum([0, 1, 2, 2], subtlest), strict=True):
        evidence[aspect] = max(evidence[aspect], _difference(feature, split, least_taus))
    return evidence


def _autocorrelation_times(values: Array, split: int) -> Floats:
    """τ before `split`, and from there on."""
    return np.array([inflation(side - side.mean()) for side in np.split(values.astype(np.float64), [split])])


def _difference(values: Array, split: int, least_taus: Floats | float = 1.0) -> float:
    """The likelihood ratio for two means against one, on as many rows as the dependence leaves."""
    variance = values.var(dtype=np.float64)
    if variance < 1e-8:
        return 0.0
    sides = [side.astype(np.float64) for side in (values[:split], values[split:])]
    n, m = [len(side) for side in sides] / np.maximum(_autocorrelation_times(values, split), least_taus)
    # A quarter makes two constant samples exactly as surprising as they are under permutation.
    within = max(sum(side.var() * len(side) for side in sides) / len(values), variance / 4)
    t_squared = (sides[0].mean() - sides[1].mean()) ** 2 / (within * (1 / n + 1 / m))
    ratio = max(n + m - 1.5, 0) * np.log1p(t_squared / (n + m))
    skewness = tail_weight(np.concatenate(sides) - values.mean()) * abs(n - m) / np.sqrt(n * m * (n + m))
    return float(normal_deviate(f32(np.sqrt(ratio)), f32(skewness))) ** 2
