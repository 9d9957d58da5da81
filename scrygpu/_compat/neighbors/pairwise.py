"""The steps of ``pairwise_distances``."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics.pairwise import check_pairwise_arrays, pairwise_distances

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.pairwise import (
    check_matrix_fits,
    distance_costs,
    distance_matrix,
)
from scrygpu._compat.private import common
from scrygpu._compat.steps import device_matrix
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import SPARSE, Op, Route, by_sklearn, no_gpu, refusal
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._dispatch.sparse_rows import without_repeats
from scrygpu._runtime.program import Device

_OP = Op("pairwise_distances", "distances")
# scikit-learn computes these itself, in the input's dtype. The rest come from SciPy, in float64.
_KEEP_FLOAT32 = ("euclidean", "l2", "cosine")


def distances(
    X: Any, Y: Any, metric: Any, device: str, kwds: dict[str, Any], **options: Any
) -> Any:
    """Return the matrix. ``kwds`` are the metric's arguments, and ``options`` scikit-learn's."""
    given, own = [X] if Y is None or Y is X else [X, Y], _own_metric(metric, kwds)
    if "force_all_finite" in kwds and options["ensure_all_finite"] is True:
        del options["ensure_all_finite"]  # up to scikit-learn 1.7 it has both names, but takes one
    if own is None:
        extra = f" with {sorted(kwds)}" if kwds else ""
        reason = f"metric={metric!r}{extra} is CPU-only; metric='euclidean' can use the GPU"
    elif any(map(issparse, given)):
        reason = SPARSE
    elif pair := _checked(given, **options):
        dtype = np.result_type(*(x.dtype for x in pair)) if metric in _KEEP_FLOAT32 else np.float64
        on_gpu, on_cpu = distance_costs(own, len(pair[0]), *pair[1].shape)

        def fill(chosen: Device) -> Any:
            return distance_matrix(chosen, own, pair[0], pair[1], dtype)

        refused = refusal(own.gpu_problem(pair[0].shape[1]))
        routes = [Route("gpu", on_gpu, fill, refusal=refused), Route("cpu", on_cpu, fill)]
        home = next((x.gpu for x in pair if isinstance(x, DeviceMatrix)), None)
        return execute(_OP._replace(home=home), routes, device)[0]
    else:
        reason = "NaN and infinity are CPU-only; impute them to use the GPU"

    def plain() -> Any:
        if metric != "precomputed" and all(map(_has_rows, given)) and not common.missing:
            check_matrix_fits(common.count_rows(X), common.count_rows(given[-1]), np.float32)
        summed = given if metric == "precomputed" else [without_repeats(x) for x in given]
        # Only if both are one object does scikit-learn set the diagonal to zero.
        other = None if Y is None else summed[-1]
        return pairwise_distances(summed[0], other, metric, **options, **kwds)

    return execute(_OP, [no_gpu(reason), by_sklearn(plain)], device)[0]


def _checked(given: list[Any], n_jobs: Any, ensure_all_finite: Any) -> list[Any] | None:
    """Validate as scikit-learn does, and return both matrices if their values are finite."""
    # scikit-learn checks the other arguments, on a problem too small to cost anything.
    tiny = [[[0]] if _is_array_like(x) else x for x in given]
    if n_jobs is not None or ensure_all_finite is not True or any(x != [[0]] for x in tiny):
        pairwise_distances(*tiny, n_jobs=n_jobs, ensure_all_finite=ensure_all_finite)
    # One row of zeros is checked in the place of a matrix that lies on a GPU.
    matrices = [device_matrix(x) for x in given]
    checked = [
        np.zeros((1, m.shape[1]), m.dtype) if m else given[i] for i, m in enumerate(matrices)
    ]
    pair = check_pairwise_arrays(checked[0], checked[-1], ensure_all_finite=ensure_all_finite)
    if ensure_all_finite is not True and not all(np.isfinite(x).all() for x in pair):
        return None
    return [matrices[0] or pair[0], matrices[-1] or pair[1]]


def _has_rows(x: Any) -> bool:
    return isinstance(x, list | tuple) or bool(getattr(x, "shape", ()))


def _is_array_like(x: Any) -> bool:
    return not np.isscalar(x) and any(hasattr(x, n) for n in ("__len__", "shape", "__array__"))


def _own_metric(metric: Any, kwds: dict[str, Any]) -> Metric | None:
    if metric == "euclidean" and kwds.keys() == {"squared"} and kwds["squared"] in (True, False):
        return Metric(squared=bool(kwds["squared"]))
    if kwds.keys() - ({"p", "w"} if metric == "minkowski" else set()) or kwds.get("p", 2) is None:
        return None
    # Only scikit-learn's trees know the name "infinity".
    return None if metric == "infinity" else Metric.parse(metric, kwds)
