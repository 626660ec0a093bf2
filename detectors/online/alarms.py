"""Drives the compiled loop, and does what it stops for: alarms, returns, the season and reviews."""

from collections.abc import Hashable, Sequence
from math import inf, log

import numpy as np

from detectors.bounds import two_sample_bound
from detectors.compiled import Floats, quietly
from detectors.online import learning, warm_up
from detectors.online.diagnosis import Diagnosis, diagnose
from detectors.online.history import BLOCK, NEVER, STEP
from detectors.online.location import Place
from detectors.online.loop import Clock, Stop, Test, run
from detectors.online.results import Change
from detectors.online.rhythm_watch import RhythmWatch
from detectors.online.settings import Settings
from detectors.online.steps import MOST_EVIDENCE
from detectors.online.stream import Stream
from detectors.online.verdicts import Judgement, Verdicts

TESTS = {
    "scan": [Test.STEPS, Test.SCORES, Test.LEVELS, Test.PAIRS, Test.GRAM],
    "two_sample": [Test.MAHALANOBIS, Test.BASELINE_SCORES, Test.BASELINE_KERNEL],
    "sphere": [Test.SPHERES],
}
BOUNDED = {"scan": Test.GRAM, "two_sample": Test.BASELINE_KERNEL}
CLEARING = 0.5  # A stream is back at its pinned baseline below this share of the threshold.
NEARLY = 0.6  # From this share of the threshold between two blocks, the Gram scan tries every split.
DONE = Stop.DONE.value


