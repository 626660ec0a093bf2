"""What a stretch of rows adds to a key's fields: new names, and maps whose names keep changing."""

from collections.abc import Iterator

from monitor.config import Config
from monitor.records.fields import AnyField, Ignored, Map, Presence, Retired
from monitor.records.inference import ENOUGH_VALUES, infer
from monitor.records.maps import Life, branch_of, find_maps
from monitor.records.schema import Schema
from monitor.records.table import Table

MOST_RARE = 128  # Rare fields of one key, each of which costs a column.


def extend(schema: Schema, table: Table, index: int, config: Config, spares: int = 0) -> list[AnyField]:
    """The maps and fields that the table adds to a schema which has had `index` observations."""
    known, lives = schema.current(), list(_lives(schema, table, index))
    maps = list(schema.maps)
    for pattern in find_maps(lives):  # An outer map comes first, and includes those within it.
        if not branch_of(pattern.replace("*", "entry"), maps) and pattern not in maps:
            maps.append(pattern)
    new: list[AnyField] = [Map(pattern) for pattern in maps[len(schema.maps) :]]
    steady = [] if index else [Presence(name) for name in _steady(lives, maps, table)]
    new += infer(Schema([*schema.fields, *new, *steady]).folded(table), known, config, spares)
    if index:  # That a field has come is news, whatever it holds.
        new = [Presence(field.name, field.reason) if isinstance(field, Ignored) else field for field in new]
    arrivals = {life.name: life.arrived for life in lives}
    for field in new:
        field.since = arrivals.get(field.name, index)
    rare = sum(map(is_rare, schema.fields))
    new = [field for field in new if not is_rare(field) or (rare := rare + 1) <= MOST_RARE]
    return new[: config.limits.fields - len(schema.fields)]


def is_rare(field: AnyField) -> bool:
    return isinstance(field, Presence) and field.reason is None


def _steady(lives: list[Life], maps: list[str], table: Table) -> Iterator[str]:
    """The entries of the maps that are there to stay, and so are watched by themselves too."""
    counts = table.counts()
    for name, arrived, has_left, rare in lives:
        branch = branch_of(name, maps)
        if branch and (
            counts[name] == len(table) if branch.is_instance else not (arrived or has_left or rare)
        ):
            yield name


def _lives(schema: Schema, table: Table, index: int) -> Iterator[Life]:
    filled = table.rows_of()
    fields = [field for field in schema.fields if not isinstance(field, Map | Retired)]
    since, latest = {field.name: field.since for field in reversed(fields)}, {f.name: f for f in fields}
    for name in sorted(filled.keys() | latest.keys()):
        has_left = name not in filled or not filled[name][len(table) // 2 :].any()
        if name in latest:
            yield Life(name, since[name], has_left, is_rare(latest[name]))
        else:  # Of a later field, only the few rows are known that were held back for it.
            first = int(filled[name].argmax())
            arrived = index + first if index or 4 * first > len(table) else 0
            yield Life(name, arrived, has_left, filled[name].sum() < (2 if index else ENOUGH_VALUES))
