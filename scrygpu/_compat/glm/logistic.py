"""The steps of LogisticRegression."""

import contextlib
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import issparse
from sklearn import config_context
from sklearn import linear_model as plain
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_X_y, validate_data

from scrygpu._algorithms.glm.logistic import LogisticSolver, Report, fit_costs
from scrygpu._algorithms.glm.scaling import is_badly_scaled
from scrygpu._compat.fitted_floats import get_float64, result_dtype, set_floats
from scrygpu._compat.glm import callbacks, parameters
from scrygpu._compat.linear_prediction import linear_labels, linear_scores
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames, common
from scrygpu._compat.progress import has_callbacks
from scrygpu._compat.steps import fitted, fitting, lending_state, on_device, run, why_sklearn
from scrygpu._dispatch.route import Route, by_sklearn, no_gpu
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import DeviceError, Unsupported
from scrygpu._runtime.host import one_blas_pool
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

Model = TypeVar("Model")

# Our solver takes a larger matrix: it needs no copy, and far fewer steps on such features.
_MOST_WIDENED = 2**14

private = PrivateNames(
    advice="linear_model._logistic:_LOGISTIC_SOLVER_CONVERGENCE_MSG",
    check_result="utils.optimize:_check_optimize_result",
)


def fit(estimator: Model, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]) -> Model:
    """Fit by our solver on a GPU and where X would be copied, and otherwise by scikit-learn's."""
    with fitting(estimator) as own, contextlib.ExitStack() as hooks:
        e = hooks.enter_context(lending_state(own, estimator)) if has_callbacks(own) else own
        reason = why_sklearn(private) or parameters.why_no_kernel(e, y)
        if metadata and not reason:
            reason = "metadata for callbacks is CPU-only; leave it out to use the GPU"
        reason = reason or (callbacks.private.missing if has_callbacks(e) else None)
        if reason:
            call = by_sklearn(lambda: _fit_by_sklearn(e, X, y, sample_weight, **metadata))
            run(e, "fit", [no_gpu(reason), call])
        else:
            _Fit(e, X, y, sample_weight, hooks).execute()
    return estimator


def decision_function(estimator: Any, X: Any) -> Any:
    """Return each class's score, or for two classes the second one's."""
    by_parent = plain.LogisticRegression.decision_function
    scores = linear_scores(estimator, "decision_function", X, lambda: by_parent(estimator, X))
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


def predict(estimator: Any, X: Any) -> Any:
    """Return float64's likeliest classes, unless a subclass has scores of its own."""
    by_parent = partial(classify, estimator, "predict", X)
    scoring = getattr(estimator.decision_function, "__func__", None)
    if not getattr(scoring, "__module__", "").startswith(("scrygpu.", "sklearn.")):
        return by_parent()
    return linear_labels(estimator, X, by_parent)


def classify(estimator: Any, method: str, X: Any) -> Any:
    """Call one of scikit-learn's methods that build on ``decision_function``."""
    is_plain = isinstance(getattr(estimator, "classes_", None), np.ndarray)
    e = estimator if is_plain else fitted(estimator)
    return getattr(plain.LogisticRegression, method)(e, X)


