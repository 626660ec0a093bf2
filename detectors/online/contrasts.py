"""How far each score's mean differs between two stretches, as a normal deviate that is true in the tails."""

import numpy as np

from detectors.compiled import Array, compiled, f32

Triple = tuple[np.float32, np.float32, np.float32]

LEAST_VARIANCE = f32(1e-4)  # Below this a score is constant, and its movement is rounding.
# On the short side of a skewed law the expansion runs away; this floor holds it to the true tail.
SHORT_SIDE = f32(0.6)
# Kurtosis up to this, plus this multiple of the squared skew, is what smooth one-sided laws have.
USUAL_KURTOSIS, KURTOSIS_PER_SKEW = f32(3.5), f32(1.2)


@compiled
def add_powers(scores: Array, sums: Array) -> None:
    """Adds each score's first four powers to `sums`."""
    for i in range(len(scores)):
        for k in range(scores.shape[1]):
            value = scores[i, k]
            sums[0, k] += value
            sums[1, k] += value * value
            sums[2, k] += value * value * value
            sums[3, k] += value * value * value * value


@compiled
def score_shapes(moments: Array, shapes: Array) -> None:
    """Fills in each score's inverse deviation, and the skew that its upper and its lower tail act like."""
    for k in range(moments.shape[1]):
        mean, second, third, fourth = moments[0, k], moments[1, k], moments[2, k], moments[3, k]
        square = mean * mean
        scale = f32(1) / np.sqrt(max(second - square, LEAST_VARIANCE))
        inverse = scale * scale
        skew = (third - mean * (f32(3) * second - f32(2) * square)) * inverse * scale
        kurtosis = (
            fourth - f32(4) * mean * third + square * (f32(6) * second - f32(3) * square)
        ) * inverse**2
        # Kurtosis that the skew does not explain means jumps on both sides, so neither is short.
        jumps = f32(0.5) * np.sqrt(max(kurtosis - USUAL_KURTOSIS - KURTOSIS_PER_SKEW * skew * skew, f32(0)))
        shapes[0, k] = scale
        shapes[1, k] = max(skew + jumps, min(skew + f32(4) * jumps, jumps))
        shapes[2, k] = min(skew - jumps, max(skew - f32(4) * jumps, -jumps))


@compiled
def split_weights(m: int, n: int) -> Triple:
    """For the last m of n rows: their share, and what scales a sum's deviation and its skew."""
    weight = 1 / np.sqrt(m * (n - m) / n)
    return f32(m / n), f32(weight), f32((1 - 2 * m / n) * weight)


@compiled
def squared_deviate(tail: np.float32, whole: np.float32, weights: Triple, shape: Triple) -> np.float32:
    """From a score's sums over the last rows and over all.

    t² is the weighted squared MMD of the score's kernel, over its variance under permutation.
    The inverse of the Cornish–Fisher expansion then gives the normal deviate that is as rare.
    """
    (share, weight, lopsided), (scale, rising, falling) = weights, shape
    t = (tail - share * whole) * scale * weight
    skew = (rising if t * lopsided > 0 else falling) * lopsided
    deviate = f32(2) * t / (f32(1) + np.sqrt(max(f32(1) + f32(2 / 3) * skew * t, SHORT_SIDE)))
    return f32(deviate * deviate)


@compiled
def contrast(tail: Array, m: int, powers: Array, n: int) -> Array:
    """Each score's squared deviate, from its sum over the last m rows and its power sums over all n."""
    moments, shapes = np.empty_like(powers), np.empty((3, len(tail)), np.float32)
    for power in range(4):
        for k in range(len(tail)):
            moments[power, k] = powers[power, k] * f32(1 / n)
    score_shapes(moments, shapes)
    squares, weights = np.empty_like(tail), split_weights(m, n)
    for k in range(len(tail)):
        squares[k] = squared_deviate(
            tail[k], powers[0, k], weights, (shapes[0, k], shapes[1, k], shapes[2, k])
        )
    return squares
