"""Telling a late record from a key's own recent times, without a clock."""

from msgspec import Struct

REMEMBERED = 10  # Late means behind all of these, so that a few times far in the future do no harm.
SET_BACK = 1000  # After this many late records in a row it is the clock that has moved.


class Lateness(Struct):
    recent: list[float] = []
    streak: int = 0

    def late_rows(self, times: list[float], allowed: float) -> list[int]:
        recent, late = self.recent, []
        if recent and times[0] >= recent[-1] - allowed and times == sorted(times):
            self.recent, self.streak = (recent + times)[-REMEMBERED:], 0
            return []
        for row, time in enumerate(times):
            if self.streak < SET_BACK and recent and time < recent[-1] and time < min(recent) - allowed:
                late.append(row)
                self.streak += 1
            else:
                recent.append(time)
                del recent[:-REMEMBERED]
                self.streak = 0
        return late
