"""Losses and their gradients, from a network's raw outputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._kernels.mlp.minibatch import SETTING, STEP_SETTINGS
from scrygpu._kernels.products.activations import logistic
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

_THREADS = 256
_COLUMNS_PER_THREAD = 8


@dataclass(frozen=True)
class Loss:
    """A loss and the whole data set's targets."""

    name: str
    """"softmax", "logistic", "squared", "poisson", "absolute_error", "huber" or "quantile"."""
    targets: DeviceArray
    """(rows,) class numbers for softmax, and (rows, outputs) values for the rest."""
    weights: DeviceArray | None
    floor: float
    """Probabilities count as at least this much."""
    shape: float = 0.0
    """Huber's delta, or the quantile."""


def loss_cost(rows: int, outputs: int) -> Cost:
    return Cost(20 * rows * outputs, 16 * rows * outputs, dispatches=1)


def loss_slots(device: Device, rows: int, outputs: int) -> int:
    """How many partial sums the loss of up to ``rows`` rows leaves for each model."""
    return ceil_div(rows * lanes_for(outputs), _THREADS) if device.is_gpu else 1


def loss_and_gradient(
    program: Program,
    loss: Loss,
    raw: DeviceArray,
    rows: DeviceArray,
    settings: DeviceArray,
    gradient: DeviceArray,
    sums: DeviceArray,
) -> None:
    """Record the loss of ``raw``, (models, count, outputs), against the targets of ``rows``.

    Each model's ``sums`` add up to its weighted sum of row losses. ``gradient`` gets the derivative
    of that, times the step's scale. As in scikit-learn, the squared loss is a mean over the outputs
    but its gradient is that of their sum.
    """
    if not program.on_gpu:
        form = _SoftmaxLoss if loss.name == "softmax" else _PointwiseLoss
        program.call(form(program, loss, raw, rows, settings, gradient, sums))
        return
    models, count, outputs = raw.shape
    variant, tensors, params = loss_arguments(loss, rows, settings, gradient, sums)
    program.dispatch(
        shader("loss", **variant),
        tensors | {"raw": raw},
        sums.size,
        loss_cost(models * count, outputs),
        lanes=lanes_for(outputs),
        **params,
    )


