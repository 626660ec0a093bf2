"""The test of one stretch of a sequence, corrected for all the stretches that might have been tried."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.samples import gapless, normal_scores, standardised
from detectors.segmentation import distribution, trend
from detectors.segmentation.location import log_likelihoods

Q = dict(k=0.0, g=0.0, power=1.0, mink=32)


class Sequence:
    def __init__(self, rows: Floats) -> None:
        series, self.gappy = gapless(rows)
        self.length = len(rows)
        self.scores = normal_scores(series)
        self.components = distribution.leading_components(self.scores)
        self.paths = trend.paths(series)

    def search_cost(self, length: int) -> float:
        places = self.length / length
        return float(np.log(places) + Q["power"] * np.log1p(np.log2(places)))

    def screen(self, starts: Array, length: int) -> tuple[Floats, Array]:
        found = [self._breaks(starts, length)[:2]]
        found = [(e.max(axis=1), s[np.arange(len(starts)), e.argmax(axis=1)]) for e, s in found]
        if length >= min(Q["mink"], self.length):
            found += [f[:2] for f in self._scans(starts, length, distribution.split_grid(length))]
        evidence, splits = (np.array(part) for part in zip(*found, strict=True))
        return evidence.max(axis=0), starts + splits[evidence.argmax(axis=0), np.arange(len(starts))]

    def _breaks(self, starts, length):
        ratios, splits, sloped = trend.break_ratios(
            _stretches(self.paths, starts, length), trend.polynomials(length), self.length, trend.P
        )
        return ratios / 2 - np.log(len(self.paths)) - 4.5 - Q["g"] - self.search_cost(length), splits, sloped

    def _scans(self, starts, length, splits):
        families = distribution.feature_families(
            *(_stretches(s, starts, length) for s in (self.scores, self.components))
        )
        for share, features in zip((0.3, 0.1, 0.05, 0.2, 0.1), families, strict=False):
            evidence, split, witness = distribution.scan(features, splits)
            yield evidence + np.log(share) - Q["k"] - self.search_cost(length), split, witness

    def examine(self, start: int, stop: int, near: int):
        length, starts = stop - start, np.array([start])
        splits = np.union1d(distribution.split_grid(length), [near - start])
        views = [(e[0], s[0], w[0].astype(float), False) for e, s, w in self._scans(starts, length, splits)]
        breaks = [
            (e, s, self.paths[j, start:stop], t)
            for j, (e, s, t) in enumerate(zip(*(a[0] for a in self._breaks(starts, length))))
        ]
        evidence, split, _, _ = max(views + breaks, key=lambda v: v[0])
        if evidence < 0:
            return evidence, near, (near, near)
        chosen = [v for v in views + breaks if v[0] >= evidence * Q.get("frac", 0.5)]
        for _ in range(2):
            profile = sum(log_likelihoods(v[2], split, v[3]) for v in chosen)
            split = int(profile.argmax())
        likely = np.flatnonzero(profile > profile[split] - 4)
        return evidence, start + split, (start + likely[0], start + likely[-1])


def _stretches(series: Array, starts: Array, length: int) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(series, length, axis=1)
    return np.ascontiguousarray(windows.transpose(1, 0, 2)[starts])
