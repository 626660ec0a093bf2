"""All that the online detector holds of one stream, and how it learns the stream anew."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats, quietly
from detectors.online.baseline import LATEST, Baseline, compare
from detectors.online.departures import Departures
from detectors.online.extremes import Extremes
from detectors.online.history import BLOCK, STEP, History, widened
from detectors.online.loop import EXCEEDANCE, READINGS, SCANNED, STORED
from detectors.online.prediction import FILTERS, best_filters, filter_gains, long_run_ratio, wanders
from detectors.online.regime import Regime
from detectors.online.restlessness import MEMORY, Restlessness
from detectors.online.scores import Layout, Scorer, layout
from detectors.online.season import Season
from detectors.online.settings import Settings
from detectors.online.state import moved_into
from detectors.samples import evenly

WARM_UP = 3 * BLOCK
SETTLING = 36  # Rows after an alarm before the new state is learnt, at the end of their block.
# A state is fitted whenever its age has doubled, and in the end every so many windows.
DEPENDENT_REFIT, INDEPENDENT_REFIT = 2, 8
FILTER_MEMORY = 3000  # Rows over which the evidence for each forecast filter fades.
PINNED_ROWS = 8192  # More add little, and each key pays for them.
PINNED_RATIO = 12.0  # However slowly a field wanders, it counts against a pinned baseline.
NEVER = 2**62


@dataclass(slots=True)
class Memory:
    clock: Array
    readings: Floats
    history: History
    filter_evidence: Array  # (filter, field)
    wariness: Floats  # Per field: how much more evidence its slow changes need, having alarmed before.
    past: Restlessness
    departures: Departures
    extremes: Extremes
    season: Season | None = None
    regime: Regime | None = None  # None while warming up, and while settling after an alarm.
    baseline: Baseline | None = None
    differs: bool = False
    # The rest are indices of observations.
    fitted: int = 0
    refit: int = WARM_UP
    start: int = 0  # Of the present state: the end of the last alarm's rows, which were picked for being odd.
    earlier_start: int = 0
    changed: int = -NEVER
    recheck: int = 0  # No alarm is considered before this.

    @classmethod
    def empty(cls, settings: Settings, width: int) -> "Memory":
        return cls(
            np.zeros(3, np.int64),
            np.zeros(READINGS),
            History.empty(settings.kept_rows, width),
            np.zeros((len(FILTERS), width), np.float32),
            np.ones(width),
            Restlessness.unknown(settings.window, len(layout(width).kind)),
            Departures.none(width),
            Extremes.unknown(width),
            Season.unknown(settings.season, width) if settings.season else None,
        )

    @property
    def layout(self) -> Layout:
        return layout(self.history.width)

    @property
    def count(self) -> int:
        return int(self.clock[STORED])

    def rows(self, first: int, end: int) -> Floats:
        return self.history.rows(first, end, self.count)

    def seasonal(self) -> Array:
        return (
            np.asarray(self.season.shape.any(axis=0)) if self.season else np.zeros(self.history.width, bool)
        )

    def moving(self) -> Array:
        """Which fields wander or follow the season. The spread of such a field tends to follow its level."""
        return wanders(best_filters(self.filter_evidence)) | self.seasonal()

    def fit(self, settings: Settings, after_burst: bool) -> None:
        """Learns the present state from its latest rows. After a burst, the state before it goes on."""
        if after_burst:
            self.start = self.earlier_start
        count, past = self.count, self.past
        rows, age = self.rows(self.start, count), count - self.start
        # The last block may hold the start of a change, which must not be taken for the usual.
        usual = rows[:-BLOCK] if len(rows) > LATEST else rows
        unseen = min(count - self.fitted, len(usual))
        self.filter_evidence *= np.exp(-unseen / FILTER_MEMORY)
        self.filter_evidence += unseen * filter_gains(usual)
        filters = self._filters(settings)
        past.suspect(filters, self.layout, len(usual), np.where(self.moving(), self.wariness, 1))
        self.extremes.expect(filters)
        if not self.regime:
            self.extremes.settle()
        first_fit = not past.looks.any()
        unlearnt = self.changed if after_burst else NEVER if self.regime else self.start
        self._replay(Scorer.fit(usual, filters), rows, unlearnt, settings)
        if first_fit or after_burst:
            past.learn_now(after_burst)
        settled = max(settings.window, self.history.capacity)
        if self.baseline is None or (age if settings.baseline is None else count) <= settled:
            self._take_baseline(rows, settings)
        self.wariness **= np.exp((self.fitted - count) / MEMORY)
        period = settings.window * (DEPENDENT_REFIT if filters.any() else INDEPENDENT_REFIT)
        self.fitted, self.refit = count, count + min(age, period)

    def restart(self, changed: int, seen: int, settings: Settings) -> None:
        """A change was seen. What the stream has shown of its dependence and restlessness stays."""
        self.earlier_start, self.changed, self.start = self.start, changed, seen
        self.regime, self.refit = None, seen + SETTLING
        self.past.drop_waiting()
        self.readings[: READINGS if settings.baseline is None else EXCEEDANCE + 1] = 0
        if settings.baseline is None:
            self.baseline = None

    def start_afresh(self, settings: Settings) -> None:
        """The season's shape has come in, and what was learnt with the cycle still in the rows is void."""
        self.start, self.refit = self.count, self.count + WARM_UP
        self.regime = self.baseline = None
        self.readings[:] = 0
        self.past = Restlessness.unknown(settings.window, len(self.layout.kind))
        self.extremes = Extremes.unknown(self.history.width)
        self.filter_evidence[:] = 0
        self.changed, self.differs = -NEVER, False

    @quietly
    def widen(self, width: int, settings: Settings) -> None:
        """New columns count as missing so far."""
        if width < self.history.width:
            raise ValueError(f"rows have {width} columns after {self.history.width}; a missing value is NaN")
        self.history, self.extremes = self.history.widened(width), self.extremes.widened(width)
        self.filter_evidence, self.wariness = (
            widened(self.filter_evidence, width, 0),
            widened(self.wariness, width, 1),
        )
        self.departures.samples = widened(self.departures.samples, width)
        self.past = self.past.widened(len(self.layout.kind))
        self.baseline = None
        if self.season:
            self.season.widen(width)
        if self.regime:
            rows = self.rows(self.start, int(self.clock[SCANNED]))
            self._replay(Scorer.fit(rows, self._filters(settings)), rows, NEVER, settings)
            self._take_baseline(rows, settings)
            self.refit = int(self.clock[SCANNED])

    def _filters(self, settings: Settings) -> Floats:
        # The bounds are for the observations themselves.
        return best_filters(self.filter_evidence) * (not settings.exact)

    def _replay(self, scorer: Scorer, rows: Floats, learn_from: int, settings: Settings) -> None:
        rows = rows[len(rows) % STEP :]
        regime = Regime.replay(scorer, rows, int(self.clock[SCANNED]), learn_from, self.past, settings)
        self.regime = moved_into(self.regime, regime)

    def _take_baseline(self, rows: Floats, settings: Settings) -> None:
        # The filter is one of a coarse few, so the excess that it implies is doubled.
        by_filter = np.maximum(2 * long_run_ratio(best_filters(self.filter_evidence)) - 1, 1)
        ratios = self.layout.worst(by_filter * self.wariness) / self.past.discount[-1]
        if settings.baseline is None:
            # A change in the older half has had time to show.
            kept = max(len(rows) // 2, WARM_UP)
            baseline, rows = Baseline.of(rows[:kept], ratios, grows=True), rows[kept:]
        else:
            pinned = widened(evenly(settings.baseline, PINNED_ROWS), rows.shape[1])
            # Its rows have no times, so their season cannot be taken out to match the stream's.
            ratios = np.where(self.layout.worst(self.seasonal()), np.inf, np.minimum(ratios, PINNED_RATIO))
            baseline = Baseline.of(pinned, ratios)
        rows = rows[-LATEST:]
        for first in range(len(rows) % BLOCK, len(rows), BLOCK):
            compare(baseline, rows[first : first + BLOCK], self.layout.penalty)
        self.baseline = moved_into(self.baseline, baseline)
