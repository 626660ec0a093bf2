"""Each field's running median and scatter, and the contrasts of them that the step test judges."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, inlined, is_finite
from detectors.online.history import STEP
from detectors.simd import Vector, inside, where

MEDIAN = 5  # Rows in a running median, which one or two odd values cannot move.
LOOKS = 9  # That the longest contrast spans.
# A step is the mean of the last so many medians, less that of as many a look before them.
# The last length is that of the contrast of the scatter.
LENGTHS = (1, 4, 8, 16, 16)
SCATTER, CONTRASTS = 4, 5
UP, DOWN = 0, 1
EARLIER = 3  # Looks ago. A level that leaves the range is held against the level then, too.


class Medians(NamedTuple):
    """Arrays have a column for each field, and recent values stand newest first."""

    values: Floats  # The last that were present.
    levels: Floats  # The last medians of the values.
    look_levels: Floats  # Their mean in each of the last looks,
    look_scatters: Floats  # and that of the moves from one value to the next.
    grain: Floats  # The smallest move so far.
    run: Floats  # How often the last value has been repeated.
    untied: Floats  # Values since one was the same as either of the two before.
    seen: Floats  # Values so far.
    # What the last look showed.
    contrasts: Floats
    spike: Floats  # The greatest distance of a value from the median round it.
    furthest: Floats  # The furthest median UP and, negated, DOWN.
    held: Floats  # The same of the furthest that five values in a row all reached.

    @classmethod
    def empty(cls, width: int) -> "Medians":
        shapes = (MEDIAN,), (MEDIAN,), (LOOKS,), (LOOKS,), (), (), (), (), (CONTRASTS,), (), (2,), (2,)
        return cls(*(np.zeros((*shape, width)) for shape in shapes))._replace(grain=np.full(width, np.inf))

    def restart(self, columns: Array) -> None:
        """As if these fields had always been as they are now."""
        self.levels[:, columns] = self.look_levels[:, columns] = self.levels[0, columns]
        self.look_scatters[:, columns] = self.look_scatters[:2, columns].max(axis=0)


@inlined
def median_of_five(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector) -> Vector:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@inlined
def advance(medians: Medians, rows: Floats, at: int, f: Vector, span: Vector) -> None:
    """Takes one look of the fields `f`, from row `at`. A missing value leaves the medians as they are.

    A move counts for no more than the field's span, so that one or two odd values add little to the scatter.
    """
    values, levels = medians.values, medians.levels
    grain, run, untied, seen = medians.grain[f], medians.run[f], medians.untied[f], medians.seen[f]
    if any((seen == 0) & inside(f)):
        for past in values, levels, medians.look_levels:
            _begin(past, rows, at, f, seen == 0)
    x0, x1, x2, x3, x4 = values[0, f], values[1, f], values[2, f], values[3, f], values[4, f]
    y0, y1, y2, y3, y4 = levels[0, f], levels[1, f], levels[2, f], levels[3, f], levels[4, f]
    mean = scatter = jump = spike = 0 * seen
    top = bottom = above = below = -np.inf
    for i in range(at, at + STEP):
        has = is_finite(rows[i, f])
        x = where(has, rows[i, f], x0)
        seen, run = where(has, seen + 1, seen), where(has, where(x == x0, run + 1, 0), run)
        untied = where(has, where((x == x0) | (x == x1), 0, untied + 1), untied)
        move = abs(x - x0)
        scatter, grain = scatter + min(move, span) / STEP, where(move > 0, min(grain, move), grain)
        x0, x1, x2, x3, x4 = x, where(has, x0, x1), where(has, x1, x2), where(has, x2, x3), where(has, x3, x4)
        y = where(has, median_of_five(x0, x1, x2, x3, x4), y0)
        spike, jump = where(has, max(spike, abs(x2 - y)), spike), where(abs(y - y4) > abs(jump), y - y4, jump)
        y0, y1, y2, y3, y4, mean = y, y0, y1, y2, y3, mean + y / STEP
        top, above = max(top, y), max(above, min(min(min(x0, x1), min(x2, x3)), x4))
        bottom, below = max(bottom, -y), max(below, -max(max(max(x0, x1), max(x2, x3)), x4))
    values[0, f], values[1, f], values[2, f], values[3, f], values[4, f] = x0, x1, x2, x3, x4
    levels[0, f], levels[1, f], levels[2, f], levels[3, f], levels[4, f] = y0, y1, y2, y3, y4
    medians.grain[f], medians.run[f], medians.untied[f], medians.seen[f] = grain, run, untied, seen
    medians.spike[f], unseen = spike, where(seen > 0, 0.0, np.inf)
    medians.furthest[UP, f], medians.furthest[DOWN, f] = top - unseen, bottom - unseen
    medians.held[UP, f], medians.held[DOWN, f] = above - unseen, below - unseen
    medians.contrasts[0, f] = jump
    _set_contrasts(medians.contrasts, medians.look_levels, medians.look_scatters, f, mean, scatter)


@inlined
def _begin(past: Floats, rows: Floats, at: int, f: Vector, is_unseen: Vector) -> None:
    """A field's first value stands for all its past."""
    for i in range(at + STEP - 1, at - 1, -1):
        for j in range(len(past)):
            past[j, f] = where(is_unseen & is_finite(rows[i, f]), rows[i, f], past[j, f])


@inlined
def _set_contrasts(
    contrasts: Floats, means: Floats, scatters: Floats, f: Vector, mean: Vector, scatter: Vector
) -> None:
    """Takes one more look's mean and scatter."""
    newer, older = mean + means[0, f], means[4, f] + means[5, f] + means[6, f] + means[7, f]
    lately = (scatter + scatters[0, f] + scatters[1, f] + scatters[2, f]) / 4
    before = (scatters[3, f] + scatters[4, f] + scatters[5, f] + scatters[6, f] + scatters[7, f]) / 5
    contrasts[1, f] = mean - means[1, f]
    contrasts[2, f] = (newer - means[2, f] - means[3, f]) / 2
    contrasts[3, f] = (newer + means[1, f] + means[2, f] - older) / 4
    contrasts[SCATTER, f] = max(lately - before, 0)
    for j in range(LOOKS - 1, 0, -1):
        means[j, f], scatters[j, f] = means[j - 1, f], scatters[j - 1, f]
    means[0, f], scatters[0, f] = mean, scatter
