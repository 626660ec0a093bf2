"""After an alarm: where the change began, and which fields made it."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.explanation import Aspect, FieldChange, describe, present, tamed
from detectors.online import scores as kinds
from detectors.online.contrasts import add_powers, contrast
from detectors.online.scores import Layout, layout

# Splits whose log-likelihood is within this of the best make up the interval. It is wider than
# theory's 95% because an alarm picks the moment when the rows look most changed.
INTERVAL_DROP = 6.0
HINT_PULL = 1.0  # Log-likelihood lost per factor e between a split's age and the alarm's own.
FEWEST_BEFORE = 6
NOISE = 3.0  # A squared deviate that tells nothing about a field.
FEW_FIELDS = 16  # With more, the single scores that stand out most do so by chance.
GROSS_STEP = 4.0  # Deviations.
SLOW_TAIL = 2.0  # Far values that took long to show are a tail, though they lift the mean as well.
RUN_UP = 16  # Rows by which a change may precede its first value beyond the range.

# A large change of level moves the other scores too, so the plainer aspect wins unless far behind.
_ASPECTS: dict[Aspect, tuple[tuple[int, ...], float, int | None]] = {
    # aspect: (kinds of score, weight, its pooled score)
    "missing": ((kinds.MISSING,), 3.0, None),
    "level": ((kinds.LEVEL,), 1.8, 0),
    "spread": ((kinds.SPREAD,), 1.4, 1),
    "shape": ((kinds.HUMPS, kinds.SKEW, kinds.FAR), 1.0, None),
    "relation": ((kinds.PAIR,), 1.0, 2),
}


@dataclass(frozen=True)
class Diagnosis:
    """Ages count rows back from the newest: a change of age 1 began with the last row."""

    age: int
    ages: tuple[int, int]
    fields: tuple[FieldChange, ...]
    before: Floats


def diagnose(
    rows: Floats,
    scores: Array,
    discount: Array,
    hint: int,
    oldest: int,
    before: Floats | None = None,
    seen: Array | None = None,
) -> Diagnosis:
    """Finds the change among the last `oldest` rows, given that a test saw one of about age `hint`.

    A test that compared with other rows gives some of them as `before`, and its squared deviates as `seen`.
    """
    shape = layout(rows.shape[1])
    squares = _contrasts(scores, max(min(oldest, len(rows) - FEWEST_BEFORE), 1)) * discount
    sparse, dense = _likelihoods(squares, shape)
    likelihood = np.maximum(sparse, dense) - HINT_PULL * np.abs(np.log(np.arange(1, len(dense) + 1) / hint))
    age = int(np.argmax(likelihood)) + 1
    plausible = np.flatnonzero(likelihood >= likelihood.max() - INTERVAL_DROP) + 1
    ages = int(plausible[0]), int(plausible[-1])
    moved = squares[age - 1] if seen is None else seen * np.where(shape.kind == kinds.FAR, SLOW_TAIL, 1)
    evidence, aspects = _attribute(moved, scores[-age:], shape)
    if dense[age - 1] > sparse[age - 1] and len(evidence) > FEW_FIELDS:
        evidence, aspects = np.maximum(squares[age - 1, shape.levels] - NOISE, 0), ["level"] * len(evidence)
    elif seen is None and likelihood.max() < NOISE:  # No score saw it, so it lies in the fine structure.
        aspects = ["shape"] * len(evidence)

    def at(age: int) -> Diagnosis:
        earlier = rows[:-age] if before is None else before
        return Diagnosis(age, ages, describe(earlier, rows[-age:], evidence, aspects), earlier)

    found = at(age)
    return found if (sharper := _step_age(rows, found)) == age else at(sharper)


def exceedance(rows: Floats, beyond: Array, evidence: Floats) -> Diagnosis:
    """The change that the latest rows marked `beyond` make: one of level, or if they are few, of tail."""
    beyond = beyond[1 - len(rows) :]
    age = len(beyond) - int(np.argmax(beyond))
    aspect: Aspect = "level" if beyond[-age:].mean() > 0.5 else "shape"
    fields = describe(rows[:-age], rows[-age:], evidence, [aspect] * len(evidence))
    return Diagnosis(age, (age, min(age + RUN_UP, len(rows))), fields, rows[:-age])


def effect_size(fields: tuple[FieldChange, ...], before: Floats) -> float:
    """The largest movement, in deviations of the field before. A share or a correlation has deviation ½."""
    effects = [0.0]
    for field in fields:
        if field.measure in ("missing", "correlation"):
            deviation = 0.5
        else:
            deviation = float(tamed(present(before[:, field.column])).std())
        effects.append(abs(field.after - field.before) / deviation if deviation else np.inf)
    return max(effects)


def _contrasts(scores: Array, oldest: int) -> Array:
    """Each score's squared deviate at each age from 1 to `oldest`."""
    powers = np.zeros((4, scores.shape[1]), np.float32)
    add_powers(scores, powers)
    tails = np.cumsum(scores[: -oldest - 1 : -1], axis=0)
    return np.array([contrast(tail, age, powers, len(scores)) for age, tail in enumerate(tails, 1)])


