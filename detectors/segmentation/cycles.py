"""Fields that oscillate: where their rhythm changes, and which of their steps are only part of the cycle."""

from typing import NamedTuple

import numpy as np

from detectors import rhythm
from detectors.compiled import Array, Floats
from detectors.periods import FEWEST_ROWS, periods, slow_share
from detectors.segmentation.drift import about_steps
from detectors.segmentation.sequence import Candidate, search_cost

MOST_POINTS = 4096  # In one stretch, whose scan takes time in the square of its length.
DOMINANT = 0.5  # With a smaller share of slow variance, the cycle is what the eye sees.
UNUSUAL = 2.0  # Times the largest such step of an ordinary cycle.
NEGLIGIBLE = 0.1  # In standard deviations: a brief step of this size is lost in the cycle.
CYCLE_ERRORS = 4.0  # Standard errors by which whole cycles before and after a change differ.


class Oscillation(NamedTuple):
    period: float
    slow_share: float


def oscillations(series: Floats, edges: Array) -> dict[int, Oscillation]:
    """The series that oscillate, unless the steps at `edges` are all there is to it."""
    found, cycles = periods(series), {}
    for j in np.flatnonzero(found > 0):
        rest = about_steps(series[j] / np.abs(series[j]).max(), edges)[0]
        if periods(rest[None])[0] > 0:
            cycles[int(j)] = Oscillation(float(found[j]), slow_share(rest, found[j]))
    return cycles


class Waveform:
    """One series, as the search takes it."""

    width = 1

    def __init__(self, values: Floats, period: float) -> None:
        self._values, self._period, self.length = values, period, len(values)
        self._longest = MOST_POINTS * rhythm.stride_of(period)

    def screen(self, starts: Array, length: int) -> tuple[Floats, Array]:
        if not FEWEST_ROWS <= length <= self._longest:
            return np.full(len(starts), -np.inf), starts
        findings = [self.examine(start, start + length, start) for start in starts]
        return np.array([f.evidence for f in findings]), np.array([f.index for f in findings])

    def examine(self, start: int, stop: int, near: int) -> Candidate:
        start = max(start, min(near - self._longest // 2, stop - self._longest))
        stop = min(stop, start + self._longest)
        evidence, separation, index, (low, high), _ = rhythm.scan(self._values[start:stop], self._period)
        evidence -= search_cost(self.length, stop - start)
        if evidence < 0 or separation < rhythm.SEPARATION:
            return Candidate(min(evidence, 0.0), near, (near, near))
        return Candidate(evidence, int(start + index), (int(start + low), int(start + high)))


def is_part_of_cycle(values: Floats, period: float, start: int, split: int, stop: int) -> bool:
    """Whether the step at `split` is no more than what the series does in every cycle."""
    level = values / np.abs(values).max()
    roughness = np.abs(np.diff(level, prepend=level[0]))
    side = min(split - start, stop - split)
    if side >= rhythm.SIDE_PERIODS * period:
        features = level, roughness, np.abs(level - np.median(level))
        return not any(_cycles_differ(feature, period, start, split, stop) for feature in features)
    return not any(_is_unusual(feature, round(period), split, side) for feature in (level, roughness))


def _cycles_differ(values: Floats, period: float, start: int, split: int, stop: int) -> bool:
    """Welch's test on the means of whole cycles."""
    sums = np.append(0, values.cumsum())
    sides = np.arange(split, start, -period), np.arange(split, stop, period)
    old, new = (np.diff(sums[cuts]) / np.diff(cuts) for cuts in (side.round().astype(int) for side in sides))
    error = np.sqrt(old.var(ddof=1) / len(old) + new.var(ddof=1) / len(new))
    return bool(abs(old.mean() - new.mean()) > CYCLE_ERRORS * error)


def _is_unusual(values: Floats, cycle: int, split: int, side: int) -> bool:
    """Whether the means of `side` rows differ more across `split` than they do anywhere in a usual cycle."""
    sums, side = np.append(0, values.cumsum()), min(side, cycle)
    steps = (sums[2 * side :] - 2 * sums[side:-side] + sums[: -2 * side]) / side
    steps *= np.sign(steps[split - side])
    largest = steps[: len(steps) // cycle * cycle].reshape(-1, cycle).max(axis=1)
    return bool(steps[split - side] > UNUSUAL * max(np.median(largest), NEGLIGIBLE * values.std()))
