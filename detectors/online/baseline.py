"""The latest observations against a baseline: the two-sample test and the sphere counts."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.gram import gaussian, squared_distances
from detectors.online.contrasts import contrast, power_sums, score_shapes
from detectors.online.history import BLOCK
from detectors.online.ranks import as_points
from detectors.online.scores import Layout, Scorer, layout
from detectors.online.tails import spread_out
from detectors.online.window import gaussian_evidence, gaussian_law, inverse_bandwidth

LATEST_BLOCKS = 4
LATEST = LATEST_BLOCKS * BLOCK  # How many of the latest rows are compared, and the most spheres.
SAMPLE_ROWS = 64  # Raw rows kept, to say what the baseline was like.
# Fields whose long means vary more than this many times as much as independent ones' stay out
# of the distances, where they would blur the others.
STEADY_RATIO = 3.0
# A learnt baseline takes in the scores of rows that have passed unremarked, up to this many.
# Only so many rows show that a rare value has become less rare.
GROWN_ROWS = 8192
WAITING_ROWS = 512
# Parts of `Baseline.powers` and `counts` after the latest blocks, and two more counts.
WAITING, WAITED, OWN, TAKEN, MOST = range(LATEST_BLOCKS, LATEST_BLOCKS + 5)


@dataclass(slots=True)
class Spheres:
    """Spheres round half of the baseline. The other half shows which ones a healthy sample fills."""

    squared_radii: Array
    filled: Array
    crowding: Floats  # How many spheres a row fills at once, and the size of that other half.
    last_hit: Array  # Per sphere, the number of the last row that fell inside.

    @classmethod
    def around(cls, centres: Array, others: Array) -> "Spheres":
        distances = squared_distances(centres, centres)
        ties = distances <= 0
        nearest = np.where(ties, np.inf, distances).min(axis=1)
        # Tied centres share the first one's sphere, which reaches to the nearest distinct centre.
        first = ties.argmax(axis=1) == np.arange(len(centres))
        squared_radii = np.where(first, nearest * 2 ** (-2 / max(centres.shape[1], 1)), 0).astype(np.float32)
        inside = squared_distances(others, centres) < squared_radii
        hits = inside.sum(axis=1)
        crowding = np.array([max((hits**2).sum() / max(hits.sum(), 1), 1), len(others)])
        return cls(squared_radii, inside.sum(axis=0) > 0, crowding, np.full(len(centres), -LATEST))


@dataclass(slots=True)
class Baseline:
    scorer: Scorer
    sample: Floats
    columns: Array  # The steady fields, which make up the points.
    points: Array  # The latest rows, in a ring of blocks, and then the centres.
    kernel_sums: Floats  # Between every two blocks, the centres being one more.
    powers: Array  # The sums of the scores' first four powers, in parts from the latest rows to its own.
    counts: Array  # The rows in each part.
    discount: Array  # Per score, and last for the points: the inverse of the long-run variance ratio.
    law: Floats
    spheres: Spheres
    squares: Array  # Each score's squared deviate, over the stretch that differed most.
    # As of the last block:
    stretch: int = LATEST  # Its rows.
    distance: float = 0.0  # d_k
    evidence: float = 0.0  # Of the two-sample test.
    emptied: float = 0.0  # The spheres' evidence.

    @classmethod
    def of(cls, rows: Floats, ratios: Floats, grows: bool = False) -> "Baseline":
        """A baseline for a stream whose scores have these long-run variance ratios."""
        shape = layout(rows.shape[1])
        scorer = Scorer.fit(rows)
        by_field = shape.by_field(ratios)
        columns = np.flatnonzero(by_field <= STEADY_RATIO)
        sample = as_points(scorer.score(spread_out(rows, 2 * LATEST)), shape.levels[columns])
        centres, others = sample[: len(sample) // 2], sample[len(sample) // 2 :]
        kernel_sums = np.zeros((LATEST_BLOCKS + 1, LATEST_BLOCKS + 1))
        kernel_sums[-1, -1] = np.exp(
            -squared_distances(centres, centres) * inverse_bandwidth(len(columns))
        ).sum()
        powers = np.zeros((OWN + 1, 4, len(shape.kind)), np.float32)
        for start in range(0, len(rows), 16 * BLOCK):
            powers[-1] += power_sums(scorer.score(rows[start : start + 16 * BLOCK]))
        discount = 1 / np.append(ratios + shape.fitting_bias(len(rows)), by_field[columns].max(initial=1))
        return cls(
            scorer,
            spread_out(rows, SAMPLE_ROWS),
            columns,
            np.concatenate([np.zeros((LATEST, len(columns)), np.int8), centres]),
            kernel_sums,
            powers,
            np.array([0] * OWN + [len(rows), 0, GROWN_ROWS * grows]),
            discount.astype(np.float32),
            gaussian_law(sample),
            Spheres.around(centres, others),
            np.zeros(len(shape.kind), np.float32),
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """How many centres and how many of the latest rows the kernel test compares."""
        return len(self.points) - LATEST, min(max(int(self.counts[TAKEN]), 1), LATEST)

    def compare(self, block: Floats, shape: Layout) -> None:
        """Takes one more block."""
        scores, spheres = self.scorer.score(block), self.spheres
        arrivals = as_points(scores, shape.levels[self.columns])
        scale = inverse_bandwidth(len(self.columns))
        squared_mmd = _take_points(
            arrivals,
            self.counts[TAKEN],
            scale,
            self.points,
            self.kernel_sums,
            spheres.squared_radii,
            spheres.last_hit,
        )
        by_score, self.stretch = _take_scores(
            scores, self.counts, self.powers, self.discount, shape.penalty, self.squares
        )
        by_kernel = gaussian_evidence(squared_mmd, *self.sizes, self.law, float(self.discount[-1]))
        by_spheres = _emptied(self.counts[TAKEN], spheres.last_hit, spheres.filled, spheres.crowding)
        self.distance, self.evidence = squared_mmd**0.5, max(by_score, by_kernel)
        self.emptied = by_spheres * float(self.discount[-1])


@compiled
def _take_points(
    arrivals: Array,
    taken: int,
    scale: np.float32,
    points: Array,
    sums: Floats,
    squared_radii: Array,
    last_hit: Array,
) -> float:
    """One distance row per arrival feeds both the kernel sums and the spheres. Returns d_k²."""
    slot = taken // BLOCK % LATEST_BLOCKS
    for i in range(BLOCK):
        for f in range(points.shape[1]):
            points[slot * BLOCK + i, f] = arrivals[i, f]
    distances = squared_distances(arrivals, points)
    totals = np.zeros(len(points), np.float32)
    for i in range(BLOCK):
        row, to_centres = distances[i], distances[i, LATEST:]
        for j in range(len(row)):
            totals[j] += gaussian(row[j], scale)
        for j in range(len(last_hit)):
            last_hit[j] = taken + i if to_centres[j] < squared_radii[j] else last_hit[j]
    blocks = min(taken // BLOCK + 1, LATEST_BLOCKS)
    for other in range(blocks):
        sums[slot, other] = sums[other, slot] = totals[other * BLOCK : (other + 1) * BLOCK].sum()
    sums[slot, LATEST_BLOCKS] = totals[LATEST:].sum()
    within = across = 0.0
    for one in range(blocks):
        across += sums[one, LATEST_BLOCKS]
        for other in range(blocks):
            within += sums[one, other]
    m, n = blocks * BLOCK, len(last_hit)
    return max(within / m**2 + sums[LATEST_BLOCKS, LATEST_BLOCKS] / n**2 - 2 * across / (m * n), 0.0)


@compiled
def _take_scores(
    scores: Array, counts: Array, powers: Array, discount: Array, penalty: Array, best: Array
) -> tuple[float, int]:
    """The greatest evidence that any one score gives, for the latest rows or a longer stretch, and which."""
    slot = counts[TAKEN] // BLOCK % LATEST_BLOCKS
    _move(powers, counts, slot, WAITING)
    if counts[WAITING] == WAITING_ROWS:
        _move(powers, counts, WAITED, OWN)
        _move(powers, counts, WAITING, WAITED)
    fresh = power_sums(scores)
    counts[TAKEN], counts[slot] = counts[TAKEN] + BLOCK, BLOCK
    moments = np.empty_like(fresh)
    tail, squares = np.zeros_like(fresh), np.empty(len(penalty), np.float32)
    for power in range(4):
        for k in range(len(penalty)):
            powers[slot, power, k] = fresh[power, k]
    greatest, stretch, m = -np.inf, 0, 0
    for part in range(OWN):
        _add(powers[part], tail)
        m += counts[part]
        if part == LATEST_BLOCKS - 1 or (part == WAITED and counts[WAITED]):
            n = m + counts[OWN]
            whole = powers[OWN].copy()
            _add(tail, whole)
            for power in range(4):
                for k in range(len(penalty)):
                    moments[power, k] = whole[power, k] / np.float32(n)
            contrast(tail[0], m, whole[0], n, score_shapes(moments), squares)
            evidence = -np.inf
            for k in range(len(penalty)):
                squares[k] *= discount[k]
                evidence = max(evidence, squares[k] / 2 - penalty[k])
            if evidence > greatest:
                greatest, stretch = evidence, m
                for k in range(len(penalty)):
                    best[k] = squares[k]
    return greatest, stretch


@compiled
def _add(source: Array, target: Array) -> None:
    for power in range(len(source)):
        for k in range(source.shape[1]):
            target[power, k] += source[power, k]


@compiled
def _move(powers: Array, counts: Array, source: int, target: int) -> None:
    """Rows grow older, and at last join the baseline, unless that is complete."""
    if target != OWN or counts[OWN] < counts[MOST]:
        _add(powers[source], powers[target])
        counts[target] += counts[source]
    powers[source].fill(0)
    counts[source] = 0


@compiled
def _emptied(taken: int, last_hit: Array, filled: Array, crowding: Floats) -> float:
    """Evidence that the latest rows leave more spheres empty than as many of the baseline's own did."""
    if taken < crowding[1]:
        return 0.0
    lost = gained = 0
    for j in range(len(filled)):
        hit = last_hit[j] >= taken - crowding[1]
        lost += filled[j] and not hit
        gained += hit and not filled[j]
    return float(max(lost - gained, 0) ** 2 / (2 * crowding[0] * max(lost + gained, 1)))
