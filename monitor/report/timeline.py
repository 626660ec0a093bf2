"""One key's fields and statistics over time, with as much detail as its share of the page allows."""

import math
from itertools import pairwise

import numpy as np

from monitor.batch import Column
from monitor.events import printable
from monitor.report.panels import CATEGORIES, Json, Panel, Values, commonest, decimals, panels_of
from monitor.report.recording import Finding

MOST_PANELS = 12
FEWEST_EXACT, MOST_EXACT = 50, 400  # On each side of a change, the rows that are not pooled.
DISORDER = 0.05  # With more of the times missing or out of order, the axis counts observations.
AMPLE_POINTS = 1000  # With as many to a panel, the page has room for another digit.


class Timeline:
    """Is given the columns in `wanted` one at a time. A panel has about `points` points."""

    def __init__(self, finding: Finding, times: Column, points: int) -> None:
        self.finding, self.count, self._points = finding, len(times), points
        self._moments = _milliseconds(times)
        self._step = 1 if self.count <= 2 * points else math.ceil(self.count / points)
        exact = min(MOST_EXACT, points // (4 * len(finding.events) + 1))
        self._exact = exact if exact >= FEWEST_EXACT else 0
        self._starts = self._first_rows()
        panels = panels_of(finding)
        self.wanted, self._left_out = panels[:MOST_PANELS], len(panels[MOST_PANELS:])
        self._series: dict[Panel, Json] = {}

    def at(self, index: int) -> int:
        """An observation's place on the axis."""
        index = min(max(index, 0), self.count - 1)
        return index if self._moments is None else int(self._moments[index])

    def view(self, index: int, reach: int) -> list[int]:
        """The stretch that shows a change best, with `reach` rows to each side if they can be told apart."""
        if self._step == 1:
            reach = max(2 * reach, min(MOST_EXACT // 2, self.count // 8))
        else:
            reach = self._exact - 1 if self._exact > reach else max(2 * reach, 10 * self._step)
        return [self.at(index - reach), self.at(index + reach)]

    def add(self, panel: Panel, values: Values) -> None:
        name, numbers, labels = values
        lines = {"shares": self._shares(panel, numbers, labels)} if labels else self._lines(numbers)
        self._series[panel] = {"name": name, **lines}

    def data(self, traces: dict[str, list[tuple[int, float]]]) -> Json:
        left_out = f"{self._left_out} more fields not drawn" * bool(self._left_out)
        return {
            "about": " · ".join(
                filter(None, [f"{self.count:,} observations", self.finding.untested, left_out])
            ),
            "timed": self._moments is not None,
            "x": (self._starts if self._moments is None else self._moments[self._starts]).tolist(),
            "end": self.at(self.count),
            "counts": np.diff(self._starts, append=self.count).tolist(),
            "series": [self._series[panel] for panel in self.wanted],
            "evidence": [self._evidence(name, samples) for name, samples in traces.items()],
        }

    def _first_rows(self) -> Column:
        """The first row of each point. No point reaches across a change, and near one each row is a point."""
        changes = [event.change_index for event in self.finding.events]
        starts = [np.arange(at - self._exact, at + self._exact + 1) for at in changes]
        for start, end in pairwise(sorted([0, *changes, self.count])):
            points = math.ceil((end - start) / self._step)
            starts.append(np.linspace(start, end, points, endpoint=False, dtype=int))
        return np.unique(np.concatenate(starts).clip(0, self.count - 1))

    def _means(self, numbers: Column, counted: Column) -> Column:
        sums = np.add.reduceat(np.where(counted, numbers, 0.0), self._starts)
        return np.asarray(sums / np.add.reduceat(counted, self._starts, dtype=float))

    def _lines(self, numbers: Column) -> Json:
        lines = {"mean": self._means(numbers, ~np.isnan(numbers))}
        if self._step > 1:
            lines["low"] = np.fmin.reduceat(numbers, self._starts)
            lines["high"] = np.fmax.reduceat(numbers, self._starts)
        places = decimals(lines["mean"]) + (self._points > AMPLE_POINTS)
        return {name: line.round(places).tolist() for name, line in lines.items()}

    def _shares(self, panel: Panel, codes: Column, labels: list[str]) -> list[tuple[str, list[float]]]:
        """The commonest value, those that changes name, the next commonest, and the rest as one."""
        shifts = (shift for event in self.finding.events for shift in event.fields)
        named = [labels.index(s.category) for s in shifts if s.name == panel.field and s.category in labels]
        usual, counted = commonest(codes), ~np.isnan(codes)
        drawn = list(dict.fromkeys([*usual[:1], *named, *usual]))[:CATEGORIES]
        parts = [(printable(labels[code]), codes == code) for code in drawn]
        parts.append(("others", counted & ~np.isin(codes, drawn)))
        return [(label, self._means(rows, counted).round(3).tolist()) for label, rows in parts if rows.any()]

    def _evidence(self, detector: str, samples: list[tuple[int, float]]) -> Json:
        """The highest sample of each stretch, with the alarms, which fall between samples."""
        events = (event for event in self.finding.events if event.detector == detector)
        alarms = [(event.detected_index, event.statistic / event.threshold) for event in events]
        rows, ratios = np.array(sorted([*samples, *alarms])).T
        step = math.ceil(len(rows) / self._points)
        peaks = [start + ratios[start : start + step].argmax() for start in range(0, len(rows), step)]
        x = [self.at(int(row)) for row in rows[peaks]]
        return {"name": detector, "x": x, "ratio": ratios[peaks].round(2).tolist()}


def _milliseconds(times: Column) -> Column | None:
    """The times made to rise, or None if they are no fit axis. A stray one takes its neighbour's."""
    latest = np.nanmax(times[-9:], initial=-np.inf)
    rising = np.fmax.accumulate(np.where(times <= latest, times, np.nan))
    earliest = np.nanmin(rising)
    if np.mean(rising != times) >= DISORDER or not rising[-1] > earliest:
        return None
    return np.asarray(np.rint(1000 * np.fmax(rising, earliest)), np.int64)
