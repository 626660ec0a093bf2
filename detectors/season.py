"""The season: what each field does at each time of a cycle, learnt from the last two weeks of cycles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats, compiled, inlined, is_finite, subroutine
from detectors.descriptive import GROUP, short_medians
from detectors.simd import lanes, where

DAY = 86_400.0
WEEK = 7  # Cycles.
KEPT = 2 * WEEK + 1  # One to spare, for a wild timestamp.
FEWEST_ROWS = 4  # In a bin, for it to have a spread and a slope.
FEWEST_BINS = 12  # To correlate two cycles by.
# The season is too sharp to be taken out where its level bends by this many deviations within a bin,
# or its spread is this many times a neighbour's.
LEVEL_BEND, SPREAD_BEND = 1.5, 2.0


def count_bins(period: float) -> int:
    """For times in seconds: a day's half-hours, or a week's hours."""
    return int(min(max(period // 3600, 48), 168))


class Cycle(NamedTuple):
    """The open cycle, as (bin, field). All but the means are in single precision, as past cycles are."""

    counts: Array
    means: Floats
    squares: Array  # Of the distances from the mean.
    steps: Array  # The largest that each field took.


class Profile(NamedTuple):
    """What is expected of the open cycle, as (bin, field). It has no bins until there is a season."""

    level: Floats
    slope: Floats  # Per bin.
    scale: Floats  # NaN where the season is too sharp to be taken out.
    centre: Floats  # Per field, the level of a usual cycle as a whole, which the residuals keep.
    steps: Floats  # The largest that keep a schedule.


@dataclass(slots=True)
class Season:
    number: float  # Of the open cycle. It is NaN before the first, and infinite while times are ignored.
    cycle: Cycle
    profile: Profile
    numbers: Floats  # Of the past cycles, in order.
    origins: Floats  # (cycle, field): what the levels are measured from, so that an offset costs no detail.
    levels: Array  # (cycle, bin, field), in single precision like the next two.
    deviations: Array
    steps: Array
    has_level: Array  # Per field, whether its level follows the season,
    has_spread: Array  # and whether its spread does.

    @classmethod
    def unknown(cls, bins: int, width: int) -> "Season":
        return cls(
            np.nan,
            Cycle(
                *(np.zeros((bins, width), float if name == "means" else np.float32) for name in Cycle._fields)
            ),
            Profile(*(np.zeros(width if name == "centre" else (0, width)) for name in Profile._fields)),
            np.zeros(0),
            np.zeros((0, width)),
            *(np.zeros((0, bins, width), np.float32) for _ in range(3)),
            *(np.zeros(width, bool) for _ in range(2)),
        )

    @property
    def applies(self) -> Array:
        return np.asarray(self.has_level | self.has_spread)

    def expected(self, time: float) -> Floats:
        """Each field's level at a `time` of the open cycle, in cycles; NaN for one with no season."""
        if not (len(self.profile.level) and np.isfinite(time)):
            return np.full(len(self.has_level), np.nan)
        place, part = divmod(time % 1 * len(self.profile.level), 1)
        level = self.profile.level[int(place)] + (part - 0.5) * self.profile.slope[int(place)]
        return np.where(self.has_level, level, np.nan)

    def turn(self, number: float) -> None:
        """Puts the open cycle away, and opens another. If time has gone back, that may be one it has."""
        if np.isfinite(self.number):
            self._put_away()
        for array in self.cycle:
            array[:] = 0
        self.number = number

    def predict(self, correlation: float, margin: float) -> None:
        """Sets the profile from the cycles before the open one, once there are two."""
        earlier = self.numbers < self.number
        if np.count_nonzero(earlier) < 2:
            return
        ago, levels = self.number - self.numbers[earlier], self.origins[earlier, None] + self.levels[earlier]
        spreads = np.log(np.where(self.deviations[earlier] > 0, self.deviations[earlier], np.nan))
        for has, cycles in (self.has_level, levels), (self.has_spread, spreads):
            if (unknown := ~has & np.isfinite(cycles[-1]).any(axis=0)).any():
                has[unknown] = _repeats(cycles[..., unknown], correlation)
        shape, centre, used = levels.shape[1:], np.zeros(len(self.has_level)), self.applies
        level, slope, scale = np.zeros(shape), np.zeros(shape), np.ones(shape)
        if used.any():
            parts = _shape(
                levels[..., used], spreads[..., used], ago, self.has_level[used], self.has_spread[used]
            )
            level[:, used], slope[:, used], scale[:, used], centre[used] = parts
        self.profile = Profile(level, slope, scale, centre, margin * _scheduled(self.steps[earlier], ago))

    def _put_away(self) -> None:
        counts, means, squares, steps = self.cycle
        levels = np.where(counts > 0, means, np.nan)
        origin = np.nan_to_num(short_medians(levels))
        deviations = np.sqrt(np.where(counts >= FEWEST_ROWS, squares / (counts - 1), np.nan))
        parts = [levels - origin, deviations, np.where(counts > 0, steps, np.nan)]
        past = [self.levels, self.deviations, self.steps]
        for at in np.flatnonzero(self.numbers == self.number):
            origin = self.origins[at]
            parts[0] = levels - origin
            parts = [np.where(np.isnan(old[at]), new, old[at]) for old, new in zip(past, parts, strict=True)]
        numbers = np.append(self.numbers, self.number)
        nearest = np.argsort(np.abs(numbers - self.number), kind="stable")
        kept = nearest[numbers[nearest] != self.number][: KEPT - 1]
        kept = np.append(kept, len(numbers) - 1)
        kept = kept[np.argsort(numbers[kept])]
        self.numbers, self.origins = numbers[kept], np.vstack([self.origins, origin])[kept]
        self.levels, self.deviations, self.steps = (
            np.concatenate([old, [new]], dtype=np.float32)[kept] for old, new in zip(past, parts, strict=True)
        )


