"""Rows that wait until there are enough of them to tell what their fields are."""

import numpy as np
from msgspec import Struct

from monitor.batch import objects
from monitor.records.table import FIRST_FIELD, Table, join

NARROW = 24  # A batch with more names than this is likely to have many that are not this key's.


class Packed(Struct):
    array: bytes


class Run(Struct):
    """Rows with the same names. They are copies, so that a key seen once keeps no batch alive."""

    names: tuple[str, ...]
    numbers: bytearray
    others: dict[str, list[str | Packed | None]]

    def table(self) -> Table:
        numbers = np.frombuffer(bytes(self.numbers)).reshape(-1, FIRST_FIELD + len(self.names))
        others = {
            name: objects(
                [np.frombuffer(value.array) if type(value) is Packed else value for value in values]
            )
            for name, values in self.others.items()
        }
        return Table(self.names, numbers, others)


class Held(Struct):
    wanted: int
    count: int = 0
    runs: list[Run] = []

    def add(self, rows: Table) -> None:
        if len(rows.names) > NARROW:
            rows = rows.narrowed()
        run = self.runs[-1] if self.runs else None
        if run is None or run.names != rows.names or run.others.keys() != rows.others.keys():
            self.runs.append(run := Run(rows.names, bytearray(), {name: [] for name in rows.others}))
        run.numbers += rows.numbers.tobytes()
        for name, values in rows.others.items():
            run.others[name] += [Packed(v.tobytes()) if type(v) is np.ndarray else v for v in values.tolist()]
        self.count += len(rows)

    def table(self) -> Table:
        return join([run.table() for run in self.runs])
