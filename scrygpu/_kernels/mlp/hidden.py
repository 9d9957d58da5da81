"""The finish of a hidden layer: normalisation, activation, dropout and residual, in one pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.scramble import scramble
from scrygpu._kernels.mlp.losses import lanes_for
from scrygpu._kernels.mlp.minibatch import SETTING, STEP_SETTINGS
from scrygpu._kernels.products import activations
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

NORM_EPSILON = 1e-5
AFFINE_ROWS = {None: 0, "rms": 1, "layer": 2}
"""A normalisation's parameters are a row of gains, and for "layer" a row of offsets."""


@dataclass(frozen=True)
class Finish:
    """What one layer does to its sums. Arrays have a leading model axis."""

    activation: str
    normalization: str | None = None
    affine: DeviceArray | None = None
    dropout: float | tuple[float, ...] = 0.0
    """One rate, or one for each model."""
    layer: int = 0
    """Tells this layer's dropout masks from the others'."""
    settings: DeviceArray | None = None
    """The step's settings, which hold dropout's key."""

    @property
    def drops(self) -> bool:
        return bool(np.any(self.dropout))

    def thresholds_and_boosts(self, models: int) -> tuple[HostArray, HostArray]:
        rates = np.broadcast_to(np.asarray(self.dropout, float), models)
        return np.minimum(rates * 2**32, 2**32 - 1).astype(np.uint32), 1 / (1 - rates)


def finish_cost(rows: int, width: int) -> Cost:
    return Cost(40 * rows * width, 16 * rows * width, dispatches=1)


def finish_forward(
    program: Program,
    finish: Finish,
    sums: DeviceArray,
    factors: DeviceArray | None,
    residual: DeviceArray | None,
    out: DeviceArray,
) -> None:
    """Record the layer's output. ``sums`` are left normalised, by the (models, rows, 1) factors."""
    if program.on_gpu:
        tensors = {"sums": sums, "factors": factors, "residual": residual, "out": out}
        _dispatch(program, "hidden_forward", finish, tensors)
        return
    if finish.normalization:
        program.call(_normalise, sums, factors, finish.normalization == "layer")
    program.call(_stretch, sums, finish.affine, out)
    activations.activate(program, out, finish.activation)
    if finish.drops:
        program.call(_Dropout(finish, out))
    if residual is not None:
        program.call(np.add, out, residual, out)


def finish_backward(
    program: Program,
    finish: Finish,
    sums: DeviceArray,
    factors: DeviceArray | None,
    gradient: DeviceArray,
    terms: DeviceArray | None,
) -> None:
    """Record replacing ``sums``, as the forward pass left them, with their gradient.

    ``gradient`` is that of the output. The column sums of ``terms`` become that of ``affine``.
    """
    if program.on_gpu:
        tensors = {"sums": sums, "factors": factors, "gradient": gradient, "terms": terms}
        _dispatch(program, "hidden_backward", finish, tensors)
        return
    change = sums
    if finish.normalization:
        change = np.empty_like(sums)
        program.call(_stretch, sums, finish.affine, change)
    activations.slope_at(program, change, finish.activation)
    program.call(np.multiply, change, gradient, change)
    if finish.drops:
        program.call(_Dropout(finish, change))
    if finish.normalization:
        program.call(_normalise_backward, sums, factors, finish.affine, change, terms)


def _dispatch(program: Program, name: str, finish: Finish, tensors: dict[str, Any]) -> None:
    models, count, width = tensors["sums"].shape
    tensors = {k: x for k, x in (tensors | {"affine": finish.affine}).items() if x is not None}
    code = shader(
        name,
        views=tuple(tensors),
        activation=finish.activation,
        slope_of=None,
        normalization=finish.normalization,
        epsilon=NORM_EPSILON,
        dropout=finish.drops,
        step_settings=STEP_SETTINGS,
    )
    if finish.drops:
        thresholds, boosts = finish.thresholds_and_boosts(models)
        words = [thresholds.view(np.int32), boosts.astype(np.float32).view(np.int32)]
        tensors["drops"] = program.device.put(np.stack(words, axis=1))
    program.dispatch(
        code,
        tensors | {"settings": finish.settings},
        ceil_div(models * count * lanes_for(width), 256),
        finish_cost(models * count, width),
        models=models,
        count=count,
        width=width,
        lanes=lanes_for(width),
        layer=finish.layer,
    )


def _normalise(sums: HostArray, factors: HostArray, centred: bool) -> None:
    if centred:
        sums -= sums.mean(axis=2, keepdims=True, out=factors)
    np.vecdot(sums, sums, out=factors[..., 0])
    # An overflow must show as NaN, not as a row of zeros.
    factors[np.isinf(factors)] = np.nan
    factors /= sums.shape[2]
    factors += NORM_EPSILON
    np.reciprocal(np.sqrt(factors, factors), factors)
    sums *= factors


def _stretch(sums: HostArray, affine: HostArray | None, out: HostArray) -> None:
    if affine is None:
        np.copyto(out, sums)
        return
    np.multiply(sums, affine[:, :1], out)
    if affine.shape[1] == 2:
        out += affine[:, 1:]


def _normalise_backward(
    sums: HostArray, factors: HostArray, affine: HostArray, change: HostArray, terms: HostArray
) -> None:
    width, centred = sums.shape[2], affine.shape[1] == 2
    np.multiply(change, sums, terms[..., :width])
    if centred:
        terms[..., width:] = change
    change *= affine[:, :1]
    sums *= np.vecdot(change, sums)[..., None] / -width
    sums += change
    if centred:
        sums -= change.mean(axis=2, keepdims=True)
    sums *= factors


class _Dropout:
    """Multiplies ``values`` by the factors of ``survival`` in shaders/mlp/lib/hidden_row.wgsl."""

    def __init__(self, finish: Finish, values: HostArray) -> None:
        assert finish.settings is not None
        self.values, self.settings = values, finish.settings
        thresholds, boosts = finish.thresholds_and_boosts(len(values))
        self.threshold = thresholds[:, None, None]
        self.boost = boosts.astype(values.dtype)[:, None, None]
        self.numbers, self.spare = np.empty((2, *values.shape), np.uint32)
        self.survives = np.empty(values.shape, bool)
        units = np.arange(values[0].size, dtype=np.uint32).reshape(values[0].shape)
        units += np.uint32(finish.layer * 0x9E3779B9 % 2**32)
        self.units = scramble(units, self.spare[0])

    def __call__(self) -> None:
        high, low = (self.settings[:, SETTING[name]] for name in ("key_high", "key_low"))
        keys = high.astype(np.uint32) << 16 | low.astype(np.uint32)
        np.bitwise_xor(self.units, keys[:, None, None], self.numbers)
        np.greater_equal(scramble(self.numbers, self.spare), self.threshold, self.survives)
        self.values *= self.survives
        self.values *= self.boost
