"""From JSON messages to batches. No message is fatal: what cannot be read is rejected with its reason."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from monitor.batch import Batch, Column, Reason, Rejection
from monitor.config import Config, Limits
from monitor.records.values import LONGEST_NAME, label, objects

Record = dict[str, Any]
NUMERIC = {float, int, type(None)}
TEXTUAL = {str, type(None)}
# A batch has a cell for every record and name. Where records share few names, it is cut into
# smaller ones, so that the cells stay within a multiple of the input.
BYTES_PER_CELL = 2
CELLS_PER_VALUE = 8

_parse = msgspec.json.Decoder().decode


class _Refused(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


def decode(
    values: Sequence[bytes | None],
    positions: Sequence[int] | Column,
    origin: str,
    partition: int | None,
    message_times: Sequence[float] | Column | None,
    config: Config,
) -> tuple[list[Batch], list[Rejection]]:
    """The messages' records, nearly always in one batch. Each key's records stay in order."""
    refused: list[tuple[int, Reason, str]] = []
    records, messages, size = _records(values, config, refused)
    all_positions = np.asarray(positions, np.int64)
    times = None if message_times is None else np.asarray(message_times, float)
    batches = [
        Batch(origin, all_positions[rows], columns, partition, None if times is None else times[rows])
        for rows, columns in _tables(records, np.array(messages, int), size, config, refused)
    ]
    return batches, [Rejection(int(positions[at]), reason, why, origin) for at, reason, why in refused]


def _records(
    values: Sequence[Any], config: Config, refused: list[tuple[int, Reason, str]]
) -> tuple[list[Record], list[int], int]:
    """The records, the message that each came in, and the size of those messages."""
    records, messages, size = [], [], 0
    limit = config.limits.message_bytes
    for at, value in enumerate(values):
        try:
            content = _parse(value) if len(value) <= limit else _second_look(value, config)
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            content = _second_look(value, config)
        if type(content) is _Refused:
            refused.append((at, content.reason, content.detail))
            continue
        size += len(value)
        for record in content if type(content) is list and content else (content,):
            if type(record) is dict and record:
                records.append(record)
                messages.append(at)
            else:
                refused.append((at, "not_a_record", "expected a JSON object with fields, or a list of them"))
    return records, messages, size


def _second_look(value: bytes | None, config: Config) -> Any:
    """Why a message is refused, or its content if it is only the NaN that Python's encoder writes."""
    if value is None:
        return _Refused("tombstone", "the message has no value")
    if len(value) > config.limits.message_bytes:
        return _Refused("oversized", f"{len(value)} bytes, more than limits.message_bytes")
    try:
        if "\0" in (text := value.decode()):
            raise UnicodeError
        content = _parse(json.dumps(json.loads(text, parse_constant=lambda _: None)))
    except UnicodeError:
        return _Refused("binary", "not text in UTF-8")
    except RecursionError:
        return _Refused("too_deep", "nested deeper than limits.nesting")
    except json.JSONDecodeError as error:
        return _Refused("broken_json", f"{error.msg} (character {error.pos})")
    except (msgspec.DecodeError, ValueError):
        return _Refused("broken_json", "a number or a character is out of range")
    if config.records.nan == "missing":
        return content
    return _Refused("not_finite", "NaN or Infinity is not JSON; write null, or set records.nan to missing")


