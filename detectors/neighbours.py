"""The nearest-neighbour graph of a waveform's windows, and the test that its edges keep to their side."""

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32, inlined
from detectors.gram import WIDE
from detectors.simd import as_float32, greatest, inside, lanes, where

MOST_QUERIES = 512  # The windows whose neighbours are sought. Overlapping ones would find the same.
GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly over [0, 1).
GROUP = 16


@compiled
def delay_vectors(points: Floats, width: int) -> Array:
    """Every window as a column, centred and of unit length. A flat one is zero."""
    count = len(points) - width + 1
    vectors = np.empty((width, count), np.float32)
    for start in range(0, count, GROUP):
        sums = squares = 0.0
        for lag in range(width):
            sums += points[lanes(start + lag, count + lag, GROUP)]
        for lag in range(width):
            centred = points[lanes(start + lag, count + lag, GROUP)] - sums / width
            squares += centred * centred
        scale = where(squares > 1e-28, 1 / np.sqrt(squares), 0)
        for lag in range(width):
            centred = points[lanes(start + lag, count + lag, GROUP)] - sums / width
            vectors[lag, lanes(start, count, GROUP)] = as_float32(centred * scale)
    return vectors


@compiled
def edges(vectors: Array, neighbours: int) -> tuple[Array, Array]:
    """From windows to the nearest that do not overlap them, and are no mere shifts of each other."""
    (width, count), found = vectors.shape, 0
    step = max(width // 4, count // MOST_QUERIES)
    room = neighbours * (count // step + 1)
    sources, targets = np.empty(room, np.int64), np.empty(room, np.int64)
    query, likeness = np.empty(width, np.float32), np.empty(count, np.float32)
    for source in range(step // 2, count - 1, step):
        # Where in a cycle the samples fall may drift slowly, and would pass for a change. So each query is
        # moved on by its own part of a row.
        part, is_flat = f32(found // neighbours * GOLDEN % 1), True
        for lag in range(width):
            query[lag] = (1 - part) * vectors[lag, source] + part * vectors[lag, source + 1]
            is_flat &= vectors[lag, source] == 0
        if is_flat:
            continue
        for start in range(0, count, WIDE):
            at, product = lanes(start, count, WIDE), f32(0)
            for lag in range(width):
                product += query[lag] * vectors[lag, at]
            likeness[at] = product
        taken, reach = source, width - 1
        for _ in range(neighbours):
            for near in range(max(taken - reach, 0), min(taken + reach + 1, count)):
                likeness[near] = -1
            taken, reach = _first_greatest(likeness), width // 4
            sources[found], targets[found], found = source, taken, found + 1
    return sources[:found], targets[:found]


@inlined
def _first_greatest(values: Array) -> int:
    tops = f32(-np.inf)
    for start in range(0, len(values), WIDE):
        at = lanes(start, len(values), WIDE)
        tops = max(tops, where(inside(at), values[at], -np.inf))
    top, first = greatest(tops), 0
    while not any(values[lanes(first, len(values), GROUP)] == top) and first + GROUP < len(values):
        first += GROUP
    while values[first] < top:
        first += 1
    return first


@compiled
def crossings(sources: Array, targets: Array, count: int, width: int) -> Floats:
    """At each split: the G-test's log-likelihood ratio, and the share of crossing edges that is absent."""
    profile, ends, spans = np.zeros((2, count)), np.zeros((3, count)), count // width + 1
    # Overlapping windows have overlapping neighbours, so edges come in bundles that count as one.
    bundles, squares = np.zeros((spans, spans), np.int32), 0
    for i in range(len(sources)):
        low, high = min(sources[i], targets[i]), max(sources[i], targets[i])
        squares += 2 * bundles[low // width, high // width] + 1
        bundles[low // width, high // width] += 1
        for kind, end in enumerate((high, sources[i], targets[i])):
            ends[kind, end] += 1
    both = a = b = 0.0  # The shares of the edges with both ends, the source and the target before the split.
    for split in range(count if len(sources) else 0):
        if split and not ends[1, split] + ends[2, split]:
            profile[0, split], profile[1, split] = profile[0, split - 1], profile[1, split - 1]
            continue
        both, a, b = (
            both + ends[0, split] / len(sources),
            a + ends[1, split] / len(sources),
            b + ends[2, split] / len(sources),
        )
        cells = (
            (both, a * b),
            (a - both, a * (1 - b)),
            (b - both, b * (1 - a)),
            (1 - a - b + both, (1 - a) * (1 - b)),
        )
        for seen, expected in cells:
            ratio = max(seen, 1e-12) * np.log(max(seen, 1e-12) / max(expected, 1e-12))
            profile[0, split] += len(sources) ** 2 / squares * ratio * (both > a * b)
        profile[1, split] = 1 - max(a + b - 2 * both, 2e-12) / max(a + b - 2 * a * b, 2e-12)
    return profile
