"""After an alarm: where the change began. Ages count rows back from the newest, which has age 1."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.history import STEP
from detectors.online.medians import DOWN, EARLIER, LENGTHS, MEDIAN, SCATTER, UP
from detectors.online.scores import LEVEL, POOLED, by_field
from detectors.online.steps import HIGH, LOW, RUN, Steps
from detectors.ranks import medians

# Splits whose log-likelihood is within this of the best make up the interval. It is wider than
# theory's 95% because an alarm picks the moment when the rows look most changed.
INTERVAL_DROP = 6.0
SHORTEST = 3  # One or two odd values are no change.


class Place(NamedTuple):
    age: int
    ages: tuple[int, int]  # The youngest and the oldest that are plausible.
    over: int = 0  # The latest rows, in which a burst has passed already.


def likeliest(likelihood: Floats) -> Place:
    """From the log-likelihood of each age."""
    plausible = np.flatnonzero(likelihood >= likelihood.max() - INTERVAL_DROP) + 1
    return Place(int(np.argmax(likelihood)) + 1, (int(plausible[0]), int(plausible[-1])))


def in_scores(squares: Array, penalty: Array, hint: int) -> Place:
    """From the squared deviates at each age, given that a test saw a change of about age `hint`."""
    odds = squares / 2 - penalty - np.log(len(penalty)) / 2
    # Each field may or may not have changed, so each adds the log of (1 + the odds of its best score).
    best = np.column_stack([odds[:, :POOLED].max(axis=1), by_field(odds.T).max(axis=1).T])
    levels = by_field(squares.T)[:, LEVEL]
    ratio = np.maximum(levels.mean(axis=0), 1)
    sparse, dense = np.logaddexp(0, best).sum(axis=1), len(levels) * (ratio - 1 - np.log(ratio)) / 2
    return likeliest(np.maximum(sparse, dense) - np.abs(np.log(np.arange(1, len(dense) + 1) / hint)))


def in_series(series: Floats, oldest: int) -> tuple[Place, float]:
    """Where the mean of a series changed, within its last `oldest` values, and the evidence that it did."""
    n, centred = len(series), np.nan_to_num(series - np.nanmean(series))
    ages = np.arange(1, max(min(oldest, n - 1), 1) + 1)
    squares = np.cumsum(centred[::-1])[: len(ages)] ** 2 * n / (ages * np.maximum(n - ages, 1))
    likelihood = squares / (2 * max(centred @ centred - squares.max(), 1e-3 * squares.max(), 1e-12) / n)
    return likeliest(likelihood), float(likelihood.max())


def in_flags(flags: Array) -> Place:
    """Where the rate of a flag changed, by the binomial likelihood, which one rare value cannot sway."""
    ages, recent = np.arange(1, len(flags)), np.cumsum(flags[:0:-1])
    sides = (recent, ages), (flags.sum() - recent, len(flags) - ages)
    terms = [k * np.log(np.maximum(k, 1) / n) for ones, n in sides for k in (ones, n - ones)]
    return likeliest(np.sum(terms, axis=0))


def of_step(values: Floats, old: float, new: float) -> Place:
    """The stretch of values that lie nearest to `new`, rather than to `old`."""
    way = np.nan_to_num(np.clip((values[::-1] - old) / (new - old), 0, 1) - 0.5)
    sums, least = np.r_[0, np.cumsum(way)], min(SHORTEST, len(way))
    gains = sums[least:] - np.minimum.accumulate(sums[: len(sums) - least])
    age, plausible = int(np.argmax(gains)) + least, np.flatnonzero(gains >= gains.max() - 0.45) + least
    return Place(age, (int(plausible[0]), int(plausible[-1])), int(np.argmin(sums[: age - least + 1])))


def of_noise(steps: Steps, column: int, values: Floats) -> Place | None:
    """Where noise set in, if the latest values have swung far both ways. It moves the median too."""
    size, old = abs(steps.medians.contrasts[0, column]), steps.medians.look_levels[4, column]
    swings = values[-3 * STEP :] - old
    far = max(size / 3, 3 * steps.medians.look_scatters[4:, column].mean())
    if min(np.sum(swings > far), np.sum(swings < -far)) < 2:
        return None
    return of_step(np.abs(values[-5 * STEP :] - old), 0, size / 2)._replace(over=0)


def of_step_statistic(steps: Steps, column: int, values: Floats) -> Place:
    """Where the change began that the step test has seen in this column."""
    statistic = int(np.argmax(steps.evidence[:, column]))
    if statistic == RUN:
        age = min(int(steps.medians.run[column]) + 1, len(values) - 1)
        return Place(age, (age, age))
    if statistic in (HIGH, LOW):
        held = steps.medians.held[UP, column] if statistic == HIGH else -steps.medians.held[DOWN, column]
        return of_step(values[-5 * STEP :], steps.medians.look_levels[EARLIER, column], held)
    if statistic == SCATTER:
        old, rise = steps.medians.look_scatters[-1, column], steps.medians.contrasts[SCATTER, column]
        place = of_step(np.abs(np.diff(values[-8 * STEP :])), old, old + rise)
        return place._replace(
            age=max(place.age, STEP), ages=(place.ages[0], max(place.ages[1], STEP)), over=0
        )
    reach = LENGTHS[statistic] + 2 * STEP + MEDIAN
    before = values[-reach - max(LENGTHS[statistic], 2 * STEP) : max(len(values) - reach + STEP, 1)]
    [old] = medians(before[:, None])
    return of_step(values[-reach - STEP :], old, old + steps.medians.contrasts[statistic, column])
