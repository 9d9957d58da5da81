"""Draws the starts of a mixture's fit as scikit-learn does, and puts in the given parts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from scrygpu._algorithms.kmeans.conditioning import dtype_for_fit
from scrygpu._algorithms.mixture import starts
from scrygpu._algorithms.mixture.model import (
    Mixture,
    Moments,
    factors_of,
    from_precisions,
    regularised,
)
from scrygpu._compat.registry import REGISTRY
from scrygpu._compat.sklearn_warnings import warn_as_sklearn
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray


def are_given(e: Any) -> bool:
    return all(part is not None for part in (e.weights_init, e.means_init, e.precisions_init))


def draw_starts(e: Any, device: Device, X: Any) -> list[Mixture]:
    """Draw them all first, so that k-means has left the GPU when EM needs its memory."""
    if are_given(e):
        return [_start(e, None, len(X))] * int(e.n_init)
    if isinstance(X, DeviceMatrix):
        note_float64_step("a start's moments are float64's, so X is downloaded; nothing to change")
    draw = _drawer(e, device, np.asarray(X))
    return [_start(e, draw(), len(X)) for _ in range(e.n_init)]


def _drawer(e: Any, device: Device, X: HostArray) -> Callable[[], Moments]:
    """Return a function that draws the next start's moments."""
    kind, count, ridge = e.covariance_type, e.n_components, float(e.reg_covar)
    random = check_random_state(e.random_state)

    def at_random() -> Moments:
        shares = random.uniform(size=(len(X), count))
        shares /= shares.sum(axis=1, keepdims=True)
        return starts.moments_of_shares(X, kind, shares, ridge)

    if e.init_params == "random":
        return at_random
    if e.init_params == "random_from_data":
        return lambda: starts.moments_of_rows(X, kind, random.choice(len(X), count, replace=False))
    if e.init_params == "k-means++":
        seeds = _seeder(device, X, count)
        return lambda: starts.moments_of_rows(X, kind, seeds(random))
    labels = _labeller(device, X, count)
    return lambda: starts.moments_of_labels(X, kind, labels(random), count, ridge)


def _seeder(device: Device, X: HostArray, count: int) -> Callable[[Any], HostArray]:
    if device.is_gpu or (dtype := dtype_for_fit(X, count)) is None:
        return starts.KMeansStarts(device, X, count).seeds
    centred = np.subtract(X, X.mean(axis=0), dtype=dtype)
    return lambda random: kmeans_plusplus(centred, count, random_state=random)[1]


def _labeller(device: Device, X: HostArray, count: int) -> Callable[[Any], HostArray]:
    def on_cpu(random: Any) -> Any:
        kmeans = REGISTRY["KMeans"].ours(count, n_init=1, random_state=random, device="cpu")
        return kmeans.fit(X).labels_

    if not device.is_gpu:
        return on_cpu
    on_gpu = starts.KMeansStarts(device, X, count)

    def cluster(random: Any) -> HostArray:
        labels = on_gpu.labels(random)
        if (distinct := np.count_nonzero(np.bincount(labels))) < count:
            warn_as_sklearn(
                KMeans,
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({count}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )
        return labels

    return cluster


def _start(e: Any, moments: Moments | None, rows: int) -> Mixture:
    kind, given = e.covariance_type, (e.weights_init, e.means_init, e.precisions_init)
    weights, means, precisions = (None if x is None else np.array(x, np.float64) for x in given)
    if moments:
        counts, centres, covariances = regularised(kind, moments, float(e.reg_covar))
        weights = counts / rows if weights is None else weights
        means = centres if means is None else means
    assert weights is not None
    assert means is not None
    if precisions is None:
        return Mixture(kind, weights, means, covariances, factors_of(kind, covariances))
    return Mixture(kind, weights, means, *from_precisions(kind, precisions))
