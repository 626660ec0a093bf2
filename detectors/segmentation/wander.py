"""Could a slow wander under noise, or a smooth curve, pass for this step?

The other tests estimate the dependence from what the step leaves, and a wander leaves little once a step
is laid through it. Here the noise is fitted twice, with the step and without, by its spectrum.

Reference: Müller and Watson, "Testing Models of Low-Frequency Variability", Econometrica 76, 2008.
"""

from functools import lru_cache

import numpy as np
import scipy

from detectors.compiled import Array, Floats
from detectors.features import chi2_evidence

COSINES = 128  # The slowest ones. Faster ones say nothing of a wander.
SIDES = 8  # The longer side is cut to this many times the shorter, so that the cosines resolve both.
WHITE_PRIOR = 8.0  # In χ²: what a wander must gain over white noise, since there are many to choose from.
SPLITS_COST = 6.5  # The evidence that the choice of a split gains by chance, on AR(0.9) under noise.
UNDONE = -0.2  # The autocorrelation of the moves is 0 for a random walk, and −0.5 for white noise.
LOG_OFFSETS = (
    0.03,
    0.1,
    0.3,
    1.0,
)  # How far below the least value a log scale starts, if the median is at 1.
STEP_MOVES = 2  # Into a burst and out of it.
LOG_GAIN = 0.15  # The log-likelihood for each row by which that scale must fit better.


def step_evidence(values: Array, split: int, sloped: bool = False) -> float:
    """−log p of the likelihood ratio for a step, or two lines, against the best fitting wander."""
    reach = SIDES * (min(split, len(values) - split) + 2)
    first = max(split - reach, 0)
    values, split = values[first : split + reach], split - first
    weights, since = _precisions(len(values)), np.arange(len(values)) - split
    terms = [since >= 0, *([since, np.maximum(since, 0)] if sloped else [])]
    cosines = scipy.fft.dct(np.array([values, *terms], np.float64))[:, 1 : COSINES + 1]
    data, design = cosines[0], cosines[1:]
    weighted = weights[:, None] * design
    moments, squares = weighted @ data, weights @ data**2
    explained = np.vecdot(moments, np.linalg.solve(weighted @ design.T, moments[..., None])[..., 0])
    without, left = (max(sums.min(), 1e-12) for sums in (squares, squares - explained))
    ratio = max(len(data) - len(terms), 0) * np.log(without / left)
    return float(chi2_evidence(np.array(max(ratio, 0.0)), len(terms))) - SPLITS_COST


def is_noisy(path: Floats) -> bool:
    """Whether a path's moves tend to be undone at once. If not, the break test's AR(1) noise describes it."""
    moves = np.diff(path)
    return bool(moves[1:] @ moves[:-1] < UNDONE * (moves @ moves))


def log_scale(values: Floats) -> Floats | None:
    """The series on a log scale, if it is much calmer there: one whose noise grows with its level."""
    unit = values / (np.abs(values).max() or 1.0)
    unit -= unit.min()
    if (width := np.median(unit)) < 1e-12:
        return None
    unit /= width

    def fit(series: Floats) -> float:
        """The log-likelihood of a row as a random walk, but for the largest moves, which may be steps."""
        moves = np.sort(np.diff(series) ** 2)[:-STEP_MOVES]
        return -float(np.log(moves.mean() + 1e-300)) / 2

    best = max((np.log(unit + offset) for offset in LOG_OFFSETS), key=lambda logs: fit(logs) - logs.mean())
    return best if fit(best) - best.mean() > fit(unit) + LOG_GAIN else None


@lru_cache(maxsize=256)
def _precisions(length: int) -> Floats:
    """For each model of the noise, 1 / each cosine's variance, scaled so that sums of squares compare.

    The first is white noise. The others add to it an AR(1) wander, or a smooth curve, of many sizes.
    """
    cycles = 2 * length / np.pi * np.sin(np.pi * np.arange(1, min(length, COSINES + 1)) / (2 * length))
    shapes = [(1 + corner**2) / (cycles**2 + corner**2) for corner in (0.5, 2, 5, 12, 30)]
    spectra = [1 + 3.0**power * shape for shape in shapes for power in range(8)]
    spectra += [1 + 3.0**power * shapes[0] ** 2 for power in range(12)]
    logs = np.log(spectra)
    precisions = np.exp(logs.mean(axis=1, keepdims=True) - logs + WHITE_PRIOR / len(cycles))
    return np.vstack([np.ones(len(cycles)), precisions])
