"""The exceedance test: values far beyond all that a field has shown for a long time.

Ranks cannot tell a large excursion from a huge one, and a restless field has large ones often.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.history import BLOCK, widened

EPOCH = 16_384  # The range covers this epoch and the last, so that an outlier is forgotten in the end.
FEWEST_SEEN = 1024
FEWEST_BEYOND = 3  # Different values in one block. Fewer are spikes.
# An overshoot of the range is taken to be exponential, with a scale that is a share of the range:
# greater for a field with memory, whose rare values come in runs.
RANGE_SHARE, RANGE_SHARE_WITH_MEMORY = 0.01, 0.028
# It is at least a share of the greatest overshoot so far. A wandering field leaves its range as a habit.
OVERSHOOT_SHARE, OVERSHOOT_SHARE_WANDERING = 0.15, 0.5

# Spans of `Extremes.reach`, youngest first. The last block waits, so that a climb cannot follow itself.
WAITING, THIS_EPOCH, LAST_EPOCH = range(3)
HIGHEST, NEGATED_LOWEST, OVERSHOOT = range(3)


@dataclass(slots=True)
class Extremes:
    reach: Floats  # (span, one of the three, field)
    shares: Floats  # (of the range or of the overshoot, field)
    evidence: Floats  # Per field, of the last block.
    beyond: Array  # Which of its rows lay beyond the range in the leading field.
    greatest: float = 0.0
    seen: int = 0
    settled: int = 0  # How many rows had been seen when the present state was first learnt.

    @classmethod
    def unknown(cls, width: int) -> "Extremes":
        return cls(
            np.full((3, 3, width), -np.inf), np.ones((2, width)), np.zeros(width), np.zeros(BLOCK, bool)
        )

    def widen(self, width: int) -> None:
        self.reach, self.shares = widened(self.reach, width, -np.inf), widened(self.shares, width, 1)
        self.evidence = widened(self.evidence, width, 0)

    def expect(self, filters: Floats) -> None:
        decay = filters[:, 0]
        self.shares[0] = np.interp(decay, [0, 0.9], [RANGE_SHARE, RANGE_SHARE_WITH_MEMORY])
        self.shares[1] = np.where(decay == 1, OVERSHOOT_SHARE_WANDERING, OVERSHOOT_SHARE)

    def settle(self) -> None:
        """Makes the last block part of the range at once, since it has been reported already."""
        self.reach[THIS_EPOCH] = self.reach[:LAST_EPOCH].max(axis=0)
        self.greatest, self.settled = 0.0, self.seen

    def compare(self, block: Floats) -> None:
        """Takes one more block, and weighs the evidence that it is like nothing before."""
        self.seen += BLOCK
        greatest = _compare(block, self.seen, self.reach, self.shares, self.evidence, self.beyond)
        # A row sets a record with a chance of one in as many as this state has had, and
        # while those are few, records are broken by more.
        rows = min(self.seen - self.settled, EPOCH)
        evidence = greatest * min(rows / FEWEST_SEEN, 1) + log(rows / block.shape[1])
        self.greatest = evidence if greatest and self.seen >= FEWEST_SEEN else 0.0


@compiled
def _compare(
    block: Floats, seen: int, reach: Floats, shares: Floats, evidence: Floats, beyond: Array
) -> float:
    greatest = 0.0
    overshoots = np.empty(BLOCK)
    for f in range(block.shape[1]):
        high = max(reach[THIS_EPOCH, HIGHEST, f], reach[LAST_EPOCH, HIGHEST, f])
        low = -max(reach[THIS_EPOCH, NEGATED_LOWEST, f], reach[LAST_EPOCH, NEGATED_LOWEST, f])
        top, bottom, count = -np.inf, np.inf, 0
        for i in range(BLOCK):
            value = block[i, f]
            if np.isfinite(value):
                top, bottom = max(top, value), min(bottom, value)
                if (value > high or value < low) and high > low and (not i or value != block[i - 1, f]):
                    overshoots[count] = max(value - high, low - value)
                    count += 1
        overshoot = evidence[f] = 0.0
        if count >= FEWEST_BEYOND:
            overshoot = _third_greatest(overshoots[:count])
        if overshoot:
            usual = max(reach[THIS_EPOCH, OVERSHOOT, f], reach[LAST_EPOCH, OVERSHOOT, f])
            scale = max(shares[0, f] * (high - low), shares[1, f] * usual)
            evidence[f] = overshoot / scale
            if evidence[f] > greatest:
                greatest = evidence[f]
                for i in range(BLOCK):
                    beyond[i] = max(block[i, f] - high, low - block[i, f]) >= overshoot / 2
        for kind, value in enumerate((top, -bottom, overshoot * (seen > 5 * BLOCK))):
            if seen % EPOCH == 0:
                reach[LAST_EPOCH, kind, f], reach[THIS_EPOCH, kind, f] = reach[THIS_EPOCH, kind, f], -np.inf
            reach[THIS_EPOCH, kind, f] = max(reach[THIS_EPOCH, kind, f], reach[WAITING, kind, f])
            reach[WAITING, kind, f] = value
    return greatest


@compiled
def _third_greatest(values: Floats) -> float:
    first = second = third = 0.0
    for value in values:
        first, second, third = (
            max(first, value),
            max(second, min(first, value)),
            max(third, min(second, value)),
        )
    return third
