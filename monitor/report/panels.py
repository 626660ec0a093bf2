"""Which of a key's fields are drawn, and their values as the detectors saw them."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from monitor.batch import Column
from monitor.events import FieldShift, printable
from monitor.records.fields import Counter
from monitor.report.recording import Finding

LEADING_FIELDS = 3  # Of a change.
ELEMENTS = 3  # Of an array, beside those that lead a change.
CATEGORIES = 5

Json = dict[str, Any]


class Panel(NamedTuple):
    """One field, or one element of an array."""

    field: str
    element: int | None = None
    is_category: bool = False


class Values(NamedTuple):
    name: str
    numbers: Column
    labels: list[str] | None  # What the numbers stand for, if they are codes.


def panel_of(finding: Finding, field: str, element: int | None = None) -> Panel:
    kind = finding.kinds.get(field, "")
    return Panel(field, (element or 0) if kind.startswith("array") else None, kind.startswith("category"))


def leading(finding: Finding, number: int) -> dict[Panel, FieldShift]:
    shifts = finding.events[number].fields[:LEADING_FIELDS]
    return {panel_of(finding, shift.name, shift.element): shift for shift in shifts}


def panels_of(finding: Finding) -> list[Panel]:
    """All that could be drawn: first the fields that lead changes, by their part in them."""
    weights: dict[Panel, float] = defaultdict(float)
    for number in range(len(finding.events)):
        for panel, shift in leading(finding, number).items():
            weights[panel] += shift.share
    for name, kind in finding.kinds.items():
        size = int(kind.split()[2]) if kind.startswith("array") else not kind.startswith("not watched")
        for element in range(min(size, ELEMENTS)):
            weights.setdefault(panel_of(finding, name, element), 0)
    return sorted(weights, key=lambda panel: -weights[panel])


def values_of(finding: Finding, panel: Panel, numbers: Column, labels: list[str] | None) -> Values:
    name = printable(panel.field) + ("" if panel.element is None else f"[{panel.element}]")
    kind = finding.kinds.get(panel.field)
    if kind == "counter":
        return Values(f"{name}, increase per row", Counter(name).encode(numbers, None, 0, 0)[:, 0], None)
    if kind == "flag" and np.isin(present(numbers), (0, 1)).all():
        labels = ["false", "true"]
    return Values(name, numbers, labels)


def present(numbers: Column) -> Column:
    return np.extract(~np.isnan(numbers), numbers)


def commonest(codes: Column) -> list[int]:
    counts = np.bincount(present(codes).astype(int))
    return [code for code in np.argsort(-counts, kind="stable")[:CATEGORIES].tolist() if counts[code]]


def decimals(numbers: Column) -> int:
    """The decimal places that keep three digits of the usual step from one value to the next."""
    steps = np.abs(np.diff(numbers[np.isfinite(numbers)]))
    return min(2 - math.floor(math.log10(np.quantile(steps[steps > 0], 0.25))), 300) if steps.any() else 6
