"""After an alarm: where the change began, which fields made it, and how it relates to earlier ones."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.explanation import Aspect, FieldChange, describe, present
from detectors.online import scores as kinds
from detectors.online.history import BLOCK
from detectors.online.scan import SHORTEST_HEAD, contrast, power_sums, score_shapes
from detectors.online.scores import Layout, layout

# Splits whose log-likelihood is within this of the best make up the interval. It is wider than
# theory's 95% because an alarm picks the moment when the rows look most changed.
INTERVAL_DROP = 6.0
HINT_PULL = 1.0  # Log-likelihood lost per factor e between a split's age and the alarm's own.
NOISE = 3.0  # A squared deviate that tells nothing about a field.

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


def diagnose(
    rows: Floats, scores: Array, discount: Array, hint: int, oldest: int, before: Floats | None = None
) -> Diagnosis:
    """Finds the change among the last `oldest` rows, given that a test saw one of about age `hint`.

    It is described against the rows `before`, by default all those that precede it.
    """
    shape = layout(rows.shape[1])
    oldest = max(min(oldest, len(rows) - SHORTEST_HEAD // 2), 1)
    squares = _contrasts(scores, oldest) * discount
    # Each field may or may not have changed, so each adds the log of (1 + the odds of its best score).
    odds = np.maximum.reduceat(squares / 2 - shape.penalty, np.append(0, shape.levels), axis=1)
    likelihood = np.logaddexp(0, odds).sum(axis=1)
    likelihood -= HINT_PULL * np.abs(np.log(np.arange(1, oldest + 1) / hint))
    age = int(np.argmax(likelihood)) + 1
    plausible = np.flatnonzero(likelihood >= likelihood.max() - INTERVAL_DROP) + 1
    # Rows that scatter more than before have a mean that strays more, with no change of level.
    levels, moved = np.append(0, shape.levels), squares[age - 1]
    moved[levels] /= np.clip(scores[-age:, levels].var(axis=0), 1, 3) ** 1.5
    evidence, aspects = _attribute(moved, shape)
    fields = describe(rows[:-age] if before is None else before, rows[-age:], evidence, aspects)
    return Diagnosis(age, (int(plausible[0]), int(plausible[-1])), fields)


def exceedance(rows: Floats, beyond: Array, evidence: Floats) -> Diagnosis:
    """The change that the latest rows marked `beyond` make: they alone are its after."""
    beyond = beyond[-len(rows) + 1 :]
    age = len(beyond) - int(np.argmax(beyond))
    fields = describe(rows[:-age], rows[-len(beyond) :][beyond], evidence, ["level"] * len(evidence))
    return Diagnosis(age, (age, min(age + BLOCK // 4, len(rows))), fields)


@compiled
def _contrasts(scores: Array, oldest: int) -> Array:
    n, count = scores.shape
    powers = power_sums(scores)
    whole = powers[0].copy()
    for power in range(4):
        for k in range(count):
            powers[power, k] /= n
    shapes = np.empty((3, count), np.float32)
    score_shapes(powers, shapes)
    tail = np.zeros(count, np.float32)
    squares = np.empty((oldest, count), np.float32)
    for age in range(1, oldest + 1):
        for k in range(count):
            tail[k] += scores[n - age, k]
        contrast(tail, age, whole, n, shapes, squares[age - 1])
    return squares


def _attribute(squares: Array, shape: Layout) -> tuple[Floats, list[Aspect]]:
    """Each field's evidence, and the aspect that it lies in."""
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


def effect_size(fields: tuple[FieldChange, ...], before: Floats) -> float:
    """The largest movement, in deviations of the field before. A share or a correlation has deviation ½."""
    effects = [0.0]
    for field in fields:
        if field.measure in ("missing", "correlation"):
            deviation = 0.5
        else:
            values = present(before[:, field.column])
            deviation = np.clip(values, *np.quantile(values, [0.005, 0.995])).std()
        effects.append(abs(field.after - field.before) / deviation if deviation else np.inf)
    return max(effects)


SHORTEST_RETURN = 12  # Rows of the old state that show an excursion to be over.


def excursion_end(scores: Array, first: int, seen: int) -> tuple[int, float]:
    """Where the change in rows `first` to `seen` ended, and the evidence that it did."""
    before = scores[:first]
    centred = (scores[first:] - before.mean(axis=0)) / np.maximum(before.std(axis=0), 0.1)
    moved = centred[: seen - first].mean(axis=0)
    moved[np.abs(moved) < np.abs(moved).max() / 2] = 0
    # The way travelled, from 0 in the old state to 1 in the new.
    way = centred @ moved / max(moved @ moved, 1e-9)
    length = int(np.argmax(np.cumsum(way - 0.5))) + 1
    rest = way[length:]
    if len(rest) < SHORTEST_RETURN or rest.mean() > 0.25:
        return len(scores), 0.0
    gap = way[:length].mean() - rest.mean()
    return first + length, float(gap**2 / (1 / length + 1 / len(rest)) / (2 * max(rest.var(), 1 / 6)))
