"""Nested dataclasses of arrays and numbers, to and from a flat dictionary of arrays."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numpy as np

from detectors.compiled import Array

Part = TypeVar("Part")


def flatten(part: Any, prefix: str = "") -> dict[str, Array]:
    """Copies of all that `part` holds, named by their paths. A member that is None is left out."""
    arrays: dict[str, Array] = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if is_dataclass(value):
            arrays |= flatten(value, f"{prefix}{field.name}.")
        elif value is not None:
            arrays[prefix + field.name] = np.array(value)
    return arrays


def rebuild(kind: type[Part], arrays: Mapping[str, Array], prefix: str = "") -> Part:
    """The inverse of `flatten`."""
    values: dict[str, Any] = {}
    for name, hint in _members(cast(Hashable, kind)).items():
        path = prefix + name
        if path in arrays:
            values[name] = hint(arrays[path]) if hint in (int, float, bool) else np.array(arrays[path])
        elif any(key.startswith(f"{path}.") for key in arrays):
            values[name] = rebuild((get_args(hint) or [hint])[0], arrays, f"{path}.")
    return kind(**values)


@cache
def _members(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)
