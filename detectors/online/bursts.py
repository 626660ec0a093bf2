"""Telling a burst from a lasting change, once the rows after an alarm have settled."""

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.diagnosis import Diagnosis, diagnose
from detectors.online.history import BLOCK
from detectors.online.memory import Memory
from detectors.online.prediction import best_filters, long_run_ratio
from detectors.online.scores import Scorer

BURST_EVIDENCE = 12.0  # That a change has passed: five gross rows give as much, a faint lasting change not.
CLEAR_EVIDENCE = 6.0  # Among many scores some stand out by chance, and those would all seem to come back.
SHORTEST_RETURN = 12  # Rows of the old state that show a burst to be over.
NEAR_ENOUGH = 0.25  # Of the way from the old state to the burst's.
LEAST_VARIANCE = 1 / 6  # As elsewhere, no row counts for more than a one-in-twenty event.
GREATEST_RATIO = 8.0  # Over so few rows even a wandering field strays no further.


def burst_end(memory: Memory, window: int) -> tuple[Diagnosis, float] | None:
    """If the last change is over already: the change back, and the evidence for it."""
    count = memory.count
    rows = memory.rows(memory.earlier_start, count)
    first, seen = (index - count + len(rows) for index in (memory.changed, memory.start))
    if first < BLOCK // 2 or count - memory.changed >= window:
        return None
    scores = Scorer.fit(rows[:first]).score(rows)
    ratios = memory.layout.worst(long_run_ratio(best_filters(memory.filter_evidence)))
    length, evidence = _length(scores[:first], scores[first:], seen - first, ratios)
    if evidence <= BURST_EVIDENCE:
        return None
    since, undiscounted = len(rows) - first, np.ones(scores.shape[1], np.float32)
    return diagnose(rows[first:], scores[first:], undiscounted, since - length, since), evidence


def _length(before: Array, after: Array, seen: int, ratios: Floats) -> tuple[int, float]:
    """How long `after` stays like its first `seen` rows, and the evidence that it then went back."""
    centred = (after - before.mean(axis=0)) / np.maximum(before.std(axis=0), 0.1)
    moved = centred[:seen].mean(axis=0)
    clear = np.sqrt(2 * (np.log(len(moved)) + CLEAR_EVIDENCE) / seen)
    moved[np.abs(moved) < max(np.abs(moved).max() / 2, clear)] = 0
    # The way travelled, from 0 in the old state to 1 in the new.
    way = np.clip(centred @ moved / max(moved @ moved, 1e-9), -1, 2)
    length = int(np.argmax(np.cumsum(way - 0.5))) + 1
    rest = way[length:]
    if len(rest) < SHORTEST_RETURN or rest.mean() > NEAR_ENOUGH:
        return len(way), 0.0
    variance = max(rest.var() * np.clip(ratios[np.abs(moved).argmax()], 1, GREATEST_RATIO), LEAST_VARIANCE)
    gap = way[:length].mean() - rest.mean()
    return length, float(gap**2 / (1 / length + 1 / len(rest)) / (2 * variance))
