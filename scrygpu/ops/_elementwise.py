"""Applies a formula of elementwise steps to NumPy arrays, resident arrays and numbers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, TypedStep, evaluate, single, typed
from scrygpu._runtime.errors import DeviceError, ShaderError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, checked_dtype, empty, run_on_device, stored_dtype
from scrygpu.ops._host_access import host_data, store
from scrygpu.ops._operands import as_operand, resident_op, shape_error
from scrygpu.ops._parts import letters
from scrygpu.ops._run import Output, Plan, is_plainly_for_cpu, run, run_plan
from scrygpu.ops._wrapping import formula_problem

_COPY = single("copy", 1)
_NUMBERS = (bool, int, float)
_PLAIN = {np.ndarray, *np.sctypeDict.values()}
# NumPy takes about as long for one step of one element as BLAS does for this many multiplications.
_STEP_WORK = 30


class _Bound(NamedTuple):
    """A formula with its inputs, in the dtypes that an Array can have."""

    formula: Formula
    steps: tuple[TypedStep, ...]
    values: list[Any]
    """The arrays as they were given, and the numbers as a kernel takes them."""
    dtypes: list[str]
    """Of the results."""


def apply(
    op: str, formula: Formula, given: dict[str, Any], outs: dict[str, Any], device: str
) -> list[Any]:
    """Return the formula's results. If there are ``outs``, they are written and returned."""
    inputs = {k: x if type(x) in _NUMBERS else as_operand(op, k, x) for k, x in given.items()}
    arrays = {name: x for name, x in inputs.items() if type(x) not in _NUMBERS}
    pinned = resident_op(op, arrays, device, **outs)
    _check_outs(op, outs, resident=pinned is not None)
    shape = _checked_shape(op, inputs, outs)
    if pinned is None:
        return _on_numpy(op, formula, inputs, arrays, outs, shape, device)

    bound = _bind(op, formula, inputs)
    _check_casts(op, bound.dtypes, outs)
    for out in outs.values():
        out._bounds.clear()
    home, targets = cast(Any, pinned.home), list(outs.values())

    def on_arrays(on: Any) -> list[Array]:
        return (_on_gpu if on.is_gpu else _on_host)(home, bound, shape, targets)

    return list(run_on_device(pinned, device, on_arrays))


def is_numpy_work(inputs: Iterable[Any], outs: Iterable[Any], device: str, steps: int = 0) -> bool:
    """Whether NumPy can take these as they are. ``steps`` counts over all the elements.

    One step an element never pays for a trip to a GPU, and so need not be counted.
    """
    for x in inputs:
        if not (type(x) in _NUMBERS or (type(x) in _PLAIN and x.dtype.kind in "fiub")):
            return False
    for out in outs:
        if type(out) is not np.ndarray or not out.flags.writeable:
            return False
    return is_plainly_for_cpu(device, _STEP_WORK * steps)


def assign(target: Array, values: Any) -> None:
    """``target[...] = values``."""
    if type(values) is int:
        values = target.dtype.type(values)
    elif type(values) not in _NUMBERS:
        values = as_operand("assign", "values", values)
        # As in NumPy, extra leading axes of length one are let through.
        while values.ndim > target.ndim and len(values) == 1:
            values = values[0]
    apply("assign", _COPY, {"values": values}, {"target": target}, "auto")


def _check_outs(op: str, outs: dict[str, Any], *, resident: bool) -> None:
    for name, out in outs.items():
        if not isinstance(out, Array if resident else np.ndarray):
            kind = "an Array, as another operand is" if resident else "a NumPy array or an Array"
            raise TypeError(f"{op}: {name} must be {kind}, not {type(out).__name__}.")
        if _is_read_only(out):
            raise ValueError(f"{op}: {name} is read-only, as a broadcast array is.")


def _is_read_only(x: Any) -> bool:
    """Whether ``x`` may not be written, as an Array that repeats an element may not."""
    if not isinstance(x, Array):
        return not x.flags.writeable
    axes = zip(x.shape, x._data.strides, strict=True)
    return x.size > 0 and any(n > 1 and not stride for n, stride in axes)


def _checked_shape(op: str, inputs: dict[str, Any], outs: dict[str, Any]) -> tuple[int, ...]:
    shapes = {getattr(x, "shape", ()) for x in (*inputs.values(), *outs.values())}
    try:
        shape = next(iter(shapes)) if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise shape_error(op, inputs | outs, "they do not broadcast together") from None
    if any(out.shape != shape for out in outs.values()):
        raise shape_error(op, inputs | outs, f"the result has shape {shape}")
    return shape


def _check_casts(op: str, dtypes: Sequence[Any], outs: dict[str, Any]) -> None:
    for dtype, (name, out) in zip(dtypes, outs.items(), strict=False):
        if not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(
                f"{op}: the result is {dtype}, which {name}, of {out.dtype}, cannot hold."
            )


def _bind(op: str, formula: Formula, inputs: dict[str, Any]) -> _Bound:
    dtypes = tuple(_dtype_name(f"{op}: {name}", x) for name, x in inputs.items())
    try:
        steps = typed(formula, dtypes)
    except TypeError as error:
        raise _dtype_error(op, inputs, error) from None
    values = list(inputs.values())
    for place, (name, x) in enumerate(inputs.items()):
        if not isinstance(x, Array) and np.ndim(x) == 0:
            uses = {step.within for step in steps if place in step.values}
            values[place] = _kernel_number(f"{op}: {name}", x, uses)
    return _Bound(formula, steps, values, [steps[i - len(inputs)].result for i in formula.results])


