"""Telling the formats apart, and matching a file's names with those that the user gave."""

import io
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec

from monitor.batch import Batch, join
from monitor.config import Config
from monitor.errors import InputError
from monitor.files import prefixed
from monitor.files.annotated import is_annotated, read_annotated
from monitor.files.binary import read_npy, read_parquet
from monitor.files.delimited import read_delimited
from monitor.files.documents import is_document, read_document
from monitor.files.jsonlines import has_messages, read_lines, read_numbered
from monitor.files.options import Dialect, Listener
from monitor.files.ordering import oldest_first
from monitor.files.streams import STDIN, Lines, name_of, open_bytes, read_ahead
from monitor.files.tables import Converter, Draft
from monitor.formats import Decoder, Totals, increments
from monitor.formats.decoder import named_paths
from monitor.records import proposal
from monitor.records.selection import check_names, unmatched


def read(
    paths: Sequence[str], config: Config, dialect: Dialect, listener: Listener, names: Iterable[str] = ()
) -> Iterator[Batch]:
    """The files' rows in order of time, in flat memory. "-" is standard input.

    A column is given the spelling that it has in the config or in `names`, if only its case differs.
    """
    files = _Files(config, dialect, listener, names)
    tables: Iterator[Draft] = (table for path in paths for table in files.tables(path))
    tables = tables if STDIN in paths else read_ahead(tables)
    batches = _subtracted(
        oldest_first(Converter(config, dialect, listener).batches(tables), config, listener)
    )
    if (first := next(batches, None)) is None:
        raise InputError(f"{', '.join(map(name_of, paths))}: no rows that can be read")
    check_names(first, _without_fields(config))
    for hint in _hints(first, config):
        listener.note(hint)
    yield first
    yield from batches
    files.check_fields(first.origin)  # In JSON Lines, a field may first appear on the last line.


def read_baseline(
    config: Config, dialect: Dialect, listener: Listener, names: Iterable[str] = ()
) -> Batch | None:
    """The config's baseline, if it has one. The file need not hold the key, the time or every field."""
    if not config.detection.baseline:
        return None
    files = _Files(config, dialect, listener, names, needs_fields=False)
    tables = files.tables(config.detection.baseline)
    if batches := list(_subtracted(Converter(config, dialect, listener).batches(tables))):
        return join(batches)
    raise InputError(f"{config.detection.baseline}: no rows that can be read")


def _hints(first: Batch, config: Config) -> Iterator[str]:
    if (proposed := proposal.propose(first, config)).key:
        flags = ["--key", ",".join(proposed.key), *(["--bucket", proposed.bucket] if proposed.bucket else [])]
        yield f"the rows look like several series, which are tested as one; try {shlex.join(flags)}"
    if warning := proposal.unseen(first, config):
        yield warning


def _subtracted(batches: Iterable[Batch]) -> Iterator[Batch]:
    """With increments in place of running totals."""
    previous = defaultdict[str, dict[str, Totals]](dict)
    for batch in batches:
        if batch.totals is not None and batch.series is not None:
            batch = increments(batch, [series and previous[series.key] for series in batch.series])
        if len(batch):
            yield batch


def _without_fields(config: Config) -> Config:
    return msgspec.structs.replace(
        config, records=msgspec.structs.replace(config.records, fields=(), ignore=())
    )


def _renamed(table: Draft, names: list[str]) -> Draft:
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


class _Files:
    def __init__(
        self,
        config: Config,
        dialect: Dialect,
        listener: Listener,
        names: Iterable[str],
        needs_fields: bool = True,
    ) -> None:
        records, self._needs_fields = config.records, needs_fields
        spellings = [
            *names,
            *filter(None, (*records.verbatim, records.time)),
            *records.fields,
            *records.ignore,
        ]
        self._config, self._dialect, self._listener = config, dialect, listener
        self._spellings = {name.casefold(): name for name in spellings}
        self._seen: dict[str, None] = {}
        self._decoder = Decoder(config)

    def tables(self, path: str) -> Iterator[Draft]:
        origin = name_of(path)
        with open_bytes(path, self._listener.advance) as stream:
            yield from self._open(stream, origin)

    def _open(self, stream: io.BufferedReader, origin: str) -> Iterator[Draft]:
        config, start, listener = self._config, stream.peek(), self._listener
        if start.startswith(b"Obj\x01"):
            from monitor.files.avro import read_avro

            return self._gathered(read_avro(stream, origin, self._decoder, listener))
        if start.startswith(b"PAR1"):
            return self._matched(read_parquet(stream, origin))
        if start.startswith(b"\x93NUMPY"):
            return self._matched(read_npy(stream, origin))
        if start.startswith(b"PK\x03\x04"):
            from monitor.files.workbook import read_workbook

            return self._matched(read_workbook(stream, origin, self._dialect, listener))
        if prefixed.is_prefixed(start):
            return self._gathered(
                read_numbered(prefixed.messages(stream, origin), origin, self._decoder, listener)
            )
        lines = Lines(stream, origin, self._dialect.encoding)
        if is_document(lines.head):
            return self._gathered(read_document(lines, self._decoder, listener))
        if has_messages(lines.head) or config.records.format == "influx":
            return self._gathered(read_lines(lines, self._decoder, listener))
        if is_annotated(lines.head):
            return self._gathered(read_annotated(lines, named_paths(config), config.limits, listener))
        return self._matched(read_delimited(lines, self._dialect, listener))

    def check_fields(self, origin: str) -> None:
        records = self._config.records
        for complaint in unmatched("fields", records.fields, self._seen):
            raise InputError(f"{origin}: {complaint}")
        for complaint in unmatched("ignore", records.ignore, self._seen):
            self._listener.note(complaint)  # One config may serve many files.

    def _gathered(self, tables: Iterable[Draft]) -> Iterator[Draft]:
        """The tables of a file of records, in which a field may first appear on the last line."""
        for table in tables:
            self._seen |= dict.fromkeys(names := self._respelt(table))
            yield _renamed(table, names)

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
        if self._needs_fields:
            self.check_fields(table.origin)
        return names
