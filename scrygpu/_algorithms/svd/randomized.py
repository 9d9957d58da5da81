"""A truncated SVD by subspace iteration from given random draws (Halko, Martinsson and Tropp).

The result depends only on the span of (AᵀA)^q times the draws, where A is the taller of X and Xᵀ.
So bases are made orthonormal in the cheapest way that keeps the span, and mostly on A's short side.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from scrygpu._algorithms.svd.products import GpuProducts, HostProducts, Products
from scrygpu._algorithms.svd.variances import (
    Spread,
    column_moments,
    dense_spread,
    sparse_spread,
    spread_on_gpu,
)
from scrygpu._dispatch.rows import DeviceRows
from scrygpu._dispatch.sparse_rows import as_csr, upload_cost
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._kernels.sparse.product import sparse_matmul_cost
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import Device, HostArray

# Rounding moves a component by its precision times the largest singular value over its own.
_WIDEST_RATIO_IN_SINGLE = 1e3
# Condition numbers of Gram matrices with a unit diagonal: one Cholesky pass leaves float64's
# rounding times this, and past the second it may break down.
_ONE_PASS, _TWO_PASSES = 1e3, 1e12
# The same for a Gram matrix that float32 formed.
_ONE_PASS_IN_SINGLE, _ROUGH_PASS = 50, 1e5
# The mean square of a row, beyond which the powers that are formed leave the precision's range.
_RANGES = {4: 1e20, 8: 1e100}


class OutOfRange(PrecisionLost):
    """X's values are too large, too small or not finite."""


class Decomposition(NamedTuple):
    singular_values: HostArray
    components: HostArray
    scores: HostArray
    """X times the components."""
    variances: HostArray
    """Of the scores."""
    total_variance: float


def product_cost(X: Any, width: int) -> Cost:
    if issparse(X):
        return sparse_matmul_cost(max(X.shape), X.nnz, width)
    return matmul_cost(1, X.shape[0], X.shape[1], width)


def sending_cost(X: Any, *, transposed: bool) -> Cost:
    return upload_cost(X, transposed=transposed) if issparse(X) else Cost(transfer_bytes=4 * X.size)


def fit_costs(X: Any, width: int, n_iter: int, itemsize: int) -> tuple[Cost, Cost]:
    """Return the costs on a GPU and on the CPU, less the small algebra that both leave the host."""
    product, thin = (
        product_cost(X, width),
        4 * width * (2 * (n_iter + 1) * min(X.shape) + X.shape[0]),
    )
    on_host = product.on_cpu(itemsize)
    deciding = 3 * CPU_RATES.seconds(on_host) * (itemsize == 8)
    moved = Cost(transfer_bytes=thin, readbacks=n_iter + 3, host_seconds=deciding)
    count = 2 * n_iter + 3
    return product * count + moved + sending_cost(X, transposed=True), on_host * count


def truncated_svd(
    device: Device, X: Any, draws: HostArray, count: int, n_iter: int
) -> Decomposition:
    """Return up to ``count`` components. ``draws`` have as many rows as X's short side."""
    is_single = X.dtype == np.float32
    if issparse(X) and X.dtype.kind != "f":
        X = as_csr(X.T).T if X.format == "csc" else as_csr(X)

    @functools.cache
    def in_float64() -> Products:
        return HostProducts(X, np.float64)

    def decompose(finder: Products, decider: Callable[[], Products]) -> Decomposition:
        if not 1 / (limit := _RANGES[finder.dtype.itemsize]) < spread.mean_square < limit:
            raise OutOfRange(
                f"the values of X are too large or too small for {finder.dtype}; rescale them"
            )
        return _decompose(finder, decider, draws, count, n_iter, spread.variance)

    with np.errstate(all="ignore"):
        if device.is_gpu:
            gpu: Any = device
            on_gpu = GpuProducts(gpu, X, min(draws.shape))
            if is_single and isinstance(on_gpu.rows, DeviceRows):
                spread = spread_on_gpu(X, on_gpu.rows)
            else:
                spread = _spread_on_host(X)
            return decompose(on_gpu, (lambda: on_gpu) if is_single else in_float64)
        X = X if issparse(X) else np.asarray(X)
        spread = _spread_on_host(X)
        if is_single:
            single = HostProducts(X, np.float32)
            with contextlib.suppress(PrecisionLost):
                # SciPy sums a long column term by term, which is too rough for the last step.
                return decompose(single, in_float64 if issparse(X) else lambda: single)
        return decompose(in_float64(), in_float64)


def _spread_on_host(X: Any) -> Spread:
    return sparse_spread(X) if issparse(X) else dense_spread(X)


