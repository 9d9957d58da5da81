"""Compares and measures the data that passes between a pipeline's steps."""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse


def is_comparable(X: Any) -> bool:
    """Whether ``X`` is host data that can be copied, and that :func:`are_equal` understands."""
    return type(X) in (np.ndarray, np.memmap, list, tuple) or issparse(X) or hasattr(X, "equals")


def are_equal(X: Any, Y: Any) -> bool:
    """Whether both surely hold the same values in the same form. NaN equals NaN."""
    if X is Y:
        return True
    if type(X) is not type(Y) or getattr(X, "shape", None) != getattr(Y, "shape", None):
        return False
    if issparse(X):
        X, Y = (A if hasattr(A, "indptr") else A.tocsr() for A in (X, Y))
        return all(are_equal(getattr(X, a), getattr(Y, a)) for a in ("indptr", "indices", "data"))
    if isinstance(X, np.ndarray):
        if X.dtype == Y.dtype == object:
            return are_equal(X.ravel().tolist(), Y.ravel().tolist())
        return X.dtype == Y.dtype and np.array_equal(X, Y, equal_nan=X.dtype.kind in "fc")
    if isinstance(X, list | tuple):
        return len(X) == len(Y) and all(map(are_equal, X, Y))
    if isinstance(X, dict):
        return are_equal(list(X.items()), list(Y.items()))
    if hasattr(X, "equals"):
        return bool(X.equals(Y))
    return isinstance(X, str | bytes | int | float | np.generic) and bool(X == Y)


def size_in_bytes(X: Any) -> int:
    """Estimate what a copy of ``X`` takes."""
    if issparse(X):
        return int(12 * X.nnz)
    return 8 * int(math.prod(getattr(X, "shape", None) or (len(X), 100)))
