"""Gram sums: the MMD at every split of a sequence, without its Gram matrix."""

import numpy as np

from detectors.compiled import Floats, compiled


@compiled
def split_discrepancies(earlier: Floats, later: Floats) -> Floats:
    """Biased d_k² between the first i points and the rest, for i = 0 … n (0 at both ends).

    `earlier[j]` and `later[j]` are point j's kernel sums over the points before and after it,
    for a kernel with k(x, x) = 1.
    """
    n = len(earlier)
    total = 2 * later.sum() + n
    squares = np.zeros(n + 1)
    head = 0.0
    tail = total
    for i in range(1, n):
        head += 2 * earlier[i - 1] + 1
        tail -= 2 * later[i - 1] + 1
        across = total - head - tail
        squares[i] = max(head / i**2 + tail / (n - i) ** 2 - across / (i * (n - i)), 0.0)
    return squares
