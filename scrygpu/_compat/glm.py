"""LogisticRegression."""

import contextlib
from typing import Any, Self

import numpy as np
from sklearn import linear_model as plain
from sklearn.utils import check_array, check_X_y, column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from scrygpu._algorithms.glm.logistic import LogisticSolver, Standardised, is_badly_scaled
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error, why_not_dense
from scrygpu._compat.fitted_floats import get_float64, result_dtype, set_floats
from scrygpu._compat.legacy import (
    CALLBACK_STATE,
    LOGISTIC_ADVICE,
    check_lbfgs_result,
    check_sample_weight,
    has_callbacks,
    logistic_callbacks,
    validate_parameters,
)
from scrygpu._compat.linear_prediction import linear_scores
from scrygpu._dispatch.legacy import Job, fall_back, give_up_on_gpu, place, reason_for
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import DeviceFaultError
from scrygpu._runtime.program import Device, HostArray

# Placement cannot know when a fit will converge, so it counts on no more evaluations than this.
_EVALUATIONS_COUNTED_ON = 40


class LogisticRegression(DropIn, plain.LogisticRegression):
    """Binary and multinomial logistic regression, on any GPU.

    It has the parameters, attributes and methods of
    :class:`sklearn.linear_model.LogisticRegression`. The "lbfgs" solver has a GPU kernel, for an
    L2 penalty or none. scikit-learn serves the other solvers, and the CPU.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [5], [6]], list("aabb")).predict([[4]]).tolist()
    ['b']
    """

    __module__ = "scrygpu.linear_model"
    _parameter_constraints = plain.LogisticRegression._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            penalty=penalty,
            C=C,
            l1_ratio=l1_ratio,
            dual=dual,
            tol=tol,
            fit_intercept=fit_intercept,
            intercept_scaling=intercept_scaling,
            class_weight=class_weight,
            random_state=random_state,
            solver=solver,
            max_iter=max_iter,
            verbose=verbose,
            warm_start=warm_start,
            n_jobs=n_jobs,
        )
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients. An error keeps the earlier fit."""
        op = f"{type(self).__name__}.fit"
        with unchanged_on_error(self):
            validate_parameters(self)
            job = Job(op, "logistic", Cost(), cpu_method="scikit-learn")
            job.unsupported = why_not_dense(X) or self._unsupported()
            if not job.unsupported:
                job.cost, job.itemsize = self._cost(X, y)
            in_blocks = not job.unsupported and _is_mapped_but_would_be_copied(X)
            if in_blocks:
                job.cpu_method = "float64 blocks of the memory map"
            if (device := place(job, self.device)).is_gpu or in_blocks:
                self._fit_by_own_solver(op, device, X, y, sample_weight)
            else:
                self._fit_on_cpu(X, y, sample_weight, careful=not job.unsupported)
        return self

    def decision_function(self, X: Any) -> Any:
        """Return each class's score, or for two classes the second one's."""
        by_sklearn = super().decision_function
        scores = linear_scores(self, "decision_function", X, lambda: by_sklearn(X))
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def _unsupported(self) -> str | None:
        return None if self.solver == "lbfgs" else f"solver={self.solver!r} has no GPU kernel"

    def _cost(self, X: Any, y: Any) -> tuple[Cost, int]:
        """Estimate the work before validation, which small fits should go through only once."""
        rows = width = outputs = 1
        with contextlib.suppress(TypeError, ValueError):
            rows, width = X.shape if hasattr(X, "shape") else (len(X), len(next(iter(X), ())))
            classes = len(set(np.asarray(y).ravel()[:: 1 + rows // 1000].tolist()))
            outputs = classes if classes > 2 else 1
        evaluation = matmul_cost(1, rows, width, outputs) * 2 + Cost(dispatches=3, readbacks=1)
        cost = evaluation * min(self.max_iter, _EVALUATIONS_COUNTED_ON)
        itemsize = 4 if getattr(X, "dtype", None) == np.float32 else 8
        return cost + Cost(transfer_bytes=8 * rows * width), itemsize

    def _fit_on_cpu(self, X: Any, y: Any, sample_weight: Any, *, careful: bool) -> None:
        """Float32 stalls early on features that are far from unit size, so those get float64."""
        single = careful and _becomes_float32(X)
        widen = single and np.size(X) > 0 and is_badly_scaled(np.asarray(X))
        super().fit(X.astype(np.float64) if widen else X, y, sample_weight=sample_weight)
        self.device_, self._float64 = "cpu", {}
        if widen:
            set_floats(self, np.dtype(np.float32), coef_=self.coef_, intercept_=self.intercept_)

    def _fit_by_own_solver(
        self, op: str, device: Device, given: Any, y: Any, sample_weight: Any
    ) -> None:
        # Under a tolerance that any point meets, scikit-learn's fit checks everything, gives its
        # warnings and finds the starting point, for the price of one evaluation.
        start = self._twin(tol=1e300, verbose=0)
        for name in CALLBACK_STATE:
            start.__dict__.pop(name, None)
        shown = given, y, sample_weight
        if mapped := isinstance(given, np.memmap):
            # It might copy the whole map, so it sees only a few rows of each class.
            X, y = check_X_y(given, y, estimator=self)
            rows = np.repeat(np.unique(y, return_index=True)[1], 3)
            shown = X[rows], y[rows], None
        with np.errstate(all="ignore"):
            super(LogisticRegression, start).fit(*shown)
        if not mapped:
            X = check_array(given, dtype=[np.float64, np.float32], ensure_all_finite=False)
        data, y = Standardised.of(X), column_or_1d(y)
        C = np.inf if self.penalty is None else self.C

        if np.isfinite(data.size).all():
            try:
                self._descend(op, device, start, data, y, sample_weight, C)
                return
            except DeviceFaultError as error:
                cpu = give_up_on_gpu(op, reason_for(error))
            if _is_mapped_but_would_be_copied(given):
                self._descend(op, cpu, start, data, y, sample_weight, C)
                return
        else:
            fall_back(op, self.device, "the squares of these values go beyond float64's range")
        # The same problem, spelt so that the warnings do not come again.
        quiet = self._twin(penalty="deprecated", C=C, l1_ratio=0.0, n_jobs=None)
        quiet._fit_on_cpu(given, y, sample_weight, careful=True)
        self._adopt(quiet)

    def _descend(
        self,
        op: str,
        device: Device,
        start: Self,
        data: Standardised,
        y: HostArray,
        sample_weight: Any,
        C: float,
    ) -> None:
        weights = self._row_weights(start.classes_, data.X, y, sample_weight)
        total = len(data) if weights is None else float(weights.sum())
        solver = LogisticSolver(
            device,
            data,
            np.searchsorted(start.classes_, y),
            weights,
            len(start.coef_),
            strength=1 / (C * total),
            fit_intercept=self.fit_intercept,
        )
        first = np.vstack([get_float64(start, "coef_").T, get_float64(start, "intercept_")])
        self._adopt(start)
        self.device_ = device.kind
        with logistic_callbacks(self, data.X, y, sample_weight, weights, first) as report:
            # Callbacks cannot unhear an iteration, so a fit that has them never starts again.
            watched = has_callbacks(self)
            result = solver.solve(op, first, self.tol, self.max_iter, report, resumes=watched)
            self.device_ = "cpu" if result.get("fault") else device.kind
            iterations = check_lbfgs_result(result, self.max_iter, LOGISTIC_ADVICE)
            self.n_iter_ = np.array([iterations], np.int32)
            set_floats(self, result_dtype(data.X), coef_=result.x[:-1].T, intercept_=result.x[-1])

    def _adopt(self, fitted: Self) -> None:
        """Take a copy's fitted state, but not its parameters."""
        params = self._plain_params()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted), **params)

    def _row_weights(
        self, classes: HostArray, X: HostArray, y: HostArray, sample_weight: Any
    ) -> HostArray | None:
        if sample_weight is None and self.class_weight is None:
            return None
        weights: HostArray = check_sample_weight(sample_weight, X, dtype=np.float64, copy=True)
        by_class = compute_class_weight(
            self.class_weight, classes=classes, y=y, sample_weight=weights
        )
        weights *= by_class[np.searchsorted(classes, y)]
        return weights


def _is_mapped_but_would_be_copied(X: Any) -> bool:
    if not (isinstance(X, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        return False
    as_is = X.dtype == np.float64 or (X.dtype == np.float32 and not is_badly_scaled(X))
    return not (as_is and X.flags.c_contiguous)


def _becomes_float32(X: Any) -> bool:
    """Whether scikit-learn would fit this matrix in float32."""
    if len(getattr(X, "shape", ())) != 2:
        return False
    if isinstance(X, np.ndarray):
        return bool(X.dtype == np.float32)
    dtypes = list(getattr(X, "dtypes", ()))
    numeric = bool(dtypes) and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes)
    return numeric and np.result_type(*dtypes) == np.float32
