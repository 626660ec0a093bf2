"""All the change points of a finished sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from math import log

import numpy as np

from detectors import rhythm
from detectors.bounds import check_alpha
from detectors.compiled import Array, Floats
from detectors.descriptive import present
from detectors.display import phrases
from detectors.explanation import FieldChange, check_effect, effect_size
from detectors.features import ASPECTS, explain, field_evidence
from detectors.frames import IN_ORDER, Data, Reader
from detectors.resampling import capped
from detectors.samples import as_rows, gapless
from detectors.segmentation.cycles import DOMINANT, Waveform, is_part_of_cycle, oscillations
from detectors.segmentation.drift import drifts
from detectors.segmentation.fits import SHORTEST, fitted_line
from detectors.segmentation.search import FEWEST_ROWS, Search
from detectors.segmentation.sequence import Candidate, Sequence

FEW = 2  # A wander may well give this many steps: one bump.
NEAR_ROWS = 7
LONGEST_HOLD = 7  # A value that lasts longer is a level of its own.

Explained = tuple[Candidate, tuple[FieldChange, ...]]


@dataclass(frozen=True)
class Boundary:
    """`change_index` is the first row after a change, and `change_interval` includes both its ends.

    `pvalue` allows for the whole search. `statistic` is −log p, and `threshold` is −log α.
    """

    change_index: int
    change_interval: tuple[int, int]
    pvalue: float
    statistic: float
    threshold: float
    fields: tuple[FieldChange, ...]
    change_time: datetime | None = None

    def __repr__(self) -> str:
        when = f" ({self.change_time})" if self.change_time else ""
        return f"<Boundary at row {self.change_index}{when}, p = {self.pvalue:.2g}: {phrases(self.fields)}>"


def segment(z: Data, *, alpha: float = 0.05, min_effect: float = 0.0) -> list[Boundary]:
    """Find every change of level, spread, shape, correlation, trend or rhythm in the rows of `z`.

    Stretches of every length are tested by the max-partition statistic

        max_i Σ_features (mean before i − mean after i)² · i(n−i) / (n·τ·σ²),

    where τ is a feature's integrated autocorrelation; for jumps and turns in each field's path; and, in a
    field that oscillates, by the same scan on its delay vectors. Time is O(n log n), and nothing is random.

    Parameters
    ----------
    z
        An array with an observation in each row, or a frame or a series. Rows may be in any units, depend
        on their neighbours and have missing values.
    alpha
        The chance that a sequence without a change gets one.
    min_effect
        Leaves out changes that move no field by this many of its standard deviations.

    References
    ----------
    Zhu, Chen, Chen and Yang, "Exponentially Consistent Kernel Two-Sample Tests", section 5.
    Baranowski, Chen and Fryzlewicz, "Narrowest-Over-Threshold Detection of Multiple Change Points and
    Change-Point-Like Features", JRSS B 81, 2019.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(600, 2))
    >>> z[200:, 0] += 4
    >>> z[400:, 1] *= 20
    >>> [(b.change_index, b.fields[0].column, b.fields[0].aspect) for b in segment(z)]
    [(200, 0, 'level'), (400, 1, 'spread')]
    """
    check_alpha(alpha)
    check_effect(min_effect)
    reader = Reader()
    [frame] = reader.read_all(z)
    if frame.rising_share() < IN_ORDER:
        raise ValueError("z is not in the order of its times: sort it by them, or leave them out")
    rows = as_rows(frame.rows, "z", at_least=FEWEST_ROWS, gaps=True)
    kept = np.flatnonzero(~np.isnan(rows).all(axis=1))
    if len(kept) < len(rows):
        rows = as_rows(rows[kept], "z, without its empty rows,", at_least=FEWEST_ROWS, gaps=True)
    if FEWEST_ROWS <= len(fresh := _readings(rows)) < len(rows):
        rows, kept = rows[fresh], kept[fresh]
    threshold = -log(alpha)
    changes = _changes(rows, threshold)
    return [
        Boundary(
            change_index=int(kept[finding.index]),
            # A change may have come anywhere in a gap.
            change_interval=(int(kept[finding.interval[0] - 1]) + 1, int(kept[finding.interval[1]])),
            pvalue=capped(-finding.evidence),
            statistic=finding.evidence,
            threshold=threshold,
            fields=reader.named(fields),
            change_time=None if frame.times is None else reader.moment(frame.times[kept[finding.index]]),
        )
        for start, (finding, fields) in zip(_edges([f for f, _ in changes], len(rows)), changes, strict=False)
        if not min_effect or effect_size(fields, rows[start : finding.index]) >= min_effect
    ]


def _readings(rows: Floats) -> Array:
    """The rows that are new readings. A gauge that is read faster than it changes repeats each one."""
    starts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    lengths = np.diff(starts, append=len(rows))
    hold = int(np.median(lengths))
    # A coarse field repeats too, but it also comes back to its values.
    if not 1 < hold <= LONGEST_HOLD or len(np.unique(rows[starts], axis=0)) < len(starts) / 2:
        return np.arange(len(rows))
    return np.flatnonzero((np.arange(len(rows)) - np.repeat(starts, lengths)) % hold == 0)


def _changes(rows: Floats, threshold: float) -> list[Explained]:
    sequence = Sequence(rows)
    findings = _steps(sequence, threshold)
    series = gapless(rows)[0][: rows.shape[1]]
    cycles = oscillations(series, _edges(findings, len(rows)))
    periods = {column: cycle.period for column, cycle in cycles.items() if cycle.slow_share < DOMINANT}

    def is_news(fields: tuple[FieldChange, ...], *span: int) -> bool:
        return not fields or any(
            field.column not in periods
            or field.aspect in ("missing", "relation")
            or not is_part_of_cycle(series[field.column], periods[field.column], *span)
            for field in fields
        )

    while True:  # Those that remain then have other neighbours.
        spans = list(_spans(_edges(findings, len(rows))))
        changes = [
            (f, _fields(rows, sequence, f, span[0], span[2])) for f, span in zip(findings, spans, strict=True)
        ]
        findings = [f for (f, fields), span in zip(changes, spans, strict=True) if is_news(fields, *span)]
        if len(findings) == len(changes):
            break
    for column, (period, slow_share) in cycles.items():
        found = Search(Waveform(series[column], period), threshold + log(len(cycles))).run()
        for finding, (start, split, stop) in zip(found, _spans(_edges(found, len(rows))), strict=True):
            field = rhythm.describe(column, series[column, start:split], series[column, split:stop], period)
            if rhythm.is_telling(field, slow_share):
                finding = replace(finding, evidence=finding.evidence - log(len(cycles)))
                _merge(changes, finding, field, rhythm.WIDTHS[-1] * rhythm.stride_of(period))
    return sorted(changes, key=lambda change: change[0].index)


def _steps(sequence: Sequence, threshold: float) -> list[Candidate]:
    """The changes of distribution and path. The search is made stricter where its findings are in doubt."""
    findings = _search(sequence, threshold)
    # A few steps may be a wander's. If most of several beat it, the sequence is one of steps.
    sequence.may_wander = True
    spans = _spans(_edges(findings, sequence.length))
    proven = sum(sequence.examine(start, stop, split).evidence >= threshold for start, split, stop in spans)
    if not findings or proven > max(len(findings) / 2, FEW):
        return findings
    return _search(sequence, threshold)


def _search(sequence: Sequence, threshold: float) -> list[Candidate]:
    """Search once, and again if some series turn out to drift."""
    if not (findings := Search(sequence, threshold).run()):
        return []
    edges = _edges(findings, sequence.length)
    drifting = np.array(
        [drifts(*views, edges) for views in zip(sequence.scores, sequence.paths, strict=True)]
    )
    if not (drifting & ~sequence.drifting).any():
        return findings
    sequence.set_drifting(drifting | sequence.drifting)
    return Search(sequence, threshold).run()


def _merge(changes: list[Explained], new: Candidate, field: FieldChange, reach: int) -> None:
    """Add a change of rhythm, which is one with a known change if their intervals come within `reach`."""
    near = [
        (abs(known.index - new.index), at)
        for at, (known, _) in enumerate(changes)
        if known.interval[0] - reach <= new.interval[1] and new.interval[0] <= known.interval[1] + reach
    ]
    if not near:
        changes.append((new, (field,)))
        return
    known, fields = changes[at := min(near)[1]]
    if field.measure == "period" or field.column not in [other.column for other in fields]:
        others = [other for other in fields if other.column != field.column or other.aspect == "level"]
        fields = (field, *others) if field.measure == "period" else (*others, field)
        fields = tuple(replace(each, share=1 / len(fields)) for each in fields)
    sharper = min(known, new, key=lambda finding: finding.interval[1] - finding.interval[0])
    changes[at] = replace(sharper, evidence=max(known.evidence, new.evidence)), fields


def _edges(findings: list[Candidate], length: int) -> Array:
    return np.array([0, *(finding.index for finding in findings), length])


def _spans(edges: Array) -> Iterator[tuple[int, int, int]]:
    """Each change with its neighbours."""
    return zip(edges.tolist(), edges[1:].tolist(), edges[2:].tolist(), strict=False)


def _fields(
    rows: Floats, sequence: Sequence, finding: Candidate, start: int, stop: int
) -> tuple[FieldChange, ...]:
    """The columns that stand out from chance, or else the one that comes closest."""
    assert finding.ratios is not None and finding.turns is not None
    columns, split = rows.shape[1], finding.index
    evidence = field_evidence(sequence.scores[:, start:stop], split - start, sequence.gappy)
    broken = finding.ratios[:columns] > evidence.max(axis=1)
    evidence[broken, ASPECTS.index("level")] = finding.ratios[:columns][broken]
    best = evidence.max(axis=1, keepdims=True)
    by_chance = 2 * log(evidence.size / 0.01)
    fields = explain(rows[start:split], rows[split:stop], evidence * (best >= min(by_chance, best.max())))
    return tuple(
        _along_lines(field, rows[start:split], rows[split:stop])
        if broken[field.column] and finding.turns[field.column] and field.aspect == "level"
        else field
        for field in fields
    )


def _along_lines(field: FieldChange, before: Floats, after: Floats) -> FieldChange:
    """On a slope, a segment's median says little. Give the jump at the boundary, or else the slopes."""
    old, new = present(before[:, field.column]), present(after[:, field.column])
    if min(len(old), len(new)) < SHORTEST:
        return field
    (_, old_slope), (_, new_slope) = (fitted_line(side, 0, len(side), True) for side in (old, new))
    near = min(len(old), len(new), NEAR_ROWS)
    last, first = float(np.median(old[-near:])), float(np.median(new[:near]))
    # Over a side of length L, a turn moves the path by about a quarter of L times the change of slope.
    if abs(first - last) > abs(new_slope - old_slope) * min(len(old), len(new)) / 4:
        return replace(field, measure="median", before=last, after=first)
    return replace(field, aspect="trend", measure="slope", before=old_slope, after=new_slope)
