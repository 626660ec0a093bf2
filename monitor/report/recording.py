"""The observations that were tested, kept in a file so that a long run can be drawn at its end."""

import io
import math
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from monitor.batch import Column, Rejection
from monitor.config import DEFAULT_MONITOR
from monitor.engine import Observations
from monitor.errors import Obstacle
from monitor.events import Event
from monitor.records.fields import AnyField, Category
from monitor.report.panels import Panel, Reading, Values, drawable, value_labels

CHUNK_ROWS = 128  # Fewer are not worth a write.


@dataclass(frozen=True)
class Finding:
    """What came of one key."""

    key: str
    observations: int
    fields: dict[str, AnyField]
    events: list[Event]
    untested: Obstacle | None
    recording: "Recording | None"
    monitor: str = DEFAULT_MONITOR
    gap: float | None = None  # The mean number of seconds between observations.


class Chunk(NamedTuple):
    offset: int  # In the spool.
    shape: tuple[int, int]
    starts: dict[Reading, int]  # Each field's first column.
    labels: dict[Reading, list[str | None]]  # What each column of a category stood for.


class KeyHistory:
    """One key's observations. Rows count on where its index starts again, after it has been forgotten."""

    def __init__(self, spool: IO[bytes], lock: threading.Lock) -> None:
        self.count = 0
        self.fields: dict[Reading, AnyField] = {}
        self.lives: list[tuple[int, int]] = []  # The first row and the first index of each unbroken run.
        # For each test: rows, and the statistic there as a multiple of its threshold.
        self.samples: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self._spool, self._lock = spool, lock
        self._chunks: list[Chunk] = []
        self._pending: list[Observations] = []
        self._written = 0

    def add(self, observations: Observations) -> None:
        if self._pending and observations.schema is not self._pending[0].schema:
            self.flush()
        if not self.lives or self.row(observations.first) != self.count:
            self.flush()
            self.lives.append((self.count, observations.first))
        self._pending.append(observations._replace(times=observations.times.copy()))
        self.count += len(observations.rows)
        if self.count - self._written >= CHUNK_ROWS:
            self.flush()

    def row(self, index: int, life: int = -1) -> int:
        first_row, first_index = self.lives[life]
        return first_row + index - first_index

    def times(self) -> Column:
        self.flush()
        return np.concatenate([self._load(chunk)[:, -1].copy() for chunk in self._chunks])

    def read(self, panels: Iterable[Panel]) -> dict[Panel | None, Values]:
        self.flush()
        columns = {panel: np.full(self.count, np.nan) for panel in panels}
        codes: dict[Panel, dict[str | None, int]] = defaultdict(dict)
        start = 0
        for chunk in self._chunks:
            rows, own = self._load(chunk), slice(start, start := start + chunk.shape[0])
            for panel, column in columns.items():
                if (first := chunk.starts.get(panel[:2])) is None:
                    continue
                if labels := chunk.labels.get(panel[:2]):
                    known = codes[panel]
                    coded = np.array([known.setdefault(label, len(known)) for label in labels])
                    column[own] = rows[:, first : first + len(labels)] @ coded
                else:
                    column[own] = rows[:, first + (panel.element or 0)]
        return {
            panel: Values.of(panel, self.fields[panel[:2]], column, list(codes[panel]))
            for panel, column in columns.items()
        }

    def flush(self) -> None:
        if not self._pending:
            return
        last, schema = self._pending[-1], self._pending[-1].schema
        rows = np.concatenate([np.column_stack([each.rows, each.times]) for each in self._pending])
        index, starts, labels = last.first + len(last.rows) - 1, {}, {}
        for reading, field, start in drawable(schema):
            self.fields[reading], starts[reading] = field, start
            if isinstance(field, Category):
                labels[reading] = value_labels(field, index)
        if self._chunks and (starts, labels) == self._chunks[-1][2:]:
            starts, labels = self._chunks[-1][2:]  # Shared, to save memory.
        with self._lock:
            self._chunks.append(Chunk(self._spool.seek(0, 2), rows.shape, starts, labels))
            self._spool.write(rows.astype(float, copy=False).tobytes())
        self._pending, self._written = [], self._written + len(rows)

    def _load(self, chunk: Chunk) -> Column:
        self._spool.seek(chunk.offset)
        return np.frombuffer(self._spool.read(8 * math.prod(chunk.shape))).reshape(chunk.shape)


class Recording:
    """The keys of one engine. Several threads may add to it, each to keys of its own."""

    def __init__(self, spool: IO[bytes], partition: int | None = None) -> None:
        self.partition = partition
        self.rejections: list[Rejection] = []
        self.histories: dict[str, KeyHistory] = {}
        self._spool, self._lock = spool, threading.Lock()

    def add(self, key: str, observations: Observations) -> None:
        if len(observations.rows):
            if key not in self.histories:
                self.histories[key] = KeyHistory(self._spool, self._lock)
            self.histories[key].add(observations)

    def sample(self, key: str, index: int, statistic: dict[str, float], threshold: dict[str, float]) -> None:
        if history := self.histories.get(key):
            for name, value in statistic.items():
                if 0 < threshold[name] < math.inf:
                    history.samples[name].append((history.row(index), value / threshold[name]))


def in_memory(observations: Observations) -> KeyHistory:
    history = KeyHistory(io.BytesIO(), threading.Lock())
    history.add(observations)
    history.flush()
    return history
