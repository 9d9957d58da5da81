"""Ridge on a sparse matrix: a GPU runs conjugate gradients, and float64 checks the residual.

With B = √S (X − 1μᵀ), which is never formed, the system is BᵀB + αI, or BBᵀ + αI for wide X. It is
not preconditioned, so the steps are those of scikit-learn's solver and stay in X's row space.
"""

from typing import Any

import numpy as np

from scrygpu._algorithms.svd.products import HostProducts
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, upload_cost, windows
from scrygpu._kernels.sparse import conjugate_gradients as vectors
from scrygpu._kernels.sparse.product import sparse_matmul, sparse_matmul_cost
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

# Nobody knows when a fit will converge, so its cost counts on no more iterations than this.
_ITERATIONS_COUNTED_ON = 40
_ITERATIONS_A_READBACK = 16
# One run in float32 aims to shrink a residual by no more than this, and by a little over the need.
_DEEPEST_RUN, _MARGIN = 1e-5, 0.95
# A later run has left scikit-learn's path, whose last step often goes well past a fine tol.
_LATER_MARGIN = 0.25
# A run ends if it makes no gain in this many iterations, or in as many as it has had.
_PATIENCE = 256
# A residual this small beside the right-hand side is float64's own rounding.
_FINEST_TOL = 1e-12
_RANGE = 1e15
_TOO_ROUGH = "float32 cannot reach tol on this sparse X; scale X, or raise alpha or tol"


def fit_costs(X: Any, targets: int, max_iter: int | None) -> tuple[Cost, Cost]:
    """Return the costs on a GPU and of scikit-learn, which takes the targets one at a time."""
    iterations = min(max_iter or _ITERATIONS_COUNTED_ON, _ITERATIONS_COUNTED_ON)
    product, alone = (sparse_matmul_cost(max(X.shape), X.nnz, width) for width in (targets, 1))
    host = 4 * CPU_RATES.seconds(product.on_cpu(8))
    fixed = Cost(readbacks=2 + iterations / _ITERATIONS_A_READBACK, host_seconds=host)
    iteration = product * 2 + Cost(memory_bytes=60 * targets * sum(X.shape), dispatches=20)
    on_gpu = iteration * iterations + upload_cost(X, transposed=True) + fixed
    return on_gpu, alone.on_cpu() * (2 * iterations * targets)


