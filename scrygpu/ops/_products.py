"""Matrix products."""

import math
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.formula import single
from scrygpu._kernels.products import grouped_matmul as grouped_kernels
from scrygpu._kernels.products import matmul as kernel
from scrygpu._kernels.products.activations import activate
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.precision import largest_magnitude, range_problem
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor
from scrygpu.ops._array import Array
from scrygpu.ops._elementwise import apply
from scrygpu.ops._functions import activation_name, add, maximum, minimum, where
from scrygpu.ops._indexing import check_range
from scrygpu.ops._operands import Input, as_floats, as_integers, as_operand, shape_error
from scrygpu.ops._parts import letters
from scrygpu.ops._run import Output, Plan, Split, run


def matmul(a: Input, b: Input, *, device: str = "auto") -> Any:
    """The matrix product ``a @ b``, with NumPy's rules for vectors, batches and broadcasting.

    Parameters
    ----------
    a : array-like or Array of shape (..., m, k) or (k,)
    b : array-like or Array of shape (..., k, n) or (k,)
    device : {"auto", "cpu", "gpu", "gpu:N"}
        "auto" sends large float32 products to a hardware GPU. "gpu" also takes float64, and
        computes and returns float32.

    Returns
    -------
    ndarray, or Array if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.matmul([[1.0, 2.0]], [[3.0], [4.0]], device="cpu")
    array([[11.]])
    """
    operands = {"a": as_operand("matmul", "a", a), "b": as_operand("matmul", "b", b)}
    return _product("matmul", operands, "identity", device)


def linear(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    activation: str | None = None,
    *,
    device: str = "auto",
) -> Any:
    """``activation(x @ weight + bias)``, fused into one kernel on a GPU.

    Parameters
    ----------
    x : array-like or Array of shape (..., n_in)
    weight : array-like or Array of shape (n_in, n_out)
    bias : array-like or Array of shape (n_out,), optional
    activation : {"identity", "relu", "logistic", "sigmoid", "tanh", "silu", "gelu"}, optional
        "sigmoid" is another name for "logistic", and "gelu" is the tanh form.
    device : {"auto", "cpu", "gpu", "gpu:N"}
        As for :func:`matmul`.

    Returns
    -------
    ndarray of shape (..., n_out), or Array if an operand is one

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.linear([[1.0, 2.0]], [[1.0, -1.0], [1.0, -1.0]], [0.5, 0.5], "relu", device="cpu")
    array([[3.5, 0. ]])
    """
    name_in_kernels = activation_name("linear", activation)
    given = {"x": x, "weight": weight} | ({} if bias is None else {"bias": bias})
    operands = {name: as_operand("linear", name, value) for name, value in given.items()}
    shape = operands["weight"].shape
    if len(shape) != 2:
        raise ValueError(f"linear: weight must have shape (n_in, n_out), got {shape}.")
    if bias is not None and operands["bias"].shape != shape[1:]:
        raise ValueError(
            f"linear: bias has shape {operands['bias'].shape}, but weight has {shape}."
        )
    return _product("linear", operands, name_in_kernels, device)


def grouped_matmul(x: Input, weights: Input, group: Input, *, device: str = "auto") -> Any:
    """Row i of ``x`` times ``weights[group[i]]``, as in a mixture of experts.

    Parameters
    ----------
    x : array of shape (..., n_in)
    weights : array of shape (n_groups, n_in, n_out)
    group : integer array of shape (...), from 0 to n_groups - 1

    Examples
    --------
    >>> from scrygpu import ops
    >>> ops.grouped_matmul([[1.0], [1.0]], [[[2.0]], [[5.0]]], [1, 0]).tolist()
    [[5.0], [2.0]]
    """
    op = "grouped_matmul"
    left, right = as_floats(op, "x", x, 1), as_floats(op, "weights", weights)
    numbers = as_integers(op, "group", group)
    if right.ndim != 3 or left.shape != (*numbers.shape, right.shape[1]):
        problem = "weights must be (n_groups, n_in, n_out), and x have a row of n_in for each group"
        raise shape_error(op, {"x": left, "weights": right, "group": numbers}, problem)
    check_range(op, "group", numbers, range(len(right)))
    m, (_, k, n), shape = numbers.size, right.shape, (*numbers.shape, right.shape[2])
    rows, flat = left.reshape((m, k)), numbers.reshape(m)

    def in_halves(middle: int, gpu: str) -> Any:
        if len(right) == 1:
            return matmul(rows, right[0], device=gpu).reshape(shape)
        # Narrow integers could not hold the differences.
        own = add(flat, np.int32(0)) if isinstance(flat, Array) else flat.astype(np.intp)
        first = grouped_matmul(rows, right[:middle], minimum(own, middle - 1), device=gpu)
        second = grouped_matmul(rows, right[middle:], maximum(own - middle, 0), device=gpu)
        return where((own < middle)[:, None], first, second, device=gpu).reshape(shape)

    def plan() -> Plan:
        return Plan(
            lambda program, _, *tensors: grouped_kernels.grouped_matmul(program, *tensors),
            [(rows, "m."), (right, "..n"), (flat, "m")],
            [Output((m, n), np.float32, "mn", shape)],
            Split(len(right), in_halves, shortest=0),
        )

    def numpy_form(*operands: HostArray) -> HostArray:
        return grouped_kernels.grouped_matmul_numpy(*operands).reshape(shape)

    operands = {"x": rows, "weights": right, "group": flat}
    return run(op, device, operands, numpy_form, plan, work=2 * m * k * n, result_size=m * n)


