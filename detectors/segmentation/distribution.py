"""Evidence that a stretch's distribution changes at one row: a scan of the MMD on explicit features."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import scipy

from detectors.compiled import Array, Floats, compiled
from detectors.dependence import inflation, tail_weight, tempered
from detectors.samples import standardised
from detectors.segmentation.trend import SHORTEST, TERM_COST, polynomials

COMPONENTS = 16  # Relations are sought among this many fields, or principal components of more.
RIDGE = 0.01  # Keeps collinear fields, such as one-hot columns, from dividing by zero.
CLIP = 3.5
NOTABLE = 6.0  # Below this z², a feature is not worth examining for trend and dependence.
GRID_STEP = 0.15  # In log(i/(n−i)), where neighbouring splits are equally correlated everywhere.


def leading_components(scores: Array) -> Array:
    if len(scores) <= COMPONENTS:
        return scores
    unit = standardised(scores)
    if len(unit) > unit.shape[1]:
        return np.ascontiguousarray(np.linalg.eigh(unit.T @ unit)[1][:, ::-1][:, :COMPONENTS].T)
    return np.asarray(np.linalg.eigh(unit @ unit.T)[1][:, ::-1][:, :COMPONENTS].T @ unit)


def feature_families(scores: Array, components: Array) -> Iterator[Array]:
    """Features of level, spread, shape, joint level and relation, as (stretch, feature, row)."""
    unit = standardised(scores)
    yield unit
    yield np.cos(0.8 * unit)
    yield np.concatenate([np.cos(2.2 * unit), np.sin(1.8 * unit)], axis=1)
    count, length = components.shape[1:]
    if count > 1:
        unit = standardised(components)
        root = np.linalg.cholesky(unit @ unit.mT / length + RIDGE * np.eye(count))
        white = standardised(np.linalg.inv(root).astype(unit.dtype) @ unit)
        yield np.clip(white, -CLIP, CLIP)
        yield _products(np.clip(white, -2, 2))


@compiled
def _products(fields: Array) -> Array:
    stretches, count, length = fields.shape
    products = np.empty((stretches, count * (count + 1) // 2, length), fields.dtype)
    for stretch in range(stretches):
        for i in range(count):
            for j in range(i + 1):
                for row in range(length):
                    products[stretch, i * (i + 1) // 2 + j, row] = (
                        fields[stretch, i, row] * fields[stretch, j, row]
                    )
    return products


@lru_cache(maxsize=256)
def split_grid(length: int) -> Array:
    reach = np.log(length / SHORTEST - 1)
    odds = np.exp(np.linspace(-reach, reach, 2 * int(reach / GRID_STEP) + 3))
    return np.unique(np.rint(length * odds / (1 + odds)).astype(np.int64))


def scan(features: Array, splits: Array) -> tuple[Floats, Array, Array]:
    """For each stretch: −log p, the best of `splits`, and the series that shows the change best."""
    stretches, count, length = features.shape
    each = np.arange(stretches)
    curves = polynomials(length).astype(np.float32)
    z, memory = _contrasts(features, splits, curves)
    squares = z * z
    sums = squares.sum(axis=1)
    at = sums.argmax(axis=1)
    feature, single_at = np.divmod(squares.reshape(stretches, -1).argmax(axis=1), len(splits))
    single = surprise(squares[each, feature, single_at], 1) - np.log(count)
    weights = (z[each, :, at] * memory).astype(np.float32)
    witness = weights[:, None] @ features
    confirmed = _contrasts(witness, splits, curves)[0][each, 0, at] ** 2
    joint = surprise(np.minimum(sums[each, at], confirmed), count)
    alone = single >= joint
    witness[alone, 0] = features[each[alone], feature[alone]]
    trials = len(splits) / 3 * min(count, 2)
    return np.maximum(single, joint) - np.log(trials), splits[np.where(alone, single_at, at)], witness[:, 0]


def surprise(square: Array, freedom: int) -> Floats:
    """−log P(χ² > square), continued along its asymptote where the probability underflows."""
    square = square.astype(np.float64)
    cap = 1000.0 + 2 * freedom
    return np.asarray(
        -np.log(scipy.special.chdtrc(freedom, np.minimum(square, cap)) + 1e-300)
        + np.maximum(square - cap, 0) / 2
    )


@compiled
def _contrasts(features: Array, splits: Array, curves: Array) -> tuple[Array, Array]:
    """Each feature's difference of means at each split, as a standard normal z; and its weight per z."""
    stretches, count, n = features.shape
    z = np.zeros((stretches, count, len(splits)), np.float32)
    weights = np.zeros((stretches, count))
    precision = np.zeros(n + 1)
    for i in range(SHORTEST, n - SHORTEST + 1):
        precision[i] = n / (i * (n - i))
    roots = np.sqrt(precision[splits])
    lopsided = np.abs(n - 2 * splits) / n * roots
    centred, sums = np.empty(n, np.float32), np.zeros(n + 1)
    for stretch in range(stretches):
        for feature in range(count):
            values = features[stretch, feature]
            total = 0.0
            for i in range(n):
                total += values[i]
            variance = 0.0
            for i in range(n):
                centred[i] = values[i] - total / n
                variance += centred[i] ** 2 / n
            if variance < 1e-8:
                continue
            gain, split, total = 0.0, 0, 0.0
            for i in range(n):
                total += centred[i]
                sums[i + 1] = total
                if total * total * precision[i + 1] > gain:
                    gain, split = total * total * precision[i + 1], i + 1
            tails, memory = tail_weight(centred), 1.0
            if gain > NOTABLE * variance:
                smooth = _smooth_gain(centred, curves, variance)
                if smooth > gain:
                    continue
                for i in range(n):
                    centred[i] -= sums[split] / split if i < split else -sums[split] / (n - split)
                memory = inflation(centred)
            weights[stretch, feature] = 1 / np.sqrt(variance * memory)
            for k in range(len(splits)):
                raw = sums[splits[k]] * roots[k] * weights[stretch, feature]
                z[stretch, feature, k] = np.copysign(np.sqrt(tempered(raw * raw, tails * lopsided[k])), raw)
    return z, weights


@compiled
def _smooth_gain(centred: Array, curves: Array, variance: float) -> float:
    """The sum of squares that a polynomial explains, less the cost of its terms."""
    best = gain = 0.0
    for degree in range(1, len(curves)):
        projection = 0.0
        for i in range(len(centred)):
            projection += curves[degree, i] * centred[i]
        gain += projection**2 - TERM_COST * variance
        best = max(best, gain)
    return best
