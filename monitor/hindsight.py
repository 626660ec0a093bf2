"""Segmenting and comparing finished tables, with the same kinds of field as the monitor."""

from dataclasses import dataclass, field

from detectors import Boundary, Comparison, compare, segment
from detectors.samples import TooShort
from monitor.batch import Batch, Rejection
from monitor.config import Config
from monitor.engine import explain
from monitor.engine.context import Context
from monitor.errors import InputError
from monitor.events import Event, FieldShift
from monitor.records import whole
from monitor.records.fields import AnyField, Ignored
from monitor.records.schema import Schema
from monitor.records.table import OWN_TIME, POSITION, TIME, Table, join

SEED = 0  # Two runs on the same files give the same verdict.


@dataclass
class Segmentation:
    events: list[Event] = field(default_factory=list)
    fields: dict[str, dict[str, str]] = field(default_factory=dict)  # For each key, each field's kind.
    untested: dict[str, str] = field(default_factory=dict)  # The keys that could not be tested, and why.
    rejections: list[Rejection] = field(default_factory=list)


@dataclass
class Difference:
    comparison: Comparison
    fields: tuple[FieldShift, ...]
    kinds: dict[str, str]
    rejections: list[Rejection]


def segment_table(batch: Batch, config: Config, alpha: float = 0.05) -> Segmentation:
    """Every key's changes."""
    context = Context(config, None)
    context.enter(batch)
    tables, rejections = whole.by_key(batch, config)
    result = Segmentation(rejections=rejections)
    for key, table in tables.items():
        schema = whole.schema_of(table, config)
        encoded = whole.encode(table, schema, batch.origin)
        result.fields[key] = schema.kinds()
        result.rejections += encoded.rejections
        if not schema.width:
            result.untested[key] = "it has no field that could be tested"
            continue
        try:
            boundaries = segment(encoded.rows, alpha=alpha)
        except TooShort as error:
            result.untested[key] = error.complaint
        else:
            result.events += [_event(key, boundary, encoded, schema, context) for boundary in boundaries]
    return result


def _event(key: str, boundary: Boundary, encoded: whole.Encoded, schema: Schema, context: Context) -> Event:
    index = boundary.change_index
    stamps = encoded.table.numbers[index]
    shifts, time = explain.field_shifts(boundary.fields, schema, index), explain.moment(stamps[TIME])
    return Event(
        id=explain.event_id(key, (index,), encoded.rows[index], stamps[OWN_TIME]),
        key=key,
        detector="segment",
        change_index=index,
        change_interval=boundary.change_interval,
        change_time=time,
        change_position=context.locate(stamps[POSITION]),
        statistic=boundary.statistic,
        threshold=boundary.threshold,
        bound=None,
        pvalue=boundary.pvalue,
        fields=shifts,
        summary=explain.summary(key, shifts, index, time, back=False),
    )


def compare_tables(a: Batch, b: Batch, config: Config, alpha: float = 0.05) -> Difference:
    """Whether two tables come from one distribution. With a key, rows are taken key by key and pooled."""
    sides = [whole.by_key(batch, whole.lenient(config, batch)) for batch in (a, b)]
    for batch, (tables, rejections) in zip((a, b), sides, strict=True):
        if not tables:
            raise InputError(f"{batch.origin}: {rejections[0].detail if rejections else 'it has no rows'}")
    first, second = (join(list(tables.values())) for tables, _ in sides)
    schema = _shared_schema(first, second, (a.origin, b.origin), config)
    x, y = whole.encode(first, schema, a.origin), whole.encode(second, schema, b.origin)
    try:
        comparison = compare(x.rows, y.rows, alpha=alpha, rng=SEED)
    except TooShort as error:
        raise InputError(f"{(a if error.name == 'x' else b).origin} is {error.complaint}") from None
    except ValueError as error:
        raise InputError(f"{a.origin} and {b.origin}: {error}") from None
    rejections = sides[0][1] + x.rejections + sides[1][1] + y.rejections
    return Difference(
        comparison, explain.field_shifts(comparison.fields, schema, 0), schema.kinds(), rejections
    )


def _shared_schema(first: Table, second: Table, origins: tuple[str, str], config: Config) -> Schema:
    """Kinds are told from both tables, so that a category is known whichever side has it."""
    both = whole.schema_of(join([first, second]), config)
    # An identifier may repeat in the other table, and a row number or a time may start again there.
    alone = [{field.name: field for field in whole.schema_of(t, config).fields} for t in (first, second)]
    fields: list[AnyField] = []
    for shared in both.fields:
        name, views = shared.name, [side.get(shared.name) for side in alone]
        if (name in first.names) != (name in second.names):
            fields.append(Ignored(name, f"only in {origins[name in second.names]}"))
        else:
            is_ignored = all(isinstance(view, Ignored) for view in views)
            fields.append(alone[0][name] if is_ignored else shared)
    schema = Schema(fields)
    if not schema.width:
        kinds = ", ".join(f"{name} ({kind})" for name, kind in schema.kinds().items())
        raise InputError(f"{' and '.join(origins)} have no field to compare: {kinds or 'none is selected'}")
    return schema
