"""CSR matrices on a device, of which only a few rows at a time are made dense."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scrygpu._kernels.arrays.copy import copy_cost
from scrygpu._runtime.program import Device, DeviceArray, Program
from scrygpu._runtime.shaders import shader

WIDEST_SPARSE = 2**22
"""The most columns whose loops stay within Mesa's limit."""


class DeviceCsr:
    """Room for any ``rows`` rows of ``X``, with repeats unless that is all of them."""

    def __init__(self, device: Device, X: Any, rows: int) -> None:
        entries = X.nnz if rows == X.shape[0] else rows * int(np.diff(X.indptr).max())
        self.device, self.shape = device, (rows, X.shape[1])
        self.starts = device.zeros((rows + 1,), np.intp)
        self.columns, self.values = device.zeros((entries,), np.intp), device.zeros((entries,))

    def write(self, matrix: Any) -> None:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.device.write(self.starts[: len(matrix.indptr)], matrix.indptr)
        self.device.write(self.columns[: matrix.nnz], matrix.indices[: matrix.nnz])
        self.device.write(self.values[: matrix.nnz], matrix.data[: matrix.nnz])


def densify_rows(program: Program, matrix: DeviceCsr, rows: DeviceArray, out: DeviceArray) -> None:
    """Record ``out[m, i] = matrix[rows[m, i]]``."""
    if not program.on_gpu:
        program.call(_densify_rows_numpy, matrix, rows, out)
        return
    tensors = {name: getattr(matrix, name) for name in ("starts", "columns", "values")}
    program.dispatch(
        shader("densify_rows"),
        tensors | {"rows": rows, "out": out},
        rows.size,
        copy_cost(out.size),
        count=rows.shape[1],
        width=out.shape[2],
    )


def _densify_rows_numpy(matrix: DeviceCsr, rows: DeviceArray, out: DeviceArray) -> None:
    whole = csr_array((matrix.values, matrix.columns, matrix.starts), matrix.shape)
    out[...] = whole[rows.ravel()].toarray().reshape(out.shape)
