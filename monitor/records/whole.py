"""Encoding a finished table at once, as a baseline or with hindsight."""

import copy
from typing import NamedTuple

import msgspec

from monitor.batch import Batch, Column, Rejection
from monitor.config import Config
from monitor.records.inference import infer
from monitor.records.schema import Schema, without
from monitor.records.table import POSITION, Table, group


class Encoded(NamedTuple):
    table: Table  # Without the rows that did not fit.
    rows: Column
    rejections: list[Rejection]


def by_key(batch: Batch, config: Config) -> tuple[dict[str, Table], list[Rejection]]:
    table, keys, bounds, _, rejections = group(batch, config)
    return {key: table[bounds[at] : bounds[at + 1]] for at, key in enumerate(keys)}, rejections


def lenient(config: Config, batch: Batch) -> Config:
    """The config for a sample that need not say whose or when its rows are."""
    records = config.records
    relaxed = msgspec.structs.replace(
        records,
        key=records.key if records.key in batch.columns else None,
        time=None,
        ignore=(*records.ignore, *filter(None, [records.time])),
    )
    return Config(records=relaxed, limits=config.limits)


def schema_of(table: Table, config: Config) -> Schema:
    return Schema(infer(table, (), config))


def wrong_types(table: Table, misfits: dict[int, str], origin: str) -> list[Rejection]:
    positions = table.numbers[:, POSITION]
    return [Rejection(int(positions[row]), "wrong_type", why, origin) for row, why in sorted(misfits.items())]


def encode(table: Table, schema: Schema, origin: str) -> Encoded:
    misfits = schema.misfits(table)
    rejections, table = wrong_types(table, misfits, origin), without(table, misfits)
    # Encoding moves counters on, and the schema may serve another table.
    rows = Schema(copy.deepcopy(schema.fields)).encode(table, 0, len(table))
    return Encoded(table, rows, rejections)
