"""The bounded kernels exp(−D(x, y)/w), and ways to choose their bandwidth w."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.compiled import Floats
from detectors.samples import as_pair, as_rows, centred, check_choice, evenly

Kernel = Literal["gaussian", "laplace"]

MEDIAN_ROWS = 600  # Their 180,000 distances fix the median to about 2%.
TRAINING_ROWS = 1000
TRAINING_RANGE = 2.0 ** np.arange(-12, 4)  # Multiples of the median bandwidth.
BLOCK_ROWS = 256
BLOCK_ENTRIES = 2**22


def gram(x: ArrayLike, y: ArrayLike, *, bandwidth: float, kernel: Kernel = "gaussian") -> Floats:
    """The matrix of k(x_i, y_j): exp(−‖x−y‖²/w) if Gaussian, exp(−‖x−y‖/w) if Laplace.

    >>> gram([0, 2], [0], bandwidth=4).round(3).tolist()
    [[1.0], [0.368]]
    """
    check_bandwidth(bandwidth)
    rows, n = as_pair(x, y, at_least=1)
    rows = centred(rows)
    return np.exp(distances(rows[:n], rows[n:], kernel) / -bandwidth)


def median_bandwidth(z: ArrayLike, *, kernel: Kernel = "gaussian") -> float:
    """The w at which the median pair of distinct rows has k = 1/e.

    >>> median_bandwidth([0, 1, 3])
    4.0
    """
    rows = centred(evenly(as_rows(z, "z", at_least=2), MEDIAN_ROWS))
    identity = np.unique(rows, axis=0, return_inverse=True)[1]
    apart = distances(rows, rows, kernel)[identity[:, None] < identity]
    return float(np.median(apart) or 1.0) if len(apart) else 1.0


def trained_bandwidth(x: ArrayLike, y: ArrayLike, *, kernel: Kernel = "gaussian") -> float:
    """The w that maximises MMD_u² over its standard deviation, and so the power. Test on other rows.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 200))
    >>> trained_bandwidth(x, np.sign(y)) < median_bandwidth(x)
    True
    """
    rows, n = as_pair(x, y, at_least=2)
    size = min(n, len(rows) - n, TRAINING_ROWS)
    rows = centred(np.concatenate([evenly(rows[:n], size), evenly(rows[n:], size)]))
    apart = distances(rows, rows, kernel)

    def power(bandwidth: float) -> float:
        k = np.exp(apart / -bandwidth)
        h = k[:size, :size] + k[size:, size:] - k[:size, size:] - k[size:, :size]
        np.fill_diagonal(h, 0)
        # Without the second term, the ratio explodes for kernels so narrow that they see nothing.
        variance = 4 * h.mean(axis=1).var() / size + 2 * h.var() / size**2
        return float(h.mean() / np.sqrt(variance + 1e-12))

    return float(max(median_bandwidth(rows, kernel=kernel) * TRAINING_RANGE, key=power))


def distances(a: Floats, b: Floats, kernel: Kernel) -> Floats:
    """D(a_i, b_j), by one matrix product. Its precision needs rows that are `centred`."""
    check_choice("kernel", kernel, Kernel)
    squares: Floats = -2 * a @ b.T
    squares += np.vecdot(a, a)[:, None]
    squares += np.vecdot(b, b)
    np.maximum(squares, 0, out=squares)
    return squares if kernel == "gaussian" else np.sqrt(squares, out=squares)


def upper_blocks(rows: Floats, bandwidth: float, kernel: Kernel) -> Iterator[tuple[int, Floats]]:
    """k − 1 above the Gram matrix's diagonal, as (start, block): a few rows by the columns from `start`.

    No MMD notices the constant, and without it single precision can resolve a wide kernel.
    """
    rows = centred(rows)
    height = min(BLOCK_ROWS, BLOCK_ENTRIES // len(rows) + 1)
    for start in range(0, len(rows), height):
        block = distances(rows[start : start + height], rows[start:], kernel)
        block /= -bandwidth
        np.exp(block, out=block)
        block -= 1
        block[:, :height] = np.triu(block[:, :height], 1)
        yield start, block


def check_bandwidth(bandwidth: float) -> None:
    if not 0 < bandwidth < np.inf:
        raise ValueError(f"bandwidth must be a positive number, not {bandwidth}")
