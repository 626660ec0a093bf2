"""Propose cuts in stretches of every length, then keep those that stand between their neighbours."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import ceil

import numpy as np

from detectors.compiled import Array
from detectors.segmentation.fits import SHORTEST
from detectors.segmentation.sequence import Finding, Sequence

FEWEST_ROWS = 10
NARROWEST = 16
BATCH_VALUES = 2**16  # Small enough for a batch's features to stay in the cache.
SLACK = 2.0  # A proposal may lack this much evidence, since its stretch was not cut to fit.
HOME_COST = 3.0  # The further evidence that a cut needs to stand on its own stretch alone.
ROUNDS = 3


@dataclass
class Cut:
    """`home` is the stretch in which the cut was proposed."""

    index: int
    home: tuple[int, int]


class Search:
    def __init__(self, sequence: Sequence, threshold: float) -> None:
        self._sequence, self._threshold = sequence, threshold
        self._cuts = [Cut(0, (0, 0)), Cut(sequence.length, (0, 0))]
        self._examine = cache(sequence.examine)

    def run(self) -> list[Finding]:
        """Narrow stretches go first, so that few of those tested hold more than one change."""
        length = NARROWEST
        while length < 0.75 * self._sequence.length:
            self._sweep(length)
            length *= 2
        tried: set[tuple[int, int]] = set()
        for _ in range(ROUNDS):
            for start, stop in sorted(set(self._segments(FEWEST_ROWS)) - tried):
                tried.add((start, stop))
                self._propose(np.array([start]), stop - start)
            findings = self._prune()
        return findings

    def _segments(self, shortest: int) -> list[tuple[int, int]]:
        return [(a.index, b.index) for a, b in pairwise(self._cuts) if b.index - a.index >= shortest]

    def _sweep(self, length: int) -> None:
        """Cover each segment with stretches that overlap by at least half."""
        covers = [
            np.linspace(a, b - length, ceil(2 * (b - a) / length) - 1) for a, b in self._segments(length)
        ]
        starts = np.concatenate([[], *covers]).astype(int)
        batch = BATCH_VALUES // (length * len(self._sequence.paths)) + 1
        for first in range(0, len(starts), batch):
            self._propose(starts[first : first + batch], length)

    def _propose(self, starts: Array, length: int) -> None:
        evidence, splits = self._sequence.screen(starts, length)
        for i in sorted(np.flatnonzero(evidence >= self._threshold - SLACK), key=lambda i: -evidence[i]):
            start = int(starts[i])
            place = bisect_right(self._cuts, start, key=lambda cut: cut.index)
            if self._cuts[place].index >= start + length:
                self._cuts.insert(place, Cut(int(splits[i]), (start, start + length)))

    def _prune(self) -> list[Finding]:
        """Drop insignificant cuts, but never two neighbours at once: each may have hidden the other."""
        while True:
            for _ in range(2):  # A cut that moves changes the stretch of the one before it.
                findings = [self._settle(i) for i in range(1, len(self._cuts) - 1)]
            e = [np.inf, *(finding.evidence for finding in findings), np.inf]
            weak = {i for i in range(1, len(e) - 1) if e[i + 1] >= e[i] < min(e[i - 1], self._threshold)}
            if not weak:
                return findings
            self._cuts = [cut for i, cut in enumerate(self._cuts) if i not in weak]

    def _settle(self, i: int) -> Finding:
        """Test a cut between its neighbours, and move it to its best place.

        A change that is too weak to report, or a wander, can hide a strong one over that whole span.
        So a cut that fails there, or strays from home, is tried again about its home.
        """
        cut, start, stop = self._cuts[i], self._cuts[i - 1].index, self._cuts[i + 1].index
        finding = self._examine(start, stop, cut.index)
        low, high = cut.home
        if finding.evidence < self._threshold or not low < finding.index < high:
            low, high = max(start, low - (high - low) // 2), min(stop, high + (high - low) // 2)
            if low + SHORTEST <= cut.index <= high - SHORTEST:
                near = self._examine(low, high, cut.index)
                if near.evidence - HOME_COST >= self._threshold:
                    finding = replace(near, evidence=near.evidence - HOME_COST)
        cut.index = finding.index
        return finding
