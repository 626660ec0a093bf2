"""A pinned baseline: the rows that a key is compared with for good."""

import copy
import hashlib
from collections.abc import Container

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.errors import InputError
from monitor.records import whole
from monitor.records.fields import AnyField
from monitor.records.schema import Schema
from monitor.records.selection import ONLY_KEY


class PinnedBaseline:
    """If the rows have the key field, each key has its own. Otherwise they serve every key."""

    def __init__(self, batch: Batch, config: Config) -> None:
        config = whole.lenient(config, batch)
        self.origin, self._is_keyed = batch.origin, config.records.key is not None
        self.tables, rejections = whole.by_key(batch, config)
        self._schemas = {key: whole.schema_of(table, config) for key, table in self.tables.items()}
        self._rows: dict[tuple[str, ...], tuple[Column, bytes]] = {}
        for key, table in self.tables.items():
            rejections += whole.wrong_types(table, self._schemas[key].misfits(table), self.origin)
        if rejections:
            raise InputError(f"{self.origin}, line {min(rejections).position}: {min(rejections).detail}")
        if not any(schema.width for schema in self._schemas.values()):
            raise InputError(f"{self.origin}: the baseline has no field that could be watched")

    def covers(self, key: str) -> bool:
        return self._owner(key) in self.tables

    def fields(self, key: str) -> list[AnyField]:
        return copy.deepcopy(self._schemas[self._owner(key)].fields)

    def rows(self, key: str, names: Container[str]) -> tuple[Column, bytes]:
        """The encoded rows of the fields with these names, and a digest that tells them from others."""
        fields = [field for field in self._schemas[self._owner(key)].fields if field.name in names]
        wanted = self._owner(key), *(field.name for field in fields)
        if wanted not in self._rows:
            rows = whole.encode(self.tables[wanted[0]], Schema(fields), self.origin).rows
            self._rows[wanted] = rows, hashlib.sha256(rows.tobytes()).digest()
        return self._rows[wanted]

    def _owner(self, key: str) -> str:
        return key if self._is_keyed else ONLY_KEY
