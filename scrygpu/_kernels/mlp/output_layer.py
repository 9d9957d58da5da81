"""A network's last layer fused with its loss and their gradients. The CPU runs them separately."""

from scrygpu._kernels.mlp.losses import Loss, loss_arguments, loss_cost
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_ROWS_PER_GROUP = 4
_MOST_OUTPUTS = 16
# Beyond these, tiled products fill a GPU, and share their reads of the weights.
_MOST_ROWS, _MOST_INPUTS = 4096, 2048


def can_fuse_output_layer(rows: int, inputs: int, outputs: int) -> bool:
    return rows <= _MOST_ROWS and inputs <= _MOST_INPUTS and outputs <= _MOST_OUTPUTS


def output_layer_slots(rows: int) -> int:
    """How many partial sums the loss of up to ``rows`` rows leaves for each model."""
    return ceil_div(rows, _ROWS_PER_GROUP)


def output_layer(
    program: Program,
    loss: Loss,
    hidden: Tensor,
    weights: Tensor,
    bias: Tensor,
    slope_of: str,
    rows: Tensor,
    settings: Tensor,
    gradients: tuple[Tensor, Tensor],
    sums: Tensor,
) -> None:
    """Record ``loss_and_gradient`` for ``hidden @ weights + bias``, and one step further back.

    ``gradients`` lie in one buffer. They get that of the outputs, and that of ``hidden`` times
    the slopes of the activation ``slope_of``. ``bias`` lies in the buffer of ``weights``. Every
    matrix has padded rows, and the padding of ``weights`` is zero.
    """
    (models, count, width), outputs = hidden.shape, weights.shape[2]
    gradient, hidden_gradient = gradients
    assert bias.buffer is weights.buffer
    assert hidden_gradient.buffer is gradient.buffer
    variant, tensors, params = loss_arguments(loss, rows, settings, gradient, sums)
    slope = None if slope_of == "identity" else slope_of
    program.dispatch(
        shader("output_layer", activation="identity", slope_of=slope, **variant),
        tensors
        | {"hidden": hidden, "hidden_gradient": hidden_gradient}
        | {"coefficients": weights, "bias": bias},
        sums.size,
        matmul_cost(models, count, width, _MOST_OUTPUTS) * 2
        + loss_cost(models * count, outputs)
        + Cost(dispatches=-2),
        width=width,
        **params,
    )
