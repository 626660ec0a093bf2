"""A pinned baseline: the rows that a key is compared with for good."""

import copy
import hashlib
from collections.abc import Container

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.errors import InputError
from monitor.records import whole
from monitor.records.fields import ONLY_IN_BASELINE, Falls, Ignored, Map
from monitor.records.inference import ENOUGH_VALUES
from monitor.records.schema import Schema, is_awaited
from monitor.records.selection import ONLY_KEY
from monitor.records.table import Table


class PinnedBaseline:
    """If the rows have the key field, each key has its own. Otherwise they serve every key."""

    def __init__(self, batch: Batch, config: Config) -> None:
        self.origin = batch.origin
        self.tables, rejections = whole.samples(batch, config)
        if rejections:
            raise InputError(f"{self.origin}, line {min(rejections).position}: {min(rejections).detail}")
        self._is_keyed = set(self.tables) != {ONLY_KEY}
        self._schemas = {key: whole.schema_of(table, config) for key, table in self.tables.items()}
        self._listed = set(config.records.fields)
        self._usual = {
            key: {
                name
                for name, count in self._schemas[key].folded(table).counts().items()
                if 2 * count > len(table)
            }
            for key, table in self.tables.items()
        }
        self._rows: dict[tuple[str, ...], tuple[Column, bytes]] = {}
        if not any(schema.width for schema in self._schemas.values()):
            raise InputError(f"{self.origin}: the baseline has no field that could be watched")

    def covers(self, key: str) -> bool:
        return self._owner(key) in self.tables

    def schema(self, key: str, rows: Table, so_far: Schema) -> Schema:
        """The baseline's fields that the key has had, in these rows or before.

        Training data often has columns, such as the label, that the stream never will. A field that
        few of the baseline's rows have may be absent by chance, and is always watched.
        """
        offered, usual = self._schemas[self._owner(key)], self._usual[self._owner(key)]
        counts = offered.folded(rows).counts()
        had = {name for name, count in counts.items() if count >= (ENOUGH_VALUES if so_far.width else 1)}
        awaited = (
            usual - had - self._listed - {field.name for field in so_far.fields if not is_awaited(field)}
        )
        own = {(type(field), field.name, field.succeeds): field for field in so_far.fields}
        fields = [
            own.get((type(field), field.name, field.succeeds)) or copy.deepcopy(field)
            for field in offered.fields
            if field.name not in awaited
        ]
        extra = {*counts, *so_far.current()} - {field.name for field in offered.fields}
        reasons = dict.fromkeys(awaited, ONLY_IN_BASELINE) | dict.fromkeys(extra, "not in the baseline")
        return Schema([*fields, *(Ignored(name, why) for name, why in sorted(reasons.items()))])

    def rows(self, key: str, names: Container[str], falls: bool = True) -> tuple[Column, bytes]:
        """The encoded rows of the fields with these names, and a digest that tells them from others."""
        fields = [
            field
            for field in self._schemas[self._owner(key)].fields
            if isinstance(field, Map) or (field.name in names and (falls or not isinstance(field, Falls)))
        ]
        if (wanted := (self._owner(key), *(field.name for field in fields))) not in self._rows:
            rows = whole.rows(self.tables[self._owner(key)], Schema(fields))
            self._rows[wanted] = rows, hashlib.sha256(rows.tobytes()).digest()
        return self._rows[wanted]

    def _owner(self, key: str) -> str:
        return key if self._is_keyed else ONLY_KEY
