"""What a run leaves for the report. The rows go to a temporary file, and come back a column at a time."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from monitor.batch import Batch, Column, Rejection
from monitor.config import Config
from monitor.events import Event
from monitor.records.fields import OTHER
from monitor.records.table import FIRST_FIELD, POSITION, TIME, group
from monitor.records.values import label

MOST_TEXTS = 10_000  # Of one field. Beyond that it holds identifiers, which are not drawn.


@dataclass(frozen=True)
class Finding:
    """What came of one key."""

    key: str
    observations: int
    kinds: dict[str, str]
    events: list[Event]
    untested: str | None  # Why the key could not be tested.
    recording: "Recording | None"


class Recording:
    """Each field is kept as up to three planes of floats: its numbers, its arrays and its texts' codes."""

    def __init__(self, config: Config, spool: IO[bytes], partition: int | None = None) -> None:
        self.partition = partition
        self.rejections: list[Rejection] = []
        # For each key and detector: observations, and the statistic there as a multiple of its threshold.
        self.traces: dict[str, dict[str, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))
        self._config, self._spool, self._count = config, spool, 0
        self._chunks: dict[tuple[str, str], list[tuple[int, int, int, int]]] = defaultdict(list)
        self._codes: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)

    def add(self, batch: Batch) -> None:
        table, keys, bounds, _, _ = group(batch, self._config)
        known, origins = self._codes["key", ""], self._codes["origin", ""]
        codes = [known.setdefault(key, len(known)) for key in keys]
        origin = origins.setdefault(batch.origin, len(origins))
        self._write("key", "", np.repeat(codes, np.diff(bounds)))
        self._write("place", "", table.numbers[:, POSITION] + 2.0**40 * origin)
        self._write("time", "", table.numbers[:, TIME])
        for place, name in enumerate(table.names, FIRST_FIELD):
            self._write("number", name, table.numbers[:, place])
        for name, others in table.others.items():
            self._write_others(name, others.tolist())
        self._count += len(table)

    def sample(self, key: str, index: int, statistic: dict[str, float], threshold: dict[str, float]) -> None:
        for name, value in statistic.items():
            if 0 < threshold[name] < math.inf:
                self.traces[key][name].append((index, value / threshold[name]))

    @cached_property
    def rows(self) -> dict[str, Column]:
        """Where in a column each key's observations are."""
        origins = self._codes["origin", ""]
        refused = [r.position + 2.0**40 * origins[r.origin] for r in self.rejections]
        keys = self._read("key", "")
        keys[np.isin(self._read("place", ""), refused)] = np.nan
        order = np.argsort(keys, kind="stable")
        bounds = np.searchsorted(keys[order], np.arange(len(self._codes["key", ""]) + 1))
        return {key: order[bounds[code] : bounds[code + 1]] for key, code in self._codes["key", ""].items()}

    def times(self) -> Column:
        return self._read("time", "")

    def numbers(self, name: str, element: int | None) -> Column:
        return self._read("number", name) if element is None else self._read("array", name, element)

    def categories(self, name: str) -> tuple[Column, list[str]]:
        """Each row's code, NaN where it has no value, and what the codes stand for."""
        texts, numbers = self._codes["text", name], self._read("number", name)
        distinct, codes = np.unique(numbers, return_inverse=True)
        labels = [*texts, OTHER, *(label(number) or "" for number in distinct.tolist())]
        text_codes = self._read("text", name)
        text_codes[text_codes < 0] = len(texts)
        return np.where(np.isnan(numbers), text_codes, codes + len(texts) + 1), labels

    def _write_others(self, name: str, values: list[str | Column | None]) -> None:
        known = self._codes["text", name]
        for text in dict.fromkeys(value for value in values if isinstance(value, str)):
            if len(known) < MOST_TEXTS:
                known.setdefault(text, len(known))
        self._write(
            "text", name, np.array([known.get(v, -1) if isinstance(v, str) else np.nan for v in values])
        )
        arrays = {row: value for row, value in enumerate(values) if isinstance(value, np.ndarray)}
        if arrays:
            size = int(np.median([len(array) for array in arrays.values()]))
            elements = np.full((size, len(values)), np.nan)
            for row, array in arrays.items():
                elements[: len(array), row] = array[:size]
            self._write("array", name, elements)

    def _write(self, plane: str, name: str, values: Column) -> None:
        width, count = np.atleast_2d(values).shape
        self._chunks[plane, name].append((self._spool.seek(0, 2), self._count, count, width))
        self._spool.write(np.asarray(values, float).tobytes())

    def _read(self, plane: str, name: str, element: int = 0) -> Column:
        column = np.full(self._count, np.nan)
        for offset, first, count, width in self._chunks[plane, name]:
            if element < width:
                self._spool.seek(offset + 8 * count * element)
                column[first : first + count] = np.frombuffer(self._spool.read(8 * count))
        return column
