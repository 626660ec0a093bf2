"""How much less a dependent or heavy-tailed series tells than an independent normal one."""

import numpy as np

from detectors.compiled import Array, compiled, subroutine

BLOCK = 4  # Each coarser view of a series sums this many values of the last.
FEWEST_BLOCKS = 12
GATE = 2.0  # Standard errors by which a coarser view must disagree before it is believed,
LOWERED_GATE = 0.5  # and once neighbours have shown that the series is dependent.
BIAS = 6.0  # Fitting two levels lowers an autocorrelation ρ of n values by about BIAS·ρ/n.
COARSE_CAUTION = 0.7  # Taking the largest of several coarse views is cautious already.


@compiled
def inflation(residuals: Array) -> float:
    """How many of these observations are worth one independent one: τ = Σ_lags ρ(lag), at least 1.

    An AR(1) fit gives (1+ρ)/(1−ρ). Memory that it misses, such as a slow wander under noise,
    shows when the same fit is made to sums of 4, 16, 64 … values.
    """
    variance, longrun = _variances(residuals, 1.0)
    if variance == 0:
        return 1.0
    sums = residuals
    gate = GATE if longrun < variance * (1 + 2 * GATE / np.sqrt(len(sums))) else LOWERED_GATE
    while len(sums) >= BLOCK * FEWEST_BLOCKS:
        coarser = np.empty(len(sums) // BLOCK, residuals.dtype)
        for i in range(len(coarser)):
            total = 0.0
            for j in range(BLOCK):
                total += sums[BLOCK * i + j]
            coarser[i] = total / np.sqrt(BLOCK)
        sums = coarser
        estimate = _variances(sums, COARSE_CAUTION)[1]
        if estimate > longrun * np.exp(gate * np.sqrt(6 / len(sums))):
            longrun = estimate
    return max(longrun / variance, 1.0)


@subroutine
def _variances(values: Array, caution: float) -> tuple[float, float]:
    """The variance about zero, and the long-run variance of an AR(1) fit.

    Too low a ρ makes false verdicts, so ρ is raised by `caution` times its bias and standard error.
    """
    n = len(values)
    squares, steps = float(values[0]) ** 2, 0.0
    for i in range(n - 1):
        squares += values[i + 1] ** 2
        steps += (values[i + 1] - values[i]) ** 2
    if squares == 0:
        return 0.0, 0.0
    rho = max(1 - steps / (2 * squares) * n / (n - 1), 0.0)
    rho = min(rho * (1 + caution * (BIAS / n + np.sqrt((1 - rho * rho) / n))), 1 - 1 / n)
    return squares / n, squares / n * (1 + rho) / (1 - rho)


@compiled
def tail_weight(values: Array) -> float:
    """The root of the excess kurtosis about zero. For a rare flag it is the skewness."""
    second, fourth = 0.0, 0.0
    for i in range(len(values)):
        square = float(values[i]) ** 2
        second += square
        fourth += square * square
    return np.sqrt(max(len(values) * fourth / second**2 - 3, 0.0)) if second else 0.0
