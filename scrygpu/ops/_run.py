"""Places an op, and runs its NumPy form or its kernels on whatever kind of operands it has."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.placement import effective_device
from scrygpu._dispatch.route import Op, Route, refusal, stays_as_it_is
from scrygpu._runtime.config import setting
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import DeviceMemoryError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.profile import is_watched
from scrygpu._runtime.program import Device, HostArray
from scrygpu.ops._array import Array, checked_dtype, empty, run_on_device, stored_dtype, upload
from scrygpu.ops._host_access import host_data
from scrygpu.ops._operands import resident_op
from scrygpu.ops._parts import Labelled, run_in_parts

# The CPU does this much in less time than any GPU takes to answer.
_TOO_LITTLE_WORK = 2e6
# With less room than this, halving an axis would only lead to a flood of tiny calls.
_LEAST_ROOM = 1024


class Output(NamedTuple):
    shape: tuple[int, ...]
    """As the kernel sees it."""
    dtype: DTypeLike
    """One of the stored dtypes, or ``np.intp`` for places, which an Array holds as int32."""
    labels: str
    returned_shape: tuple[int, ...] | None = None


class Split(NamedTuple):
    """Gets the result from two calls on halves of an axis that the kernel needs whole."""

    length: int
    compute: Callable[[int, str], Any]
    """Takes the middle of the axis, and a ``device`` argument."""
    first: bool = False
    """Whether to prefer this to cutting the other axes."""
    shortest: int = 16
    """An axis no longer than this is not what keeps the op from fitting."""


class Plan(NamedTuple):
    """An op on a GPU."""

    record: Callable[..., None]
    """Takes a program, the part's starts, and tensors for the inputs and the outputs."""
    inputs: Sequence[tuple[Any, str]]
    """Each operand as the kernel sees it, or None, with its labels."""
    outputs: Sequence[Output | tuple[Array, str]]
    split: Split | None = None


def is_plainly_for_cpu(requested: str, work: float = 0, family: str = "ops") -> bool:
    """Tell in a microsecond or two whether NumPy gets the call, and nobody asks for the reason."""
    choice = effective_device(requested)
    small = choice == "auto" and work < _TOO_LITTLE_WORK and family not in setting("thresholds")
    return (small or choice == "cpu") and not is_watched()


def run(
    op: str,
    requested: str,
    operands: dict[str, Any],
    numpy_form: Callable[..., Any],
    plan: Callable[[], Plan],
    *,
    work: float = 0,
    result_size: int = 0,
    family: str = "ops",
    obstacle: Callable[[], str | None] = lambda: None,
) -> Any:
    """Return the op's result, or a tuple of them. ``numpy_form`` takes the operands in order.

    ``work`` counts the arithmetic beyond a pass over the operands, in multiplications as BLAS does
    them. Without any, "auto" has no reason to move NumPy operands.
    """
    if pinned := resident_op(op, operands, requested):

        def on_arrays(device: Any) -> Any:
            if device.is_gpu:
                return run_plan(device, plan(), resident=True)
            results = numpy_form(*(host_data(name, x) for name, x in operands.items()))
            return _as_arrays(cast(Device, pinned.home), results)

        return run_on_device(pinned, requested, on_arrays)
    if is_plainly_for_cpu(requested, work, family):
        return numpy_form(*operands.values())

    moved = sum(x.size for x in operands.values())
    moved += result_size or max((x.size for x in operands.values()), default=1)
    cost = Cost(work or moved, 4 * moved, 1, 4 * moved, 1)
    dtypes = [x.dtype for x in operands.values()]
    widest = np.result_type(*([d for d in dtypes if d.kind in "fc"] or dtypes or [float]))
    refused = None
    if widest.kind == "c":
        refused = refusal(f"dtype {widest} is CPU-only; pass float32 to use the GPU")
    elif widest.kind != "f" or widest.itemsize != 4:
        refused = refusal(slower=stays_as_it_is(widest))
    on_gpu = Route(
        "gpu",
        cost,
        lambda gpu: run_plan(gpu, plan(), resident=False),
        refusal=refused,
        obstacle=lambda _: _storage_problem(operands) or obstacle(),
    )
    on_cpu = Route("cpu", cost.on_cpu(widest.itemsize), lambda _: numpy_form(*operands.values()))
    return execute(Op(op, family), [on_gpu, on_cpu], requested)[0]


def _as_arrays(home: Device, result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_as_arrays(home, own) for own in result)
    values = np.asarray(result).astype(stored_dtype(result.dtype), copy=False)
    return upload(home, values) if home.is_gpu else Array._wrap(CPU, values, values.dtype)


def _storage_problem(operands: dict[str, HostArray]) -> str | None:
    if problem := beyond_float32(**operands):
        return problem
    try:
        for name, x in operands.items():
            checked_dtype(x, name)
    except ValueError as error:
        return f"{str(error).partition(',')[0]}; pass float32 to use the GPU"
    return None


def run_plan(gpu: GpuDevice, plan: Plan, *, resident: bool) -> Any:
    """Return the result, or a tuple of them: Arrays if ``resident``, and NumPy's otherwise."""
    split = plan.split
    if split is None or split.length <= split.shortest or gpu.free_elements() < _LEAST_ROOM:
        return _fill_outputs(gpu, plan, resident, may_cut=True)
    with contextlib.suppress(DeviceMemoryError):
        return _fill_outputs(gpu, plan, resident, may_cut=not split.first)
    return split.compute(split.length // 2, gpu.name)


def _fill_outputs(gpu: GpuDevice, plan: Plan, resident: bool, *, may_cut: bool) -> Any:
    outputs = [_labelled_output(gpu, out, resident) for out in plan.outputs]
    if any(result.size for result, _ in outputs):
        arrays = [
            Labelled(_kernel_operand(gpu, x, resident), labels)
            for x, labels in (*plan.inputs, *outputs)
        ]
        run_in_parts(gpu, plan.record, arrays, len(outputs), Counter(), may_cut=may_cut)
    results = []
    for (filled, _), out in zip(outputs, plan.outputs, strict=True):
        shape = out.returned_shape if isinstance(out, Output) else None
        result = filled if shape is None else filled.reshape(shape)
        # As from NumPy, a result with no axes is a scalar.
        results.append(result if resident or result.ndim else result[()])
    return results[0] if len(results) == 1 else tuple(results)


def _labelled_output(
    gpu: GpuDevice, out: Output | tuple[Array, str], resident: bool
) -> tuple[Any, str]:
    if not isinstance(out, Output):
        return out
    if resident:
        return empty(gpu, out.shape, stored_dtype(np.dtype(out.dtype))), out.labels
    return np.empty(out.shape, out.dtype), out.labels


def _kernel_operand(gpu: GpuDevice, x: Any, resident: bool) -> Any:
    if resident and isinstance(x, np.ndarray):
        x = upload(gpu, x)
    return x._data if isinstance(x, Array) else x