def _shape(
    levels: Floats, spreads: Floats, ago: Floats, has_level: Array, has_spread: Array
) -> tuple[Floats, Floats, Floats, Floats]:
    """The level, slope, scale and centre of a `Profile`, from past cycles' levels and log deviations."""
    (level, centre), (spread, usual_spread) = _usual(levels, ago), _usual(spreads, ago)
    (earlier, later), noise = _neighbours(level), np.exp(spread)
    # The calmer neighbour gives the noise, since an edge within a bin adds to that bin's own.
    calm = np.fmin(noise, np.fmin(*_neighbours(noise)))
    sharp = (np.abs(earlier + later - 2 * level) > LEVEL_BEND * calm) | (noise > SPREAD_BEND * calm)
    scale = np.where(has_spread & np.isfinite(spread), np.exp(spread - usual_spread), 1)
    slope = np.where(has_level & np.isfinite(later - earlier + spread), (later - earlier) / 2, 0)
    centre = np.nan_to_num(centre)
    return np.where(has_level, level, centre), slope, np.where(sharp, np.nan, scale), centre


def _scheduled(steps: Array, ago: Floats) -> Floats:
    """The step that most days had in each bin, or both earlier days of this weekday."""
    # A job that starts a little early or late keeps its schedule.
    steps = np.fmax(np.fmax(steps, 0), np.fmax(*_neighbours(steps)))
    daily, weekly = np.sort(steps[-WEEK:], axis=0), steps[ago % WEEK == 0]
    usual = np.maximum(daily[(len(daily) - 1) // 2], weekly.min(axis=0) if len(weekly) > 1 else 0)
    return np.ascontiguousarray(usual, np.float64)


def _neighbours(values: Array) -> tuple[Array, Array]:
    """Those of the bin before and of the bin after."""
    ring = np.concatenate([values[..., -1:, :], values, values[..., :1, :]], axis=-2)
    return ring[..., :-2, :], ring[..., 2:, :]


def _usual(cycles: Floats, ago: Floats) -> tuple[Floats, Floats]:
    """What to expect in each bin, and of a usual cycle as a whole.

    It is the median of the last week's cycles, set level with each other so that a lasting change leaves no
    mark in it. Where this weekday stood out from its week both times, it is expected to again.
    """
    week = cycles[-WEEK:]
    offsets = np.nan_to_num(short_medians((week - short_medians(week)).swapaxes(0, 1)))
    daily = short_medians(week - offsets[:, None]) + short_medians(offsets)
    apart = [
        cycles[at] - short_medians(cycles[max(at - WEEK // 2, 0) :][:WEEK])
        for at in np.flatnonzero(ago % WEEK == 0)
    ]
    weekly = short_medians(np.nan_to_num([*apart[-2:], 0 * daily])) if len(apart) > 1 else 0
    return daily + weekly, short_medians(daily)


def _repeats(cycles: Floats, correlation: float) -> Array:
    """Whether each field's cycles mostly resemble the one before, or its last week the week before."""
    cycles = np.ascontiguousarray(cycles, np.float64)
    week, half = cycles[-WEEK:], min(len(cycles) // 2, WEEK)
    earlier, later = cycles[-2 * half :].reshape(2, 1, half * cycles.shape[1], -1)
    by_day, by_week = short_medians(_correlations(week[1:], week[:-1])), _correlations(earlier, later)[0]
    return np.asarray((by_day > correlation) | (by_week > correlation))


@compiled
def _correlations(x: Floats, y: Floats) -> Floats:
    """Along the second of three axes, over the places where both have a value."""
    correlations = np.full((len(x), x.shape[2]), np.nan)
    for i in range(len(x)):
        for f in range(x.shape[2]):
            n = x0 = y0 = sx = sy = sxx = syy = sxy = 0.0
            for j in range(x.shape[1]):
                if is_finite(x[i, j, f]) and is_finite(y[i, j, f]):
                    x0, y0 = (x0, y0) if n else (x[i, j, f], y[i, j, f])
                    a, b = x[i, j, f] - x0, y[i, j, f] - y0
                    n, sx, sy, sxx, syy, sxy = n + 1, sx + a, sy + b, sxx + a * a, syy + b * b, sxy + a * b
            if n >= FEWEST_BINS:
                spread = np.sqrt((n * sxx - sx * sx) * (n * syy - sy * sy))
                correlations[i, f] = (n * sxy - sx * sy) / spread if spread > 0 else 0.0
    return correlations


@subroutine
def observe(
    cycle: Cycle, profile: Profile, number: float, rows: Floats, times: Floats, residuals: Floats, bins: Array
) -> int:
    """Learns rows up to the first of another cycle, and returns how many. `times` are in cycles, or NaN.

    It writes their bins, −1 for a row with no time, and what is left of them without the season.
    """
    counts, means, squares, _ = cycle
    level, slope, scale, centre, _ = profile
    for i in range(len(rows)):
        if is_finite(times[i]) and number != np.inf and np.floor(times[i]) != number:
            return i
        place = (times[i] - number) * len(counts)
        at = bins[i] = min(int(place), len(counts) - 1) if is_finite(place) else -1
        for start in range(0, rows.shape[1], GROUP):
            f = lanes(start, rows.shape[1], GROUP)
            x = residuals[i, f] = rows[i, f]
            if at >= 0:
                has, mean = is_finite(x), means[at, f]
                counts[at, f] = count = counts[at, f] + where(has, 1.0, 0.0)
                means[at, f] = moved = where(has, mean + (x - mean) / count, mean)
                squares[at, f] += where(has, (x - mean) * (x - moved), 0)
            if len(level) and at >= 0:
                expected = level[at, f] + (place - at - 0.5) * slope[at, f]
                residuals[i, f] = centre[f] + (x - expected) / scale[at, f]
            elif len(level):
                residuals[i, f] = where((level[0, f] == centre[f]) & (scale[0, f] == 1), x, np.nan)
    return len(rows)


@inlined
def find_masked(profile: Profile, bins: Array, masked: Array) -> bool:
    """Marks the fields that have no residual in some of the `bins`. Returns whether any bin at all is so."""
    has_edges = False
    for scale in profile.scale.flat:
        has_edges |= not is_finite(scale)
    for at in bins[: len(bins) * has_edges]:
        for f in range(len(masked)):
            masked[f] |= not is_finite(profile.scale[at, f])
    return has_edges
