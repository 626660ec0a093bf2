"""Evidence that a stretch's distribution changes: the max-partition MMD, on explicit bounded features.

Each feature counts for as many rows as its dependence leaves. Arrays are indexed (stretch, feature, row).
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from detectors.calibration import normal_deviate
from detectors.compiled import Array, Floats, compiled, f32
from detectors.dependence import inflation, tail_weight
from detectors.features import INHERITED, chi2_evidence, shape_features, spread_feature
from detectors.samples import standardised
from detectors.segmentation.fits import SHORTEST, dot

RIDGE = 0.01  # Keeps collinear fields, such as one-hot columns, from dividing by zero.
NOTABLE = 6.0  # Below this z², a feature is not worth examining for dependence.
GRID_STEP = 0.15  # In log(i/(n−i)), where neighbouring splits are equally correlated everywhere.
SPLITS_PER_TRIAL = 2  # So correlated that this many make one independent chance of a false change.
MOST_PRODUCTS = 2**23  # Held at once for one stretch.


class StretchScan(NamedTuple):
    """For each stretch: −log p, the best split, the series that shows it best, and each feature's τ."""

    evidence: Floats
    splits: Array
    witnesses: Array
    taus: Array


def scans(scores: Array, components: Array, splits: Array) -> Iterator[StretchScan]:
    """StretchScan features of level, spread, shape, joint level and relation, each with its share of α."""

    def family(share: float, features: Array, least_tau: Array | float = 1.0) -> StretchScan:
        features = np.ascontiguousarray(features)
        return _scan(features, splits, share, np.full(features.shape[:2], least_tau, np.float32))

    unit = standardised(scores)
    level = family(0.25, unit)
    yield level
    inherited = level.taus**INHERITED
    yield family(0.1, spread_feature(unit), inherited)
    yield family(0.05, np.concatenate(shape_features(unit), axis=1), np.tile(inherited, 2))
    if components.shape[1] > 1:
        unit = _whitened(standardised(components))
        yield family(0.2, np.clip(unit, -3.5, 3.5, out=unit))
        np.clip(unit, -2, 2, out=unit)
        pairs = np.array(np.tril_indices(unit.shape[1]))
        parts = min(pairs.shape[1] * unit.shape[2] // MOST_PRODUCTS + 1, pairs.shape[1])
        for first, second in np.array_split(pairs, parts, axis=1):
            yield family(0.1 / parts, unit.take(first, axis=1) * unit.take(second, axis=1))


def _whitened(unit: Array) -> Array:
    _, count, length = unit.shape
    root = np.linalg.cholesky(unit @ unit.mT / length + RIDGE * np.eye(count))
    return standardised(np.linalg.inv(root).astype(unit.dtype) @ unit)


@lru_cache(maxsize=256)
def split_grid(length: int) -> Array:
    reach = np.log(length / SHORTEST - 1)
    odds = np.exp(np.linspace(-reach, reach, 2 * int(reach / GRID_STEP) + 3))
    return np.unique(np.rint(length * odds / (1 + odds)).astype(np.int64))


def _scan(features: Array, splits: Array, share: float, taus: Array) -> StretchScan:
    """A change may lie in one feature, or be spread over all.

    They may be correlated, so their sum is believed only as far as one weighted sum, the witness, shows it.
    """
    stretches, count, length = features.shape
    each = np.arange(stretches)
    z, weights = _contrasts(features, splits, taus)
    squares = z * z
    feature, single_at = np.divmod(squares.reshape(stretches, -1).argmax(axis=1), len(splits))
    single = _short_evidence(squares[each, feature, single_at], 1, length) - np.log(count)
    sums = squares.sum(axis=1)
    at = sums.argmax(axis=1)
    witness = (z[each, :, at] * weights)[:, None] @ features
    borne_out = _contrasts(witness, splits, np.ones((stretches, 1), np.float32))[0][each, 0, at] ** 2
    joint = _short_evidence(np.minimum(sums[each, at], borne_out), count, length)
    alone = single >= joint
    witness[alone, 0] = features[each[alone], feature[alone]]
    trials = len(splits) / SPLITS_PER_TRIAL * min(count, 2)
    evidence = np.maximum(single, joint) + np.log(share / trials)
    return StretchScan(evidence, splits[np.where(alone, single_at, at)], witness[:, 0], taus)


def _short_evidence(square: Array, freedom: int, length: int) -> Floats:
    """z² cannot exceed the number of rows, so in a short stretch its tail is lighter than that of χ²."""
    return chi2_evidence(square * (1 + np.maximum(square - freedom, 0) / (2 * length)), freedom)


@compiled
def _contrasts(features: Array, splits: Array, taus: Array) -> tuple[Array, Array]:
    """Each feature's difference of means at each split, as a standard normal z; and its weight in z.

    `taus` comes with the least τ to assume of each feature, and leaves with the τ assumed.
    """
    stretches, count, n = features.shape
    z = np.zeros((stretches, count, len(splits)), np.float32)
    weights = np.zeros((stretches, count), np.float32)
    roots, lopsided = np.empty(len(splits)), np.empty(len(splits))
    for k, split in enumerate(splits):
        roots[k] = np.sqrt(n / (split * (n - split)))
        lopsided[k] = abs(n - 2 * split) / n * roots[k]
    centred, contrasts = np.empty(n, np.float32), np.empty(len(splits))
    for stretch in range(stretches):
        for feature in range(count):
            variance = _centre(features[stretch, feature], centred)
            if variance < 1e-8:
                continue
            gain = total = tails = 0.0
            for k in range(len(splits)):
                total += _sum(centred[splits[k - 1] if k else 0 : splits[k]])
                contrasts[k] = total * roots[k]
                gain = max(gain, contrasts[k] ** 2)
            if gain > NOTABLE * variance:
                tails = tail_weight(centred)
                taus[stretch, feature] = max(taus[stretch, feature], _tau_about_step(centred))
            memory = taus[stretch, feature]
            weight = weights[stretch, feature] = 1 / np.sqrt(variance * memory)
            for k in range(len(splits)):
                raw = contrasts[k] * weight
                size = normal_deviate(f32(abs(raw)), f32(tails * lopsided[k])) if tails else abs(raw)
                z[stretch, feature, k] = np.copysign(size, raw)
    return z, weights


@compiled
def _sum(values: Array) -> float:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return float(total)


@compiled
def _centre(values: Array, centred: Array) -> float:
    """Fill `centred`, and return the variance."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    mean = np.float32(total / len(values))
    for i in range(len(values)):
        centred[i] = values[i] - mean
    return dot(centred, centred) / len(values)


@compiled
def _tau_about_step(centred: Array) -> float:
    """τ of what the best step leaves. Works in place."""
    n, split = len(centred), SHORTEST
    gain = total = head = 0.0
    for i in range(1, n - SHORTEST + 1):
        total += centred[i - 1]
        if i >= SHORTEST and total**2 * n > gain * i * (n - i):
            gain, split, head = total**2 * n / (i * (n - i)), i, total
    for i in range(n):
        centred[i] -= head / split if i < split else head / (split - n)
    return inflation(centred)
