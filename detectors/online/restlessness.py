"""What a stream has shown of its own restlessness, per score and per time scale.

Each contrast of the scan is a standard normal deviate on independent data. Where its history shows
more, in its mean square or in its peaks, later contrasts are discounted by as much.
"""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, f32
from detectors.online.history import BLOCK, STEP, widened
from detectors.online.prediction import wanders
from detectors.online.scores import LEVEL, MISSING, Layout

# The constants were chosen on the scenarios and the real data of `benchmarks.alarms`.
MEMORY = 10_000  # Observations over which mean squares fade. Peaks last twice as long, to span rare bursts.
NOISE_ALLOWANCE = 3.0  # Standard errors of excess that chance explains.
CAUTION = f32(1.5)  # A restless score has heavier tails than its variance shows.
GROWTH = 1.4  # With the scale, excess doubles under slow wander and stays put under short memory.
PRIOR_STRETCHES = 6.0  # How many independent stretches it takes to outweigh that guess.
USUAL_PEAK = f32(36)  # Independent data stay below this squared deviate.
PEAK_SLOPE = f32(1 / 20)  # Holds a repeat of the highest peak below the threshold.
PEAK_DILUTION = f32(0.6)  # What a burst leaves of its peak at twice the scale.
GREATEST_PEAK_RATIO = f32(10)  # However bad the bursts, a step that outlasts them is seen.
BURST_PEAK = 20.0  # A score with a lower peak took no part in a burst.
BURST_EMPHASIS = 2.0  # A burst that raised an alarm counts this much more, and adds to those before it.

# A field that wanders has seldom shown all its moves in its first thousand rows. Until then it is
# suspected of more, and so, by these shares, are fields with short memory and the steady ones beside it.
YOUTH_ROWS, YOUTH_POWER, YOUTH_BY_SCALE = 900.0, 2.75, -0.3
SHORT_MEMORY_SHARE, NEIGHBOUR_SHARE = 0.15, 0.3
MISFIT = 0.09  # A small error in a decay near 1 leaves a large one in the variance of long means.
# A field that is restless in one respect, such as its spread, has heavier tails in the others.
SPILL, SPILL_SCALE = 0.1, 2

# Stages of `history`. A stretch waits in NEW, then OLD, so that a change cannot raise its own threshold.
NEW, OLD, LEARNT = range(3)
SQUARES, PEAKS = range(2)
WHILE_YOUNG, LASTING = range(2)


@compiled
def scale_of(rows: int) -> int:
    """Scales are octaves: 0 holds 4 to 7 rows, 1 holds 8 to 15, and so on."""
    scale = 0
    while rows >= (2 * STEP) << scale:
        scale += 1
    return scale


