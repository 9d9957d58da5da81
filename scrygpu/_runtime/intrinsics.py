"""What compiled loops need and Numba lacks: pointers, atomics, vectors, and BLAS on submatrices.

Importing this imports Numba, so only a family's loops do.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from numpy.typing import DTypeLike

Function = TypeVar("Function", bound=Callable[..., Any])

Pointer = Any
"""Indexed like an array, but with no bounds, no negative indices and no reference count."""

LANES = 16
"""How many keys :data:`count_smaller` and :data:`extremes` read at a time, also past their end."""

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def subroutine(*liberties: str) -> Callable[[Function], Function]:
    """Compile a part of a loop, for the types that the loop calls it with, and cache it there.

    ``liberties`` are LLVM's fast-math flags.
    """
    options: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True}
    return cast(Callable[[Function], Function], numba.njit(fastmath=set(liberties), **options))


def gemm_address(dtype: DTypeLike) -> int:
    """Where SciPy's BLAS has its product. A loop that is cached must get this as an argument."""
    name = "sgemm" if np.dtype(dtype) == np.float32 else "dgemm"
    return int(get_cython_function_address("scipy.linalg.cython_blas", name))


def from_address(dtype: DTypeLike) -> Any:
    """Make a function that turns an address into a pointer, or for a structured dtype a record."""
    element = numba.from_dtype(np.dtype(dtype))
    result = element if isinstance(element, types.Record) else types.CPointer(element)

    def convert(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(result))

        return result(types.int64), emit

    return intrinsic(convert)


def _count_smaller(_: Any, keys: Any, count: Any, first: Any, out: Any) -> Any:
    """For ``LANES`` int32 keys from ``first``, store how many of ``keys[:count]`` are smaller.

    LLVM would leave so short a loop to scalars.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_INT, LANES)
        source, target = (
            builder.bitcast(builder.gep(x, [args[2]]), vector.as_pointer()) for x in args[::3]
        )
        own, zeros = builder.load(source, align=4), vector(None)
        total = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, args[1]) as loop:
            key = builder.load(builder.gep(args[0], [loop.index]))
            other = builder.shuffle_vector(builder.insert_element(zeros, key, _INT(0)), own, zeros)
            is_smaller = builder.zext(builder.icmp_signed("<", other, own), vector)
            builder.store(builder.add(builder.load(total), is_smaller), total)
        builder.store(builder.load(total), target, align=4)
        return context.get_dummy_value()

    words = types.CPointer(types.int32)
    return types.void(words, types.intp, types.intp, words), emit


def _extremes(_: Any, keys: Any, count: Any) -> Any:
    """Return the least and the greatest of some int32 keys. LLVM's own loop would branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_INT, LANES)
        lanes, zeros = vector(list(range(LANES))), vector(None)

        def spread(x: Any) -> Any:
            return builder.shuffle_vector(builder.insert_element(zeros, x, _INT(0)), zeros, zeros)

        first = spread(builder.load(args[0]))
        found = {order: cgutils.alloca_once_value(builder, first) for order in "<>"}
        with cgutils.for_range_slice(builder, _LONG(0), args[1], _LONG(LANES)) as (start, _):
            source = builder.bitcast(builder.gep(args[0], [start]), vector.as_pointer())
            remaining = spread(builder.trunc(builder.sub(args[1], start), _INT))
            is_inside = builder.icmp_signed("<", lanes, remaining)
            own = builder.select(is_inside, builder.load(source, align=4), first)
            for order, place in found.items():
                old = builder.load(place)
                builder.store(builder.select(builder.icmp_signed(order, own, old), own, old), place)
        results = []
        for fold, place in zip(("smin", "smax"), found.values(), strict=True):
            kind, name = ir.FunctionType(_INT, [vector]), f"llvm.vector.reduce.{fold}.v{LANES}i32"
            reduce = cgutils.get_or_insert_function(builder.module, kind, name)
            results.append(builder.call(reduce, [builder.load(place)]))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.int32, 2)(types.CPointer(types.int32), types.intp), emit


def _prefetch(_: Any, address: Any) -> Any:
    """Start to load an address into the cache. It need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For a read, into every level, of data.
        builder.call(function, [builder.inttoptr(args[0], kind.args[0]), *map(_INT, (0, 3, 1))])
        return context.get_dummy_value()

    return types.void(types.int64), emit


def _at(_: Any, memory: Any, offset: Any) -> Any:
    """Point ``offset`` elements into a contiguous array, or past another pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(memory, types.Array)
        start = context.make_array(memory)(context, builder, args[0]).data if is_array else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(memory.dtype)(memory, types.intp), emit


def _like(_: Any, memory: Any, value: Any) -> Any:
    """Convert a number to the type of the elements, since a literal would be a float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, memory.dtype)

    return memory.dtype(memory, value), emit


def _shifted_to_exponent(_: Any, value: Any) -> Any:
    """Return the float64 whose sign and exponent are the lowest 12 bits of ``value``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.shl(builder.bitcast(args[0], _LONG), _LONG(52))
        return builder.bitcast(bits, ir.DoubleType())

    return types.float64(types.float64), emit


def _bits_of(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _LONG)

    return types.int64(types.float64), emit


def _atomic_load(_: Any, counter: Any) -> Any:
    """Read a counter, and see all that a thread wrote before it changed the counter."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 8)

    return types.int64(counter), emit


def _atomic_increment(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], _LONG(1), "acq_rel")

    return types.int64(counter), emit


def _increment_from(_: Any, counter: Any, expected: Any) -> Any:
    """Add one to a counter if it still is ``expected``, and return whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        following = builder.add(args[1], _LONG(1))
        outcome = builder.cmpxchg(args[0], args[1], following, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counter, types.int64), emit


def _gemm(_: Any, address: Any, shape: Any, a: Any, b: Any, out: Any) -> Any:
    """Compute ``out = a @ b`` by BLAS, where ``shape`` is (m, k, n) and matrices are row-major.

    ``out`` is (pointer, row pitch). The operands are (pointer, row pitch, is transposed).
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (m, k, n), left, right, result = (cgutils.unpack_tuple(builder, x) for x in args[1:])

        def stored(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def size(value: Any) -> Any:
            return stored(builder.trunc(value, ir.IntType(32)))

        def form(operand: Any) -> Any:
            return stored(builder.select(operand[2], _BYTE(ord("T")), _BYTE(ord("N"))))

        one, zero = (stored(context.get_constant(out[0].dtype, x)) for x in (1, 0))
        # BLAS is column-major, so it is asked for the transpose of the product.
        passed = [form(right), form(left), size(n), size(m), size(k), one]
        passed += [right[0], size(right[1]), left[0], size(left[1])]
        passed += [zero, result[0], size(result[1])]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in passed])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)
        return context.get_dummy_value()

    operand = types.Tuple((out[0], types.int64, types.boolean))
    sizes, result = types.UniTuple(types.int64, 3), types.Tuple((out[0], types.int64))
    return types.void(types.intp, sizes, operand, operand, result), emit


at: Any = intrinsic(_at)
bits_of: Any = intrinsic(_bits_of)
count_smaller: Any = intrinsic(_count_smaller)
extremes: Any = intrinsic(_extremes)
prefetch: Any = intrinsic(_prefetch)
like: Any = intrinsic(_like)
shifted_to_exponent: Any = intrinsic(_shifted_to_exponent)
atomic_load: Any = intrinsic(_atomic_load)
atomic_increment: Any = intrinsic(_atomic_increment)
increment_from: Any = intrinsic(_increment_from)
gemm: Any = intrinsic(_gemm)
