"""One card for each change: its facts, and its leading fields before and after."""

from collections import defaultdict
from pathlib import PurePath

import numpy as np

from monitor.batch import Column
from monitor.engine.explain import phrase
from monitor.events import Event, FieldShift, Line, printable
from monitor.report.panels import Json, Panel, Values, commonest, decimals, leading, present
from monitor.report.timeline import Timeline

BEFORE_ROWS, AFTER_ROWS = 500, 100  # In an alarm's distributions. The change may not last.
HISTOGRAM_ROWS, CLOUD_ROWS, BINS = 2000, 100, 24

Sides = list[Column]  # Before and after.


class Cards:
    """Is given the columns in `wanted` one at a time. The first `explained` changes get figures."""

    def __init__(self, timeline: Timeline, explained: int) -> None:
        self._timeline, self.finding = timeline, timeline.finding
        self.wanted: dict[Panel, set[int]] = defaultdict(set)  # With the changes that need each.
        for number in range(min(explained, len(self.finding.events))):
            for panel, shift in leading(self.finding, number).items():
                self.wanted[panel].add(number)
                if shift.partner and self.finding.kinds.get(shift.partner) in ("number", "counter"):
                    self.wanted[Panel(shift.partner)].add(number)
        self._sides: dict[tuple[Panel, int], Sides] = {}
        self._labels: dict[Panel, list[str] | None] = {}

    def add(self, panel: Panel, values: Values) -> None:
        self._labels[panel] = values.labels
        for number in self.wanted[panel]:
            self._sides[panel, number] = [
                _thin(values.numbers[side], HISTOGRAM_ROWS) for side in self._span(number)
            ]

    def data(self) -> list[Json]:
        return [self._card(number, event) for number, event in enumerate(self.finding.events)]

    def _span(self, number: int) -> tuple[slice, slice]:
        """The rows before and after a change, as far as its neighbours."""
        events = self.finding.events
        at, alarm = events[number].change_index, events[number].detected_index
        start = min(events[number - 1].change_index, at - 2) if number else 0
        end = events[number + 1].change_index if number + 1 < len(events) else self._timeline.count
        if isinstance(alarm, int):
            start, end = max(start, at - BEFORE_ROWS), max(min(end, at + AFTER_ROWS), alarm + 1)
        return slice(max(start, 0), at), slice(at, end)

    def _card(self, number: int, event: Event) -> Json:
        (low, high), at = event.change_interval, event.change_index
        alarm = event.detected_index if isinstance(event.detected_index, int) else at
        rows = {"x": at, "from": low, "to": high, "alarm": alarm}
        shifts = leading(self.finding, number)
        return {name: self._timeline.at(row) for name, row in rows.items()} | {
            "summary": event.summary.removeprefix(f"{printable(event.key)}: "),
            "ratio": round(event.statistic / event.threshold, 2),
            "view": self._timeline.view(at, max(alarm - at, high - low)),
            "facts": list(_facts(event, alarm - at).items()),
            "fields": [self._figure(number, p, shifts[p]) for p in shifts if (p, number) in self._sides],
        }

    def _figure(self, number: int, panel: Panel, shift: FieldShift) -> Json:
        sides = self._sides[panel, number]
        if shift.measure == "missing":
            chart = _bars([np.isnan(side) * 1.0 for side in sides], ["present", "missing"])
        elif labels := self._labels[panel]:
            chart = _bars(list(map(present, sides)), labels)
        elif partner := self._sides.get((Panel(shift.partner or ""), number)):
            chart = {"clouds": list(map(_cloud, sides, partner))}
        else:
            chart = _histogram(list(map(present, sides)))
        return {"name": phrase(shift), "caption": f"{shift.share:.0%} of the evidence", **chart}


def pvalue_text(pvalue: float) -> str:
    return f"{pvalue:.2g}" if pvalue > 1e-15 else "<1e-15"


def _facts(event: Event, delay: int) -> dict[str, str]:
    (low, high), place = event.change_interval, event.change_position
    facts = {"Began at observation": f"{event.change_index:,}" + f" ({low:,} to {high:,})" * (low < high)}
    if isinstance(event.pvalue, float):
        facts["p-value"] = pvalue_text(event.pvalue)
    else:
        facts["Alarm raised"] = f"{delay:,} observations later"
        facts[f"Statistic and threshold ({event.detector})"] = (
            f"{event.statistic:.3g} and {event.threshold:.3g}"
        )
    if isinstance(place, Line):  # The folder stays out of a page that is passed on.
        return facts | {"Record": f"{printable(PurePath(place.file).name)}, line {place.line}"}
    return facts | {"Record": f"offset {place.offset}"}


def _thin(numbers: Column, most: int) -> Column:
    return numbers[:: len(numbers) // (most + 1) + 1].copy()


def _cloud(x: Column, y: Column) -> list[list[float]]:
    return [_thin(numbers, CLOUD_ROWS).round(decimals(numbers)).tolist() for numbers in (x, y)]


def _bars(sides: Sides, labels: list[str]) -> Json:
    codes = list(dict.fromkeys(code for side in sides for code in commonest(side)))
    before, after = ([round(float(np.mean(side == code)), 3) for code in codes] for side in sides)
    return {"labels": [printable(labels[code]) for code in codes], "before": before, "after": after}


def _histogram(sides: Sides) -> Json:
    """The outermost bins take in what lies beyond, so that an outlier does not squeeze the rest."""
    ends = [end for side in sides if len(side) for end in np.quantile(side, [0.02, 0.98], method="nearest")]
    low, high = float(min(ends, default=0)), float(max(ends, default=0))
    pad = (high - low or abs(low) or 1) / 10
    low, width = low - pad, (high - low + 2 * pad) / BINS
    bins = (np.nan_to_num((side - low) / width).clip(0, BINS - 1).astype(int) for side in sides)
    before, after = ((np.bincount(b, minlength=BINS) / max(len(b), 1)).round(3).tolist() for b in bins)
    return {"start": low + width / 2, "step": width, "before": before, "after": after}
