"""A t-SNE fit: its checks, its routes and its log."""

from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.utils.validation import check_non_negative, validate_data

from scrygpu._algorithms.tsne import costs
from scrygpu._algorithms.tsne.compiled import CompiledOptimizer
from scrygpu._algorithms.tsne.dense import DenseOptimizer
from scrygpu._algorithms.tsne.descent import Log, Optimizer, Schedule, descend
from scrygpu._algorithms.tsne.gpu import EXACT_ROWS, GpuOptimizer
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import (
    fitting,
    leave_to_sklearn,
    note_download,
    on_host,
    plain_class,
    run,
    why_sklearn,
)
from scrygpu._compat.tsne.inputs import Inputs
from scrygpu._dispatch.route import Route, by_sklearn, refusal
from scrygpu._kernels.tsne.forces import LONGEST_WALK, walk_length
from scrygpu._runtime import jit
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import first_that_fits
from scrygpu._runtime.program import Device

Estimator = TypeVar("Estimator")

_NAMES = PrivateNames(
    fit="manifold:TSNE._fit",
    check_perplexity="manifold:TSNE._check_params_vs_input",
    early_iterations="manifold:TSNE._EXPLORATION_MAX_ITER",
    check_every="manifold:TSNE._N_ITER_CHECK",
)


def fit(estimator: Estimator, X: Any, method: str) -> Estimator:
    with fitting(estimator) as e:
        note_download(X, "t-SNE's affinities are found in float64")
        X = on_host(X)
        if reason := _why_not_ours(e):
            leave_to_sklearn(e, method, reason, lambda: _fit_plainly(e, X))
        else:
            _fit_checked(e, _checked(e, X), method)
    return estimator


def _why_not_ours(e: Any) -> str | None:
    if reason := why_sklearn(_NAMES):
        return reason
    if e.method == "exact":
        return "method='exact' is CPU-only; method='barnes_hut' can use the GPU"
    if e.n_components > 3:
        return "more than 3 components are CPU-only; ask for 2 or 3 to use the GPU"
    if getattr(e, "n_iter", "deprecated") != "deprecated":
        return "n_iter is CPU-only; pass max_iter to use the GPU"
    kind = type(e)
    for name in ("_fit", "_tsne"):
        if getattr(kind, name, None) is not getattr(plain_class(kind), name, None):
            return (
                f"{kind.__name__} has its own {name}, which is CPU-only; remove it to use the GPU"
            )
    return None


def _checked(e: Any, X: Any) -> Any:
    if getattr(X, "shape", ()):  # scikit-learn makes this check first
        e._check_params_vs_input(X)
    floats = [np.float64, np.float32]
    X = validate_data(e, X, accept_sparse=["csr"], ensure_min_samples=2, dtype=floats)
    e._check_params_vs_input(X)
    if e.metric == "precomputed":
        if isinstance(e.init, str) and e.init == "pca":
            raise ValueError('The parameter init="pca" cannot be used with metric="precomputed".')
        if X.shape[0] != X.shape[1]:
            raise ValueError("X should be a square distance matrix")
        whom = "TSNE.fit(). With metric='precomputed', X should contain positive distances."
        check_non_negative(X, whom)
    return X


def _fit_checked(e: Any, X: Any, method: str) -> None:
    rows, log = X.shape[0], _logger(e.verbose)
    rate = e.learning_rate
    if rate == "auto":
        rate = np.maximum(rows / e.early_exaggeration / 4, 50)
    plan = Schedule(
        e.n_components,
        float(rate),
        float(e.early_exaggeration),
        float(e.angle),
        1000 if e.max_iter is None else e.max_iter,  # None is scikit-learn 1.6's default
        e.n_iter_without_progress,
        float(e.min_grad_norm),
        e._EXPLORATION_MAX_ITER,
        e._N_ITER_CHECK,
    )
    inputs = Inputs(e, X, log)

    def embed(device: Device) -> None:
        is_dense = not device.is_gpu and costs.is_dense_quicker(rows, plan)
        if not (device.is_gpu or is_dense) and (reason := jit.why_unavailable()):
            raise Unsupported(reason)
        start, affinities = inputs.start(device), inputs.affinities(device)
        optimizer: Optimizer
        if device.is_gpu:
            on_gpu = partial(GpuOptimizer, cast(GpuDevice, device), affinities.joint, start)
            # The tiles' partial sums take more memory than the tree.
            kinds = [True, False] if rows <= EXACT_ROWS else [False]
            optimizer = first_that_fits(lambda exact: on_gpu(exact=exact), kinds)
        else:
            optimizer = (DenseOptimizer if is_dense else CompiledOptimizer)(affinities.joint, start)
        embedding, e.kl_divergence_, e.n_iter_ = descend(optimizer, affinities.entropy, plan, log)
        e.embedding_, e.learning_rate_ = embedding.astype(start.dtype, copy=False), rate

    def plainly() -> None:
        names = vars(e).get("feature_names_in_")
        _fit_plainly(e, X)
        vars(e).update({} if names is None else {"feature_names_in_": names})

    job, too_long = (rows, inputs.k, plan), None
    if walk_length(rows, e.n_components, plan.final_angle) > LONGEST_WALK:
        too_long = f"angle={e.angle} is CPU-only for so many rows; raise it to use the GPU"
    on_gpu, on_cpu = inputs.search_costs
    routes = [
        Route("gpu", costs.gpu_cost(*job) + on_gpu, embed, refusal=refusal(too_long)),
        Route("cpu", costs.cpu_cost(*job) + on_cpu, embed),
        by_sklearn(plainly),
    ]
    run(e, method, routes)


def _fit_plainly(e: Any, X: Any) -> None:
    X = X if hasattr(X, "shape") else np.asarray(X)
    with config_context(skip_parameter_validation=True):
        plain_class(type(e)).fit_transform(e, X)


def _logger(verbose: int) -> Log:
    """Print each line once, even if a second route comes to it again."""
    printed = set()

    def log(level: int, kind: str, iteration: int, text: str) -> None:
        if verbose >= level and (kind, iteration) not in printed:
            printed.add((kind, iteration))
            print(f"[t-SNE] {text}")  # noqa: T201

    return log
