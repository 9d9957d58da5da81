"""The vector steps of conjugate gradients, a system to a column, with no wait for the host."""

from collections.abc import Sequence

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, single, typed
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

PRODUCT = single("multiply", 2)
# (a − b) c
SCALED_DIFFERENCE = Formula((("subtract", (0, 1)), ("multiply", (3, 2))), (4,))
# a − b c
LESS_PRODUCT = Formula((("multiply", (1, 2)), ("subtract", (0, 3))), (4,))
# Of q, α and p: q + α p, and that times p.
_SHIFTED = Formula((("multiply", (1, 2)), ("add", (0, 3)), ("multiply", (4, 2))), (4, 5))
# Of a, b, rᵀr, its goal and zero: a / b, or zero once the goal is met.
_RATIO = Formula((("divide", (0, 1)), ("greater", (2, 3)), ("where", (6, 5, 4))), (7,))
# Of x, p, r, q and the step: x + step p, r − step q, and that squared.
_ADVANCE = Formula(
    (
        ("multiply", (4, 1)),
        ("add", (0, 5)),
        ("multiply", (4, 3)),
        ("subtract", (2, 7)),
        ("multiply", (8, 8)),
    ),
    (6, 8, 9),
)
# Of r, β and p: r + β p.
_TURN = Formula((("multiply", (1, 2)), ("add", (0, 3))), (4,))
_COPY = single("copy", 1)


def apply(
    program: Program, formula: Formula, inputs: Sequence[Tensor | float], *outputs: Tensor
) -> None:
    kinds = tuple("float32" if isinstance(x, Tensor) else "float" for x in inputs)
    elementwise(program, formula, typed(formula, kinds), inputs, outputs)


def sum_columns(program: Program, x: Tensor, out: Tensor) -> None:
    reduce(program, "sum", x[None], out[None, None])


class ConjugateGradients:
    """The state for (M + αI) x = b. A column stays as it is once its residual meets its goal."""

    def __init__(self, gpu: GpuDevice, size: int, systems: int) -> None:
        self.gpu = gpu
        vectors = [gpu.empty((size, systems)) for _ in range(5)]
        self.solution, self._residual, self.direction, self.image, self._terms = vectors
        numbers = [gpu.empty((systems,)) for _ in range(5)]
        self.squares, self._goal, self._alphas, self._sum, self._ratio = numbers

    def start(self, b: HostArray, alphas: HostArray, goal: HostArray) -> None:
        """Begin at zero. ``goal`` is for the squared length of the residual, ``squares``."""
        for target, values in [
            (self.solution, 0 * b),
            (self._residual, b),
            (self.direction, b),
            (self.squares, (b * b).sum(axis=0)),
            (self._alphas, alphas),
            (self._goal, goal),
        ]:
            self.gpu.write(target, values)

    def step(self, program: Program) -> None:
        """Record an iteration, given M times the ``direction`` in ``image``."""
        x, r, p, q, terms = self.solution, self._residual, self.direction, self.image, self._terms
        unless_met = self.squares, self._goal, 0.0
        apply(program, _SHIFTED, [q, self._alphas, p], q, terms)
        sum_columns(program, terms, self._sum)
        apply(program, _RATIO, [self.squares, self._sum, *unless_met], self._ratio)
        apply(program, _ADVANCE, [x, p, r, q, self._ratio], x, r, terms)
        sum_columns(program, terms, self._sum)
        apply(program, _RATIO, [self._sum, self.squares, *unless_met], self._ratio)
        apply(program, _TURN, [r, self._ratio, p], p)
        apply(program, _COPY, [self._sum], self.squares)
