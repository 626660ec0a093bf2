"""What a stream has shown of its own restlessness, per score and per time scale.

Each contrast of the scan is a standard normal deviate on independent data. Where its history shows
more, in its mean square or in its peaks, later contrasts are discounted by as much.
"""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, compiled

STEP = 4  # Observations between two looks of the scan.
BLOCK = 64  # Observations between two rounds of the slower work: learning, Gram rows and the baseline.

MEMORY = 16_000  # Observations over which the past fades: long enough to span rare bursts.
NOISE_ALLOWANCE = 2.0  # Standard errors of excess that chance explains.
CAUTION = 2.0  # A restless score has heavier tails than its variance shows.
PRIOR_STRETCHES = 6.0  # The weight, in independent stretches, of what the shorter scales suggest.
GROWTH = 1.6  # Excess doubles with the scale under slow wander, and stays put under short memory.
USUAL_PEAK = 20.0  # The squared deviate that independent data reach now and then.

# Planes of `Restlessness.history`. A stretch waits in NEW, then OLD, so that a change in progress
# cannot raise its own threshold.
NEW, OLD, LEARNT = range(3)
SQUARES, PEAKS = range(2)


@compiled
def scale_of(rows: int) -> int:
    """Scales are octaves: 0 holds 4 to 7 rows, 1 holds 8 to 15, and so on."""
    scale = 0
    while rows >= (2 * STEP) << scale:
        scale += 1
    return scale


@dataclass
class Restlessness:
    history: Array  # (stage, squares or peaks, scale, score)
    looks: Array  # (stage, scale): how many contrasts the squares add up.
    discount: Array  # (scale, score), at most 1.

    @classmethod
    def unknown(cls, window: int, scores: int) -> "Restlessness":
        scales = (window // STEP).bit_length()
        history = np.zeros((3, 2, scales, scores), np.float32)
        return cls(history, np.zeros((3, scales), np.float32), np.ones((scales, scores), np.float32))

    def widen(self, scores: int) -> None:
        added = scores - self.discount.shape[1]
        self.history = np.pad(self.history, [(0, 0)] * 3 + [(0, added)])
        self.discount = np.pad(self.discount, [(0, 0), (0, added)], constant_values=1)

    def advance(self, observations: int) -> None:
        """Call after each block: learns from the stretches that have waited long enough."""
        _learn(self.history, self.looks, self.discount, observations // BLOCK)

    def learn_all(self) -> None:
        self.advance(0)
        self.advance(0)

    def drop_waiting(self) -> None:
        self.history[:LEARNT] = 0
        self.looks[:LEARNT] = 0


@compiled
def _learn(history: Array, looks: Array, discount: Array, block: int) -> None:
    scores = discount.shape[1]
    shorter = np.zeros(scores, np.float32)
    for scale in range(len(discount)):
        rows = 1.5 * (STEP << scale)
        wait = max(1, (STEP << scale) // BLOCK)
        squares, peaks = history[LEARNT, SQUARES, scale], history[LEARNT, PEAKS, scale]
        if block % wait == 0:
            fade = np.float32(np.exp(-wait * BLOCK / max(MEMORY, 50 * rows)))
            looks[LEARNT, scale] = fade * looks[LEARNT, scale] + looks[OLD, scale]
            looks[OLD, scale], looks[NEW, scale] = looks[NEW, scale], 0
            for k in range(scores):
                squares[k] = fade * squares[k] + history[OLD, SQUARES, scale, k]
                peaks[k] = max(fade * peaks[k], history[OLD, PEAKS, scale, k])
            for plane in range(2):
                old, new = history[OLD, plane, scale], history[NEW, plane, scale]
                for k in range(scores):
                    old[k], new[k] = new[k], 0
        stretches = looks[LEARNT, scale] * STEP / rows / 2 + 1e-3
        mean = np.float32(1 / max(looks[LEARNT, scale], 1.0))
        chance = np.float32(1 + NOISE_ALLOWANCE * np.sqrt(2 / stretches))
        trust = np.float32(stretches / (stretches + PRIOR_STRETCHES))
        for k in range(scores):
            seen = np.float32(CAUTION) * (squares[k] * mean - chance)
            expected = shorter[k] * (np.float32(GROWTH) * (np.float32(1) - trust) + trust)
            shorter[k] = max(seen, expected)
            discount[scale, k] = np.float32(1) / max(
                np.float32(1) + shorter[k], peaks[k] / np.float32(USUAL_PEAK)
            )
