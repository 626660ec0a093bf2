"""The exceedance test: values far beyond all that a field has shown for a long time.

Ranks cannot tell a large excursion from a huge one, and a restless field has large ones often.
"""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.history import BLOCK, widened

EPOCH = 16_384  # The range covers this epoch and the last, so that an outlier is forgotten in the end.
FEWEST_SEEN = 1024
MOST_EVIDENCE = 100.0  # An overshoot has no bound, and a statistic should.
FIRST_ROWS = 320  # Any field leaves the range of so few.
FEWEST_BEYOND = 3  # Different values in one block. Fewer are spikes.
# An overshoot of the range is taken to be exponential, with a scale that is a share of the range:
# greater for a field with memory, whose rare values come in runs.
RANGE_SHARE, RANGE_SHARE_WITH_MEMORY = 0.01, 0.028
# It is at least a share of the greatest overshoot so far. A wandering field leaves its range as a habit.
OVERSHOOT_SHARE, OVERSHOOT_SHARE_WANDERING = 0.15, 0.6

# Spans of `Extremes.reach`, youngest first. The last block waits, so that a climb cannot follow itself.
WAITING, THIS_EPOCH, LAST_EPOCH = range(3)
HIGHEST, NEGATED_LOWEST, OVERSHOOT = range(3)


class Extremes(NamedTuple):
    reach: Floats  # (span, one of the three, field)
    shares: Floats  # (of the range or of the overshoot, field)
    evidence: Floats  # Per field, of the last block.
    beyond: Array  # Which of its rows lay beyond the range in the leading field.
    counts: Array  # The rows seen: in all, and since the present state was first learnt.

    @classmethod
    def unknown(cls, width: int) -> "Extremes":
        reach, shares = np.full((3, 3, width), -np.inf), np.ones((2, width))
        return cls(reach, shares, np.zeros(width), np.zeros(BLOCK, bool), np.zeros(2, np.int64))

    def widened(self, width: int) -> "Extremes":
        reach, shares = widened(self.reach, width, -np.inf), widened(self.shares, width, 1)
        return Extremes(reach, shares, np.zeros(width), self.beyond, self.counts)

    def expect(self, filters: Floats) -> None:
        decay = filters[:, 0]
        self.shares[0] = np.interp(decay, [0, 0.9], [RANGE_SHARE, RANGE_SHARE_WITH_MEMORY])
        self.shares[1] = np.where(decay == 1, OVERSHOOT_SHARE_WANDERING, OVERSHOOT_SHARE)

    def settle(self) -> None:
        """Makes the last block part of the range at once, since it has been reported already."""
        self.reach[THIS_EPOCH] = self.reach[:LAST_EPOCH].max(axis=0)
        self.counts[1] = 0


@compiled
def exceed(extremes: Extremes, block: Floats) -> float:
    """Takes one more block, and returns the evidence that it is like nothing before."""
    reach, shares, evidence, beyond, counts = extremes
    seen, settled = counts[0] + BLOCK, min(counts[1] + BLOCK, EPOCH)
    counts[0], counts[1] = seen, settled
    greatest = _compare(block, seen, reach, shares, evidence, beyond)
    if not greatest or seen < FEWEST_SEEN:
        return 0.0
    # A row sets a record with a chance of one in as many as this state has had, and
    # while those are few, records are broken by more.
    return float(greatest * min(settled / FEWEST_SEEN, 1) + np.log(settled / block.shape[1]))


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
            evidence[f] = overshoot / scale if overshoot < MOST_EVIDENCE * scale else MOST_EVIDENCE
            if evidence[f] > greatest:
                greatest = evidence[f]
                for i in range(BLOCK):
                    beyond[i] = max(block[i, f] - high, low - block[i, f]) >= overshoot / 2
        for kind, value in enumerate((top, -bottom, overshoot * (seen > FIRST_ROWS))):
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
