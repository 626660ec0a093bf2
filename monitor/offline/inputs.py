"""A finished input as observations, and the way back from their columns to its fields and lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from detectors import FieldChange
from detectors.embeddings import novelty
from monitor.batch import Batch, Column, join
from monitor.config import Config, Detection
from monitor.engine import aggregates, explain, impact
from monitor.engine.context import Context
from monitor.engine.context_log import LENT
from monitor.engine.shaping import Shaper
from monitor.events import FieldShift, Impact, Line, Offset
from monitor.files import Listener
from monitor.records import whole
from monitor.records.fields import Vector
from monitor.records.schema import Schema
from monitor.records.selection import record_labels, texts
from monitor.records.table import POSITION


class Input:
    """`tables` has each key's observations, after the filter and the buckets. `config` is theirs."""

    def __init__(
        self, batches: Iterable[Batch], config: Config, listener: Listener, as_sample: bool = False
    ) -> None:
        self._files, self._listener = Context(config, None), listener
        shaper = Shaper(config)
        # The lines of all files are numbered as one, and `_files` tells them apart again.
        batch = shaper.whole(join(replace(b, positions=b.positions + self._files.enter(b)) for b in batches))
        pa.default_memory_pool().release_unused()  # Or Arrow would keep the parts' memory for itself.
        for complaint in shaper.complaints(at_end=True):
            listener.note(complaint)
        self.origin, self.config, self._buckets = batch.origin, shaper.observed, shaper.state.bucket_state
        self.context_names = config.records.context
        # A table's positions are then rows of the batch, which lead to its context and labels as well.
        grouping = whole.samples if as_sample else whole.by_key
        self.tables, faults = grouping(replace(batch, positions=np.arange(len(batch))), self.config)
        told = *self.config.records.keys, *self.config.records.context  # The tables have the other columns.
        self._batch = replace(
            batch, columns={name: batch.columns[name] for name in told if name in batch.columns}
        )
        faults = [fault._replace(position=batch.positions[fault.position]) for fault in faults]
        for fault in shaper.rejections + faults:
            self._files.reject(fault.position, fault.reason, fault.detail, fault.key)
        self.rejections = self._files.outcome.rejections
        listener.rejected(self.rejections)

    def encode(self, key: str, schema: Schema) -> Column:
        for row, detail in whole.unreadable(self.tables[key], schema):
            origin, *_, position = msgspec.structs.astuple(self._files.locate(self._batch.positions[row]))
            self._listener.problem("with an unreadable value", f"{origin}, line {position}", detail)
        return whole.rows(self.tables[key], schema)

    def release(self, key: str) -> None:
        """Frees the values of a key that has been encoded."""
        self.tables[key] = self.tables[key].only([])

    def batch_rows(self, key: str) -> Column:
        return self.tables[key].numbers[:, POSITION].astype(int)

    def position(self, key: str, index: int) -> Line | Offset:
        return self._files.locate(self._batch.positions[self.batch_rows(key)[index]])

    def labels(self, key: str) -> dict[str, str]:
        return record_labels(self._batch, self.config, int(self.batch_rows(key)[0]))

    def contexts(self, key: str) -> list[tuple[str | None, ...]]:
        """For each of the key's observations, its value of each of `context_names`."""
        own = self._batch.take(self.batch_rows(key)) if self.context_names else self._batch
        return list(zip(*(texts(own, name) for name in self.context_names), strict=True))

    def shifts(
        self, key: str, changes: Sequence[FieldChange], schema: Schema, index: int
    ) -> list[FieldShift]:
        """`index` is that of the last observation after the change."""
        shifts = explain.field_shifts(changes, schema, index)
        if self._buckets:
            [lent] = texts(self._batch.take(self.batch_rows(key)[index : index + 1]), LENT)
            shifts = aggregates.field_shifts(shifts, self._buckets.kinds, msgspec.json.decode(lent or "{}"))
        return list(shifts)


def with_novelty(
    shifts: Sequence[FieldShift], schema: Schema, before: Column, after: Column, indexes: Sequence[int]
) -> tuple[FieldShift, ...]:
    """An embedding is told by its new points, and not by an element. `indexes` are those of `after`."""
    vectors = {
        field.name: slice(start, start + field.width)
        for field, start in zip(schema.fields, schema.starts, strict=True)
        if isinstance(field, Vector)
    }

    def retold(shift: FieldShift) -> FieldShift:
        own = vectors.get(shift.name)
        if shift.measure == "missing" or not (found := own and novelty(before[:, own], after[:, own])):
            return shift
        examples = tuple(indexes[row] for row in found.examples)
        return FieldShift(shift.name, shift.share, *found[:2], "shape", "outlying", examples=examples)

    return tuple(map(retold, shifts))


def judge(shifts: Sequence[FieldShift], detection: Detection) -> tuple[Impact | None, bool]:
    """As the monitor judges. But here every field is significant, so a regression counts however it ranks."""
    alone = [impact.judge([shift], detection) for shift in shifts]
    verdict, alarm = ("worse", True) if ("worse", True) in alone else impact.judge(shifts, detection)
    return verdict, alarm or (verdict is None and (None, True) in alone)
