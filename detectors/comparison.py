"""Do two tables come from one distribution, and if not, which fields differ?"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from detectors.bounds import check_alpha
from detectors.compiled import Array, Floats
from detectors.dependence import inflation
from detectors.display import phrases
from detectors.explanation import FieldChange, check_effect, effect_size
from detectors.features import chi2_evidence, explain, field_evidence, leading_components, trials
from detectors.frames import Data, Reader
from detectors.kernels import MEDIAN_ROWS, median_bandwidth
from detectors.resampling import Verdict, capped, sampled, shuffled
from detectors.samples import Seed, as_sides, evenly, gapless, is_sorted, normal_scores, standardised
from detectors.sphere import sphere_test

FEWEST_ROWS = 5
TESTS = 3
PERMUTATIONS = 2999
FREQUENCIES = 384  # Random Fourier features stand in for the Gram matrix, so time is linear in the rows.
BANDWIDTHS = np.array([1, 1, 1 / 4, 1 / 16])  # Multiples of the median; the kernel is their average.
FEWEST_BLOCKS, MOST_BLOCKS = 16, 400
BLOCK_MEMORIES = 3  # A block is this many times as long as the slowest field's memory.
CHUNK_ROWS = 4096
SPHERE_ROWS = 2500
INDEPENDENT = 1.5  # Estimates of the memory τ stay below this on independent rows.


@dataclass(frozen=True)
class Comparison:
    """Each test's p-value is corrected for there being three, so `reject` means that any one rejects.

    `fields` is ranked, and empty unless the tables differ.
    """

    tests: dict[str, Verdict]
    reject: bool
    fields: tuple[FieldChange, ...]
    pvalue: float

    def __repr__(self) -> str:
        verdict = f"differ, p = {self.pvalue:.2g}: {phrases(self.fields)}"
        return f"<Comparison: {verdict if self.reject else f'no difference found, p = {self.pvalue:.2g}'}>"


def compare(
    x: Data, y: Data, *, alpha: float = 0.05, min_effect: float = 0.0, ordered: bool = False, rng: Seed = 0
) -> Comparison:
    """Compare two tables whose rows may depend on their neighbours, in any units, with NaN for gaps.

    Three tests on the fields' ranks share `alpha`. "mmd" is d_k with blocks of rows permuted, "sphere"
    counts empty spheres among rows too far apart to be dependent, and "fields" is the largest −log p of
    any one field's level, spread, shape, correlation or share of gaps, on its effective sample size.

    Parameters
    ----------
    x, y
        Arrays with an observation in each row, or frames or series, whose columns are matched by name.
        A column that one side lacks is missing there, which is a difference.
    alpha
        The chance of a difference between tables of one distribution.
    min_effect
        Leaves out fields that moved by fewer standard deviations. If none remains, `reject` is false.
    ordered
        Whether the rows are known to be in time order, as those of a frame with times are. Otherwise a table
        that is sorted by one of its columns is taken as a sample, whose order says nothing.
    rng
        A seed or a generator, for the permutations and the kernel's features.

    References
    ----------
    Gretton et al., "A Kernel Two-Sample Test", JMLR 13, 2012.
    Rahimi and Recht, "Random Features for Large-Scale Kernel Machines", NIPS 2007.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> compare(x, y).reject
    False
    >>> [(field.column, field.aspect) for field in compare(x, y * [1, 2, 1]).fields]
    [(1, 'spread')]
    """
    check_alpha(alpha)
    check_effect(min_effect)
    rng = np.random.default_rng(rng)
    reader = Reader()
    frames = reader.read_all(x, y)
    first, second = as_sides(frames[0].rows, frames[1].rows, at_least=FEWEST_ROWS, gaps=True)
    first, second = (
        rng.permutation(rows) if not (ordered or frame.in_time_order()) and is_sorted(rows) else rows
        for rows, frame in zip((first, second), frames, strict=True)
    )
    if np.isnan(first).all() and np.isnan(second).all():
        raise ValueError("x and y hold no values")
    (scores, gappy), (n, columns) = _scores(first, second), first.shape
    evidence = field_evidence(scores, n, gappy)
    evidences = chi2_evidence(evidence, 1) - np.log(trials(columns, len(gappy)))
    best, limit = max(float(evidences.max()), 0.0), float(np.log(TESTS / alpha))
    taus = _autocorrelation_times(scores, n)
    tests = {
        "mmd": _block_mmd(scores, n, taus, alpha, rng),
        "sphere": _thinned_spheres(scores, n, _slowest(taus), alpha, rng),
        "fields": Verdict(best, limit, capped(np.log(TESTS) - best), best > limit),
    }
    pvalue = min(test.pvalue for test in tests.values())
    if not any(test.reject for test in tests.values()):
        return Comparison(tests, False, (), pvalue)
    # A difference spread thinly over many fields may be significant in none: name those that lead.
    differs = evidences > -np.log(alpha) if best > -np.log(alpha) else evidence >= evidence.max() / 2
    fields = explain(first, second, evidence * differs.any(axis=1)[:, None])
    if min_effect:
        fields = tuple(field for field in fields if effect_size([field], first) >= min_effect)
    return Comparison(tests, bool(fields) or not min_effect, reader.named(fields), pvalue)


def _scores(first: Floats, second: Floats) -> tuple[Array, Array]:
    """The normal scores of `gapless` series, and the columns with gaps. One column is copied at a time."""
    columns = first.shape[1]
    gappy = np.flatnonzero(np.isnan(first).any(axis=0) | np.isnan(second).any(axis=0))
    scores = np.empty((columns + len(gappy), len(first) + len(second)), np.float32)
    for column in range(columns):
        series = gapless(np.concatenate([first[:, column], second[:, column]])[:, None])[0]
        scores[[column, *(columns + np.flatnonzero(gappy == column))]] = standardised(normal_scores(series))
    return scores, gappy


def _autocorrelation_times(scores: Array, n: int) -> Floats:
    """Each series' τ within the samples, of its values or of their size, whichever lasts longer."""

    def memory(values: Array) -> float:
        return inflation(np.concatenate([side - side.mean() for side in (values[:n], values[n:])]))

    return np.array([max(memory(values), memory(np.abs(values))) for values in scores])


