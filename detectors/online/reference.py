"""What each field is like in its baseline, and the two-sample test of the scores against that."""

from typing import NamedTuple

import numpy as np

from detectors.calibration import normal_deviate
from detectors.compiled import Array, Floats, compiled, f32, subroutine
from detectors.dependence import inflation
from detectors.online.history import BLOCK, NEVER
from detectors.online.scan import Scan
from detectors.online.scores import FAR, LEVEL, MISSING, POOLED, SPREAD, by_field, count_scores, score_rows
from detectors.online.tuning import Tuning
from detectors.ranks import KNOTS, quantile_knots
from detectors.samples import evenly

SAMPLE_ROWS = 48
FITTING_BIAS = 4.0  # Two tails, half a row each, at a squared score of six.
DEPENDENT = 1.25  # Independent rows seldom show so long an autocorrelation time in a window.
TREND = 6.0  # Nor so strong a trend: its chance is exp(−6).
GROWN_ROWS = 8192  # Only so many show that a rare value has become less rare.


class Reference(NamedTuple):
    knots: Floats  # Each field's quantiles.
    sample: Floats  # A few of its values as they were observed, as (field, row), to say what it was like.
    # The rest have an element for each score.
    centres: Array  # Its mean when the quantiles were taken.
    means: Array  # The same, with the rows that have joined the baseline since.
    variances: Array
    size: Array  # The rows that those come from,
    end: Array  # and the first row after them.
    autocorrelation_time: Floats  # τ, as a mean over past windows,
    weight: Floats  # and the rows that they held.
    pinned_time: Floats  # τ in a pinned baseline.
    inflation: Array  # What the variance of a long mean is multiplied by.

    @classmethod
    def unknown(cls, width: int) -> "Reference":
        count = count_scores(width)
        return cls(
            np.full((width, KNOTS), np.nan),
            np.full((width, SAMPLE_ROWS), np.nan),
            centres=np.zeros(count, np.float32),
            means=np.zeros(count, np.float32),
            variances=np.zeros(count, np.float32),
            size=np.zeros(count, np.int64),
            end=np.full(count, NEVER),
            autocorrelation_time=np.ones(count),
            weight=np.zeros(count),
            pinned_time=np.ones(count),
            inflation=np.ones(count, np.float32),
        )

    def score(self, residuals: Floats, observed: Floats) -> Array:
        return score_rows(residuals, observed, self.knots, self.centres)

    def fit(self, columns: Array, residuals: Floats, observed: Floats, lengths: Array, end: int) -> None:
        """Takes the last `lengths` rows of these fields as their baseline."""
        for length in np.unique(lengths[columns]):
            group = columns[lengths[columns] == length]
            values, raw = (np.ascontiguousarray(rows[-length:, group]) for rows in (residuals, observed))
            self.knots[group] = quantile_knots(values.T)
            self.sample[group] = np.resize(evenly(raw, SAMPLE_ROWS), (SAMPLE_ROWS, len(group))).T
            zeros = np.zeros(count_scores(len(group)), np.float32)
            scores = by_field(score_rows(values, raw, self.knots[group], zeros)).astype(np.float32)
            counts = np.tile(np.maximum(np.isfinite(values).sum(axis=0), 1)[:, None], scores.shape[1])
            counts[:, MISSING] = length
            centres = scores.sum(axis=2) / counts
            by_field(self.centres)[group] = by_field(self.means)[group] = centres
            # Rows that the season masks now will not always be.
            rows = counts * length / np.maximum(np.isfinite(raw).sum(axis=0), 1)[:, None]
            rows[:, MISSING] = length
            by_field(self.variances)[group] = ((scores**2).sum(axis=2) - counts * centres**2) / rows
            by_field(self.size)[group], by_field(self.end)[group] = counts, end

    def learn_dependence(self, scores: Array, lengths: Array, tuning: Tuning) -> None:
        """Adds what the last `lengths` of each score show. A negative weight has to be made up first."""
        seen, power = _autocorrelation_times(scores, lengths, tuning.wander), tuning.inflation_mean
        self.weight[:] = np.minimum(self.weight + lengths, tuning.inflation_memory)
        rate = np.where(self.weight > 0, lengths / np.maximum(np.maximum(self.weight, lengths), 1), 0)
        self.autocorrelation_time[:] = (
            (1 - rate) * self.autocorrelation_time**power + rate * seen**power
        ) ** (1 / power)
        self.inflate(tuning)

    def pin_dependence(self, scores: Array, tuning: Tuning) -> None:
        self.pinned_time[:] = _autocorrelation_times(
            scores, np.full(len(scores), scores.shape[1]), tuning.wander
        )
        self.inflate(tuning)

    def inflate(self, tuning: Tuning) -> None:
        self.inflation[:] = np.maximum(self.autocorrelation_time, self.pinned_time)
        # Where the level or the spread wanders, all else that is said of the values does.
        own = by_field(self.inflation)[:, : FAR + 1]
        np.maximum(own, own[:, [LEVEL, SPREAD]].max(axis=1, keepdims=True), out=own)
        self.inflation[:POOLED] = np.maximum(self.inflation[:POOLED], own[:, LEVEL].mean())
        # New rows fall outside a field's quantiles a little more often than its own did. That adds up.
        self.inflation[:POOLED] += FITTING_BIAS * len(own) / max(by_field(self.size)[:, MISSING].mean(), 1)


