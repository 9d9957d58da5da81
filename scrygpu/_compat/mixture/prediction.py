"""A fitted mixture's labels, responsibilities and log densities, and the checks that fits share."""

from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mixture import costs
from scrygpu._algorithms.mixture.gpu_passes import GpuPasses
from scrygpu._algorithms.mixture.host_passes import Answer, HostPasses
from scrygpu._algorithms.mixture.model import Densities
from scrygpu._compat.fitted_floats import get_float64
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import fitted, leave_to_sklearn, on_device, on_host, run, why_sklearn
from scrygpu._dispatch.route import Route, refusal, stays_as_it_is
from scrygpu._kernels.mixture.passes import MOST_COMPONENTS, MOST_FEATURES
from scrygpu._runtime.host import check_result_fits
from scrygpu._runtime.program import HostArray

private = PrivateNames(
    check_parameters="mixture:GaussianMixture._check_parameters",
    log_start="mixture:GaussianMixture._print_verbose_msg_init_beg",
    log_iteration="mixture:GaussianMixture._print_verbose_msg_iter_end",
    log_end="mixture:GaussianMixture._print_verbose_msg_init_end",
)

_ANSWERS: dict[str, Answer] = {
    "predict": "labels",
    "predict_proba": "probabilities",
    "score_samples": "scores",
}
# Subclasses vary EM through the private methods whose names begin so.
_HOOKS = ("_initialize", "_e_step", "_m_step", "_estimate_", "_compute_", "_set_parameters")


def why_plain(e: Any) -> str | None:
    """Give the reason why only scikit-learn's own steps can serve this estimator."""
    ancestors = type(e).__mro__
    for owner in (e, *ancestors[: ancestors.index(GaussianMixture)]):
        for name in vars(owner):
            if name.startswith(_HOOKS) and hasattr(GaussianMixture, name):
                return (
                    f"it overrides {name}, which scrygpu would bypass; use GaussianMixture itself"
                )
    return why_sklearn(private)


def gpu_problem(count: int, width: int) -> str | None:
    if count > MOST_COMPONENTS:
        return f"a GPU takes up to {MOST_COMPONENTS:,} components; lower n_components"
    if width > MOST_FEATURES:
        return f"a GPU takes up to {MOST_FEATURES:,} features; reduce them, as PCA does"
    return None


def parameters(e: Any, width: int) -> tuple[HostArray, HostArray, HostArray]:
    """Return the weights, means and precisions' factors, having checked that they go together."""
    weights, means, factors = (
        get_float64(e, name) for name in ("weights_", "means_", "precisions_cholesky_")
    )
    count = len(means)
    shapes = {"full": (count, width, width), "tied": (width, width), "diag": (count, width)}
    wanted = (count,), (count, width), shapes.get(e.covariance_type, (count,))
    if (found := (weights.shape, means.shape, factors.shape)) != wanted:
        raise ValueError(
            f"For {width} features and covariance_type={e.covariance_type!r}, weights_, means_ and "
            f"precisions_cholesky_ should have the shapes {wanted}, but they have {found}."
        )
    return weights, means, factors


def answer(estimator: Any, method: str, X: Any) -> Any:
    """Answer ``predict``, ``predict_proba`` or ``score_samples``."""
    e, what = fitted(estimator), _ANSWERS[method]
    if reason := why_plain(e):
        plain = getattr(GaussianMixture, method)
        return leave_to_sklearn(e, method, reason, lambda: plain(e, on_host(X)))
    rows: Any = on_device(e, X, reset=False) or validate_data(
        e, X, reset=False, dtype=[np.float64, np.float32]
    )
    kind, width = e.covariance_type, rows.shape[1]
    model = Densities.of(kind, *parameters(e, width))
    count = len(model.means)
    is_narrow = rows.dtype == np.asarray(e.means_).dtype == np.float32
    dtype = np.dtype(np.intp if what == "labels" else np.float32 if is_narrow else np.float64)
    outputs = count if what == "probabilities" else 1
    described = f"{len(rows):,} x {outputs:,} values of {dtype}"
    check_result_fits(f"GaussianMixture.{method}", described, len(rows) * outputs * dtype.itemsize)

    def serve(device: Any) -> HostArray:
        out = np.empty((len(rows), count) if what == "probabilities" else len(rows), dtype)
        if device.is_gpu:
            return GpuPasses(device, rows, kind, count, model.means).answer(model, what, out)
        return HostPasses(np.asarray(rows), kind, count).answer(model, what, out)

    on_gpu, on_cpu = costs.predict_costs(rows, kind, count, outputs)
    # A GPU's labels are float64's, but its densities have float32's digits.
    keeps_digits = what != "labels" and rows.dtype != np.float32
    slower = stays_as_it_is(rows.dtype) if keeps_digits else None
    refused = refusal(gpu_problem(count, width), slower=slower)
    routes = [Route("gpu", on_gpu, serve, refusal=refused), Route("cpu", on_cpu, serve)]
    return run(e, method, routes, rows)
