"""Telling the formats apart, and matching a file's names with those that the user gave."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec

from monitor.batch import Batch
from monitor.config import Config
from monitor.errors import InputError
from monitor.files.batches import join, oldest_first
from monitor.files.binary import read_npy, read_parquet
from monitor.files.delimited import read_delimited
from monitor.files.jsonlines import is_json, read_json_lines
from monitor.files.options import Dialect, Listener
from monitor.files.streams import Lines, name_of, open_bytes
from monitor.files.tables import Converter, Draft
from monitor.records.selection import check_names, unmatched


def read(
    paths: Sequence[str], config: Config, dialect: Dialect, listener: Listener, names: Iterable[str] = ()
) -> Iterator[Batch]:
    """The files' rows in order of time, in flat memory. "-" is standard input.

    A column is given the spelling that it has in the config or in `names`, if only its case differs.
    """
    files = _Files(config, dialect, listener, names)
    tables = (table for path in paths for table in files.tables(path))
    batches = oldest_first(Converter(config, dialect, listener).batches(tables), config, listener)
    if (first := next(batches, None)) is None:
        raise InputError(f"{', '.join(map(name_of, paths))}: no rows that can be read")
    check_names(first, _without_fields(config))
    yield first
    yield from batches
    files.check_fields(first.origin)  # In JSON Lines, a field may first appear on the last line.


def read_baseline(
    config: Config, dialect: Dialect, listener: Listener, names: Iterable[str] = ()
) -> Batch | None:
    """The config's baseline, if it has one. The file need not hold the key, the time or every field."""
    if not config.detection.baseline:
        return None
    files = _Files(_without_fields(config), dialect, listener, [*config.records.fields, *names])
    if batches := list(Converter(config, dialect, listener).batches(files.tables(config.detection.baseline))):
        return join(batches)
    raise InputError(f"{config.detection.baseline}: no rows that can be read")


def _without_fields(config: Config) -> Config:
    return msgspec.structs.replace(
        config, records=msgspec.structs.replace(config.records, fields=(), ignore=())
    )


def _renamed(table: Draft, names: list[str]) -> Draft:
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


class _Files:
    def __init__(self, config: Config, dialect: Dialect, listener: Listener, names: Iterable[str]) -> None:
        records = config.records
        spellings = [*names, *filter(None, (records.key, records.time)), *records.fields, *records.ignore]
        self._config, self._dialect, self._listener = config, dialect, listener
        self._spellings = {name.casefold(): name for name in spellings}
        self._seen: dict[str, None] = {}

    def tables(self, path: str) -> Iterator[Draft]:
        origin = name_of(path)
        with open_bytes(path, self._listener.advance) as stream:
            if stream.peek().startswith(b"PAR1"):
                yield from self._matched(read_parquet(stream, origin))
            elif stream.peek().startswith(b"\x93NUMPY"):
                yield from self._matched(read_npy(stream, origin))
            elif is_json((lines := Lines(stream, origin, self._dialect.encoding)).head):
                for table in read_json_lines(lines, self._config, self._listener):
                    self._seen |= dict.fromkeys(names := self._respelt(table))
                    yield _renamed(table, names)
            else:
                yield from self._matched(read_delimited(lines, self._dialect, self._listener))

    def check_fields(self, origin: str) -> None:
        records = self._config.records
        for complaint in unmatched("fields", records.fields, self._seen):
            raise InputError(f"{origin}: {complaint}")
        for complaint in unmatched("ignore", records.ignore, self._seen):
            self._listener.note(complaint)  # One config may serve many files.

    def _matched(self, tables: Iterable[Draft]) -> Iterator[Draft]:
        """The tables of a file whose columns are known from its start."""
        names = None
        for table in tables:
            names = names or self._match(table)
            if len(table.lines):
                yield _renamed(table, names)

    def _respelt(self, table: Draft) -> list[str]:
        names = [self._spellings.get(name.casefold(), name) for name in table.columns]
        return names if len(set(names)) == len(names) else list(table.columns)  # Its own may differ in case.

    def _match(self, table: Draft) -> list[str]:
        if len(table.columns) > self._config.limits.fields:
            raise InputError(f"{table.origin} has {len(table.columns):,} columns, more than limits.fields")
        names = self._respelt(table)
        self._spellings |= {name.casefold(): name for name in names}
        if self._seen and (odd := sorted(self._seen.keys() ^ names)):
            self._listener.note(
                f"{table.origin} and the files before it differ in the columns {', '.join(odd)}"
            )
        self._seen |= dict.fromkeys(names)
        self.check_fields(table.origin)
        return names
