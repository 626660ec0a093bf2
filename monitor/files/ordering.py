"""Files in order of time. Whether they are shows only at their end, so rows wait in a temporary file."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import IO

import msgspec
import numpy as np

from monitor.batch import Batch, Column, join, objects
from monitor.config import Config
from monitor.files.options import Listener
from monitor.files.streams import STDIN, name_of
from monitor.records import record_keys, record_times
from monitor.records.order import is_disordered, time_order

IN_MEMORY = 1 << 24  # Bytes of waiting rows.
PIPE_BLOCKS = 8  # Standard input may never end, so its first blocks have to tell.
MOST_TIMES = 1 << 18  # Beyond this many, the order is judged from an even sample of the rows.
MOST_TURNS = 20_000  # Of files whose times interleave. A batch is of one file, and each takes its time.
BATCH_ROWS = 1 << 15


def oldest_first(batches: Iterable[Batch], config: Config, listener: Listener) -> Iterator[Batch]:
    """The batches as they are, unless their times are grossly out of order."""
    rest = iter(batches)
    if (first := next(rest, None)) is None:
        return
    rest = chain([first], rest)
    if np.isnan(record_times(first, config)).all():
        yield from rest
        return
    with tempfile.SpooledTemporaryFile(IN_MEMORY) as file:
        spool, sample = _Spool(file), _Sample(config)
        for batch in islice(rest, PIPE_BLOCKS if first.origin == name_of(STDIN) else None):
            spool.add(batch)
            sample.add(batch)
        if sample.is_disordered():
            listener.note(
                f"{', '.join(sample.files)}: the rows are out of order, and are read by their times"
            )
            yield from _sorted([*spool, *rest], config)
        else:
            yield from chain(spool, rest)


def _sorted(batches: list[Batch], config: Config) -> Iterator[Batch]:
    origins = list(dict.fromkeys(batch.origin for batch in batches))
    files = np.repeat([origins.index(batch.origin) for batch in batches], list(map(len, batches)))
    order = time_order(np.concatenate([record_times(batch, config) for batch in batches]), files)
    whole = join(batches)
    batches.clear()
    if np.count_nonzero(np.diff(files[order])) > MOST_TURNS:
        stretches = np.arange(len(order)) * max(MOST_TURNS // len(origins), 1) // len(order)
        order = order[np.lexsort((files[order], stretches))]
    turns = (np.flatnonzero(np.diff(files[order])) + 1).tolist()
    for start, end in pairwise(sorted({*turns, *range(0, len(order), BATCH_ROWS), len(order)})):
        yield replace(whole.take(order[start:end]), origin=origins[files[order[start]]])


class _Sample:
    """The time, key and file of every so many rows."""

    def __init__(self, config: Config) -> None:
        self.files: dict[str, int] = {}
        self._config, self._stride, self._rows = config, 1, np.empty((0, 3))
        self._keys: dict[str | None, int] = {}

    def add(self, batch: Batch) -> None:
        part = batch.take(slice(None, None, self._stride))
        # A bucket closes by the time of all keys together.
        keys = [None] * len(part) if self._config.records.bucket else record_keys(part, self._config)
        for key in dict.fromkeys(keys):
            self._keys.setdefault(key, len(self._keys))
        file = np.full(len(part), self.files.setdefault(batch.origin, len(self.files)))
        codes = np.fromiter(map(self._keys.__getitem__, keys), float, len(keys))
        rows = np.column_stack([record_times(part, self._config), codes, file])
        self._rows = np.concatenate([self._rows, rows])
        if len(self._rows) > MOST_TIMES:
            self._stride, self._rows = 2 * self._stride, self._rows[::2]

    def is_disordered(self) -> bool:
        times, keys, files = self._rows.T
        return is_disordered(times, keys, files.astype(int), self._config.records.max_lateness)


class _Spool:
    """Batches whose columns wait in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._shells: list[tuple[Batch, int]] = []

    def add(self, batch: Batch) -> None:
        columns = {name: _pack(column) for name, column in batch.columns.items()}
        size = self._file.write(_encode([_pack(batch.positions), columns]))
        self._shells.append((replace(batch, positions=np.empty(0, np.int64), columns={}), size))

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        for shell, size in self._shells:
            positions, columns = _decode(self._file.read(size))
            unpacked = {name: _unpack(*column) for name, column in columns.items()}
            yield replace(shell, positions=_unpack(*positions), columns=unpacked)


def _pack(column: Column) -> tuple[str, tuple[int, ...], object]:
    return column.dtype.str, column.shape, column.tolist() if column.dtype == object else column.tobytes()


def _unpack(dtype: str, shape: list[int], values: list[object] | bytes) -> Column:
    return objects(values) if isinstance(values, list) else np.frombuffer(values, dtype).reshape(shape).copy()


def _array_or_number(value: Column) -> object:
    return msgspec.msgpack.Ext(0, value.astype(float).tobytes()) if value.ndim else value.item()


_encode = msgspec.msgpack.Encoder(enc_hook=_array_or_number).encode
_decode = msgspec.msgpack.Decoder(ext_hook=lambda _, data: np.frombuffer(bytes(data))).decode
