"""A cycle's usual shape, learnt from the last few cycles and taken out of the rows."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.history import finite, widened

CYCLES_KEPT = 5  # Their middle ones make the shape, so an outage is not expected again.
CYCLES_NEEDED = 2
MIDDLE_CYCLES = 0.3  # The share cut from each side: it leaves the median of three, or of five.
BUFFER, OUTLIERS = 32, 0.1  # Rows are averaged so many at a time, less this share on each side.
SIGNAL_TO_NOISE = 2.0  # A shape must stand out from its own uncertainty.
# At an edge, such as an opening hour, the shape bends within a bin by this share of its range,
# and by this many times its uncertainty.
EDGE_BEND, EDGE_TO_NOISE = 0.2, 12.0


@dataclass(slots=True)
class Season:
    """Times are in cycles. Column 0 of `buffer`, `sums` and `cycles` is the time within the bin."""

    buffer: Floats
    sums: Floats  # The open bin's weighted sums and its weights.
    cycles: Floats  # (cycle, bin, column): each bin's level, the newest cycle last.
    phases: Floats  # Of the shape's points; none until enough cycles have been seen.
    shape: Floats  # (point, field)
    edges: Array  # (point, field): whether an edge lies between this point and the next.
    level: Floats  # Per field, without the shape, as of the last bin.
    grain: Floats  # Per field, the smallest step between two of its values.
    open_bin: float = -np.inf

    @classmethod
    def unknown(cls, period: float, width: int) -> "Season":
        bins = int(
            np.clip(period // 3600, 48, 168)
        )  # For times in seconds: a day's half-hours, a week's hours.
        cycles, no_rows = np.full((1, bins, width + 1), np.nan), np.empty((0, width + 1))
        shape, sums = np.empty((0, width)), np.zeros((2, width + 1))
        return cls(
            no_rows,
            sums,
            cycles,
            np.empty(0),
            shape,
            shape.astype(bool),
            np.zeros(width),
            np.full(width, np.nan),
        )

    def widen(self, width: int) -> None:
        self.buffer, self.cycles = widened(self.buffer, width + 1), widened(self.cycles, width + 1)
        self.sums, self.grain = widened(self.sums, width + 1, 0), widened(self.grain, width)
        self.shape, self.edges, self.level = (
            widened(a, width, 0) for a in (self.shape, self.edges, self.level)
        )

    def offsets(self, rows: Floats, times: Floats) -> Floats:
        """What the cycle adds to these rows. Near an edge, each counts on the side that it is nearest to."""
        if not len(self.phases):
            return np.zeros(rows.shape)
        between, left = self._interpolate(times)
        if not (edges := self.edges[left]).any():
            return between
        sides = np.array([between, self.shape[left - 1], self.shape[(left + 2) % len(self.shape)]])
        nearest = np.abs(rows - self.level - sides).argmin(axis=0) * edges
        return np.asarray(np.choose(nearest, sides))

    def learn(self, rows: Floats, times: Floats) -> int:
        """Takes the leading rows that share a bin with the first, and returns how many."""
        places = times[: BUFFER - len(self.buffer)] * self.cycles.shape[1]
        bins = np.maximum.accumulate(np.maximum(np.floor(places), self.open_bin))
        if bins[0] > self.open_bin:
            self._close(float(bins[0]))
        count = int(np.count_nonzero(bins == bins[0]))
        within = np.maximum(places[:count] - bins[0], 0)
        self.buffer = np.concatenate([self.buffer, np.column_stack([within, finite(rows[:count])])])
        if len(self.buffer) == BUFFER:
            self._flush()
        return count

    def _interpolate(self, times: Floats) -> tuple[Floats, Array]:
        """The shape at these times, and the point before each."""
        count = len(self.phases)
        phases = np.concatenate([self.phases[-1:] - 1, self.phases, self.phases[:1] + 1])
        left, part = np.divmod(np.interp(times % 1, phases, np.arange(-1, count + 1)), 1)
        left = left.astype(np.intp) % count
        return self.shape[left] + part[:, None] * (self.shape[(left + 1) % count] - self.shape[left]), left

    def _flush(self) -> None:
        if len(self.buffer):
            weights = (~np.isnan(self.buffer)).sum(axis=0)
            self.sums += [np.nan_to_num(_trimmed_mean(self.buffer, OUTLIERS)) * weights, weights]
            steps = np.diff(np.sort(self.buffer[:, 1:], axis=0), axis=0)
            self.grain = np.fmin.reduce([self.grain, *np.where(steps > 0, steps, np.nan)])
            self.buffer = self.buffer[:0]

    def _close(self, next_bin: float) -> None:
        bins = self.cycles.shape[1]
        self._flush()
        if np.isfinite(self.open_bin):
            levels = self.sums[0] / np.where(self.sums[1], self.sums[1], np.nan)
            self.cycles[-1, int(self.open_bin % bins)] = levels
            if next_bin // bins > self.open_bin // bins:
                self._reshape()
                self.cycles = np.concatenate([self.cycles[1 - CYCLES_KEPT :], self.cycles[:1] * np.nan])
            if len(self.phases):
                [offsets], [left] = self._interpolate((self.open_bin + levels[:1]) / bins)
                self.level = np.where(
                    self.edges[left] | np.isnan(levels[1:]), self.level, levels[1:] - offsets
                )
        self.sums[:], self.open_bin = 0, next_bin

    def _reshape(self) -> None:
        seen = (~np.isnan(self.cycles[..., 0])).sum(axis=0)
        if np.median(seen[seen > 0]) < CYCLES_NEEDED:
            return
        within, values = self.cycles[:, seen > 0, 0], self.cycles[:, seen > 0, 1:]
        self.phases = (np.flatnonzero(seen) + _trimmed_mean(within, 0)) / len(seen)
        # Each cycle is set level with the fullest one, which may differ from it by a lasting change.
        fullest = values[np.argmax((~np.isnan(values)).sum(axis=(1, 2)))]
        values = values - _trimmed_mean((values - fullest).swapaxes(0, 1), MIDDLE_CYCLES)[:, None]
        shape = _trimmed_mean(values, MIDDLE_CYCLES)
        noise = _trimmed_mean(np.abs(values - shape).reshape(-1, shape.shape[1]), 0)
        shape = np.nan_to_num(shape - _trimmed_mean(shape, 0))
        # Taking less than a whole step from a flag or a count would only break its ties.
        clear = (shape.std(axis=0) > SIGNAL_TO_NOISE * noise) & ~(np.ptp(shape, axis=0) < self.grain)
        self.shape = shape * (clear | self.shape.any(axis=0))
        bend = np.abs(np.roll(self.shape, 1, axis=0) + np.roll(self.shape, -1, axis=0) - 2 * self.shape)
        bent = bend > np.maximum(EDGE_BEND * np.ptp(shape, axis=0), EDGE_TO_NOISE * noise)
        self.edges = bent | np.roll(bent, -1, axis=0)


def _trimmed_mean(values: Floats, share: float) -> Floats:
    """The mean along the first axis without the outer `share` on each side; NaN where there is no value."""
    ordered = np.sort(values, axis=0)
    count = (~np.isnan(values)).sum(axis=0)
    cut = np.minimum(np.rint(share * count), (count - 1) // 2)
    rank = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    kept = (rank >= cut) & (rank < count - cut) & (count > 0)
    return np.asarray(np.where(kept, ordered, 0).sum(axis=0) / kept.sum(axis=0))
