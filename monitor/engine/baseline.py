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


class Baseline:
    """If the rows have the key field, each key has its own. Otherwise they serve every key."""

    def __init__(self, batch: Batch, config: Config) -> None:
        self.origin = batch.origin
        self._config = whole.lenient(config, batch)
        self.tables, _ = whole.by_key(batch, self._config)
        self._schemas: dict[str, Schema] = {}
        self._rows: dict[tuple[str, ...], tuple[Column, bytes]] = {}
        if not any(self._schema(key).width for key in self.tables):
            raise InputError(f"{self.origin}: the baseline has no field that could be watched")

    def covers(self, key: str) -> bool:
        return self._owner(key) in self.tables

    def fields(self, key: str) -> list[AnyField]:
        return copy.deepcopy(self._schema(key).fields)

    def rows(self, key: str, names: Container[str]) -> tuple[Column, bytes]:
        """The encoded rows of the fields with these names, and a digest that tells them from others."""
        fields = [field for field in self._schema(key).fields if field.name in names]
        wanted = self._owner(key), *(field.name for field in fields)
        if wanted not in self._rows:
            rows = whole.encode(self.tables[wanted[0]], Schema(fields), self.origin).rows
            self._rows[wanted] = rows, hashlib.sha256(rows.tobytes()).digest()
        return self._rows[wanted]

    def _owner(self, key: str) -> str:
        return key if self._config.records.key else ONLY_KEY

    def _schema(self, key: str) -> Schema:
        owner = self._owner(key)
        if owner not in self._schemas:
            self._schemas[owner] = whole.schema_of(self.tables[owner], self._config)
        return self._schemas[owner]
