"""A key's detector, with the times and places of the rows that it holds."""

import copy
from functools import lru_cache

import numpy as np

from detectors import Change, ChangeDetector
from detectors.online.history import BLOCK
from detectors.online.pairs import MOST_PAIRED
from detectors.season import count_bins
from monitor.batch import Column
from monitor.config import Detection, Duration
from monitor.engine import explain
from monitor.engine.baseline import PinnedBaseline
from monitor.engine.context import Context, Observations
from monitor.errors import InputError
from monitor.events import Event
from monitor.records.schema import Schema
from monitor.records.table import OWN_TIME, POSITION, TIME, Table
from monitor.records.times import wall_clock

REVERTIBLE = 64  # How many earlier changes a later one can name.
SHORTEST_RUN = 100  # On a very slow stream, a duration still means at least this many observations.
# A watched key's memory in bytes, as measured with tracemalloc. A season takes 15 cycles to reach its size.
PER_KEY, PER_COLUMN, PER_ROW, PER_VALUE = 25_000, 3500, 12, 4
PER_RESIDUAL, PER_BIN = 3.5, 240  # For each column with a season.


def expected_memory(detection: Detection, columns: int, has_times: bool) -> int:
    rows, bins = detection.window, count_bins(detection.period or 0)
    season = (PER_RESIDUAL * rows + PER_BIN * bins) * bool(detection.season and has_times)
    squares = (rows // BLOCK) ** 2 + min(columns, MOST_PAIRED) ** 2  # The Gram sums, and the correlations.
    return int(
        PER_KEY + PER_ROW * rows + columns * (PER_COLUMN + season) + PER_VALUE * (rows * columns + squares)
    )


def new_detector(detection: Detection, every: float, baseline: Column | None) -> ChangeDetector:
    return ChangeDetector(
        window=detection.window,
        false_alarm_every=every,
        threshold=detection.threshold,
        detectors=detection.detectors,
        baseline=baseline,
        min_effect=detection.min_effect,
        season=detection.season,
    )


def observations_between_alarms(detection: Detection, gap: float | None) -> float:
    every = detection.false_alarm_every
    if not isinstance(every, Duration):
        return float(every)
    return max(every / gap, SHORTEST_RUN) if gap else float(Detection().false_alarm_every)


def check_detection(detection: Detection, baseline: PinnedBaseline | None) -> None:
    """Let the detector refuse a setting now, and not when the first key has warmed up."""
    place, every = "detection", observations_between_alarms(detection, None)
    try:
        new_detector(detection, every, None)
        if baseline:
            key = min(baseline.tables, key=lambda key: len(baseline.tables[key]))
            place = f"{baseline.origin}, key {key!r}" if len(baseline.tables) > 1 else baseline.origin
            new_detector(detection, every, baseline.rows(key, baseline.tables[key].names)[0])
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def mean_gap(times: Column) -> float | None:
    """Seconds per record. The earliest and latest tenth are left out, as some times may be wrong."""
    times = np.sort(times[~np.isnan(times)])
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    return float(middle[-1] - middle[0]) / (len(middle) - 1) or None if len(middle) > 1 else None


@lru_cache(maxsize=256)
def _groups(starts: tuple[int, ...], width: int) -> tuple[int, ...]:
    """Each column's field, so that the columns of a category or an array change as one."""
    return tuple(np.searchsorted(starts, np.arange(width), side="right").tolist())


class Watch:
    __slots__ = ("detection", "detector", "digest", "fed", "first", "gap", "ids", "stamps")

    def __init__(
        self, detection: Detection, first: int, gap: float | None, pinned: tuple[Column, bytes] | None
    ) -> None:
        self.detection, self.gap = detection, gap
        self.first, self.fed = first, 0  # The key's index of the detector's first row, and the rows since.
        baseline = pinned[0] if pinned else None
        self.digest = pinned[1] if pinned else None
        self.detector = new_detector(detection, observations_between_alarms(detection, gap), baseline)
        self.stamps = np.zeros((self.detector.reach, TIME + 1))  # A ring of places and times.
        self.ids: dict[int, str] = {}

    def resume(self, fed: int, ids: dict[int, str], stamps: Column) -> None:
        """Go on from a snapshot, whose ring may be of another length."""
        kept = np.arange(max(fed - min(len(stamps), len(self.stamps)), 0), fed)
        self.fed, self.ids = fed, ids
        self.stamps[kept % len(self.stamps)] = stamps[kept % len(stamps)]

    def room(self) -> int:
        """How many rows `feed` takes. Ending on multiples of the ring keeps batch sizes out of events."""
        return len(self.stamps) - self.fed % len(self.stamps)

    def feed(self, table: Table, schema: Schema, key: str, context: Context) -> None:
        detection, window, numbers = self.detection, len(self.stamps), table.numbers
        rows = schema.encode(table, self.first + self.fed, detection.window)
        times = wall_clock(numbers[:, TIME], detection.timezone) if detection.season else None
        for change in self.detector.update(rows, times, groups=_groups(tuple(schema.starts), schema.width)):
            self._report(change, table, rows, schema, key, context)
        if context.tap:
            context.tap(key, Observations(self.first + self.fed, numbers[:, TIME], rows, schema))
        start = self.fed % window
        self.stamps[start : start + len(rows)] = numbers[:, : TIME + 1]
        self.fed += len(rows)
        if start + len(rows) == window:
            self.gap = mean_gap(self.stamps[:, TIME]) or self.gap
            self.detector.false_alarm_every = observations_between_alarms(detection, self.gap)

    def recent(self, schema: Schema) -> Observations:
        rows = self.detector.recent()[-len(self.stamps) :]
        ring = np.arange(self.fed - len(rows), self.fed) % len(self.stamps)
        return Observations(
            self.first + self.fed - len(rows),
            self.stamps[ring, TIME],
            rows,
            Schema(copy.deepcopy(schema.fields)),
        )

    def _report(
        self, change: Change, table: Table, rows: Column, schema: Schema, key: str, context: Context
    ) -> None:
        row, before = change.detected_index - self.fed, change.change_index - self.fed
        detected = table.numbers[row]
        began = table.numbers[before] if before >= 0 else self.stamps[change.change_index % len(self.stamps)]
        index, detected_index = self.first + change.change_index, self.first + change.detected_index
        shifts, time = (
            explain.field_shifts(change.fields, schema, detected_index),
            explain.moment(began[TIME]),
        )
        reverts = None if change.reverts is None else self.ids.get(change.reverts)
        event = Event(
            id=explain.event_id(
                context.config.name, key, (index, detected_index), rows[row], detected[OWN_TIME]
            ),
            key=key,
            detector=change.detector,
            change_index=index,
            detected_index=detected_index,
            change_interval=(self.first + change.change_interval[0], self.first + change.change_interval[1]),
            change_time=time,
            detected_time=explain.moment(detected[TIME]),
            change_position=context.locate(began[POSITION]),
            detected_position=context.locate(detected[POSITION]),
            statistic=change.statistic,
            threshold=change.threshold,
            mmd=change.mmd,
            bound=change.bound,
            reverts=reverts,
            fields=shifts,
            summary="",  # The engine words it, once it has added the context and the impact.
        )
        if reverts is None:  # Trouble that comes again undoes nothing: it is a change of its own.
            self.ids = dict([*self.ids.items(), (change.change_index, event.id)][-REVERTIBLE:])
        context.found.append((detected[POSITION], event))
