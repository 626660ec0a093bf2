"""The online detector: three tests on one stream, and one change for whichever fires first."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import isfinite
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.compiled import Array, Floats, quietly
from detectors.frames import Data, Reader
from detectors.online import checkpoint, learning
from detectors.online.alarms import Alarms
from detectors.online.migration import from_format_1
from detectors.online.results import Change, Learnt, Status
from detectors.online.rhythm_watch import RhythmWatch
from detectors.online.settings import DETECTORS, Settings
from detectors.online.stream import Stream
from detectors.online.tuning import TUNING
from detectors.online.verdicts import Verdicts
from detectors.samples import as_rows

SMALLEST_BASELINE = 20
LEAST_RUN_LENGTH = 100
NO_TIMES = np.zeros(0)


class ChangeDetector:
    """Watches a stream of observations and returns each change once.

    It runs a max-partition MMD scan (Zhu, Chen, Chen and Yang, "Exponentially Consistent Kernel Two-Sample
    Tests", Theorem 6), a kernel two-sample test against a baseline, and a sphere-count test. Each yields
    evidence, about −log of its chance per row, and an alarm needs more than log(`false_alarm_every`).
    docs/method.md has the formulas.

    Parameters
    ----------
    window
        The observations that the scan compares; at least 48.
    false_alarm_every
        The mean number of observations between false alarms, for all `detectors` together. It may be
        reassigned at any time.
    threshold, alpha
        "bound" uses the paper's distribution-free bounds at level `alpha` instead.
    detectors
        Which of "scan", "two_sample" and "sphere" may raise an alarm.
    baseline
        Rows that are known to be good, which "two_sample" and "sphere" compare with for good.
    min_effect
        Silences changes of fewer standard deviations.
    season
        "auto" learns the day and the week where rows have times in seconds. A number is the length of a
        cycle, in the units of the times, or in rows if there are none. None learns no season.

    >>> rng = np.random.default_rng(0)
    >>> rows = rng.normal(size=(1500, 3))
    >>> rows[1200:, 1] += 4
    >>> [change] = ChangeDetector().update(rows)
    >>> change.change_index, change.fields[0].column, change.fields[0].aspect
    (1200, 1, 'level')
    """

    _tuning = TUNING

    def __init__(
        self,
        *,
        window: int = 1000,
        false_alarm_every: float = 1_000_000,
        threshold: Literal["calibrated", "bound"] = "calibrated",
        alpha: float = 0.05,
        detectors: Sequence[str] = DETECTORS,
        baseline: Data | None = None,
        min_effect: float = 0.0,
        season: float | Literal["auto"] | None = "auto",
    ) -> None:
        self._reader = Reader()
        if baseline is not None:
            baseline = as_rows(
                self._reader.read(baseline).rows, "baseline", at_least=SMALLEST_BASELINE, gaps=True
            )
        options = window, threshold, alpha, tuple(detectors), baseline, min_effect, season
        self._settings = Settings(*options, self._tuning)
        self._frame_times = NO_TIMES  # Those of the latest rows, where they came in frames.
        self._every = _checked(false_alarm_every)
        self._resume(Stream(self._settings, 0), Verdicts(), RhythmWatch())

    @property
    def reach(self) -> int:
        """A change is placed among this many of the latest observations."""
        return self._settings.reach

    @property
    def false_alarm_every(self) -> float:
        return self._every

    @false_alarm_every.setter
    def false_alarm_every(self, observations: float) -> None:
        if observations != self._every:
            self._every, alarms = _checked(observations), self._alarms
            self._resume(alarms.stream, alarms.verdicts, alarms.rhythm)

    def update(
        self, rows: Data, times: ArrayLike | None = None, *, groups: Sequence[Hashable] = ()
    ) -> list[Change]:
        """Takes a 2-D batch, a frame or one 1-D observation, and returns the changes that it reveals.

        NaN and infinity are missing values. Later rows may have more columns, on the right. `times` place
        the rows in the season, and default to a frame's own. Columns with the same label in `groups` are
        one field, such as a category's one-hot columns, and change as one. How a stream is cut into
        batches makes no difference.
        """
        batch, own_times = self._reader.read_next(rows)
        if batch.ndim > 2:
            raise ValueError(f"rows must be one observation or a 2-D array of them, not {batch.shape}")
        if not batch.size:
            return []
        if not batch.flags.writeable:  # The compiled code would be compiled again for it.
            batch = batch.copy()
        (count, width), cycles = batch.shape, self._cycles(own_times if times is None else times, len(batch))
        if width != len(self._alarms.stream.since):
            self._widen(width)
        if len(groups) not in (0, width):
            raise ValueError(f"groups must hold one label for each of the {width} columns")
        changes = self._alarms.take(batch, cycles, groups if len(groups) else self._reader.names)
        known = self._frame_times
        if own_times is not None or len(known):
            known = np.append(known, np.full(count, np.nan) if own_times is None else own_times)
            self._frame_times = known[-self.reach :].copy()
        return [self._labelled(change, known) for change in changes] if changes else changes

    def restart(self, columns: Sequence[int], width: int = 0) -> None:
        """Learns these columns afresh, with no alarm for the break. `width` makes room for new ones."""
        self._widen(max(width, self._alarms.stream.width))
        with self._opened() as stream:
            stream.forget(np.array(columns, np.int64), self._settings)
        self._alarms.plan()

    def status(self) -> Status:
        alarms, settings = self._alarms, self._settings
        with self._opened() as stream:
            readings = {name: alarms.reading(name) for name in settings.active}
            mmd = stream.splits.mmd() if settings.exact else float(stream.stages.readings.window_mmd[0])
        statistics, thresholds = ({name: pair[i] for name, pair in readings.items()} for i in range(2))
        count = stream.clock.stored
        watching = stream.reviewed > 0 or (settings.baseline is not None and count > 0)
        return Status(count, watching, statistics, thresholds, alarms.bound(), alarms.verdicts.differs, mmd)

    def recent(self) -> Floats:
        """The latest rows, at most `reach` of them, oldest first."""
        with self._opened() as stream:
            stored = stream.clock.stored
            return stream.stages.history.rows(stored - self.reach, stored, stored)

    def learnt(self) -> Learnt:
        with self._opened() as stream:
            return Learnt(
                *stream.stages.steps.range, self._settings.period if stream.season.applies.any() else None
            )

    def state(self) -> dict[str, Array]:
        """All that has been learnt, as plain arrays."""
        with self._opened() as stream:
            return checkpoint.save(stream, self._alarms.verdicts, self._settings) | {
                "frames.columns": self._reader.state(),
                "frames.times": self._frame_times.copy(),
                "rhythm": self._alarms.rhythm.state(),
            }

    @quietly
    def restore(self, state: Mapping[str, Array]) -> None:
        """Carries on from a `state`, which must have the same `window`, `threshold` and `baseline`."""
        if "format" not in state:
            self._resume(*from_format_1(state, self._settings), RhythmWatch())
            return
        self._resume(*checkpoint.load(state, self._settings), RhythmWatch.of(state["rhythm"]))
        self._reader.restore(state["frames.columns"])
        self._frame_times = np.array(state["frames.times"])

    def _resume(self, stream: Stream, verdicts: Verdicts, rhythm: RhythmWatch) -> None:
        self._alarms = Alarms(self._settings, stream, verdicts, rhythm, self._every)
        stream.arena.close()

    @contextmanager
    def _opened(self) -> Iterator[Stream]:
        yield self._alarms.stream
        self._alarms.stream.arena.close()

    def _cycles(self, times: ArrayLike | None, count: int) -> Floats:
        period = self._settings.period
        if period is None or (times is None and self._settings.season == "auto"):
            return NO_TIMES
        stored = self._alarms.stream.clock.stored
        clock: Array = stored + np.arange(count) if times is None else np.asarray(times).ravel()
        if len(clock) != count:
            raise ValueError(f"times must hold one number for each of the {count} rows")
        if clock.dtype.kind == "M":
            clock = (clock - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return np.asarray(clock, np.float64) / period

    @quietly
    def _widen(self, width: int) -> None:
        stream, verdicts, settings = self._alarms.stream, self._alarms.verdicts, self._settings
        if width == stream.width:
            return
        least = max(stream.width, 0 if settings.baseline is None else settings.baseline.shape[1])
        if width < least:
            raise ValueError(f"rows have {width} columns after {least}; a missing value is NaN")
        if stream.width:
            stream, _ = checkpoint.load(checkpoint.save(stream, verdicts, settings), settings, width)
        else:
            stream = Stream(settings, width)
            if settings.baseline is not None:
                learning.pin(stream, settings)
        self._resume(stream, verdicts, self._alarms.rhythm)

    def _labelled(self, change: Change, times: Floats) -> Change:
        """With the names of its fields and, if it is among the `times` of the latest rows, its time."""
        ago = self._alarms.stream.clock.stored - change.change_index
        time = self._reader.moment(times[-ago]) if ago <= len(times) else None
        return replace(change, fields=self._reader.named(change.fields), change_time=time)


def _checked(false_alarm_every: float) -> float:
    if not (isfinite(false_alarm_every) and false_alarm_every >= LEAST_RUN_LENGTH):
        raise ValueError(f"false_alarm_every must be at least {LEAST_RUN_LENGTH}, not {false_alarm_every}")
    return false_alarm_every
