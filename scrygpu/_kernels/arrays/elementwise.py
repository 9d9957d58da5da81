"""A formula of elementwise steps as one dispatch. formula.py has its NumPy form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.arrays.formula import Formula, TypedStep, single, typed
from scrygpu._kernels.arrays.iterator import TensorIterator
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor, merge_axes

_MAX_AXES = 8


class _Input(NamedTuple):
    value: int
    name: str | None
    """The array that it is read from, or None for a number."""
    type: str


class _Array(NamedTuple):
    name: str
    type: str
    in_bytes: bool
    access: str
    value: int
    """For an output, what is stored in it."""


def elementwise_cost(size: int, steps: int, arrays: int) -> Cost:
    return Cost(5 * size * steps, 4 * size * arrays, dispatches=1)


def shader_type(dtype: np.dtype[Any]) -> str:
    return "f32" if dtype.kind == "f" else "i32"


def convert(program: Program, source: Tensor, out: Tensor) -> None:
    """Record ``out[...] = source``, in the dtype of ``out``."""
    formula = single("copy", 1)
    elementwise(program, formula, typed(formula, (source.dtype.name,)), [source], [out])


def elementwise(
    program: Program,
    formula: Formula,
    steps: tuple[TypedStep, ...],
    inputs: Sequence[Tensor | float],
    outputs: Sequence[Tensor],
) -> None:
    """Record the formula. The inputs broadcast to the outputs, which have a buffer each.

    An input that lies in an output's buffer must be the very same view.
    """
    shape, size = outputs[0].shape, outputs[0].size
    inputs = [x.broadcast_to(shape) if isinstance(x, Tensor) else x for x in inputs]
    if not outputs[0].is_dense:
        # Any order of the elements will do, so follow the first output through memory.
        axes = sorted(range(len(shape)), key=lambda axis: -abs(outputs[0].strides[axis]))
        inputs = [x.transpose(axes) if isinstance(x, Tensor) else x for x in inputs]
        outputs = [out.transpose(axes) for out in outputs]
        shape = outputs[0].shape
    tensors = {f"out{i}": out for i, out in enumerate(outputs)}
    stored = dict(zip(tensors, formula.results, strict=True))
    sources, params = [], dict[str, Any]()
    for value, x in enumerate(inputs):
        if isinstance(x, Tensor):
            name = next((k for k, known in tensors.items() if known.is_same_view(x)), f"in{value}")
            tensors.setdefault(name, x)
            sources.append(_Input(value, name, shader_type(x.dtype)))
        else:
            params[f"number{value}"] = x
            sources.append(_Input(value, None, "f32" if type(x) is float else "i32"))

    if len(tensors) > program.gpu.driver.most_bindings:
        _step_by_step(program, formula, steps, inputs, outputs)
        return
    runs = merge_axes(shape, *(x.strides for x in tensors.values()))
    if len(runs) > _MAX_AXES:
        for i in range(shape[0]):
            own = [x[i] if isinstance(x, Tensor) else x for x in inputs]
            elementwise(program, formula, steps, own, [out[i] for out in outputs])
        return
    padded = zip(*runs, *[(0,) * (1 + len(tensors))] * (_MAX_AXES - len(runs)), strict=True)
    params |= zip(["lengths", *(f"{name}_strides" for name in tensors)], padded, strict=True)
    arrays = tuple(
        _Array(
            name,
            shader_type(x.dtype),
            x.dtype == np.int8,
            "read_write" if name in stored else "read",
            stored.get(name, 0),
        )
        for name, x in tensors.items()
    )
    loaded = tuple(x for x in arrays if any(source.name == x.name for source in sources))
    iterator = TensorIterator.of(outputs, inputs=len(loaded))
    aligned = {f"{x.name}_aligned": iterator.lines_up(tensors[x.name]) for x in loaded}
    params |= aligned | iterator.params | {"all_aligned": all(aligned.values())}
    code = shader(
        "elementwise",
        arrays=arrays,
        loaded=loaded,
        inputs=tuple(sources),
        steps=steps,
        outputs=tuple((x.name, x.type, x.in_bytes) for x in arrays if x.name in stored),
        byte_outputs=tuple(x.name for x in arrays if x.in_bytes and x.name in stored),
        activation="identity",
        slope_of=None,
        **iterator.variant,
    )
    cost = elementwise_cost(size, len(steps), len(tensors))
    program.dispatch(code, tensors, iterator.groups, cost, rank=max(1, len(runs)), **params)


def _step_by_step(
    program: Program,
    formula: Formula,
    steps: tuple[TypedStep, ...],
    inputs: Sequence[Tensor | float],
    outputs: Sequence[Tensor],
) -> None:
    """Record a dispatch for each step, where one could not bind all the formula's arrays."""
    values: list[Any] = list(inputs)
    for step in steps:
        taken, alone = [values[i] for i in step.values], single(step.name, len(step.values))
        values.append(program.gpu.empty(outputs[0].shape, step.result))
        elementwise(program, alone, (step._replace(values=alone.steps[0][1]),), taken, values[-1:])
    for result, out in zip(formula.results, outputs, strict=True):
        convert(program, values[result], out)
