"""The first rows are tested once they are over, when there is a past to hold them against."""

import numpy as np

from detectors.compiled import Floats
from detectors.online.diagnosis import NEAR, Diagnosis, named, sharpened
from detectors.online.location import Place
from detectors.online.reference import autocorrelation_time
from detectors.online.scores import LEVEL, UNIT, by_field, count_scores, score_rows
from detectors.online.settings import Settings
from detectors.online.steps import FALLS
from detectors.online.stream import Stream
from detectors.online.tuning import Tuning
from detectors.ranks import medians, quantile_knots


def find_step(stream: Stream, limit: float, settings: Settings) -> tuple[Diagnosis, float] | None:
    """A lasting step among the rows so far, with its evidence."""
    rows, tuning = stream.rows(stream.clock.scanned)[0], settings.tuning
    n, centres = len(rows), np.zeros(count_scores(stream.width), np.float32)
    ranks = by_field(score_rows(rows, rows, quantile_knots(rows.T), centres))[:, LEVEL] / UNIT
    ranks -= ranks.mean(axis=1, keepdims=True)
    ages = np.arange(NEAR, n - NEAR + 1)
    squares = np.cumsum(ranks[:, ::-1], axis=1)[:, ages - 1] ** 2 * n / (ages * (n - ages))
    evidence, splits = np.zeros(stream.width), ages[squares.argmax(axis=1)]
    for f in np.flatnonzero(squares.max(axis=1) > limit * ranks.var(axis=1)):
        if size := _sudden_move(rows[:, [f]], splits[f]):
            usual = stream.stages.steps.usual[FALLS * (size < 0), f]
            by_size = tuning.step_evidence * (abs(size) / usual) ** 3
            evidence[f] = max(by_size, _by_ranks(ranks[f], splits[f], tuning) - np.log(stream.width))
    if evidence.max() <= limit:
        return None
    age = int(splits[evidence.argmax()])
    strengths = named(evidence / limit * (np.abs(splits - age) <= NEAR), tuning)
    place = Place(age, (age - NEAR // 2, age + NEAR // 2))
    found = Diagnosis(place, strengths, ["level"] * stream.width, np.flatnonzero(strengths))
    return sharpened(found, rows, tuning), float(evidence.max())


def _sudden_move(values: Floats, age: int) -> float:
    """The move right at the split, or 0 if it is unlike that between the two sides, as in a drift."""
    before, after = values[:-age], values[-age:]
    [whole], [sudden] = medians(after) - medians(before), medians(after[:NEAR]) - medians(before[-NEAR:])
    return float(sudden) if 0.5 < sudden / whole < 2 else 0.0


def _by_ranks(ranks: Floats, age: int, tuning: Tuning) -> float:
    """The evidence of a t-test for a step beside a trend. No row gives more than 1."""
    index = np.arange(n := len(ranks))
    design = np.column_stack([np.ones(n), index / n, index >= n - age])
    inverse = np.linalg.inv(design.T @ design)
    fit = inverse @ design.T @ ranks
    rest = ranks - design @ fit
    variance = (rest.var() + 1 / n) * autocorrelation_time(rest, tuning.wander) * inverse[2, 2]
    return float(min(fit[2] ** 2 / variance / 2, age, n - age))
