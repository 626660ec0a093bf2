"""The kernel two-sample test."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import check_alpha, two_sample_bound
from detectors.compiled import Array, Floats
from detectors.kernels import Kernel, check_bandwidth, median_bandwidth, trained_bandwidth, upper_blocks
from detectors.resampling import Threshold, Verdict, capped, check_draws, sampled, shuffled
from detectors.samples import Seed, as_pair, check_choice, scaled

Estimator = Literal["biased", "unbiased"]
Rule = Literal["median", "trained", "family"]

FAMILY = 4.0 ** np.arange(-2, 2)  # Multiples of the median bandwidth.


@dataclass(frozen=True)
class MMDResult(Verdict):
    """`bandwidth` is the one used or, of a family, the one that attains the supremum."""

    bandwidth: float


def mmd_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 0.05,
    bandwidth: float | Sequence[float] | Rule = "median",
    kernel: Kernel = "gaussian",
    estimator: Estimator = "biased",
    threshold: Threshold = "minimum",
    permutations: int = 999,
    train_share: float = 0.5,
    rng: Seed = 0,
) -> MMDResult:
    """Test whether the independent rows of `x` and `y` come from one distribution.

    The biased statistic is d_k, where d_k² = mean k(x, x′) + mean k(y, y′) − 2·mean k(x, y).
    The unbiased one is MMD_u², the same sum without the terms that pair a row with itself.

    `bandwidth` is a number, or several for the supremum over their kernels, on the data as given.
    "median", "family" and "trained" scale the fields first; the last spends `train_share` of the rows.
    `threshold` is the distribution-free "bound", a quantile of `permutations` draws by "permutation"
    or from the Gram "spectrum", or the "minimum" of the bound and the permutation quantile.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 2))
    >>> mmd_test(x, y).reject, mmd_test(x, y + 1).pvalue
    (False, 0.001)
    >>> round(mmd_test([0, 0], [1, 1], bandwidth=1).statistic ** 2, 4)  # 2 − 2/e
    1.2642
    """
    check_alpha(alpha)
    check_choice("estimator", estimator, Estimator)
    check_choice("threshold", threshold, Threshold)
    if threshold != "bound":
        check_draws(permutations, alpha)
    rng = np.random.default_rng(rng)
    rows, n = as_pair(x, y, at_least=2)
    rows, n, widths = _choose_bandwidths(rows, n, bandwidth, kernel, train_share, rng)
    m = len(rows) - n
    weights = _null_weights(n, m, threshold, permutations, rng)
    values = np.array([_statistics(rows, n, weights, w, kernel, estimator, threshold) for w in widths])
    statistic, null = float(values[:, 0].max()), values[:, 1:].max(axis=0)
    if threshold == "bound":
        limit, pvalue = _by_bound(statistic, n, m, alpha, estimator)
    else:
        limit, pvalue = sampled(statistic, null, alpha)
    if threshold == "minimum" and (estimator == "biased" or n == m):
        limit = min(limit, _by_bound(statistic, n, m, alpha, estimator)[0])
    return MMDResult(statistic, limit, pvalue, statistic > limit, float(widths[values[:, 0].argmax()]))


def unbiased_bound(n: int, *, alpha: float = 0.05, kernel_max: float = 1.0) -> float:
    """The threshold (4K/√n)·√log(1/α) for MMD_u² between two samples of n observations each.

    >>> round(unbiased_bound(100), 4)
    0.6923
    """
    check_alpha(alpha)
    return 4 * kernel_max * sqrt(-log(alpha) / n)


def _by_bound(statistic: float, n: int, m: int, alpha: float, estimator: Estimator) -> tuple[float, float]:
    """The distribution-free threshold, and the smallest α at which it would reject."""
    if estimator == "biased":
        excess = max(statistic / (sqrt(1 / n) + sqrt(1 / m)) - 2, 0)
        return two_sample_bound(n, m, alpha=alpha), capped(log(2) - excess**2 / 2)
    if n != m:
        raise ValueError(f"the bound for the unbiased statistic needs equal sizes, not {n} and {m}")
    return unbiased_bound(n, alpha=alpha), capped(-n * max(statistic, 0) ** 2 / 16)


def _choose_bandwidths(
    rows: Floats,
    n: int,
    bandwidth: float | Sequence[float] | Rule,
    kernel: Kernel,
    train_share: float,
    rng: np.random.Generator,
) -> tuple[Floats, int, Floats]:
    """The rows to test, how many of them belong to x, and the bandwidths."""
    if not isinstance(bandwidth, str):
        widths = np.asarray(bandwidth, dtype=np.float64).ravel()
        for width in widths if len(widths) else [np.nan]:
            check_bandwidth(width)
        return rows, n, widths
    check_choice("bandwidth", bandwidth, Rule)
    rows = scaled(rows)
    if bandwidth != "trained":
        return (
            rows,
            n,
            median_bandwidth(rows, kernel=kernel) * (FAMILY if bandwidth == "family" else np.ones(1)),
        )
    (x_train, x), (y_train, y) = (
        np.split(rng.permutation(side), [round(train_share * len(side))]) for side in (rows[:n], rows[n:])
    )
    if train_share <= 0 or min(map(len, (x_train, x, y_train, y))) < 2:
        raise ValueError(f"train_share={train_share} must leave each sample 2 rows to train on and 2 to test")
    return np.concatenate([x, y]), len(x), np.array([trained_bandwidth(x_train, y_train, kernel=kernel)])


def _contrast(n: int, m: int) -> Floats:
    """The weights v for which vᵀKv is d_k²."""
    return np.repeat([1 / n, -1 / m], [n, m])


def _null_weights(n: int, m: int, threshold: Threshold, draws: int, rng: np.random.Generator) -> Array:
    """Rows v for which vᵀKv is a draw of d_k² under the null."""
    if threshold != "spectrum":
        return shuffled(_contrast(n, m).astype(np.float32), 0 if threshold == "bound" else draws, rng)
    # A centred normal v makes vᵀKv exactly Σ λ_i z_i² over the centred Gram matrix's eigenvalues.
    normal = rng.standard_normal((draws, n + m), dtype=np.float32)
    return np.asarray((normal - normal.mean(axis=1, keepdims=True)) * sqrt((1 / n + 1 / m) / (n + m - 1)))


def _statistics(
    rows: Floats, n: int, weights: Array, width: float, kernel: Kernel, estimator: Estimator, how: Threshold
) -> Floats:
    """The observed statistic, followed by one draw of it for each row of `weights`."""
    m = len(rows) - n
    contrast = _contrast(n, m)
    squares, row_sums = np.zeros(1 + len(weights)), np.zeros(n + m)
    for start, block in upper_blocks(rows, width, kernel):
        own = slice(start, start + len(block))
        squares[0] += 2 * contrast[own] @ block @ contrast[start:]
        squares[1:] += 2 * np.vecdot(weights[:, start:] @ block.astype(np.float32).T, weights[:, own])
        row_sums[own] += block.sum(axis=1)
        row_sums[start:] += block.sum(axis=0)
    if estimator == "biased":
        return np.sqrt(np.maximum(squares, 0))
    # The sums within each sample follow from d_k² and the row sums, with no further product.
    total, gap = row_sums.sum(), 1 / n + 1 / m
    from_x = np.append(row_sums[:n].sum(), np.where(weights > 0, row_sums, 0).sum(axis=1))
    within_x = (squares + 2 * gap / m * from_x - total / m**2) / gap**2
    within_y = total - 2 * from_x + within_x
    bias = -within_x / (n * n * (n - 1)) - within_y / (m * m * (m - 1))
    if how == "spectrum":
        bias[1:] = -gap * total / ((n + m) * (n + m - 1))
    return np.asarray(squares - bias)
