"""The compiled training step: threads claim a schedule's tasks, and carry out their operations."""

from pathlib import Path
from typing import Any

from scrygpu._algorithms.mlp import elementwise, embedding_steps
from scrygpu._algorithms.mlp.elementwise import IDENTITY, SOFTMAX
from scrygpu._algorithms.mlp.schedule import (
    BACKWARD,
    EMBED,
    FORWARD,
    GATHER,
    LOSS,
    UPDATE_EMBEDDING,
    UPDATE_WEIGHTS,
    Operation,
)
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._runtime import exponentials
from scrygpu._runtime.intrinsics import (
    Pointer,
    at,
    atomic_increment,
    atomic_load,
    gemm,
    gemm_address,
    increment_from,
    like,
    subroutine,
)
from scrygpu._runtime.jit import compiled

_SCALE = SETTING["scale"]
COUNTERS = 32
"""For each model. The tasks claimed and the tasks ended are counted a cache line apart."""
# About 0.1 ms of looking at a counter. A longer wait means that a thread has lost its core.
_PATIENCE = 2**18


@subroutine()
def _operation(x: Pointer) -> Operation:
    return Operation(
        x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13]
    )


@subroutine()
def _fill(x: Pointer, count: int) -> None:
    for i in range(count):
        x[i] = 0


@subroutine()
def _gather(op: Operation, end: int, X: Any, samples: Pointer, memory: Pointer) -> None:
    values, _, _, sources, row_stride, stride = X
    width = op.fan_in
    for row in range(op.first_row, end):
        source = at(values, sources[samples[row]] * row_stride)
        target = at(memory, op.inputs + row * width)
        if stride == 1:
            for i in range(width):
                target[i] = source[i]
        else:
            for i in range(width):
                target[i] = source[i * stride]


@subroutine()
def _sparse_forward(
    op: Operation, end: int, X: Any, samples: Pointer, w: Pointer, out: Pointer
) -> None:
    values, columns, starts, sources, _, _ = X
    width = op.fan_out
    for row in range(op.first_row, end):
        source, sums = sources[samples[row]], at(out, row * width)
        _fill(sums, width)
        for entry in range(starts[source], starts[source + 1]):
            elementwise.add_scaled(sums, at(w, columns[entry] * width), width, values[entry])


@subroutine()
def _sparse_gradient(
    op: Operation, count: int, X: Any, samples: Pointer, delta: Pointer, tile: Pointer
) -> None:
    """Each row's columns are sorted, so a binary search finds its entries in the tile."""
    values, columns, starts, sources, _, _ = X
    first, end, width = op.first_row, op.end_row, op.end_column - op.first_column
    _fill(tile, (end - first) * width)
    for row in range(count):
        source = sources[samples[row]]
        entry, above = starts[source], starts[source + 1]
        while entry < above:
            middle = (entry + above) >> 1
            entry, above = (middle + 1, above) if columns[middle] < first else (entry, middle)
        while entry < starts[source + 1] and columns[entry] < end:
            sums = at(tile, (columns[entry] - first) * width)
            elementwise.add_scaled(sums, at(delta, row * op.fan_out), width, values[entry])
            entry += 1


@subroutine()
def _operate(
    op: Operation,
    count: int,
    job: Any,
    state: Any,
    memory: Pointer,
    samples: Pointer,
    settings: Pointer,
) -> float:
    """Carry out an operation for a minibatch of ``count`` samples.

    Returns its part of the step's loss, or of the sum of squared weights.
    """
    X, labels, targets, sample_weights, limits, tile, blas, options = job
    depth, activation, loss, solver, is_sparse, is_weighted = options
    kind, first, end, column, layer = op.kind, op.first_row, op.end_row, op.first_column, op.layer
    width, fan_in, fan_out = op.end_column - column, op.fan_in, op.fan_out
    weights, inputs, outputs = (
        at(state[0], op.weights),
        at(memory, op.inputs),
        at(memory, op.outputs),
    )
    delta, reads_sparse, total = at(memory, op.output_gradient), is_sparse != 0 and layer == 0, 0.0
    if kind < UPDATE_WEIGHTS:
        end = min(end, count)
    if end <= first:
        return total
    if kind == GATHER:
        _gather(op, end, X, samples, memory)
    elif kind == EMBED:
        embedding_steps.embed(op, end, X, samples, state[0], inputs, tile)
    elif kind == UPDATE_EMBEDDING:
        flow, rule = at(memory, op.input_gradient), (solver, settings, at(limits, 3))
        embedding_steps.update(op, count, X, samples, flow, tile, state, rule)
    elif kind == FORWARD:
        if reads_sparse:
            _sparse_forward(op, end, X, samples, weights, outputs)
        else:
            a, b = (
                (at(inputs, first * fan_in), fan_in, False),
                (at(weights, column), fan_out, False),
            )
            out = at(outputs, first * fan_out + column), fan_out
            gemm(blas, (end - first, fan_in, width), a, b, out)
        bias, applied = (
            at(state[0], op.bias + column),
            activation if layer + 1 < depth else IDENTITY,
        )
        for row in range(first, end):
            elementwise.add_bias(at(outputs, row * fan_out + column), bias, width, applied)
    elif kind == LOSS:
        for row in range(first, end):
            raw, sample = at(outputs, row * width), samples[row]
            weight = sample_weights[sample] if is_weighted else 1.0
            factor = weight * settings[_SCALE]
            if loss == SOFTMAX:
                own = elementwise.softmax_loss(
                    raw, width, labels[sample], factor, limits[0], limits[1]
                )
            else:
                y = at(targets, sample * width)
                own = elementwise.pointwise_loss(raw, y, width, loss, factor, limits)
            total += weight * own
    elif kind == BACKWARD:
        flow = at(memory, op.input_gradient)
        a = at(delta, first * fan_out), fan_out, False
        transposed = at(weights, column * fan_out), fan_out, True
        out = at(flow, first * fan_in + column), fan_in
        gemm(blas, (end - first, fan_out, width), a, transposed, out)
        # An embedded input has no activation.
        for row in range(first, end if layer else first):
            start = row * fan_in + column
            elementwise.multiply_by_slope(at(flow, start), at(inputs, start), width, activation)
    elif kind == UPDATE_WEIGHTS:
        if reads_sparse:
            _sparse_gradient(op, count, X, samples, at(delta, column), tile)
        else:
            transposed, b = (at(inputs, first), fan_in, True), (at(delta, column), fan_out, False)
            gemm(blas, (end - first, count, width), transposed, b, (tile, width))
        # Whole rows lie end to end.
        lines, length = (1, (end - first) * width) if width == fan_out else (end - first, width)
        for line in range(lines):
            start, gradient = op.weights + (first + line) * fan_out + column, at(tile, line * width)
            total += elementwise.sum_of_squares(at(state[0], start), length)
            elementwise.update(
                state, start, gradient, length, solver, settings, at(limits, 3), like(tile, 1)
            )
    else:
        _fill(tile, width)
        for row in range(count):
            elementwise.add_scaled(tile, at(delta, row * fan_out), width, like(tile, 1))
        elementwise.update(
            state, op.bias, tile, width, solver, settings, at(limits, 3), like(tile, 0)
        )
    return total