def loss_arguments(
    loss: Loss, rows: DeviceArray, settings: DeviceArray, gradient: DeviceArray, sums: DeviceArray
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the variant, the tensors and the parameters of shaders/mlp/lib/losses.wgsl."""
    largest = float(np.finfo(np.float32).max)
    variant = {
        "loss": loss.name,
        "weighted": loss.weights is not None,
        "step_settings": STEP_SETTINGS,
    }
    tensors = {
        "targets": loss.targets,
        "weights": loss.weights,
        "rows": rows,
        "settings": settings,
        "gradient": gradient,
        "sums": sums,
    }
    params = {
        "count": gradient.shape[1],
        "outputs": gradient.shape[2],
        "slots": sums.shape[1],
        "shape": min(loss.shape, largest),
        "cap": -math.log(loss.floor) if loss.floor else largest,
    }
    return variant, tensors, params


def mean_loss(loss: Loss, raw: HostArray, rows: HostArray) -> float:
    """The weighted mean loss of one model's ``raw`` outputs for ``rows``, all on the host."""
    dtype = next(
        x.dtype for x in (loss.weights, loss.targets, raw) if x is not None and x.dtype.kind == "f"
    )
    program, total, outputs = Program(CPU), np.zeros((1, 1), dtype), raw[None].astype(dtype)
    settings = np.zeros((1, len(SETTING)), dtype)
    loss_and_gradient(program, loss, outputs, rows[None], settings, np.empty_like(outputs), total)
    program.run()
    return float(total.item() / (len(rows) if loss.weights is None else loss.weights[rows].sum()))


def lowest_exponent(dtype: np.dtype[Any]) -> float:
    """A gradient below exp of this is as good as zero, and products with it would turn denormal."""
    return 0.55 * math.log(np.finfo(dtype).tiny)


def lanes_for(outputs: int) -> int:
    """Threads per row: a power of two."""
    return min(_THREADS, 1 << (ceil_div(outputs, _COLUMNS_PER_THREAD) - 1).bit_length())


class _NumpyLoss:
    """Holds the scratch arrays, so that a step allocates nothing."""

    def __init__(
        self,
        program: Program,
        loss: Loss,
        raw: HostArray,
        rows: HostArray,
        settings: HostArray,
        gradient: HostArray,
        sums: HostArray,
    ) -> None:
        self.loss, self.raw, self.rows, self.gradient = loss, raw, rows, gradient
        self.total = sums[:, 0]
        self.scale = settings[:, SETTING["scale"], None]
        self.row_weights = np.ones(rows.shape, raw.dtype)
        self.row_losses = np.empty(rows.shape, raw.dtype)
        self.targets = np.empty(rows.shape + loss.targets.shape[1:], loss.targets.dtype)
        self.least = np.array(loss.floor, raw.dtype)
        self.most = np.array(1 - loss.floor, raw.dtype)
        self.lowest_exponent = lowest_exponent(raw.dtype)
        self.prepare(program)

    def prepare(self, program: Program) -> None:
        raise NotImplementedError

    def log_of_clipped(self, probabilities: HostArray) -> None:
        np.maximum(probabilities, self.least, out=probabilities)
        np.minimum(probabilities, self.most, out=probabilities)
        np.log(probabilities, probabilities)

    def sum_rows(self) -> HostArray:
        """Store the weighted sum of ``row_losses``, and return each row's gradient factor."""
        if self.loss.weights is None:
            np.add.reduce(self.row_losses, 1, out=self.total)
            return self.scale
        self.loss.weights.take(self.rows, 0, self.row_weights, "clip")
        np.vecdot(self.row_losses, self.row_weights, out=self.total)
        self.row_weights *= self.scale
        return self.row_weights


class _SoftmaxLoss(_NumpyLoss):
    def prepare(self, program: Program) -> None:
        models, count, outputs = self.raw.shape
        # Classes first: NumPy reduces across long rows far faster than along short ones.
        self.shares = program.scratch((models, outputs, count), self.raw.dtype)
        self.lowest = np.full(count, self.lowest_exponent, self.raw.dtype)
        self.per_row = np.empty((models, 1, count), self.raw.dtype)
        self.row_starts = np.arange(models)[:, None] * outputs * count + np.arange(count)

    def __call__(self) -> None:
        shares, per_row, places, losses = self.shares, self.per_row, self.targets, self.row_losses
        raw = self.raw.mT
        np.subtract(raw, np.maximum.reduce(raw, 1, out=per_row, keepdims=True), shares)
        np.maximum(shares, self.lowest, out=shares)
        np.exp(shares, shares)
        shares /= np.add.reduce(shares, 1, out=per_row, keepdims=True)

        self.loss.targets.take(self.rows, 0, places, "clip")
        places *= places.shape[1]
        places += self.row_starts
        shares.take(places, None, losses, "clip")
        shares.put(places, np.subtract(losses[:, None], 1, per_row))
        self.log_of_clipped(losses)
        np.negative(losses, losses)
        np.multiply(shares, self.sum_rows()[:, None], self.gradient.mT)


class _PointwiseLoss(_NumpyLoss):
    def prepare(self, program: Program) -> None:
        outputs = self.raw.shape[2]
        self.terms = program.scratch(self.raw.shape, self.raw.dtype)
        self.fill_terms, factor = {
            "logistic": (_PointwiseLoss.logistic, -1.0),
            "squared": (_PointwiseLoss.squared, 0.5 / outputs),
            "poisson": (_PointwiseLoss.poisson, 1.0),
            "absolute_error": (_PointwiseLoss.absolute, 1.0),
            "huber": (_PointwiseLoss.huber, 1.0),
            "quantile": (_PointwiseLoss.quantile, 1.0),
        }[self.loss.name]
        self.factors = np.full(outputs, factor, self.raw.dtype)

    def __call__(self) -> None:
        self.loss.targets.take(self.rows, 0, self.targets, "clip")
        self.fill_terms(self, self.targets, self.terms, self.gradient)
        np.matmul(self.terms, self.factors, self.row_losses)
        self.gradient *= self.sum_rows()[..., None]

    def logistic(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        logistic(np.maximum(self.raw, self.lowest_exponent, out=terms), terms)
        np.subtract(terms, y, gradient)
        # The chance given to the true label: p where y is 1, and 1 - p where it is 0.
        terms -= np.logical_not(y, y)
        self.log_of_clipped(np.abs(terms, terms))

    def squared(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        np.square(np.subtract(self.raw, y, gradient), terms)

    def poisson(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        np.subtract(np.exp(self.raw, gradient), y, gradient)
        # Adding one where y is zero makes y log y zero there.
        np.add(np.equal(y, 0, terms), y, terms)
        np.log(terms, terms)
        terms -= self.raw
        terms *= y
        terms += gradient

    def absolute(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        np.sign(np.subtract(self.raw, y, terms), gradient)
        terms *= gradient

    def huber(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        np.subtract(self.raw, y, terms).clip(-self.loss.shape, self.loss.shape, gradient)
        terms -= np.multiply(gradient, 0.5, y)
        terms *= gradient

    def quantile(self, y: HostArray, terms: HostArray, gradient: HostArray) -> None:
        np.sign(np.subtract(self.raw, y, terms), gradient)
        np.multiply(np.abs(gradient, y), 0.5 - self.loss.shape, y)
        gradient *= 0.5
        gradient += y
        terms *= gradient
