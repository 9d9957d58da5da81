"""Optimiser steps, in place, each as one fused formula."""

from typing import Any

from scrygpu.ops._functions import sqrt
from scrygpu.ops._fuse import Traced, compute
from scrygpu.ops._operands import (
    Input,
    as_floats,
    as_sequence,
    real_number,
    shape_error,
    whole_number,
)


def sgd_step(
    param: Any,
    grad: Input,
    velocity: Any,
    lr: float,
    momentum: float = 0.0,
    nesterov: bool = False,
    *,
    device: str = "auto",
) -> None:
    """Update ``param`` and ``velocity`` in place, as PyTorch's SGD does.

    ``velocity = momentum * velocity + grad``, and ``param`` moves by ``-lr`` times that, or with
    ``nesterov`` times ``grad + momentum * velocity``. Without momentum, ``velocity`` may be None.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> param, velocity = np.ones(2), np.zeros(2)
    >>> ops.sgd_step(param, [1.0, -1.0], velocity, lr=0.5, momentum=0.9)
    >>> param
    array([0.5, 1.5])
    """
    op = "sgd_step"
    lr, momentum = real_number(op, "lr", lr, 0), real_number(op, "momentum", momentum, 0)
    state = {"param": param}
    if not momentum and velocity is None:
        g, p = _stand_ins(op, grad, state)
        compute(op, [p - lr * g], state, device)
        return
    state["velocity"] = velocity
    g, p, v = _stand_ins(op, grad, state)
    v = momentum * v + g
    direction = g + momentum * v if nesterov else v
    compute(op, [p - lr * direction, v], state, device)


def adamw_step(
    param: Any,
    grad: Input,
    m: Any,
    v: Any,
    step: int,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    *,
    device: str = "auto",
) -> None:
    """Update ``param`` and its moments ``m`` and ``v`` in place, as PyTorch's AdamW does.

    ``step`` counts from 1.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> param, m, v = np.ones(2), np.zeros(2), np.zeros(2)
    >>> ops.adamw_step(param, [3.0, -3.0], m, v, step=1, lr=0.1)
    >>> param.round(6)
    array([0.9, 1.1])
    """
    op = "adamw_step"
    step, lr = whole_number(op, "step", step, 1), real_number(op, "lr", lr, 0)
    eps, decay = real_number(op, "eps", eps, 0), real_number(op, "weight_decay", weight_decay, 0)
    rates = [real_number(op, "betas", beta, 0) for beta in as_sequence(op, "betas", betas)]
    if len(rates) != 2 or max(rates) >= 1:
        raise ValueError(f"{op}: betas must be two numbers in [0, 1), got {betas!r}.")
    state, (first, second) = {"param": param, "m": m, "v": v}, rates
    g, p, mean, square = _stand_ins(op, grad, state)
    mean = first * mean + (1 - first) * g
    square = second * square + (1 - second) * g * g
    size = sqrt(square) * (1 - second**step) ** -0.5 + eps
    moved = p * (1 - lr * decay) - lr / (1 - first**step) * (mean / size)
    compute(op, [moved, mean, square], state, device)


def _stand_ins(op: str, grad: Input, state: dict[str, Any]) -> list[Any]:
    operands = {name: as_floats(op, name, x) for name, x in ({"grad": grad} | state).items()}
    if len({x.shape for x in operands.values()}) > 1:
        raise shape_error(op, operands, "they must all have the same shape")
    if len(set(map(id, state.values()))) < len(state):
        raise ValueError(f"{op}: {', '.join(state)} must be different arrays.")
    return [Traced(None, [x], name) for name, x in operands.items()]
