"""All that the online detector holds of one stream."""

import numpy as np

from detectors.arena import Arena
from detectors.compiled import Array, Floats
from detectors.online.baseline import Baseline
from detectors.online.history import BLOCK, NEVER, STEP, History
from detectors.online.loop import NO_STAGES, Clock, Stages
from detectors.online.scores import FOLDED, MOST_UNFOLDED, POOLED, as_points, by_field
from detectors.online.settings import Settings
from detectors.online.splits import Splits
from detectors.online.steps import WARM_UP
from detectors.season import FEWEST_BINS, Season, count_bins

FIRST_FIT = 32  # Rows after its change from which a field's ranks are learnt anew.
SHORT_CYCLES = 4  # In a row. One wild timestamp makes two.
NO_SPLITS = Splits.none()


class Stream:
    __match_args__ = (
        *("clock", "stages", "season", "splits", "changed", "since", "fitted", "changes"),
        *("joint_since", "reviewed", "due", "turned", "short_cycles"),
    )

    def __init__(self, settings: Settings, width: int) -> None:
        self.clock = Clock(0, 0, 0, 0)
        self.arena = Arena(Stages.empty(width, settings.window, settings.kept_rows), NO_STAGES)
        self.season = Season.unknown(0, width)
        self.splits = NO_SPLITS  # They are kept up only under the bound.
        self.changed = np.zeros(width, np.int64)  # Per field, the row where its present state began,
        self.since = np.zeros(width, np.int64)  # where its last alarm came, which picked the rows before it,
        self.fitted = np.zeros(width, np.int64)  # and where its quantiles were last taken.
        self.changes = np.zeros(width)  # How many it has had lately.
        self.joint_since = 0  # The same as `since`, for the tests on whole rows.
        self.reviewed = 0  # Where dependence was last estimated,
        self.due = WARM_UP  # and where it is to be next.
        self.turned = 0  # Where the season's last cycle of more than a few rows ended,
        self.short_cycles = 0  # and how many have come since.

    @property
    def stages(self) -> Stages:
        return self.arena.tree

    @stages.setter
    def stages(self, stages: Stages) -> None:
        self.arena.tree = stages

    @property
    def width(self) -> int:
        return len(self.since)

    def rows(self, end: int, most: int = NEVER) -> tuple[Floats, Floats]:
        """The kept rows up to `end`: as they were observed, and without their season."""
        observed, residuals = (
            self.stages.history.rows(end - most, end, self.clock.stored),
            self.stages.residuals,
        )
        if not residuals.capacity:
            return observed, observed
        return observed, residuals.rows(end - len(observed), end, self.clock.seasoned)

    def expected(self) -> Floats:
        """Each field's level by the season, at the last row that was looked at."""
        return self.season.expected(self.stages.arrivals.times[(self.clock.scanned - 1) % BLOCK])

    def seasonal_scale(self) -> Floats:
        """What each field's residuals were divided by, at that row."""
        scale, at = self.season.profile.scale, self.stages.arrivals.bins[(self.clock.scanned - 1) % BLOCK]
        return np.nan_to_num(scale[at], nan=1) if len(scale) else np.ones(self.width)

    def move_splits(self, settings: Settings) -> None:
        """Takes the block that has just closed."""
        if len(self.stages.window.sums):
            points = self.points(self.stages.scan.block, settings)
            self.splits = self.splits.moved_on(points, settings.window, self.stages.window.kernel)

    def all_splits(self, settings: Settings) -> Splits:
        """Of the window, with the rows of the open block too."""
        window, arrived = self.stages.window, self.clock.scanned - self.clock.closed
        if not len(window.sums):
            return NO_SPLITS
        points = self.points(self.stages.scan.block, settings)[:, :arrived]
        if settings.exact:
            return self.splits.moved_on(points, settings.window, window.kernel)
        return NO_SPLITS.moved_on(np.hstack([window.in_order(), points]), settings.window, window.kernel)

    def restart(self, columns: Array, changed: int, settings: Settings, news: Array | None = None) -> None:
        """These fields have changed. What they have shown of their dependence and their steps stays."""
        now, stages = self.clock.scanned, self.stages
        self.changes[columns] *= np.exp((self.since[columns] - now) / settings.window)
        self.changes[columns if news is None else news] += 1
        self.changed[columns], self.since[columns], self.fitted[columns] = changed, now, 0
        stages.steps.restart(columns, settings.window)
        by_field(stages.scan.start)[columns] = NEVER
        self.restart_joint(settings)

    def restart_joint(self, settings: Settings) -> None:
        if settings.baseline is None:
            self.stages = self.stages._replace(baseline=Baseline.none())
        self.joint_since = self.clock.scanned
        self.stages.scan.start[:POOLED] = NEVER
        self.stages.readings.evidence[:] = 0
        self.splits = NO_SPLITS
        if settings.exact:
            self.stages.readings.baseline_mmd[:] = 0
        if self.reviewed:
            self.due = min(self.due, self.joint_since + FIRST_FIT)

    def forget(self, columns: Array, settings: Settings) -> None:
        """These fields begin afresh, as if they were new and had never been missing."""
        self.restart(columns, self.clock.scanned, settings)
        self.since[columns] += BLOCK  # Rows that wait for a look may still be of the old kind.
        self.stages.steps.forget(columns)
        self.changes[columns] = by_field(self.stages.reference.weight)[columns] = 0

    def points(self, scores: Array, settings: Settings) -> Array:
        return as_points(scores, self.width if settings.exact or self.width <= MOST_UNFOLDED else FOLDED)

    def turn(self, settings: Settings) -> None:
        """Opens the cycle of the season that the next row belongs to."""
        assert settings.period
        if not len(self.season.cycle.counts):
            self.season = Season.unknown(count_bins(settings.period), self.width)
        season, before, now = self.season, self.season.applies, self.clock.seasoned
        self.short_cycles, self.turned = (self.short_cycles + 1) * (now - self.turned < FEWEST_BINS), now
        if settings.season == "auto" and self.short_cycles > SHORT_CYCLES and not before.any():
            season.number = np.inf  # So few rows show no day, and would only cost time. A review looks again.
            return
        season.turn(float(np.floor(self.stages.arrivals.times[now % BLOCK])))
        self.predict(settings)
        if season.applies.any() and not self.stages.residuals.capacity:
            residuals = History.empty(settings.kept_rows, self.width)
            residuals.fill(self.rows(now)[0], now)
            self.stages = self.stages._replace(residuals=residuals)
        if settings.baseline is None:
            self.restart_ranks(np.flatnonzero(season.applies & ~before), settings)

    def predict(self, settings: Settings) -> None:
        self.season.predict(settings.tuning.season_correlation, settings.tuning.schedule_margin)
        if settings.baseline is not None:  # Its rows have no times, so the stream's must keep their season.
            level, slope, scale, centre, _ = self.season.profile
            level[:], slope[:], scale[:], centre[:] = 0, 0, scale / scale, 0

    def drop_season(self, settings: Settings) -> None:
        self.restart_ranks(np.flatnonzero(self.season.applies), settings)
        self.season = Season.unknown(0, self.width)
        self.stages.arrivals.bins[:], self.stages.arrivals.times[:] = -1, np.nan

    def restart_ranks(self, columns: Array, settings: Settings) -> None:
        """The ranks of these fields are of other residuals from now on. The step test goes on as it was."""
        if len(columns):
            self.since[columns], self.fitted[columns] = self.clock.scanned + STEP, 0
            by_field(self.stages.scan.start)[columns] = NEVER
            by_field(self.stages.reference.weight)[columns] = -self.stages.history.capacity
            self.restart_joint(settings)
