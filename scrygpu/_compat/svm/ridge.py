"""The steps of KernelRidge, alone and in a search."""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import issymmetric
from scipy.sparse import issparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.svm import answers, costs, ridge
from scrygpu._algorithms.svm.expansion import Expansion
from scrygpu._algorithms.svm.matrix import whole_matrix
from scrygpu._compat.fitted_floats import get_float64, result_dtype, set_floats
from scrygpu._compat.private import common
from scrygpu._compat.shared_fit import Family, Fit, grouped, shared_by
from scrygpu._compat.steps import (
    fitted,
    fitting,
    leave_to_sklearn,
    note_download,
    on_host,
    run,
    why_sklearn,
)
from scrygpu._compat.svm.folds import joined, rows_key
from scrygpu._compat.svm.prediction import routes_for
from scrygpu._compat.svm.private import CALLABLE, why_bypassed
from scrygpu._compat.svm.together import kernel_key
from scrygpu._dispatch.route import SPARSE, Route, by_sklearn
from scrygpu._kernels.svm.matrix import Kernel
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import result_fits
from scrygpu._runtime.memory import memory_bytes
from scrygpu._runtime.program import HostArray

KERNELS = {name: name for name in ("linear", "poly", "rbf", "sigmoid", "precomputed")}
KERNELS["polynomial"] = "poly"
# The matrix and its factor, in float64 if float32 will not do.
_BYTES_FOR_AN_ENTRY = 16
_ODD = "negative weights or alphas, and odd shapes, are CPU-only; pass an alpha for each target"

Matrix = Callable[[Kernel, HostArray], HostArray]


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, matrix: Matrix | None = None
) -> None:
    """Fit. A search gives ``matrix``, which returns the kernel of the checked rows."""
    with fitting(estimator) as e:
        note_download(X, "the solution is refined on the CPU")
        X, y, sample_weight = map(on_host, (X, y, sample_weight))
        _check_fits(e, X)
        vars(e).pop("_float64", None)
        plain: Callable[[], Any] = partial(KernelRidge.fit, e, X, y, sample_weight)
        if reason := _why_plain(e, X):
            leave_to_sklearn(e, "fit", reason, plain)
            return
        X, y = validate_data(e, X, y, multi_output=True, y_numeric=True)
        is_weighed = sample_weight is not None
        weights = common.check_sample_weight(sample_weight, X) if is_weighed else np.ones(len(X))
        alphas, kernel = np.atleast_1d(e.alpha), _kernel_of(e, X)
        if _is_odd(kernel, X, y, alphas, weights):
            leave_to_sklearn(e, "fit", _ODD, plain)
            return
        Y, used = y.reshape(len(y), -1).astype(np.float64), np.flatnonzero(weights)

        def by_us(device: Any) -> None:
            K, coef = (matrix or _matrix)(kernel, X), np.zeros(Y.shape)
            K = K if len(used) == len(K) else K[np.ix_(used, used)]
            each = np.broadcast_to(alphas.astype(np.float64), Y.shape[1:])
            coef[used] = ridge.solve(device, K, Y[used], each, weights[used].astype(np.float64))
            # As scikit-learn's are: one solve promotes its operands, and several fill K's dtype.
            dtype = result_dtype(X)
            dtype = np.result_type(dtype, y.dtype) if np.ptp(alphas) == 0 else dtype
            set_floats(e, dtype, dual_coef_=coef.reshape(y.shape))
            e.X_fit_ = X

        on_gpu, on_cpu = costs.ridge_costs(len(used), len(np.unique(alphas)))
        run(e, "fit", [Route("gpu", on_gpu, by_us), Route("cpu", on_cpu, by_us), by_sklearn(plain)])


def predict(estimator: Any, X: Any) -> Any:
    note_download(X, "its rows are centred on the CPU")
    e, X = fitted(estimator), on_host(X)
    if reason := _why_plain(e, X) or (SPARSE if issparse(e.X_fit_) else None):
        return leave_to_sklearn(e, "predict", reason, partial(KernelRidge.predict, e, X))
    X, coef = validate_data(e, X, reset=False), get_float64(e, "dual_coef_")
    kernel, count = _kernel_of(e, X), len(e.X_fit_)
    if len(coef) != count:
        raise ValueError(f"dual_coef_ has {len(coef)} rows, but X_fit_ has {count}.")
    vectors = np.arange(count) if kernel.name == "precomputed" else np.asarray(e.X_fit_)
    weights = coef.reshape(count, -1).T
    model = answers.Model(Expansion(kernel, vectors, weights, np.array([0, count])), np.zeros(1))
    given = np.result_type(result_dtype(X), result_dtype(np.asarray(e.X_fit_)))
    dtype = np.result_type(given, np.asarray(e.dual_coef_).dtype)

    def by_us(device: Any) -> HostArray:
        out = np.empty((len(X), len(weights)), dtype)
        return answers.values(device, model, X, np.asarray, out).reshape(len(X), *coef.shape[1:])

    return run(e, "predict", routes_for(model, X, by_us, given))