def _slowest(taus: Floats) -> float:
    """The longest memory, leaving out the one in twenty that may be long by chance."""
    return float(np.quantile(taus, 0.95, method="higher"))


def _block_mmd(scores: Array, n: int, taus: Floats, alpha: float, rng: np.random.Generator) -> Verdict:
    """Permute whole blocks, and widen the null by whatever dependence is left between them."""
    total = scores.shape[1]
    length = min(BLOCK_MEMORIES * (_slowest(taus) - 1), total / FEWEST_BLOCKS)
    length = max(length, total / MOST_BLOCKS, 1)
    first, second = (max(int(size / length), 1) for size in (n, total - n))
    edges = np.append(np.linspace(0, n, first + 1)[:-1], np.linspace(n, total, second + 1)).astype(int)
    # A wandering field would drown the steady ones, so it is given less weight.
    sums = _block_features((scores / np.sqrt(taus, dtype=np.float32)[:, None]).T, edges, rng)
    sizes = np.diff(edges)
    in_x = np.arange(len(sizes)) < first
    labels = np.vstack([in_x, shuffled(in_x, PERMUTATIONS, rng)])
    held = labels @ sizes
    squares = np.vecdot(labels @ (sums @ sums.T), labels) * total / (held * (total - held))
    squares = np.maximum(squares, 0) * total / (n * (total - n))
    statistic = float(np.sqrt(squares[0]))
    limit, pvalue = sampled(statistic, np.sqrt(squares[1:] * _leftover(taus, sizes.mean())), alpha / TESTS)
    return Verdict(statistic, limit, min(TESTS * pvalue, 1.0), statistic > limit)


def _block_features(rows: Array, edges: Array, rng: np.random.Generator) -> Floats:
    """Each block's sum of centred features φ, for which φ(x)·φ(y) estimates k(x, y)."""
    widths = median_bandwidth(evenly(rows, MEDIAN_ROWS)) * np.resize(BANDWIDTHS, FREQUENCIES)
    frequencies = (rng.standard_normal((rows.shape[1], FREQUENCIES)) * np.sqrt(2 / widths)).astype(np.float32)
    sums = np.zeros((len(edges) - 1, 2, FREQUENCIES))
    for block, start, stop in zip(sums, edges, edges[1:], strict=False):
        for first in range(start, stop, CHUNK_ROWS):
            phases = rows[first : min(first + CHUNK_ROWS, stop)] @ frequencies
            block += (
                np.cos(phases).sum(axis=0, dtype=np.float64),
                np.sin(phases).sum(axis=0, dtype=np.float64),
            )
    flat = sums.reshape(len(sums), -1) / np.sqrt(FREQUENCIES)
    return np.asarray(flat - np.outer(np.diff(edges) / len(rows), flat.sum(axis=0)))


def _leftover(taus: Floats, length: float) -> float:
    """The long-run variance of AR(1) series with these taus, over that which their blocks show."""
    rho = (taus - 1) / (taus + 1)
    shown = 1 - 2 * rho * (1 - rho**length) / (length * (1 - rho**2))
    return float(1 / shown.mean())


def _thinned_spheres(scores: Array, n: int, memory: float, alpha: float, rng: np.random.Generator) -> Verdict:
    stride = 1 if memory < INDEPENDENT else ceil(2 * memory)
    rows = leading_components(scores).T
    x, y = evenly(rows[:n:stride], SPHERE_ROWS), evenly(rows[n::stride], SPHERE_ROWS)
    if min(len(x), len(y)) < FEWEST_ROWS:
        return Verdict(0.0, 1.0, 1.0, False)
    resolvable = max(alpha / TESTS, 1 / PERMUTATIONS)
    result = sphere_test(x, y, alpha=resolvable, permutations=PERMUTATIONS, rng=rng)
    limit = result.threshold if resolvable == alpha / TESTS else 1.0
    return Verdict(result.statistic, limit, min(TESTS * result.pvalue, 1.0), result.statistic > limit)
