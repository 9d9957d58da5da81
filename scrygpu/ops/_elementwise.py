"""Applies a formula of elementwise steps to NumPy arrays, resident arrays and numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._kernels.elementwise import elementwise
from scrygpu._kernels.formula import Formula, evaluate, single, typed
from scrygpu._runtime.program import Device, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array, checked_dtype, empty, stored_dtype
from scrygpu.ops._operands import as_operand, resident_device, shape_error
from scrygpu.ops._parts import letters
from scrygpu.ops._run import Output, Plan, cpu_data, run

_COPY = single("copy", 1)
_NUMBERS = (bool, int, float)
# NumPy takes about as long for one step of one element as BLAS does for this many multiplications.
_STEP_WORK = 30


def apply(
    op: str, formula: Formula, given: dict[str, Any], outs: dict[str, Any], device: str
) -> list[Any]:
    """Return the formula's results. If there are ``outs``, they are written and returned."""
    inputs = {k: x if type(x) in _NUMBERS else as_operand(op, k, x) for k, x in given.items()}
    arrays = {name: x for name, x in inputs.items() if type(x) not in _NUMBERS}
    shape = _checked_shape(op, inputs, outs)
    homes = [x._device for x in (*arrays.values(), *outs.values()) if isinstance(x, Array)]
    if homes:
        return _on_arrays(op, formula, inputs, outs, shape, homes[0], device)

    def numpy_form(*_: Any) -> tuple[Any, ...]:
        found = evaluate(formula, list(inputs.values()))
        return tuple(x if outs or np.shape(x) == shape else _spread(x, shape) for x in found)

    steps = len(formula.steps)
    results = run(
        op,
        device,
        arrays,
        numpy_form,
        lambda: _plan(op, formula, inputs, shape, []),
        work=_STEP_WORK * steps * int(np.prod(shape)) * (steps > 1),
        obstacle=lambda: _number_problem(inputs),
    )
    results = list(results) if isinstance(results, tuple) else [results]
    return _store(op, results, outs) if outs else results


def assign(target: Array, values: Any) -> None:
    """``target[...] = values``."""
    apply("assign", _COPY, {"values": values}, {"target": target}, "auto")


