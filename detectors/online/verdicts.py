"""From a test that has passed its threshold to a change, or to the decision that there is none."""

from dataclasses import dataclass, field, replace
from math import isfinite, sqrt

import numpy as np

from detectors.compiled import Floats
from detectors.explanation import FieldChange, effect_size, measured
from detectors.online import location
from detectors.online.attribution import explain, rounded
from detectors.online.diagnosis import NEAR, Diagnosis
from detectors.online.history import BLOCK, NEVER
from detectors.online.medians import SCATTER
from detectors.online.reference import GROWN_ROWS
from detectors.online.returns import ASPECTS, LEVELS, MEASURES, Returns
from detectors.online.settings import Settings
from detectors.online.stream import Stream
from detectors.ranks import medians

SEASONAL_SHAPE = 0.25  # Deviations by which a seasonal field's spread or quantile must be seen to move.
RECHECK = 16  # Rows before a change that fell short of `min_effect` is looked at again.


@dataclass(frozen=True)
class Judgement:
    found: Diagnosis
    fields: tuple[FieldChange, ...]
    reverts: int | None


@dataclass(slots=True)
class Verdicts:
    returns: Returns = field(default_factory=lambda: Returns([]))
    recheck: int = 0  # No alarm is considered before this row.
    differs: bool = False  # From a pinned baseline,
    differed: int = 0  # as was last seen at this row.

    def judge(self, stream: Stream, found: Diagnosis, settings: Settings) -> Judgement | None:
        """Says what changed and what that undoes, unless it is too small or only the season's doing."""
        end, age, tuning = stream.clock.scanned, found.place.age, settings.tuning
        rows, residuals = stream.rows(end)
        before, after = found.sides(rows)
        fields = _plain(explain(found, before, after, end - age - stream.changed), found, stream, settings)
        main = [f for f in fields if f.share >= fields[0].share / 2]
        lately = end - (settings.window if found.baseline is None else GROWN_ROWS)
        # A drift that has been reported is no news each time that it has gone a little further.
        drifts = (
            not found.by_size
            and fields
            and effect_size(fields[:1], before[-BLOCK:]) < tuning.plain_effect
            and all(self.returns.goes_on(f, lately) for f in main)
        )
        if found.by_size and not fields:
            return None  # If it is a change, the next looks show more of it.
        if drifts or not fields or not _shows_both_ways(stream, fields[0], found):
            stream.restart(found.restarts, end - age, settings)
            return None
        before, after = found.sides(residuals)
        before = before[-max(BLOCK, 4 * age) :]
        # Two standard errors keep a small change from passing on a lucky start.
        if settings.min_effect and effect_size(main, before) < settings.min_effect + 2 / sqrt(len(after)):
            self.recheck = end + RECHECK
            return None
        # A field that did not move at this place may have moved a little earlier, which is still to be told.
        untold = np.setdiff1d(np.flatnonzero(found.strengths), [f.column for f in fields])
        found.restarts = np.setdiff1d(found.restarts, untold)
        reverts = self.returns.undone_by(fields[0], before[-max(NEAR, min(age, BLOCK)) :], after, tuning)
        if reverts is not None:
            found.restarts = np.union1d(found.restarts, [s.column for s in self.returns.of(reverts)])
            self.returns.close(reverts)
        else:
            self.returns.open(end - age, main, before, after, tuning)
        return Judgement(found, _with_season(fields, stream.expected()), reverts)

    def look_for_return(
        self, stream: Stream, limit: float, settings: Settings
    ) -> tuple[Judgement, float] | None:
        """The end of a plain change that no test saw, because it came too soon or too gently."""
        end = stream.clock.scanned
        latest = stream.rows(end, 2 * NEAR)[1]
        for index in self.returns.indices():
            shifts, now = self.returns.of(index), latest[-min(2 * NEAR, (end - index) // 2) :]
            lead = shifts[0]
            if not lead.is_plain or len(now) < NEAR or not lead.is_back(lead.after, now, settings.tuning):
                continue
            rows, residuals = stream.rows(end, min(end - index, settings.window))
            place, evidence = location.in_series(lead.progress(residuals, lead.of(now)), NEVER)
            if evidence > limit and self.returns.is_over(index, now, settings.tuning):
                strengths, aspects = np.zeros(stream.width), [ASPECTS["median"]] * stream.width
                for rank, shift in enumerate(shifts):
                    strengths[shift.column] = 1 + 1 / (rank + 1)
                    aspects[shift.column] = ASPECTS[MEASURES[shift.measure]]
                found = Diagnosis(place, strengths, aspects, np.flatnonzero(strengths))
                fields = explain(found, *found.sides(rows), np.full(stream.width, NEVER))
                self.returns.close(index)
                return Judgement(found, _with_season(fields, stream.expected()), index), evidence
        return None


def _plain(
    fields: tuple[FieldChange, ...], found: Diagnosis, stream: Stream, settings: Settings
) -> tuple[FieldChange, ...]:
    """Those whose numbers show a change. A step that does not is the echo of a burst that has passed."""
    steps = stream.stages.steps
    least = settings.tuning.negligible * np.nan_to_num(np.subtract(*steps.range[::-1]))
    if found.by_size:
        least = np.maximum(least, np.abs(steps.medians.contrasts[:SCATTER]).max(axis=0) / 4)

    def shows(field: FieldChange) -> bool:
        if field.measure == "deviation" and found.by_size:
            return not 0.5 < np.divide(field.after, field.before) < 2
        if stream.season.applies[field.column] and field.aspect in ("spread", "shape"):
            # What a season leaves of a count has another shape at each hour.
            return effect_size([field], before[-BLOCK:]) >= SEASONAL_SHAPE
        return field.aspect != "level" or abs(field.after - field.before) >= least[field.column]

    def as_spread(field: FieldChange) -> FieldChange:
        old, new = (measured(rows, field.column, "deviation") for rows in (before[-2 * NEAR :], after))
        is_meant = new > old or (new < old / 100 and len(after) > 2 * NEAR)
        spread = replace(field, aspect="spread", measure="deviation", before=old, after=new)
        return rounded(spread) if is_meant else field

    before, after = found.sides(stream.rows(stream.clock.scanned)[0])
    if found.by_size:
        fields = tuple(
            f if shows(f) and found.aspects[f.column] != "spread" else as_spread(f) for f in fields
        )
    kept = list(filter(shows, fields))
    return tuple(replace(field, share=field.share / sum(f.share for f in kept)) for field in kept)


def _with_season(fields: tuple[FieldChange, ...], expected: Floats) -> tuple[FieldChange, ...]:
    return tuple(
        replace(f, expected=float(expected[f.column]))
        if f.measure in LEVELS and isfinite(expected[f.column])
        else f
        for f in fields
    )


def _shows_both_ways(stream: Stream, lead: FieldChange, found: Diagnosis) -> bool:
    """Whether a change shows both as observed and without the season. So a wrong season raises no alarm."""
    aspect = found.aspects[lead.column] if found.by_size else lead.aspect
    is_checked = aspect == "level" or (aspect == "spread" and not found.by_size)
    if not (is_checked and stream.season.applies[lead.column]):
        return True
    rows, residuals = stream.rows(stream.clock.scanned)
    age, _, over = found.place
    near, moves = max(age, NEAR), []
    for series in rows[:, [lead.column]], residuals[:, [lead.column]]:
        if lead.aspect == "spread":
            series = np.abs(np.diff(series, axis=0, prepend=np.nan))
        moves.append((medians(series[-age : len(series) - over][:near]) - medians(series[:-age][-near:]))[0])
    observed, residual = moves[0], moves[1] * stream.seasonal_scale()[lead.column]
    # Where the season is masked there is no residual, and the size of a step decides alone.
    return bool(not residual / observed < 0.3 if found.by_size else observed / residual > 0.3)