class _Fit:
    """One L-BFGS fit. The first route to run checks the input, so that it is checked once."""

    def __init__(
        self, e: Any, X: Any, y: Any, sample_weight: Any, hooks: contextlib.ExitStack
    ) -> None:
        self.e, self.given, self.y, self.sample_weight, self.hooks = e, X, y, sample_weight, hooks
        self.X: Any = on_device(e, X, reset=True) or X
        self.is_checked = False
        self.solver: LogisticSolver | None = None
        self.report: Report | None = None

    def execute(self) -> None:
        e, X, (cost, on_cpu) = self.e, self.X, self._costs()
        # A fit that callbacks follow may turn out to be resumed, and so not scikit-learn's.
        method = "" if has_callbacks(e) else "scikit-learn"
        solve = self._solve_as_job if e.verbose and SKLEARN_VERSION < (1, 8) else self._solve
        routes = [Route("gpu", cost, solve), by_sklearn(self._finish_on_cpu, on_cpu, method)]
        if _is_mapped_but_would_be_copied(X):
            routes.insert(1, Route("cpu", on_cpu, solve, "the memory map without a copy"))
        if result := run(e, "fit", routes, X):
            count = private.check_result("lbfgs", result, e.max_iter, private.advice)
            e.n_iter_, bias = np.array([count], np.int32), result.x[-1]
            if SKLEARN_VERSION >= (1, 10):
                e.solver_, bias = "lbfgs", bias - bias.mean() * (len(bias) > 1)
            dtype = result_dtype(self.X) if parameters.KEEPS_FLOAT32 else np.dtype(float)
            set_floats(e, dtype, coef_=result.x[:-1].T, intercept_=bias)

    def _costs(self) -> tuple[Cost, Cost]:
        X, rows, width, classes = self.X, 1, 1, 2
        with contextlib.suppress(TypeError, ValueError):
            rows, width = X.shape if hasattr(X, "shape") else (len(X), len(next(iter(X), ())))
            classes = len(set(np.asarray(self.y).ravel()[:: 1 + rows // 1000].tolist()))
        is_matrix = len(getattr(X, "shape", ())) == 2
        return fit_costs(X if is_matrix else None, (rows, width), classes, self.e.max_iter)

    def _solve_as_job(self, device: Device) -> Any:
        """Solve under joblib, whose line is the log of scikit-learn 1.6 and 1.7."""
        jobs = iter([delayed(self._solve)(device)])  # a list would change the line's padding
        return Parallel(1, verbose=self.e.verbose)(jobs)[0]

    def _solve(self, device: Device) -> Any:
        e = self.e
        if not self.is_checked:
            self._check()
        # Callbacks must hear of each iteration once, so after a fault theirs is the fit to resume.
        if self.solver and self.report:
            return self.solver.solve_in_float64(self.report)
        labels, weights, start = np.searchsorted(e.classes_, self.y), self._weights(), self._start()
        total = len(labels) if weights is None else float(weights.sum())
        self.solver = LogisticSolver(
            self.X,
            labels,
            weights,
            start,
            strength=1 / (parameters.inverse_strength(e) * total),
            fit_intercept=e.fit_intercept,
            tol=e.tol,
            max_iter=e.max_iter,
        )
        try:
            objective = self.solver.objective_on(device)
        except (DeviceError, Unsupported):
            # Bad input gets its error first, with no talk of devices.
            self._check_values()
            raise
        if has_callbacks(e):
            shown = self.given if isinstance(self.X, DeviceMatrix) else self.X
            hooks = callbacks.reporting(e, shown, self.y, self.sample_weight, weights, start)
            self.report = self.hooks.enter_context(hooks)
        report = self.report or (lambda _: False)
        if objective:
            return self.solver.solve(objective, report)
        return self.solver.solve_in_float64(report)

    def _finish_on_cpu(self) -> Any:
        if self.solver and self.report:
            return self.solver.solve_in_float64(self.report)
        e, X = self.e, np.asarray(self.X) if isinstance(self.X, DeviceMatrix) else self.given
        # Float32 stalls early on features that are far from unit size, so those get float64.
        widen = _becomes_float32(X) and X.size > 0
        widen = widen and is_badly_scaled(X if issparse(X) else np.asarray(X))
        if widen and X.size > _MOST_WIDENED and not self.is_checked:
            note_float64_step("float32 stalls on features this large; scale X for a quicker fit")
            return self._solve(CPU)
        respelt = parameters.without_deprecations(e) if self.is_checked else {}
        given = {name: getattr(e, name) for name in respelt}
        vars(e).update(respelt)
        with one_blas_pool():
            _fit_by_sklearn(e, X.astype(np.float64) if widen else X, self.y, self.sample_weight)
        vars(e).update(given)
        if widen:
            set_floats(e, np.dtype(np.float32), coef_=e.coef_, intercept_=e.intercept_)
        return None

    def _check(self) -> None:
        e, X = self.e, self.X
        parameters.check_parameters(e)
        if isinstance(X, DeviceMatrix):
            stand_in = np.broadcast_to(np.float32(0), (len(X), 1))
            _, self.y = check_X_y(stand_in, self.y, estimator=e)
        else:
            dtype = "numeric" if isinstance(X, np.memmap) else [np.float64, np.float32]
            # Measuring dense features shows NaN and infinity, which saves a pass.
            checks = {"dtype": dtype, "ensure_all_finite": not self._defers_values()}
            self.X, self.y = validate_data(e, X, self.y, accept_sparse="csr", **checks)
        check_classification_targets(self.y)
        e.classes_, self.is_checked = np.unique(self.y), True
        if len(e.classes_) < 2:
            self._refuse("there is only one class; check y")

    def _defers_values(self) -> bool:
        return type(self.given) is np.ndarray and self.given.dtype in (np.float32, np.float64)

    def _check_values(self) -> None:
        if self._defers_values():
            assert_all_finite(self.X, estimator_name=type(self.e).__name__, input_name="X")

    def _refuse(self, reason: str) -> None:
        """Raise the error for bad input, which each scikit-learn words in its own way."""
        self._finish_on_cpu()
        raise Unsupported(reason)

    def _start(self) -> HostArray:
        e, classes = self.e, len(self.e.classes_)
        start = np.zeros((e.n_features_in_ + 1, classes if classes > 2 else 1))
        if e.warm_start and getattr(e, "coef_", None) is not None:
            if issparse(e.coef_) or np.shape(e.coef_) != start[:-1].T.shape:
                self._refuse("coef_ has another shape or is sparse; set warm_start=False")
            start[:-1] = get_float64(e, "coef_").T
            start[-1] = get_float64(e, "intercept_") if e.fit_intercept else 0
        return start

    def _weights(self) -> HostArray | None:
        e, y = self.e, self.y
        if self.sample_weight is None and e.class_weight is None:
            return None
        weights: HostArray = common.check_sample_weight(self.sample_weight, y, dtype=np.float64)
        weighted = {"sample_weight": weights} if SKLEARN_VERSION >= (1, 7) else {}
        by_class = compute_class_weight(e.class_weight, classes=e.classes_, y=y, **weighted)
        return np.asarray(weights * by_class[np.searchsorted(e.classes_, y)])


def _fit_by_sklearn(e: Any, X: Any, y: Any, sample_weight: Any, **metadata: Any) -> None:
    with config_context(skip_parameter_validation=True):  # `fitting` has done that
        plain.LogisticRegression.fit(e, X, y, sample_weight=sample_weight, **metadata)
    e._float64 = {}


def _is_mapped_but_would_be_copied(X: Any) -> bool:
    if not (isinstance(X, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        return False
    as_is = X.dtype == np.float64 or (_becomes_float32(X) and not is_badly_scaled(X))
    return not (as_is and X.flags.c_contiguous)


def _becomes_float32(X: Any) -> bool:
    """Whether scikit-learn would fit this matrix in float32."""
    if len(getattr(X, "shape", ())) != 2 or not parameters.KEEPS_FLOAT32:
        return False
    dtypes = list(getattr(X, "dtypes", [getattr(X, "dtype", None)]))
    numeric = bool(dtypes) and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes)
    return numeric and np.result_type(*dtypes) == np.float32
