"""The network, written once: layers that record their passes for whichever device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._kernels.arrays.copy import gather_rows
from scrygpu._kernels.mlp.embedding import WIDTH, SparseGradient, embed, embed_backward
from scrygpu._kernels.mlp.hidden import AFFINE_ROWS, Finish, finish_backward, finish_forward
from scrygpu._kernels.mlp.losses import Loss, loss_and_gradient, loss_slots
from scrygpu._kernels.mlp.output_layer import output_layer, output_layer_slots
from scrygpu._kernels.products.matmul import Epilogue, matmul
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._kernels.products.tiles import Gathered
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Device, DeviceArray, Program

# Elements in a chunk's widest layer. The CPU's should stay in cache; a GPU's should fill it.
_CPU_CHUNK, _GPU_CHUNK = 2**20, 2**23
_FEWEST_ROWS = 256
_WORTH_HALVING = 2**16


def chunk_rows(
    device: Device, architecture: Architecture, rows: int, *, copies_input: bool = True
) -> int:
    """How many of ``rows`` rows to pass through the network at once."""
    widest = max(architecture.widths[0 if copies_input else 1 :])
    most = (_GPU_CHUNK if device.is_gpu else _CPU_CHUNK) // widest
    if not device.is_gpu and rows * widest > _WORTH_HALVING:
        # A single chunk would take more memory than scikit-learn, which frees as it goes.
        most = min(most, ceil_div(rows, 2))
    return min(rows, max(_FEWEST_ROWS, most))


@dataclass
class Layer:
    """One layer's parameters, or their gradients. Every array has a leading model axis."""

    weights: DeviceArray
    bias: DeviceArray
    affine: DeviceArray | None


def layers_of(architecture: Architecture, arrays: Sequence[DeviceArray]) -> list[Layer]:
    depth = architecture.depth
    affines = [*arrays[2 * depth : -2 if architecture.embedding else None], *[None] * depth]
    return [Layer(arrays[i], arrays[depth + i], affines[i]) for i in range(depth)]


class Network:
    """Layers, and the working memory to pass up to ``capacity`` rows through them.

    A plain hidden layer is one product with a fused activation. Any other is a product that leaves
    its sums, and a second kernel that finishes them. The last layer is left raw, for the loss.
    """

    _training = False

    def __init__(
        self,
        device: Device,
        architecture: Architecture,
        parameters: Sequence[DeviceArray],
        capacity: int,
        dtype: DTypeLike,
    ) -> None:
        self.architecture, self.capacity = architecture, capacity
        self._parameters, self.layers = parameters, layers_of(architecture, parameters)
        self._device, self._dtype, self._models = device, dtype, parameters[0].shape[0]
        self._fused = architecture.is_fused(training=self._training)
        widths = architecture.widths[1:-1]
        # A forward pass alone needs only a layer's input and output, so blocks can take turns.
        self._outputs = self._allocate(widths, blocks=2)
        self._sums = self._allocate(() if self._fused else widths, blocks=1)
        self._factors = self._allocate(
            [1] * len(widths) * bool(architecture.normalization), blocks=1
        )
        self._embedded = self._allocate(architecture.widths[: bool(architecture.embedding)], 1)
        self._picked: DeviceArray | None = None

    def with_capacity(self, capacity: int) -> "Network":
        """Return a network for forward passes over the same parameters."""
        return Network(self._device, self.architecture, self._parameters, capacity, self._dtype)

    def forward(
        self, program: Program, x: Any, raw: DeviceArray, settings: DeviceArray | None = None
    ) -> list[Any]:
        """Record the pass from ``x`` to the ``raw`` outputs, and return each layer's input.

        Dropout applies only in a training step, whose ``settings`` give its key.
        """
        values = self._hidden_layers(program, x, raw.shape[1], settings)
        matmul(program, values[-1], self.layers[-1].weights, raw, Epilogue(self.layers[-1].bias))
        return values

    def _hidden_layers(
        self, program: Program, x: Any, count: int, settings: DeviceArray | None
    ) -> list[Any]:
        if kind := self.architecture.embedding:
            rows, x = self._stored(program, x), self._embedded[0][:, :count]
            embed(program, kind, rows, self._parameters[-2:], x)
        values = [x, *(output[:, :count] for output in self._outputs)]
        for i, layer in enumerate(self.layers[:-1]):
            if self._fused:
                then = Epilogue(layer.bias, self.architecture.activation)
                matmul(program, values[i], layer.weights, values[i + 1], then)
                continue
            sums, factors = self._kept(i, count)
            matmul(program, values[i], layer.weights, sums, Epilogue(layer.bias))
            residual = values[i] if self.architecture.adds_input(i) else None
            finish_forward(
                program, self._finish(i, settings), sums, factors, residual, values[i + 1]
            )
        return values

    def _stored(self, program: Program, x: Any) -> DeviceArray:
        """Return the rows as an array, recording a gather if they are only named."""
        if not isinstance(x, Gathered):
            return x
        if self._picked is None:
            self._picked = self._device.empty((self._models, self.capacity, x.shape[2]))
        gather_rows(program, [x.table], x.rows, picked := self._picked[:, : x.shape[1]])
        return picked

    def _finish(self, i: int, settings: DeviceArray | None) -> Finish:
        a = self.architecture
        rate = a.dropout[i] if a.dropout and settings is not None else 0.0
        return Finish(a.activation, a.normalization, self.layers[i].affine, rate, i, settings)

    def _kept(self, i: int, count: int) -> tuple[DeviceArray, DeviceArray | None]:
        return self._sums[i][:, :count], self._factors[i][:, :count] if self._factors else None

    def _allocate(self, widths: Sequence[int], blocks: int) -> list[DeviceArray]:
        """An array for each width, over this many blocks of memory unless training needs all."""
        blocks = len(widths) if self._training else min(blocks, len(widths))
        sizes = [self._models * self.capacity * self._pitch(width) for width in widths]
        memory = [self._device.empty((max(sizes[i::blocks]),), self._dtype) for i in range(blocks)]
        return [self._rows_in(memory[i % blocks], width) for i, width in enumerate(widths)]

    def _pitch(self, width: int) -> int:
        return row_pitch(width) if self._device.is_gpu else width

    def _rows_in(self, memory: DeviceArray, width: int) -> DeviceArray:
        shape = (self._models, self.capacity, self._pitch(width))
        return memory[: math.prod(shape)].reshape(shape)[..., :width]