def _product(op: str, operands: dict[str, Any], activation: str, requested: str) -> Any:
    """Multiply ``operands``: the left matrix, the right one and perhaps a bias."""
    batch, m, k, n, shape = _sizes(op, operands)
    if any(isinstance(x, Array) for x in operands.values()):
        operands = {name: as_floats(op, name, x) for name, x in operands.items()}

    def plan() -> Plan:
        left, right, bias = _as_matrices(*map(_floats, operands.values()))

        def in_halves(middle: int, gpu: str) -> Any:
            first, second = (
                matmul(left[..., half], right[..., half, :], device=gpu)
                for half in (slice(middle), slice(middle, None))
            )
            total = add(first, second, out=first, device=gpu)
            total = total if bias is None else add(total, bias, out=total, device=gpu)
            if activation != "identity":
                apply(op, single(activation, 1), {"x": total}, {"out": total}, gpu)
            return total.reshape(shape)[()]

        labels, is_deep = letters(len(batch)), k > max(m, n) and math.prod(batch) == 1
        return Plan(
            lambda program, _, *tensors: _record(program, activation, *tensors),
            [(left, f"{labels}m."), (right, f"{labels}.n"), (bias, "n")],
            [Output((*batch, m, n), np.float32, f"{labels}mn", shape)],
            Split(k, in_halves, first=is_deep, shortest=1),
        )

    return run(
        op,
        requested,
        operands,
        lambda a, b, bias=None: _finish_on_host(np.matmul(a, b), bias, activation),
        plan,
        work=2 * math.prod(shape) * k,
        result_size=math.prod(shape),
        family=op,
        obstacle=lambda: _range_problem(operands, k),
    )


def _floats(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(np.float32)


def _range_problem(operands: dict[str, HostArray], k: int) -> str | None:
    """Say so if the dtype, or the largest sum that float64 could give, does not suit float32."""
    dtype = np.result_type(*operands.values())
    if dtype.kind != "f":
        return f"dtype {dtype} is CPU-only; pass float32 to use the GPU"
    if dtype.itemsize <= 4:
        return None
    left, right, *_ = (largest_magnitude(x) for x in operands.values())
    return range_problem("the product", left * right * k)


def _sizes(
    op: str, operands: dict[str, Any]
) -> tuple[tuple[int, ...], int, int, int, tuple[int, ...]]:
    """Return the batch shape, m, k, n and the result's shape."""
    left_name, right_name, *_ = operands
    left, right = operands[left_name].shape, operands[right_name].shape
    problem, batch = None, left[:-2]
    if not left or not right:
        problem = "a product needs at least one axis on each side"
    elif left[-1] != right[-2:][0]:
        problem = f"the inner lengths {left[-1]} and {right[-2:][0]} differ"
    elif len(right) > 2:
        try:
            batch = np.broadcast_shapes(batch, right[:-2])
        except ValueError:
            problem = "their leading axes do not broadcast"
    if problem:
        raise ValueError(
            f"{op}: {left_name} has shape {left} and {right_name} {right}, but {problem}."
        )
    rows, cols = left[-2:-1], right[-1:] if len(right) > 1 else ()
    return batch, math.prod(rows), left[-1], math.prod(cols), (*batch, *rows, *cols)


def _as_matrices(left: Any, right: Any, bias: Any = None) -> tuple[Any, Any, Any]:
    return (
        left[None] if left.ndim == 1 else left,
        right[:, None] if right.ndim == 1 else right,
        bias,
    )


def _record(
    program: Program, activation: str, a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor
) -> None:
    """Record a broadcast product, in one dispatch if the batch axes fold into one."""
    *batch, m, n = out.shape
    count, k = math.prod(batch), a.shape[-1]
    a = a.broadcast_to((*batch, m, k))
    left, folded = a.reshaped_or_none((1, count * m, k)), out.reshaped_or_none((1, count * m, n))
    right: Tensor | None = b[None]
    if not (b.ndim == 2 and left and folded):
        b = b.broadcast_to((*batch, k, n))
        left, right, folded = (x.reshaped_or_none((count, *x.shape[-2:])) for x in (a, b, out))
    if not (left and right and folded):
        for index in range(batch[0]):
            _record(program, activation, a[index], b[index], bias, out[index])
        return
    biases = None if bias is None else bias.broadcast_to((left.shape[0], n))
    kernel.matmul(program, left, right, folded, kernel.Epilogue(biases, activation))


def _finish_on_host(product: Any, bias: HostArray | None, activation: str) -> Any:
    """Apply the bias and the activation, in place where the dtype allows."""
    if bias is not None:
        in_place = np.result_type(product, bias) == product.dtype
        product = np.add(product, bias, out=product if in_place else None)
    if activation != "identity":
        if product.dtype.kind in "iub" and activation != "relu":
            product = product.astype(np.float64)
        program = Program(CPU)
        activate(program, product, activation)
        program.run()
    return product
