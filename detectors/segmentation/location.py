"""Where exactly a change lies, given a series that shows it."""

import numpy as np

from detectors.compiled import Floats
from detectors.segmentation.trend import SHORTEST, _innovations, fitted_line


def log_likelihoods(values: Floats, split: int, sloped: bool) -> Floats:
    """The log-likelihood of a change at each row, with both sides' laws fitted about `split`."""
    n = len(values)
    rows = np.arange(n)
    lines = fitted_line(values, 0, split, sloped), fitted_line(values, split, n, sloped)
    old, new = (values - intercept - slope * rows for intercept, slope in lines)
    rho = _innovations(np.concatenate([old[:split], new[split:]]), split)[1]
    before, after, across = old[1:] - rho * old[:-1], new[1:] - rho * new[:-1], new[1:] - rho * old[:-1]
    left, right = before[: split - 1], after[split:]
    pooled = (left @ left + right @ right) / n + 1e-12 * values.var() + 1e-300
    v0, v1 = ((side @ side + PRIOR * pooled) / (len(side) + PRIOR) for side in (left, right))
    gains = _log_density(before, v0) - _log_density(after, v1)
    profile = np.full(n, -np.inf)
    profile[1:] = gains.cumsum() - _log_density(before, v0) + _log_density(across, v1)
    profile[:SHORTEST] = profile[n - SHORTEST + 1 :] = -np.inf
    return profile


PRIOR = 20
FREEDOM = 10


def _log_density(errors: Floats, variance: float) -> Floats:
    return np.asarray(-(FREEDOM + 1) / 2 * np.log1p(errors**2 / (FREEDOM * variance)) - np.log(variance) / 2)
