"""Kernel ridge: a Cholesky factor in float32, and iterative refinement in float64."""

from typing import cast

import numpy as np
from scipy.linalg import lapack, solve_triangular

from scrygpu._kernels.products.matmul import Epilogue, matmul
from scrygpu._kernels.products.padding import padded_zeros, read_padded, write_padded
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import Device, HostArray, Program
from scrygpu._runtime.tensor import Tensor

PANEL = 512
_EPS = float(np.finfo(np.float64).eps)
_MOST_STEPS = 30
# Below these, a float32 factor saves less than its refinement takes.
_LEAST_ROWS, _ROWS_FOR_A_TARGET = 1500, 100
# Of the matrix's trace: with less on the diagonal, float32 seldom gets anywhere.
_LEAST_SHIFT = 1e-7
_ROUGH = "float32 cannot factor this kernel, or alpha is too small; scale X, or raise alpha"
_SINGULAR = "the kernel matrix is singular or indefinite; raise alpha"


def solve(
    device: Device, K: HostArray, Y: HostArray, alphas: HostArray, weights: HostArray
) -> HostArray:
    """Solve (K + alpha / weights) c = y for each column of ``Y``. It leaves ``K`` as it is."""
    coef = np.empty(Y.shape)
    for alpha in np.unique(alphas):
        own = np.flatnonzero(alphas == alpha)
        coef[:, own] = _solve(device, K, Y[:, own], alpha / weights)
    return coef


def _solve(device: Device, K: HostArray, Y: HostArray, shift: HostArray) -> HostArray:
    scale = 1 / np.sqrt(np.maximum(np.abs(K.diagonal() + shift), 1e-300))
    if device.is_gpu:
        factor = _factor_on_gpu(cast(GpuDevice, device), K, shift, scale)
        if factor is None or (coef := _refined(K, Y, shift, scale, factor)) is None:
            raise PrecisionLost(_ROUGH)
        return coef
    is_large = len(K) >= max(_LEAST_ROWS, _ROWS_FOR_A_TARGET * Y.shape[1])
    if is_large and (shift * scale**2).min() > _LEAST_SHIFT * len(K):
        factor, failed = lapack.spotrf(_scaled(K, shift, scale, np.float32), True, False, True)
        if not failed and (coef := _refined(K, Y, shift, scale, factor)) is not None:
            return coef
        del factor
    factor, failed = lapack.dpotrf(_scaled(K, shift, scale, np.float64), True, False, True)
    if failed or not factor.diagonal().min() > np.sqrt(len(K) * _EPS):
        raise PrecisionLost(_SINGULAR)
    return np.asarray(scale[:, None] * lapack.dpotrs(factor, scale[:, None] * Y, True)[0])


def _scaled(K: HostArray, shift: HostArray, scale: HostArray, dtype: type) -> HostArray:
    """Return the shifted matrix with a unit diagonal, as a lower triangle in Fortran's order."""
    out: HostArray = np.zeros(K.shape, dtype)
    for own in spans(len(K), 64):
        out[own, own.start :] = _scaled_rows(K, shift, scale, own)
    return out.T


def _scaled_rows(K: HostArray, shift: HostArray, scale: HostArray, own: slice) -> HostArray:
    rows: HostArray = K[own, own.start :] * scale[own.start :]
    rows *= scale[own, None]
    # Products of tiny entries would be slow subnormals.
    rows[np.abs(rows) < 1e-18] = 0
    rows[np.diag_indices(len(rows))] += shift[own] * scale[own] ** 2
    return rows


@np.errstate(over="ignore", invalid="ignore")
def _refined(
    K: HostArray, Y: HostArray, shift: HostArray, scale: HostArray, factor: HostArray
) -> HostArray | None:
    """Return the solution once its residual is as small as float64's own, or None if it stalls."""
    scale, coef, residual = scale[:, None], np.zeros(Y.shape), Y
    size = np.abs(scale * Y).max(axis=0)
    for _ in range(_MOST_STEPS):
        unit = np.where(size > 0, size, 1)
        step = lapack.spotrs(factor, (scale * residual / unit).astype(np.float32), True)[0]
        coef += scale * unit * step
        residual = Y - K @ coef - shift[:, None] * coef
        before, size = size, np.abs(scale * residual).max(axis=0)
        # With a unit diagonal no entry is above 1, so this is what the product's rounding leaves.
        is_done = size <= 4 * _EPS * np.abs(coef / scale).sum(axis=0)
        if is_done.all():
            return coef
        if not (is_done | (size < 0.5 * before)).all():
            break
    return None


def _factor_on_gpu(
    gpu: GpuDevice, K: HostArray, shift: HostArray, scale: HostArray
) -> HostArray | None:
    """Factor a panel of columns at a time. The GPU does the products, and the host the diagonal."""
    count, cuts = len(K), list(spans(len(K), PANEL))
    panels: list[Tensor] = [padded_zeros(gpu, (count - c.start, c.stop - c.start)) for c in cuts]
    room, inverse = (padded_zeros(gpu, (n, panels[0].shape[1])) for n in panels[0].shape)
    factor = np.zeros(K.shape, np.float32, order="F")
    for own, panel in zip(cuts, panels, strict=True):
        (height, width), program = panel.shape, Program(gpu)
        # The negated panel, since a product can only be added.
        negated = np.zeros((height, room.shape[1]), np.float32)
        negated[:, :width] = -_scaled_rows(K, shift, scale, own).T
        write_padded(gpu, room[:height], negated)
        for earlier, done in zip(cuts[: own.start // PANEL], panels, strict=False):
            below = done[None, own.start - earlier.start :]
            target = room[None, :height, :width]
            matmul(program, below, below[:, :width].mT, target, Epilogue(accumulate=True))
        program.run()
        corner = -read_padded(gpu, room[:width])[0][:, :width].astype(np.float64)
        corner, failed = lapack.dpotrf(corner, True)
        if failed or not np.isfinite(corner).all():
            return None
        padded = np.zeros(inverse.shape)
        padded[:width, :width] = -solve_triangular(corner, np.eye(width), lower=True).T
        write_padded(gpu, inverse, padded)
        program = Program(gpu)
        matmul(program, room[None, :height, :width], inverse[None, :width, :width], panel[None])
        program.run()
        factor[own, own] = corner
    for own, panel in zip(cuts[:-1], panels, strict=False):
        factor[own.stop :, own] = read_padded(gpu, panel[PANEL:])[0]
    return factor
