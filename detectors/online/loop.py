"""The compiled inner loop. It runs all tests, and returns only when something needs a decision."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from detectors.arena import unpacker
from detectors.compiled import Array, Floats, compiled, expanded, of_fixed_types
from detectors.online.baseline import Baseline, compare_points
from detectors.online.history import BLOCK, STEP, History, store
from detectors.online.mahalanobis import Mahalanobis, look_at_distances
from detectors.online.pairs import Pairs, compare_pairs
from detectors.online.reference import Reference, compare_scores
from detectors.online.scan import ALONE, TOGETHER, Scan, close_scan, look_at_scores
from detectors.online.scores import KINDS, POOLED, as_points, count_scores, write_scores
from detectors.online.steps import Steps, learn_steps, look_at_steps
from detectors.online.tuning import Tuning
from detectors.online.window import GramWindow, Kernel, best_split, blocks_in_view, slide
from detectors.season import Cycle, Profile, find_masked, observe


class Test(IntEnum):
    STEPS = 0
    SCORES = 1
    LEVELS = 2  # The sum of all levels' squared deviates.
    MAHALANOBIS = 3
    # These look once a block.
    PAIRS = 4
    GRAM = 5
    BASELINE_SCORES = 6
    BASELINE_KERNEL = 7
    SPHERES = 8


class Stop(IntEnum):
    DONE = 0
    LOOK = 1  # A test has passed its limit within a block.
    BLOCK = 2  # One has at the end of a block, or other work is due there.
    CYCLE = 3  # The next row belongs to another cycle of the season.


class Clock(NamedTuple):
    """How many rows have passed each stage."""

    stored: int
    seasoned: int
    scanned: int
    closed: int


class Readings(NamedTuple):
    evidence: Floats  # Per test,
    ages: Array  # with the rows since its best split.
    window_mmd: Floats  # The greatest d_k between the window's blocks.
    baseline_mmd: Floats  # d_k between the baseline and the latest rows.
    against_baseline: Floats  # Each score's evidence.
    discount: Floats  # What dependence leaves of the tests on whole rows.


class Arrivals(NamedTuple):
    """The open block, beside its observed rows."""

    times: Floats
    bins: Array


class Stages(NamedTuple):
    history: History
    arrivals: Arrivals
    residuals: History  # It has no room until some field has a season.
    steps: Steps
    reference: Reference
    scan: Scan
    pairs: Pairs
    window: GramWindow
    baseline: Baseline
    mahalanobis: Mahalanobis
    readings: Readings

    @classmethod
    def empty(cls, width: int, window: int, kept_rows: int) -> "Stages":
        count, tests = count_scores(width), len(Test)
        return cls(
            History.empty(kept_rows, width),
            Arrivals(np.full(BLOCK, np.nan), np.full(BLOCK, -1)),
            History.empty(0, width),
            Steps.unknown(width),
            Reference.unknown(width),
            Scan.idle(count, window),
            Pairs.unknown(width),
            GramWindow.of(np.zeros((0, 0), np.int8), 0, Kernel.none()),
            Baseline.none(),
            Mahalanobis.none(),
            Readings(
                np.zeros(tests),
                np.zeros(tests, np.int64),
                np.zeros(1),
                np.zeros(1),
                np.zeros(count),
                np.ones(1),
            ),
        )


NO_STAGES = Stages.empty(0, 0, 0)
_unpack = unpacker(NO_STAGES)


@of_fixed_types
@compiled
def run(
    buffer: Array, layout: Array, clock: Clock, rows: Floats, times: Floats, cycle: Cycle, profile: Profile,
    cycle_number: float, joint_since: int, due: int, limits: Floats, window: int, tuning: Tuning,
) -> tuple[int, int, tuple[int, int, int, int]]:  # fmt: skip
    """Takes rows, and returns why it stopped, how many it took, and the clock. `times` may be empty."""
    stages, (stored, seasoned, scanned, closed) = _unpack(buffer, layout), clock
    arrivals, evidence, observed = stages.arrivals, stages.readings.evidence, stages.history.open_block
    taken, stop = 0, Stop.DONE
    while stop == Stop.DONE:
        if scanned == closed + BLOCK:
            closed = scanned
            _close_block(stages, profile, closed, joint_since, window, tuning)
            if closed >= due or _passes(evidence, limits, Test.PAIRS.value, len(limits)):
                stop = Stop.BLOCK
        elif seasoned - scanned >= STEP:
            count = (seasoned - scanned) // STEP * STEP
            scanned += _look(stages, cycle, profile, scanned, count, limits, tuning)
            if _passes(evidence, limits, Test.STEPS.value, Test.PAIRS.value):
                stop = Stop.LOOK
        elif seasoned < stored:
            new = slice(seasoned - closed, stored - closed)
            residuals = np.empty((stored - seasoned, observed.shape[1]))
            block = observed[new], arrivals.times[new], residuals, arrivals.bins[new]
            count = observe(cycle, profile, cycle_number, *block)
            if len(stages.residuals.packed):
                store(stages.residuals, seasoned, residuals[:count])
            seasoned, stop = seasoned + count, Stop.DONE if count else Stop.CYCLE
        elif taken < len(rows):
            count = store(stages.history, stored, rows[taken:])
            for i in range(count):
                arrivals.times[stored - closed + i] = times[taken + i] if len(times) else np.nan
            stored, taken = stored + count, taken + count
        else:
            break
    return stop.value, taken, (stored, seasoned, scanned, closed)


@expanded
def _passes(evidence: Floats, limits: Floats, first: int, end: int) -> bool:
    passes = False
    for test in range(first, end):
        passes |= evidence[test] > limits[test]
    return passes


@expanded
def _look(
    stages: Stages, cycle: Cycle, profile: Profile, first: int, count: int, limits: Floats, tuning: Tuning
) -> int:
    """Looks at `count` rows, up to the first alarm. The steps go last, as only they cannot be taken back."""
    at, reference, evidence = first % BLOCK, stages.reference, stages.readings.evidence
    rows = stages.history.open_block[at : at + count]
    residuals = stages.residuals.open_block[at : at + count] if len(stages.residuals.packed) else rows
    scanned, ages, far = (
        np.empty((count // STEP, 2)),
        np.empty((count // STEP, 2), np.int64),
        np.zeros(count // STEP),
    )
    write_scores(residuals, rows, reference.knots, reference.centres, stages.scan.block, at)
    count = look_at_scores(
        stages.scan, reference.inflation, first, count, limits[Test.SCORES.value], scanned, ages
    )
    if len(stages.mahalanobis.centre):
        count = look_at_distances(
            stages.mahalanobis, rows[:count], first, limits[Test.MAHALANOBIS.value], far
        )
    count, evidence[Test.STEPS.value] = look_at_steps(
        stages.steps, rows[:count], profile.steps, cycle.steps,
        stages.arrivals.bins[at:], limits[Test.STEPS.value], tuning,
    )  # fmt: skip
    last = count // STEP - 1
    for test, column in (Test.SCORES.value, ALONE), (Test.LEVELS.value, TOGETHER):
        evidence[test], stages.readings.ages[test] = scanned[last, column], ages[last, column]
    evidence[Test.MAHALANOBIS.value] = far[last]
    return count


@expanded
def _close_block(
    stages: Stages, profile: Profile, end: int, joint_since: int, window: int, tuning: Tuning
) -> None:
    scan, reference, readings, evidence = (
        stages.scan,
        stages.reference,
        stages.readings,
        stages.readings.evidence,
    )
    learn_steps(stages.steps, window, tuning)
    close_scan(scan, end, reference.variances)
    masked = np.zeros(len(profile.centre), np.bool_)
    discount = 0.0 if find_masked(profile, stages.arrivals.bins, masked) else 1.0
    evidence[Test.PAIRS.value] = compare_pairs(stages.pairs, scan, reference.inflation, masked, end)
    grows, test = not len(stages.mahalanobis.centre), Test.BASELINE_SCORES.value
    evidence[test], readings.ages[test] = compare_scores(
        reference, scan, end, grows, readings.against_baseline
    )
    if not len(stages.window.sums):
        return
    points = as_points(scan.block, len(stages.window.points))
    for k in range(POOLED, len(scan.start), KINDS):
        discount = min(discount, 1 / reference.inflation[k])
    readings.discount[0] = discount
    slide(stages.window, points)
    blocks = blocks_in_view(stages.window, window)
    readings.window_mmd[0], by_gram = best_split(stages.window, blocks, discount)
    # The tests on whole rows wait until the last change has left their view.
    evidence[Test.GRAM.value] = by_gram if end - blocks * BLOCK >= joint_since else 0.0
    if len(stages.baseline.centres):
        readings.baseline_mmd[0], by_kernel, by_spheres = compare_points(
            stages.baseline, stages.window, points, discount
        )
        evidence[Test.BASELINE_KERNEL.value], evidence[Test.SPHERES.value] = by_kernel, by_spheres
