"""Cutting, joining and ordering batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.files.options import Listener
from monitor.records import record_keys, record_times
from monitor.records.values import objects

TIMES_COMPARED = 2000
DISORDER = 0.1
FALLS_PER_RISE = 3  # A newest-first file still has a rise wherever another key's rows begin.


def take(batch: Batch, rows: slice | Column) -> Batch:
    columns = {name: column[rows] for name, column in batch.columns.items()}
    times = None if batch.message_times is None else batch.message_times[rows]
    return replace(batch, positions=batch.positions[rows], columns=columns, message_times=times)


def oldest_first(batches: Iterable[Batch], config: Config, listener: Listener) -> Iterator[Batch]:
    """Turn round the files that begin with their newest row, and point out any other disorder."""
    earlier_start = -np.inf
    for origin, group in groupby(batches, lambda batch: batch.origin):
        file = chain([first := next(group)], group)  # noqa: B031
        head = take(first, slice(TIMES_COMPARED))
        times, keys = record_times(head, config), np.array(record_keys(head, config))
        steps = np.diff(times)
        if (steps < 0).sum() > FALLS_PER_RISE * max((steps > 0).sum(), 1):
            listener.note(f"{origin} has its newest row first, so it is read from the end")
            yield from (take(batch, slice(None, None, -1)) for batch in reversed(list(file)))
        else:
            if _is_shuffled(times[keys == keys[0]]):
                listener.note(f"{origin} is not in order of time, and is taken as it stands; sort it first")
            yield from file
        if times[0] < earlier_start and not config.records.key:
            listener.note(f"{origin} begins before the file that precedes it; files are taken as given")
        earlier_start = times[0]


def _is_shuffled(times: Column) -> bool:
    """Do many steps go back by a good part of the whole span? A live log only jitters."""
    times = times[~np.isnan(times)]
    return len(times) > 1 and bool(np.mean(np.diff(times) < -DISORDER * np.ptp(times)) > DISORDER)


def join(batches: Iterable[Batch]) -> Batch:
    """The batches as one, which bears the first one's origin."""
    parts = list(batches)
    names = dict.fromkeys(name for batch in parts for name in batch.columns)
    sizes = [len(batch) for batch in parts]
    columns = {name: _join([batch.columns.get(name) for batch in parts], sizes) for name in names}
    whole = Batch(parts[0].origin, np.concatenate([batch.positions for batch in parts]), columns)
    del parts
    pa.default_memory_pool().release_unused()  # Or Arrow would keep their memory for itself.
    return whole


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
