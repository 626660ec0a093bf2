"""From a statistic to its evidence, which is about −log of its chance when nothing has changed.

Bounded statistics have a law for independent rows. Unbounded ones are held against their own recurring peaks.
"""

from typing import Any, NamedTuple

import numpy as np

from detectors.compiled import Array, Flag, Floats, compiled, f32, inlined, shared

SPECTRUM_ROWS = 96  # Enough of a Gram matrix to tell the first moments of a kernel's spectrum.
# On the short side of a skewed law the Cornish–Fisher expansion runs away. This holds it to the true tail.
SHORT_SIDE = f32(0.6)


@inlined
def tail_skews(variance: float, third: float, fourth: float) -> tuple[float, float]:
    """From central moments, the skewness that a law's upper and its lower tail act like.

    Kurtosis beyond that of a gamma law means rare jumps, which may go either way.
    """
    skew = third / (variance * np.sqrt(variance))
    jumps = np.sqrt(max(fourth / variance**2 - 3 - 1.5 * skew * skew, 0.0))
    return max(skew + jumps, min(skew + 4 * jumps, jumps)), min(skew - jumps, max(skew - 4 * jumps, -jumps))


@shared
def normal_deviate(t: Any, skew: Any) -> Any:
    """The normal deviate that is as rare as `t` in a skewed law: the inverse of Cornish–Fisher."""
    return f32(2) * t / (f32(1) + np.sqrt(max(f32(1) + f32(2 / 3) * skew * t, SHORT_SIDE)))


def quadratic_law(gram: Array, least_eigenvalue: float) -> Floats:
    """The (mean, variance, scale) of Σλ·χ², the null law of a weighted squared MMD.

    The sums of λ² and λ³ leave out the diagonal, which would swamp them in many dimensions.
    """
    n = len(gram)
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    mean = np.trace(centred) / (n - 1)
    np.fill_diagonal(centred, 0)
    squares = max(float((centred**2).sum()) / (n * (n - 1)), least_eigenvalue**2)
    cubes = float(np.vdot(centred @ centred, centred)) / (n * (n - 1) * (n - 2))
    # The largest eigenvalue rules the far tail. It lies between Σλ³/Σλ² and the cube root of Σλ³.
    largest = max(cubes / squares, least_eigenvalue)
    return np.array([float(mean), 2 * squares, 2 * np.sqrt(largest * np.cbrt(largest * squares))])


@shared
def quadratic_evidence(statistic: float, law: Floats) -> float:
    """Chernoff's exponent for `statistic` in the gamma law that matches a `quadratic_law`."""
    mean, variance, scale = law
    u = max(statistic - mean, 0.0) * scale / variance
    return float(variance / scale**2 * (u - np.log1p(u)))


class Peaks(NamedTuple):
    """For each of some statistics, the level that its block maxima have reached twice within a window."""

    current: Floats  # The maximum in the open block.
    previous: Floats  # In the block before. One excursion may touch both, so those two do not count as twice.
    single: Floats  # The greatest in the earlier blocks of the window,
    age: Array  # and how many blocks ago.
    recurring: Floats

    @classmethod
    def none(cls, *shape: int) -> "Peaks":
        current, previous, single, recurring = (np.full(shape, -np.inf) for _ in range(4))
        return cls(current, previous, single, np.zeros(shape, np.int32), recurring)


@compiled
def learn_peaks(peaks: Peaks, column: int, window: int, fading: float, adjacent: Flag) -> None:
    """Closes a block for one column of statistics. `window` is in blocks; `adjacent` lets any two count."""
    current, previous, single, age, recurring = peaks
    for k in range(len(current)):
        peak, usual, last = current[k, column], recurring[k, column], previous[k, column]
        age[k, column] += 1
        earlier = single[k, column] if age[k, column] < window else -np.inf
        if -np.inf < peak < usual:
            usual += fading * (peak - usual)
        recurring[k, column] = max(usual, min(peak, max(earlier, last) if adjacent else earlier))
        if last >= earlier:
            single[k, column], age[k, column] = last, 0
        previous[k, column], current[k, column] = peak, -np.inf
