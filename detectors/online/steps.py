"""The step test: each field's running median, in the field's own units, against what it has done before.

It sees the size of a change, which ranks cannot, and it works on fields that are far from independent.
"""

from typing import NamedTuple

import numpy as np

from detectors.calibration import Peaks, learn_peaks
from detectors.compiled import Array, Floats, compiled, inlined
from detectors.descriptive import GROUP
from detectors.online.history import BLOCK, NEVER, STEP
from detectors.online.medians import (
    CONTRASTS,
    DOWN,
    EARLIER,
    LENGTHS,
    LOOKS,
    MEDIAN,
    SCATTER,
    UP,
    Medians,
    advance,
)
from detectors.online.tuning import Tuning
from detectors.ranks import medians, quantile_knots
from detectors.simd import Vector, greatest, lanes, total, where

WARM_UP = 3 * BLOCK
SETTLING = 2 * STEP  # Rows after its alarm in which a field only learns.
NOISE_FADING = 0.8  # A look.
MOST_EVIDENCE = 1000.0  # A constant that moves has no scale to be measured by.

# A field's statistics. The first are its contrasts where they rise, and FALLS begins those that fall.
FALLS, RUN, HIGH, LOW, SPIKE, UNTIED, STATISTICS = CONTRASTS, 9, 10, 11, 12, 13, 14
MEAN, GREATEST = 0, 1  # Columns of the contrasts that are pooled over the fields.


