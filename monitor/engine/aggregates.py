"""What is said of one bucket's records: each number's median and 95th percentile, and each category's shares.

A key's columns must not come and go with the values that happen to occur, or that would itself be a change.
So the kinds are settled for the whole monitor, and a value that comes later borrows a spare column.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from monitor.batch import Column
from monitor.config import Config
from monitor.engine.impact import leading
from monitor.events import Event, FieldShift
from monitor.records.fields import OTHER, Category, Number, Vector, filled, labels_of
from monitor.records.fields import Counter as Total
from monitor.records.inference import infer
from monitor.records.numerals import numeral
from monitor.records.table import Table

COUNT, MISSING = "count", "(missing)"
SPARES = ("(1)", "(2)", "(3)")
FEW_FOR_P95 = 100  # With more records, a bucket's 95th percentile hardly depends on their number.
ECHO = 100  # Buckets.
MOST_RARE = 32  # Fields that are watched for their presence. Each costs every key a column.
FEWEST_VALUES = 10  # To tell the kind of a field that the first records did not have.

Lent = dict[str, list[str]]  # For each category, the values that have its spare columns.


class Kind(Struct):
    kind: Literal["number", "flag", "category", "long tail", "array", "presence", "ignored"]
    labels: tuple[str, ...] = ()
    size: int = 0
    reader: Number | Total | None = None  # It knows the unit.
    former: dict[str, float] = {}  # The shares of the kinds that the field had before, as they now stay.


def revised_kinds(rows: Table, known: dict[str, Kind], config: Config) -> dict[str, Kind]:
    """With the fields that are new, and those whose type has changed."""
    outdated = retyped(rows, known)
    found = _new_kinds(rows, {name: kind for name, kind in known.items() if name not in outdated}, config)
    for name in found.keys() & outdated:  # A share that went missing would be taken for an empty bucket.
        found[name].former = known[name].former | _cells(name, known[name], np.array([np.nan]), None, {})
    return known | found


def _new_kinds(rows: Table, known: dict[str, Kind], config: Config) -> dict[str, Kind]:
    """The kinds of the fields that are not yet `known`, as far as the rows show."""
    counts = dict(zip(rows.names, rows.filled(np.arange(len(rows.names))).sum(axis=0).tolist(), strict=True))
    names = [
        name for name in rows.names if name not in known and counts[name] >= (FEWEST_VALUES if known else 1)
    ]
    fields = {field.name: field for field in reversed(infer(rows, known, config))}  # The first of each name.
    kinds: dict[str, Kind] = {}
    for name in names[: config.limits.fields - len(known)]:
        field = fields.get(name)
        if isinstance(field, Category):
            kinds[name] = Kind("long tail" if len(field.pools) > 1 else "category", tuple(field.labels))
        elif isinstance(field, Vector):
            kinds[name] = Kind("array", size=field.size)
        elif isinstance(field, Number | Total):
            kinds[name] = Kind("flag" if isinstance(field, Number) and field.flag else "number", reader=field)
        else:
            has_room = sum(kind.kind == "presence" for kind in (known | kinds).values()) < MOST_RARE
            kinds[name] = Kind("presence" if has_room and (known or counts[name] < len(rows)) else "ignored")
    return kinds


def retyped(rows: Table, kinds: dict[str, Kind], fewest: int = FEWEST_VALUES) -> list[str]:
    """The fields that have at least `fewest` values, none of which is of their kind."""
    cells = {name: rows.cells(name) for name in rows.names if name in kinds}
    return [
        name for name, own in cells.items() if not _fits(kinds[name], *own) and filled(*own).sum() >= fewest
    ]


def _fits(kind: Kind, numbers: Column, others: Column | None) -> bool:
    if kind.reader:
        return bool(kind.reader.reads(numbers, others).any())
    if kind.kind == "array":
        return bool(_arrays(kind, others))
    has_text = (filled(numbers, others) & np.isnan(numbers)).any()
    return bool(has_text) or not kind.labels or any(map(numeral, kind.labels))


def _arrays(kind: Kind, others: Column | None) -> list[Column]:
    return [value for value in (() if others is None else others) if np.shape(value) == (kind.size,)]


def is_internal(column: str) -> bool:
    """Whether a bucket's column stands for no value that the user would know."""
    return column.endswith(tuple(f"={label}" for label in (*SPARES, MISSING, OTHER)))


def aggregate(rows: Table, kinds: dict[str, Kind], seen: dict[str, None], lent: Lent) -> dict[str, Any]:
    """The columns of the fields that the key has ever had, which `seen` remembers."""
    unseen = (name for name in rows.names if name in kinds and name not in seen)
    seen |= {name: None for name in unseen if filled(*rows.cells(name)).any()}
    cells: dict[str, Any] = {}
    for name, kind in kinds.items():
        if name in seen or kind.kind == "presence":  # A key that has yet to have an error has 0% of them.
            cells |= kind.former | _cells(name, kind, *rows.cells(name), lent)
    return cells


