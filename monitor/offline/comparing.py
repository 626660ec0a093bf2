"""Whether two finished tables differ, key by key."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from detectors import Comparison, compare
from detectors.comparison import FEWEST_ROWS
from monitor.batch import Column
from monitor.errors import InputError, Obstacle
from monitor.events import FieldShift, Impact
from monitor.offline.inputs import Input, judge, with_novelty
from monitor.records import whole
from monitor.records.schema import Schema

SEED = 0  # Two runs on the same files give the same verdict.


@dataclass(frozen=True)
class KeyDifference:
    """One key's comparison. `alarm` is false for an improvement, or a difference too small to matter."""

    key: str
    labels: dict[str, str]
    schema: Schema
    before: Column
    after: Column
    comparison: Comparison
    fields: tuple[FieldShift, ...]
    impact: Impact | None
    alarm: bool
    context_before: dict[str, str | None]
    context: dict[str, str | None]


@dataclass
class Difference:
    """`names`, `rows` and `lacking` have a member for each table. `lacking` has the keys that it lacks."""

    names: tuple[str, str]
    rows: tuple[int, int]
    lacking: tuple[list[str], list[str]]
    keys: list[KeyDifference] = field(default_factory=list)  # The most significant come first.
    untested: dict[str, tuple[int, Obstacle]] = field(default_factory=dict)  # Each key's rows, and the cause.

    @property
    def reject(self) -> bool:
        return any(self.lacking) or any(key.comparison.reject for key in self.keys)

    @property
    def alarm(self) -> bool:
        return any(self.lacking) or any(key.alarm for key in self.keys)


def compare_tables(a: Input, b: Input, alpha: float = 0.05) -> Difference:
    """`alpha` and the p-values hold for all keys together."""
    for side in a, b:
        if not side.tables:
            raise InputError(
                f"{side.origin}: {side.rejections[0].detail if side.rejections else 'it has no rows'}"
            )
    result = Difference(
        (a.origin, b.origin),
        (sum(map(len, a.tables.values())), sum(map(len, b.tables.values()))),
        ([key for key in b.tables if key not in a.tables], [key for key in a.tables if key not in b.tables]),
    )
    schemas = {}
    for key in (key for key in a.tables if key in b.tables):
        schema = whole.shared_schema(a.tables[key], b.tables[key], a.config)
        if why := _obstacle(a, b, key, schema):
            result.untested[key] = len(a.tables[key]) + len(b.tables[key]), why
        else:
            schemas[key] = schema
    if not schemas and not result.reject:
        raise InputError(str(max(result.untested.values(), key=lambda each: each[0])[1]))
    result.keys = [_compare_key(a, b, key, schema, alpha, len(schemas)) for key, schema in schemas.items()]
    result.keys.sort(key=lambda key: (not key.alarm, not key.comparison.reject, key.comparison.pvalue))
    return result


def _obstacle(a: Input, b: Input, key: str, schema: Schema) -> Obstacle | None:
    for side in a, b:
        if (rows := len(side.tables[key])) < FEWEST_ROWS:
            return Obstacle(
                f"{side.origin} is too short to test", f"it has {rows} rows and needs {FEWEST_ROWS}"
            )
    if schema.width:
        return None
    kinds = ", ".join(f"{name} ({kind})" for name, kind in schema.kinds().items())
    return Obstacle(f"{a.origin} and {b.origin} have no field to compare", kinds or "none is selected")


def _compare_key(a: Input, b: Input, key: str, schema: Schema, alpha: float, keys: int) -> KeyDifference:
    # A field that one side lacks is a difference, even where there are too few rows to call it significant.
    (gone, new), detection = whole.lacking(a.tables[key], b.tables[key], schema), a.config.detection
    before = a.encode(key, schema)
    a.release(key)
    after = b.encode(key, schema)
    b.release(key)
    try:
        found = compare(
            before, after, alpha=alpha / keys, min_effect=detection.min_effect, ordered=True, rng=SEED
        )
    except ValueError as error:
        raise InputError(f"{a.origin} and {b.origin}: {error}") from None
    as_read = np.argsort(np.argsort(b.batch_rows(key))).tolist() if found.reject else []
    shifts = with_novelty(b.shifts(key, found.fields, schema, len(after) - 1), schema, before, after, as_read)
    told = {shift.name for shift in shifts}
    shifts += tuple(
        FieldShift(
            name,
            0.0 if told else 1 / len(gone + new),
            float(name in new),
            float(name in gone),
            "missing",
            "missing",
        )
        for name in gone + new
        if name not in told
    )
    comparison = replace(
        found,
        tests={
            name: replace(test, pvalue=min(test.pvalue * keys, 1.0)) for name, test in found.tests.items()
        },
        reject=found.reject or bool(shifts),
        pvalue=min(found.pvalue * keys, 1.0),
    )
    impact, alarm = judge(shifts, detection) if comparison.reject else (None, False)
    contexts = _usual_context(a, key), _usual_context(b, key)
    return KeyDifference(
        key, b.labels(key), schema, before, after, comparison, shifts, impact, alarm, *contexts
    )


def _usual_context(side: Input, key: str) -> dict[str, str | None]:
    columns = zip(*side.contexts(key), strict=True)
    usual = (Counter(filter(None, values)).most_common(1) for values in columns)
    return {name: top[0][0] if top else None for name, top in zip(side.context_names, usual, strict=True)}
