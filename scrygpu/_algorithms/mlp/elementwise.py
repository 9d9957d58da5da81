"""The compiled step's passes over numbers: activations, losses and optimisers.

They mirror the NumPy forms in ``_kernels/mlp``, and are written so that LLVM vectorises them.
"""

import math

import numpy as np

from scrygpu._algorithms.mlp.schedule import ACTIVATIONS, LOSSES, SOLVERS
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._runtime.exponentials import exp, exp_parts
from scrygpu._runtime.intrinsics import Pointer, at, like, subroutine

IDENTITY, _RELU, _LOGISTIC, _TANH = range(len(ACTIVATIONS))
SOFTMAX, _LOG_LOSS, _SQUARED, _POISSON, _ABSOLUTE, _HUBER, _QUANTILE = range(len(LOSSES))
_SGD, _NESTEROV, _ADAM, _ADAMW = range(len(SOLVERS))
_DECAY, _RATE, _MOMENTUM, _CARRY, _SQUARE_MOMENTUM, _EPSILON, _SHRINK = (
    SETTING[name]
    for name in ("decay", "rate", "momentum", "carry", "square_momentum", "epsilon", "shrink")
)


@subroutine("contract")
def add_bias(x: Pointer, bias: Pointer, count: int, activation: int) -> None:
    """Add the bias to a row, and apply the activation."""
    zero = like(x, 0)
    if activation == _RELU:
        for i in range(count):
            total = x[i] + bias[i]
            x[i] = zero if total < zero else total
    elif activation == _LOGISTIC:
        for i in range(count):
            x[i] = 1 / (1 + exp(-np.float64(x[i] + bias[i])))
    elif activation == _TANH:
        for i in range(count):
            total = x[i] + bias[i]
            power, p = exp_parts(2.0 * abs(total))
            expm1 = power * p + (power - 1)
            x[i] = math.copysign(expm1 / (expm1 + 2), np.float64(total))
    else:
        for i in range(count):
            x[i] += bias[i]


@subroutine("contract")
def multiply_by_slope(gradient: Pointer, y: Pointer, count: int, activation: int) -> None:
    """``y`` holds the activation's outputs."""
    zero, one = like(y, 0), like(y, 1)
    if activation == _RELU:
        for i in range(count):
            gradient[i] *= one if y[i] > zero else zero
    elif activation == _LOGISTIC:
        for i in range(count):
            gradient[i] *= (one - y[i]) * y[i]
    elif activation == _TANH:
        for i in range(count):
            gradient[i] *= one - y[i] * y[i]


@subroutine("contract")
def add_scaled(total: Pointer, x: Pointer, count: int, factor: float) -> None:
    for i in range(count):
        total[i] += factor * x[i]


@subroutine("contract", "reassoc")
def sum_of_squares(x: Pointer, count: int) -> float:
    total: float = like(x, 0)
    for i in range(count):
        total += x[i] * x[i]
    return total


@subroutine()
def _clipped_log_loss(chance: float, floor: float) -> float:
    return chance if math.isnan(chance) else -math.log(min(max(chance, floor), 1 - floor))


@subroutine("contract")
def softmax_loss(
    raw: Pointer, count: int, label: int, factor: float, floor: float, lowest: float
) -> float:
    """Return a row's loss, and replace its outputs with their gradient times ``factor``."""
    largest, total = raw[0], 0.0
    for i in range(count):
        largest = max(largest, raw[i])
    for i in range(count):
        exponent = np.float64(raw[i] - largest)
        raw[i] = exp(lowest if exponent < lowest else exponent)
    for i in range(count):
        total += raw[i]
    chance, share = raw[label] / total, like(raw, factor / total)
    for i in range(count):
        raw[i] *= share
    raw[label] = (chance - 1) * factor
    return _clipped_log_loss(chance, floor)


@subroutine()
def pointwise_loss(
    raw: Pointer, y: Pointer, count: int, loss: int, factor: float, limits: Pointer
) -> float:
    """As :func:`softmax_loss`. ``limits`` are its last two arguments and the loss's parameter."""
    floor, lowest, shape, total = limits[0], limits[1], limits[2], 0.0
    for i in range(count):
        z, target = np.float64(raw[i]), np.float64(y[i])
        residual = z - target
        sign = 1.0 if residual > 0 else -1.0 if residual < 0 else residual
        if loss == _LOG_LOSS:
            chance = 1 / (1 + exp(-lowest if z < lowest else -z))
            slope: float = chance - target
            total += _clipped_log_loss(chance if target else 1 - chance, floor)
        elif loss == _SQUARED:
            slope = residual
            total += 0.5 * residual * residual / count
        elif loss == _POISSON:
            slope = math.exp(z) - target
            total += slope + (target * (math.log(target) - z) if target else 0.0)
        elif loss == _HUBER:
            slope = sign * shape if abs(residual) > shape else residual
            total += slope * (residual - 0.5 * slope)
        else:
            slope = sign if loss == _ABSOLUTE else 0.5 * sign + abs(sign) * (0.5 - shape)
            total += slope * residual
        raw[i] = slope * factor
    return total


@subroutine()
def _flushed(x: float, floor: float) -> float:
    return x - x if abs(x) <= floor else x


@subroutine("contract")
def update(
    state: tuple[Pointer, Pointer, Pointer],
    start: int,
    gradient: Pointer,
    count: int,
    solver: int,
    settings: Pointer,
    floors: Pointer,
    penalty: float,
) -> None:
    """Step ``count`` of the parameters and moments in ``state``, and zero what nears denormals.

    ``penalty`` is one for weights and zero for biases.
    """
    weights, means, squares = at(state[0], start), at(state[1], start), at(state[2], start)
    rate, momentum, decay = settings[_RATE], settings[_MOMENTUM], settings[_DECAY] * penalty
    least_weight, least_moment = like(weights, floors[0]), like(weights, floors[1])
    if solver >= _ADAM:
        square_momentum, epsilon = settings[_SQUARE_MOMENTUM], settings[_EPSILON]
        shrink = settings[_SHRINK] * like(weights, solver == _ADAMW) * penalty
        for i in range(count):
            weight = weights[i]
            slope = gradient[i] + decay * weight
            mean = momentum * means[i] + slope
            square = square_momentum * squares[i] + slope * slope
            weight = weight - shrink * weight - rate * (mean / (math.sqrt(square) + epsilon))
            weights[i] = _flushed(weight, least_weight)
            means[i], squares[i] = _flushed(mean, least_moment), _flushed(square, least_moment)
    else:
        carry, ahead = settings[_CARRY], like(weights, solver == _NESTEROV)
        for i in range(count):
            step = rate * (gradient[i] + decay * weights[i])
            velocity = momentum * means[i] - step
            weights[i] = _flushed(weights[i] + (carry * velocity - ahead * step), least_weight)
            means[i] = _flushed(velocity, least_moment)