def _spread(x: Any, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(x, shape).copy()


def _checked_shape(op: str, inputs: dict[str, Any], outs: dict[str, Any]) -> tuple[int, ...]:
    resident = any(isinstance(x, Array) for x in (*inputs.values(), *outs.values()))
    for name, out in outs.items():
        if not isinstance(out, Array if resident else np.ndarray):
            kind = "an Array, as another operand is" if resident else "a NumPy array or an Array"
            raise TypeError(f"{op}: {name} must be {kind}, not {type(out).__name__}.")
        data = out._data if isinstance(out, Array) else out
        if not (_repeats_no_element(data) if isinstance(data, Tensor) else data.flags.writeable):
            raise ValueError(f"{op}: {name} is read-only, as a broadcast array is.")
    shapes = {getattr(x, "shape", ()) for x in (*inputs.values(), *outs.values())}
    try:
        shape = next(iter(shapes)) if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise shape_error(op, inputs | outs, "they do not broadcast together") from None
    if any(out.shape != shape for out in outs.values()):
        raise shape_error(op, inputs | outs, f"the result has shape {shape}")
    return shape


def _repeats_no_element(x: Tensor) -> bool:
    return x.size == 0 or all(step or n == 1 for n, step in zip(x.shape, x.steps, strict=True))


def _check_casts(op: str, dtypes: Sequence[Any], outs: dict[str, Any]) -> None:
    for dtype, (name, out) in zip(dtypes, outs.items(), strict=False):
        if not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(
                f"{op}: the result is {dtype}, which {name}, of {out.dtype}, cannot hold."
            )


def _store(op: str, results: list[Any], outs: dict[str, Any]) -> list[Any]:
    _check_casts(op, [np.asarray(result).dtype for result in results], outs)
    for result, out in zip(results, outs.values(), strict=True):
        np.copyto(out._data if isinstance(out, Array) else out, result)
    return list(outs.values())


def _number_problem(inputs: dict[str, Any]) -> str | None:
    """A number beyond int32 can join a formula only as a float."""
    if any(
        type(x) is float or getattr(x, "dtype", np.dtype(int)).kind == "f" for x in inputs.values()
    ):
        return None
    wide = (name for name, x in inputs.items() if type(x) is int and not -(2**31) <= x < 2**31)
    return next((f"{name} is beyond int32's range" for name in wide), None)


def _in_32_bits(name: str, x: Any) -> tuple[Any, str]:
    """Return a number as a kernel takes it, or an array as it is, with the name of its dtype."""
    if isinstance(x, Array):
        return x, x.dtype.name
    if isinstance(x, np.ndarray) and x.ndim:
        return x, stored_dtype(x.dtype).name
    if isinstance(x, np.ndarray):
        x, dtype = x.item(), checked_dtype(x, name).name
    else:
        dtype = type(x).__name__ if -(2**31) <= x < 2**31 else "float"
    with np.errstate(over="ignore"):
        return float(np.float32(x)) if "float" in dtype else int(x), dtype


def _typed(op: str, formula: Formula, inputs: dict[str, Any]) -> tuple[list[Any], Any, list[str]]:
    """Return the inputs in 32 bits, the typed steps, and the results' dtypes."""
    values, dtypes = zip(*(_in_32_bits(name, x) for name, x in inputs.items()), strict=True)
    try:
        steps = typed(formula, dtypes)
    except TypeError as error:
        raise TypeError(f"{op}: {' and '.join(inputs)} are {dtypes}, but {error}") from None
    return list(values), steps, [steps[i - len(inputs)].result for i in formula.results]


def _plan(
    op: str, formula: Formula, inputs: dict[str, Any], shape: tuple[int, ...], outs: list[Array]
) -> Plan:
    values, steps, dtypes = _typed(op, formula, inputs)
    places = [i for i, x in enumerate(values) if type(x) not in _NUMBERS]
    labels = letters(len(shape))

    def record(program: Program, _: Any, *tensors: Tensor) -> None:
        own = dict(enumerate(values)) | dict(zip(places, tensors, strict=False))
        elementwise(program, formula, steps, list(own.values()), tensors[len(places) :])

    outputs: list[Any] = [(out, labels) for out in outs]
    outputs = outputs or [Output(shape, dtype, labels) for dtype in dtypes]
    return Plan(record, [(values[i], labels) for i in places], outputs)


def _on_arrays(
    op: str,
    formula: Formula,
    inputs: dict[str, Any],
    outs: dict[str, Array],
    shape: tuple[int, ...],
    home: Device,
    device: str,
) -> list[Array]:
    if problem := _number_problem(inputs):
        raise OverflowError(f"{op}: {problem}, which an Array cannot hold.")
    values, steps, dtypes = _typed(op, formula, inputs)
    _check_casts(op, dtypes, outs)
    operands = {name: x for name, x in inputs.items() if type(x) not in _NUMBERS} | outs
    if not home.is_gpu:
        resident_device(op, operands, device)
        named = zip(inputs, values, strict=True)
        found = evaluate(
            formula, [x if type(x) in _NUMBERS else cpu_data(k, x) for k, x in named], steps
        )
        targets = list(outs.values()) or [empty(home, shape, dtype) for dtype in dtypes]
        for target, result in zip(targets, found, strict=True):
            target._data[...] = result
    else:
        targets = list(outs.values())
        buffers = {id(out._data.buffer) for out in targets if out._device is home}
        # A dispatch cannot write a buffer through two views, or read it through another.
        tangled = len(buffers) < len(targets) or any(
            isinstance(x, Array)
            and x._device is home
            and id(x._data.buffer) in buffers
            and not any(x._data.is_same_view(out._data) for out in targets)
            for x in values
        )
        direct = [] if tangled else targets
        found = run(
            op, device, operands, _no_numpy, lambda: _plan(op, formula, inputs, shape, direct)
        )
        found = list(found) if isinstance(found, tuple) else [found]
        for target, result in zip(targets if tangled else (), found, strict=False):
            assign(target, result)
        targets = targets or found
    for target in targets:
        target._bounds.clear()
    return targets


def _no_numpy(*_: Any) -> None:
    raise AssertionError("Arrays on a GPU are computed there.")