class Steps(NamedTuple):
    """Arrays have a column for each field."""

    medians: Medians
    rested: Array  # Rows since the field's last alarm.
    peaks: Peaks  # LOW is negated, so that all are maxima.
    pooled: Peaks
    usual: Floats  # What each statistic is held against.
    span: Floats  # What a level beyond the range is.
    known: Floats  # The largest step in a pinned baseline.
    noise: Floats  # The largest spike of the last few looks.
    weight: Floats  # Of the scatter and the pooled mean. Where no field wanders, ranks see those better.
    evidence: Floats  # Of each statistic in the last look. A contrast's stands first, whichever its sign.

    @classmethod
    def unknown(cls, width: int) -> "Steps":
        return cls(
            Medians.empty(width),
            rested=np.full(width, 2**40),
            peaks=Peaks.none(STATISTICS, width),
            pooled=Peaks.none(CONTRASTS, 2),
            usual=np.full((STATISTICS, width), np.inf),
            span=np.full(width, np.inf),
            known=np.zeros(width),
            noise=np.zeros(width),
            weight=np.ones(1),
            evidence=np.zeros((STATISTICS, width)),
        )

    @property
    def range(self) -> tuple[Floats, Floats]:
        """The lowest and highest level that each field has sustained; NaN while that is not known."""
        low, high = np.where(np.isinf(self.usual[HIGH]), np.nan, self.usual[[LOW, HIGH]])
        return -low, high

    def pin(self, rows: Floats, tuning: Tuning) -> None:
        """Takes the range of a baseline, none of whose own steps is a change."""
        own, largest = Steps.unknown(rows.shape[1]), np.zeros((1, rows.shape[1]), np.float32)
        rows = np.vstack([np.tile(medians(rows[:MEDIAN]), (MEDIAN, 1)), rows])
        rows = rows[len(rows) % STEP :]
        look_at_steps(own, rows, rows[:0], largest, np.zeros(len(rows), np.int64), np.inf, tuning)
        low, high = quantile_knots(rows.T)[:, [0, -1]].T
        self.usual[[HIGH, LOW]] = np.nan_to_num([high, -low], nan=np.inf)
        self.span[:], self.known[:] = high - low, largest[0]

    def replay(self, rows: Floats, end: int, window: int, tuning: Tuning) -> None:
        """Learns from the rows up to `end`, with no alarm."""
        none, bins = np.zeros((0, rows.shape[1])), np.full(BLOCK, -1)
        for part in np.split(rows, range(len(rows) - end % BLOCK, 0, -BLOCK)[::-1]):
            look_at_steps(self, part, none, none.astype(np.float32), bins, np.inf, tuning)
            if len(part) == BLOCK:
                learn_steps(self, window, tuning)

    def restart(self, columns: Array, window: int) -> None:
        """Measures these fields from their present level on. Their alarm counts as one peak."""
        self.medians.restart(columns)
        self.rested[columns] = 0
        # A stuck value that has been told counts no further, so that the next is news too.
        self.medians.run[columns[self.medians.run[columns] > 2 * self.usual[RUN, columns]]] = -np.inf
        for column in columns:
            learn_peaks(self.peaks, column, max(window, 4 * BLOCK) // BLOCK, 0.0, False)

    def forget(self, columns: Array) -> None:
        self.medians.seen[columns], self.medians.grain[columns], self.usual[:, columns] = 0, np.inf, np.inf
        for own, none in zip(self.peaks, Peaks.none(STATISTICS, 1), strict=True):
            own[:, columns] = none


@compiled
def look_at_steps(
    steps: Steps, rows: Floats, scheduled: Floats, largest: Array, bins: Array, limit: float, tuning: Tuning
) -> tuple[int, float]:
    """Takes whole looks until the evidence passes `limit`. Returns the rows taken and the last evidence.

    `scheduled` and `largest` have a row for each bin of the season, in which `bins` places the rows.
    A step up to the first is expected, and the second records the steps that come.
    """
    width, ratios, peers = rows.shape[1], np.empty((CONTRASTS, 2)), np.empty(CONTRASTS)
    weight, rest, strongest = tuning.step_evidence / (1 + tuning.width_penalty * np.log(width)), NEVER, 0.0
    for column in range(width):
        rest = min(rest, steps.rested[column])
    for k in range(SCATTER):
        peers[k] = max(tuning.peer_weight * steps.pooled.recurring[k, GREATEST], 1.0)
    peers[SCATTER] = tuning.scatter_share / steps.weight[0]
    for at in range(0, len(rows), STEP):
        strongest, place, rest = 0.0, bins[at + STEP - 1], rest + STEP
        for k in range(CONTRASTS):
            ratios[k, MEAN] = ratios[k, GREATEST] = 0
        for start in range(0, width, GROUP):
            f = lanes(start, width, GROUP)
            steps.rested[f] += STEP
            advance(steps.medians, rows, at, f, steps.span[f])
            expected = max(steps.known[f], scheduled[place, f] if place >= 0 and len(scheduled) else 0.0)
            by_contrasts, widest = _judge_contrasts(steps, f, expected, rest, weight, peers, ratios, tuning)
            by_values = _judge_values(steps, f, expected, weight, tuning)
            strongest = max(strongest, greatest(max(by_contrasts, by_values)))
            for i in range(at, at + STEP if place >= 0 else at):
                if bins[i] >= 0:
                    largest[bins[i], f] = max(largest[bins[i], f], widest)
        # Just after an alarm, what all fields do together is the same incident.
        if width > 1 and rest > 2 * SETTLING:
            strongest = max(
                strongest, _pool(steps.pooled, steps.medians.seen, steps.weight[0], ratios, peers, tuning)
            )
        if strongest > limit:
            return at + STEP, min(strongest, MOST_EVIDENCE)
    return len(rows), min(strongest, MOST_EVIDENCE)


@inlined
def _judge_contrasts(
    steps: Steps, f: Vector, expected: Vector, rest: int, weight: float, peers: Floats, ratios: Floats,
    tuning: Tuning,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Each field's greatest evidence and its widest step. `rest` counts the rows since any field's alarm."""
    peaks, usual, noise = steps.peaks.current, steps.usual, steps.noise[f]
    # After an alarm, the new noise of any field is known only from the latest looks.
    is_new, is_awake = steps.rested[f] <= WARM_UP, steps.rested[f] > SETTLING
    strongest = widest = scatter = 0.0
    for j in range(4, LOOKS):
        scatter += steps.medians.look_scatters[j, f] / (LOOKS - 4)
    for k in range(CONTRASTS):
        contrast, falls = steps.medians.contrasts[k, f], k if k == SCATTER else FALLS + k
        size, rises = abs(contrast), contrast >= 0
        peak, scale = where(rises, peaks[k, f], peaks[falls, f]), where(rises, usual[k, f], usual[falls, f])
        scale = where(is_new, max(max(scale, peak), noise), scale)
        if k == SCATTER:  # A spread that wanders was high already.
            scale = max(scale, tuning.scatter_growth * scatter)
        elif rest <= WARM_UP:
            scale = max(scale, noise)
        # Noise shows in the scatter at half of what it does in steps.
        extent = 2 * size if k == SCATTER else size
        widest, size = max(widest, extent), where(extent <= expected, min(size, scale), size)
        peak, fallen = max(peak, size), peaks[falls, f]
        peaks[k, f] = where(rises, peak, peaks[k, f])
        if k < SCATTER:
            peaks[falls, f] = where(rises, fallen, peak)
        ratio = where((size > 0) & is_awake, size / scale, 0)
        ratios[k, MEAN] += total(min(ratio, tuning.pooled_cap))
        ratios[k, GREATEST] = max(ratios[k, GREATEST], greatest(ratio))
        steps.evidence[k, f] = evidence = weight * _cube(ratio * (1 / peers[k]))
        strongest = max(strongest, evidence)
    return strongest, widest


@inlined
def _judge_values(steps: Steps, f: Vector, expected: Vector, weight: float, tuning: Tuning) -> Vector:
    """Of five values in a row beyond both the range and the level just before, and of a stuck value."""
    running, peaks, usual, noise = steps.medians, steps.peaks.current, steps.usual, steps.noise[f]
    is_new, is_awake = steps.rested[f] <= WARM_UP, steps.rested[f] > SETTLING
    scale, strongest = max(steps.span[f], where(is_new, 1.5 * noise, 0)), 0.0
    for side in UP, DOWN:
        k, held, earlier = (
            HIGH + side,
            running.held[side, f],
            (1 - 2 * side) * running.look_levels[EARLIER, f],
        )
        beyond = held - max(where(is_new, max(usual[k, f], peaks[k, f]), usual[k, f]), earlier)
        is_news = (beyond > 0) & is_awake & (held - earlier > expected)
        steps.evidence[k, f] = evidence = where(is_news, tuning.range_evidence * _cube(beyond / scale), 0)
        peaks[k, f], strongest = max(peaks[k, f], running.furthest[side, f]), max(strongest, evidence)
    steps.evidence[RUN, f] = evidence = weight * _cube(max(running.run[f], 0) / usual[RUN, f])
    peaks[RUN, f], peaks[SPIKE, f] = (
        max(peaks[RUN, f], running.run[f]),
        max(peaks[SPIKE, f], running.spike[f]),
    )
    untied: Vector = min(running.untied[f], BLOCK)
    peaks[UNTIED, f] = max(peaks[UNTIED, f], untied)
    steps.noise[f] = max(running.spike[f], NOISE_FADING * noise)
    return max(strongest, evidence)


@inlined
def _cube(values: Vector) -> Vector:
    return values * values * values


@inlined
def _pool(
    pooled: Peaks, counts: Floats, weight: float, ratios: Floats, peers: Floats, tuning: Tuning
) -> float:
    """Records the mean and the greatest ratio over the fields, and returns the evidence of the mean."""
    peaks, recurring, width = pooled.current, pooled.recurring, len(counts)
    seen = strongest = 0.0
    for start in range(0, width, GROUP):
        seen = max(seen, counts[lanes(start, width, GROUP)])
    least = tuning.pooled_floor * (1 + 6.5 / np.sqrt(width)) * (1 + 4 * tuning.prior_rows / greatest(seen))
    for k in range(CONTRASTS):
        mean, usual = ratios[k, MEAN] / width, max(tuning.pooled_weight * recurring[k, MEAN], least)
        # One or two odd rows add to the scatter of all fields at once.
        if recurring[k, MEAN] > 0 and k != SCATTER:
            strongest = max(strongest, mean / usual)
        # An incident is not learnt in full, or those of one field would hide another's.
        peaks[k, MEAN] = max(peaks[k, MEAN], min(mean, tuning.most_learnt * usual))
        peaks[k, GREATEST] = max(peaks[k, GREATEST], min(ratios[k, GREATEST], tuning.most_learnt * peers[k]))
    # A mean has a lighter tail. This meets a field's evidence at a ratio of 2.5.
    return float((strongest * weight) ** 4 / 3)


@compiled
def learn_steps(steps: Steps, window: int, tuning: Tuning) -> None:
    """Closes a block, and sets what each statistic is held against in the next."""
    recurring, previous, seen = steps.peaks.recurring, steps.peaks.previous, steps.medians.seen
    fading, window = np.log(2) / tuning.half_life, max(window, 4 * BLOCK)
    longer = int(tuning.quiet_windows * window)
    for column in range(GREATEST + 1):
        learn_peaks(steps.pooled, column, longer // BLOCK, fading, np.bool_(False))
    for f in range(len(seen)):
        # What raised an alarm becomes usual only if it comes again within a window.
        within = window if steps.rested[f] < longer else longer
        learn_peaks(steps.peaks, f, within // BLOCK, fading, seen[f] <= WARM_UP)
        if seen[f] >= WARM_UP - BLOCK // 2:
            is_new, young = BLOCK <= steps.rested[f] <= WARM_UP, tuning.prior_rows / seen[f]
            own = steps.usual[:, f], recurring[:, f], previous[:, f]
            steps.span[f] = _set_usual(*own, steps.medians.grain[f], young, is_new, tuning)
        elif not steps.known[f]:
            steps.span[f] = max(previous[HIGH, f] + previous[LOW, f], 0.0)
        for k in HIGH, LOW:
            if -np.inf < previous[k, f] < recurring[k, f]:
                recurring[k, f] += tuning.range_fading * (previous[k, f] - recurring[k, f])


@inlined
def _set_usual(
    usual: Floats,
    recurring: Floats,
    previous: Floats,
    resolution: float,
    young: float,
    is_new: bool,
    tuning: Tuning,
) -> float:
    """For one field. Returns its span."""
    spike = recurring[SPIKE]
    # A count or a flag that flickers does so in whole steps, however narrow the range that it keeps to.
    grain = min(resolution, spike)
    span = max(recurring[HIGH] + recurring[LOW], 1.5 * grain)
    is_fine = min(recurring[UNTIED], span / resolution) >= tuning.least_run
    # The peaks of the scatter overstate its tail where a few spikes make them, unless the field is a count.
    share = tuning.scatter_share if spike / 1.5 > span > 6 * resolution else 1.0
    for side in range(RUN):
        k = side % FALLS
        if k == SCATTER:
            size = max(recurring[side] * share, tuning.least_scatter * span)
        else:
            # Independent rows may bring three spikes in five, which move the median for a row or two.
            by_chance = tuning.step_spike * spike * min(2 / LENGTHS[k], 1)
            size = max(max(recurring[side], tuning.least_step * span), by_chance) * (1 + tuning.slowness * k)
        since_alarm = previous[side] if is_new else 0.0
        size = max(size * (1 + young * np.sqrt(LENGTHS[k])), since_alarm)
        usual[side] = max(size, 0.6 * grain) if span > 0 else np.inf
    usual[RUN] = max(recurring[RUN], tuning.least_run) * (1 + young) if is_fine else np.inf
    usual[HIGH], usual[LOW] = recurring[HIGH], recurring[LOW]
    return float(span * (1 + young))
