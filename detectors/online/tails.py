"""From a statistic to its evidence: about minus the logarithm of its chance when nothing has changed."""

import numpy as np

from detectors.compiled import Array, Floats, compiled

# Rows whose Gram matrix is enough to tell the first moments of a kernel's spectrum.
SPECTRUM_ROWS = 96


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


@compiled
def quadratic_evidence(excess: float, law: Floats) -> float:
    """Chernoff's exponent for a statistic `excess` above its mean, in the gamma law that matches."""
    u = max(excess, 0.0) * law[2] / law[1]
    return float(law[1] / law[2] ** 2 * (u - np.log1p(u)))