def _tables(
    records: list[Record], messages: Column, size: int, config: Config, refused: list[tuple[int, Reason, str]]
) -> list[tuple[Column, dict[str, Column]]]:
    """Work a column at a time. Only if that meets a limit is each record looked at by itself."""
    if not records:
        return []
    key, limits = config.records.key, config.limits
    with suppress(_Refused):
        room = min(limits.fields, size // (BYTES_PER_CELL * len(records)))
        return [(messages, _typed(_flat_columns(records, room, limits), key))]
    flat = []
    for at, record in zip(messages.tolist(), records, strict=True):
        try:
            columns = _flat_columns([record], limits.fields, limits)
            flat.append((at, {name: values[0] for name, (values, _) in columns.items()}))
        except _Refused as refusal:
            refused.append((at, refusal.reason, refusal.detail))
    flat.sort(key=lambda item: label(item[1].get(key or "")) or "")  # One key's records share their names.
    return [
        (np.array([at for at, _ in run]), _typed(dict(_transposed([record for _, record in run])), key))
        for run in _dense_runs(flat)
    ]


def _dense_runs(flat: list[tuple[int, Record]]) -> Iterator[list[tuple[int, Record]]]:
    start, values, names = 0, 0, set[str]()
    for end, (_, record) in enumerate(flat, 1):
        names.update(record)
        values += len(record)
        if end == len(flat) or len(names) * (end - start) > CELLS_PER_VALUE * values:
            yield flat[start:end]
            start, values, names = end, 0, set()


Cells = tuple[list[Any], set[type]]  # A column's values, and the types among them.


def _transposed(records: list[Record]) -> Iterator[tuple[str, Cells]]:
    for name, values in _values_by_name(records):
        yield name, (values, set(map(type, values)))


def _values_by_name(records: list[Record]) -> Iterable[tuple[str, list[Any]]]:
    names = dict(records[0])
    if len(names) > 1 and set(map(len, records)) == {len(names)}:
        with suppress(KeyError):  # Records mostly have the same names, and then one pass takes all values.
            cells = list(chain.from_iterable(map(itemgetter(*names), records)))
            return [(name, cells[at :: len(names)]) for at, name in enumerate(names)]
    for record in records:
        names.update(record)
    return ((name, [record.get(name) for record in records]) for name in names)


def _flat_columns(records: list[Record], room: int, limits: Limits) -> dict[str, Cells]:
    """The records' values by dotted path, with lists turned into arrays or text."""
    columns: dict[str, Cells] = {}
    nothing: Record = {}
    # Not recursive: a closure that calls itself is a cycle, and would keep every value until a collection.
    levels = [(records, "", 1)]
    for level, prefix, depth in levels:
        for name, (values, types) in _transposed(level):
            path, room = prefix + name, room - 1
            if room < 0:
                raise _Refused("too_many_fields", "more fields than limits.fields")
            if len(path) > LONGEST_NAME:
                raise _Refused("oversized", f"a field's name is longer than {LONGEST_NAME} characters")
            if dict in types:
                if depth == limits.nesting:
                    raise _Refused("too_deep", "nested deeper than limits.nesting")
                inner = [value if type(value) is dict else nothing for value in values]
                levels.append((inner, f"{path}.", depth + 1))
                if types <= {dict, type(None)}:
                    continue
            if dict in types or list in types:
                values = [_leaf(value, limits.nesting - depth) for value in values]
                types = set(map(type, values))
            if path in columns and len(records) > 1:
                raise _Refused("wrong_type", "one path is spelt both nested and dotted")
            columns[path] = values, types
    return columns


def _leaf(value: Any, levels_left: int) -> Any:
    if type(value) is not list:
        return None if type(value) is dict else value
    if _deeper_than(value, levels_left):
        raise _Refused("too_deep", "nested deeper than limits.nesting")
    try:
        return np.array(value, float).ravel() if value else None
    except (TypeError, ValueError, OverflowError):
        return msgspec.json.encode(value).decode()


def _deeper_than(value: list[Any] | Record, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    if levels <= 0 or {list, dict}.isdisjoint(map(type, items)):
        return levels <= 0
    return any(_deeper_than(item, levels - 1) for item in items if isinstance(item, list | dict))


def _typed(columns: dict[str, Cells], key: str | None) -> dict[str, Column]:
    return {name: _column(values, types, name == key) for name, (values, types) in columns.items()}


def _column(values: list[Any], types: set[type], is_key: bool) -> Column:
    if types <= TEXTUAL:
        return objects(values)
    if is_key:
        return objects([label(value) for value in values])  # As a float, a long number would lose digits.
    if types <= NUMERIC:
        with suppress(OverflowError):
            return np.fromiter(values, float, len(values))
    # By way of text, an integer too large for a float becomes infinite, and is rejected as such.
    return objects([float(str(value)) if type(value) is int else value for value in values])
