"""The inner loop: it takes rows, step by step and block by block, until something needs a decision."""

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.baseline import Baseline, compare
from detectors.online.extremes import Extremes, exceed
from detectors.online.history import BLOCK, STEP, History, store
from detectors.online.prediction import FORECAST, forecast_errors
from detectors.online.ranks import as_points
from detectors.online.regime import Regime
from detectors.online.restlessness import Restlessness, learn, scale_of
from detectors.online.scan import scan_rows
from detectors.online.scores import Layout, score_rows
from detectors.online.window import best_split, slide

# Places in a clock: how many observations are stored, scanned, and in closed blocks.
STORED, SCANNED, CLOSED = range(3)
# Places in the readings: each test's latest evidence, then what goes with it.
SCORES, KERNEL, EXCEEDANCE, TWO_SAMPLE, SPHERE, DISTANCE, SCORES_AGE, KERNEL_AGE = range(8)
READINGS = 8
# Why the loop returned.
DONE, SCAN_FIRED, BLOCK_CLOSED = range(3)


@compiled
def run(
    rows: Floats,
    clock: Array,
    readings: Floats,
    limits: Floats,
    refit: int,
    exact: bool,
    history: History,
    regime: Regime,
    past: Restlessness,
    baseline: Baseline,
    extremes: Extremes,
    layout: Layout,
) -> tuple[int, int]:
    """Stops when the rows run out, a reading passes its limit or `refit` is reached. Says the rows taken."""
    taken, block = 0, history.open_block
    while True:
        if clock[STORED] - clock[SCANNED] >= STEP:
            _scan(block, clock, readings, limits[SCORES], regime, past, layout)
            if readings[SCORES] > limits[SCORES]:
                return taken, SCAN_FIRED
        if clock[SCANNED] - clock[CLOSED] == BLOCK:
            clock[CLOSED] += BLOCK
            readings[KERNEL], readings[KERNEL_AGE] = _slide(regime, past.discount, exact)
            readings[DISTANCE], readings[TWO_SAMPLE], readings[SPHERE] = compare(
                baseline, block, layout.penalty
            )
            readings[EXCEEDANCE] = exceed(extremes, block)
            learn(past, clock[CLOSED] // BLOCK)
            for test in range(KERNEL, len(limits)):
                if readings[test] > limits[test] or clock[CLOSED] >= refit:
                    return taken, BLOCK_CLOSED
        if taken == len(rows):
            return taken, DONE
        stored = store(history, clock[STORED], rows[taken:])
        taken += stored
        clock[STORED] += stored


@compiled
def _scan(
    block: Floats,
    clock: Array,
    readings: Floats,
    limit: float,
    regime: Regime,
    past: Restlessness,
    layout: Layout,
) -> None:
    first, model = clock[SCANNED], regime.scorer.model
    at, forecasts = first % BLOCK, model[:, FORECAST].copy()
    rows = block[at : at + (clock[STORED] - first) // STEP * STEP]
    scores = score_rows(regime.scorer, rows, len(layout.penalty))
    taken, readings[SCORES], readings[SCORES_AGE] = scan_rows(
        regime.scan, past, layout, scores, first, first, limit
    )
    clock[SCANNED] += taken
    points = as_points(scores, regime.calm, regime.arrivals.shape[1])
    for i in range(taken):
        for f in range(points.shape[1]):
            regime.arrivals[at + i, f] = points[i, f]
    if taken < len(rows):  # The forecasts have run ahead.
        for f in range(len(model)):
            model[f, FORECAST] = forecasts[f]
        forecast_errors(rows[:taken], model)


@compiled
def _slide(regime: Regime, discounts: Array, exact: bool) -> tuple[float, int]:
    slide(regime.window, regime.arrivals)
    scale, discount = min(scale_of(regime.window.size[0] // 2), len(discounts) - 1), 1.0
    for k in range(len(regime.related)):
        discount = min(discount, np.float64(discounts[scale, k]) if regime.related[k] else 1.0)
    return best_split(regime.window, regime.law, discount, exact)
