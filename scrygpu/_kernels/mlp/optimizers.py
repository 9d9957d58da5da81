"""SGD and Adam over flat parameter buffers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scrygpu._kernels.mlp.minibatch import SETTING, STEP_SETTINGS, StepPlan
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

MOMENTS = {"sgd": 1, "nesterov": 1, "adam": 2, "adamw": 2}
"""How many buffers of state each solver keeps."""

_PER_WORKGROUP = 1024
# A step makes thirteen passes over five arrays. Pieces of this size stay in the L2 cache.
_PIECE_BYTES = 2**18

_PLAN_TENSORS = (
    *("order", "plan", "sources"),
    *("cursors", "settings", "rows", "samples"),
    *("history", "losses", "squares"),
)

_Piece = tuple[int | slice, slice]


def optimizer_cost(size: int, solver: str) -> Cost:
    return Cost(15 * size, 4 * size * (3 + 2 * MOMENTS[solver]), dispatches=1)


def square_slots(device: Device, size: int, itemsize: int) -> int:
    """How many partial sums of squared weights a step leaves for each model."""
    return ceil_div(size, _PER_WORKGROUP if device.is_gpu else _PIECE_BYTES // itemsize)


def optimizer_step(
    program: Program,
    solver: str,
    parameters: DeviceArray,
    gradients: DeviceArray,
    moments: Sequence[DeviceArray],
    penalised: int,
    plan: StepPlan,
) -> None:
    """Record one update of ``parameters``, (models, size), and the turn to the plan's next step.

    The first ``penalised`` of each model's parameters get the L2 penalty, and the plan logs the sum
    of their squares before the update. Both counts are multiples of four. ``gradients`` may be
    overwritten.

    Adam's moments take the gradient as it comes. The caller folds 1 - beta_2 into the gradient's
    scale and 1 - beta_1 into the rate, which saves two passes.
    """
    if not program.on_gpu:
        buffers = (parameters, gradients, *moments)
        _optimizer_step_numpy(program, solver, buffers, plan.settings, penalised, plan.squares)
        program.call(plan.turn_on_cpu)
        return
    variant = {"solver": solver, "shared_rows": plan.sources is not None}
    program.dispatch(
        shader("optimizer_step", step_settings=STEP_SETTINGS, **variant),
        {name: getattr(plan, name) for name in _PLAN_TENSORS}
        | {"parameters": parameters, "gradients": gradients}
        | dict(zip(("first", "second"), moments, strict=False)),
        plan.cursors.size,
        optimizer_cost(parameters.size, solver),
        steps=plan.order.shape[1],
        batch_size=plan.order.shape[2],
        loss_slots=plan.losses.shape[1],
        size=parameters.shape[1] // 4,
        pitch=parameters.strides[0] // 4,
        penalised=penalised // 4,
        slots=plan.squares.shape[2],
    )


def flush_tiny_values(
    program: Program, parameters: HostArray, moments: Sequence[HostArray]
) -> None:
    """Record zeroing what is about to turn denormal, which CPUs handle slowly and GPUs do not.

    The weights and moments of a dead unit shrink geometrically. The floors leave room for dozens
    more steps of that, and for the products that weights take part in.
    """
    if program.on_gpu:
        return
    least_weight, least_moment = flush_floors(parameters.dtype)
    size = min(parameters.size, _PIECE_BYTES // parameters.itemsize)
    magnitudes, keep = program.scratch((size,), parameters.dtype), np.empty(size, bool)
    for values, floor in [(parameters, least_weight), *((own, least_moment) for own in moments)]:
        flat = values.reshape(-1)
        for part in spans(flat.size, size):
            count = part.stop - part.start
            program.call(_flush, flat[part], floor, magnitudes[:count], keep[:count])


def flush_floors(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The sizes up to which the CPU zeroes a weight, and a moment."""
    tiny = float(np.finfo(dtype).tiny)
    return tiny**0.5, tiny * 2**24


def _flush(values: HostArray, floor: float, magnitudes: HostArray, keep: HostArray) -> None:
    if not np.greater(np.abs(values, magnitudes), floor, keep).all():
        values *= keep  # NaN stays NaN


def _optimizer_step_numpy(
    program: Program,
    solver: str,
    buffers: Sequence[HostArray],
    settings: HostArray,
    penalised: int,
    squares: HostArray,
) -> None:
    piece_size = _PIECE_BYTES // buffers[0].itemsize
    scratch = program.scratch((min(piece_size, buffers[0].size),), buffers[0].dtype)
    for models, part in _pieces(len(buffers[0]), buffers[0].shape[1], piece_size):
        weights, gradient, *moments = (buffer[models, part] for buffer in buffers)
        spare = scratch[: weights.size].reshape(weights.shape)
        # Views, so that each call sees the current step's values. One model's are 0-d, the fastest.
        s = {
            name: settings[models, column, ... if isinstance(models, int) else None]
            for name, column in SETTING.items()
        }
        if part.start < penalised:
            w, g, t = (x[..., : penalised - part.start] for x in (weights, gradient, spare))
            program.call(np.vecdot, w, w, squares[models, part.start // piece_size, ...])
            program.call(np.multiply, w, s["decay"], t)
            program.call(np.add, g, t, g)
            if solver == "adamw":
                program.call(np.multiply, w, s["shrink"], t)
                program.call(np.subtract, w, t, w)
        if MOMENTS[solver] == 2:
            program.call(_adam, weights, gradient, *moments, s)
        else:
            program.call(_sgd, weights, gradient, *moments, spare, s, solver == "nesterov")


def _pieces(models: int, size: int, piece_size: int) -> Iterator[_Piece]:
    """Cut large models into pieces, and join small ones."""
    together = piece_size // size
    if models > 1 and together > 1:
        yield from ((group, slice(0, size)) for group in spans(models, together))
    else:
        yield from ((model, part) for model in range(models) for part in spans(size, piece_size))


def _adam(
    weights: HostArray,
    gradient: HostArray,
    mean: HostArray,
    square: HostArray,
    s: dict[str, HostArray],
) -> None:
    mean *= s["momentum"]
    mean += gradient
    square *= s["square_momentum"]
    square += np.square(gradient, gradient)
    change = np.sqrt(square, gradient)
    change += s["epsilon"]
    np.divide(mean, change, change)
    change *= s["rate"]
    weights -= change


def _sgd(
    weights: HostArray,
    gradient: HostArray,
    velocity: HostArray,
    spare: HostArray,
    s: dict[str, HostArray],
    nesterov: bool,
) -> None:
    gradient *= s["rate"]
    velocity *= s["momentum"]
    velocity -= gradient
    np.multiply(velocity, s["carry"], spare)
    if nesterov:
        spare -= gradient
    weights += spare
