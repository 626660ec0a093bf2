"""After an alarm: where the change began, which fields made it, and in which respect."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detectors.calibration import quadratic_evidence
from detectors.compiled import Array, Floats
from detectors.descriptive import deviation, median, present
from detectors.explanation import Aspect
from detectors.online import location
from detectors.online.baseline import LATEST
from detectors.online.history import BLOCK, NEVER
from detectors.online.location import Place
from detectors.online.loop import Test
from detectors.online.mahalanobis import distances
from detectors.online.medians import SCATTER
from detectors.online.scan import Scan, squared_deviates
from detectors.online.scores import HUMPS, LEVEL, POOLED_CORRELATION, by_field
from detectors.online.settings import Settings
from detectors.online.steps import RUN
from detectors.online.stream import Stream
from detectors.online.tuning import Tuning

# What each kind of score stands for. A large move of the level moves the others too, so the plainer wins.
ASPECTS: tuple[Aspect, ...] = ("level", "spread", "shape", "shape", "missing")
PLAINNESS = np.array([1.8, 1.4, 1.0, 1.0, 3.0])
NEAR = 8  # The fewest rows that say what a field was like just before.


@dataclass
class Diagnosis:
    place: Place
    strengths: Floats  # Each field's evidence as a share of its threshold; zero if it has no part.
    aspects: list[Aspect]
    restarts: Array  # The fields to learn anew.
    baseline: Floats | None = None  # Rows to stand for the time before, where a baseline was compared with.
    by_size: bool = False  # Whether the step test saw it.

    def sides(self, rows: Floats) -> tuple[Floats, Floats]:
        """Of the latest `rows`, those before the change and those since."""
        age, _, over = self.place
        return rows[:-age] if self.baseline is None else self.baseline, rows[-age : len(rows) - over]


class Alarm(NamedTuple):
    """The latest rows, at the moment when a test has passed `limit`."""

    stream: Stream
    limit: float
    hint: int  # The age of the test's own split, if it has one.
    observed: Floats
    scores: Array
    levels: Floats  # The level scores, as (field, row).
    squares: Array  # Each score's squared deviate, as (age, score).


class Clue(NamedTuple):
    """What one test can tell: the place, and for some also each field's part and the aspect."""

    place: Place
    parts: Floats | None = None
    aspect: Aspect | None = None


def diagnose(stream: Stream, test: Test, limit: float, settings: Settings) -> Diagnosis | None:
    """What `test` has seen. It is None if that rests on one or two odd rows."""
    end, stages, tuning = stream.clock.scanned, stream.stages, settings.tuning
    observed, residuals = stream.rows(end, settings.window)
    scores, hint = stages.reference.score(residuals, observed), int(stages.readings.ages[test])
    oldest = max(min(4 * hint + BLOCK if test < Test.PAIRS else NEVER, len(observed) - NEAR), 1)
    squares = _squares(stream, stages.scan, scores, oldest)
    alarm = Alarm(stream, limit, hint, observed, scores, by_field(scores)[:, LEVEL].astype(float), squares)
    if test not in CLUES:
        return _against_baseline(alarm, hint if test == Test.BASELINE_SCORES else LATEST, tuning)
    clue = CLUES[test](alarm)
    if test == Test.LEVELS and _without_odd_rows(stream, alarm.levels, clue.place.age) < limit / 4:
        return None
    found = _weigh(alarm, clue, test == Test.STEPS, tuning)
    if test == Test.MAHALANOBIS and end - found.place.age < NEAR:
        found.baseline = stages.reference.sample.T
    lead = int(np.argmax(found.strengths))
    since = min(end - int(stream.changed[lead]), len(observed))
    if found.aspects[lead] == "missing" and since > found.place.age + NEAR:
        found.place = location.in_flags(np.isnan(observed[-since:, lead]))
    return found if found.by_size else sharpened(found, observed, tuning)


def _squares(stream: Stream, scan: Scan, scores: Array, oldest: int) -> Array:
    by_age = np.ascontiguousarray(scores[:, : -oldest - 1 : -1].T)
    return squared_deviates(scan, stream.stages.reference.inflation, by_age, stream.clock.scanned)


def _by_steps(alarm: Alarm) -> Clue:
    steps = alarm.stream.stages.steps
    lead = int(np.argmax(np.nan_to_num(steps.evidence).max(axis=0)))
    if place := location.of_noise(steps, lead, alarm.observed[:, lead]):
        return Clue(place, aspect="spread")
    return Clue(location.of_step_statistic(steps, lead, alarm.observed[:, lead]))


