"""Records in columns: what every source hands to the engine."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]
Reason = Literal[
    "tombstone",
    "oversized",
    "binary",
    "broken_json",
    "malformed",
    "unknown_schema",
    "not_a_record",
    "too_deep",
    "too_many_fields",
    "not_finite",
    "missing_key",
    "missing_time",
    "late",
    "too_many_keys",
]
REASONS: tuple[Reason, ...] = get_args(Reason)
LONGEST_KEY = 256  # Of a series. Its labels stay whole.
ESCAPES = str.maketrans({",": r"\,", "\\": r"\\"})


class Rejection(NamedTuple):
    """A record that was skipped. It is no observation, and leaves its key's events as they were."""

    position: int
    reason: Reason
    detail: str
    origin: str
    key: str | None = None  # Where it is known.


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """A time series that its format names. It is the key of its records, unless the config has one.

    The rows of a batch share these objects, so they hash by identity, which is fast. Compare `key`.
    """

    key: str
    labels: Mapping[str, str]
    info: Mapping[str, str] = field(default_factory=dict)  # What describes it and may change, as a version.

    @classmethod
    def of(cls, name: str, labels: Mapping[str, str], name_label: str = "metric") -> Self:
        """
        >>> series = Series.of("cpu", {"host": "web-2", "core": "0"})
        >>> series.key, series.labels
        ('cpu{core=0,host=web-2}', {'metric': 'cpu', 'core': '0', 'host': 'web-2'})
        """
        pairs = sorted((label, value) for label, value in labels.items() if value)
        inner = ",".join(f"{label}={value.translate(ESCAPES)}" for label, value in pairs)
        key = f"{name}{{{inner}}}" if inner or not name else name
        if len(key) > LONGEST_KEY:  # The digest keeps series apart that differ only in what is cut.
            key = f"{key[: LONGEST_KEY - 17]}…{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}"
        if not name:
            return cls(key, dict(pairs))
        others = {f"exported_{label}" if label == name_label else label: value for label, value in pairs}
        return cls(key, {name_label: name} | others)


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of one file or one topic partition.

    A column is named by its dotted path. It is float64 (numbers, NaN where missing),
    two-dimensional float64 (numeric arrays), datetime64[us] in UTC (NaT where missing), or
    object (None where missing, else str, bool or, in a mixed column, a float or a numeric array).
    """

    origin: str  # The file or topic.
    positions: NDArray[np.int64]  # Each record's line or offset.
    columns: dict[str, Column]
    partition: int | None = None  # None for a file.
    message_times: NDArray[np.float64] | None = None  # Epoch seconds, for records without a time field.
    series: Column | None = None  # Each record's Series, or None. Their labels are never watched.
    totals: Column | None = None  # Each record's running totals, or None: see `formats.increments`.

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: slice | Column) -> "Batch":
        def part(column: Column | None) -> Column | None:
            return None if column is None else column[rows]

        columns = {name: column[rows] for name, column in self.columns.items()}
        rest = part(self.message_times), part(self.series), part(self.totals)
        return Batch(self.origin, self.positions[rows], columns, self.partition, *rest)

    def names(self) -> list[str]:
        """All that `column` knows: the fields, then the labels of the series."""
        series = () if self.series is None else filter(None, dict.fromkeys(self.series.tolist()))
        labels = (name for each in series for name in (*each.labels, *each.info))
        return list(dict.fromkeys([*self.columns, *labels]))

    def column(self, name: str) -> Column | None:
        """The label or field that a key, a filter or a context names."""
        column = self.columns.get(name)
        series = [] if self.series is None else self.series.tolist()
        found = ((each, each.labels.get(name) or each.info.get(name)) for each in set(series) if each)
        labels = {each: value for each, value in found if value}
        if not labels:
            return column
        fields = column.tolist() if column is not None and column.ndim == 1 else [None] * len(self)
        return np.fromiter(map(labels.get, series, fields), object, len(self))


def objects(values: Sequence[Any]) -> Column:
    """A column of `values` as they are. `np.array` would merge arrays into a second dimension."""
    return np.fromiter(values, object, len(values))


def join(batches: Iterable[Batch]) -> Batch:
    """The batches as one, which bears the first one's origin and partition."""
    if len(parts := list(batches)) == 1:
        return parts[0]
    names, sizes = dict.fromkeys(name for batch in parts for name in batch.columns), list(map(len, parts))
    columns = {name: _join([batch.columns.get(name) for batch in parts], sizes) for name in names}
    positions = np.concatenate([batch.positions for batch in parts])
    times, series, totals = (
        None if all(part is None or _is_empty(part) for part in own) else _join(own, sizes)
        for own in ([getattr(b, name) for b in parts] for name in ("message_times", "series", "totals"))
    )
    return Batch(parts[0].origin, positions, columns, parts[0].partition, times, series, totals)


def _join(parts: list[Column | None], sizes: list[int]) -> Column:
    parts = [None if part is None or _is_empty(part) else part for part in parts]
    forms = {(part.dtype, part.shape[1:]) for part in parts if part is not None} or {(np.dtype(float), ())}
    dtype, shape = forms.pop() if len(forms) == 1 else (np.dtype(object), ())
    whole = np.full((sum(sizes), *shape), None, dtype)
    for part, end in zip(parts, np.cumsum(sizes), strict=True):
        if part is not None:
            whole[end - len(part) : end] = part if part.dtype == dtype else _as_objects(part)
    return whole


def _is_empty(column: Column) -> bool:
    return all(value is None for value in column) if column.dtype == object else bool(np.isnan(column).all())


def _as_objects(column: Column) -> Column:
    if column.ndim > 1:
        return objects(list(column))
    values = (column.astype(str) if column.dtype.kind == "M" else column).astype(object)
    values[np.isnan(column)] = None
    return values
