"""Which records a monitor takes, whose they are, and which of their fields it looks at."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from monitor.batch import ESCAPES, Batch, Column
from monitor.config import Config, Duration, FieldType, Records
from monitor.errors import InputError, suggest
from monitor.records.times import time_field
from monitor.records.values import label

ONLY_KEY = "all"
KEY_PART = re.compile(r"((?:[^\\,]|\\.)+)(?:, |$)", re.DOTALL)


T = TypeVar("T")


def texts(batch: Batch, name: str) -> list[str | None]:
    """Each record's value of a field or label, as text. None if it has none."""
    return _by_distinct(label, _values(batch, name))


def record_keys(batch: Batch, config: Config) -> list[str | None]:
    """Each record's key, None if it lacks a part. A key of several fields reads like `shop, /cart`."""
    names = config.records.keys
    if len(names) == 1:
        return texts(batch, names[0])
    if names:
        return _by_distinct(_joined, list(zip(*(_values(batch, name) for name in names), strict=True)))
    if batch.series is None:
        return [ONLY_KEY] * len(batch)
    return [series.key if series else ONLY_KEY for series in batch.series.tolist()]


def _values(batch: Batch, name: str) -> list[Any]:
    column = batch.column(name)
    if column is None or column.ndim > 1:
        return [None] * len(batch)
    values: list[Any] = (column.astype(str) if column.dtype.kind == "M" else column).tolist()
    return values


def _by_distinct(read: Callable[[Any], str | None], values: list[Any]) -> list[str | None]:
    """Each distinct value is read once."""
    try:
        return list(map({value: read(value) for value in set(values)}.get, values))
    except TypeError:  # An array stands among them.
        return list(map(read, values))


def _joined(values: tuple[Any, ...]) -> str | None:
    parts = [part.translate(ESCAPES) for part in map(label, values) if part]
    return ", ".join(parts) if len(parts) == len(values) else None


def key_labels(key: str, records: Records) -> dict[str, str]:
    """The parts of a key that `records.key` made, by name."""
    parts = [re.sub(r"\\(.)", r"\1", part) for part in KEY_PART.findall(key)] if records.keys[1:] else [key]
    return dict(zip(records.keys, parts, strict=False))


def record_labels(batch: Batch, config: Config, row: int) -> dict[str, str]:
    if config.records.keys:
        return key_labels(record_keys(batch.take(slice(row, row + 1)), config)[0] or "", config.records)
    series = None if batch.series is None else batch.series[row]
    return dict(series.labels) if series else {}


def matching(batch: Batch, records: Records) -> Column:
    """Whether each record meets all of `records.where`."""
    met = np.ones(len(batch), bool)
    for name, patterns in records.where.items():
        wanted = _wildcards(tuple(pattern for pattern in patterns if not pattern.startswith("!")))
        barred = _wildcards(tuple(pattern[1:] for pattern in patterns if pattern.startswith("!")))
        values = texts(batch, name)
        verdicts = {
            value: not (value and barred and barred.match(value))
            and (not wanted or bool(value and wanted.match(value)))
            for value in set(values)
        }
        met &= np.fromiter(map(verdicts.__getitem__, values), bool, len(values))
    return met


@lru_cache
def _wildcards(patterns: tuple[str, ...]) -> re.Pattern[str] | None:
    """Whole values, with `*` for any text. The library's translation cannot backtrack without bound."""
    spellings = [*patterns, *(pattern.removesuffix(".0") for pattern in patterns)]  # A number loses its ".0".
    choices = (fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", spelling)) for spelling in spellings)
    return re.compile("|".join(choices)) if patterns else None


@lru_cache
def _pattern(paths: tuple[str, ...]) -> re.Pattern[str]:
    """A path stands for itself and all that is nested in it, and `*` for any text."""
    choices = "|".join(re.escape(path).replace(r"\*", ".*") for path in paths) or "(?!)"
    return re.compile(rf"(?:{choices})(?:$|\.)", re.DOTALL)


def selected(names: Iterable[str], records: Records) -> list[str]:
    """The names that may be watched, sorted, so that the order of columns has no say in events."""
    wanted, ignored = (
        _pattern(records.fields or ("*",)).match,
        _pattern(records.ignore + records.context).match,
    )
    roles = *records.keys, records.time
    return sorted(name for name in names if wanted(name) and not ignored(name) and name not in roles)


def setting_for(name: str, by_path: Mapping[str, T]) -> T | None:
    """What a setting says of a field: under its own name, or else under the first path that includes it."""
    found = (value for path, value in by_path.items() if _pattern((path,)).match(name))
    return by_path[name] if name in by_path else next(found, None)


def chosen_type(name: str, records: Records) -> FieldType | None:
    return setting_for(name, records.types)


def needs_time(config: Config) -> bool:
    detection = config.detection
    has_duration = (
        config.records.bucket or detection.period or isinstance(detection.false_alarm_every, Duration)
    )
    return bool(config.records.time or has_duration)


def unmatched(setting: str, paths: Iterable[str | None], names: Collection[str]) -> Iterator[str]:
    """A complaint for each of a setting's paths that names none of the fields."""
    for path in paths:
        if path and path not in names and not any(map(_pattern((path,)).match, names)):
            yield f"{setting}: there is no field {path!r}{suggest(path, names)}"


def check_names(batch: Batch, config: Config) -> None:
    """Refuse a config that names a field which the batch lacks."""
    records = config.records
    # A field that is only filtered by or told of may be rare, so the engine looks out for those.
    for setting, paths in ("key", records.keys), ("time", (records.time,)), ("fields", records.fields):
        for complaint in unmatched(f"records.{setting}", paths, batch.names()):
            raise InputError(f"{batch.origin}: {complaint}")
    if needs_time(config) and time_field(batch, config) is None:
        why = (
            f"{records.time!r} holds no times"
            if records.time
            else "a bucket, a season or a duration needs times"
        )
        raise InputError(f"{batch.origin}: records.time: {why}; name a field with dates or epochs")
