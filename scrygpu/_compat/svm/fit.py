"""The fit of an SVC or SVR. scikit-learn's own ``fit`` checks the input, and we replace libsvm."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from scrygpu._algorithms.svm import costs, gpu_solver, host_solver
from scrygpu._algorithms.svm.dual import Data
from scrygpu._algorithms.svm.machines import Machine, Posed, Task
from scrygpu._compat.steps import (
    fitting,
    leave_to_sklearn,
    note_download,
    on_host,
    plain_class,
    run,
)
from scrygpu._compat.svm.private import kernel_of, names, replacing, why_plain
from scrygpu._dispatch.route import Route, by_sklearn, no_gpu, refusal
from scrygpu._runtime import jit
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.memory import memory_bytes, spans
from scrygpu._runtime.program import HostArray

_INDEFINITE = (
    "this kernel is indefinite, so each solver may stop at another optimum; "
    "pass device='gpu' to accept that"
)
# The share of a problem's rows that are support vectors: the least, the usual and the most.
_SHARES = 0.01, 0.3, 1.0
_PROBED_ROWS = 256
# BLAS keeps a dot product of this length on one thread, and so to one rounding.
_PIECE = 2**13
_CALIBRATION_REPEATS = 4.2
_SHARE_OF_MEMORY = 1 / 8


class Request(NamedTuple):
    """A working copy, and what scikit-learn has made of its fit's arguments for libsvm."""

    e: Any
    X: HostArray
    y: HostArray
    sample_weight: HostArray
    solver_type: int
    kernel: str
    random_seed: int

    @property
    def classes(self) -> int:
        return len(self.e.classes_) if is_classifier(self.e) else 1

    def limits(self) -> HostArray:
        """Return C times each row's weights, and zero for a row that libsvm would drop."""
        e, weights = self.e, self.sample_weight
        own = e.class_weight_[self.y.astype(np.intp)] if self.classes > 1 else np.ones(len(self.y))
        with np.errstate(invalid="ignore", over="ignore"):
            limits = float(e.C) * own * (weights if len(weights) else 1)
        return np.asarray(np.where(weights > 0, limits, 0) if len(weights) else limits)

    def problem(self) -> str | None:
        """Say why only libsvm can serve. It also words the errors in these."""
        weights = self.sample_weight
        if weights.ndim != 1 or not np.isfinite(weights).all():
            return "sample_weight is not a vector of finite numbers; correct it"
        if kernel_of(self.e).gamma == 0:
            return "gamma is zero, so the kernel is constant; scale X, or set gamma"
        limits = self.limits()
        labels = self.y.astype(np.intp) if self.classes > 1 else np.zeros(len(limits), np.intp)
        if not (limits >= 0).all() or not np.bincount(labels, limits > 0).all():
            return "a class has no positive weight; drop its rows to use the GPU"
        return None

    def task(self, rows: HostArray) -> Task:
        e, is_regression = self.e, self.classes == 1
        is_calibrated = not is_regression and getattr(e, "_effective_probability", e.probability)
        return Task(
            rows,
            self.y,
            self.limits(),
            float(e.epsilon) if is_regression else None,
            float(e.tol),
            math.inf if e.max_iter == -1 else e.max_iter,
            int(self.random_seed) if is_calibrated else None,
        )

    def by_libsvm(self) -> None:
        weights = np.ascontiguousarray(self.sample_weight)
        names.dense_fit(self.e, self.X, self.y, weights, *self[4:])
        if len(weights):
            # libsvm numbers only the rows that have weight, and then misreads a precomputed kernel.
            self.e.support_ = np.flatnonzero(weights > 0)[self.e.support_].astype(np.int32)

    def store(self, machine: Machine, vectors: HostArray | None = None) -> None:
        """Set what libsvm would. ``vectors`` stand in for the support vectors."""
        e = self.e
        if vectors is None:
            vectors = (
                np.empty((0, 0))
                if self.kernel == "precomputed"
                else self.X.take(machine.support, 0)
            )
        e.support_, e.support_vectors_ = machine.support.astype(np.int32), vectors
        e._n_support = np.resize(machine.counts, max(2, self.classes)).astype(np.int32)
        e.dual_coef_, e.intercept_ = machine.dual_coef, machine.intercept
        e._probA, e._probB = map(np.array, machine.sigmoids)
        e.fit_status_ = 0
        e._num_iter = np.minimum(machine.iterations, 2**31 - 1).astype(np.int32)
        if e.verbose:
            count = len(machine.support)
            sys.stdout.write(f" {machine.iterations.sum()} iterations, {count} support vectors\n")


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> None:
    # scikit-learn's fit checks the parameters.
    with fitting(estimator, validate=False) as e:
        if reason := why_plain(e, X):
            e._validate_params()
            leave_to_sklearn(e, "fit", reason, partial(_plain_fit, e, X, y, sample_weight))
        else:
            intercepted_fit(e, X, y, sample_weight, _fit_alone)