def _by_scores(alarm: Alarm) -> Clue:
    stages, levels, squares = alarm.stream.stages, alarm.levels, alarm.squares
    # The correction for skew makes a rare flag's evidence the same at every split before its run.
    none = np.zeros_like(stages.scan.upper_skew)
    plain = _squares(
        alarm.stream, stages.scan._replace(upper_skew=none, lower_skew=none), alarm.scores, len(squares)
    )
    plain *= np.nan_to_num(squares.max(axis=0) / plain.max(axis=0))
    place = location.in_scores(plain, stages.scan.penalty, alarm.hint)
    if squares[place.age - 1].argmax() != POOLED_CORRELATION:
        return Clue(place)
    products = levels * (levels.sum(axis=0) - levels)
    moved = products[:, -place.age :].mean(axis=1) - products[:, : -place.age].mean(axis=1)
    return Clue(place, np.abs(moved), "relation")


def _by_pairs(alarm: Alarm) -> Clue:
    best = alarm.stream.stages.pairs.best
    product = np.prod(alarm.levels[best] - alarm.levels[best].mean(axis=1, keepdims=True), axis=0)
    parts = np.isin(np.arange(alarm.stream.width), best).astype(float)
    return Clue(location.in_series(product, len(alarm.squares))[0], parts, "relation")


def _by_distances(alarm: Alarm) -> Clue:
    model, parts = alarm.stream.stages.mahalanobis, np.zeros(alarm.stream.width)
    usual, rise = model.law
    far = np.log(np.maximum(distances(model, alarm.observed[-BLOCK:]), usual))
    place = location.of_step(far, np.log(usual), np.log(usual + alarm.limit * rise))
    parts[: len(model.centre)] = np.sqrt(model.contributions(alarm.observed[-place.age :]))
    return Clue(place, parts)


