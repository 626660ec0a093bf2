"""Lines, polynomials and AR(1) noise, fitted by least squares."""

import numpy as np

from detectors.compiled import Floats, compiled

SHORTEST = 3  # Rows on either side of a change.
TERM_COST = 4.0  # In χ²: what each term of a curve must explain to be worth having.


def polynomials(length: int) -> Floats:
    """The orthonormal constant, line, parabola and cubic on `length` points."""
    t = np.arange(length) - (length - 1) / 2
    curves = np.stack(
        [np.ones(length), t, t * t - (length**2 - 1) / 12, t * (t * t - (3 * length**2 - 7) / 20)]
    )
    return np.asarray(curves / np.sqrt(np.vecdot(curves, curves))[:, None])


@compiled
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def fitted_line(values: Floats, start: int, stop: int, sloped: bool) -> tuple[float, float]:
    """The intercept at row 0 and the slope that fit values[start:stop]."""
    n, middle = stop - start, (start + stop - 1) / 2
    total = moment = 0.0
    for i in range(start, stop):
        total += values[i]
        moment += values[i] * (i - middle)
    slope = 12 * moment / (float(n) ** 3 - n) if sloped else 0.0
    return total / n - slope * middle, slope


@compiled
def two_line_residuals(values: Floats, first: int, last: int, sloped: bool) -> Floats:
    """What is left of values[:first] and of values[last:], each about its own line."""
    residuals = np.empty(len(values) - (last - first))
    for start, stop, skipped in ((0, first, 0), (last, len(values), last - first)):
        intercept, slope = fitted_line(values, start, stop, sloped)
        for i in range(start, stop):
            residuals[i - skipped] = values[i] - intercept - slope * i
    return residuals


@compiled
def autoregression(residuals: Floats, restart: int) -> tuple[float, float]:
    """The sum of squared AR(1) innovations, and ρ in [0, 1]. The process starts afresh at `restart`."""
    squares, products = dot(residuals, residuals), dot(residuals[1:], residuals[:-1])
    inner = squares - residuals[0] ** 2 - residuals[-1] ** 2
    if restart:
        products -= residuals[restart] * residuals[restart - 1]
        inner -= residuals[restart] ** 2 + residuals[restart - 1] ** 2
    rho = min(max(products / inner, 0.0), 1.0) if inner > 0 else 0.0
    return max(squares - 2 * rho * products + rho * rho * inner, 1e-9), rho
