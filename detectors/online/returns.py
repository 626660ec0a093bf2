"""The changes that are still open, to tell when the stream comes back to what it was before one.

All rows here are without their season, so that a field is back when it is as it should be at that hour.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats
from detectors.explanation import Aspect, FieldChange, Measure, effect_size, measured
from detectors.online.tuning import Tuning

KEPT = 8  # Changes,
MOST_FIELDS = 8  # and the leading fields of each.
FARTHEST = 4.0  # Times the change itself. Its `after` rests on few rows, and a season scales it.
# A measure's place here is stored, so a new one goes at the end.
ASPECTS: dict[Measure, Aspect] = {
    **dict.fromkeys(("median", "mean", "p10", "p90", "p99"), "level"),
    **{"deviation": "spread", "missing": "missing", "correlation": "relation"},
}
MEASURES = tuple(ASPECTS)
LEVELS = MEASURES[:5]


class OpenShift(NamedTuple):
    """One field's part in an open change."""

    change_index: int
    column: int
    measure: int
    partner: int
    before: float
    after: float
    is_plain: bool

    def of(self, rows: Floats) -> float:
        return measured(rows, self.column, MEASURES[self.measure], self.partner)

    def is_back(self, was: float, rows: Floats, tuning: Tuning) -> bool:
        """Whether `rows` have come from `was` to the old state."""
        target, now, measure = self.before, self.of(rows), MEASURES[self.measure]
        moved = self.after - self.before
        if measure == "deviation":
            was, now, target, after = np.log(
                np.array([was, now, target, self.after]) + max(was, target) / 100
            )
            moved = after - target
        tolerance = tuning.return_tolerance if self.is_plain else tuning.subtle_return_tolerance
        # A field that has gone far on since is not undoing this change, wherever it lands.
        return bool(
            abs(now - target) <= tolerance * abs(was - target)
            and 0 < np.divide(was - target, moved) < FARTHEST
        )

    def progress(self, rows: Floats, now: float) -> Floats:
        """How far each row is on the way from the changed state to `now`."""
        values = rows[:, self.column]
        if MEASURES[self.measure] == "missing":
            return np.isnan(values).astype(np.float64)
        if MEASURES[self.measure] == "deviation":
            values = np.abs(np.diff(values, prepend=values[0]))
        return np.asarray(np.clip((values - self.after) / (now - self.after), 0, 1))


@dataclass(slots=True)
class Returns:
    shifts: list[OpenShift]

    def open(
        self, index: int, fields: list[FieldChange], before: Floats, after: Floats, tuning: Tuning
    ) -> None:
        """Takes a change, with the rows before and after it."""
        for field in fields[:MOST_FIELDS]:
            measure = field.measure if field.measure in MEASURES else "mean"
            old, new = (measured(rows, field.column, measure, field.partner) for rows in (before, after))
            has_shrunk = measure == "deviation" and old > tuning.plain_effect * new
            is_plain = has_shrunk or effect_size([field], before) >= tuning.plain_effect
            place = index, field.column, MEASURES.index(measure), field.partner or 0
            self.shifts.append(OpenShift(*place, old, new, is_plain))
        kept = self.indices()[:KEPT]
        self.shifts = [shift for shift in self.shifts if shift.change_index in kept]

    def indices(self) -> list[int]:
        """Of the open changes, the latest first."""
        return list(dict.fromkeys(shift.change_index for shift in reversed(self.shifts)))

    def of(self, index: int) -> list[OpenShift]:
        return [shift for shift in self.shifts if shift.change_index == index]

    def undone_by(self, lead: FieldChange, before: Floats, after: Floats, tuning: Tuning) -> int | None:
        """The change that a new one, led by this field, undoes."""
        column, is_gross = lead.column, effect_size([lead], before) >= 2 * tuning.plain_effect
        for shift in reversed(self.shifts):
            index = shift.change_index
            if shift.column != column or (is_gross and not shift.is_plain):
                continue
            if not shift.is_back(shift.of(before), after, tuning):
                continue
            if self.is_over(index, after, tuning, but=column):
                return index
        return None

    def goes_on(self, lead: FieldChange, since: int) -> bool:
        """Whether this field moves further the way of an open change that is no older than `since`."""
        return any(
            s.column == lead.column
            and MEASURES[s.measure] in LEVELS
            and lead.aspect == "level"
            and s.change_index >= since
            and (s.after - s.before) * (lead.after - lead.before) > 0
            for s in self.shifts
        )

    def is_over(self, index: int, rows: Floats, tuning: Tuning, but: int | None = None) -> bool:
        """Whether all fields that changed plainly are back, and at least half of the others."""
        others = [shift for shift in self.of(index) if shift.column != but]
        away = [s for s in others if not s.is_back(s.after, rows, tuning)]
        return not any(s.is_plain for s in away) and 2 * len(away) <= len(self.of(index))

    def close(self, index: int) -> None:
        """Ends that change, and the later ones that were only of its fields."""
        columns = {shift.column for shift in self.of(index)}
        ended = [i for i in self.indices() if i >= index and {s.column for s in self.of(i)} <= columns]
        self.shifts = [shift for shift in self.shifts if shift.change_index not in ended]