class Restlessness(NamedTuple):
    history: Array  # (stage, squares or peaks, scale, score)
    looks: Array  # (stage, scale): how many contrasts the squares add up.
    suspicion: Array  # (while young or lasting, score): excess variance that is expected, not seen.
    discount: Array  # (scale, score), at most 1.

    @classmethod
    def unknown(cls, window: int, scores: int) -> "Restlessness":
        scales = max(scale_of(window // 4) + 1, SPILL_SCALE + 1)
        history, looks = np.zeros((3, 2, scales, scores), np.float32), np.zeros((3, scales), np.float32)
        return cls(history, looks, np.zeros((2, scores), np.float32), np.ones((scales, scores), np.float32))

    def widened(self, scores: int) -> "Restlessness":
        history, suspicion = widened(self.history, scores, 0), widened(self.suspicion, scores, 0)
        return Restlessness(history, self.looks, suspicion, widened(self.discount, scores, 1))

    def discount_at(self, rows: int) -> Array:
        return np.asarray(self.discount[min(scale_of(rows), len(self.discount) - 1)])

    def suspect(self, filters: Floats, shape: Layout, rows: int, wariness: Floats) -> None:
        """Sets what is expected of fields with these forecast filters, fitted to so many rows.

        `wariness` applies to all but their levels and gaps.
        """
        decay, wandering = filters[:, 0], wanders(filters)
        own = np.where(wandering, 1, SHORT_MEMORY_SHARE * decay)
        self.suspicion[WHILE_YOUNG] = shape.worst(np.maximum(own, NEIGHBOUR_SHARE * wandering.mean()))
        misfit = np.where(wandering, 0, MISFIT * np.abs(decay) / (1.01 - decay))
        looks = max(self.looks[LEARNT, SPILL_SCALE], 1)
        squares = shape.by_field(self.history[LEARNT, SQUARES, SPILL_SCALE]) / looks
        excess = squares - _by_chance(_stretches(looks, SPILL_SCALE))
        wary = np.where(np.isin(shape.kind, (LEVEL, MISSING)), 0, shape.worst(wariness - 1))
        spilt = shape.worst(np.clip(SPILL * excess, 0, 1) + misfit)
        self.suspicion[LASTING] = spilt + wary + shape.fitting_bias(rows)

    def learn_now(self, burst: bool) -> None:
        if burst:
            peaks = self.history[NEW, PEAKS]
            peaks += (peaks > BURST_PEAK) * ((BURST_EMPHASIS - 1) * peaks + 2 * self.history[LEARNT, PEAKS])
        learn(self, 0)
        learn(self, 0)

    def drop_waiting(self) -> None:
        self.history[:LEARNT] = self.looks[:LEARNT] = 0


@compiled
def _stretches(looks: float, scale: int) -> float:
    """How many independent stretches these looks amount to. Two marks look at each scale."""
    return looks / (3 << scale) + 1e-3


@compiled
def _by_chance(stretches: float) -> float:
    return float(1 + NOISE_ALLOWANCE * np.sqrt(2 / stretches))


@compiled
def _promote(history: Array, looks: Array, scale: int, fade: np.float32) -> None:
    looks[LEARNT, scale] = fade * looks[LEARNT, scale] + looks[OLD, scale]
    looks[OLD, scale], looks[NEW, scale] = looks[NEW, scale], 0
    for plane in (SQUARES, PEAKS):
        new, old, learnt = (
            history[NEW, plane, scale],
            history[OLD, plane, scale],
            history[LEARNT, plane, scale],
        )
        slower = np.sqrt(fade)
        for k in range(len(new)):
            learnt[k] = max(slower * learnt[k], old[k]) if plane == PEAKS else fade * learnt[k] + old[k]
            old[k], new[k] = new[k], 0


@compiled
def learn(past: Restlessness, block: int) -> None:
    """Call after each block: learns from the stretches that have waited long enough."""
    history, looks, suspicion, discount = past
    one = f32(1)
    excess, peak = np.zeros(discount.shape[1], np.float32), np.zeros(discount.shape[1], np.float32)
    for scale in range(len(discount)):
        wait = max(STEP << scale, BLOCK)
        if block % (wait // BLOCK) == 0:
            _promote(history, looks, scale, f32(np.exp(-wait / max(MEMORY, 75 * wait))))
        youth = (YOUTH_ROWS / max(looks[LEARNT, 0] * STEP, 100)) ** YOUTH_POWER
        young = f32(youth * 2 ** (YOUTH_BY_SCALE * (scale - 2)))
        stretches = _stretches(looks[LEARNT, scale], scale)
        growth = f32(1 + (GROWTH - 1) * PRIOR_STRETCHES / (stretches + PRIOR_STRETCHES))
        chance, per_look = f32(_by_chance(stretches)), one / max(looks[LEARNT, scale], one)
        squares, peaks, row = history[LEARNT, SQUARES, scale], history[LEARNT, PEAKS, scale], discount[scale]
        for k in range(len(row)):
            excess[k] = max(CAUTION * (squares[k] * per_look - chance), growth * excess[k])
            peak[k] = max(peaks[k], PEAK_DILUTION * peak[k])
            by_squares = one + max(excess[k], suspicion[LASTING, k]) + young * suspicion[WHILE_YOUNG, k]
            row[k] = one / max(
                by_squares, min(one + (peak[k] - USUAL_PEAK) * PEAK_SLOPE, GREATEST_PEAK_RATIO)
            )
