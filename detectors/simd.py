"""SIMD vectors for compiled code. Numba vectorises long, plain loops by itself, but ours are short.

`f = lanes(start, stop, 8)` is an index like the slice `start : min(start + 8, stop)`. On an array's last
axis it reads or writes a vector of eight values, with zeros beyond `stop`. Vectors take the usual operators,
`min`, `max`, `abs`, `any`, `np.sqrt`, `np.rint` and the functions below. As in NumPy, a number takes the type
of the vector beside it.

>>> from detectors.compiled import compiled
>>> @compiled
... def clipped_sum(values):
...     sums = 0.0
...     for start in range(0, len(values), 8):
...         sums += min(values[lanes(start, len(values), 8)], 10)
...     return total(sums)
>>> clipped_sum(np.arange(13.0))
75.0
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model
from numba.np.numpy_support import as_dtype

Vector = Any  # In annotations. Vectors exist only in compiled code.
Rule = Callable[..., Any]  # From the arguments' types to a signature and what emits its code, or to None.
I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({dtype}, {count})")

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number | types.Boolean) else None


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes({count})")


@register_model(VectorType)
def _vector_model(manager: Any, kind: VectorType) -> Any:
    element = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, kind.count))


@register_model(LanesType)
def _lanes_model(manager: Any, kind: LanesType) -> Any:
    members = [("start", types.intp), ("inside", VectorType(types.boolean, kind.count))]
    return models.StructModel(manager, kind, members)


@lower_cast(types.Number, VectorType)
@lower_cast(types.Boolean, VectorType)
def _broadcast(context: Any, builder: Any, old: Any, new: VectorType, value: Any) -> Any:
    element = context.cast(builder, value, old, new.dtype)
    first = builder.insert_element(context.get_constant_undef(new), element, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, new.count)(None))


@lower_cast(VectorType, VectorType)
def _convert(context: Any, builder: Any, old: VectorType, new: VectorType, value: Any) -> Any:
    is_wider = getattr(old.dtype, "bitwidth", 1) < new.dtype.bitwidth
    instruction = {
        "bf": "uitofp", "bi": "zext", "if": "sitofp", "fi": "fptosi",
        "ff": "fpext" if is_wider else "fptrunc", "ii": "sext" if is_wider else "trunc",
    }[as_dtype(old.dtype).kind + as_dtype(new.dtype).kind]  # fmt: skip
    return getattr(builder, instruction)(value, context.get_value_type(new))


def _define(function: Any, rule: Rule) -> None:
    """Teaches numba a `function`. Unlike an overload, this compiles no wrapper for each signature."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if not (found := rule(*arguments)):
                return None
            signature, emit = found
            if signature.args not in lowered:
                lowered.add(signature.args)
                lower_builtin(rule, *signature.args)(lambda c, builder, _, values: emit(c, builder, *values))
            return signature

        def get_impl_key(self, signature: Any) -> Any:
            return rule

    lowered: set[Any] = set()
    infer_global(function, types.Function(Template))


def _function(rule: Rule) -> Callable[..., Any]:
    _define(rule, rule)
    return rule


def _common(*kinds: Any) -> VectorType | None:
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    if not vectors:
        return None
    return VectorType(from_dtype(np.result_type(*(as_dtype(v.dtype) for v in vectors))), vectors[0].count)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """One of LLVM's intrinsics. LLVM itself completes its name from the types."""
    kind = ir.FunctionType(result, [value.type for value in values])
    unique = f"llvm.{name}." + "".join(filter(str.isalnum, str(kind)))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, unique), values)


def _pick(builder: Any, vector: Any, places: range) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(list(places)))


def _is_float(value: Any) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, "f" * _is_float(a) + name)(a, b)


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(sign, a, b)


def _choose(sign: str, builder: Any, a: Any, b: Any) -> Any:
    """As in Python, `max(a, b)` is `a` if either is NaN."""
    return builder.select(_compare(sign, builder, b, a), b, a)


def _elementwise(emit: Callable[..., Any], dtype: Any = None) -> Rule:
    def rule(*kinds: Any) -> Any:
        if kind := _common(*kinds):
            result = VectorType(dtype or kind.dtype, kind.count)
            return result(*[kind] * len(kinds)), lambda _, builder, *values: emit(builder, *values)
        return None

    return rule


def _intrinsic(name: str) -> Rule:
    return _elementwise(lambda builder, value: _call(builder, name, value.type, value))


