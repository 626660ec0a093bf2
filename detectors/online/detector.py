"""The online detector: three tests on one stream, and one change for whichever fires first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import two_sample_bound
from detectors.compiled import Array, Floats
from detectors.online.baseline import LATEST
from detectors.online.diagnosis import Diagnosis, diagnose, effect_size, exceedance, excursion_end
from detectors.online.history import BLOCK, STEP
from detectors.online.memory import NEVER, Memory
from detectors.online.prediction import best_filters, long_run_ratio
from detectors.online.results import Change, Status
from detectors.online.scores import Scorer
from detectors.online.season import Season
from detectors.online.settings import DETECTORS, EXCEEDANCE_PENALTY, GAUSSIAN_PENALTY, Settings, as_rows
from detectors.online.state import flatten, rebuild

RECHECK = 16  # Rows before a change that fell short of `min_effect` is looked at again.
CLEARING = 0.5  # A stream is back at its pinned baseline below this share of the threshold.
WARINESS = 3.0  # How much more a field must drift for the next alarm, after each one.
DEPENDENT_RETURN = 2.0  # And more again where rows lean on their neighbours.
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
        pinned = None if baseline is None else as_rows(baseline, "baseline")
        self._settings = Settings(window, threshold, alpha, tuple(detectors), pinned, min_effect, season)
        self._memory = Memory.empty(self._settings, 0 if pinned is None else pinned.shape[1])
        self.false_alarm_every = false_alarm_every

    @property
    def false_alarm_every(self) -> float:
        return self._false_alarm_every

    @false_alarm_every.setter
    def false_alarm_every(self, observations: float) -> None:
        self._limits = self._settings.limits(observations)
        self._false_alarm_every = observations

    def update(self, rows: ArrayLike, times: ArrayLike | None = None) -> list[Change]:
        """Takes a 2-D batch or one 1-D observation, and returns the changes that it reveals.

        NaN and infinity are missing values. Later rows may have more columns, on the right. `times`
        place the rows in the season, and default to their indices. How a stream is cut into batches
        makes no difference.
        """
        batch, memory = as_rows(rows, "rows"), self._memory
        if batch.shape[1] != memory.history.width and len(batch):
            memory.widen(batch.shape[1], self._settings)
        if memory.season is None:
            return self._take(batch)
        clock = memory.history.count + np.arange(len(batch)) if times is None else np.ravel(times)
        if len(clock) != len(batch) or not np.isfinite(clock).all():
            raise ValueError(f"times must hold one finite number for each of the {len(batch)} rows")
        return self._take_seasonal(batch, clock / self._settings.season, memory.season)

    def status(self) -> Status:
        memory, readings = self._memory, {name: self._reading(name) for name in self._settings.detectors}
        statistics, thresholds = ({name: pair[i] for name, pair in readings.items()} for i in range(2))
        watching = memory.fitted > 0
        return Status(memory.history.count, watching, statistics, thresholds, self._bound(), memory.differs)

    def state(self) -> dict[str, Array]:
        """All that has been learnt, as plain arrays."""
        return flatten(self._memory) | {"settings": self._settings.fingerprint()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Carries on from a `state`. `false_alarm_every`, `detectors` and `min_effect` may have changed."""
        self._settings.check_fits(state["settings"])
        self._memory = rebuild(Memory, state)

    def _take_seasonal(self, rows: Floats, cycles: Floats, season: Season) -> list[Change]:
        changes = []
        while len(rows):
            seasonal = season.shape.any(axis=0)
            count = season.learn(rows, cycles)
            if (season.shape.any(axis=0) != seasonal).any():
                self._memory.start_afresh(self._settings)
            offsets, first = season.offsets(cycles[:count]), self._memory.history.count
            for change in self._take(rows[:count] - offsets):
                changes.append(_in_season(change, offsets[change.detected_index - first]))
            rows, cycles = rows[count:], cycles[count:]
        return changes

    def _take(self, rows: Floats) -> list[Change]:
        """Feeds the rows block by block, so that all work happens at fixed indices."""
        memory, history = self._memory, self._memory.history
        changes: list[Change] = []
        while len(rows):
            rows = rows[history.append(rows) :]
            if history.count - memory.scanned >= STEP:
                changes += self._scan()
                if history.count % BLOCK == 0:
                    changes += self._end_block()
        return changes

    def _scan(self) -> list[Change]:
        memory, history = self._memory, self._memory.history
        first, end = memory.scanned, history.count - history.count % STEP
        memory.scanned = end
        if (regime := memory.regime) is None:
            return []
        scores = regime.score(history.open_block, first % BLOCK, end - first)
        limit = self._limits["scan"] if self._settings.scans_scores else inf
        while first < end:
            taken = regime.scan.run(scores, first, memory.layout, memory.past, limit=limit)
            first, scores = first + taken, scores[taken:]
            evidence, age = regime.scan.best.tolist()
            if evidence > limit and (changes := self._alarm("scan", first, int(age))):
                return changes
        return []

    def _end_block(self) -> list[Change]:
        memory, count = self._memory, self._memory.history.count
        changes = self._slow_tests()
        memory.past.advance(count // BLOCK)
        if count >= memory.refit:
            burst = None
            if memory.regime is None and (ended := self._burst_end()) is not None:
                changes += ended
                burst, memory.start = memory.changed, memory.earlier_start
            memory.fit(self._settings, burst)
        return changes

    def _slow_tests(self) -> list[Change]:
        memory, settings, count = self._memory, self._settings, self._memory.history.count
        age = memory.regime.slide(settings, memory.past) if memory.regime else 0
        if memory.baseline:
            memory.baseline.compare(memory.history.open_block, memory.layout)
        if settings.baseline is None:
            memory.extremes.compare(memory.history.open_block)
        firing, known = [], False
        if settings.baseline is not None:
            # The scan has already told of a difference that follows its alarm.
            known = memory.differs or count - memory.changed < settings.window
            level, memory.differs = CLEARING if memory.differs else 1, False
        for name in settings.detectors:
            statistic, threshold = self._reading(name)
            if known and name != "scan":
                memory.differs |= statistic > level * threshold
            elif statistic > threshold and memory.regime:
                firing.append(name)
        return self._alarm(firing[0], count, age if firing[0] == "scan" else LATEST) if firing else []

    def _alarm(self, name: str, end: int, hint: int) -> list[Change]:
        """The change that a detector saw, about `hint` rows before `end`, unless it is too small."""
        memory, settings = self._memory, self._settings
        if end < memory.recheck:
            return []
        rows = memory.history.rows(max(memory.start, end - settings.window), end)
        extremes, baseline = memory.extremes, memory.baseline
        if (
            name == "two_sample"
            and not settings.exact
            and extremes.greatest - EXCEEDANCE_PENALTY > self._limits[name]
        ):
            found = exceedance(rows, extremes.beyond, extremes.evidence)
            before = rows[: -found.age]
        elif name != "scan" and baseline:
            before, rows = baseline.sample, np.concatenate([baseline.sample, rows])
            scores = baseline.scorer.score(rows)
            found = diagnose(rows, scores, baseline.discount[:-1], hint, len(rows) - len(before), before)
        else:
            assert memory.regime
            scores = memory.regime.scorer.started_at(rows).score(rows)
            found = diagnose(rows, scores, memory.past.discount_at(hint), hint, 4 * hint + BLOCK)
            before = rows[: -found.age]
        # Two standard errors keep a small change from passing on a lucky start.
        if settings.min_effect and effect_size(found.fields, before) < settings.min_effect + 2 / sqrt(
            found.age
        ):
            memory.recheck = end + RECHECK
            return []
        change = self._change(name, end, found, self._reading(name), before)
        if name != "scan":
            memory.wariness[[field.column for field in found.fields]] *= WARINESS
            memory.differs = settings.baseline is not None
        memory.restart(change.change_index, end, settings)
        return [change]

    def _burst_end(self) -> list[Change] | None:
        """If the last change is over already: the change back, where the evidence for it is strong."""
        memory, settings, count = self._memory, self._settings, self._memory.history.count
        if memory.changed == -NEVER or not settings.scans_scores:
            return None
        rows = memory.history.rows(memory.earlier_start, count)
        first, seen = (index - count + len(rows) for index in (memory.changed, memory.start))
        if first < BLOCK // 2 or count - memory.changed >= settings.window:
            return None
        scores = Scorer.fit(rows[:first]).score(rows)
        end, evidence = excursion_end(scores, first, seen)
        if evidence <= self._limits["scan"]:
            return None
        ratio = long_run_ratio(best_filters(memory.filter_evidence)).max()
        if evidence <= RETURN_MARGIN * np.clip(ratio, 1, DEPENDENT_RETURN) * self._limits["scan"]:
            memory.departures.keep(int(np.count_nonzero(memory.departures.indices < memory.changed)))
            return []
        undiscounted = np.ones(scores.shape[1], np.float32)
        found = diagnose(rows[first:], scores[first:], undiscounted, len(rows) - end, len(rows) - first)
        reading = settings.on_scale(evidence), settings.on_scale(self._limits["scan"])
        return [self._change("scan", count, found, reading, rows[first:end])]

    def _change(
        self, name: str, end: int, found: Diagnosis, reading: tuple[float, float], before: Floats
    ) -> Change:
        index, interval = end - found.age, (end - found.ages[1], end - found.ages[0])
        undone = self._memory.departures.note(index, found.fields, before)
        return Change(index, end - 1, interval, name, *reading, self._bound(), found.fields, undone)

    def _reading(self, name: str) -> tuple[float, float]:
        """A detector's statistic and threshold, both on the scale of d_k."""
        settings, regime, baseline = self._settings, self._memory.regime, self._memory.baseline
        if name == "scan":
            if settings.exact:
                return regime.statistic if regime else 0.0, self._bound()
            evidence = max(regime.scan.best[0], regime.statistic - GAUSSIAN_PENALTY) if regime else 0.0
        elif name == "two_sample" and settings.exact:
            sizes = baseline.sizes if baseline else (LATEST, LATEST)
            return baseline.distance if baseline else 0.0, two_sample_bound(*sizes, alpha=settings.alpha)
        elif name == "two_sample":
            exceedance = self._memory.extremes.greatest - EXCEEDANCE_PENALTY if regime else 0.0
            evidence = max(baseline.evidence if baseline else 0.0, exceedance)
        else:
            evidence = baseline.emptied if baseline else 0.0
        return settings.on_scale(evidence), settings.on_scale(self._limits[name])

    def _bound(self) -> float:
        regime, settings = self._memory.regime, self._settings
        return settings.bound(len(regime.window.points) if settings.exact and regime else settings.window)


def _in_season(change: Change, offsets: Floats) -> Change:
    """The change with its levels as they stand at that time of the cycle."""
    fields = []
    for field in change.fields:
        offset = float(offsets[field.column]) * (field.aspect in ("level", "shape"))
        fields.append(replace(field, before=field.before + offset, after=field.after + offset))
    return replace(change, fields=tuple(fields))