def _by_spheres(alarm: Alarm) -> Clue:
    """Spheres go empty when rows crowd together, so that each lies nearer to one of those before it."""
    levels = alarm.levels[:, -2 * LATEST :]
    lags = range(1, min(BLOCK // 2, levels.shape[1] // 2))
    gaps = np.array([np.abs(levels[:, lags.stop :] - levels[:, lags.stop - lag : -lag]) for lag in lags])
    place, _ = location.in_series(np.log1p(gaps.sum(axis=1).min(axis=0)), NEVER)
    nearest = np.log1p(gaps.min(axis=0))
    moved = np.abs(nearest[:, -place.age :].mean(axis=1) - nearest[:, : -place.age].mean(axis=1))
    # The nearest earlier row is of the old kind for a while, so the change shows late.
    place = place._replace(ages=(place.ages[0], place.ages[1] + lags.stop))
    return Clue(place, np.nan_to_num(moved) + 1e-9, "shape")


def _by_gram(alarm: Alarm) -> Clue:
    """A field's part is how much of the Gaussian kernel's distance goes when it is left out."""
    age = min(alarm.hint, len(alarm.squares))
    older, newer = alarm.levels[:, :-age][:, -2 * BLOCK :], alarm.levels[:, -age:][:, -2 * BLOCK :]
    sides = np.r_[[-1 / older.shape[1]] * older.shape[1], [1 / newer.shape[1]] * newer.shape[1]]
    points = np.hstack([older, newer])
    points = points / np.sqrt(2 * points.var(axis=1).sum() + 1)
    norms = (points**2).sum(axis=0)
    gram = np.exp(2 * points.T @ points - norms - norms[:, None])
    without = np.array([sides @ (gram * np.exp(np.subtract.outer(x, x) ** 2)) @ sides for x in points])
    place = Place(age, (max(age - BLOCK // 2, 1), min(age + BLOCK // 2, len(alarm.observed))))
    return Clue(place, np.maximum(sides @ gram @ sides - without, 1e-12), "shape")


CLUES: dict[Test, Callable[[Alarm], Clue]] = {
    Test.STEPS: _by_steps,
    Test.SCORES: _by_scores,
    Test.LEVELS: _by_scores,
    Test.PAIRS: _by_pairs,
    Test.MAHALANOBIS: _by_distances,
    Test.SPHERES: _by_spheres,
    Test.GRAM: _by_gram,
}


def _weigh(alarm: Alarm, clue: Clue, by_size: bool, tuning: Tuning) -> Diagnosis:
    """Each field's evidence at the clue's place: by its ranks, by its steps, or by the clue itself."""
    levels, age, steps = alarm.levels, clue.place.age, np.nan_to_num(alarm.stream.stages.steps.evidence.T)
    at_split = by_field(alarm.squares[min(age, len(alarm.squares)) - 1])
    plainness = at_split * PLAINNESS
    # Rows that scatter more than before have a mean that strays more, with no change of level.
    scatter = levels[:, -age:].var(axis=1) / np.maximum(levels.var(axis=1), 1)
    plainness[:, LEVEL] /= np.clip(scatter, 1, 3) ** 1.5
    aspects = [ASPECTS[kind] for kind in plainness.argmax(axis=1)]
    strengths = at_split.max(axis=1) / 2 / (alarm.limit + np.log(len(levels)))
    if by_size or age <= BLOCK:
        by_steps = np.minimum(steps.max(axis=1), 1e6) / alarm.limit
        for column in np.flatnonzero(by_steps > strengths):
            aspects[column] = "spread" if steps[column].argmax() in (SCATTER, RUN) else "level"
        if by_size and clue.aspect:
            aspects[by_steps.argmax()] = clue.aspect
        strengths = np.maximum(strengths, by_steps)
    if clue.parts is not None and clue.parts.any():
        stands_out = strengths >= tuning.named
        aspects = [own if keep else clue.aspect or own for own, keep in zip(aspects, stands_out, strict=True)]
        strengths = np.maximum(strengths * stands_out, clue.parts / clue.parts.max())
    strengths = named(strengths, tuning)
    restarts = np.flatnonzero(strengths) if by_size else _restarts(strengths, at_split)
    return Diagnosis(clue.place, strengths, aspects, restarts, by_size=by_size)


def named(strengths: Floats, tuning: Tuning) -> Floats:
    """Keeps the fields that come near their own threshold or, if none passes it, near the leader."""
    strengths = np.nan_to_num(strengths)
    return np.where(strengths >= tuning.named * min(strengths.max(), 1), np.maximum(strengths, 1e-9), 0)


def _restarts(strengths: Floats, squares: Array) -> Array:
    """The named fields. If none is plain by itself, or the rest moved together too, all have changed."""
    rest = squares[strengths == 0, :HUMPS]
    together = len(rest) > 1 and rest.sum(axis=0).max() > len(rest) + 5 * np.sqrt(2 * len(rest))
    return np.arange(len(strengths)) if together or strengths.max() < 0.9 else np.flatnonzero(strengths)


def sharpened(found: Diagnosis, observed: Floats, tuning: Tuning) -> Diagnosis:
    """Ranks place a large step only roughly, since they stop at the edge of the usual."""
    lead, (age, (youngest, oldest), _) = int(np.argmax(found.strengths)), found.place
    before, after = present(observed[:-oldest, lead][-BLOCK:]), present(observed[-age:, lead])
    if found.aspects[lead] != "level" or not (len(before) and len(after)):
        return found
    old, new = median(before), median(after)
    if abs(new - old) > tuning.plain_effect * deviation(before):
        age = location.of_step(observed[-oldest:, lead], old, new).age
        found.place = Place(age, (min(youngest, age), oldest))
    return found


def _without_odd_rows(stream: Stream, levels: Floats, age: int) -> float:
    """The evidence of all levels together, without the two rows since the split that add most to it."""
    if age <= 2:
        return 0.0
    scan, inflation = stream.stages.scan, by_field(stream.stages.reference.inflation)[:, LEVEL]
    moved = levels[:, -age:] - levels[:, :-age].mean(axis=1, keepdims=True)
    moved /= by_field(scan.deviation)[:, [LEVEL]]
    rest = moved[:, np.argsort(moved.sum(axis=1) @ moved)[:-2]]
    squares = rest.sum(axis=1) ** 2 / (age - 2) / np.minimum(inflation, age)
    return quadratic_evidence(squares.sum(), scan.joint_law)


def _against_baseline(alarm: Alarm, oldest: int, tuning: Tuning) -> Diagnosis:
    """The stretch of the latest rows that differs most from the baseline, and the fields in which it does."""
    stages, ages = alarm.stream.stages, np.arange(1, min(oldest, len(alarm.observed)) + 1)
    reference, seen = stages.reference, by_field(stages.readings.against_baseline)
    moved = (alarm.scores[:, -ages] - reference.means[:, None]) / stages.scan.deviation[:, None]
    squares = by_field(np.cumsum(moved, axis=1) ** 2 / ages / np.minimum(reference.inflation[:, None], ages))
    seen = (seen if seen.max() > alarm.limit else squares[..., -1] / 2) / alarm.limit
    strengths, kinds = named(seen.max(axis=1), tuning), (seen * PLAINNESS).argmax(axis=1)
    columns = np.flatnonzero(strengths)
    place = location.likeliest(squares[columns, kinds[columns]].sum(axis=0) / 2)
    aspects = [ASPECTS[kind] for kind in kinds]
    return Diagnosis(place, strengths, aspects, _restarts(strengths, squares[..., -1]), reference.sample.T)
