"""The online detector: three tests on one stream, and one change for whichever fires first."""

from collections.abc import Mapping, Sequence
from math import inf, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detectors.bounds import two_sample_bound
from detectors.compiled import Array, Floats
from detectors.online.baseline import LATEST
from detectors.online.diagnosis import Diagnosis, diagnose, effect_size, excursion_end, returns_to
from detectors.online.memory import Memory
from detectors.online.restlessness import BLOCK, STEP, scale_of
from detectors.online.results import Change, Status
from detectors.online.scores import Scorer
from detectors.online.season import Season
from detectors.online.settings import DETECTORS, Settings, as_rows
from detectors.online.state import flatten, rebuild

WARM_UP = 3 * BLOCK
SETTLING = 32  # Rows after an alarm before the new state is learnt, at the next block.
RECHECK = 16  # Rows before a change that fell short of `min_effect` is looked at again.
PINNED_RATIO = 12.0  # However slowly a field wanders, it counts against a pinned baseline.
CLEARING = 0.25  # A stream is back at its pinned baseline below this share of the threshold.
WARINESS = 3.0  # How much more a field must drift for the next alarm, after each one.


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
        self._memory = Memory.empty(self._settings, 0 if pinned is None else pinned.shape[1], WARM_UP)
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
        if batch.shape[1] != memory.ring.shape[1] and len(batch):
            memory.widen(batch.shape[1], self._settings)
        if memory.season is None:
            return self._take(batch)
        clock = (
            memory.count + np.arange(len(batch)) if times is None else np.asarray(times, float).reshape(-1)
        )
        if len(clock) != len(batch) or not np.isfinite(clock).all():
            raise ValueError(f"times must hold one finite number for each of the {len(batch)} rows")
        return self._take_seasonal(batch, clock / self._settings.season, memory.season)

    def status(self) -> Status:
        memory = self._memory
        statistics = {name: self._statistic(name) for name in self._settings.detectors}
        thresholds = {name: self._threshold(name) for name in self._settings.detectors}
        return Status(memory.count, memory.fitted > 0, statistics, thresholds, self._bound(), memory.differs)

    def state(self) -> dict[str, Array]:
        """All that has been learnt, as plain arrays."""
        return flatten(self._memory) | {"settings": self._settings.fingerprint()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Carry on from a `state`. Only `false_alarm_every`, `detectors` and `min_effect` may have changed."""
        self._settings.check_fits(state["settings"])
        self._memory = rebuild(Memory, state)

    def _take_seasonal(self, rows: Floats, cycles: Floats, season: Season) -> list[Change]:
        changes = []
        while len(rows):
            seasonal = season.shape.any(axis=0)
            count = season.learn(rows, cycles)
            if (season.shape.any(axis=0) != seasonal).any():
                self._memory.start_afresh(self._settings, WARM_UP)
            changes += self._take(rows[:count] - season.offsets(cycles[:count]), cycles[:count])
            rows, cycles = rows[count:], cycles[count:]
        return changes

    def _take(self, rows: Floats, cycles: Floats | None = None) -> list[Change]:
        """Feeds the rows block by block, so that all work happens at fixed indices."""
        memory = self._memory
        changes: list[Change] = []
        taken = 0
        while taken < len(rows):
            taken += memory.append(rows[taken:], None if cycles is None else cycles[taken:])
            if memory.count - memory.scanned >= STEP:
                changes += self._scan()
                if memory.count % BLOCK == 0:
                    changes += self._end_block()
        return changes

    def _scan(self) -> list[Change]:
        memory = self._memory
        end = memory.count - memory.count % STEP
        first, memory.scanned = memory.scanned, end
        if (regime := memory.regime) is None:
            return []
        scores = regime.score(memory.slice(first, end), first)
        while len(scores):
            limit = self._limits["scores"] if first >= memory.recheck else inf
            until = len(scores) if first >= memory.recheck else memory.recheck - first
            taken = regime.scan.run(scores[:until], first, memory.layout, memory.past, 0, limit)
            first, scores = first + taken, scores[taken:]
            evidence, age = regime.scan.best
            if evidence > limit and (changes := self._alarm("scan", first, int(age))):
                return changes
        return []

    def _end_block(self) -> list[Change]:
        memory = self._memory
        changes = self._slow_tests()
        memory.past.advance(memory.count)
        if memory.count >= memory.refit:
            if memory.regime is None and memory.alarmed > memory.start:
                changes += self._close_excursion()
            memory.fit(self._settings)
        return changes

    def _slow_tests(self) -> list[Change]:
        memory, settings = self._memory, self._settings
        regime, baseline = memory.regime, memory.baseline
        age = LATEST
        if regime is not None:
            age = regime.slide(settings, memory.past)
        if baseline is not None:
            distance, two_sample, sphere = baseline.compare(
                memory.slice(memory.count - BLOCK, memory.count), memory.layout
            )
            memory.evidence[:] = distance if settings.exact else two_sample, sphere
        if regime is None:
            return []
        ratios = {name: self._statistic(name) / self._threshold(name) for name in settings.detectors}
        firing = [name for name, ratio in ratios.items() if ratio > 1]
        if settings.baseline is not None:
            ratio = max(ratios.get("two_sample", 0), ratios.get("sphere", 0))
            known = memory.differs or memory.count - memory.alarmed < settings.window
            firing = [name for name in firing if name == "scan" or not known]
            memory.differs = (ratio > 1 and known) or (memory.differs and ratio**2 > CLEARING)
        if not firing:
            return []
        return self._alarm(firing[0], memory.count, age if firing[0] == "scan" else LATEST)

    def _alarm(self, name: str, end: int, hint: int) -> list[Change]:
        memory, settings = self._memory, self._settings
        rows = memory.recent(settings.window, end)
        if name == "scan" and memory.regime is not None:
            scores = memory.regime.scorer.started_at(rows).score(rows)
            discount = memory.past.discount[min(scale_of(hint), len(memory.past.discount) - 1)]
            oldest = 4 * hint + BLOCK
        else:
            assert memory.baseline is not None
            oldest, rows = len(rows), np.concatenate([memory.baseline.sample, rows])
            scores, discount = memory.baseline.scorer.score(rows), memory.baseline.discount[:-1]
        found = diagnose(rows, scores, discount, hint, oldest)
        before = rows[: -found.age] if name == "scan" else rows[: len(rows) - oldest]
        # Two standard errors keep a small change from passing on a lucky start.
        if (
            settings.min_effect
            and effect_size(found.fields, before) - 2 / sqrt(found.age) < settings.min_effect
        ):
            memory.recheck = end + RECHECK
            return []
        change = self._change(name, end, found, self._statistic(name), before)
        if name != "scan":
            memory.wariness[[field.column for field in found.fields]] *= WARINESS
            memory.differs = settings.baseline is not None
        memory.restart(change.change_index, end, end + SETTLING, settings)
        return [change]

    def _close_excursion(self) -> list[Change]:
        """If the last change is over already, resumes the state before it, and learns that such things happen."""
        memory = self._memory
        rows = memory.slice(
            max(memory.earlier_start, memory.count - memory.depth(self._settings.window)), memory.count
        )
        origin = memory.count - len(rows)
        first = memory.start - origin
        if first < BLOCK // 2:
            return []
        scores = Scorer.fit(rows[:first], np.zeros((rows.shape[1], 2))).score(rows)
        if (ended := excursion_end(scores, first, memory.alarmed - origin)) is None:
            return []
        end, evidence = ended
        found = diagnose(
            rows[first:],
            scores[first:],
            np.ones(scores.shape[1], np.float32),
            len(rows) - end,
            len(rows) - first - 1,
        )
        memory.learn_from, memory.start = memory.start, memory.earlier_start
        if evidence <= self._limits["scores"]:
            return []
        return [self._change("scan", memory.count, found, self._settings.on_scale(evidence), rows[first:end])]

    def _change(self, name: str, end: int, found: Diagnosis, statistic: float, before: Floats) -> Change:
        memory = self._memory
        index, interval = end - found.age, (end - found.ages[1], end - found.ages[0])
        undone = next((i for i, rows in memory.departures() if returns_to(found.fields, rows)), None)
        memory.note_change(index, before, undone)
        fields = memory.in_season(found.fields, index)
        return Change(
            index, end - 1, interval, name, statistic, self._threshold(name), self._bound(), fields, undone
        )

    def _statistic(self, name: str) -> float:
        memory, settings = self._memory, self._settings
        if name != "scan":
            value = float(memory.evidence[DETECTORS.index(name) - 1])
            return value if settings.exact and name == "two_sample" else settings.on_scale(value)
        if memory.regime is None:
            return 0.0
        if settings.exact:
            return memory.regime.statistic
        joint = memory.regime.statistic + self._limits["scores"] - self._limits["gaussian"]
        return settings.on_scale(max(memory.regime.scan.best[0], joint))

    def _threshold(self, name: str) -> float:
        baseline, settings = self._memory.baseline, self._settings
        if not settings.exact or name == "sphere":
            return settings.on_scale(self._limits[name])
        if name == "scan":
            return self._bound()
        sizes = (LATEST, LATEST) if baseline is None else baseline.sizes
        return two_sample_bound(sizes[0], max(sizes[1], 1), alpha=settings.alpha)

    def _bound(self) -> float:
        regime, settings = self._memory.regime, self._settings
        return settings.bound(len(regime.window.points) if settings.exact and regime else settings.window)
