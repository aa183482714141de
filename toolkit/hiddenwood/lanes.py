"""Eight floats that compiled code treats as one number, with one vector instruction a step.

numba vectorises long loops by itself, but not the short ones of a small Cholesky factorisation.
With lanes, eight such factorisations run side by side in the time of one.

numba's disk cache does not watch this file. After changing it, delete the `__pycache__` folders.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LANES_TYPE = type("Lanes", (types.Type,), {})("Lanes")

register_model(type(_LANES_TYPE))(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR)
)


def _pointer(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """A vector pointer to `array[index]`. `arguments` are those two, and `kinds` their types."""
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), kinds[1], strict=True)
    index = [context.cast(builder, each, kind, types.intp) for each, kind in given]
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, _VECTOR.as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """`value` as lanes. A plain number is copied into every lane."""
    if kind == _LANES_TYPE:
        return value
    number, lanes = context.cast(builder, value, kind, types.float64), _VECTOR(ir.Undefined)
    for lane in range(LANES):
        lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
    return lanes


# Each of the next four is a numba intrinsic. It takes the types of its arguments, and returns its
# signature and a function that emits its LLVM code.
def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature.args, arguments), align=8)

    return _LANES_TYPE(array, index), generate


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _as_lanes(context, builder, arguments[2], value)
        builder.store(lanes, _pointer(context, builder, signature.args, arguments), align=8)

    return types.void(array, index, value), generate


def _spread(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], number)

    return _LANES_TYPE(number), generate


def _sqrt(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, arguments)

    return _LANES_TYPE(lanes), generate


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Let an arithmetic operator take lanes on either side."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first = _as_lanes(context, builder, arguments[0], left)
            second = _as_lanes(context, builder, arguments[1], right)
            # The flag lets LLVM fuse a multiplication with an addition.
            return getattr(builder, instruction)(first, second, flags=["contract"])

        return _LANES_TYPE(left, right), generate

    operation = intrinsic(typed)

    def chosen(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's signature
        return (
            (lambda left, right: operation(left, right)) if _LANES_TYPE in (left, right) else None
        )

    overload(symbol)(chosen)
    overload(getattr(operator, f"i{symbol.__name__}"))(chosen)


# `load(array, index)` reads the eight floats from `index` on, and `store(array, index, lanes)`
# writes them. The array must be contiguous along its last axis, and nothing checks its bounds.
load, store, spread, sqrt = map(intrinsic, (_load, _store, _spread, _sqrt))
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
