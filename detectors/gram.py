"""Gram sums: the MMD at every split of a sequence, without its Gram matrix. Points are (field, point)."""

from typing import Any

import numpy as np

from detectors.compiled import Array, Flag, Floats, compiled, inlined, shared, subroutine
from detectors.simd import Vector, as_float32, as_int32, dot_pairs, exp2, inside, lanes, where

WIDE = 64  # Points at a time. Several registers' worth hide the latency of each.


def split_discrepancies(earlier: Floats, later: Floats) -> Floats:
    """Biased d_k² between the first i points and the rest, for i = 0 … n (0 at both ends).

    `earlier[j]` and `later[j]` are point j's kernel sums over the points before and after it,
    for a kernel with k(x, x) = 1.
    """
    n, sizes = len(earlier), np.arange(1, len(earlier))
    heads, tails = np.cumsum(2 * earlier + 1), np.cumsum(2 * later[::-1] + 1)[::-1]
    squares = np.zeros(n + 1)
    squares[1:-1] = np.maximum(squared_mmd(heads[:-1], sizes, tails[1:], n - sizes, tails[:1]), 0)
    return squares


@shared
def squared_mmd(head: Any, n: Any, tail: Any, m: Any, whole: Any) -> Any:
    """Biased d_k², from the kernel's sums within n points, within m others, and within all of them."""
    return head / n**2 + tail / m**2 - (whole - head - tail) / (n * m)


def squared_distances(points: Array, others: Array) -> Array:
    """‖p − q‖² as (point, other). It is exact for small integers."""
    points, others = points.astype(np.float32), others.astype(np.float32)
    distances: Array = points.T @ (-2 * others)
    distances += np.vecdot(points.T, points.T)[:, None]
    distances += np.vecdot(others.T, others.T)
    return distances


@inlined
def paired(points: Array, at: Vector, pairs: Array, factor: np.int64) -> Vector:
    """Writes WIDE points times `factor` to `pairs`, two fields to a number. Returns their squared norms."""
    norms = np.int32(0)
    for pair in range(len(pairs)):
        low = as_int32(points[2 * pair, at])
        high = as_int32(points[2 * pair + 1, at]) if 2 * pair + 1 < len(points) else 0 * low
        pairs[pair, lanes(0, WIDE, WIDE)] = (factor * low & 0xFFFF) + factor * high * 0x10000
        norms += low * low + high * high
    return norms


@inlined
def distances_to(pairs: Array, norms: Vector, others: Array, other_norms: Array, i: int) -> Vector:
    """The squared distances from some `paired` points to the i-th of others, paired with the factor −2."""
    distances = norms + other_norms[i]
    for pair in range(len(pairs)):
        distances += dot_pairs(pairs[pair, lanes(0, WIDE, WIDE)], others[pair, i])
    return as_float32(distances)


@subroutine
def room_for_pairs(fields: int) -> tuple[Array, Array, Array]:
    """For the arguments of `distances_to`."""
    shape = (fields + 1) // 2, WIDE
    return np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(WIDE, np.int32)


@inlined
def _power_of_two(exponent: Vector) -> Vector:
    """To a relative 4e-6, by a polynomial on the fraction."""
    exponent = max(exponent, -100)
    whole = np.rint(exponent)
    x = exponent - whole
    return exp2(whole) * (1 + x * (0.693121 + x * (0.2402235 + x * (0.055922 + x * 0.00966637))))


@compiled
def kernel_sums(points: Array, count: int, others: Array, inverse_bandwidth: float, ordered: Flag) -> Array:
    """For each of the first `count` points, the Gaussian kernel's sum over the `others`.

    If `ordered`, the others are the points themselves, and each meets only those after it.
    """
    sums, (pairs, met, met_norms) = np.zeros(count, np.float32), room_for_pairs(len(points))
    scale = -inverse_bandwidth / np.log(2)
    for first in range(0, others.shape[1], WIDE):
        met_norms[lanes(0, WIDE, WIDE)] = paired(
            others, lanes(first, others.shape[1], WIDE), met, np.int64(-2)
        )
        for start in range(0, min(first + 1, count) if ordered else count, WIDE):
            at = lanes(start, count, WIDE)
            norms, own = paired(points, at, pairs, np.int64(1)), sums[at]
            for i in range(min(others.shape[1] - first, WIDE)):
                kernel = _power_of_two(scale * distances_to(pairs, norms, met, met_norms, i))
                if ordered:
                    kernel = where(inside(lanes(start, first + i, WIDE)), kernel, 0)
                own += kernel
            sums[at] = own
    return sums
