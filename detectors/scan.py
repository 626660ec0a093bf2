"""The max-partition test for one change in a sequence."""

from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import change_bound
from detectors.compiled import Array, Floats, compiled
from detectors.gram import split_discrepancies
from detectors.kernels import Kernel, check_bandwidth, gram, median_bandwidth, upper_blocks
from detectors.resampling import Threshold, Verdict, capped, check_draws, sampled, shuffled
from detectors.samples import Seed, as_rows, check_choice, evenly, scaled

LONGEST_PERMUTED = 3000  # A permutation costs n², so beyond this the minimum rule uses the spectrum.
SPECTRUM_ROWS = 600
SPECTRUM_TERMS = 8  # The smaller eigenvalues share one term with their mean and variance.
SPECTRUM_SPLITS = 2000


@dataclass(frozen=True)
class ChangeResult(Verdict):
    """`change_index` is the first row after the best split, and `statistic` is d_k there."""

    change_index: int
    bandwidth: float


def change_test(
    z: ArrayLike,
    *,
    search: tuple[int, int] | None = None,
    alpha: float = 0.05,
    bandwidth: float | Literal["median"] = "median",
    kernel: Kernel = "gaussian",
    threshold: Threshold = "minimum",
    permutations: int = 999,
    rng: Seed = 0,
) -> ChangeResult:
    """Test whether the independent rows of `z` change in distribution at a split a ≤ i ≤ b.

    With `threshold="bound"` this is Theorem 6: reject when max_i d_k(first i, last n−i) > γ_n.
    That maximum favours the edges, so the estimated thresholds maximise d_k²·i(n−i)/n instead, and
    report d_k and its threshold at the best split. `search` = (a, b) is the middle 80% by default.
    The other options are those of `mmd_test`. Time is O(n²) and memory O(n) per permutation.

    >>> z = np.random.default_rng(0).normal(size=(200, 2))
    >>> z[120:] += 2
    >>> result = change_test(z)
    >>> result.reject, result.change_index
    (True, 120)
    """
    check_choice("threshold", threshold, Threshold)
    rows = as_rows(z, "z", at_least=4)
    n = len(rows)
    a, b = search if search is not None else (max(n // 10, 2), n - max(n // 10, 2))
    bound = change_bound(n, a, b, alpha=alpha)
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, Literal["median"])
        rows = scaled(rows)
        bandwidth = median_bandwidth(rows, kernel=kernel)
    check_bandwidth(bandwidth)
    splits = np.arange(a, b + 1)
    if threshold == "bound":
        squares = _discrepancies(rows, bandwidth, kernel, np.empty((0, n), np.int32))[0, splits]
        statistic = sqrt(squares.max())
        pvalue = _bound_pvalue(statistic, n, a, b)
        return ChangeResult(statistic, bound, pvalue, statistic > bound, a + int(squares.argmax()), bandwidth)

    check_draws(permutations, alpha)
    rng = np.random.default_rng(rng)
    permute = threshold == "permutation" or (threshold == "minimum" and n <= LONGEST_PERMUTED)
    places = shuffled(np.arange(n, dtype=np.int32), permutations if permute else 0, rng)
    weights = splits * (n - splits) / n
    scans = _discrepancies(rows, bandwidth, kernel, places)[:, a : b + 1] * weights
    null = (
        scans[1:].max(axis=1)
        if permute
        else _spectral_maxima(rows, bandwidth, kernel, splits, permutations, rng)
    )
    best = int(scans[0].argmax())
    limit, pvalue = sampled(scans[0, best], null, alpha)
    statistic, limit = sqrt(scans[0, best] / weights[best]), sqrt(limit / weights[best])
    if threshold == "minimum":
        limit = min(limit, bound)
    return ChangeResult(statistic, limit, pvalue, statistic > limit, a + best, bandwidth)


def _bound_pvalue(statistic: float, n: int, a: int, b: int) -> float:
    """The α at which γ_n equals the statistic."""
    excess = max(statistic - sqrt(2 / a) - sqrt(2 / b), 0)
    return capped(log(2 * n) - excess**2 * min(a * (n - a), b * (n - b)) / (2 * n))


def _discrepancies(rows: Floats, bandwidth: float, kernel: Kernel, places: Array) -> Floats:
    """d_k² at every split of the rows as given, then of each order that puts row j at `places[·, j]`."""
    n = len(rows)
    earlier, totals = np.zeros((1 + len(places), n)), np.zeros(n)
    for start, block in upper_blocks(rows, bandwidth, kernel):
        earlier[0, start:] += block.sum(axis=0)
        totals[start : start + len(block)] += block.sum(axis=1)
        if len(places):
            _add_earlier(block.astype(np.float32), start, places, earlier[1:])
    totals += earlier[0]
    squares, position = np.empty((len(earlier), n + 1)), np.arange(n)
    for out, sums, place in zip(squares, earlier, [position, *places], strict=True):
        order = np.empty(n, np.intp)
        order[place] = position
        # The blocks hold k − 1, so each sum lacks its number of terms.
        out[:] = split_discrepancies(sums[order] + position, (totals - sums)[order] + position[::-1])
    return squares


@compiled
def _add_earlier(block: Array, start: int, places: Array, earlier: Floats) -> None:
    """Credit each pair's kernel value to the one of its rows that comes later, in every order."""
    zero = np.float32(0)
    for draw in range(len(places)):
        place, credited = places[draw, start:], np.zeros(block.shape[1], np.float32)
        for i in range(len(block)):
            values, here, own = block[i], place[i], zero
            for j in range(len(values)):
                before = values[j] if place[j] < here else zero
                own += before
                credited[j] += values[j] - before
            credited[i] += own
        for j in range(len(credited)):
            earlier[draw, start + j] += credited[j]


def _spectral_maxima(
    rows: Floats, bandwidth: float, kernel: Kernel, splits: Array, draws: int, rng: np.random.Generator
) -> Floats:
    """Draws of max_i Σ λ_l B_l(i)², for standardised Brownian bridges B_l and the Gram spectrum λ."""
    sample = evenly(rows, SPECTRUM_ROWS)
    k = gram(sample, sample, bandwidth=bandwidth, kernel=kernel)
    centred = k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()
    spectrum = np.maximum(np.linalg.eigvalsh(centred)[::-1], 0) / (len(k) - 1)
    leading, rest = spectrum[:SPECTRUM_TERMS], spectrum[SPECTRUM_TERMS:]
    times = np.append(evenly(splits, SPECTRUM_SPLITS) / len(rows), 1)
    scans = np.full((draws, len(times) - 1), spectrum.sum())
    for weight in [*leading, np.linalg.norm(rest)]:
        walks = (rng.standard_normal((draws, len(times))) * np.sqrt(np.diff(times, prepend=0))).cumsum(axis=1)
        t = times[:-1]
        scans += weight * ((walks[:, :-1] - t * walks[:, -1:]) ** 2 / (t * (1 - t)) - 1)
    return np.asarray(scans.max(axis=1))
