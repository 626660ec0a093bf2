"""A partition's time, read from its records. Some of their times are wrong, so many have to agree."""

import math

import numpy as np
from msgspec import Struct, field
from numpy.lib.stride_tricks import sliding_window_view

from monitor.batch import Column

WITNESSES = 32  # The latest records. The partition's time is one that three quarters of them have reached.
QUARTER = WITNESSES // 4
STEADY = 6  # The other three quarters take three times as long as the first, or by chance twice that.
SWEEPS = 8  # In one `forget_after`.
MOST_VOUCHING = 50_000  # After this many late records in a row, it is the clock that has been set back.
JUMP = 10  # Buckets.


class Witnesses(Struct):
    times: list[float] = []

    def agreed(self, times: Column, jitter: float = 0.0) -> Column:
        """The partition's time after each of these records. Minus infinity until there have been enough.

        On a slow partition, waiting for three quarters takes long. So while the records come in order, but
        for `jitter`, the last three are believed if they keep about the pace of the first quarter.
        """
        known = np.concatenate([np.full(WITNESSES - 1 - len(self.times), -np.inf), self.times, times])
        self.note(times)
        parts = []
        for start in range(0, len(times), 4096):  # The windows are copied, so not all at once.
            windows = sliding_window_view(known, WITNESSES)[start : start + 4096]
            quarter, latest = np.partition(windows, QUARTER)[:, QUARTER], windows[:, -3:].min(axis=1)
            with np.errstate(invalid="ignore"):
                is_steady = latest - quarter <= STEADY * (quarter - windows[:, 0])
                is_steady &= np.isfinite(windows[:, 0])
                is_steady &= np.diff(windows).min(axis=1) >= -jitter
            parts.append(np.where(is_steady, np.maximum(latest, quarter), quarter))
        return np.concatenate(parts)

    def note(self, times: Column) -> None:
        self.times = (self.times + times[1 - WITNESSES :].tolist())[1 - WITNESSES :]


class Sweeper(Struct):
    """Says when to look for silent keys.

    Sweeps are counted and not timed, so that a pause of the whole partition, or a series with one
    record a month, forgets nobody.
    """

    witnesses: Witnesses = field(default_factory=Witnesses)
    reached: float = -math.inf
    count: int = 0

    def due(self, times: Column, forget_after: float) -> list[int]:
        """The records before which a sweep is due. They may lack a time."""
        rows, every = np.flatnonzero(~np.isnan(times)), forget_after / SWEEPS
        if not len(rows):
            return []
        times, due = times[rows], []
        if max([times.max(), *self.witnesses.times]) < self.reached + every:
            self.witnesses.note(times)
            return []
        agreed = np.maximum.accumulate(self.witnesses.agreed(times))
        while (at := int(np.searchsorted(agreed, max(self.reached + every, -1e300)))) < len(rows):
            self.reached = max(float(agreed[at]), math.nextafter(self.reached + every, math.inf))
            due.append(int(rows[at]))
        return due


class Frontier(Struct):
    """The number of the first bucket that is still open."""

    witnesses: Witnesses = field(default_factory=Witnesses)
    bucket: float = -math.inf
    vouching: int = 0  # The records that were on time since it last jumped.
    late: int = 0  # In a row.

    def follow(self, times: Column, width: float, grace: float) -> Column:
        """Where it is after each record. It goes back if more records speak against a jump than for it."""
        targets, owns = (
            np.floor((self.witnesses.agreed(times, grace) - grace) / width),
            np.floor(times / width),
        )
        steady = np.maximum.accumulate(np.append(self.bucket, targets))
        if (owns >= steady[:-1]).all() and (targets <= steady[:-1] + JUMP).all():  # As it mostly is.
            self.bucket, self.vouching, self.late = float(steady[-1]), self.vouching + len(times), 0
            return steady[1:]
        bucket, vouching, late, path = self.bucket, self.vouching, self.late, []
        for own, target in zip(owns.tolist(), targets.tolist(), strict=True):
            late = late + 1 if own < bucket else 0
            vouching += not late
            if target > bucket + JUMP or late > min(vouching + WITNESSES, MOST_VOUCHING):
                bucket, vouching, late = target, 0, 0
            elif target > bucket:
                bucket = target
            path.append(bucket)
        self.bucket, self.vouching, self.late = bucket, vouching, late
        return np.array(path)
