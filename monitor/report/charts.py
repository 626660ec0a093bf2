"""One key's charts as plain data, with as much detail as its share of the page allows."""

import math
from collections import Counter
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from monitor.batch import Column
from monitor.engine.explain import phrase
from monitor.events import Event, FieldShift, Line, printable
from monitor.records import fields
from monitor.report.recording import Finding

MOST_PANELS, LEADING_FIELDS, CATEGORIES, ELEMENTS, BINS = 12, 3, 5, 3, 24
EXACT_ROWS = 400  # On each side of a change, the rows that are never pooled, if there is room.
BEFORE_ROWS, AFTER_ROWS = 500, 100  # In an alarm's distributions. The change may not last.
DISORDER = 0.05  # With more of the times missing or out of order, the axis counts observations.

Json = dict[str, Any]


class Panel(NamedTuple):
    field: str
    element: int | None = None


def panels_of(finding: Finding) -> list[Panel]:
    """What there is to draw: first the fields that lead changes, by their part in them."""
    weights = Counter[Panel]()
    for event in finding.events:
        for shift in event.fields[:LEADING_FIELDS]:
            weights[_panel(shift, finding)] += shift.share  # type: ignore[assignment]
    panels = [panel for panel, _ in weights.most_common()]
    for name, kind in finding.kinds.items():
        if kind.startswith("array"):
            panels += [Panel(name, element) for element in range(min(int(kind.split()[2]), ELEMENTS))]
        elif not kind.startswith("not watched"):
            panels.append(Panel(name))
    return list(dict.fromkeys(panels))


def _panel(shift: FieldShift, finding: Finding) -> Panel:
    is_array = finding.kinds.get(shift.name, "").startswith("array")
    return Panel(shift.name, shift.element or 0 if is_array else None)


