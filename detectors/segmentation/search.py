"""Propose cuts in stretches of every length, then keep those that stand between their neighbours."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import ceil
from typing import Protocol

import numpy as np

from detectors.compiled import Array, Floats
from detectors.segmentation.fits import SHORTEST
from detectors.segmentation.sequence import Candidate

FEWEST_ROWS = 10
NARROWEST = 16
BATCH_VALUES = 2**16  # Small enough for a batch's features to stay in the cache.
SLACK = 2.0  # A proposal next to a known cut may lack this much evidence until it has been placed.
HOME_COST = 3.0  # The further evidence that a cut needs to stand on its own stretch alone.
MOST_ROUNDS = 4
BESIDE_CUTS = (24, 36, 54, 80, 120)


class Searchable(Protocol):
    """`length` rows of `width` series, any stretch of which can be tested for one change."""

    length: int
    width: int

    def screen(self, starts: Array, length: int) -> tuple[Floats, Array]: ...

    def examine(self, start: int, stop: int, near: int) -> Candidate: ...


@dataclass
class Cut:
    """`home` is the stretch in which the cut was proposed."""

    index: int
    home: tuple[int, int]


class Search:
    def __init__(self, sequence: Searchable, threshold: float) -> None:
        self._sequence, self._threshold = sequence, threshold
        self._cuts = [Cut(0, (0, 0)), Cut(sequence.length, (0, 0))]
        self._tried: dict[int, set[int]] = {}  # The starts of the stretches of each length.
        self._examine = cache(sequence.examine)

    def run(self) -> list[Candidate]:
        """Narrow stretches go first, so that few of those tested hold more than one change."""
        length = NARROWEST
        while length < 0.75 * self._sequence.length:
            self._sweep(length)
            length *= 2
        for _ in range(MOST_ROUNDS):
            while self._fill_in():
                pass
            before = [cut.index for cut in self._cuts]
            findings = self._prune()
            if before == [cut.index for cut in self._cuts]:
                break
        return findings

    def _segments(self, shortest: int) -> list[tuple[int, int]]:
        return [(a.index, b.index) for a, b in pairwise(self._cuts) if b.index - a.index >= shortest]

    def _sweep(self, length: int) -> None:
        """Cover each segment with stretches that overlap by at least half."""
        covers = [
            np.linspace(a, b - length, ceil(2 * (b - a) / length) - 1) for a, b in self._segments(length)
        ]
        self._try([int(start) for cover in covers for start in cover], length, 0.0)

    def _fill_in(self) -> bool:
        """Try each segment whole, and short stretches against each cut, which untangles crowded changes."""
        before = len(self._cuts)
        for length in BESIDE_CUTS if before > 2 else ():
            self._try([start for a, b in self._segments(length) for start in (a, b - length)], length, SLACK)
        for start, stop in self._segments(FEWEST_ROWS):
            self._try([start], stop - start, SLACK)
        return len(self._cuts) > before

    def _try(self, starts: list[int], length: int, slack: float) -> None:
        tried = self._tried.setdefault(length, set())
        fresh = np.array(sorted(set(starts) - tried))
        tried.update(starts)
        batch = BATCH_VALUES // (length * self._sequence.width) + 1
        for first in range(0, len(fresh), batch):
            self._propose(fresh[first : first + batch], length, slack)

    def _propose(self, starts: Array, length: int, slack: float) -> None:
        evidence, splits = self._sequence.screen(starts, length)
        for i in sorted(np.flatnonzero(evidence >= self._threshold - slack), key=lambda i: -evidence[i]):
            start = int(starts[i])
            place = bisect_right(self._cuts, start, key=lambda cut: cut.index)
            if self._cuts[place].index >= start + length:
                self._cuts.insert(place, Cut(int(splits[i]), (start, start + length)))

    def _prune(self) -> list[Candidate]:
        """Drop insignificant cuts, but never two neighbours at once: each may have hidden the other."""
        while True:
            for _ in range(2):  # A cut that moves changes the stretch of the one before it.
                findings = [self._settle(i) for i in range(1, len(self._cuts) - 1)]
            e = [np.inf, *(finding.evidence for finding in findings), np.inf]
            weak = {i for i in range(1, len(e) - 1) if e[i + 1] >= e[i] < min(e[i - 1], self._threshold)}
            if not weak:
                return findings
            self._cuts = [cut for i, cut in enumerate(self._cuts) if i not in weak]

    def _settle(self, i: int) -> Candidate:
        """Test a cut between its neighbours, and move it to its best place.

        A change that is too weak to report, or a wander, can hide a strong one over that whole span.
        So a cut that fails there, or strays from home, is tried again around its home and then within it.
        """
        cut, start, stop = self._cuts[i], self._cuts[i - 1].index, self._cuts[i + 1].index
        finding = self._examine(start, stop, cut.index)
        first, last = cut.home
        if finding.evidence < self._threshold or not first < finding.index < last:
            for margin, cost in (((last - first) // 2, HOME_COST), (0, 2 * HOME_COST)):
                low, high = max(start, first - margin), min(stop, last + margin)
                if low + SHORTEST <= cut.index <= high - SHORTEST:
                    near = self._examine(low, high, cut.index)
                    if near.evidence - cost >= self._threshold:
                        finding = replace(near, evidence=near.evidence - cost)
                        break
        cut.index = finding.index
        return finding
