"""Nested dataclasses and named tuples of arrays and numbers, to and from a flat dictionary of arrays."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args, get_type_hints

import numpy as np

from detectors.compiled import Array

_members = cache(get_type_hints)


def flatten(part: Any, prefix: str = "") -> dict[str, Array]:
    """Copies of all that `part` holds, named by their paths. A member that is None is left out."""
    arrays: dict[str, Array] = {}
    for name in part.__match_args__:
        value = getattr(part, name)
        if hasattr(value, "__match_args__"):
            arrays |= flatten(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[prefix + name] = np.array(value)
    return arrays


def rebuild(kind: Any, arrays: Mapping[str, Array], prefix: str = "") -> Any:
    """The inverse of `flatten`."""
    values: dict[str, Any] = {}
    for name, hint in _members(kind).items():
        path = prefix + name
        if path in arrays:
            values[name] = hint(arrays[path]) if hint in (int, float, bool) else np.array(arrays[path])
        elif any(key.startswith(f"{path}.") for key in arrays):
            values[name] = rebuild((get_args(hint) or [hint])[0], arrays, f"{path}.")
    return kind(**values)


def moved_into(old: Any, new: Any) -> Any:
    """`new`, in the arrays of `old` where they fit. Thousands of keys would else fragment the heap."""
    if isinstance(old, tuple):
        return type(new)(*map(moved_into, old, new))
    if old is None or old.shape != new.shape:
        return new
    old[...] = new
    return old
