"""The latest observations against a baseline: the two-sample test, and the rows for the sphere counts."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32
from detectors.gram import gaussian, squared_distances
from detectors.online.contrasts import add_powers, contrast
from detectors.online.history import BLOCK
from detectors.online.ranks import POINT_WIDTH, as_points
from detectors.online.scores import Scorer, layout, score_rows
from detectors.online.spheres import Spheres, emptied
from detectors.online.window import gaussian_evidence, gaussian_gram, gaussian_law, inverse_bandwidth
from detectors.samples import evenly

LATEST_BLOCKS = 4
LATEST = LATEST_BLOCKS * BLOCK  # How many of the latest rows are compared, and the most centres.
SAMPLE_ROWS = 48  # Raw rows kept, to say what the baseline was like.
# Fields whose long means vary more than this many times as much as independent ones' stay out
# of the distances, where they would blur the others.
STEADY_RATIO = 3.0
# A learnt baseline takes in the scores of rows that have passed unremarked, up to this many.
# Only so many rows, against a longer stretch than the latest, show that a rare value has become less rare.
GROWN_ROWS = 8192
WAITING_ROWS = 512
# Parts of `Baseline.powers` and `counts` after the latest blocks, and three more counts.
WAITING, WAITED, OWN, TAKEN, MOST, STRETCH = range(LATEST_BLOCKS, LATEST_BLOCKS + 6)


class Baseline(NamedTuple):
    scorer: Scorer
    sample: Floats
    steady: Array  # The level scores that make up the points.
    points: Array  # The latest rows, in a ring of blocks, and then the centres.
    kernel_sums: Floats  # Between every two blocks, the centres being one more.
    powers: Array  # The sums of the scores' first four powers, in parts from the latest rows to its own.
    counts: Array  # The rows in each part.
    discount: Array  # Per score, and last for the points: the inverse of the long-run variance ratio.
    law: Floats
    spheres: Spheres
    squares: Array  # Each score's squared deviate over the STRETCH that differed most.

    @classmethod
    def of(cls, rows: Floats, ratios: Floats, grows: bool = False) -> "Baseline":
        """A baseline for a stream whose scores have these long-run variance ratios."""
        shape, scorer = layout(rows.shape[1]), Scorer.fit(rows)
        by_field = shape.by_field(ratios)
        is_steady = by_field <= STEADY_RATIO
        steady = shape.levels[is_steady]
        sample = as_points(scorer.score(evenly(rows, 2 * LATEST)), steady, min(len(steady), POINT_WIDTH))
        centres, others = sample[: len(sample) // 2], sample[len(sample) // 2 :]
        kernel_sums = np.zeros((LATEST_BLOCKS + 1, LATEST_BLOCKS + 1))
        kernel_sums[-1, -1] = gaussian_gram(centres).sum()
        powers = np.zeros((OWN + 1, 4, len(shape.kind)), np.float32)
        for start in range(0, len(rows), LATEST):
            add_powers(scorer.score(rows[start : start + LATEST]), powers[OWN])
        ratios = np.append(ratios + shape.fitting_bias(len(rows)), by_field[is_steady].max(initial=1))
        return cls(
            scorer=scorer,
            sample=evenly(rows, SAMPLE_ROWS),
            steady=steady,
            points=np.concatenate([np.zeros((LATEST, sample.shape[1]), np.int8), centres]),
            kernel_sums=kernel_sums,
            powers=powers,
            counts=np.array([0] * OWN + [len(rows), 0, GROWN_ROWS * grows, LATEST]),
            discount=(1 / ratios).astype(np.float32),
            law=gaussian_law(sample),
            spheres=Spheres.around(centres, others),
            squares=np.zeros(len(shape.kind), np.float32),
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """How many centres and how many of the latest rows the kernel test compares."""
        return len(self.points) - LATEST, min(max(int(self.counts[TAKEN]), 1), LATEST)


@compiled
def compare(baseline: Baseline, block: Floats, penalty: Array) -> tuple[float, float, float]:
    """Takes one more block. Returns d_k, and the evidence of the two-sample test and of the spheres."""
    points, counts, discount = baseline.points, baseline.counts, np.float64(baseline.discount[-1])
    slot = counts[TAKEN] // BLOCK % LATEST_BLOCKS
    counts[TAKEN] += BLOCK
    scores = score_rows(baseline.scorer, block, len(penalty))
    arrivals = as_points(scores, baseline.steady, points.shape[1])
    for i in range(BLOCK):
        for f in range(points.shape[1]):
            points[slot * BLOCK + i, f] = arrivals[i, f]
    # One distance row per arrival feeds both the kernel sums and the spheres.
    distances, latest = squared_distances(arrivals, points), min(counts[TAKEN], LATEST)
    squared_mmd = _squared_mmd(
        baseline.kernel_sums, distances, inverse_bandwidth(points.shape[1]), slot, latest
    )
    by_kernel = gaussian_evidence(squared_mmd, len(points) - LATEST, latest, baseline.law, discount)
    _age(baseline.powers, counts, slot)
    add_powers(scores, baseline.powers[slot])
    by_score = _compare_scores(baseline.powers, counts, baseline.discount, penalty, baseline.squares)
    by_spheres = emptied(baseline.spheres, distances, counts[TAKEN]) * discount
    return np.sqrt(squared_mmd), max(by_score, by_kernel), by_spheres


@compiled
def _squared_mmd(sums: Floats, distances: Array, scale: np.float32, slot: int, latest: int) -> float:
    """Replaces one block's kernel sums, and returns d_k² between the latest rows and the centres."""
    totals = np.zeros(distances.shape[1], np.float32)
    for i in range(BLOCK):
        for j in range(len(totals)):
            totals[j] += gaussian(distances[i, j], scale)
    for other in range(LATEST_BLOCKS + 1):
        end = (other + 1) * BLOCK if other < LATEST_BLOCKS else len(totals)
        sums[slot, other] = sums[other, slot] = totals[other * BLOCK : end].sum()
    within = across = 0.0
    for one in range(latest // BLOCK):
        across += sums[one, LATEST_BLOCKS]
        for other in range(latest // BLOCK):
            within += sums[one, other]
    centres = len(totals) - LATEST
    return float(max(within / latest**2 + sums[-1, -1] / centres**2 - 2 * across / (latest * centres), 0.0))


@compiled
def _age(powers: Array, counts: Array, slot: int) -> None:
    """Empties a block's place. Its rows wait, and at last join the baseline unless that is complete."""
    moves = 3 if counts[WAITING] + counts[slot] == WAITING_ROWS else 1
    for source, target in [(slot, WAITING), (WAITED, OWN), (WAITING, WAITED)][:moves]:
        kept = f32(target != OWN or counts[OWN] < counts[MOST])
        for power in range(4):
            for k in range(powers.shape[2]):
                powers[target, power, k] += kept * powers[source, power, k]
                powers[source, power, k] = 0
        counts[target] += counts[source] * int(kept)
        counts[source] = 0
    counts[slot] = BLOCK


@compiled
def _compare_scores(powers: Array, counts: Array, discount: Array, penalty: Array, best: Array) -> float:
    """The greatest evidence that any one score gives, for the latest rows or for a longer stretch."""
    tail, whole = np.zeros(len(penalty), np.float32), powers[OWN].copy()
    greatest, m = -np.inf, 0
    for part in range(OWN):
        m += counts[part]
        for k in range(len(penalty)):
            tail[k] += powers[part, 0, k]
        for power in range(4):
            for k in range(len(penalty)):
                whole[power, k] += powers[part, power, k]
        if part == LATEST_BLOCKS - 1 or (part == WAITED and counts[WAITED] and counts[MOST]):
            squares, evidence = contrast(tail, m, whole, m + counts[OWN]), -np.inf
            for k in range(len(penalty)):
                evidence = max(evidence, squares[k] * discount[k] / 2 - penalty[k])
            if evidence > greatest:
                greatest, counts[STRETCH] = evidence, m
                for k in range(len(penalty)):
                    best[k] = squares[k] * discount[k]
    return greatest
