"""Which of a key's fields are drawn, and their values as the detectors saw them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from detectors.descriptive import present
from monitor.batch import Column
from monitor.events import FieldShift, printable
from monitor.records.fields import (
    OTHER,
    AnyField,
    Category,
    Counter,
    Falls,
    Number,
    Presence,
    Retired,
    Scalar,
    Vector,
)
from monitor.records.schema import Schema

LEADING_FIELDS = 3  # Of a change.
LEAST_PART = 0.25  # A field with less of the evidence than this share of the first one's has no real part.
ELEMENTS = 3  # Of an array, beside those that lead a change.
CATEGORIES = 6
SUFFIXES: dict[type[AnyField], str] = {Counter: " increase", Falls: " lost in collapses"}

Json = dict[str, Any]


Reading = tuple[str, type[AnyField]]  # A name has several fields if its type has changed.
Fields = Mapping[Reading, AnyField]


class Panel(NamedTuple):
    """One field, or one element of an array."""

    field: str
    kind: type[AnyField]
    element: int | None = None

    def __str__(self) -> str:
        return self.field + ("" if self.element is None else f"[{self.element}]")


class Values(NamedTuple):
    name: str
    numbers: Column
    labels: list[str | None]  # What the numbers stand for, if they are codes. None stands for rare values.

    @classmethod
    def of(cls, panel: Panel, field: AnyField, numbers: Column, labels: list[str | None]) -> Self:
        if isinstance(field, Number) and field.flag and np.isin(present(numbers), (0, 1)).all():
            labels = ["false", "true"]
        if isinstance(field, Presence):
            numbers, labels = np.nan_to_num(numbers), ["missing", "present"]
        unit = f" ({field.unit})" if isinstance(field, Scalar) and field.unit else ""
        return cls(printable(f"{panel}{SUFFIXES.get(panel.kind, '')}{unit}"), numbers, labels)

    def code(self, shift: FieldShift) -> int | None:
        """That of the value whose frequency the shift measures."""
        label = shift.category or "true"
        return self.labels.index(label) if shift.measure == "frequency" and label in self.labels else None

    def label(self, code: int) -> str | None:
        label = self.labels[code]
        return label and printable(label)


def value_labels(field: Category, index: int) -> list[str | None]:
    """What each column stands for at the observation `index`. The pools hold many values each."""
    labels = [field.label_at(column, index) for column in range(field.width - len(field.pools))]
    return [None if label == OTHER else label for label in labels] + [None] * len(field.pools)


def drawable(schema: Schema) -> Iterator[tuple[Reading, AnyField, int]]:
    """The fields that have values, each with its first column."""
    for field, start in zip(schema.fields, schema.starts, strict=True):
        if field.width and not isinstance(field, Retired):
            yield (field.name, type(field)), field, start


def panels_in(field: AnyField, most: int | None = None) -> list[Panel]:
    elements = range(field.size)[:most] if isinstance(field, Vector) else [None]
    return [Panel(field.name, type(field), element) for element in elements]


def panel_of(shift: FieldShift, fields: Fields) -> Panel | None:
    """Where a shift can be seen. One that concerns an array as a whole has no such place."""
    kinds: Sequence[type[AnyField]] = (Number, Counter)
    if shift.measure == "missing":
        kinds = Number, Counter, Category, Vector, Presence
    elif shift.category is not None:
        kinds = (Category,)
    elif shift.element is not None:
        kinds = (Vector,)
    elif shift.counter:
        kinds = (Falls, Counter) if shift.after < 0 else (Counter,)
    found = (kind for kind in kinds if (shift.name, kind) in fields)
    return next((Panel(shift.name, k, (shift.element or 0) if k is Vector else None) for k in found), None)


def partner_of(shift: FieldShift, fields: Fields) -> Panel | None:
    panels = (p for (_, kind), f in fields.items() if kind in (Number, Counter, Vector) for p in panels_in(f))
    return next((panel for panel in panels if str(panel) == shift.partner), None) if shift.partner else None


def takes_part(shift: FieldShift, first: FieldShift) -> bool:
    return shift.share >= LEAST_PART * first.share and shift.usual != shift.after


def shown_shifts(shifts: Sequence[FieldShift]) -> list[FieldShift]:
    """The fields that have a real part in a change. The two fields of a correlation count as one."""
    found = list(shifts[:1])
    for shift in shifts[1:LEADING_FIELDS]:
        is_mirror = any((shift.name, shift.partner) == (other.partner, other.name) for other in found)
        if takes_part(shift, shifts[0]) and not is_mirror:
            found.append(shift)
    return found


def ranked_panels(shifts: Iterable[FieldShift], fields: Fields) -> list[Panel]:
    """All that could be drawn: first the fields of these shifts, by their part in them."""
    weights: dict[Panel | None, float] = defaultdict(float)
    for shift in shifts:
        weights[panel_of(shift, fields)] += shift.share
        weights[partner_of(shift, fields)] += shift.share / 2
    for field in fields.values():
        # These two are flat lines, unless a change names them.
        for panel in [] if isinstance(field, Presence | Falls) else panels_in(field, ELEMENTS):
            weights.setdefault(panel, 0)
    return sorted(filter(None, weights), key=lambda panel: -weights[panel])


def commonest(codes: Column) -> list[int]:
    counts = np.bincount(present(codes).astype(int))
    return [code for code in np.argsort(-counts, kind="stable")[:CATEGORIES].tolist() if counts[code]]


def decimals(numbers: Column) -> int:
    """The decimal places that keep three digits of the usual step from one value to the next."""
    steps = np.abs(np.diff(numbers[np.isfinite(numbers)]))
    steps = steps[steps > 1e-12 * np.abs(present(numbers)).max(initial=0)]  # Not those of rounding.
    return min(2 - math.floor(math.log10(np.quantile(steps, 0.25))), 300) if len(steps) else 9
