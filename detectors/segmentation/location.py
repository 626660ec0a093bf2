"""Where exactly a change lies, given series that show it."""

from collections.abc import Sequence

import numpy as np

from detectors.compiled import Array, Floats
from detectors.samples import standardised
from detectors.segmentation.fits import SHORTEST, autoregression, fitted_line

# The deficit of log-likelihood at the true index is the larger of two unit exponentials, which stays
# below 3.7 in 95% of cases (Siegmund). The rest allows for the fitted means.
INTERVAL_DEFICIT = 4.5
NEARBY_ROWS = 100_000  # Rows further from the guess cost memory and add next to nothing.


def locate(witnesses: Sequence[Array], split: int, sloped: bool, reach: int) -> tuple[int, tuple[int, int]]:
    """The likeliest first row after the change, within `reach` of the guess `split`; and its interval."""
    span = max(NEARBY_ROWS, len(witnesses[0]) // 8)
    first = max(split - span, 0)
    unit = standardised(np.array([witness[first : split + span] for witness in witnesses]))
    split -= first
    covariance = unit @ unit.T / unit.shape[1] + 1e-4 * np.eye(len(unit))
    too_far = np.abs(np.arange(SHORTEST, unit.shape[1] - SHORTEST + 1) - split) > reach
    for _ in range(2):
        shift = unit[:, split:].mean(axis=1) - unit[:, :split].mean(axis=1)
        discriminant = unit[0] if sloped else np.linalg.solve(covariance, shift).astype(unit.dtype) @ unit
        profile = _log_likelihoods(standardised(discriminant.astype(np.float64)), split, sloped)
        profile[too_far] = -np.inf
        split = SHORTEST + int(profile.argmax())
    likely = SHORTEST + np.flatnonzero(profile >= profile.max() - INTERVAL_DEFICIT)
    return first + split, (first + int(likely[0]), first + int(likely[-1]))


def _log_likelihoods(values: Floats, split: int, sloped: bool) -> Floats:
    """For a change at each row from SHORTEST on, with lines and AR(1) noise as fitted about `split`."""
    n = len(values)
    lines = fitted_line(values, 0, split, sloped), fitted_line(values, split, n, sloped)
    old, new = (values - intercept - slope * np.arange(n) for intercept, slope in lines)
    rho = autoregression(np.concatenate([old[:split], new[split:]]), split)[1]
    before, across, after = ((b[1:] - rho * a[:-1]) ** 2 for a, b in ((old, old), (old, new), (new, new)))
    squares = (before - after).cumsum() - before + across
    noise = max(before[: split - 1].mean(), after[split:].mean(), 1e-12)
    return np.asarray(squares[SHORTEST - 1 : n - SHORTEST] / (-2 * noise))
