"""All that is drawn of one key: its fields over time, its tests, and a card for each change."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.batch import Column
from monitor.engine.explain import LEVELS
from monitor.engine.tracker import WARM_UP
from monitor.events import Event
from monitor.report import cards
from monitor.report.axis import Axis
from monitor.report.figures import figure
from monitor.report.incidents import weight
from monitor.report.panels import (
    Json,
    Panel,
    Values,
    panel_of,
    partner_of,
    ranked_panels,
    shown_shifts,
    takes_part,
)
from monitor.report.recording import KeyHistory
from monitor.report.timeline import Timeline

MOST_PANELS = 24
BEFORE_ROWS = 500  # In the distributions of a change that was found online.
READ_CELLS = 20_000_000  # The most that are in memory at once for figures of fields that are not drawn.


class Placed(NamedTuple):
    """A change among a history's rows, with the rows on either side that its heading describes."""

    event: Event
    since: int
    at: int
    until: int


class Detail:
    def __init__(self, history: KeyHistory, events: Sequence[Event]) -> None:
        self._history, self._events = history, events
        times = history.times()
        self.axis = Axis(times, history.lives[0][1])
        self._placed = _place(events, history, times)
        self._shifts = [shift for event in events for shift in shown_shifts(event.fields)]
        self._panels = ranked_panels(self._shifts, history.fields)

    def data(self, points: int, explained: int, usual: Mapping[Panel, tuple[float, float]] = {}) -> Json:
        """With about `points` points to a panel, and figures for the `explained` largest changes."""
        timeline = Timeline(self.axis, [each.at for each in self._placed], points)
        drawn = self._panels[:MOST_PANELS]
        values = self._history.read(self._panels[: max(MOST_PANELS, READ_CELLS // self._history.count)])
        largest = {event.id for event in sorted(self._events, key=weight, reverse=True)[:explained]}
        placed = {p.event.id: self._card(p, timeline, values, p.event.id in largest) for p in self._placed}
        return timeline.data() | {
            "series": [
                timeline.series(values[panel], [s for s in self._shifts if s.name == panel.field])
                | {"usual": usual.get(panel)}
                for panel in drawn
            ],
            "left_out": len(self._panels) - len(drawn),
            "tests": [timeline.trace(name, samples) for name, samples in self._samples().items()],
            "changes": [plain_card(event) | placed.get(event.id, {}) for event in self._events],
        }

    def warm_ups(self) -> list[tuple[int, int]]:
        """From each start of the key to its first test. A pinned baseline makes that shorter."""
        tested = sorted(row for samples in self._history.samples.values() for row, _ in samples)
        starts = [row for row, _ in self._history.lives]
        ends = [min(next((r for r in tested if r >= start), math.inf), start + WARM_UP) for start in starts]
        return [
            (self.axis.at(start), self.axis.at(int(end))) for start, end in zip(starts, ends, strict=True)
        ]

    def _samples(self) -> dict[str, list[tuple[int, float]]]:
        """With the alarms, which fall between samples."""
        alarms = defaultdict(list)
        for event, _, _, until in self._placed:
            if event.threshold > 0:
                alarms[event.detector].append((until - 1, event.statistic / event.threshold))
        return {name: samples + alarms[name] for name, samples in self._history.samples.items()}

    def _card(
        self, placed: Placed, timeline: Timeline, values: dict[Panel | None, Values], explain: bool
    ) -> Json:
        (event, since, at, until), fields = placed, self._history.fields
        low, high = (at + end - event.change_index for end in event.change_interval)
        rows = {"x": at, "from": low, "to": high, "since": since, "until": until - 1}
        reach = max(until - at if isinstance(event.detected_index, int) else 0, high - low)
        series, levels, figures, told = [], [], list[Json](), shown_shifts(event.fields)
        for shift in (shift for shift in event.fields if takes_part(shift, event.fields[0])):
            own, partner = values.get(panel_of(shift, fields)), values.get(partner_of(shift, fields))
            series += [each.name for each in (own, partner) if each]
            if own and shift.measure in LEVELS and math.isfinite(shift.before + shift.after):
                levels.append({"series": own.name, "before": shift.before, "after": shift.after})
            if explain and shift in told:
                figures += filter(None, [figure(own, (slice(since, at), slice(at, until)), shift, partner)])
        card = {"view": timeline.view(at, reach), "series": series, "levels": levels, "figures": figures}
        return card | {name: self.axis.at(row) for name, row in rows.items()}


def plain_card(event: Event) -> Json:
    """The card of a change whose rows are not at hand."""
    return cards.brief(event) | {"facts": cards.facts(event), "series": [], "figures": []}


def _place(events: Sequence[Event], history: KeyHistory, times: Column) -> list[Placed]:
    """A heading describes the rows up to the alarm or, offline, as far as the neighbouring changes."""
    found = [(at, event) for event in events if (at := _row(event, history, times)) is not None]
    found.sort(key=lambda pair: pair[0])
    bounds, placed = [0, *(at for at, _ in found), history.count], []
    latest: dict[str, int] = {}  # Each field's last change. Online, the other fields carry on through it.
    for (at, event), since, until in zip(found, bounds, bounds[2:], strict=False):
        if isinstance(event.detected_index, int):
            since = max([at - BEFORE_ROWS, *(latest.get(shift.name, 0) for shift in event.fields[:1])])
            until = at + event.detected_index - event.change_index + 1
            latest |= {shift.name: at for shift in event.fields if takes_part(shift, event.fields[0])}
        since = max(min(since, at - 2), 0)
        placed.append(Placed(event, since, at, min(until, history.count)))
    return placed


def _row(event: Event, history: KeyHistory, times: Column) -> int | None:
    """A key that was forgotten and came back has had an index more than once. The time tells which."""
    rows = [history.row(event.change_index, life) for life in range(len(history.lives))]
    rows = [row for row in rows if 0 <= row < history.count]
    if event.change_time:
        rows = [row for row in rows if abs(times[row] - event.change_time.timestamp()) < 1e-3]
    return rows[0] if rows else None
