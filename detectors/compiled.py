"""How the inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
f32 = np.float32  # A constant in a single-precision loop is cast, or the loop would run in double.
Flag = bool | np.bool_  # Numba would compile a function anew for a literal, so constants are cast.
Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_njit = partial(cast(Any, numba.njit), **_OPTIONS)
# Numba notices a change in a function's own file, but not in those of the functions that it calls.
_SOURCE_DIGEST = crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The code runs without the interpreter's lock."""
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"  # It names the cache's files.
    jitted = _njit(function, nogil=True, forceinline=False, _nrt=True)
    with suppress(RuntimeError):  # Nowhere to write: every run compiles.
        jitted.enable_caching()
    return cast(Function, jitted)


# The next three are for functions that only compiled code calls, and are quicker to compile.


def subroutine(function: Function) -> Function:
    return cast(Function, _njit(function, no_cpython_wrapper=True, forceinline=False, _nrt=True))


def inlined(function: Function) -> Function:
    """It must make no arrays, and so counts no references."""
    return cast(Function, _njit(function, no_cpython_wrapper=True, forceinline=True, _nrt=False))


def expanded(function: Function) -> Function:
    """It is copied into its one caller, since each level of calls compiles all below it again."""
    return cast(Function, _njit(function, inline="always"))


def shared(function: Function) -> Function:
    """A formula that compiled code inlines, and that Python runs as it is."""
    register: Any = register_jitable
    return cast(Function, register(forceinline=True, _nrt=False, **_OPTIONS)(function))


def of_fixed_types(function: Function) -> Function:
    """For a compiled function that always gets the same types. Only its first call works them out.

    For some dozen arguments, that takes longer than the work on a few rows.
    """
    entries: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not entries:
            entries.append(cast(Any, function).compile(tuple(map(numba.typeof, arguments))))
        return entries[0](*arguments)

    return cast(Function, call)


@inlined
def is_finite(value: Any) -> Any:
    """For compiled code. There `np.isfinite` tests x − x, which reassociation may simplify to zero."""
    return abs(value) < np.inf


def quietly(function: Function) -> Function:
    """No warnings on overflow or empty data, where infinity and NaN are the answers that we want."""
    return np.errstate(all="ignore")(function)