def _why_plain(e: Any, X: Any) -> str | None:
    if callable(e.kernel):
        return CALLABLE
    if e.kernel not in KERNELS:
        return f"kernel={e.kernel!r} is CPU-only; kernel='rbf' can use the GPU"
    return why_sklearn(common, X) or why_bypassed(e, "_get_kernel")


def _is_odd(kernel: Kernel, X: HostArray, y: Any, alphas: HostArray, weights: HostArray) -> bool:
    """Whether scikit-learn must word the error, or fall back on least squares."""
    if issparse(y) or y.dtype.kind not in "biuf" or alphas.dtype.kind not in "iuf":
        return True
    if kernel.name == "precomputed" and X.shape[0] != X.shape[1]:
        return True
    if alphas.shape not in ((1,), y.shape[1:]) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        return True
    return bool(weights.min() < 0 or not weights.any() or not (alphas.all() or weights.all()))


def _kernel_of(e: Any, X: HostArray) -> Kernel:
    gamma = 1 / X.shape[1] if e.gamma is None else e.gamma
    return Kernel.of(KERNELS[e.kernel], gamma, e.degree, e.coef0)


def _matrix(kernel: Kernel, X: HostArray) -> HostArray:
    if kernel.name == "precomputed":
        K = np.asarray(X, np.float64)
        # scikit-learn reads only the upper triangle.
        return K if issymmetric(K) else np.where(np.tri(len(K), dtype=bool), K.T, K)
    return whole_matrix(CPU, kernel, X, X, np.float64)


def _check_fits(e: Any, X: Any) -> None:
    shape = getattr(X, "shape", None) or [len(X) if isinstance(X, list | tuple) else 0]
    if not result_fits(nbytes := _BYTES_FOR_AN_ENTRY * shape[0] ** 2):
        raise MemoryError(
            f"{type(e).__name__}.fit: the kernel matrix of {shape[0]:,} rows and its factor would "
            f"take {nbytes / 2**30:,.1f} GiB, but this process can have "
            f"{memory_bytes() / 2**30:,.1f} GiB. Use SVR, or Ridge after sklearn's Nystroem."
        )


def _fit_together(fits: Sequence[Fit]) -> None:
    def key(one: Fit) -> Any:
        return kernel_key(one.estimator), rows_key(one, one.estimator.kernel)

    for group in grouped(fits, key):
        matrices = _SharedMatrix(group)
        with shared_by(group):
            for one in group:
                before = one.seconds["fit"]
                with one.alone():
                    matrix = partial(matrices.of, one)
                    fit(one.estimator, one.train.X, one.y, **one.params, matrix=matrix)
                one.seconds["fit"] = before  # the group's time is shared out instead


class _SharedMatrix:
    """One kernel's matrix over all the rows of some fits, computed when the first needs it."""

    def __init__(self, fits: list[Fit]) -> None:
        self._fits = fits
        self._whole = functools.cache(self._compute)

    def of(self, one: Fit, kernel: Kernel, X: HostArray) -> HostArray:
        if (found := self._whole(kernel)) is None:
            return _matrix(kernel, X)
        K, rows = found[0], found[1][one]
        is_whole = np.array_equal(rows, np.arange(len(K)))
        return K if is_whole else K[np.ix_(rows, rows)]

    def _compute(self, kernel: Kernel) -> tuple[HostArray, dict[Fit, HostArray]] | None:
        try:
            folds = {id(one.train): one.train.X for one in self._fits}
            folds = {key: np.asarray(on_host(X), np.float64) for key, X in folds.items()}
        except (TypeError, ValueError):
            return None  # another fold's rows are bad, and its own fit will say so
        X, places = joined(self._fits, [folds[id(one.train)] for one in self._fits])
        if not (np.isfinite(X).all() and result_fits(2 * _BYTES_FOR_AN_ENTRY * len(X) ** 2)):
            return None
        return _matrix(kernel, X), dict(zip(self._fits, places, strict=True))


KERNEL_RIDGE = Family(kernel_key, _fit_together, joins_folds=True)
