"""Which fields of a stream oscillate, and when they are scanned for a change of rhythm."""

from math import ceil, log
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats
from detectors.explanation import FieldChange
from detectors.periods import FEWEST_ROWS, periods, slow_share
from detectors.rhythm import SEPARATION, describe, is_telling, scan
from detectors.samples import gapless

# The most rows between searches of a stream for fields that oscillate: while some do, and while none does.
# A field that begins to oscillate is a change for the other tests, and that brings the search forward.
SURVEY, IDLE_SURVEY = 1024, 8192
STEP = 64  # Rows between scans of those fields,
STEP_COLUMNS = 8  # for each this many columns: a wide stream is seldom watched for its waveforms.
LONGEST_STEP = 384
MOST_FIELDS = 4
STREAM_SLOW_SHARE = 0.2  # A field with more slow variance is not scanned: a scheduled job on a busy server.


class RhythmChange(NamedTuple):
    """Indices are those of the stream, and `evidence` is −log p."""

    change_index: int
    interval: tuple[int, int]
    evidence: float
    threshold: float
    fields: tuple[FieldChange, ...]


class RhythmWatch:
    """Scans the fields of a stream that oscillate. Call `check` whenever the stream has `due` rows."""

    def __init__(self) -> None:
        self.due = 2 * FEWEST_ROWS
        self._survey = self.due  # When the fields are next searched for cycles.
        self._since = 0  # The last change.
        self._periods = np.empty(0)

    def check(self, recent: Floats, false_alarm_every: float) -> RhythmChange | None:
        """`recent` ends with the row before `due`."""
        count = self.due
        series = gapless(recent[max(self._since - count, -len(recent)) :])[0][: recent.shape[1]]
        if count >= self._survey:
            self._periods = periods(series)
            for column in np.flatnonzero(self._periods > 0):
                if slow_share(series[column], self._periods[column]) > STREAM_SLOW_SHARE:
                    self._periods[column] = np.nan
            longest = SURVEY if (self._periods > 0).any() else IDLE_SURVEY
            self._survey = count + min(max(count - self._since, FEWEST_ROWS), longest)
        columns = np.flatnonzero(self._periods > 0)[:MOST_FIELDS].tolist()
        step = min(STEP * ceil(len(series) / STEP_COLUMNS), LONGEST_STEP)
        self.due = count + step if columns else self._survey
        threshold, first = log(false_alarm_every / step * max(len(columns), 1)), count - series.shape[1]
        for column in columns:
            values, period = series[column], self._periods[column]
            evidence, separation, index, (low, high), is_inner = scan(values, period)
            if evidence > threshold and separation > SEPARATION and is_inner:
                field = describe(column, values[:index], values[index:], period)
                if is_telling(field, slow_share(values, period)):
                    self.restart(first + index)
                    return RhythmChange(
                        first + index, (first + low, first + high), evidence, threshold, (field,)
                    )
        return None

    def restart(self, index: int) -> None:
        """Compare with no row before `index`, where another test has placed a change."""
        self._since = max(self._since, index)
        self._survey = min(self._survey, self._since + SURVEY)
        self.due = min(self.due, self._survey)

    def state(self) -> Floats:
        return np.array([self.due, self._survey, self._since, *self._periods], np.float64)

    @classmethod
    def of(cls, state: Floats) -> "RhythmWatch":
        watch = cls()
        watch.due, watch._survey, watch._since = map(int, state[:3])
        watch._periods = state[3:].copy()
        return watch
