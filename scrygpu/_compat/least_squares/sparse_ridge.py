"""Ridge's fit of a sparse matrix: conjugate gradients on a GPU, or else scikit-learn's."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import Ridge
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.least_squares.sparse_ridge import SparseRidge, fit_costs
from scrygpu._compat.fitted_floats import result_dtype, set_floats
from scrygpu._compat.private import common
from scrygpu._compat.steps import run, why_sklearn
from scrygpu._dispatch.route import Route, by_sklearn, refusal
from scrygpu._dispatch.sparse_rows import as_csr
from scrygpu._runtime.errors import PrecisionLost, Unsupported


def serves(e: Any, X: Any, y: Any) -> bool:
    return isinstance(e, Ridge) and issparse(X) and X.ndim == 2 and not why_sklearn(common, y)


def fit(e: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fill a working copy. Each route checks the input, so that none is checked twice."""
    dtype, widen = result_dtype(X), False

    def on_gpu(gpu: Any) -> None:
        nonlocal widen
        checks = {"accept_sparse": ["csr", "csc", "coo"], "multi_output": True, "y_numeric": True}
        matrix, targets = validate_data(e, X, y, **checks)
        weights = sample_weight
        if weights is not None:
            weights = common.check_sample_weight(weights, matrix, dtype=np.float64)
            if weights.min() < 0 or not weights.any():
                raise Unsupported("negative or all-zero weights are CPU-only; check sample_weight")
        columns = np.asarray(targets, np.float64).reshape(len(targets), -1)
        alphas = np.ravel(np.asarray(e.alpha, float))
        if len(alphas) not in (1, columns.shape[1]):
            Ridge.fit(e, X, y, sample_weight)  # which words the error
        try:
            with np.errstate(all="ignore"):
                problem = SparseRidge(as_csr(matrix), columns, weights, centred=e.fit_intercept)
                coef, intercept = problem.solve(
                    gpu, np.broadcast_to(alphas, columns.shape[1]), e.tol, e.max_iter
                )
        except PrecisionLost:
            widen = dtype == np.float32
            raise
        store(
            coef[:, 0] if coef.shape[1] == 1 else coef.T,
            intercept[0] if targets.ndim == 1 else intercept,
        )

    def on_cpu() -> None:
        if widen:
            Ridge.fit(e, as_csr(X, canonical=True).astype(np.float64), y, sample_weight)
            store(e.coef_, e.intercept_)
        else:
            Ridge.fit(e, X, y, sample_weight)

    def store(coef: Any, intercept: Any) -> None:
        intercept = intercept if e.fit_intercept else 0.0
        set_floats(e, dtype, coef_=coef, intercept_=intercept, n_iter_=None, solver_="sparse_cg")

    shape: tuple[int, ...] = getattr(y, "shape", ())
    there, here = fit_costs(X, max(1, shape[1]) if len(shape) == 2 else 1, e.max_iter)
    gpu_route = Route("gpu", there, on_gpu, refusal=refusal(_unsupported(e)))
    run(e, "fit", [gpu_route, by_sklearn(on_cpu, here)], threshold="sparse")


def _unsupported(e: Any) -> str | None:
    if e.positive:
        return "positive=True is CPU-only; leave it out to use the GPU"
    if e.solver not in ("auto", "sparse_cg"):
        return f"solver={e.solver!r} is CPU-only; set solver='auto' to use the GPU"
    if not (np.isfinite(alphas := np.asarray(e.alpha, float)) & (alphas >= 0)).all():
        return "a negative or infinite alpha is CPU-only; check alpha"
    return None
