"""A network's shape, and what passes through it cost."""

import functools
import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from scrygpu._kernels.mlp.embedding import Embedding
from scrygpu._kernels.mlp.hidden import AFFINE_ROWS, finish_cost
from scrygpu._kernels.mlp.losses import loss_cost
from scrygpu._kernels.mlp.output_layer import can_fuse_output_layer
from scrygpu._kernels.products.activations import SLOPE_FROM_OUTPUT
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import HostArray


@dataclass(frozen=True)
class Architecture:
    """What decides a network's kernels and the shapes of its parameters."""

    widths: tuple[int, ...]
    activation: str
    loss: str
    normalization: str | None = None
    residual: bool = False
    dropout: tuple[float | tuple[float, ...], ...] = ()
    """For each hidden layer a rate, or a rate for each model. Or none at all."""
    embedding: Embedding | None = None
    """What turns a table's rows into the first layer's input."""

    @property
    def depth(self) -> int:
        """The number of weight layers."""
        return len(self.widths) - 1

    def adds_input(self, layer: int) -> bool:
        """Whether a residual connection goes around this layer."""
        between_hidden = 0 < layer < self.depth - 1
        return self.residual and between_hidden and self.widths[layer] == self.widths[layer + 1]

    def is_fused(self, *, training: bool) -> bool:
        """Whether the products' epilogues can do all that the hidden layers do."""
        simple = not (self.normalization or self.residual)
        return simple and not (
            training and (self.dropout or self.activation not in SLOPE_FROM_OUTPUT)
        )

    def fuses_output_layer(self, rows: int) -> bool:
        """Whether a GPU trains the last layer in one kernel with the loss, for such batches."""
        return self.depth > 1 and can_fuse_output_layer(rows, *self.widths[-2:])

    @functools.cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the weights, the biases, the normalisations' gains and the embeddings."""
        rows = AFFINE_ROWS[self.normalization]
        affine = [(rows, width) for width in self.widths[1:-1] if rows]
        tables = self.embedding.shapes if self.embedding else []
        return [*pairwise(self.widths), *((width,) for width in self.widths[1:]), *affine, *tables]

    @property
    def size(self) -> int:
        """The number of parameters that each step changes, which leaves out embedded levels."""
        return sum(map(math.prod, self.shapes[:-1] if self.embedding else self.shapes))

    def unravel(self, packed: HostArray) -> list[HostArray]:
        """Split a vector with no gaps, such as SciPy's, into arrays of ``shapes``."""
        ends = list(accumulate(math.prod(shape) for shape in self.shapes))
        parts = zip(np.split(packed, ends[:-1]), self.shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]

    def forward_cost(self, rows: int) -> Cost:
        products = sum((matmul_cost(1, rows, a, b) for a, b in pairwise(self.widths)), Cost())
        products += self.embedding.cost(rows) if self.embedding else Cost()
        finished = () if self.is_fused(training=True) else self.widths[1:-1]
        return sum((finish_cost(rows, width) for width in finished), products)

    def gradient_cost(self, rows: int) -> Cost:
        """Forward, loss and backward. No gradient is needed for an input that is not embedded."""
        unneeded = Cost() if self.embedding else matmul_cost(1, rows, *self.widths[:2])
        if self.fuses_output_layer(rows):
            unneeded += Cost(dispatches=2)
        return self.forward_cost(rows) * 3 + unneeded * -1 + loss_cost(rows, self.widths[-1])