class Charts:
    """Is given the key's columns one at a time. A panel has about `points` points."""

    def __init__(self, finding: Finding, times: Column, points: int, explained: int) -> None:
        self.finding, self._count = finding, len(times)
        ordered = np.fmax.accumulate(np.where(times <= np.nanmax(times[-9:], initial=-np.inf), times, np.nan))
        self._timed = bool(np.mean(ordered != times) < DISORDER and ordered[-1] > np.nanmin(ordered))
        self._x = (
            np.rint(1000 * np.fmax(ordered, np.nanmin(ordered))) if self._timed else np.arange(len(times))
        )
        self._points, self._step = points, 1 if len(times) <= 2 * points else math.ceil(len(times) / points)
        exact = min(EXACT_ROWS, points // (4 * len(finding.events) + 1))
        self._exact = exact if exact >= EXACT_ROWS // 8 else 0
        self._starts = self._pool()
        self._everything = panels_of(finding)
        self._series: dict[Panel, Json] = {panel: {} for panel in self._everything[:MOST_PANELS]}
        # The rows before and after each change that is explained, for its leading fields.
        self._sides: dict[Panel, dict[int, tuple[Column, Column]]] = {}
        self._labels: dict[Panel, list[str]] = {}
        self._explained: dict[Panel, list[int]] = {}
        for number, event in enumerate(finding.events[:explained]):
            for shift in event.fields[:LEADING_FIELDS]:
                for panel in (_panel(shift, finding), *([Panel(shift.partner)] if shift.partner else [])):
                    self._explained.setdefault(panel, []).append(number)
        self.wanted = {panel for panel in (*self._series, *self._explained) if panel.field in finding.kinds}

    def add(self, panel: Panel, values: Column, labels: list[str] | None) -> None:
        """`labels` says what the values stand for, if they are a category's codes."""
        name = printable(panel.field) + ("" if panel.element is None else f"[{panel.element}]")
        if self.finding.kinds[panel.field] == "counter":
            values, name = fields.Counter(name).encode(values, None, 0, 0)[:, 0], f"{name}, increase per row"
        if labels:
            self._labels[panel] = labels
        if panel in self._series:
            self._series[panel] = {"name": name} | self._draw(panel, values)
        self._sides[panel] = {
            number: self._around(number, values) for number in self._explained.get(panel, ())
        }

    def data(self) -> Json:
        finding, hidden = self.finding, len(self._everything) - len(self._series)
        about = [
            f"{self._count:,} observations",
            finding.untested,
            f"{hidden} more fields not drawn" * bool(hidden),
        ]
        traces = finding.recording.traces[finding.key] if finding.recording else {}
        return {
            "about": " · ".join(filter(None, about)),
            "timed": self._timed,
            "x": self._x[self._starts].astype(int).tolist(),
            "end": self._at(self._count),
            "counts": np.diff(self._starts, append=self._count).tolist(),
            "series": [series for series in self._series.values() if series],
            "evidence": [self._evidence(name, samples) for name, samples in traces.items()],
            "changes": [self._change(number, event) for number, event in enumerate(finding.events)],
        }

    def _at(self, index: int) -> int:
        return int(self._x[min(max(index, 0), self._count - 1)])

    def _pool(self) -> Column:
        """The first row of each point. Near a change, each row is a point."""
        changes = [event.change_index for event in self.finding.events]
        near = [np.arange(at - self._exact, at + self._exact + 1) for at in changes]
        stretches = pairwise(sorted([0, *changes, self._count]))
        even = [
            np.linspace(a, b, math.ceil((b - a) / self._step), endpoint=False, dtype=int)
            for a, b in stretches
        ]
        starts = np.concatenate([*even, *near])
        return np.unique(starts.clip(0, self._count - 1))

    def _means(self, values: Column) -> Column:
        present = np.add.reduceat(~np.isnan(values), self._starts, dtype=float)
        return np.asarray(np.add.reduceat(np.nan_to_num(values), self._starts) / present)

    def _draw(self, panel: Panel, values: Column) -> Json:
        if labels := self._labels.get(panel):
            named = [s.category for e in self.finding.events for s in e.fields if s.name == panel.field]
            codes = _commonest(
                values, [labels.index(name) for name in dict.fromkeys(named) if name in labels]
            )
            shares = {printable(labels[code]): self._means(0 * values + (values == code)) for code in codes}
            if (rest := 0 * values + ~np.isin(values, codes)).sum(where=rest > 0):
                shares["others"] = self._means(rest)
            return {"shares": [(label, share.round(3).tolist()) for label, share in shares.items()]}
        if self.finding.kinds[panel.field] == "flag":
            return {"shares": [("true", self._means(values).round(3).tolist())]}
        lines = {"mean": self._means(values)}
        if len(self._starts) < self._count:
            lines |= {
                "low": np.fmin.reduceat(values, self._starts),
                "high": np.fmax.reduceat(values, self._starts),
            }
        digits = _digits(lines["mean"]) + (self._points > 1000)
        return {name: line.round(digits).tolist() for name, line in lines.items()}

    def _evidence(self, name: str, samples: list[tuple[int, float]]) -> Json:
        alarms = [
            (e.detected_index, e.statistic / e.threshold) for e in self.finding.events if e.detector == name
        ]
        rows, ratios = np.array(sorted([*samples, *alarms])).T
        peaks = [start + int(part.argmax()) for start, part in _parts(ratios, self._points)]
        return {
            "name": name,
            "x": [self._at(int(row)) for row in rows[peaks]],
            "ratio": ratios[peaks].round(2).tolist(),
        }

    def _span(self, number: int) -> tuple[int, int, int]:
        """The rows before a change begin at the first index, and those after it end at the last."""
        events = self.finding.events
        event, at = events[number], events[number].change_index
        start = min(events[number - 1].change_index, at - 2) if number else 0
        end = max(events[number + 1].change_index, at + 2) if number + 1 < len(events) else self._count
        if isinstance(event.detected_index, int):
            start, end = (
                max(start, at - BEFORE_ROWS),
                max(min(end, at + AFTER_ROWS), event.detected_index + 1),
            )
        return max(start, 0), at, end

    def _around(self, number: int, values: Column) -> tuple[Column, Column]:
        start, at, end = self._span(number)
        return _thin(values[start:at], 4 * BEFORE_ROWS), _thin(values[at:end], 4 * BEFORE_ROWS)

    def _change(self, number: int, event: Event) -> Json:
        (low, high), at, place = event.change_interval, event.change_index, event.change_position
        alarm = event.detected_index if isinstance(event.detected_index, int) else at
        reach = max(2 * max(alarm - at, high - low), min(EXACT_ROWS // 2, self._count // 8))
        if self._step > 1:
            reach = self._exact - 1 if self._exact > alarm - at else max(reach, 10 * self._step)
        evidence = f"{event.statistic:.3g} against {event.threshold:.3g}"
        facts = [("Began at observation", f"{at:,}" + f" ({low:,} to {high:,})" * (low < high))]
        if isinstance(event.pvalue, float):
            facts.append(("p-value", pvalue_text(event.pvalue)))
        else:
            facts += [
                ("Alarm raised", f"{alarm - at:,} observations later"),
                (f"Statistic and threshold ({event.detector})", evidence),
            ]
        where = (
            f"{PurePath(place.file).name}, line {place.line}"
            if isinstance(place, Line)
            else f"offset {place.offset}"
        )
        shifts = [
            s for s in event.fields[:LEADING_FIELDS] if number in self._sides.get(_panel(s, self.finding), ())
        ]
        return {
            "summary": event.summary.removeprefix(f"{printable(event.key)}: "),
            **{
                name: self._at(row)
                for name, row in {"x": at, "from": low, "to": high, "alarm": alarm}.items()
            },
            "ratio": round(event.statistic / event.threshold, 2),
            "view": [self._at(at - reach), self._at(at + reach)],
            "facts": [*facts, ("Record", printable(where))],
            "fields": [self._figure(number, shift) for shift in shifts],
        }

    def _figure(self, number: int, shift: FieldShift) -> Json:
        panel, partner = _panel(shift, self.finding), Panel(shift.partner or "")
        sides, labels = self._sides[panel][number], self._labels.get(panel)
        figure = {"name": phrase(shift), "caption": f"{shift.share:.0%} of the evidence"}
        if shift.measure == "missing":
            return figure | _bars([np.isnan(side) * 1.0 for side in sides], ["present", "missing"])
        if labels or self.finding.kinds[shift.name] == "flag":
            return figure | _bars(list(sides), labels or ["false", "true"])
        if partner in self._sides and partner not in self._labels:
            clouds = [[_thin(v, AFTER_ROWS).round(_digits(v)).tolist() for v in pair]
                      for pair in zip(sides, self._sides[partner][number], strict=True)]  # fmt: skip
            return figure | {"clouds": clouds}
        return figure | _histogram([side[~np.isnan(side)] for side in sides])


def pvalue_text(pvalue: float) -> str:
    return f"{pvalue:.2g}" if pvalue > 1e-15 else "<1e-15"


def _parts(values: Column, most: int) -> list[tuple[int, Column]]:
    step = math.ceil(len(values) / most)
    return [(start, values[start : start + step]) for start in range(0, len(values), step)]


def _thin(values: Column, most: int) -> Column:
    return values[:: len(values) // most + 1].copy()


def _digits(values: Column) -> int:
    """The decimal places that keep two digits of the usual step from one value to the next."""
    steps = np.abs(np.diff(values[np.isfinite(values)]))
    return min(2 - math.floor(math.log10(np.quantile(steps[steps > 0], 0.25))), 300) if steps.any() else 6


def _commonest(codes: Column, first: list[int]) -> list[int]:
    counts = np.bincount(codes[~np.isnan(codes)].astype(int))
    usual = [code for code in np.argsort(-counts)[:CATEGORIES].tolist() if counts[code]]
    return list(dict.fromkeys([*usual[:1], *first, *usual]))[:CATEGORIES]


def _bars(sides: list[Column], labels: list[str]) -> Json:
    sides = [side[np.isin(side, np.arange(len(labels)))] for side in sides]
    codes = list(dict.fromkeys(code for side in sides for code in _commonest(side, [])))
    before, after = ([round(float(np.mean(side == code)), 3) for code in codes] for side in sides)
    return {"labels": [printable(labels[code]) for code in codes], "before": before, "after": after}


def _histogram(sides: list[Column]) -> Json:
    """The outermost bins take in what lies beyond, so that an outlier does not squeeze the rest."""
    ends = np.concatenate(
        [np.quantile(s, [0.02, 0.98], method="nearest") for s in sides if len(s)] or [np.zeros(1)]
    )
    pad = (np.ptp(ends) or abs(ends[0]) or 1) / 10
    low, width = float(ends.min() - pad), float(np.ptp(ends) + 2 * pad) / BINS
    bins = (np.nan_to_num((side - low) / width).clip(0, BINS - 1).astype(int) for side in sides)
    before, after = ((np.bincount(b, minlength=BINS) / max(len(b), 1)).round(3).tolist() for b in bins)
    return {"start": low + width / 2, "step": width, "before": before, "after": after}
