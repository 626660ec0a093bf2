"""Gram sums: the MMD at every split of a sequence, without its Gram matrix."""

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32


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


@compiled
def squared_distances(queries: Array, points: Array) -> Array:
    """‖q − p‖² for each row q of `queries` and each row p of `points`, exact for small integers."""
    fields = points.shape[1]
    # Fields go eight at a time and points side by side, so that the inner loop vectorises.
    columns = np.zeros((-(-fields // 8) * 8, len(points)), np.float32)
    doubled = np.zeros((len(queries), len(columns)), np.float32)
    norms = np.zeros(len(points), np.float32)
    distances = np.empty((len(queries), len(points)), np.float32)
    for f in range(fields):
        for j in range(len(points)):
            columns[f, j] = points[j, f]
        for j in range(len(points)):
            norms[j] += columns[f, j] * columns[f, j]
    for i in range(len(queries)):
        own = f32(0)
        for f in range(fields):
            doubled[i, f] = 2 * queries[i, f]
            own += f32(queries[i, f]) * f32(queries[i, f])
        for j in range(len(points)):
            distances[i, j] = norms[j] + own
    for first in range(0, len(columns), 8):
        p = columns[first : first + 8]
        for i in range(len(queries)):
            row = distances[i]
            q0, q1, q2, q3 = (
                doubled[i, first],
                doubled[i, first + 1],
                doubled[i, first + 2],
                doubled[i, first + 3],
            )
            q4, q5, q6, q7 = (
                doubled[i, first + 4],
                doubled[i, first + 5],
                doubled[i, first + 6],
                doubled[i, first + 7],
            )
            for j in range(len(row)):
                low = q0 * p[0, j] + q1 * p[1, j] + q2 * p[2, j] + q3 * p[3, j]
                row[j] -= low + q4 * p[4, j] + q5 * p[5, j] + q6 * p[6, j] + q7 * p[7, j]
    return distances


@compiled
def gaussian(distance: np.float32, inverse_bandwidth: np.float32) -> np.float32:
    """exp(−distance/w) to within 2e-6, as a polynomial's 16th power: unlike `exp`, that vectorises."""
    x = min(distance * inverse_bandwidth * f32(1 / 16), f32(1))
    y = f32(1 / 24) - x * f32(1 / 130)
    y = f32(1) - x * (f32(1) - x * (f32(1 / 2) - x * (f32(1 / 6) - x * y)))
    y *= y
    y *= y
    y *= y
    return y * y


@compiled
def admit(points: Array, count: int, inverse_bandwidth: np.float32, earlier: Array, later: Array) -> None:
    """Bring the last `count` of `points` into the sums, at one kernel row each."""
    first = len(points) - count
    distances = squared_distances(points[first:], points)
    for i in range(first, len(points)):
        row = distances[i - first]
        total = f32(0)
        for j in range(i):
            value = gaussian(row[j], inverse_bandwidth)
            later[j] += value
            total += value
        earlier[i], later[i] = total, 0


@compiled
def evict(points: Array, count: int, inverse_bandwidth: np.float32, earlier: Array) -> None:
    """Take the first `count` of `points` out of the others' sums."""
    distances = squared_distances(points[:count], points[count:])
    remaining = earlier[count:]
    for i in range(count):
        row = distances[i]
        for j in range(len(row)):
            remaining[j] -= gaussian(row[j], inverse_bandwidth)
