"""The network, written once: layers that record their passes for whichever device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from scrygpu._kernels.losses import Loss, loss_and_gradient
from scrygpu._kernels.matmul import Epilogue, matmul
from scrygpu._runtime.program import Device, DeviceArray, Program
from scrygpu.neural_network._architecture import Architecture


@dataclass
class Dense:
    """``activation(x @ weights + bias)``. Every array has a leading model axis."""

    weights: DeviceArray
    bias: DeviceArray
    activation: str

    def forward(self, program: Program, x: Any, out: DeviceArray) -> None:
        matmul(program, x, self.weights, out, Epilogue(self.bias, self.activation))

    def own_gradients(
        self, program: Program, x: Any, delta: DeviceArray, into: "Dense", accumulate: bool
    ) -> None:
        """From ``delta``, the gradient before the activation, to those of the weights and bias."""
        then = Epilogue(column_sums=into.bias, accumulate=accumulate)
        matmul(program, x.mT, delta, into.weights, then)

    def pass_back(
        self, program: Program, x: DeviceArray, delta: DeviceArray, below: "Dense"
    ) -> None:
        """From ``delta`` to that of the layer ``below``, which overwrites its output ``x``."""
        matmul(program, delta, self.weights.mT, x, Epilogue(slope_of=below.activation))


def dense_layers(architecture: Architecture, arrays: Sequence[DeviceArray]) -> list[Dense]:
    """Pair up weights and biases. The last layer is left raw, for the loss to finish."""
    depth = architecture.depth
    activations = [architecture.activation] * (depth - 1) + ["identity"]
    return [
        Dense(*layer) for layer in zip(arrays[:depth], arrays[depth:], activations, strict=True)
    ]


class Network:
    """Layers, and the working memory to pass up to ``capacity`` rows through them."""

    def __init__(
        self,
        device: Device,
        architecture: Architecture,
        parameters: Sequence[DeviceArray],
        capacity: int,
        dtype: DTypeLike,
    ) -> None:
        self.layers = dense_layers(architecture, parameters)
        self.capacity = capacity
        models = parameters[0].shape[0]
        self._shapes = [(models, capacity, width) for width in architecture.widths[1:]]
        self._hidden = self._allocate_hidden(device, self._shapes[:-1], dtype)

    @staticmethod
    def _allocate_hidden(
        device: Device, shapes: Sequence[tuple[int, ...]], dtype: DTypeLike
    ) -> list[DeviceArray]:
        """A forward pass needs only a layer's input and output, so two blocks take turns."""
        sizes = [math.prod(shape) for shape in shapes]
        blocks = [device.empty((max(sizes[turn::2]),), dtype) for turn in range(min(2, len(sizes)))]
        return [blocks[i % 2][: sizes[i]].reshape(shape) for i, shape in enumerate(shapes)]

    def forward(self, program: Program, x: Any, raw: DeviceArray) -> list[Any]:
        """Record the pass from ``x`` to the ``raw`` outputs, and return each layer's input."""
        count = raw.shape[1]
        values = [x, *(hidden[:, :count] for hidden in self._hidden), raw]
        for index, layer in enumerate(self.layers):
            layer.forward(program, values[index], values[index + 1])
        return values[:-1]


class TrainableNetwork(Network):
    """A network with flat (models, size) buffers of parameters and gradients."""

    def __init__(
        self,
        device: Device,
        architecture: Architecture,
        models: int,
        capacity: int,
        dtype: DTypeLike,
    ) -> None:
        self.parameters = device.zeros((models, architecture.size), dtype)
        self.gradients = device.zeros((models, architecture.size), dtype)
        super().__init__(device, architecture, architecture.views(self.parameters), capacity, dtype)
        self._gradient_layers = dense_layers(architecture, architecture.views(self.gradients))
        self._raw = device.empty(self._shapes[-1], dtype)
        self._last_delta = device.empty(self._shapes[-1], dtype)

    @staticmethod
    def _allocate_hidden(
        device: Device, shapes: Sequence[tuple[int, ...]], dtype: DTypeLike
    ) -> list[DeviceArray]:
        return [device.empty(shape, dtype) for shape in shapes]

    def loss_and_gradients(
        self,
        program: Program,
        x: Any,
        loss: Loss,
        rows: DeviceArray,
        settings: DeviceArray,
        sums: DeviceArray,
        accumulate: bool = False,
    ) -> None:
        """Record forward, loss and backward for ``x``, which holds the table's ``rows``."""
        count = rows.shape[1]
        raw = self._raw[:, :count]
        inputs = self.forward(program, x, raw)
        deltas = [*inputs[1:], self._last_delta[:, :count]]
        loss_and_gradient(program, loss, raw, rows, settings, deltas[-1], sums)
        for i, layer in reversed(list(enumerate(self.layers))):
            layer.own_gradients(program, inputs[i], deltas[i], self._gradient_layers[i], accumulate)
            if i > 0:
                layer.pass_back(program, inputs[i], deltas[i], self.layers[i - 1])
