"""Sixteen float32 values that kernels treat as one, so that a leaf or a layer costs a few cycles.

The compiler does not vectorise loops as short as ours, and only vectorises sums if it may reorder
them. These lanes add in a fixed order, on any processor. Arrays that they read are padded.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from pipeline.learning.arrays import Floats
from pipeline.learning.compile import inlined

WIDTH = 16


def padded(count: int) -> int:
    return max(1, -(-count // WIDTH)) * WIDTH


class Lanes(Protocol):
    """What type checkers see. A number in an operation counts for every lane."""

    def __add__(self, other: "Operand") -> "Lanes": ...
    def __sub__(self, other: "Operand") -> "Lanes": ...
    def __mul__(self, other: "Operand") -> "Lanes": ...
    def __truediv__(self, other: "Operand") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...


Operand = Lanes | float | np.float32
Whole = int | np.uint32
Index = Whole | tuple[Whole, ...]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return lower


def _unary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, a: (result(a), _lowering(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_LANES(a, b), _lowering(emit)))


def _register(operations: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    for operation in operations:
        type_callable(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for pair in (
            (_LanesType, _LanesType),
            (_LanesType, types.Number),
            (types.Number, _LanesType),
        ):
            lower_builtin(operation, *pair)(_lowering(emit))


_register((operator.add, operator.iadd), ir.IRBuilder.fadd)
_register((operator.sub, operator.isub), ir.IRBuilder.fsub)
_register((operator.mul, operator.imul), ir.IRBuilder.fmul)
_register((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        indices = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    else:
        indices = zip([values[1]], [index_type], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in indices]
    item = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _load(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return (_LANES(array, index), lower) if _holds_lanes(array) else None


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _spread(context, builder, value, values[2])
        builder.store(lanes, _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.none(array, index, value), lower) if _holds_lanes(array) else None


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_FLOATS.as_pointer(), word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, data = word(0), word(3), word(1)
        builder.call(
            function, [_address(context, builder, signature, values), to_read, to_keep, data]
        )
        return context.get_dummy_value()

    return types.none(array, index), lower


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _above(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), _FLOATS(1.0), _FLOATS(0.0))


def _total(builder: Any, lanes: Any) -> Any:
    half = WIDTH // 2
    while half:
        swapped = builder.shuffle_vector(lanes, lanes, _INTS([i ^ half for i in range(WIDTH)]))
        lanes = builder.fadd(lanes, swapped)
        half //= 2
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _root(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
    return builder.call(function, [lanes])


def _exponent_bits(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _INTS), _INTS(23))
    return builder.sitofp(builder.sub(biased, _INTS(127)), _FLOATS)


def _mantissa_bits(builder: Any, lanes: Any) -> Any:
    fraction = builder.and_(builder.bitcast(lanes, _INTS), _INTS(0x007FFFFF))
    return builder.bitcast(builder.or_(fraction, _INTS(0x3F800000)), _FLOATS)


def _power_bits(builder: Any, lanes: Any) -> Any:
    biased = builder.add(builder.fptosi(lanes, _INTS), _INTS(127))
    return builder.bitcast(builder.shl(biased, _INTS(23)), _FLOATS)


load: Callable[[Floats, Index], Lanes] = cast(Any, intrinsic(_load))
store: Callable[[Floats, Index, Operand], None] = cast(Any, intrinsic(_store))
# Starts bringing a cell from memory, so that several such waits overlap.
prefetch: Callable[[NDArray[Any], Index], None] = cast(Any, intrinsic(_prefetch))
splat: Callable[[Operand], Lanes] = _unary(lambda _, lanes: lanes)
total: Callable[[Lanes], float] = _unary(_total, types.float32)
sqrt: Callable[[Lanes], Lanes] = _unary(_root)
maximum: Callable[[Operand, Operand], Lanes] = _binary(_larger)
minimum: Callable[[Operand, Operand], Lanes] = _binary(_smaller)
above: Callable[[Operand, Operand], Lanes] = _binary(_above)  # 1 where the first is larger, else 0
_exponent: Callable[[Lanes], Lanes] = _unary(_exponent_bits)
_mantissa: Callable[[Lanes], Lanes] = _unary(_mantissa_bits)
_power_of_two: Callable[[Lanes], Lanes] = _unary(_power_bits)

_LN2 = float(np.log(2))
_ROUNDER = 1.5 * 2**23  # adding it leaves float32 no room for a fraction


@inlined
def log(x: Lanes) -> Lanes:
    """Within 1e-6 for positive lanes. Zero gives -88, so that `x * log(x)` is 0 there."""
    mantissa = _mantissa(x)
    high = above(mantissa, 1.4142135)
    mantissa = mantissa * (1.0 - 0.5 * high)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return (_exponent(x) + high) * _LN2 + s * series


@inlined
def exp(x: Lanes) -> Lanes:
    """Clipped to exp(-40) and exp(40), well clear of slow denormal numbers and of overflow."""
    x = minimum(maximum(x, -40.0), 40.0)
    whole = (x * (1 / _LN2) + _ROUNDER) - _ROUNDER
    r = x - whole * _LN2
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return series * _power_of_two(whole)