def _likelihoods(squares: Array, shape: Layout) -> tuple[Floats, Floats]:
    """Each age's log-likelihood if a few fields changed, and if all levels moved a little."""
    # Each field may or may not have changed, so each adds the log of (1 + the odds of its best score).
    odds = np.maximum.reduceat(squares / 2 - shape.penalty, np.append(0, shape.levels), axis=1)
    ratio = np.maximum(squares[:, shape.levels].mean(axis=1), 1)
    return np.logaddexp(0, odds).sum(axis=1), len(shape.levels) * (ratio - 1 - np.log(ratio)) / 2


def _step_age(rows: Floats, found: Diagnosis) -> int:
    """Where a gross step began. Ranks place it only roughly, since they stop at the edge of the usual."""
    leading, (youngest, oldest) = found.fields[:1], found.ages
    if not (leading and leading[0].measure == "median" and effect_size(leading, found.before) > GROSS_STEP):
        return found.age
    [field] = leading
    way = np.clip(
        (rows[: -oldest - 1 : -1, field.column] - field.before) / (field.after - field.before), 0, 1
    )
    return youngest + int(np.argmax(np.nancumsum(way - 0.5)[youngest - 1 :]))


def _attribute(squares: Array, after: Array, shape: Layout) -> tuple[Floats, list[Aspect]]:
    """Each field's evidence, and the aspect that it lies in."""
    # Rows that scatter more than before have a mean that strays more, with no change of level.
    levels, squares = np.append(0, shape.levels), squares.copy()
    squares[levels] /= np.clip(after[:, levels].var(axis=0), 1, 3) ** 1.5
    own = np.zeros((len(_ASPECTS), len(shape.levels)))
    appeal = np.zeros_like(own)
    for row, (members, weight, pooled) in enumerate(_ASPECTS.values()):
        chosen = np.isin(shape.kind, members)
        for side in (shape.field, shape.partner):
            np.maximum.at(own[row], side[chosen], squares[chosen])
        shared = 0 if pooled is None or len(shape.levels) == 1 else squares[pooled] / 2
        appeal[row] = weight * np.maximum(own[row] + np.minimum(shared, own[row]) - NOISE, 0)
    best = appeal.argmax(axis=0)
    # A field that moved alone drags its products with it: its partners did not change.
    relation = list(_ASPECTS).index("relation")
    if best[appeal.max(axis=0).argmax()] != relation:
        best = appeal[:relation].argmax(axis=0)
    evidence = own[best, np.arange(len(best))]
    floor = min(NOISE + 2 * np.log(len(best)), evidence.max() / 3)
    return np.maximum(evidence - floor, 0), [list(_ASPECTS)[row] for row in best]