@compiled
def autocorrelation_time(centred: Floats, wander: float) -> float:
    """How many rows are worth one independent one.

    Memory of more than `wander` times an autoregression's is a slow wander, of which a window shows only a
    part. Less is chance, unless neighbouring rows are dependent too.
    """
    n, squares, moves, line, bend = len(centred), 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        x, value = (2 * i + 1) / n - 1, centred[i]
        squares, moves = squares + value**2, moves + (value - centred[max(i - 1, 0)]) ** 2
        line, bend = line + x * value, bend + (3 * x * x - 1) / 2 * value
    if not moves:
        return 1.0
    short = max(4 * squares / moves - 1, 1.0)  # (1 + ρ)/(1 − ρ) at lag 1.
    # The slowest view there is: the variance that a line and a parabola explain.
    excess, trend = max(inflation(centred) / short, 1.0), (3 * line**2 + 5 * bend**2) / 2 / squares / short
    excess = max(excess, trend) if trend > TREND else excess
    slow = max(excess / wander, 1.0)
    return float(short * (excess if short > DEPENDENT else slow) * slow)


@compiled
def _autocorrelation_times(scores: Array, lengths: Array, wander: float) -> Floats:
    times = np.ones(len(scores))
    for k in range(len(scores)):
        if lengths[k]:
            # The latest rows may hold the start of a change, which must not be taken for dependence.
            series = scores[
                k, scores.shape[1] - lengths[k] : scores.shape[1] - min(lengths[k] // 5, 2 * BLOCK)
            ].astype(np.float64)
            times[k] = autocorrelation_time(series - series.mean(), wander)
    return times


@subroutine
def compare_scores(
    reference: Reference, scan: Scan, end: int, grows: bool, evidence: Floats
) -> tuple[float, int]:
    """Each score's evidence, over its whole blocks since the baseline. Returns the best, and its rows.

    If the baseline `grows`, the block that is about to leave the window then joins it.
    """
    far, means, size, best, age = scan.far, reference.means, reference.size, 0.0, 0
    for k in range(POOLED, len(evidence)):
        blocks, evidence[k] = (end - max(scan.start[k], reference.end[k])) // BLOCK, 0
        if blocks <= 0 or size[k] < BLOCK // 4:
            continue
        m, first = blocks * BLOCK, end // BLOCK - blocks
        share = m / (m + size[k])
        moved = np.int32(far[end // BLOCK % len(far), k] - far[first % len(far), k]) / m - means[k]
        variance = share * scan.deviation[k] ** 2 + (1 - share) * (reference.variances[k] + share * moved**2)
        weight = 1 / np.sqrt(m * (1 - share))
        skew = scan.upper_skew[k] if moved > 0 else scan.lower_skew[k]
        skew *= weight * max(1 - 2 * share, 0) * scan.deviation[k] / np.sqrt(variance)
        z = normal_deviate(f32(moved / weight / np.sqrt(variance)), f32(skew))
        # A baseline is far back, where any dependence counts for more than one window can show.
        evidence[k] = max(z * z / 2 / reference.inflation[k] ** 3 - scan.penalty[k], 0.0)
        if evidence[k] > best:
            best, age = evidence[k], m
        if grows and blocks == len(far) - 1 and size[k] < GROWN_ROWS:
            oldest = np.int32(far[(first + 1) % len(far), k] - far[first % len(far), k])
            size[k], reference.end[k] = size[k] + BLOCK, (first + 1) * BLOCK
            means[k] += (oldest - BLOCK * means[k]) / size[k]
    return best, age