def _dtype_name(name: str, x: Any) -> str:
    if type(x) in _NUMBERS:
        return type(x).__name__
    return (
        stored_dtype(x.dtype) if x.ndim or isinstance(x, Array) else checked_dtype(x, name)
    ).name


def _dtype_error(op: str, inputs: dict[str, Any], cause: Exception) -> TypeError:
    dtypes = (f"{name} is {getattr(x, 'dtype', type(x).__name__)}" for name, x in inputs.items())
    return TypeError(f"{op}: {', '.join(dtypes)}, but {cause}")


def _kernel_number(name: str, x: Any, uses: set[str]) -> float:
    """Convert a number for a kernel. ``uses`` are the dtypes of the steps that take it."""
    number = x if type(x) in _NUMBERS else x.item()
    # Integers that meet only floats become floats here, so that 2 and 2.5 share a shader.
    if uses == {"float32"} or not isinstance(number, int):
        with np.errstate(over="ignore"):
            return float(np.float32(number))
    narrowest = "int8" if "int8" in uses and type(x) is int else "int32"
    if not np.iinfo(narrowest).min <= number <= np.iinfo(narrowest).max:
        raise OverflowError(f"{name} is {number}, which is beyond {narrowest}'s range.")
    return int(number)


def _plan(bound: _Bound, shape: tuple[int, ...], outs: Sequence[Array] = ()) -> Plan:
    arrays, labels = [x for x in bound.values if type(x) not in _NUMBERS], letters(len(shape))

    def record(program: Program, _: Any, *tensors: Tensor) -> None:
        remaining = iter(tensors)
        inputs = [x if type(x) in _NUMBERS else next(remaining) for x in bound.values]
        elementwise(program, bound.formula, bound.steps, inputs, list(remaining))

    sources = [(x, labels) for x in arrays]
    if outs:
        return Plan(record, sources, [(out, labels) for out in outs])
    return Plan(record, sources, [Output(shape, dtype, labels) for dtype in bound.dtypes])


def _on_numpy(
    op: str,
    formula: Formula,
    inputs: dict[str, Any],
    arrays: dict[str, Any],
    outs: dict[str, Any],
    shape: tuple[int, ...],
    device: str,
) -> list[Any]:
    def checked_results(values: list[Any]) -> list[Any]:
        try:
            found = evaluate(formula, values)
        except TypeError as error:
            raise _dtype_error(op, inputs, error) from None
        _check_casts(op, [x.dtype for x in found], outs)
        return found

    def numpy_form(*_: Any) -> tuple[Any, ...]:
        found = checked_results(list(inputs.values()))
        return tuple(
            x if outs or x.shape == shape else np.broadcast_to(x, shape).copy() for x in found
        )

    def plan() -> Plan:
        # A trial on no elements holds the operands and `outs` to NumPy's rules for dtypes.
        with np.errstate(all="ignore"):
            checked_results([np.empty(0, x.dtype) if k in arrays else x for k, x in inputs.items()])
        return _plan(_bind(op, formula, inputs), shape)

    def obstacle() -> str | None:
        try:
            typed_steps = _bind(op, formula, inputs).steps
        except OverflowError as error:
            return str(error)
        return formula_problem(typed_steps, list(inputs.values()))

    # One step never pays for the trip to a GPU, and there wide integers would not promote.
    steps, promotes = len(formula.steps), any(x.dtype.kind in "iu" for x in arrays.values())
    work = 0 if steps == 1 or promotes else _STEP_WORK * steps * math.prod(shape)
    results = _listed(run(op, device, arrays, numpy_form, plan, work=work, obstacle=obstacle))
    for out, result in zip(outs.values(), results, strict=False):
        np.copyto(out, result, casting="unsafe")
    return list(outs.values()) or results


def _on_host(home: Device, bound: _Bound, shape: tuple[int, ...], outs: list[Array]) -> list[Array]:
    inputs = [x if type(x) in _NUMBERS else host_data("x", x) for x in bound.values]
    results = evaluate(bound.formula, inputs, bound.steps)
    targets = outs or [empty(home, shape, dtype) for dtype in bound.dtypes]
    for target, result in zip(targets, results, strict=True):
        store(target, result)
    return targets


def _on_gpu(gpu: GpuDevice, bound: _Bound, shape: tuple[int, ...], outs: list[Array]) -> list[Any]:
    if _can_write_directly(bound.values, outs):
        plan, written = _plan(bound, shape, outs), False

        def record(*arguments: Any) -> None:
            nonlocal written
            try:
                plan.record(*arguments)
            except ShaderError as error:
                if written:  # a fresh start would apply the earlier parts twice
                    raise DeviceError(f"{error} Some of the result is written already.") from error
                raise
            written = bool(outs)

        return _listed(run_plan(gpu, plan._replace(record=record), resident=True))
    results = _listed(run_plan(gpu, _plan(bound, shape), resident=True))
    for out, result in zip(outs, results, strict=True):
        assign(out, result)
    return outs


def _can_write_directly(inputs: list[Any], outs: list[Array]) -> bool:
    """Whether each buffer that is written has just one view, as a dispatch demands."""
    written = {out._data.buffer: out._data for out in outs}
    read = (x._data for x in inputs if isinstance(x, Array))
    return len(written) == len(outs) and all(x.is_same_view(written.get(x.buffer, x)) for x in read)


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]
