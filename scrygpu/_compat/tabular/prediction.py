"""A tabular network's answers: the mean of its members', and their spread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.base import is_classifier

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.tabular.prediction import predict
from scrygpu._compat.steps import fitted, note_download, run
from scrygpu._compat.tabular import encoding
from scrygpu._compat.tabular.columns import read_columns
from scrygpu._dispatch.route import gpu_or_cpu
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Device, HostArray


def log_chances(estimator: Any, method: str, X: Any) -> HostArray:
    """Return the log of the members' mean probabilities."""
    e = fitted(estimator)

    def mean(raw: HostArray) -> HostArray:
        # Normalised last, so that no rounding leaves a probability above 1.
        return np.asarray(log_softmax(logsumexp(log_softmax(raw, axis=2), axis=0), axis=1))

    return _answer(e, method, X, mean, len(e.classes_))


def mean_and_spread(estimator: Any, X: Any) -> tuple[HostArray, HostArray]:
    e = fitted(estimator)
    found = _answer(e, "predict", X, lambda raw: np.hstack([raw.mean(axis=0), raw.std(axis=0)]), 2)
    return e._target_mean + e._target_scale * found[:, 0], e._target_scale * found[:, 1]


def _answer(
    e: Any, method: str, X: Any, combine: Callable[[HostArray], HostArray], width: int
) -> HostArray:
    note_download(X, "X is encoded on the CPU")
    rows = encoding.encode(e, read_columns(e, X, reset=False))
    widths = e.coefs_[0].shape[1], *(weights.shape[2] for weights in e.coefs_)
    loss = "softmax" if is_classifier(e) else "squared"
    architecture = Architecture(widths, "relu", loss, embedding=encoding.embedding_of(e))
    parameters, members = [*e.coefs_, *e.intercepts_, *e.embeddings_], len(e.coefs_[0])

    def serve(device: Device) -> HostArray:
        out = np.empty((len(rows), width))
        predict(
            device,
            architecture,
            parameters,
            rows,
            lambda own, raw: out.__setitem__(own, combine(raw)),
        )
        return out

    moved = rows.size + members * len(rows) * widths[-1] + sum(x.size for x in parameters)
    cost = architecture.forward_cost(members * len(rows)) + Cost(
        transfer_bytes=4 * moved, readbacks=1
    )
    return run(e, method, gpu_or_cpu(cost, serve, 8), threshold="tabular")