def _reduction(combine: Callable[..., Any]) -> Rule:
    def emit(context: Any, builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            vector = combine(builder, *[_pick(builder, vector, range(at, at + half)) for at in (0, half)])
        return builder.extract_element(vector, I32(0))

    return lambda kind: (kind.dtype(kind), emit) if isinstance(kind, VectorType) else None


for _name, _llvm in (
    ("add", "add"),
    ("sub", "sub"),
    ("mul", "mul"),
    ("truediv", "div"),
    ("and", "and_"),
    ("or", "or_"),
):
    for _method in f"__{_name}__", f"__i{_name}__":
        _define(getattr(operator, _method), _elementwise(partial(_arithmetic, _llvm)))
for _name, _sign in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="):
    _define(getattr(operator, _name), _elementwise(partial(_compare, _sign), types.boolean))
_define(operator.neg, _elementwise(ir.IRBuilder.fneg))
_define(operator.invert, _elementwise(ir.IRBuilder.not_))
_define(min, _elementwise(partial(_choose, "<")))
_define(max, _elementwise(partial(_choose, ">")))
_define(abs, _intrinsic("fabs"))
_define(np.sqrt, _intrinsic("sqrt"))
_define(np.rint, _intrinsic("rint"))
_define(any, _reduction(ir.IRBuilder.or_))
total = _function(_reduction(partial(_arithmetic, "add")))
greatest = _function(_reduction(partial(_choose, ">")))


@_function
def where(condition: Any, *choices: Any) -> Any:
    if not (shape := _common(condition, *choices)):
        return None
    kind = _common(*choices) or VectorType(types.unliteral(choices[0]), shape.count)
    mask = VectorType(types.boolean, shape.count)
    return kind(mask, kind, kind), lambda _, builder, *values: builder.select(*values)


def _conversion(dtype: Any) -> Rule:
    def rule(vector: Any) -> Any:
        kind = VectorType(dtype, vector.count)
        return kind(kind), lambda _, builder, value: value

    return _function(rule)


as_float32, as_int32 = _conversion(types.float32), _conversion(types.int32)


@_function
def dot_pairs(pairs: Any, others: Any) -> Any:
    """Takes each int32 for two int16, and adds the two products. That is one instruction on x86."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * pairs.count) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(value, narrow), wide) for value in values))
        return builder.add(*(_pick(builder, products, range(odd, wide.count, 2)) for odd in (0, 1)))

    return pairs(pairs, pairs), emit


@_function
def exp2(vector: Any) -> Any:
    """2 to the power of whole numbers from −126 to 127, in single precision."""
    whole = VectorType(types.int32, vector.count)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        bits = builder.shl(
            builder.add(value, value.type([127] * whole.count)), value.type([23] * whole.count)
        )
        return builder.bitcast(bits, ir.VectorType(ir.FloatType(), whole.count))

    return VectorType(types.float32, vector.count)(whole), emit


@_function
def lanes(start: Any, stop: Any, count: Any) -> Any:
    """`count` is a constant power of two."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind, places = LanesType(count.literal_value), VectorType(types.int32, count.literal_value)

    def emit(context: Any, builder: Any, first: Any, end: Any, _: Any) -> Any:
        room = context.cast(builder, builder.sub(end, first), types.intp, places)
        mask = builder.icmp_signed("<", room.type([*range(kind.count)]), room)
        return cgutils.make_anonymous_struct(builder, [first, mask])

    return kind(types.intp, types.intp, count), emit


@_function
def inside(index: Any) -> Any:
    """Which of the lanes come before their `stop`."""
    return VectorType(types.boolean, index.count)(index), lambda _, builder, value: builder.extract_value(
        value, 1
    )


def _access(array: Any, index: Any, *stored: Any) -> Any:
    """`array[…, lanes]`, to read or to write. Indices are not checked, and cannot be negative."""
    parts = getattr(index, "types", [index])
    if not (isinstance(array, types.Array) and parts and isinstance(parts[-1], LanesType)):
        return None
    if array.layout != "C" or array.ndim != len(parts):
        return None
    kind = VectorType(array.dtype, parts[-1].count)

    def emit(context: Any, builder: Any, data: Any, at: Any, *value: Any) -> Any:
        *rows, last = cgutils.unpack_tuple(builder, at) if isinstance(index, types.BaseTuple) else [at]
        start, mask = builder.extract_value(last, 0), builder.extract_value(last, 1)
        rows = [context.cast(builder, row, part, types.intp) for row, part in zip(rows, parts, strict=False)]
        view = context.make_array(array)(context, builder, data)
        address = cgutils.get_item_pointer(context, builder, array, view, [*rows, start])
        if value:
            _call(builder, "masked.store", ir.VoidType(), *value, address, I32(1), mask)
            return context.get_dummy_value()
        zeros = context.get_constant_null(kind)
        return _call(builder, "masked.load", zeros.type, address, I32(1), mask, zeros)

    return (types.none(array, index, kind) if stored else kind(array, index)), emit


_define(operator.getitem, _access)
_define(operator.setitem, _access)
