"""Shifts and scales rows that lie on a GPU, as the host does to those that it uploads."""

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.padding import padded_zeros
from scrygpu._runtime.program import Program
from scrygpu._runtime.tensor import Tensor

_CENTRED = Formula((("subtract", (0, 1)),), (2,))
_MEASURED = Formula((("subtract", (0, 1)), ("multiply", (3, 2)), ("multiply", (4, 4))), (3, 5))
_WEIGHTED = Formula((("subtract", (0, 1)), ("multiply", (4, 2)), ("multiply", (5, 3))), (6,))


def centre(program: Program, x: Tensor, shift: Tensor, out: Tensor) -> None:
    """Record ``out = x - shift``."""
    elementwise(program, _CENTRED, typed(_CENTRED, ("float32",) * 2), [x, shift], [out])


def centre_and_measure(
    program: Program, x: Tensor, shift: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    """Record ``x - shift``, and each row's sum of the squares of that times ``scale``."""
    centred, squares = (padded_zeros(program.gpu, x.shape) for _ in range(2))
    sums = program.gpu.empty(x.shape[:1])
    steps = typed(_MEASURED, ("float32",) * 3)
    elementwise(program, _MEASURED, steps, [x, shift, scale], [centred, squares])
    reduce(program, "sum", squares[..., None], sums[:, None, None])
    return centred, sums


def centre_and_weigh(
    program: Program, x: Tensor, shift: Tensor, scale: Tensor, roots: Tensor, out: Tensor
) -> None:
    """Record ``out = (x - shift) * scale * roots``, where ``roots`` is a column."""
    steps = typed(_WEIGHTED, ("float32",) * 4)
    elementwise(program, _WEIGHTED, steps, [x, shift, scale, roots], [out])
