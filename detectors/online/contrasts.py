"""How far each score's mean differs between two stretches, as a normal deviate that is true in the tails."""

import numpy as np

from detectors.compiled import Array, compiled

LEAST_VARIANCE = np.float32(1e-4)  # Below this a score is constant, and its movement is rounding.


@compiled
def power_sums(scores: Array) -> Array:
    """The sums of each score's first four powers."""
    sums = np.zeros((4, scores.shape[1]), np.float32)
    for i in range(len(scores)):
        for k in range(scores.shape[1]):
            value = scores[i, k]
            sums[0, k] += value
            sums[1, k] += value * value
            sums[2, k] += value * value * value
            sums[3, k] += value * value * value * value
    return sums


@compiled
def score_shapes(moments: Array) -> Array:
    """Each score's inverse deviation, and the skew that its upper and its lower tail act like."""
    shapes = np.empty((3, moments.shape[1]), np.float32)
    for k in range(moments.shape[1]):
        mean, second, third, fourth = moments[0, k], moments[1, k], moments[2, k], moments[3, k]
        square = mean * mean
        inverse = np.float32(1) / max(second - square, LEAST_VARIANCE)
        shapes[0, k] = np.sqrt(inverse)
        skew = (third - mean * (np.float32(3) * second - np.float32(2) * square)) * inverse * shapes[0, k]
        central = (
            fourth - np.float32(4) * mean * third + square * (np.float32(6) * second - np.float32(3) * square)
        )
        # Kurtosis that the skew does not explain means jumps on both sides, so neither is short.
        unexplained = central * inverse * inverse - np.float32(3.5) - np.float32(1.2) * skew * skew
        jumps = np.float32(0.5) * np.sqrt(max(unexplained, np.float32(0)))
        shapes[1, k] = max(skew + jumps, min(skew + np.float32(4) * jumps, jumps))
        shapes[2, k] = min(skew - jumps, max(skew - np.float32(4) * jumps, -jumps))
    return shapes


@compiled
def contrast(tail: Array, m: int, whole: Array, n: int, shapes: Array, squares: Array) -> None:
    """Fills in each score's squared normal deviate, between the last m of n rows and the others.

    It is the weighted squared MMD of the score's kernel, over its variance under permutation.
    """
    share = np.float32(m / n)
    weight = np.float32(1 / np.sqrt(m * (n - m) / n))
    lopsided = (np.float32(1) - np.float32(2) * share) * weight
    for k in range(len(squares)):
        t = (tail[k] - share * whole[k]) * shapes[0, k] * weight
        rising, falling = shapes[1, k], shapes[2, k]
        deviate = _unskewed(t, (rising if t * lopsided > 0 else falling) * lopsided)
        squares[k] = deviate * deviate


@compiled
def _unskewed(deviations: np.float32, skew: np.float32) -> np.float32:
    """The normal deviate as rare as `deviations` in a law of this skew (Cornish–Fisher, inverted)."""
    # On the short side of a skewed law the expansion runs away; the floor holds it to the true tail.
    root = np.sqrt(max(np.float32(1) + np.float32(2 / 3) * skew * deviations, np.float32(0.6)))
    return np.float32(np.float32(2) * deviations / (np.float32(1) + root))
