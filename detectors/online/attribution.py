"""A change's fields in their own units: what each was just before, and what it has been since."""

from dataclasses import replace
from math import floor, log10

import numpy as np

from detectors.compiled import Array, Floats
from detectors.descriptive import deviation, is_flag, median, present
from detectors.explanation import Aspect, FieldChange, describe_column, measured
from detectors.online.diagnosis import NEAR, Diagnosis
from detectors.ranks import medians


def explain(found: Diagnosis, before: Floats, after: Floats, known: Array) -> tuple[FieldChange, ...]:
    """The fields, each measured just before the change and since. `known` counts its rows in that state."""
    columns = np.flatnonzero(found.strengths)
    # Beyond its threshold a field has plainly changed, and more only decides which comes first.
    weights = np.minimum(found.strengths, 1) + np.log(np.maximum(found.strengths, 1)) / 10
    lengths = np.full(len(columns), len(before))
    if found.baseline is None:
        lengths = _steady_lengths(before[:, columns], len(after), np.maximum(known[columns], NEAR // 2))
    fields: list[FieldChange] = []
    for length, column in sorted(zip(lengths.tolist(), columns.tolist(), strict=True)):
        steady, share = before[-length:], float(weights[column] / weights.sum())
        aspect = _plainest(present(steady[:, column]), present(after[:, column]), found.aspects[column])
        field = describe_column(steady, after, column, share, aspect)
        if field.before == field.after and field.aspect == "shape":  # The quantiles of a count seldom move.
            old, new = (measured(rows, column, "mean") for rows in (steady, after))
            field = replace(field, measure="mean", before=old, after=new)
        fields.append(rounded(field))
    return tuple(sorted(fields, key=lambda field: -field.share))


def rounded(field: FieldChange) -> FieldChange:
    """Without the dust that rows pick up by being kept in single precision."""
    gap = abs(field.after - field.before)
    digits = 5 - floor(log10(gap)) if 0 < gap < np.inf else 300
    return replace(field, before=round(field.before, digits) + 0.0, after=round(field.after, digits) + 0.0)


def _steady_lengths(before: Floats, age: int, most: Array) -> Array:
    """How far back each column kept the level that it had last, by Lepski's method."""
    length = max(NEAR, min(age, 4 * NEAR))
    lengths, level = np.full(before.shape[1], length), medians(before[-length:])
    noise, growing = medians(np.abs(np.diff(before[-4 * NEAR :], axis=0))), np.ones(before.shape[1], bool)
    while length < len(before) and growing.any():
        longer = medians(before[-2 * length :])
        growing &= ~(np.abs(longer - level) > 3 * noise / np.sqrt(length))
        length *= 2
        lengths[growing], level = length, longer
    return np.asarray(np.minimum(lengths, most))


def _plainest(old: Floats, new: Floats, aspect: Aspect) -> Aspect:
    """Noise that sets in moves a running median too, but it is the spread that shows it."""
    if aspect != "level" or min(len(old), len(new)) < 3 or is_flag(new):
        return aspect
    scatter = median(np.abs(new[1:] - new[:-1]))
    is_noise = scatter > max(3 * deviation(old), 1.5 * abs(median(new) - median(old)))
    return "spread" if is_noise else aspect
