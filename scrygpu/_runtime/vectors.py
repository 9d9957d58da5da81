"""Vectors of 16 float32s for compiled loops, which LLVM maps onto the processor's own.

They take ``+``, ``-``, ``*`` and ``/``, with each other or with a number. Sums are in the order
written. Importing this imports Numba, so only a family's loops do.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Vector = Any

WIDTH = 16

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_FLOATS, _BITS = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{WIDTH}")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


register_model(_VectorType)(_VectorModel)
_VECTOR = _VectorType()


def _lanes(numbers: Any) -> Any:
    listed = [_INT(number) for number in numbers]
    return ir.VectorType(_INT, len(listed))(listed)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), single, _INT(0))
    return builder.shuffle_vector(first, first, _lanes([0] * WIDTH))


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    def typed(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, right = (_as_vector(context, builder, *x) for x in zip(args, (a, b), strict=True))
            return getattr(builder, instruction)(left, right, flags=("contract",))

        return _VECTOR(a, b), emit

    apply: Any = intrinsic(typed)

    def call(a: Any, b: Any) -> Any:
        return apply(a, b)

    def choose(a: Any, b: Any) -> Any:
        return call if _VECTOR in (a, b) else None

    for operation in operations:
        overload(operation)(choose)


def _lane_by_lane(name: str) -> Any:
    def typed(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind, full_name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.{name}.v{WIDTH}f32"
            function = cgutils.get_or_insert_function(builder.module, kind, full_name)
            return builder.call(function, args)

        return _VECTOR(_VECTOR), emit

    return intrinsic(typed)


def _splat(_: Any, number: Any) -> Any:
    """Put a number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], number)

    return _VECTOR(number), emit


def _load(_: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], _FLOATS.as_pointer()), align=4)

    return _VECTOR(types.CPointer(types.float32)), emit


def _store(_: Any, target: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], builder.bitcast(args[0], _FLOATS.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(types.CPointer(types.float32), _VECTOR), emit


def _gather_pairs(_: Any, table: Any, rows: Any) -> Any:
    """Return both columns of these rows of a table that has two. A row takes one load."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, found = (
            builder.bitcast(args[0], _LONG.as_pointer()),
            ir.VectorType(_LONG, WIDTH)(None),
        )
        for lane in range(WIDTH):
            row = builder.zext(builder.load(builder.gep(args[1], [_INT(lane)])), _LONG)
            pair = builder.load(builder.gep(pairs, [row]), align=4)
            found = builder.insert_element(found, pair, _INT(lane))
        both = builder.bitcast(found, ir.VectorType(ir.FloatType(), 2 * WIDTH))
        columns = [
            builder.shuffle_vector(both, both, _lanes(range(first, 2 * WIDTH, 2)))
            for first in (0, 1)
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    given = types.CPointer(types.float32), types.CPointer(types.int32)
    return types.UniTuple(_VECTOR, 2)(*given), emit


def _keep(_: Any, vector: Any, bits: Any) -> Any:
    """Zero the lanes whose bits are not set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.trunc(args[1], _BITS), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(mask, args[0], _FLOATS(None))

    return _VECTOR(_VECTOR, types.int64), emit


def _any_below(_: Any, vector: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below = builder.fcmp_ordered("<", args[0], _as_vector(context, builder, args[1], limit))
        return builder.icmp_unsigned("!=", builder.bitcast(below, _BITS), _BITS(0))

    return types.boolean(_VECTOR, limit), emit


def _total(_: Any, vector: Any) -> Any:
    """Add up the lanes, pairwise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, half = args[0], WIDTH
        while half := half // 2:
            halves = (_lanes(range(first, first + half)) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, x) for x in halves))
        return builder.extract_element(sums, _INT(0))

    return types.float32(_VECTOR), emit


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")

any_below: Any = intrinsic(_any_below)
gather_pairs: Any = intrinsic(_gather_pairs)
keep: Any = intrinsic(_keep)
load: Any = intrinsic(_load)
log: Any = _lane_by_lane("log")
splat: Any = intrinsic(_splat)
sqrt: Any = _lane_by_lane("sqrt")
store: Any = intrinsic(_store)
total: Any = intrinsic(_total)
