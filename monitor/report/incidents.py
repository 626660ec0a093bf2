"""How large a change is, and which changes came together."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from monitor.engine.explain import LEVELS, SHARES
from monitor.events import Event, FieldShift, printable
from monitor.report.panels import shown_shifts

# Changes came together if they began within a minute, as people see it, or within a few observations,
# which is as well as a slow stream can tell.
TOGETHER_SECONDS, TOGETHER_OBSERVATIONS = 60, 5
SUBTLE = 0.5  # The weight of a change of spread or relation, which is less plain than one of level.
LARGEST_RATIO = 100  # Beyond it the earlier value was about nothing, and the difference says more.


class Move(NamedTuple):
    """What alike changes have in common. A change of level is one, whichever quantile or mean tells it."""

    field: str
    category: str | None
    measure: str | None
    fell: bool

    @classmethod
    def of(cls, shift: FieldShift) -> Self:
        measure = None if shift.measure in (*LEVELS, "frequency") else shift.measure
        return cls(shift.name, shift.category, measure, shift.after < shift.usual)

    def __str__(self) -> str:
        subject = self.field + ("" if self.category is None else f"={self.category}")
        return printable(" ".join(filter(None, [subject, self.measure, "fell" if self.fell else "rose"])))


@dataclass
class Incident:
    """Changes of different keys that came together and share a move. The earliest is first."""

    events: list[Event] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    until: float = -math.inf  # When it closes, in seconds or observations.

    @cached_property
    def move(self) -> Move | None:
        """The one with most of the evidence."""
        evidence: dict[Move, float] = defaultdict(float)
        for shift in (shift for event in self.events for shift in shown_shifts(event.fields)):
            evidence[Move.of(shift)] += shift.share
        return max(evidence, key=evidence.__getitem__, default=None)

    @cached_property
    def typical(self) -> Event:
        """The middling one of the changes that the move leads."""
        led = [event for event in self.events if event.fields and Move.of(event.fields[0]) == self.move]
        ranked = sorted(led or self.events, key=weight)
        return ranked[len(ranked) // 2]


def incidents(changes: Iterable[tuple[Event, float | None]]) -> list[Incident]:
    """Groups events, each given with its key's seconds per observation. The earliest incident is first."""
    found: list[Incident] = []
    latest: dict[tuple[str, bool, Move], Incident] = {}
    for event, gap in sorted(changes, key=lambda change: _onset(change[0])):
        (low, high), (untimed, onset) = event.change_interval, _onset(event)
        rows = TOGETHER_OBSERVATIONS + high - low
        reach = (rows if untimed else max(TOGETHER_SECONDS, rows * (gap or 0))) / 2
        kinds = [(event.monitor, untimed, Move.of(shift)) for shift in shown_shifts(event.fields)]
        alike = (latest[kind] for kind in kinds if kind in latest)
        incident = next((i for i in alike if onset - reach <= i.until and event.key not in i.keys), None)
        if incident is None:
            found.append(incident := Incident())
        incident.events.append(event)
        incident.keys.add(event.key)
        incident.until = max(incident.until, onset + reach)
        latest |= dict.fromkeys(kinds, incident)
    return found


def _onset(event: Event) -> tuple[bool, float]:
    return not event.change_time, event.change_time.timestamp() if event.change_time else event.change_index


def tone(event: Event) -> str:
    return "back" if event.reverts else event.impact or "change"


def weight(event: Event) -> float:
    return shift_weight(event.fields[0]) if event.fields else 0.0


def size(event: Event) -> str:
    return shift_size(event.fields[0]) if event.fields else ""


def shift_weight(shift: FieldShift) -> float:
    """From 0 to 1: the move as a share of the larger value. For shares of rows it is Cohen's h."""
    move = abs(shift.after - shift.usual)
    if not 0 < move < math.inf:
        return 0.0
    if shift.measure in SHARES:
        move = abs(_angle(shift.after) - _angle(shift.usual))
    elif shift.measure != "correlation":
        move /= max(abs(shift.usual), abs(shift.after))
    return min(move, 1.0) * (1 if shift.measure in LEVELS | SHARES else SUBTLE)


def _angle(share: float) -> float:
    return 2 * math.asin(math.sqrt(min(max(share, 0), 1)))


def shift_size(shift: FieldShift) -> str:
    """Such as "+35%", "×2.6" or, for a share of rows, "+29 pt"."""
    move = shift.after - shift.usual
    if not math.isfinite(move):
        return ""
    if shift.measure in SHARES:
        return f"{_short(100 * move):+g} pt"
    if shift.measure == "correlation" or not 0 <= shift.after < LARGEST_RATIO * shift.usual:
        return f"{_short(move):+g}"
    ratio = shift.after / shift.usual
    return f"×{_short(ratio):g}" if ratio >= 2 else f"{_short(100 * (ratio - 1)):+g}%"


def _short(number: float) -> float:
    return float(f"{number:.2g}")