class SparseRidge:
    """The problem in float64, for CSR ``X``, ``y`` of two axes and non-negative weights."""

    def __init__(self, X: Any, y: HostArray, weights: HostArray | None, *, centred: bool) -> None:
        self.X, self._products = X, HostProducts(X, np.float64)
        weights = np.ones(len(y)) if weights is None else weights
        self.roots, self.is_wide = np.sqrt(weights)[:, None], X.shape[1] > X.shape[0]
        self.mean, self._y_mean = np.zeros((X.shape[1], 1)), np.zeros(y.shape[1])
        if centred:
            shares = weights / weights.sum()
            self.mean, self._y_mean = self._products.T.times(shares[:, None]), shares @ y
        self._y = (y - self._y_mean) * self.roots

    def solve(
        self, gpu: GpuDevice, alphas: HostArray, tol: float, max_iter: int | None
    ) -> tuple[HostArray, HostArray]:
        """Return the coefficients, as (features, targets), and the intercepts."""
        largest = largest_magnitude(self.X.data)
        if largest and not 1 / _RANGE < largest < _RANGE:
            raise PrecisionLost("the values of X are too large or too small for float32; scale X")
        # In these units no sum of squares leaves float32's range.
        unit = float(np.square(largest * np.linalg.norm(self.roots)) + alphas.max()) or 1.0
        b, targets = self._y if self.is_wide else self._backward(self._y), len(alphas)
        room = min(gpu.max_elements, gpu.free_elements() // 16) // max(self.X.shape)
        width = min(targets, max(1, room))
        system = largest_that_fits(lambda n: _System(gpu, self, unit, n, width), *windows(self.X))
        # scikit-learn's solver heeds max_iter only for tall X.
        most = 10 * len(b) if self.is_wide or max_iter is None else max_iter
        found = np.hstack(
            [
                self._refine(system, b[:, own], alphas[own], max(tol, _FINEST_TOL), most)
                for own in spans(targets, width)
            ]
        )
        coef = self._backward(found) if self.is_wide else found
        return coef, self._y_mean - self.mean[:, 0] @ coef

    def _refine(
        self, system: "_System", b: HostArray, alphas: HostArray, tol: float, most: int
    ) -> HostArray:
        """Solve again for each float64 residual, until that is within ``tol`` of ``b``."""
        x, residual, sizes = np.zeros_like(b), b, np.linalg.norm(b, axis=0)
        goal, is_capped = tol * sizes, most < 10 * len(b)
        while (unmet := ~(sizes <= goal)).any():
            safe = np.where(unmet, sizes, np.inf)
            aim = np.maximum((_LATER_MARGIN if x.any() else _MARGIN) * goal / safe, _DEEPEST_RUN)
            change, iterations = system.solve(residual / safe, alphas, aim, most)
            x += change * sizes
            most -= iterations
            if is_capped and most <= 0 and np.isfinite(x).all():
                break
            steps = (self._backward, self._forward)[:: 1 if self.is_wide else -1]
            residual = b - steps[1](steps[0](x)) - alphas * x
            before, sizes = sizes, np.linalg.norm(residual, axis=0)
            if not (sizes <= np.maximum(goal, before / 2)).all():
                raise PrecisionLost(_TOO_ROUGH)
        return x

    def _forward(self, coef: HostArray) -> HostArray:
        return np.asarray((self._products.times(coef) - self.mean.T @ coef) * self.roots)

    def _backward(self, by_row: HostArray) -> HostArray:
        weighted = by_row * self.roots
        return np.asarray(self._products.T.times(weighted) - self.mean * weighted.sum(axis=0))


class _System:
    """The problem's matrix over ``unit`` on a GPU, for ``width`` targets at a time."""

    def __init__(
        self, gpu: GpuDevice, problem: SparseRidge, unit: float, window: int, width: int
    ) -> None:
        (count, features), self._is_wide = problem.X.shape, problem.is_wide
        self._gpu, self._unit, self._width = gpu, unit, width
        self._rows = DeviceSparseRows(gpu, problem.X, window, outputs=width, transposed=True)
        self._state = vectors.ConjugateGradients(gpu, min(count, features), width)
        longest = max(count, features)
        self._between, self._terms = (gpu.empty((longest, width)) for _ in range(2))
        self._sums = gpu.empty((width,))
        self._mean, self._roots = gpu.put(problem.mean), gpu.put(problem.roots / unit**0.5)
        self._iteration = Program(gpu)
        if self._rows.is_resident:
            self._record(self._iteration)
        else:
            gpu.empty((longest // 16, width))  # Leave room for the reductions' partial sums.

    def solve(
        self, b: HostArray, alphas: HostArray, aim: HostArray, most: int
    ) -> tuple[HostArray, int]:
        """Shrink each residual to ``aim``. Return the solutions, and the iterations taken."""
        state, own, spare = self._state, len(alphas), (0, self._width - len(alphas))
        goal = np.pad(np.square(aim), spare).astype(np.float32)
        state.start(np.pad(b, ((0, 0), spare)), np.pad(alphas / self._unit, spare), goal)
        done, gained, least = 0, 0, np.full(self._width, np.inf)
        while done < most and done - gained <= max(_PATIENCE, gained):
            batch = min(_ITERATIONS_A_READBACK if self._rows.is_resident else 1, most - done)
            if self._rows.is_resident:
                self._iteration.run(batch)
            else:
                self._record(program := Program(self._gpu))
                program.run()
            (squares,), done = self._gpu.read(state.squares), done + batch
            if not np.isfinite(squares).all():
                raise PrecisionLost(_TOO_ROUGH)
            if (squares <= goal).all():
                break
            if (better := squares < least / 2).any():
                gained, least = done, np.where(better, squares, least)
        return self._gpu.read(state.solution)[0][:, :own].astype(np.float64) / self._unit, done

    def _record(self, program: Program) -> None:
        """Record an iteration. Streamed, all but its last steps have then run."""
        first, second = (self._backward, self._forward)[:: 1 if self._is_wide else -1]
        first(program, self._state.direction, self._between)
        second(program, self._between, self._state.image)
        self._state.step(program)

    def _forward(self, program: Program, coef: Tensor, out: Tensor) -> None:
        self._sum_products(program, coef, self._mean)
        for part, block in self._rows.blocks():
            sparse_matmul(program, block, coef, out[part])
            self._finish_block(program)
        vectors.apply(program, vectors.SCALED_DIFFERENCE, [out, self._sums, self._roots], out)

    def _backward(self, program: Program, by_row: Tensor, out: Tensor) -> None:
        weighted = self._sum_products(program, by_row, self._roots)
        for part, block in self._rows.blocks():
            sparse_matmul(program, block.T, weighted[part], out, accumulate=part.start > 0)
            self._finish_block(program)
        vectors.apply(program, vectors.LESS_PRODUCT, [out, self._sums, self._mean], out)

    def _sum_products(self, program: Program, columns: Tensor, factors: Tensor) -> Tensor:
        terms = self._terms[: columns.shape[0]]
        vectors.apply(program, vectors.PRODUCT, [columns, factors], terms)
        vectors.sum_columns(program, terms, self._sums)
        return terms

    def _finish_block(self, program: Program) -> None:
        if not self._rows.is_resident:
            program.run()
            program.steps.clear()
