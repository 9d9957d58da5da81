"""A network's shape, and where its parameters lie in one flat buffer."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._kernels.losses import loss_cost
from scrygpu._kernels.matmul import matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Device, DeviceArray, HostArray

_LOSS_OF_OUTPUT = {
    "softmax": "softmax",
    "logistic": "logistic",
    "identity": "squared",
    "exp": "poisson",
}
# Every array starts on a cache line, and so on a vec4. The gaps stay zero throughout training.
_ALIGNMENT = 16


def parameters_of(estimator: Any) -> list[HostArray]:
    """The weights and then the biases, as arrays even if the user has assigned lists."""
    return [np.asarray(array) for array in (*estimator.coefs_, *estimator.intercepts_)]


@dataclass(frozen=True)
class Architecture:
    """All the weight matrices come first in the buffer, then all the biases."""

    widths: tuple[int, ...]
    activation: str
    loss: str

    @staticmethod
    def of(estimator: Any) -> "Architecture":
        """Read an initialised estimator. Its weights, not its parameters, give the widths."""
        if estimator.activation not in ("identity", "logistic", "tanh", "relu"):
            raise ValueError(f"The 'activation' parameter cannot be {estimator.activation!r}.")
        shapes = [array.shape for array in parameters_of(estimator)]
        widths = (shapes[0][0], *(shape[-1] for shape in shapes[: len(estimator.coefs_)]))
        architecture = Architecture(
            widths, estimator.activation, _LOSS_OF_OUTPUT.get(estimator.out_activation_, "none")
        )
        if shapes != architecture.shapes:
            raise ValueError(f"coefs_ and intercepts_ do not form a network: shapes {shapes}.")
        return architecture

    @property
    def depth(self) -> int:
        """The number of weight layers."""
        return len(self.widths) - 1

    @functools.cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [*pairwise(self.widths), *((width,) for width in self.widths[1:])]

    @functools.cached_property
    def _starts(self) -> list[int]:
        sizes = [a * b for a, b in pairwise(self.widths)] + list(self.widths[1:])
        return [0, *accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)]

    @property
    def size(self) -> int:
        return self._starts[-1]

    @property
    def penalised(self) -> int:
        """Where the weights end and the biases begin."""
        return self._starts[self.depth]

    def views(self, flat: DeviceArray) -> list[DeviceArray]:
        """Split (..., size) into the weight matrices, then the biases."""
        views = []
        for start, shape in zip(self._starts, self.shapes, strict=False):
            stop = start + shape[0] * (shape[1] if len(shape) == 2 else 1)
            views.append(flat[..., start:stop].reshape((*flat.shape[:-1], *shape)))
        return views

    def pack(self, arrays: Sequence[HostArray], dtype: DTypeLike) -> HostArray:
        flat = np.zeros(self.size, dtype)
        self._fill(flat, arrays)
        return flat

    def store(self, device: Device, flat: DeviceArray, arrays: Sequence[HostArray]) -> None:
        """Write one model's weights and biases into its flat buffer on the device."""
        if device.is_gpu:
            device.write(flat, self.pack(arrays, np.float32))
        else:
            self._fill(flat, arrays)

    def _fill(self, flat: HostArray, arrays: Sequence[HostArray]) -> None:
        for view, values in zip(self.views(flat), arrays, strict=True):
            view[...] = values

    def forward_cost(self, rows: int) -> Cost:
        return sum((matmul_cost(1, rows, a, b) for a, b in pairwise(self.widths)), Cost())

    def gradient_cost(self, rows: int) -> Cost:
        """Forward, loss and backward. No gradient is needed for the input."""
        input_gradient = matmul_cost(1, rows, *self.widths[:2])
        return self.forward_cost(rows) * 3 + input_gradient * -1 + loss_cost(rows, self.widths[-1])
