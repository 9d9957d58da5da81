"""A mixture's fit: checks it, runs EM from each start, and stores the best."""

import inspect
import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mixture import costs
from scrygpu._algorithms.mixture.em import Passes, iterate
from scrygpu._algorithms.mixture.gpu_passes import GpuPasses
from scrygpu._algorithms.mixture.host_passes import HostPasses
from scrygpu._algorithms.mixture.model import Mixture, SingularCovarianceError
from scrygpu._compat.fitted_floats import get_float64, result_dtype, set_floats
from scrygpu._compat.mixture.prediction import answer, gpu_problem, parameters, private, why_plain
from scrygpu._compat.mixture.starts import are_given, draw_starts
from scrygpu._compat.progress import Reporter
from scrygpu._compat.sklearn_warnings import warn_as_sklearn
from scrygpu._compat.steps import fitting, leave_to_sklearn, on_device, on_host, run
from scrygpu._dispatch.route import Route, refusal
from scrygpu._runtime.host import check_result_fits

Estimator = TypeVar("Estimator")

# A GPU's lower bound is off by a few tenths of this.
_LEAST_TOL = 1e-6
_INPUT = {"dtype": [np.float64, np.float32], "ensure_min_samples": 2, "order": "C"}
# Users' handlers and filters match scikit-learn's words.
_ILL_DEFINED = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data."
)
_NOT_CONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, or increase "
    "max_iter, tol, or check for degenerate data."
)


class _Outcome(NamedTuple):
    mixture: Mixture
    bounds: list[float]
    converged: bool

    @property
    def bound(self) -> float:
        return self.bounds[-1] if self.bounds else -math.inf


def fit(estimator: Estimator, X: Any) -> Estimator:
    with fitting(estimator) as e:
        _fit(e, X)
    return estimator


def fit_predict(estimator: Any, X: Any) -> Any:
    with fitting(estimator) as e:
        labels = _fit(e, X)
        return answer(e, "predict", X) if labels is None else labels


def _fit(e: Any, given: Any) -> Any:
    """Fit the working copy. Return the labels if scikit-learn has served, since it finds them."""
    if reason := why_plain(e):
        vars(e).pop("_float64", None)
        plain = GaussianMixture.fit_predict
        return leave_to_sklearn(e, "fit", reason, lambda: plain(e, on_host(given)))
    X, log = _checked(e, given), Reporter(e, given, None, None)
    kind, warm = e.covariance_type, _warm_start(e, X.shape[1])
    count = len(warm.means) if warm else e.n_components

    def serve(device: Any) -> _Outcome:
        rows = X if device.is_gpu else np.asarray(X)
        try:
            starts = [warm] if warm else draw_starts(e, device, rows)
            passes: Passes = HostPasses(rows, kind, count)
            if device.is_gpu:
                passes = GpuPasses(device, rows, kind, count)
            bound = float(get_float64(e, "lower_bound_")) if warm else -math.inf
            return _best_of(e, passes, starts, bound, log)
        except SingularCovarianceError:
            raise ValueError(_ILL_DEFINED) from None

    by_kmeans = e.init_params == "kmeans" and not (warm or are_given(e))
    runs = 1 if warm else e.n_init
    on_gpu, on_cpu = costs.fit_costs(X, kind, count, e.max_iter, runs, by_kmeans=by_kmeans)
    reason = f"tol={e.tol:g} is within float32's rounding; raise it to 1e-6 to use the GPU"
    too_fine = reason if 0 < e.tol < _LEAST_TOL else None
    refused = refusal(gpu_problem(count, X.shape[1]), float64=too_fine)
    routes = [Route("gpu", on_gpu, serve, refusal=refused), Route("cpu", on_cpu, serve)]
    _store(e, run(e, "fit", routes, X), result_dtype(X))
    return None


def _checked(e: Any, given: Any) -> Any:
    X: Any = on_device(e, given, reset=True)
    if X is None or len(X) < 2:
        X = validate_data(e, given, **_INPUT)
    (rows, width), count = X.shape, e.n_components
    if rows < count:
        raise ValueError(
            f"Expected n_samples >= n_components but got n_components = {count}, n_samples = {rows}"
        )
    takes_namespace = "xp" in inspect.signature(private.check_parameters).parameters
    e._check_parameters(X, **{"xp": np} if takes_namespace else {})
    matrices = {"full": count, "tied": 1}.get(e.covariance_type, 0)
    what = f"{count:,} components of {rows:,} x {width:,} values"
    check_result_fits("GaussianMixture.fit", what, 8 * (rows * count + 4 * matrices * width**2))
    return X


def _warm_start(e: Any, width: int) -> Mixture | None:
    if not (e.warm_start and hasattr(e, "converged_")):
        return None
    weights, means, factors = parameters(e, width)
    return Mixture(e.covariance_type, weights, means, get_float64(e, "covariances_"), factors)


def _best_of(
    e: Any, passes: Passes, starts: list[Mixture], bound: float, log: Reporter
) -> _Outcome:
    settings = {"ridge": float(e.reg_covar), "tol": float(e.tol), "max_iter": e.max_iter}
    best = _Outcome(starts[0], [], False)
    for number, start in enumerate(starts):
        if log.logs(number, "start"):
            e._print_verbose_msg_init_beg(number)
        found = _Outcome(start, [], False)
        for step in iterate(passes, start, bound, **settings):
            found.bounds.append(step.lower_bound)
            found = _Outcome(step.mixture, found.bounds, step.converged)
            if e.verbose and log.logs(number, len(found.bounds)):
                e._print_verbose_msg_iter_end(len(found.bounds), step.change)
        if found.bounds and log.logs(number, "end"):
            e._print_verbose_msg_init_end(found.bound, found.converged)
        # The same components in another order can be better only by rounding.
        margin = passes.rounding * (1 + abs(best.bound))
        if best.bound == -math.inf or found.bound > best.bound + margin:
            best = found
    return best


def _store(e: Any, best: _Outcome, dtype: np.dtype[Any]) -> None:
    if best.bounds and not best.converged:
        warn_as_sklearn(GaussianMixture.__mro__[1], _NOT_CONVERGED, ConvergenceWarning)
    mixture = best.mixture
    precisions = mixture.precisions
    # Variances are squares, so float32 can hold the rows and yet not these.
    if max(np.abs(mixture.covariances).max(), np.abs(precisions).max()) > np.finfo(dtype).max:
        dtype = np.dtype(np.float64)
    set_floats(
        e,
        dtype,
        weights_=mixture.weights,
        means_=mixture.means,
        covariances_=mixture.covariances,
        precisions_cholesky_=mixture.factors,
        precisions_=precisions,
        lower_bound_=np.float64(best.bound),
    )
    e.lower_bounds_ = list(np.array(best.bounds, dtype))
    e.converged_, e.n_iter_ = best.converged, len(best.bounds)