def _cells(name: str, kind: Kind, numbers: Column, others: Column | None, lent: Lent) -> dict[str, Any]:
    if kind.kind == "ignored":
        return {}
    if kind.kind in ("category", "long tail"):
        counts = Counter(filter(None, labels_of(numbers, others)))
        own = {label: counts.pop(label, 0) for label in kind.labels}
        rest = (
            _lend(counts, lent.setdefault(name, [])) if kind.kind == "category" else {OTHER: counts.total()}
        )
        return {f"{name}={label}": count / len(numbers) for label, count in (own | rest).items()}
    if kind.kind == "presence":
        return {f"{name}={MISSING}": labels_of(numbers, others).count(None) / len(numbers)}
    if kind.kind == "array":
        arrays = _arrays(kind, others)
        return {f"{name}.mean": np.mean(arrays, axis=0)} if arrays else {}
    numbers = kind.reader.values(numbers, others) if kind.reader else numbers
    values = np.sort(numbers[np.isfinite(numbers)])
    cells = {f"{name}={MISSING}": 1 - len(values) / len(numbers)}
    if len(values) and kind.kind == "flag":
        cells[f"{name}="] = float(values.mean())
    elif len(values):
        # Hyndman and Fan's median-unbiased quantiles, which depend least on the number of records.
        ranks = [(len(values) + 1 / 3) * share - 2 / 3 for share in (0.5, 0.95)]
        cells[f"{name}.p50"], cells[f"{name}.p95"] = np.interp(ranks, np.arange(len(values)), values).tolist()
    return cells


def _lend(counts: Counter[str], owners: list[str]) -> dict[str, int]:
    """Each value keeps its column while it occurs. The columns go round, so the next version gets another."""
    shares = dict.fromkeys(SPARES, 0)
    if not owners:
        owners += [""] * len(SPARES)
    for label, count in counts.most_common():
        if label not in owners:
            free = [place for place, owner in enumerate(owners) if owner not in counts]
            if not free:
                continue
            owners[min(free, key=lambda place: bool(owners[place]))] = label
        shares[SPARES[owners.index(label)]] = count
    return shares


def field_shifts(shifts: Sequence[FieldShift], kinds: dict[str, Kind], lent: Lent) -> tuple[FieldShift, ...]:
    """The shifts of a bucket's columns, with all shares of a field told as one."""
    by_field: dict[str, list[FieldShift]] = {}
    for shift in shifts:
        shift = _of_share(_of_count(shift, shifts) if shift.measure == "missing" else shift, kinds, lent)
        by_field.setdefault(shift.name, []).append(shift)
    merged = [
        msgspec.structs.replace(
            max(own, key=lambda s: s.after - s.before if s.measure == "frequency" else -np.inf),
            share=round(sum(shift.share for shift in own), 4),
        )
        for own in by_field.values()
    ]
    # A category's shares all say the same, so their sum would put it before the field that moved most.
    return tuple(sorted(merged, key=lambda shift: -max(own.share for own in by_field[shift.name])))


def _of_count(shift: FieldShift, shifts: Sequence[FieldShift]) -> FieldShift:
    """An empty bucket has no other values, so their absence is part of the change in the count."""
    if count := next((other for other in shifts if other.name == COUNT), None):
        return msgspec.structs.replace(count, share=shift.share)
    if not any(map(_is_emptiness, shifts)):
        return shift
    return FieldShift(COUNT, shift.share, shift.before, shift.after, "level", "frequency", category="0")


def _is_emptiness(shift: FieldShift) -> bool:
    """A share that has had values is missing only from an empty bucket."""
    return shift.measure == "missing" and "=" in shift.name and shift.before < 1


def is_echo(event: Event, earlier: Event | None) -> bool:
    """Whether it only says what follows from the change that has just been told."""
    if not (earlier and event.fields):
        return False
    is_same = event.change_interval[0] <= earlier.change_interval[1]
    shared_out = {shift.name for shift in earlier.fields if shift.category is not None} - {COUNT}
    if is_same and all(shift.name.partition("=")[0] in shared_out for shift in leading(event.fields)):
        return True  # What one value of a category has lost, others have gained.
    told = next((shift for shift in leading(earlier.fields) if shift.name == COUNT), None)
    return told is not None and _follows_count(event, earlier, told, is_same)


def _follows_count(event: Event, earlier: Event, told: FieldShift, is_same: bool) -> bool:
    is_near = event.change_index - earlier.change_index < ECHO
    news = [shift for shift in leading(event.fields) if shift.measure != "missing"]
    if not news:
        return is_near and any(map(_is_emptiness, event.fields))
    fewest, has_risen = max(min(told.before, told.after), 1), told.after > told.before

    def follows(shift: FieldShift) -> bool:
        """With few records a bucket's figures are noisy, its high quantile low, and its shares coarse."""
        is_along = (shift.after > shift.before) == has_risen
        if shift.name == COUNT:
            return is_along and is_same
        if shift.aspect != "level":
            return is_same or is_near
        if "=" in shift.name:
            return is_same and shift.measure == "median" and abs(shift.after - shift.before) < 1 / fewest
        # Noisy buckets date a fall badly. A later rise is news: it is what an overload looks like.
        is_timely = is_same or (is_near and not has_risen)
        return is_along and is_timely and shift.name.endswith(".p95") and fewest < FEW_FOR_P95

    return all(map(follows, news))


def _of_share(shift: FieldShift, kinds: dict[str, Kind], lent: Lent) -> FieldShift:
    name, is_share, label = shift.name.partition("=")
    if not is_share or name not in kinds:
        return shift
    if label in SPARES:
        label = (lent[name][SPARES.index(label)] if name in lent else "") or OTHER
    if shift.measure not in ("mean", "median", "frequency"):
        return msgspec.structs.replace(shift, name=name, category=label or None)
    if label == MISSING:
        return msgspec.structs.replace(shift, name=name, aspect="missing", measure="missing")
    return msgspec.structs.replace(shift, name=name, measure="frequency", category=label or None)
