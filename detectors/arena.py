"""Nested named tuples of arrays, kept in one buffer.

A stream has a hundred small arrays. Apart, they would take a fifth more memory, and handing them to compiled
code would take longer than its work on a few rows.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

from detectors.compiled import Array

Tree = TypeVar("Tree", bound=tuple[Any, ...])


class Layout(NamedTuple):
    """Where the arrays lie. Arenas with the same shapes share one."""

    places: list[tuple[tuple[int, ...], Any, int]]  # Each array's shape, dtype and offset.
    table: Array  # For compiled code: each array's offset, and then its shape.
    size: int


class Arena(Generic[Tree]):
    """`tree` is made of views when it is asked for, and may be replaced. `close` lets go of it again."""

    __slots__ = ("_buffer", "_is_replaced", "_layout", "_like", "_tree", "_views")

    def __init__(self, tree: Tree, like: Tree) -> None:
        """`like` has the same nesting, and is shared."""
        self._like, self._layout, self._buffer = like, _layout(()), np.zeros(0, np.uint8)
        self._views: list[Array] = []
        self._tree: Tree | None = tree
        self._is_replaced = True

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = _nested(self._like, iter(self._open()))
        return self._tree

    @tree.setter
    def tree(self, tree: Tree) -> None:
        self._tree, self._is_replaced = tree, True

    def packed(self) -> tuple[Array, Array]:
        """The arguments of an `unpacker`. What was taken from `tree` before must be taken again."""
        if self._is_replaced:
            arrays = _leaves(self._tree, [])
            layout = _layout(tuple([(array.shape, array.dtype) for array in arrays]))
            if layout is not self._layout:
                self._layout, self._buffer, self._views = layout, np.zeros(layout.size, np.uint8), []
            for view, array in zip(self._open(), arrays, strict=True):
                if view is not array:
                    view[...] = array
            self._tree, self._is_replaced = None, False
        return self._buffer, self._layout.table

    def close(self) -> None:
        if self._views or self._is_replaced:
            self.packed()
            self._tree, self._views = None, []

    def _open(self) -> list[Array]:
        buffer, places = self._buffer, self._layout.places
        self._views = self._views or [
            np.ndarray(shape, dtype, buffer, start) for shape, dtype, start in places
        ]
        return self._views


@lru_cache(maxsize=1024)
def _layout(arrays: tuple[tuple[tuple[int, ...], Any], ...]) -> Layout:
    sizes = (-(-math.prod(shape) * dtype.itemsize // 16) * 16 for shape, dtype in arrays)
    *offsets, size = itertools.accumulate(sizes, initial=0)
    places = [(shape, dtype, offset) for (shape, dtype), offset in zip(arrays, offsets, strict=True)]
    table = [number for shape, _, offset in places for number in (offset, *shape)]
    return Layout(places, np.array(table, np.int64), size)


def _leaves(tree: Any, found: list[Array]) -> list[Array]:
    for part in tree:
        if type(part) is np.ndarray:
            found.append(part)
        else:
            _leaves(part, found)
    return found


def _nested(like: Any, arrays: Iterator[Array]) -> Any:
    return tuple.__new__(
        type(like), [next(arrays) if type(part) is np.ndarray else _nested(part, arrays) for part in like]
    )


def unpacker(like: Tree) -> Callable[[Array, Array], Tree]:
    """For compiled code: from a `packed` arena to its tree, which has the dtypes and axes of `like`."""
    tree_type = numba.typeof(like)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        buffer, table = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        numbers = (builder.load(builder.gep(table, [_constant(context, at)])) for at in itertools.count())

        def build(kind: Any) -> Any:
            if not isinstance(kind, numba.types.Array):
                return context.make_tuple(builder, kind, [build(part) for part in kind])
            offset, *shape = itertools.islice(numbers, 1 + kind.ndim)
            itemsize = _constant(context, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            strides = [*itertools.accumulate(shape[:0:-1], builder.mul, initial=itemsize)][::-1]
            array = context.make_array(kind)(context, builder)
            data = builder.bitcast(builder.gep(buffer, [offset]), array.data.type)
            context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
            )
            return array._getvalue()

        return build(tree_type)

    unpack: Any = intrinsic(lambda _, buffer, table: (tree_type(buffer, table), emit))
    return cast(Callable[[Array, Array], Tree], unpack)


def _constant(context: Any, number: int) -> Any:
    return context.get_constant(numba.types.intp, number)
