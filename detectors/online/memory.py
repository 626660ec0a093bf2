"""All that the online detector holds of one stream, and when it learns the stream anew."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from detectors.compiled import Array, Floats
from detectors.explanation import FieldChange
from detectors.online.baseline import LATEST, Baseline
from detectors.online.prediction import FILTERS, best_filters, filter_gains, long_run_ratio
from detectors.online.ranks import normal_scores, quantile_knots
from detectors.online.regime import Regime
from detectors.online.restlessness import BLOCK, MEMORY, STEP, Restlessness
from detectors.online.scores import Layout, Scorer, layout
from detectors.online.season import Season
from detectors.online.settings import Settings
from detectors.online.tails import spread_out

REFIT_WINDOWS = 2  # Windows between two fits of a settled stream.
FILTER_MEMORY = 3000  # Rows over which the evidence for each forecast filter fades.
PINNED_RATIO = 12.0  # However slowly a field wanders, it counts against a pinned baseline.
DEPARTURES = 4  # States that a later change may return to.
DEPARTURE_ROWS = 48


@dataclass
class Memory:
    ring: Floats  # The latest rows. Its length is a whole number of blocks, so a block never wraps.
    filter_evidence: Floats
    wariness: Floats  # Per field: how far drift must exceed the usual, having alarmed before.
    past: Restlessness
    evidence: Floats  # Of the two-sample and sphere tests, at the last block.
    departed_at: Array
    departed_from: Floats
    refit: int  # All these are indices of observations.
    count: int = 0
    scanned: int = 0
    fitted: int = 0
    start: int = 0  # Of the present state.
    earlier_start: int = 0
    alarmed: int = -(2**40)
    learn_from: int = 0
    recheck: int = 0
    differs: bool = False
    regime: Regime | None = None  # None while warming up or settling after an alarm.
    baseline: Baseline | None = None
    season: Season | None = None
    cycles: Floats | None = None  # Each row's time in the season.

    @classmethod
    def empty(cls, settings: Settings, width: int, warm_up: int) -> "Memory":
        rows = max(-(-settings.window // BLOCK) * BLOCK, LATEST + BLOCK)
        return cls(
            ring=np.full((rows, width), np.nan),
            filter_evidence=np.zeros((width, len(FILTERS))),
            wariness=np.ones(width),
            past=Restlessness.unknown(settings.window, len(layout(width).kind)),
            evidence=np.zeros(2),
            departed_at=np.empty(0, np.int64),
            departed_from=np.empty((0, DEPARTURE_ROWS, width)),
            refit=warm_up,
            season=Season.unknown(settings.season, width) if settings.season else None,
            cycles=np.zeros(rows) if settings.season else None,
        )

    @property
    def layout(self) -> Layout:
        return layout(self.ring.shape[1])

    def append(self, rows: Floats, cycles: Floats | None) -> int:
        """Stores rows up to the end of the open block, and returns how many."""
        at, count = self.count % len(self.ring), min(len(rows), BLOCK - self.count % BLOCK)
        self.ring[at : at + count] = rows[:count]
        if self.cycles is not None and cycles is not None:
            self.cycles[at : at + count] = cycles[:count]
        self.count += count
        return count

    def slice(self, first: int, end: int) -> Floats:
        at = first % len(self.ring)
        if at + end - first <= len(self.ring):
            return self.ring[at : at + end - first]
        return np.concatenate([self.ring[at:], self.ring[: end % len(self.ring)]])

    def depth(self, window: int) -> int:
        # The open block may have overwritten the oldest one, by an amount that depends on the batches.
        return min(window, len(self.ring) - BLOCK) // STEP * STEP

    def recent(self, window: int, end: int) -> Floats:
        """The rows of the present state up to `end`, at most a window of them."""
        return _finite(self.slice(max(self.start, end - self.depth(window)), end))

    def fit(self, settings: Settings) -> None:
        """Learns the present state from its latest rows, and replays them."""
        rows = self.recent(len(self.ring), self.count)
        # The last block may hold the start of a change, which must not be taken for the usual.
        usual = rows[:-BLOCK] if len(rows) > LATEST else rows
        filters = self._choose_filters(usual) * (not settings.exact)
        self._replay(Scorer.fit(usual, filters), rows, settings)
        if not self.fitted:
            self.past.learn_all()
        age = self.count - self.start
        if self.baseline is None or (settings.baseline is None and age <= len(self.ring) - BLOCK):
            self._take_baseline(rows, filters, settings)
        self.wariness **= np.exp((self.fitted - self.count) / MEMORY)
        self.fitted = self.count
        self.refit = self.count + min(age, REFIT_WINDOWS * settings.window)

    def _choose_filters(self, rows: Floats) -> Floats:
        unseen = min(self.count - self.fitted, len(rows))
        self.filter_evidence *= np.exp(-unseen / FILTER_MEMORY)
        self.filter_evidence += unseen * filter_gains(normal_scores(rows, quantile_knots(rows)))
        return best_filters(self.filter_evidence)

    def _replay(self, scorer: Scorer, rows: Floats, settings: Settings) -> None:
        rows = rows[len(rows) % STEP :]
        self.regime = Regime.replay(
            scorer, rows, self.scanned - len(rows), self.learn_from, self.past, settings
        )
        self.learn_from = 2**62

    def _take_baseline(self, rows: Floats, filters: Floats, settings: Settings) -> None:
        restless = 1 / self.past.discount[-1, self.layout.levels]
        ratios = (2 * long_run_ratio(filters) - 1) * restless * self.wariness
        if settings.baseline is None:
            kept = max(len(rows) // 2, min(len(rows), 3 * BLOCK))
            self.baseline, rows = Baseline.of(rows[:kept], ratios), rows[kept:]
        else:
            pinned = _widened(_finite(settings.baseline), rows.shape[1])
            self.baseline = Baseline.of(pinned, np.minimum(ratios, PINNED_RATIO))
        rows = rows[-LATEST:]
        for first in range(len(rows) % BLOCK, len(rows), BLOCK):
            self.baseline.compare(rows[first : first + BLOCK], self.layout)

    def restart(self, start: int, alarmed: int, refit: int, settings: Settings) -> None:
        """A new state began at `start`. What the stream has shown of its dependence and restlessness stays."""
        self.earlier_start, self.start, self.alarmed, self.refit = self.start, start, alarmed, refit
        self.regime, self.learn_from = None, alarmed
        self.past.drop_waiting()
        if settings.baseline is None:
            self.baseline = None
            self.evidence[:] = 0

    def start_afresh(self, settings: Settings, warm_up: int) -> None:
        """The season's shape has come in, and what was learnt with the cycle still in the rows is void."""
        self.restart(self.count, self.count, self.count + warm_up, settings)
        self.past = Restlessness.unknown(settings.window, len(self.layout.kind))
        self.filter_evidence[:] = 0

    def widen(self, width: int, settings: Settings) -> None:
        """New columns count as missing so far."""
        added = width - self.ring.shape[1]
        if added < 0:
            raise ValueError(
                f"rows have {width} columns, after {self.ring.shape[1]}: give NaN for a missing value"
            )
        self.ring, self.departed_from = _widened(self.ring, width), _widened(self.departed_from, width)
        self.filter_evidence = np.pad(self.filter_evidence, [(0, added), (0, 0)])
        self.wariness = np.pad(self.wariness, (0, added), constant_values=1)
        self.past.widen(len(self.layout.kind))
        if self.season:
            self.season.widen(width)
        self.baseline = None
        if self.regime:
            rows, filters = self.recent(len(self.ring), self.scanned), best_filters(self.filter_evidence)
            self._replay(Scorer.fit(rows, filters * (not settings.exact)), rows, settings)
            self.regime = self.regime
            self.refit = self.count

    def departures(self) -> Iterator[tuple[int, Floats]]:
        """The changes not yet undone, latest first, each with rows of the state that it left."""
        return zip(self.departed_at[::-1].tolist(), self.departed_from[::-1], strict=True)

    def note_change(self, index: int, before: Floats, undone: int | None) -> None:
        if undone is None:
            sample = np.resize(spread_out(before, DEPARTURE_ROWS), (1, DEPARTURE_ROWS, before.shape[1]))
            self.departed_at = np.append(self.departed_at, index)[-DEPARTURES:]
            self.departed_from = np.concatenate([self.departed_from, sample])[-DEPARTURES:]
        else:
            still_open = self.departed_at < undone
            self.departed_at, self.departed_from = (
                self.departed_at[still_open],
                self.departed_from[still_open],
            )

    def in_season(self, fields: tuple[FieldChange, ...], index: int) -> tuple[FieldChange, ...]:
        """Levels as they stand at that time of the cycle."""
        if self.season is None or self.cycles is None:
            return fields
        [offsets] = self.season.offsets(self.cycles[[index % len(self.ring)]]).tolist()
        return tuple(
            replace(f, before=f.before + offsets[f.column], after=f.after + offsets[f.column])
            if f.aspect in ("level", "shape")
            else f
            for f in fields
        )


def _finite(rows: Floats) -> Floats:
    return np.where(np.isinf(rows), np.nan, rows)


def _widened(rows: Floats, width: int) -> Floats:
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, width - rows.shape[-1])], constant_values=np.nan)
