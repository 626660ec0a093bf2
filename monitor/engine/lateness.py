"""Telling a late record from a key's own recent times, without a clock."""

import math

import numpy as np
from msgspec import Struct

from monitor.batch import Column

REMEMBERED = 10  # Late means behind all of these.
SET_BACK = 1000  # After this many late records in a row it is the clock that has moved.
AHEAD = 200  # After a jump ahead, the times may come back until this many records have kept to it.
FEW = 100  # Python goes through so many times faster than NumPy starts.
ORDERLY = 100  # Times that the config does not name are a clock once this many in a row have kept order.


class Lateness(Struct):
    recent: list[float] = []
    streak: int = 0
    left: float = math.inf  # The time before a jump ahead that is still in doubt.
    ahead: int = 0  # The records since that jump.
    orderly: int = 0
    count: int = 0  # The records so far, up to AHEAD. A key's very first ones may be from the future too.

    def late_rows(self, times: Column, allowed: float, is_named: bool) -> list[int]:
        if not self.ahead and len(times) <= FEW:
            steady = self.recent[-1:] + times.tolist()
            if max(steady) - min(steady) <= allowed and not math.isnan(sum(steady)):
                self._note_steady(steady, len(times))
                return []
        known = times == times
        series = np.concatenate((self.recent[-1:], times[known]))
        if self.ahead or (np.abs(series[1:] - series[:-1]) > allowed).any():
            rows = zip(np.flatnonzero(known).tolist(), times[known].tolist(), strict=True)
            return [row for row, time in rows if self._is_late(time, allowed, is_named)]
        if count := len(series) - bool(self.recent):
            self._note_steady(series[-REMEMBERED:].tolist(), count)
        return []

    def _note_steady(self, latest: list[float], count: int) -> None:
        self.recent = (self.recent[:-1] + latest)[-REMEMBERED:]
        self.streak, self.orderly = 0, min(self.orderly + count, ORDERLY)
        self.count = min(self.count + count, AHEAD)

    def _is_late(self, time: float, allowed: float, is_named: bool) -> bool:
        recent = self.recent
        last, is_clock = recent[-1] if recent else time, self.orderly == ORDERLY
        is_behind = time < last - allowed
        if is_behind and (is_named or is_clock) and time < min(*recent, self.left) - allowed:
            if self.streak < (SET_BACK if self.count == AHEAD else max(self.count, REMEMBERED)):
                self.streak += 1
                return True
            self.orderly, self.ahead, self.left = 0, 0, math.inf
        elif not is_clock:
            self.orderly = 0 if is_behind else self.orderly + 1
        if self.ahead:
            self.ahead = (self.ahead + 1) % AHEAD if time > self.left + allowed else 0
            self.left = self.left if self.ahead else math.inf
        # On a slow stream every step is long, so a jump is judged by the steps before it too.
        elif time > last + allowed and time - last > last - recent[0]:
            self.left, self.ahead = last, 1
        self.recent, self.streak = [*recent[1 - REMEMBERED :], time], 0
        self.count = min(self.count + 1, AHEAD)
        return False
