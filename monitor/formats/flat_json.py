"""JSON records that all have the names of the first, and numbers where it has them, straight into columns."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from monitor.formats.columns import may_be_id
from monitor.formats.points import Record


def read_like(first: Record, values: Sequence[bytes]) -> dict[str, Any] | None:
    """Each name's values, in an array if they are numbers. None if the records are not alike."""
    is_number = [type(value) in (int, float) for value in first.values()]
    try:
        records = list(map(_decoder(tuple(first), tuple(is_number)), values))
    except ValueError:  # msgspec also refuses some names.
        return None
    columns: dict[str, Any] = {}
    for at, name in enumerate(first):
        own = map(attrgetter(f"f{at}"), records)
        columns[name] = np.fromiter(own, float, len(records)) if is_number[at] else list(own)
        if is_number[at] and may_be_id(name, columns[name]):
            return None
    return columns


@lru_cache(maxsize=64)
def _decoder(names: tuple[str, ...], is_number: tuple[bool, ...]) -> Callable[[bytes], Any]:
    renamed = {f"f{at}": name for at, name in enumerate(names)}
    fields: list[Any] = [
        (own, float | None if number else Any) for own, number in zip(renamed, is_number, strict=True)
    ]
    kind = msgspec.defstruct("Record", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(kind).decode
