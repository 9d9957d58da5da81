"""What kernel machines cost on each route. The host's figures are fitted to one x86 core."""

from collections.abc import Sequence
from typing import NamedTuple

from scrygpu._algorithms.svm.ridge import PANEL
from scrygpu._kernels.svm.matrix import Kernel, matrix_cost
from scrygpu._kernels.svm.smo import WORKING_SET
from scrygpu._runtime.cost import Cost

_ROUNDS_TO_A_READBACK = 8
_DISPATCHES_OF_A_ROUND = 25
_SECONDS_TO_POSE = 1.5e-4
_SECONDS_TO_PREPARE = 2e-9
"""For each value that is centred, scaled and rounded."""


class Shape(NamedTuple):
    """The size of one model's dual problems."""

    kernel: Kernel
    width: int
    counts: Sequence[int]
    """The rows of each class."""
    repeats: float
    """How many times over calibration solves them."""

    @property
    def problems(self) -> int:
        return max(1, len(self.counts) * (len(self.counts) - 1) // 2)

    @property
    def squares(self) -> float:
        """The sum of the problems' squared sizes."""
        total, own = sum(self.counts), sum(count**2 for count in self.counts)
        return self.repeats * (total**2 + max(0, len(self.counts) - 2) * own)


def libsvm_seconds(shape: Shape, share: float) -> float:
    """``share`` of a problem's rows are its support vectors."""
    return shape.squares * share * (30 + 0.2 * shape.width) * 1e-9


def fit_costs(shapes: Sequence[Shape], share: float) -> tuple[Cost, Cost]:
    """Return the costs on a GPU and on the CPU of models that share their kernel rows."""
    kernel, width, counts, _ = first = shapes[0]
    rows, squares = sum(counts), sum(shape.squares for shape in shapes)
    entries = min(1.5 * share * squares, max(rows**2, share * first.squares))
    posing = _SECONDS_TO_POSE * sum(shape.problems * shape.repeats for shape in shapes)
    host = posing + _SECONDS_TO_PREPARE * rows * width
    rounds = 8 + 6 * share * rows * min(1, 2 / len(counts)) / WORKING_SET
    filling = matrix_cost(kernel, entries / rows, rows, width)
    updating = Cost(memory_bytes=12 * share * squares)
    checking = 0.3 * share**2 * squares * (3 + 0.04 * width) * 1e-9
    on_gpu = Cost(
        dispatches=_DISPATCHES_OF_A_ROUND * rounds,
        transfer_bytes=4 * rows * width,
        readbacks=2 + rounds / _ROUNDS_TO_A_READBACK,
        host_seconds=host + 2 * posing + checking,
    )
    on_cpu = Cost(4 * entries * (width + 40), host_seconds=host)
    return on_gpu + filling + updating, on_cpu + updating * 2


def expansion_costs(
    kernel: Kernel, queries: int, vectors: int, width: int, sums: tuple[int, int], itemsize: int
) -> tuple[Cost, Cost]:
    """Return the costs of a prediction on a GPU, and on the CPU with floats of this size."""
    groups, outputs = sums
    host = 2e-4 + _SECONDS_TO_PREPARE * (queries + vectors) * width
    moved = 4 * ((queries + vectors) * width + queries * groups * outputs)
    on_gpu = matrix_cost(kernel, queries, vectors, width + 64) + Cost(
        dispatches=2 * groups,
        transfer_bytes=moved,
        readbacks=1 + queries // 8192,
        host_seconds=host,
    )
    if kernel.name == "linear":
        flops = 4.0 * width * outputs * (vectors + queries * groups)
        return on_gpu, Cost(flops, 8 * width * (queries + vectors), 4 * groups)
    flops = queries * vectors * (itemsize / 2 * (width + 60) + 4 * outputs)
    return on_gpu, Cost(flops, dispatches=8 * groups, host_seconds=host)


def libsvm_predict_seconds(queries: int, vectors: int, width: int) -> float:
    return queries * vectors * (15 + 0.25 * width) * 1e-9


def whole_matrix_costs(kernel: Kernel, m: int, n: int, width: int) -> tuple[Cost, Cost]:
    host = _SECONDS_TO_PREPARE * (m + n) * width
    moved = Cost(transfer_bytes=4 * (m * n + (m + n) * width), readbacks=1 + m * n // 2**23)
    on_gpu = matrix_cost(kernel, m, n, width) + moved + Cost(host_seconds=host + 1e-9 * m * n)
    return on_gpu, Cost(4 * m * n * (width + 60), 8 * m * n, host_seconds=host)


def ridge_costs(rows: int, alphas: int) -> tuple[Cost, Cost]:
    """Return the costs of the factors, which are all that the routes differ in."""
    flops, panels = rows**3 / 3, rows / PANEL
    on_gpu = Cost(
        flops,
        dispatches=1 + panels**2 / 2,
        transfer_bytes=4 * rows**2,
        readbacks=1 + 2 * panels,
        host_seconds=0.01 * panels,
    )
    return on_gpu * alphas, Cost(1.3 * flops) * alphas