def _decompose(
    finder: Products,
    decider: Callable[[], Products],
    draws: HostArray,
    count: int,
    n_iter: int,
    total_variance: float,
) -> Decomposition:
    is_wide = finder.shape[0] < finder.shape[1]
    tall, basis = finder.T if is_wide else finder, draws[:, : len(draws)]
    if is_complete := basis.shape[1] == len(basis):
        basis = np.eye(len(basis))
    for done in range(n_iter):
        # After the first step each column leaves out what those before it hold, so no large
        # direction can drown a small one.
        image = tall.normal(basis) if done else _project(tall, basis, roughly=True)[0]
        if not done and not is_complete:
            _check_ratio(tall, image, count)
        basis = _orthonormal(image)
    last = decider()
    tall = last.T if is_wide else last
    image, left_vectors = _project(tall, basis)
    _check_ratio(tall, image, count)
    frame = _orthonormal(image)
    turn, values, left_turn = linalg.svd(frame.T @ image, check_finite=False)
    vectors = left_vectors(left_turn[:count].T) if is_wide else frame @ turn[:, :count]
    # A sparse product wants each feature's weights side by side.
    vectors = np.ascontiguousarray(vectors, last.dtype)
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
    del left_vectors  # which may hold a matrix as large as the scores
    scores = (finder if finder.dtype == finder.stored.dtype else last).times(vectors)
    return Decomposition(
        values[:count], vectors.T, scores, column_moments(scores)[1], total_variance
    )


def _project(
    tall: Products, basis: HostArray, *, roughly: bool = False
) -> tuple[HostArray, Callable[[HostArray], HostArray]]:
    """Return AᵀQ, where Q is an orthonormal basis of ``A @ basis``, and multiplication by Q.

    Where only the span matters, Q may be ``roughly`` orthonormal.
    """
    if isinstance(tall, GpuProducts):
        # If it is well conditioned, the long side need never leave the GPU.
        image = tall.normal(basis).astype(np.float64)
        # Above the diagonal, a small column's rounding is not blown up by a large one's.
        gram = np.triu(basis.T @ image)
        gram += np.triu(gram, 1).T
        if (whiten := _whitening_at_once(gram, tall)) is not None:
            return image @ whiten, lambda turn: tall.times(basis @ (whiten @ turn))
        sketch = tall.times(basis)
    else:
        sketch = tall.times(basis)
        gram = np.asarray(sketch.T @ sketch, float)
        if (whiten := _whitening_at_once(gram, tall)) is not None:
            image = tall.T.times(sketch) @ whiten
            return image, lambda turn: sketch @ (whiten @ turn).astype(sketch.dtype)
    whiten = _whitening(gram, _ROUGH_PASS)[0] if roughly else None
    left = _orthonormal(sketch) if whiten is None else sketch @ whiten.astype(sketch.dtype)
    return np.asarray(tall.T.times(left), np.float64), left.__matmul__


def _whitening_at_once(gram: HostArray, products: Products) -> HostArray | None:
    """Return what makes columns orthonormal, if it may as well follow their product with Aᵀ."""
    if products.dtype == np.float64:
        return _whitening(gram, _ONE_PASS)[0]
    is_graded = gram.diagonal().min() * _WIDEST_RATIO_IN_SINGLE**2 < gram.diagonal().max()
    return None if is_graded else _whitening(gram, _ONE_PASS_IN_SINGLE)[0]


def _check_ratio(products: Products, image: HostArray, count: int) -> None:
    if products.dtype == np.float32:
        squares = np.linalg.eigvalsh(image.T @ image)
        if not squares[-count:][0] * _WIDEST_RATIO_IN_SINGLE**2 > squares[-1]:
            raise PrecisionLost(
                "the terms cancel in float32; ask for fewer components, or centre and scale X",
                by_design=True,
            )


def _orthonormal(columns: HostArray) -> HostArray:
    """Return the Q of a QR factorisation in float64, by Cholesky's method where that is safe."""
    columns = np.asarray(columns, np.float64)
    whiten, condition = _whitening(columns.T @ columns, _TWO_PASSES)
    if whiten is None:
        return np.asarray(linalg.qr(columns, mode="economic", check_finite=False)[0])
    return columns @ whiten if condition < _ONE_PASS else _orthonormal(columns @ whiten)


def _whitening(gram: HostArray, most: float) -> tuple[HostArray | None, float]:
    """Return the inverse of Cholesky's factor unless the condition is past ``most``, and that."""
    sizes = np.sqrt(gram.diagonal())
    if not np.isfinite(scaled := gram / sizes / sizes[:, None]).all():
        return None, np.inf
    values = np.linalg.eigvalsh(scaled)
    if not values[0] * most > values[-1]:
        return None, np.inf
    return np.linalg.inv(np.linalg.cholesky(scaled).T) / sizes[:, None], values[-1] / values[0]
