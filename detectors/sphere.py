"""The sphere-count two-sample test."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from detectors.compiled import Array, Floats
from detectors.resampling import Verdict, check_draws, sampled, shuffled
from detectors.samples import Seed, as_pair, centred, scaled

OPEN = 1 - 1e-12  # A sphere does not hold its surface.
JITTER = 1e-6  # Of a field's smallest gap: enough to order tied rows, too little to reorder others.
CERTAIN = 20  # Among neighbours expected to hold this many x, all but e^−20 of permutations put one.
BATCH_ENTRIES = 2**22


@dataclass(frozen=True)
class SphereResult(Verdict):
    """`counts[i]` is S_i, and `statistic` is the share of them that are 0."""

    counts: Array = field(repr=False, compare=False)
    radius: float


def sphere_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 0.05,
    radius: float | None = None,
    permutations: int = 999,
    rng: Seed = 0,
) -> SphereResult:
    """Test whether the independent rows of `x` and `y` come from one distribution, by empty spheres.

    S_i counts the y strictly within R_i of x_i, where R_i is `radius` times the distance to the nearest
    other x. Any difference raises the share of empty spheres; its p-value is by permutation.
    The paper's radius is 0.5, which leaves nearly all spheres empty from about 8 fields. The default
    scales the k fields and takes 2^(−1/k). Equal rows are put in a random order by a minute jitter.

    >>> sphere_test([0, 2, 10], [0.5, 1, 7, 13], radius=0.5).counts.tolist()
    [1, 0, 2]
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 8))
    >>> sphere_test(x, y).reject, sphere_test(x, 1.5 * y).reject
    (False, True)
    """
    check_draws(permutations, alpha)
    rng = np.random.default_rng(rng)
    rows, n = as_pair(x, y, at_least=2)
    if radius is None:
        rows = scaled(rows)
        radius = 2 ** (-1 / max(int(np.count_nonzero(rows.any(axis=0))), 1))
    check_radius(radius)
    rows = _untied(rows, rng)
    reach = radius * scipy.spatial.KDTree(rows[:n]).query(rows[:n], k=[2])[0][:, 0]
    counts = scipy.spatial.KDTree(rows[n:]).query_ball_point(rows[:n], OPEN * reach, return_length=True)
    statistic = float(np.mean(counts == 0))
    limit, pvalue = sampled(statistic, _permuted_shares(rows, n, radius, permutations, rng), alpha)
    return SphereResult(statistic, limit, pvalue, statistic > limit, counts, radius)


def check_radius(radius: float) -> None:
    if not 0 < radius <= 1:
        raise ValueError(f"radius is a share of the neighbour's distance, in (0, 1], not {radius}")


def _untied(rows: Floats, rng: np.random.Generator) -> Floats:
    _, identity, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    tied = copies[identity] > 1
    if not tied.any():
        return rows
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    smallest = gaps[gaps > 0].min(initial=1.0)
    rows = centred(rows)
    size = np.maximum(JITTER * smallest, JITTER**2 * np.abs(rows[tied]).max(axis=1, keepdims=True))
    rows[tied] += size * rng.random(rows[tied].shape)
    return rows


def _permuted_shares(rows: Floats, n: int, radius: float, draws: int, rng: np.random.Generator) -> Floats:
    blockers = _blockers(rows, radius, min(ceil(CERTAIN * len(rows) / n), len(rows) - 1))
    is_x = np.arange(len(rows)) < n
    batch = BATCH_ENTRIES // len(rows) + 1
    empty = []
    for done in range(0, draws, batch):
        labels = shuffled(is_x, min(batch, draws - done), rng).T
        empty.append(np.count_nonzero(labels & (blockers @ labels), axis=0))
    return np.asarray(np.concatenate(empty) / n)


def _blockers(rows: Floats, radius: float, most: int) -> Any:
    """For each row, as a sparse matrix, the neighbours any one of which would leave its sphere empty.

    A sphere is empty when the nearest x is so close that not even the nearest row of all falls inside.
    That does not depend on the labels, so one search serves every permutation.
    """
    tree = scipy.spatial.KDTree(rows)
    parts = []
    for part in np.array_split(rows, len(rows) * most // BATCH_ENTRIES + 1):
        apart, neighbours = tree.query(part, k=np.arange(2, most + 2))
        close = OPEN * radius * apart <= apart[:, :1]
        entries = np.ones(close.sum(), bool), (np.nonzero(close)[0], neighbours[close])
        parts.append(scipy.sparse.csr_array(entries, shape=(len(part), len(rows))))
    return scipy.sparse.vstack(parts)
