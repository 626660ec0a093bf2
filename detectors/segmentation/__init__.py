"""All the change points of a finished sequence."""

from bisect import insort
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import check_alpha
from detectors.explanation import FieldChange
from detectors.features import explain, field_evidence
from detectors.samples import as_rows
from detectors.segmentation.evidence import Sequence, Q


@dataclass(frozen=True)
class Boundary:
    change_index: int
    change_interval: tuple[int, int]
    pvalue: float
    statistic: float
    threshold: float
    fields: tuple[FieldChange, ...]


def segment(z: ArrayLike, *, alpha: float = 0.05) -> list[Boundary]:
    check_alpha(alpha)
    rows = as_rows(z, "z", at_least=10, gaps=True)
    kept = np.flatnonzero(~np.isnan(rows).all(axis=1))
    rows = as_rows(rows[kept], "z", at_least=10, gaps=True)
    sequence = Sequence(rows)
    threshold = -np.log(alpha)
    examine = cache(sequence.examine)
    cuts = [0, len(rows)]
    for _ in range(2):
        before = list(cuts)
        propose(sequence, cuts, threshold - Q.get("slack", 2), _)
        prune(examine, cuts, threshold)
        if cuts == before:
            break
    out = []
    for a, t, b in zip(cuts, cuts[1:], cuts[2:], strict=False):
        e, _, (low, high) = examine(a, b, t)
        fields = explain(rows[a:t], rows[t:b], field_evidence(sequence.scores[:, a:b], t - a, sequence.gappy))
        out.append(
            Boundary(
                int(kept[t]),
                (int(kept[min(low, t)]), int(kept[max(high, t)])),
                float(np.exp(-e)),
                float(e),
                float(threshold),
                fields,
            )
        )
    return out


def propose(sequence, cuts, threshold, again):
    length = 16
    while length < 0.75 * sequence.length and not again:
        starts = np.concatenate(
            [
                np.linspace(a, b - length, -(-2 * (b - a) // length) - 1).astype(int)
                for a, b in zip(cuts, cuts[1:])
                if b - a >= length
            ]
            or [np.zeros(0, int)]
        )
        for part in np.array_split(starts, len(starts) * length * len(sequence.paths) // 2**17 + 1):
            if len(part):
                accept(sequence, cuts, part, length, threshold)
        length *= 2
    for a, b in list(zip(cuts, cuts[1:])):
        if b - a >= 10:
            accept(sequence, cuts, np.array([a]), b - a, threshold)


def accept(sequence, cuts, starts, length, threshold):
    evidence, splits = sequence.screen(starts, length)
    for i in np.argsort(-evidence):
        if evidence[i] < threshold:
            break
        if cuts[np.searchsorted(cuts, starts[i], "right")] >= starts[i] + length:
            insort(cuts, int(splits[i]))


def prune(examine, cuts, threshold):
    def at(i):
        return examine(cuts[i - 1], cuts[i + 1], cuts[i])

    while len(cuts) > 2:
        for i in range(1, len(cuts) - 1):
            cuts[i] = at(i)[1]
        e = np.array([np.inf] + [at(i)[0] for i in range(1, len(cuts) - 1)] + [np.inf])
        weak = [
            i for i in range(1, len(cuts) - 1) if e[i] < threshold and e[i] < e[i - 1] and e[i] <= e[i + 1]
        ]
        if not weak:
            break
        for i in reversed(weak):
            del cuts[i]
