"""Cutting, joining and ordering batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.files.options import Listener
from monitor.records import record_times
from monitor.records.values import objects

TIMES_COMPARED = 2000
FALLS_PER_RISE = 3  # A newest-first file still has a rise wherever another key's rows begin.


def take(batch: Batch, rows: slice) -> Batch:
    columns = {name: column[rows] for name, column in batch.columns.items()}
    times = None if batch.message_times is None else batch.message_times[rows]
    return replace(batch, positions=batch.positions[rows], columns=columns, message_times=times)


def oldest_first(batches: Iterable[Batch], config: Config, listener: Listener) -> Iterator[Batch]:
    """Turn round the files that begin with their newest row, as exports from log viewers do."""
    for origin, file in groupby(batches, lambda batch: batch.origin):
        first = next(file)
        steps = np.diff(record_times(take(first, slice(TIMES_COMPARED)), config))
        if (steps < 0).sum() > FALLS_PER_RISE * max((steps > 0).sum(), 1):
            listener.note(f"{origin} has its newest row first, so it is read from the end")
            yield from (take(batch, slice(None, None, -1)) for batch in reversed([first, *file]))
        else:
            yield first
            yield from file  # noqa: B031


def join(batches: Sequence[Batch]) -> Batch:
    """The batches of one file as one."""
    names = dict.fromkeys(name for batch in batches for name in batch.columns)
    sizes = [len(batch) for batch in batches]
    columns = {name: _join([batch.columns.get(name) for batch in batches], sizes) for name in names}
    return Batch(batches[0].origin, np.concatenate([batch.positions for batch in batches]), columns)


def _join(parts: list[Column | None], sizes: list[int]) -> Column:
    parts = [None if part is None or _is_empty(part) else part for part in parts]
    forms = {(part.dtype, part.shape[1:]) for part in parts if part is not None} or {(np.dtype(float), ())}
    dtype, shape = forms.pop() if len(forms) == 1 else (np.dtype(object), ())
    whole = np.full((sum(sizes), *shape), None, dtype)
    for part, end in zip(parts, np.cumsum(sizes), strict=True):
        if part is not None:
            whole[end - len(part) : end] = part if part.dtype == dtype else as_objects(part)
    return whole


def _is_empty(column: Column) -> bool:
    return all(value is None for value in column) if column.dtype == object else bool(np.isnan(column).all())


def as_objects(column: Column) -> Column:
    if column.ndim > 1:
        return objects(list(column))
    values = (column.astype(str) if column.dtype.kind == "M" else column).astype(object)
    values[np.isnan(column)] = None
    return values
