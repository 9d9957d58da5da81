"""The steps of ``pairwise_kernels`` and ``rbf_kernel``."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import KERNEL_PARAMS, check_pairwise_arrays

from scrygpu._algorithms.neighbors.pairwise import check_matrix_fits
from scrygpu._algorithms.svm import costs
from scrygpu._algorithms.svm.matrix import whole_matrix
from scrygpu._compat.private import common
from scrygpu._compat.steps import note_download, on_host, why_sklearn
from scrygpu._compat.svm.prediction import dtype_of
from scrygpu._compat.svm.ridge import KERNELS
from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import Op, Route, by_sklearn, no_gpu, refusal, stays_as_it_is
from scrygpu._kernels.svm.matrix import Kernel
from scrygpu._runtime.program import HostArray

# With fewer rows on either side, preparing the other takes longer than our blocks save.
_LEAST_SIDE = 256
_LEAST_ENTRIES = 2**19


def kernels(
    op: str,
    plain: Callable[[Any, Any], Any],
    X: Any,
    Y: Any,
    metric: Any,
    params: dict[str, Any],
    device: str,
) -> Any:
    """Return the matrix. ``plain`` is scikit-learn's function, with all but X and Y bound."""
    for x in (X, Y):
        note_download(x, "its rows are centred on the CPU")
    given = [on_host(x) for x in ([X] if Y is None or Y is X else [X, Y])]
    X, Y = given[0], None if Y is None else given[-1]
    shapes = [_shape(x) for x in given]
    (m, width), (n, _) = shapes[0], shapes[-1]

    def theirs() -> Any:
        if metric != "precomputed":
            check_matrix_fits(m, n, np.float32)
        return plain(X, Y)

    kernel, reason = _own_kernel(metric, params, width), why_sklearn(common, *given)
    if kernel is None or reason or not m * n * width:
        is_known = isinstance(metric, str) and KERNELS.get(metric, "precomputed") != "precomputed"
        reason = reason or (
            "such shapes or parameters are CPU-only; pass matrices, and a gamma of 0 or more"
            if is_known
            else f"metric={metric!r} is CPU-only; metric='rbf' can use the GPU"
        )
        return execute(Op(op, "kernels"), [no_gpu(reason), by_sklearn(theirs)], device)[0]

    def ours(chosen: Any) -> HostArray:
        plain([[0.0]], None)  # checks the other arguments
        x, y = check_pairwise_arrays(X, Y)
        check_matrix_fits(m, n, x.dtype)
        return whole_matrix(chosen, kernel, x, y, x.dtype)

    dtype = np.result_type(*map(dtype_of, given))
    on_gpu, on_cpu = costs.whole_matrix_costs(kernel, m, n, width)
    slower = None if dtype == np.float32 else stays_as_it_is(dtype)
    routes = [Route("gpu", on_gpu, ours, refusal=refusal(kernel.gpu_problem(width), slower=slower))]
    # For the others scikit-learn is little more than one product, in the input's own dtype.
    gains = kernel.name == "rbf" or (kernel.name == "poly" and dtype == np.float64)
    if gains and min(m, n) >= _LEAST_SIDE and m * n >= _LEAST_ENTRIES:
        routes.append(Route("cpu", on_cpu, ours))
    else:
        routes.append(by_sklearn(theirs, on_cpu * (dtype.itemsize / 8)))
    return execute(Op(op, "kernels"), routes, device)[0]


def used_params(metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Apply ``filter_params``."""
    names = KERNEL_PARAMS.get(metric) if isinstance(metric, str) else None
    return {name: value for name, value in params.items() if name in (names or ())}


def _own_kernel(metric: Any, params: dict[str, Any], width: int) -> Kernel | None:
    if not isinstance(metric, str) or KERNELS.get(metric, "precomputed") == "precomputed":
        return None
    own: dict[str, Any] = {"gamma": None, "degree": 3, "coef0": 1} | params
    own["gamma"] = 1 / max(1, width) if own["gamma"] is None else own["gamma"]
    if params.keys() - KERNEL_PARAMS[metric] or not all(isinstance(x, Real) for x in own.values()):
        return None
    is_usual = np.isfinite(list(own.values())).all() and min(own["gamma"], own["degree"]) >= 0
    return Kernel.of(KERNELS[metric], **own) if is_usual else None


def _shape(x: Any) -> tuple[int, int]:
    """Return the shape of what may be a matrix, or zeros for what scikit-learn will refuse."""
    try:
        rows, columns = x.shape if hasattr(x, "shape") else (len(x), len(x[0]))
    except (TypeError, ValueError, LookupError):
        return 0, 0
    return rows, columns