class TrainableNetwork(Network):
    """A network with flat (models, size) buffers of parameters and gradients."""

    _training = True

    def __init__(
        self,
        device: Device,
        architecture: Architecture,
        models: int,
        capacity: int,
        dtype: DTypeLike,
    ) -> None:
        self.layout = layout = Layout(architecture, device)
        self.parameters = device.zeros((models, layout.size), dtype)
        self.gradients = device.zeros((models, layout.size), dtype)
        super().__init__(device, architecture, layout.views(self.parameters), capacity, dtype)
        self._gradients = layers_of(architecture, layout.views(self.gradients))
        if kind := architecture.embedding:
            shape = (models, capacity, max(1, kind.categories))
            sums = device.zeros((*shape[:2], WIDTH * shape[2]), dtype)
            self.level_gradients = SparseGradient(device.zeros(shape, np.intp), sums)
        *_, inputs, outputs = architecture.widths
        self._fuses_output = device.is_gpu and architecture.fuses_output_layer(capacity)
        self.loss_slots = loss_slots(device, capacity, outputs)
        """How many partial sums of the loss a step leaves for each model."""
        if self._fuses_output:
            self.loss_slots = output_layer_slots(capacity)
            # One buffer, because the kernel has no binding to spare.
            sizes = [models * capacity * row_pitch(width) for width in (outputs, inputs)]
            memory = device.empty((sum(sizes),))
            self._last_delta = self._rows_in(memory, outputs)
            self._last_flow = self._rows_in(memory[sizes[0] :], inputs)
        else:
            self._raw, self._last_delta = self._allocate([outputs] * 2, blocks=2)
        if not device.is_gpu and architecture.loss == "softmax":
            # Classes first in memory, which is how the NumPy form of the loss reads them.
            shape = (models, outputs, capacity)
            self._raw, self._last_delta = (
                x.reshape(shape).mT for x in (self._raw, self._last_delta)
            )
        if rows := AFFINE_ROWS[architecture.normalization]:
            widest = max(architecture.widths[1:-1], default=0)
            self._terms = self._allocate([rows * widest], blocks=1)[0]
            self._ones = device.put(np.ones((models, 1, self._pitch(capacity)), dtype))

    def loss_and_gradients(
        self,
        program: Program,
        x: Any,
        loss: Loss,
        samples: DeviceArray,
        settings: DeviceArray,
        sums: DeviceArray,
        accumulate: bool = False,
    ) -> None:
        """Record forward, loss and backward for ``x``, the rows of the table's ``samples``."""
        count, last = samples.shape[1], self.layers[-1]
        slope_of = self.architecture.activation if self._fused else "identity"
        kind = self.architecture.embedding
        x = self._stored(program, x) if kind else x
        # `delta` is the gradient of a layer's sums, and `flow` that of its input.
        delta, flow = self._last_delta[:, :count], None
        if self._fuses_output:
            inputs, flow = (
                self._hidden_layers(program, x, count, settings),
                self._last_flow[:, :count],
            )
            operands = (inputs[-1], last.weights, last.bias, slope_of)
            output_layer(program, loss, *operands, samples, settings, (delta, flow), sums)
        else:
            raw = self._raw[:, :count]
            inputs = self.forward(program, x, raw, settings)
            loss_and_gradient(program, loss, raw, samples, settings, delta, sums)
        for i, layer in reversed(list(enumerate(self.layers))):
            into = self._gradients[i]
            then = Epilogue(column_sums=into.bias, accumulate=accumulate)
            matmul(program, inputs[i].mT, delta, into.weights, then)
            if i == 0:
                break
            if not (self._fuses_output and layer is last):
                # The input has served, so its gradient takes its place. Around a residual
                # connection it joins the gradient of the output instead.
                around = self.architecture.adds_input(i)
                flow = flow if around else inputs[i]
                then = Epilogue(slope_of=slope_of, accumulate=around)
                matmul(program, delta, layer.weights.mT, flow, then)
            delta = (
                flow if self._fused else self._unfinish(program, i - 1, flow, settings, accumulate)
            )
        if kind:
            assert not accumulate
            matmul(program, delta, self.layers[0].weights.mT, inputs[0])
            pieces = self.layout.views(self.gradients)[-2]
            embed_backward(program, kind, x, inputs[0], pieces, self.level_gradients.first(count))

    def _unfinish(
        self,
        program: Program,
        i: int,
        gradient: DeviceArray,
        settings: DeviceArray,
        accumulate: bool,
    ) -> DeviceArray:
        """Record going from the gradient of a hidden layer's output to that of its sums."""
        count, into = gradient.shape[1], self._gradients[i].affine
        sums, factors = self._kept(i, count)
        terms = None if into is None else self._terms[:, :count, : math.prod(into.shape[1:])]
        finish_backward(program, self._finish(i, settings), sums, factors, gradient, terms)
        if into is not None:
            total = into.reshape((self._models, 1, math.prod(into.shape[1:])))
            matmul(program, self._ones[..., :count], terms, total, Epilogue(accumulate=accumulate))
        return sums
