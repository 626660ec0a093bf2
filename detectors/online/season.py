"""A cycle's usual shape, learnt from the last few cycles and taken out of the rows."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats

CYCLES_KEPT = 5  # Their middle ones make the shape, so an outage is not expected again.
CYCLES_NEEDED = 2
BUFFER = 32  # Rows averaged at a time, less the extremes.
SIGNAL_TO_NOISE = 2.0  # A shape must stand out from its own uncertainty, or flags would gain a false one.


def _trimmed_mean(values: Floats, share: float) -> Floats:
    """The mean along the first axis without the outer `share` on each side; NaN where there is no value."""
    ordered = np.sort(values, axis=0)
    count = (~np.isnan(values)).sum(axis=0)
    cut = np.minimum(np.rint(share * count), (count - 1) // 2)
    rank = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    kept = (rank >= cut) & (rank < count - cut) & (count > 0)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.where(kept, ordered, 0).sum(axis=0) / kept.sum(axis=0))


@dataclass(slots=True)
class Season:
    """Times are given in cycles. The last field of `buffer`, `sums` and `cycles` is the time within the bin."""

    buffer: Floats
    sums: Floats  # The open bin's weighted sums and its weights.
    cycles: Floats  # (cycle, bin, field): each bin's level, the newest cycle last.
    phases: Floats
    shape: Floats  # (bin, field); no bins until enough cycles have been seen.
    open_bin: Array

    @classmethod
    def unknown(cls, period: float, width: int) -> "Season":
        # Half-hours for a day in seconds, hours for a week.
        bins = int(np.clip(period // 3600, 48, 168))
        cycles = np.full((1, bins, width + 1), np.nan)
        return cls(
            np.empty((0, width + 1)),
            np.zeros((2, width + 1)),
            cycles,
            np.empty(0),
            np.empty((0, width)),
            np.array([-np.inf]),
        )

    def widen(self, width: int) -> None:
        at = [self.shape.shape[1]] * (width - self.shape.shape[1])
        self.buffer, self.cycles = (np.insert(a, at, np.nan, axis=-1) for a in (self.buffer, self.cycles))
        self.sums, self.shape = (np.insert(a, at, 0, axis=-1) for a in (self.sums, self.shape))

    def offsets(self, times: Floats) -> Floats:
        """What the cycle adds to each field at these times."""
        if not len(self.phases):
            return np.zeros((len(times), self.shape.shape[1]))
        phases = np.concatenate([self.phases[-1:] - 1, self.phases, self.phases[:1] + 1])
        place = np.interp(times % 1, phases, np.arange(-1, len(self.phases) + 1))
        left = np.floor(place).astype(np.intp)
        part = (place - left)[:, None]
        return np.asarray(
            (1 - part) * self.shape[left % len(self.shape)] + part * self.shape[(left + 1) % len(self.shape)]
        )

    def learn(self, rows: Floats, times: Floats) -> int:
        """Takes the leading rows that share a bin with the first, and returns how many."""
        places = times[: BUFFER - len(self.buffer)] * self.cycles.shape[1]
        bins = np.maximum.accumulate(np.maximum(np.floor(places), self.open_bin[0]))
        if bins[0] > self.open_bin[0]:
            self._close(bins[0])
        count = int(np.count_nonzero(bins == bins[0]))
        within = np.maximum(places[:count] - bins[0], 0)
        self.buffer = np.concatenate([self.buffer, np.column_stack([rows[:count], within])])
        if len(self.buffer) == BUFFER:
            self._flush()
        return count

    def _flush(self) -> None:
        if len(self.buffer):
            weights = (~np.isnan(self.buffer)).sum(axis=0)
            self.sums += [np.nan_to_num(_trimmed_mean(self.buffer, 0.1)) * weights, weights]
            self.buffer = self.buffer[:0]

    def _close(self, next_bin: float) -> None:
        bins = self.cycles.shape[1]
        self._flush()
        if np.isfinite(self.open_bin[0]):
            self.cycles[-1, int(self.open_bin[0] % bins)] = self.sums[0] / np.where(
                self.sums[1], self.sums[1], np.nan
            )
            if next_bin // bins > self.open_bin[0] // bins:
                self._reshape()
                self.cycles = np.concatenate(
                    [self.cycles[-CYCLES_KEPT + 1 :], np.full_like(self.cycles[:1], np.nan)]
                )
        self.sums[:] = 0
        self.open_bin[0] = next_bin

    def _reshape(self) -> None:
        seen = (~np.isnan(self.cycles[..., -1])).sum(axis=0)
        if np.median(seen[seen > 0]) < CYCLES_NEEDED:
            return
        cycles = self.cycles[:, seen > 0]
        self.phases = (np.flatnonzero(seen) + _trimmed_mean(cycles[..., -1], 0)) / len(seen)
        # Each cycle is set level with the fullest one, which may differ from it by a lasting change.
        values = cycles[..., :-1]
        fullest = values[np.argmax((~np.isnan(values)).sum(axis=(1, 2)))]
        values = values - _trimmed_mean((values - fullest).swapaxes(0, 1), 0.3)[:, None]
        shape = _trimmed_mean(values, 0.3)
        noise = _trimmed_mean(np.abs(values - shape).reshape(-1, shape.shape[1]), 0.1)
        shape = np.nan_to_num(shape - _trimmed_mean(shape, 0))
        self.shape = shape * (shape.std(axis=0) > SIGNAL_TO_NOISE * noise)