class Alarms:
    def __init__(
        self, settings: Settings, stream: Stream, verdicts: Verdicts, rhythm: RhythmWatch, every: float
    ) -> None:
        """`every` is the mean number of rows between false alarms."""
        self.settings, self.stream, self.verdicts, self.rhythm = settings, stream, verdicts, rhythm
        self._every, self._limit = every, log(every)
        self._scans = "scan" in settings.active and not settings.exact
        self._groups: Sequence[Hashable] = ()
        self.plan()

    def plan(self) -> None:
        """Sets where the loop has to stop: at which evidence, and from which row at the end of any block."""
        settings, differs, shifts = self.settings, self.verdicts.differs, self.verdicts.returns.shifts
        self._limits = np.full(len(Test), inf)
        for name in settings.active:
            # A difference from a pinned baseline is no news while it lasts.
            if not (settings.exact and name in BOUNDED) and (name == "scan" or not differs):
                self._limits[TESTS[name]] = self._limit
        self._limits[Test.GRAM] *= NEARLY
        self._due = (
            0
            if settings.exact or differs
            else min(self.stream.due, self.rhythm.due if self._scans else NEVER)
        )
        if any(shift.is_plain for shift in shifts):
            closed = self.stream.clock.closed
            every = BLOCK if closed - shifts[-1].change_index < 4 * BLOCK else 4 * BLOCK
            self._due = min(self._due, (closed // every + 1) * every)

    def take(self, rows: Floats, cycles: Floats, groups: Sequence[Hashable]) -> list[Change]:
        """All work happens at fixed indices: at the end of a look, of a block or of a cycle."""
        stream, settings, self._groups = self.stream, self.settings, groups
        changes: list[Change] = []
        while True:
            season, (buffer, layout) = stream.season, stream.arena.packed()
            stop, taken, clock = run(
                buffer, layout, stream.clock, rows, cycles, season.cycle, season.profile, season.number,
                stream.joint_since, self._due, self._limits, settings.window, settings.tuning,
            )  # fmt: skip
            stream.clock = Clock._make(clock)
            if stop == DONE:
                stream.arena.close()
                return changes
            rows, cycles = rows[taken:], cycles[taken:]
            changes += self._decide(Stop(stop))
            self.plan()

    def reading(self, name: str) -> tuple[float, float]:
        """A detector's statistic and threshold: its greatest evidence, or d_k if it is held to a bound."""
        stages, settings = self.stream.stages, self.settings
        if settings.exact and name == "scan":
            return self.stream.splits.mmd(), self.bound()
        if settings.exact and name == "two_sample":
            bound = two_sample_bound(*stages.baseline.sizes, alpha=settings.alpha)
            return float(stages.readings.baseline_mmd[0]), bound
        return float(stages.readings.evidence[TESTS[name]].max()), self._limit

    def bound(self) -> float:
        size = len(self.stream.splits.earlier)
        return self.settings.bound(size if size >= BLOCK // 2 else self.settings.window)

    @quietly
    def _decide(self, stop: Stop) -> list[Change]:
        stream, verdicts, settings = self.stream, self.verdicts, self.settings
        if stop == Stop.CYCLE:
            stream.turn(settings)
            return []
        if stop == Stop.BLOCK and settings.exact:
            stream.move_splits(settings)
        if stop == Stop.BLOCK and verdicts.differs:
            self._follow_difference()
        changes = self._alarm(*firing) if (firing := self._firing(stop)) else []
        if stop == Stop.LOOK:
            return changes
        if self._scans:
            if not stream.reviewed and settings.baseline is None:
                changes += self._check_warm_up()
            elif not changes and (back := verdicts.look_for_return(stream, self._limit, settings)):
                changes.append(self._change(back[0], "scan", back[1], self._limit))
            if stream.clock.closed >= self.rhythm.due:
                changes += self._check_rhythm()
        if stream.clock.closed >= stream.due:
            learning.review(stream, settings)
        return changes

    def _firing(self, stop: Stop) -> tuple[str, Test] | None:
        passed = (self.stream.stages.readings.evidence > self._limits).tolist()
        for name in self.settings.active:
            if self.settings.exact and name in BOUNDED:
                statistic, bound = self.reading(name)
                passed[BOUNDED[name]] = statistic > bound and (name == "scan" or not self.verdicts.differs)
            if name == "scan" and stop == Stop.BLOCK and passed[Test.GRAM]:
                passed[Test.GRAM] = self._try_all_splits() > self._limit or self.settings.exact
            for test in TESTS[name]:
                if passed[test] and (test >= Test.PAIRS) == (stop == Stop.BLOCK):
                    return name, test
        return None

    def _try_all_splits(self) -> float:
        readings, law = self.stream.stages.readings, self.stream.stages.window.kernel.law
        evidence, age = self.stream.all_splits(self.settings).best(law, readings.discount[0])
        readings.evidence[Test.GRAM], readings.ages[Test.GRAM] = evidence, age
        return evidence

    def _alarm(self, name: str, test: Test) -> list[Change]:
        stream, verdicts, settings = self.stream, self.verdicts, self.settings
        now, reading = stream.clock.scanned, self.reading(name)
        if now < verdicts.recheck:
            return []
        against_pinned = name != "scan" and settings.baseline is not None
        # The scan has just reported what makes the stream differ.
        is_told = (
            against_pinned and bool(verdicts.returns.shifts) and now - stream.joint_since < settings.window
        )
        found = None if is_told else diagnose(stream, test, self._limit, settings)
        verdict = verdicts.judge(stream, found, settings) if found else None
        if against_pinned and (is_told or verdict):
            verdicts.differs, verdicts.differed = True, now
        return [self._change(verdict, name, *reading)] if verdict else []

    def _follow_difference(self) -> None:
        stream, verdicts = self.stream, self.verdicts
        readings = [self.reading(name) for name in self.settings.active if name != "scan"]
        if any(statistic > CLEARING * threshold for statistic, threshold in readings):
            verdicts.differed = stream.clock.closed
        verdicts.differs = stream.clock.closed - max(verdicts.differed, stream.joint_since) < 4 * BLOCK
        self.plan()

    def _check_warm_up(self) -> list[Change]:
        stream, settings = self.stream, self.settings
        found, evidence = warm_up.find_step(stream, self._limit, settings) or (None, 0.0)
        if not (found and (verdict := self.verdicts.judge(stream, found, settings))):
            return []
        change = self._change(verdict, "scan", evidence, self._limit)
        stream.since[found.restarts] = stream.joint_since = -(-change.change_index // STEP) * STEP
        return [change]

    def _check_rhythm(self) -> list[Change]:
        end = self.rhythm.due = self.stream.clock.closed
        if not (found := self.rhythm.check(self.stream.rows(end, self.settings.reach)[0], self._every)):
            return []
        place = Place(end - found.change_index, (end - found.interval[1], end - found.interval[0]))
        columns = np.array([field.column for field in found.fields])
        verdict = Judgement(Diagnosis(place, np.ones(0), [], columns), found.fields, None)
        return [self._change(verdict, "scan", found.evidence, found.threshold)]

    def _change(self, verdict: Judgement, name: str, statistic: float, threshold: float) -> Change:
        stream, end, (age, (youngest, oldest), _) = (
            self.stream,
            self.stream.clock.scanned,
            verdict.found.place,
        )
        change = Change(
            change_index=end - age,
            detected_index=end - 1,
            change_interval=(max(end - oldest, 0), end - youngest),
            detector=name,
            statistic=min(statistic, MOST_EVIDENCE),
            threshold=threshold,
            bound=self.bound(),
            fields=verdict.fields,
            reverts=verdict.reverts,
            mmd=stream.all_splits(self.settings).mmd(),
        )
        news = np.array([field.column for field in verdict.fields if verdict.reverts is None], np.int64)
        restarts = verdict.found.restarts
        if len(self._groups) == stream.width:
            changed = {self._groups[column] for column in restarts}
            restarts = np.flatnonzero([label in changed for label in self._groups])
        stream.restart(restarts, end - age, self.settings, news)
        self.rhythm.restart(end - age)
        return change
