"""Position embedding and the recurrence of sequence models."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.network_ops import rope as rope_kernels
from scrygpu._kernels.network_ops import selective_scan as scan_kernels
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._layout import concat
from scrygpu.ops._operands import Input, as_floats, real_number, shape_error, whole_number
from scrygpu.ops._parts import Starts
from scrygpu.ops._run import Output, Plan, Split, run

_SCAN_LABELS = {"x": "b.c", "dt": "b.c", "A": "c.", "B": "b..", "C": "b..", "state": "bc."}


def rope(
    x: Input, rotary_dims: int | None = None, base: float = 10000.0, *, device: str = "auto"
) -> Any:
    """Rotary position embedding of (..., seq, heads, dim), with positions counted from zero.

    Among the first ``rotary_dims`` elements, by default all, element i pairs with element
    ``i + rotary_dims / 2``, and turns by ``position * base ** (-2 * i / rotary_dims)``.

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.rope([[[1.0, 0.0]], [[1.0, 0.0]]]).round(3).tolist()
    [[[1.0, 0.0]], [[0.54, 0.841]]]
    """
    array, root = as_floats("rope", "x", x, 3), real_number("rope", "base", base, 1e-30)
    width = array.shape[-1]
    turned = width if rotary_dims is None else whole_number("rope", "rotary_dims", rotary_dims, 0)
    if turned % 2 or turned > width:
        problem = f"rotary_dims={turned} must be even and at most its last length"
        raise shape_error("rope", {"x": array}, problem)

    def record(program: Program, starts: Starts, source: Tensor, out: Tensor) -> None:
        rope_kernels.rope(program, source, out, turned // 2, root, starts["i"])

    def plan() -> Plan:
        shape = (math.prod(array.shape[:-3]), *array.shape[-3:])
        output = Output(shape, np.float32, "bih.", array.shape)
        return Plan(record, [(array.reshape(shape), "bih.")], [output])

    return run(
        "rope", device, {"x": array}, lambda x: rope_kernels.rope_numpy(x, turned // 2, root), plan
    )


def selective_scan(
    x: Input,
    dt: Input,
    A: Input,  # noqa: N803
    B: Input,  # noqa: N803
    C: Input,
    *,
    device: str = "auto",
) -> Any:
    """Mamba's recurrence from zero: ``h = exp(dt * A) * h + dt * B * x``, ``y = h @ C``.

    Parameters
    ----------
    x, dt : arrays of shape (..., seq, channels)
    A : array of shape (channels, states)
    B, C : arrays of shape (..., seq, states)

    Returns
    -------
    y : array of shape (..., seq, channels)

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> ones = np.ones((3, 1))
    >>> ops.selective_scan(ones, ones, [[np.log(0.5)]], ones, ones).ravel().tolist()
    [1.0, 1.5, 1.75]
    """
    op, named = "selective_scan", {"x": x, "dt": dt, "A": A, "B": B, "C": C}
    given = {name: as_floats(op, name, value, 2) for name, value in named.items()}
    shape, states = given["x"].shape, given["A"].shape[-1]
    wanted = [shape, shape, (shape[-1], states), (*shape[:-1], states), (*shape[:-1], states)]
    if [value.shape for value in given.values()] != wanted:
        problem = "x and dt must be (..., seq, d), A (d, n), and B and C (..., seq, n)"
        raise shape_error(op, given, problem)
    if states > scan_kernels.MOST_STATES:
        raise shape_error(op, given, f"there may be at most {scan_kernels.MOST_STATES:,} states")
    for name in ("x", "dt", "B", "C"):
        given[name] = given[name].reshape((math.prod(shape[:-2]), *given[name].shape[-2:]))
    return _scan(given, device, with_state=False).reshape(shape)


def _scan(operands: dict[str, Any], device: str, *, with_state: bool) -> Any:
    """Return y, or with it the last state. ``operands`` may end with a "state" to start from."""
    batch, length, channels = shape = operands["x"].shape
    states = operands["A"].shape[1]

    def record(program: Program, _: Starts, *tensors: Tensor) -> None:
        named = dict(zip(operands, tensors, strict=False))
        scan_kernels.selective_scan(program, named, *tensors[len(operands) :])

    def during(part: slice) -> dict[str, Any]:
        return operands | {name: operands[name][:, part] for name in ("x", "dt", "B", "C")}

    def in_halves(middle: int, gpu: str) -> Any:
        early, state = _scan(during(slice(middle)), gpu, with_state=True)
        late, state = _scan(during(slice(middle, None)) | {"state": state}, gpu, with_state=True)
        y = concat([early, late], 1, device=gpu)
        return (y, state) if with_state else y

    def plan() -> Plan:
        outputs = [Output(shape, np.float32, "b.c")]
        if with_state:
            outputs.append(Output((batch, channels, states), np.float32, "bc."))
        inputs = [(x, _SCAN_LABELS[name]) for name, x in operands.items()]
        first = batch == 1 and length > channels
        return Plan(record, inputs, outputs, Split(length, in_halves, first, shortest=1))

    def numpy_form(*values: HostArray) -> Any:
        found = scan_kernels.selective_scan_numpy(*values)
        return found if with_state else found[0]

    work = 300 * math.prod(shape) * states
    return run("selective_scan", device, operands, numpy_form, plan, work=work)
