"""Cheap tests of whether scikit-learn's k-means arithmetic is good enough for some input.

It expands |x - c|² into products, whose error is eps times the squared distance from the origin.
That has to be small beside the squared distances that decide between centres.
"""

import contextlib
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from scrygpu._algorithms.kmeans.nearest import first_copies
from scrygpu._algorithms.kmeans.sparse_matrix import without_empty_columns
from scrygpu._runtime.host import single_threaded_blas
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

LONG_SUM = 2**16
"""The most float32 terms that are left to be added one by one whatever their values."""

_SAMPLE, _SPARSE_SAMPLE, _FEW_CENTRES = 64, 16, 3
_NARROW, _WIDE = 16, 256
_GAPS_AT_ONCE = 2**18
# No BLAS shares a product of this few terms among threads.
_UNTHREADED_PRODUCT = 2**16
_NOISE = 2.0**-36
_FAR_OFFSET = 2.0**20
# The most that the error may be of those squared distances, by the size of the dtype.
_TOLERANCE = {4: 1e-4, 8: 1e-9}


def dtype_for_fit(X: HostArray, n_clusters: int) -> np.dtype[Any] | None:
    """Return the narrowest dtype in which scikit-learn can cluster X, if there is one."""
    # Of a few wide rows, a full sample would cost a good part of the fit.
    count = _SAMPLE if X.shape[1] <= _WIDE else min(_SAMPLE, max(_SAMPLE // 4, len(X) // 16))
    sample = (X[_spread_rows(len(X), count)] if len(X) > count else X).astype(float, copy=False)
    with np.errstate(all="ignore"):
        # The mean of all rows, because a single sentinel drags scikit-learn's origin away.
        offsets = sample - np.ones(len(X), X.dtype) @ X / len(X)
        extent = _typical_square(offsets)
        detail = _cluster_size(_squares_between(sample, offsets), X.shape[1], n_clusters)
        if X.dtype == np.float32:
            fine = _resolves(X.dtype, extent, detail) and np.isfinite(np.vdot(X, X))
            if fine and not _sums_drift(sample, len(X) / n_clusters, extent / detail):
                return X.dtype
            extent = _typical_square(sample - X.mean(axis=0, dtype=np.float64))
    wide = np.dtype(np.float64)
    return wide if _resolves(wide, extent, detail) else None


def dtype_for_sparse(X: Any, centres: HostArray | None = None) -> np.dtype[Any]:
    """Return the dtype in which scikit-learn can cluster CSR rows, or assign them to ``centres``.

    It cannot centre them, so one column far from zero, such as a year, swamps float32.
    """
    if X.dtype != np.float32:
        own: np.dtype[Any] = X.dtype
        return own
    if centres is None:
        points = without_empty_columns(X[_spread_rows(X.shape[0], _SPARSE_SAMPLE)])[0].toarray()
    else:
        points = centres[:_FEW_CENTRES].astype(np.float32, copy=False)
    return np.dtype(np.float32 if centres_for_products(points) else np.float64)


def without_far_offsets(X: HostArray) -> tuple[HostArray, HostArray]:
    """Return X less an origin, and that origin. X is copied only if the origin is not zero.

    Centres are rounded to the last place of their offset, which in a column far from zero moves
    the boundaries between them. Such a column's values are so close that they subtract exactly.
    """

    def are_far(rows: HostArray) -> HostArray:
        with np.errstate(over="ignore"):
            ranges = np.ptp(rows, axis=0)
        return np.asarray(ranges < np.abs(rows[0]) / _FAR_OFFSET)

    origin = np.zeros(X.shape[1])
    # Float32 values leave float64 digits to spare.
    if X.dtype == np.float64:
        columns = np.flatnonzero(are_far(X[:: max(1, len(X) // _SAMPLE)]))
        suspects = X[:, columns]
        columns = columns[are_far(suspects) & (suspects != suspects[0]).any(axis=0)]
        origin[columns] = X[0, columns]
    return X - origin if origin.any() else X, origin


def is_worth_vetting(rows: int, centres: int) -> bool:
    """Whether :func:`products_can_assign` takes little time beside assigning the rows."""
    return rows >= min(max(centres, 16), 128) * centres


def centres_for_products(centres: HostArray) -> tuple[HostArray, HostArray | None] | None:
    """Return the centres' numbers and an origin with which plain products can assign rows, if any.

    Later copies of a centre are left out, as they win no tie. An origin costs a pass over the rows,
    and so is only for narrow ones in float64, whose exact search is slowest beside scikit-learn's.
    """
    if products_can_assign(centres):
        return np.arange(len(centres)), None
    numbers = first_copies(centres)
    if len(numbers) < len(centres) and products_can_assign(centres[numbers]):
        return numbers, None
    if centres.dtype == np.float64 and centres.shape[1] <= _NARROW:
        origin = np.sort(centres, axis=0)[len(centres) // 2]
        with np.errstate(over="ignore"):
            if products_can_assign(centres[numbers] - origin):
                return numbers, origin
    return None


def products_can_assign(centres: HostArray) -> bool:
    """Whether products in the centres' dtype, with no centring, can tell them apart."""
    wide, is_small = centres.astype(np.float64), len(centres) * centres.size <= _UNTHREADED_PRODUCT
    # BLAS's threads would go on spinning, on the cores that scikit-learn's need next.
    with (
        np.errstate(all="ignore"),
        contextlib.nullcontext() if is_small else single_threaded_blas(),
    ):
        sizes = np.einsum("ij,ij->i", wide, wide)
        for part in spans(len(wide), max(_SAMPLE, _GAPS_AT_ONCE // len(wide))):
            gaps = np.add.outer(sizes[part], sizes) - 2 * wide[part] @ wide.T
            np.fill_diagonal(gaps[:, part], np.inf)
            if not _resolves(centres.dtype, sizes[part], gaps.min(axis=1)):
                return False
    return True


def _spread_rows(rows: int, count: int) -> HostArray:
    # Steps of the golden ratio fall in with no period in the rows.
    return (np.arange(count) * 0.6180339887 % 1 * rows).astype(np.intp)


def _resolves(dtype: np.dtype[Any], extent: HostArray | float, detail: HostArray | float) -> bool:
    limits = np.finfo(dtype)
    eps, tiny, largest = float(limits.eps), float(limits.tiny), float(limits.max)
    precise = eps * extent + tiny / eps <= _TOLERANCE[dtype.itemsize] * detail
    return bool(np.all(precise & (extent < largest * eps)))


def _typical_square(offsets: HostArray) -> float:
    return float(np.median(np.einsum("ij,ij->i", offsets, offsets)))


def _squares_between(sample: HostArray, offsets: HostArray) -> HostArray:
    """Return the sample's squared distances, by products of its offsets where those will do."""
    if sample.shape[1] <= _WIDE:
        return np.asarray(cdist(sample, sample, "sqeuclidean"))
    products = offsets @ offsets.T
    sizes = np.add.outer(products.diagonal(), products.diagonal())
    squares: HostArray = sizes - 2 * products
    measured = np.zeros(len(sample), bool)
    for row, is_lost in enumerate(~(squares > _NOISE * sizes)):
        is_lost[row] = False
        if is_lost.any() and not measured[row]:
            # Rows this close together are measured again, as offsets from one of them.
            near = np.flatnonzero(is_lost | (np.arange(len(sample)) == row))
            own = sample[near] - sample[row]
            products = own @ own.T
            lengths = products.diagonal()
            sums = np.add.outer(lengths, lengths)
            gaps = sums - 2 * products
            squares[np.ix_(near, near)] = np.where(gaps > _NOISE * sums, gaps, 0)
            measured[near] = True
    return squares


def _cluster_size(squares: HostArray, width: int, n_clusters: int) -> float:
    """Estimate the squared distance across a cluster from a sample's near neighbours."""
    count = len(squares)
    squares[squares == 0] = np.inf
    squares.sort(axis=1)
    near = squares[:, count // (4 * n_clusters)]
    near = np.where(np.isinf(near), squares[:, 0], near)
    # The lower quartile, so that a minority of tight clusters counts.
    return float(np.sort(near)[count // 4] * min(1, count / n_clusters) ** (2 / width))


def _sums_drift(sample: HostArray, terms: float, ratio: float) -> bool:
    """Whether roundings stop cancelling, as when terms repeat or differ by under a last place."""
    if terms <= LONG_SUM:
        return False
    steps = np.diff(np.sort(sample, axis=0), axis=0)
    repeats = (steps == 0).mean(axis=0)
    return bool(((repeats > 0.5) & (repeats < 1)).any() or terms**2 * max(ratio, 1) > 2.0**42)