def _work(
    model: int,
    first_step: int,
    count: int,
    counters: Any,
    log: Any,
    tile: Any,
    blas: int,
    options: Any,
    limits: Any,
    schedule: Any,
    state: Any,
    memory: Any,
    plan: Any,
    X: Any,
    y: Any,
) -> int:
    """Take part in as many steps as ``log`` has, of each model from ``model`` on and around.

    Returns -1 once all tasks are claimed, or else the model whose other threads keep this one
    waiting. No thread waits with a task in hand, so any one of them can finish the work alone.
    """
    (tasks, operations), (order, settings), (models, steps, slots) = schedule, plan, log.shape
    rows = at(X[0], 0), at(X[1], 0), at(X[2], 0), at(X[3], 0), X[4], X[5]
    job = rows, at(y[0], 0), at(y[1], 0), at(y[2], 0), at(limits, 0), at(tile, 0), blas, options
    per_step = tasks.shape[0]
    for _ in range(models):
        claimed, ended = (
            at(counters, model * COUNTERS),
            at(counters, model * COUNTERS + COUNTERS // 2),
        )
        offset = model * state[0].shape[1]
        own = at(state[0], offset), at(state[1], offset), at(state[2], offset)
        own_memory, waited = at(memory, model * memory.shape[1]), 0
        while True:
            number = atomic_load(claimed)
            if number >= steps * per_step:
                break
            step = number // per_step
            task = at(tasks, (number - step * per_step) * tasks.shape[1])
            while atomic_load(ended) < step * per_step + task[2]:
                waited += 1
                if waited > _PATIENCE:
                    return model
            if not increment_from(claimed, number):
                continue
            place, waited = model * order.shape[1] + first_step + step, 0
            samples, now = (
                at(order, place * order.shape[2]),
                at(settings, place * settings.shape[2]),
            )
            results = at(log, (model * steps + step) * slots)
            # A model that has stopped, or whose minibatch weighs nothing, has no scale.
            for i in range(task[0], task[1] if now[_SCALE] else 0):
                op = _operation(at(operations, i * operations.shape[1]))
                results[i] = _operate(op, count, job, own, own_memory, samples, now)
            atomic_increment(ended)
        model = model + 1 if model + 1 < models else 0
    return -1


def _signature(real: str) -> str:
    def given(kind: str) -> str:
        return f"Array({kind}, 1, 'C', readonly=True)"

    X = f"Tuple(({given(real)}, {given('i4')}, {given('i8')}, {given('i8')}, i8, i8))"
    y = f"Tuple(({given('i8')}, {given(real)}, {given(real)}))"
    return (
        f"i8(i8, i8, i8, i8[::1], f8[:, :, ::1], {real}[::1], intp, UniTuple(i8, 6), f8[::1], "
        f"UniTuple(i8[:, ::1], 2), UniTuple({real}[:, ::1], 3), {real}[:, ::1], "
        f"Tuple((i8[:, :, ::1], {real}[:, :, ::1])), {X}, {y})"
    )


_INCLUDES = [Path(str(module.__file__)) for module in (elementwise, embedding_steps, exponentials)]
WORK = {
    real: (compiled(_signature(real), _INCLUDES)(_work), gemm_address(real))
    for real in ("f4", "f8")
}
"""For each dtype, the loop and its ``blas`` argument."""
