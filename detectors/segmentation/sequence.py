"""A sequence made ready, and the test of any stretch of it for one change.

Evidence is −log p, after allowing for every split, feature and stretch that might have been tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log, log2

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from detectors.compiled import Array, Floats
from detectors.dependence import inflation
from detectors.features import chi2_evidence, leading_components
from detectors.samples import gapless, normal_scores
from detectors.segmentation import breaks, distribution, wander
from detectors.segmentation.fits import polynomials
from detectors.segmentation.location import locate

# The break ratio has about three degrees of freedom. Its choice of split and of field costs this much
# evidence, by the length of the sequence. Set by simulation so that AR(0.9) noise keeps the level.
BREAK_COSTS = {10: 0.8, 15: 1.3, 36: 3.0, 400: 3.0, 3000: 4.5}
BREAK_FIELD_COST = 1.1
ROWS_PER_EVIDENCE = 2.5  # Bounded features cannot give evidence much faster than this.
LOG_MEMORY = (
    0.75  # A series whose τ exceeds this share of its length has not come back, and is no lognormal noise.
)
FORMS_COST = 1.5  # The evidence that a break gains by its choice of a step, a ramp or a turn.
WITNESSES = 12  # The most paths that help to locate one change.


@dataclass(frozen=True)
class Candidate:
    """`ratios` is each series' χ² for a break in its path, and `turns` whether that is one of slope."""

    evidence: float
    index: int
    interval: tuple[int, int]
    ratios: Floats | None = None
    turns: Array | None = None


def search_cost(whole: int, length: int) -> float:
    """Stretches of one length share a part of α, and the longer they are, the larger that part."""
    places = whole / length
    return log(places) + 1.2 * log(1 + log2(places))


class Sequence:
    def __init__(self, rows: Floats) -> None:
        series, self.gappy = gapless(rows)
        self.length, self.width = len(rows), len(series)
        self.scores = normal_scores(series)
        taus = np.array([inflation(scores - scores.mean()) for scores in self.scores]) / len(rows)
        logs = {int(j): wander.log_scale(series[j]) for j in np.flatnonzero(taus < LOG_MEMORY)}
        self._logs = {j: values for j, values in logs.items() if values is not None}
        for values in series:
            values[:] = breaks.path(values)
        self.paths = series
        self._prominent = breaks.PROMINENT_SHARE * np.vecdot(series, series)
        self._break_cost = np.interp(log(self.length), np.log([*BREAK_COSTS]), [*BREAK_COSTS.values()])
        self._break_cost += BREAK_FIELD_COST * log(len(series))
        self.may_wander = False  # Whether a step must also beat the best fitting wander.
        self.set_drifting(np.zeros(len(series), bool))

    def set_drifting(self, drifting: Array) -> None:
        """Seek only breaks of the path in these series, since their distribution never stands still."""
        self.drifting = drifting
        self._steady = self.scores[~drifting] if drifting.any() else self.scores
        self._components = leading_components(self._steady)

    def screen(self, starts: Array, length: int) -> tuple[Floats, Array]:
        """The evidence, and roughly the split, for each of the stretches that begin at `starts`."""
        curves = polynomials(length)
        evidence, _, splits, _ = self._breaks(starts, curves)
        if length >= min(ROWS_PER_EVIDENCE * (search_cost(self.length, length) + 5), self.length):
            for family, split, _ in self._scans(starts, length, distribution.split_grid(length)):
                evidence, splits = np.column_stack([evidence, family]), np.column_stack([splits, split])
        return evidence.max(axis=1), starts + splits[np.arange(len(starts)), evidence.argmax(axis=1)]

    def examine(self, start: int, stop: int, near: int) -> Candidate:
        """Test one stretch, trying the split `near` among the others, and locate its change."""
        starts, curves = np.array([start]), polynomials(stop - start)
        jumps, ratios, jump_splits, turns = (part[0] for part in self._breaks(starts, curves))
        cost, views = search_cost(self.length, stop - start), []
        for j in np.argsort(-jumps)[:WITNESSES]:
            tested = self._logs.get(j, self.paths[j])[start:stop]
            if self.may_wander and jumps[j] > 0 and (j in self._logs or wander.is_noisy(tested)):
                allowed = (
                    wander.step_evidence(tested, jump_splits[j], turns[j])
                    - cost
                    - log(len(jumps))
                    - FORMS_COST
                )
                jumps[j] = min(jumps[j], allowed)
            views.append((jumps[j], jump_splits[j], self.paths[j, start:stop], bool(turns[j])))
        splits = np.union1d(distribution.split_grid(stop - start), [near - start])
        for [e], [split], [witness] in self._scans(starts, stop - start, splits):
            if self.may_wander and e > 0:  # Narrow stretches hold less wander, so they are charged less.
                e = min(e, wander.step_evidence(witness, _sharpened(witness, split)) - cost / 2)
            views.append((e, split, witness, False))
        views.sort(key=lambda view: -view[0])
        evidence, split, _, sloped = views[0]
        if evidence < 0:
            return Candidate(float(evidence), near, (near, near), ratios, turns)
        # A view that splits elsewhere has seen some other change.
        close = min(split, stop - start - split) / 2
        witnesses = [w for e, at, w, _ in views if e >= 0 and abs(at - split) <= close]
        # On a wandering path any large move fits a jump, so a break stays near where it was tested.
        reach = max(breaks.RAMP // 2, int(close / 10)) if evidence == jumps.max() else stop - start
        split, (low, high) = locate(witnesses, int(split), sloped, reach)
        return Candidate(float(evidence), start + split, (start + low, start + high), ratios, turns)

    def _breaks(self, starts: Array, curves: Floats) -> tuple[Floats, Floats, Array, Array]:
        length = curves.shape[1]
        stretches = np.ascontiguousarray(_stretches(self.paths, starts, length))
        ratios, splits, sloped = breaks.best_breaks(stretches, curves, self._prominent)
        cost = self._break_cost + search_cost(self.length, length)
        return chi2_evidence(ratios, 3) - cost, ratios, splits.astype(int), sloped > 0

    def _scans(self, starts: Array, length: int, splits: Array) -> Iterator[tuple[Floats, Array, Array]]:
        if not len(self._steady):
            return
        scores, components = (
            _stretches(series, starts, length) for series in (self._steady, self._components)
        )
        for scan in distribution.scans(scores, components, splits):
            yield scan.evidence - search_cost(self.length, length), scan.splits, scan.witnesses


def _sharpened(witness: Array, split: int) -> int:
    """The row of the best step about a `split` of the scan's coarse grid."""
    n = len(witness)
    reach = min(split, n - split) // 4
    rows = np.arange(split - reach, split + reach + 1)
    sums = np.cumsum(witness - witness.mean(), dtype=np.float64)[rows - 1]
    return int(rows[np.argmax(sums**2 / (rows * (n - rows)))])


def _stretches(series: Array, starts: Array, length: int) -> Array:
    windows = sliding_window_view(series, length, axis=1).transpose(1, 0, 2)
    return windows[starts] if len(starts) > 1 else series[None, :, starts[0] : starts[0] + length]
