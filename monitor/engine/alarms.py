"""A key's alarm: the changes that hold it up, and for how long. The caller tells the time."""

import math

from msgspec import Struct

from monitor.config import Config
from monitor.engine import impact
from monitor.events import Event, FieldShift

MOST_OPEN = 8  # Beyond these the oldest gives way, and the alarm stays up.
RECOVERED = 0.8  # A field that has come back by this share of its change has returned.
CATCHING_UP = 2  # Records whose times pass this much faster than they arrive are a backfill.
STEADY_LAG = 0.1  # Of the time that has passed.


class OpenAlarm(Struct):
    event: Event
    raised: float  # By the wall clock. Minus infinity for a change that was history when it was found.


class AlarmState(Struct):
    open: list[OpenAlarm] = []
    first: tuple[float, float] | None = None  # The time of the key's first record, and of its arrival.
    skew: float = 0.0  # By how much the messages have steadily been behind the wall clock.
    probe: tuple[float, float] | None = None  # That lag at an earlier time of the wall clock.

    def note_arrival(self, time: float, arrival: float, now: float, config: Config) -> None:
        """A lag that neither grows nor shrinks is no backlog: the producer's clock is behind."""
        if self.first is None and not math.isnan(time):
            self.first = time, arrival
        lag, then = self.probe or (math.nan, -math.inf)
        if now - then >= config.metrics.alarm_recent:
            if abs(now - arrival - lag) <= STEADY_LAG * (now - then):
                self.skew = max(min(now - arrival, lag), 0.0)
            self.probe = now - arrival, now

    def is_recent(self, time: float, arrival: float, now: float, config: Config) -> bool:
        """Whether a record is news. An old time is no sign of age if the records' clock is merely wrong."""
        recent = config.metrics.alarm_recent
        if now - arrival - self.skew > recent:
            return False
        if not now - time > recent + 2 * (config.records.bucket or 0) or self.first is None:
            return True
        return time - self.first[0] <= CATCHING_UP * (arrival - self.first[1]) + recent

    def note(self, event: Event, raised: float, config: Config) -> bool:
        """Close what the event undoes, open its own alarm, and say whether the alarm rose or fell."""
        closed = [alarm for alarm in self.open if _is_undone(alarm.event, event, config)]
        self.open = [alarm for alarm in self.open if alarm not in closed]
        if event.alarm:
            self.open.append(OpenAlarm(event, float(raised)))
            if len(self.open) > MOST_OPEN:
                self.open.remove(min(self.open, key=lambda alarm: _end(alarm, config)))
        return any(alarm.raised > -math.inf for alarm in closed) or (event.alarm and raised > -math.inf)

    def up(self, now: float, config: Config) -> list[Event]:
        return [alarm.event for alarm in self.open if now < _end(alarm, config)]


def _end(alarm: OpenAlarm, config: Config) -> float:
    metrics = config.metrics
    return alarm.raised + (metrics.alarm_limit if alarm.event.impact == "worse" else metrics.alarm_hold)


def _is_undone(change: Event, later: Event, config: Config) -> bool:
    """A recovery may come in steps, or overshoot, and then no single event reverts the change."""
    if later.reverts == change.id:
        return True
    shifts = impact.leading(change.fields)
    worse = [shift for shift in shifts if impact.impact_of(shift, config.detection) == "worse"]
    return bool(shifts) and all(any(_is_back(old, new) for new in later.fields) for old in worse or shifts)


def _is_back(old: FieldShift, new: FieldShift) -> bool:
    subjects = {(shift.name, shift.category, shift.element, _kind(shift)) for shift in (old, new)}
    size, left = old.after - old.usual, new.after - (old.before if new.expected is None else new.expected)
    return len(subjects) == 1 and size != 0 and left / size <= 1 - RECOVERED


def _kind(shift: FieldShift) -> str:
    return "median" if shift.measure == "mean" else shift.measure
