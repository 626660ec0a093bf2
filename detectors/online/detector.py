"""The online detector: three tests on one stream, and one change for whichever fires first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, sqrt
from operator import truediv
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import two_sample_bound
from detectors.compiled import Array, Floats, quietly
from detectors.online.baseline import LATEST, STRETCH, compare
from detectors.online.bursts import burst_end
from detectors.online.diagnosis import Diagnosis, diagnose, effect_size, exceedance
from detectors.online.extremes import exceed
from detectors.online.history import BLOCK, STEP, store
from detectors.online.loop import (
    BLOCK_CLOSED,
    CLOSED,
    DISTANCE,
    DONE,
    EXCEEDANCE,
    KERNEL,
    KERNEL_AGE,
    SCAN_FIRED,
    SCANNED,
    SCORES,
    SCORES_AGE,
    SPHERE,
    STORED,
    TWO_SAMPLE,
    run,
)
from detectors.online.memory import Memory
from detectors.online.restlessness import learn
from detectors.online.results import Change, Status
from detectors.online.season import Season
from detectors.online.settings import DETECTORS, EXCEEDANCE_PENALTY, GAUSSIAN_PENALTY, Settings
from detectors.online.state import flatten, rebuild
from detectors.samples import as_rows

SMALLEST_BASELINE = 20
RECHECK = 16  # Rows before a change that fell short of `min_effect` is looked at again.
CLEARING = 0.5  # A stream is back at its pinned baseline below this share of the threshold.
WARINESS = 3.0  # How much more a field must drift, or a moving one change its spread, after each such alarm.
REACH = 4  # A change may be this many times as old as the split that showed it.
RETURN_MARGIN = 2.0  # A false alarm passes at once too, so the end of a burst needs more evidence.


class ChangeDetector:
    """Watches a stream of observations and returns each change once.

    `false_alarm_every` is the mean number of observations between false alarms, for all `detectors`
    together; it may be reassigned at any time. `threshold="bound"` uses the distribution-free bounds at
    level `alpha` instead. `baseline` pins the rows that `two_sample` and `sphere` compare with.
    `min_effect`, in deviations of a field, silences smaller changes. `season` is the length of a cycle,
    in the units of `update`'s times.

    >>> rng = np.random.default_rng(0)
    >>> rows = rng.normal(size=(1500, 3))
    >>> rows[1200:, 1] += 4
    >>> [change] = ChangeDetector().update(rows)
    >>> change.change_index, change.fields[0].column, change.fields[0].aspect
    (1200, 1, 'level')
    """

    def __init__(
        self,
        *,
        window: int = 1000,
        false_alarm_every: float = 1_000_000,
        threshold: Literal["calibrated", "bound"] = "calibrated",
        alpha: float = 0.05,
        detectors: Sequence[str] = DETECTORS,
        baseline: ArrayLike | None = None,
        min_effect: float = 0.0,
        season: float | None = None,
    ) -> None:
        pinned = (
            None if baseline is None else as_rows(baseline, "baseline", at_least=SMALLEST_BASELINE, gaps=True)
        )
        self._settings = Settings(window, threshold, alpha, tuple(detectors), pinned, min_effect, season)
        self._memory = Memory.empty(self._settings, 0 if pinned is None else pinned.shape[1])
        self.false_alarm_every = false_alarm_every

    @property
    def reach(self) -> int:
        """A change is placed among this many of the latest observations."""
        return min(self._settings.window, self._settings.kept_rows)

    @property
    def false_alarm_every(self) -> float:
        return self._false_alarm_every

    @false_alarm_every.setter
    def false_alarm_every(self, observations: float) -> None:
        settings = self._settings
        limits = self._limits = settings.limits(observations)
        # The loop stops where a test might fire. Under a bound or a pinned baseline, that is at every block.
        by_blocks = limits["scan"], limits["two_sample"], limits["two_sample"], limits["sphere"]
        always = settings.exact or settings.baseline is not None
        self._stops = np.array(
            [limits["scan"] if settings.scans_scores else inf, *([-inf] * 4 if always else by_blocks)]
        )
        self._false_alarm_every = observations

    def update(self, rows: ArrayLike, times: ArrayLike | None = None) -> list[Change]:
        """Takes a 2-D batch or one 1-D observation, and returns the changes that it reveals.

        NaN and infinity are missing values. Later rows may have more columns, on the right. `times`
        place the rows in the season, and default to their indices. How a stream is cut into batches
        makes no difference.
        """
        batch, memory = np.array(rows, np.float64, copy=None, order="C", ndmin=2), self._memory
        if batch.ndim > 2:
            raise ValueError(f"rows must be one observation or a 2-D array of them, not {batch.shape}")
        if not batch.size:
            return []
        if not batch.flags.writeable:  # The compiled code would be compiled again for it.
            batch = batch.copy()
        if batch.shape[1] != memory.history.width:
            memory.widen(batch.shape[1], self._settings)
        if memory.season is None or (period := self._settings.season) is None:
            return self._take(batch)
        clock = memory.count + np.arange(len(batch)) if times is None else np.ravel(times)
        if len(clock) != len(batch) or not np.isfinite(clock).all():
            raise ValueError(f"times must hold one finite number for each of the {len(batch)} rows")
        return self._take_seasonal(batch, clock / period, memory.season)

    def status(self) -> Status:
        memory, readings = self._memory, {name: self._reading(name) for name in self._settings.active}
        statistics, thresholds = ({name: pair[i] for name, pair in readings.items()} for i in range(2))
        watching = memory.fitted > 0
        return Status(memory.count, watching, statistics, thresholds, self._bound(), memory.differs)

    def state(self) -> dict[str, Array]:
        """All that has been learnt, as plain arrays."""
        return flatten(self._memory) | {"settings": self._settings.fingerprint()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Carries on from a `state`. `false_alarm_every`, `detectors` and `min_effect` may have changed."""
        self._settings.check_fits(state["settings"])
        self._memory = rebuild(Memory, state)

    @quietly
    def _take_seasonal(self, rows: Floats, cycles: Floats, season: Season) -> list[Change]:
        changes = []
        while len(rows):
            seasonal = self._memory.seasonal()
            count = season.learn(rows, cycles)
            if (self._memory.seasonal() != seasonal).any():
                self._memory.start_afresh(self._settings)
            offsets, first = season.offsets(rows[:count], cycles[:count]), self._memory.count
            for change in self._take(rows[:count] - offsets):
                changes.append(_in_season(change, offsets[change.detected_index - first]))
            rows, cycles = rows[count:], cycles[count:]
        return changes

    def _take(self, rows: Floats) -> list[Change]:
        """All work happens at fixed indices, at the end of a step or of a block."""
        memory = self._memory
        changes: list[Change] = []
        if (count := memory.count) % STEP + len(rows) < STEP:
            memory.clock[STORED] = count + store(memory.history, count, rows)
            return changes
        while True:
            taken, why = self._run(rows) if memory.regime else self._idle(rows)
            if why == DONE:
                return changes
            rows = rows[taken:]
            if why == SCAN_FIRED:
                changes += self._alarm("scan", memory.readings[SCORES_AGE])
                continue
            changes += self._check_block()
            if memory.count >= memory.refit:
                changes += self._refit()

    def _run(self, rows: Floats) -> tuple[int, int]:
        memory = self._memory
        assert memory.regime and memory.baseline
        state = memory.history, memory.regime, memory.past, memory.baseline, memory.extremes, memory.layout
        return run(
            rows, memory.clock, memory.readings, self._stops, memory.refit, self._settings.exact, *state
        )

    def _idle(self, rows: Floats) -> tuple[int, int]:
        """Like `run`, while there is no state for the scan to compare rows with."""
        memory, clock, taken = self._memory, self._memory.clock, 0
        if clock[STORED] - clock[CLOSED] < BLOCK:
            taken = store(memory.history, memory.count, rows)
            clock[STORED] += taken
        clock[SCANNED] = clock[STORED] // STEP * STEP
        if clock[STORED] - clock[CLOSED] < BLOCK:
            return taken, DONE
        clock[CLOSED] += BLOCK
        block = memory.history.open_block
        exceed(memory.extremes, block)
        if memory.baseline:
            memory.readings[[DISTANCE, TWO_SAMPLE, SPHERE]] = compare(
                memory.baseline, block, memory.layout.penalty
            )
        learn(memory.past, memory.count // BLOCK)
        return taken, BLOCK_CLOSED

    def _check_block(self) -> list[Change]:
        memory, settings = self._memory, self._settings
        ratios = {name: truediv(*self._reading(name)) for name in settings.active}
        # A difference from a pinned baseline is no news while it lasts, nor just after the scan's alarm.
        if settings.baseline is not None and (
            memory.differs or memory.count - memory.changed < settings.window
        ):
            ratio = max(ratios.pop("two_sample", 0), ratios.pop("sphere", 0))
            memory.differs = ratio > (CLEARING if memory.differs else 1)
        firing = next((name for name, ratio in ratios.items() if ratio > 1), None)
        return self._alarm(firing, memory.readings[KERNEL_AGE]) if firing and memory.regime else []

    @quietly
    def _alarm(self, name: str, age: float) -> list[Change]:
        """The change that a detector has seen, unless it is too small. `age` is the scan's best split."""
        memory, settings = self._memory, self._settings
        if (end := int(memory.clock[SCANNED])) < memory.recheck:
            return []
        found = self._diagnose(name, memory.rows(max(memory.start, end - settings.window), end), int(age))
        # Two standard errors keep a small change from passing on a lucky start.
        least = settings.min_effect + 2 / sqrt(found.age)
        if settings.min_effect and effect_size(found.fields, found.before) < least:
            memory.recheck = end + RECHECK
            return []
        change = self._change(name, end, found, *self._reading(name))
        moving = memory.moving()
        for field in found.fields:
            if name != "scan" or (moving[field.column] and field.aspect in ("spread", "shape")):
                memory.wariness[field.column] *= WARINESS
        memory.differs |= name != "scan" and settings.baseline is not None
        memory.restart(change.change_index, end, settings)
        return [change]

    def _diagnose(self, name: str, rows: Floats, age: int) -> Diagnosis:
        memory, baseline = self._memory, self._memory.baseline
        if name == "two_sample" and self._exceedance() > self._limits[name]:
            return exceedance(rows, memory.extremes.beyond, memory.extremes.evidence)
        if name == "scan" or not baseline:
            assert memory.regime
            scores = memory.regime.scorer.started_at(rows).score(rows)
            return diagnose(rows, scores, memory.past.discount_at(age), age, REACH * age + BLOCK)
        both, by_spheres = np.concatenate([baseline.sample, rows]), name == "sphere"
        hint, oldest = (
            (LATEST, min(LATEST, len(rows))) if by_spheres else (baseline.counts[STRETCH], len(rows))
        )
        scores, seen = baseline.scorer.score(both), None if by_spheres else baseline.squares
        return diagnose(both, scores, baseline.discount[:-1], hint, oldest, baseline.sample, seen)

    @quietly
    def _refit(self) -> list[Change]:
        """Learns the present state, which after a mere burst is the state before it."""
        memory, settings, limit = self._memory, self._settings, self._limits["scan"]
        ended = burst_end(memory, settings.window) if settings.scans_scores and not memory.regime else None
        changes = []
        if ended and ended[1] > RETURN_MARGIN * limit:
            reading = settings.on_scale(ended[1]), settings.on_scale(limit)
            changes.append(self._change("scan", memory.count, ended[0], *reading))
        elif ended:
            memory.departures.forget(memory.changed)
        memory.fit(settings, after_burst=ended is not None)
        return changes

    def _change(self, name: str, end: int, found: Diagnosis, statistic: float, threshold: float) -> Change:
        index, interval = end - found.age, (end - found.ages[1], end - found.ages[0])
        undone = self._memory.departures.note(index, found)
        return Change(
            index, end - 1, interval, name, statistic, threshold, self._bound(), found.fields, undone
        )

    def _exceedance(self) -> float:
        applies = self._settings.baseline is None and not self._settings.exact
        return float(self._memory.readings[EXCEEDANCE] - EXCEEDANCE_PENALTY) if applies else 0.0

    def _reading(self, name: str) -> tuple[float, float]:
        """A detector's statistic and threshold, both on the scale of d_k."""
        settings, baseline, readings = self._settings, self._memory.baseline, self._memory.readings.tolist()
        if settings.exact and name == "scan":
            return readings[KERNEL], self._bound()
        if settings.exact and name == "two_sample":
            sizes = baseline.sizes if baseline else (LATEST, LATEST)
            return readings[DISTANCE], two_sample_bound(*sizes, alpha=settings.alpha)
        if name == "scan":
            evidence = max(readings[SCORES], readings[KERNEL] - GAUSSIAN_PENALTY)
        else:
            evidence = readings[SPHERE] if name == "sphere" else max(readings[TWO_SAMPLE], self._exceedance())
        return settings.on_scale(evidence), settings.on_scale(self._limits[name])

    def _bound(self) -> float:
        regime, settings = self._memory.regime, self._settings
        return settings.bound(int(regime.window.size[0]) if settings.exact and regime else settings.window)


def _in_season(change: Change, offsets: Floats) -> Change:
    """The change with its levels as they stand at that time of the cycle."""
    fields = []
    for field in change.fields:
        offset = float(offsets[field.column]) * (field.aspect in ("level", "shape"))
        fields.append(replace(field, before=field.before + offset, after=field.after + offset))
    return replace(change, fields=tuple(fields))