def intercepted_fit(
    e: Any, X: Any, y: Any, sample_weight: Any, then: Callable[[Request], None]
) -> None:
    """Run scikit-learn's ``fit`` on a working copy, with ``then`` in the place of libsvm."""
    note_download(X, "the optimum is checked on the CPU")
    given = e.gamma
    e.gamma = _scaled_gamma(e, X) or given
    with replacing(e, _dense_fit=lambda *args, **more: then(Request(e, *args, **more))):
        _plain_fit(e, X, y, sample_weight)
    e.gamma = given


def solve(
    requests: Sequence[Request],
    X: HostArray,
    places: Sequence[HostArray],
    load_seconds: float = jit.LOAD_SECONDS,
    otherwise: Callable[[], None] = lambda: None,
) -> list[Machine] | None:
    """Fit models of one kernel, each on its ``places`` among the rows of ``X``.

    None means that it is libsvm's work, for which ``otherwise`` was called.
    """
    e, classes = requests[0].e, requests[0].classes
    kernel, labels = kernel_of(e), np.zeros(len(X), np.intp)
    tasks = [request.task(rows) for request, rows in zip(requests, places, strict=True)]
    for task in tasks if classes > 1 else ():
        labels[task.rows] = task.y
    counts, width = np.bincount(labels), 0 if kernel.name == "precomputed" else X.shape[1]
    shapes = [
        costs.Shape(kernel, width, (counts * len(task.rows) // len(X)).tolist(), _repeats(task))
        for task in tasks
    ]

    def by_us(device: Any) -> list[Machine] | None:
        data = Data(kernel, X, np.split(np.argsort(labels, kind="stable"), counts.cumsum()[:-1]))
        posed = [Posed(task, data.members, len(X)) for task in tasks]
        duals = [dual for one in posed for dual in one.duals]
        if device.is_gpu:
            solutions = iter(gpu_solver.solve(device, data, duals))
        else:
            solutions = iter(host_solver.solve(data, duals, _cache_bytes(requests)))
        return [one.machine(solutions) for one in posed]

    def estimates(share: float) -> tuple[Cost, Cost, Cost]:
        on_gpu, on_cpu = costs.fit_costs(shapes, share)
        theirs = sum(costs.libsvm_seconds(shape, share) for shape in shapes)
        return on_gpu, on_cpu + Cost(host_seconds=load_seconds), Cost(host_seconds=theirs)

    def gains(share: float) -> bool:
        _, ours, theirs = estimates(share)
        return CPU_RATES.seconds(ours) + ours.host_seconds < theirs.host_seconds

    least, share, most = _SHARES
    is_definite = kernel.is_definite
    if kernel.name == "precomputed" and gains(most):
        is_definite = _seems_definite(X)
    if is_gain := is_definite and gains(most):
        share = share if gains(least) else _probed_share(requests[0])
        is_gain = gains(share)
    on_gpu, on_cpu, theirs = estimates(share)
    refused = refusal(kernel.gpu_problem(width), slower=None if is_definite else _INDEFINITE)
    routes: list[Route[list[Machine] | None]] = [Route("gpu", on_gpu, by_us, refusal=refused)]
    routes += [Route("cpu", on_cpu, by_us)] * is_gain + [by_sklearn(otherwise, theirs)]
    method = "fit" if len(requests) == 1 else f"fit (batch of {len(requests)})"
    return run(e, method, routes, random_state=None)


def _fit_alone(request: Request) -> None:
    if reason := request.problem():
        run(request.e, "fit", [no_gpu(reason), by_sklearn(request.by_libsvm)])
    elif found := solve(
        [request], request.X, [np.arange(len(request.y))], otherwise=request.by_libsvm
    ):
        request.store(found[0])


def _scaled_gamma(e: Any, X: Any) -> Any:
    """Return what gamma="scale" comes to on a large array, without a copy of it. Or else None."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.flags.forc
    if not (is_plain and X.size > 64 * _PIECE and isinstance(e.gamma, str) and e.gamma == "scale"):
        return None
    flat = X.ravel("K")
    with np.errstate(all="ignore"):
        mean = flat.mean(dtype=np.float64)
        offsets = (flat[own] - mean for own in spans(flat.size, _PIECE))
        gamma = len(X) / np.sum([x @ x for x in offsets])
    return gamma if 0 < gamma < np.inf else None


def _plain_fit(e: Any, *data: Any) -> None:
    plain_class(type(e)).fit(e, *map(on_host, data))


def _repeats(task: Task) -> float:
    return 1 if task.seed is None else _CALIBRATION_REPEATS


def _cache_bytes(requests: Sequence[Request]) -> float:
    """Fits that share their rows pool their caches."""
    sizes = [float(request.e.cache_size) * 2**20 for request in requests]
    return min(sum(sizes), max(*sizes, _SHARE_OF_MEMORY * memory_bytes()), memory_bytes() / 2)


def _seems_definite(K: HostArray) -> bool:
    """Whether a sample of a precomputed kernel is positive semidefinite, to float32's rounding."""
    every = 1 + len(K) // _PROBED_ROWS
    values = np.linalg.eigvalsh(K[::every, ::every])
    return bool(values[0] >= -1e-5 * values[-1])


def _probed_share(request: Request) -> float:
    """Estimate the support vectors' share from libsvm's fit of a few rows.

    An easy problem has so few that libsvm is done before our loops have loaded.
    """
    e, limits = request.e, request.limits()
    # Evenly through the classes, or the targets.
    used, count = np.flatnonzero(limits), _PROBED_ROWS // (1 + (request.X.shape[1] > _PROBED_ROWS))
    rows = used[np.argsort(request.y[used], kind="stable")][:: max(1, len(used) // count)]
    kernel = kernel_of(e)._asdict() | {"degree": e.degree}
    names.set_verbosity(0)
    support, _, _, dual_coef, *_ = names.libsvm_fit(
        request.X[np.ix_(rows, rows)] if request.kernel == "precomputed" else request.X[rows],
        request.y[rows],
        svm_type=request.solver_type,
        kernel=kernel.pop("name"),
        sample_weight=limits[rows],
        epsilon=e.epsilon,
        max_iter=20 * _PROBED_ROWS,
        **kernel,
    )
    size, sampled = len(rows) * max(1, len(dual_coef)), len(rows) / len(used)
    bounded = np.count_nonzero(np.abs(dual_coef) >= limits[rows][support]) / size
    free = np.count_nonzero(dual_coef) / size - bounded
    # Misfits keep most of their share as rows are added. The vectors on the margin thin out.
    rest = 1 - bounded - free
    share = bounded * sampled ** (0.15 * rest) + free * sampled ** (0.5 * rest)
    return float(np.clip(share, _SHARES[0], _SHARES[-1]))
