"""The MLP's predictions."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mlp import forward
from scrygpu._compat.mlp.model import architecture_of, parameters_of
from scrygpu._compat.mlp.options import check_expressible
from scrygpu._compat.mlp.private import names
from scrygpu._compat.mlp.routes import network_routes, parameter_problem, stored_values
from scrygpu._compat.steps import fitted, leave_to_sklearn, on_device, plain_class, run
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.precision import beyond_float32
from scrygpu._runtime.program import Device, HostArray

_FEW_VALUES = 2**14


def predict(estimator: Any, X: Any) -> Any:
    e = fitted(estimator)
    if names.missing:
        return _by_sklearn(e, "predict", X, names.missing)
    outputs = _outputs(e, X)
    values = outputs.ravel() if outputs.shape[1] == 1 else outputs
    if not is_classifier(e):
        return values
    binarizer = e._label_binarizer
    if binarizer.y_type_ != "multiclass" or binarizer.sparse_input_:
        return binarizer.inverse_transform(values)
    # The binariser would check the outputs again, which takes longer than a small network.
    return binarizer.classes_.take(outputs.argmax(axis=1), mode="clip")


def predict_proba(estimator: Any, X: Any) -> Any:
    e = fitted(estimator)
    if names.missing:
        return _by_sklearn(e, "predict_proba", X, names.missing)
    chances = _outputs(e, X)
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def accuracy(y: Any, predicted: Any, sample_weight: Any) -> Any:
    """Return ``accuracy_score``, whose checks take longer than a small network's forward pass."""
    are_plain = are_integer_labels(y) and are_integer_labels(predicted)
    if are_plain and sample_weight is None and len(y) == len(predicted):
        return int(np.count_nonzero(y == predicted)) / len(y)
    return accuracy_score(y, predicted, sample_weight=sample_weight)


def are_integer_labels(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "i"


def is_plainly_valid(e: Any, X: Any) -> bool:
    """Whether ``X`` is a few clean rows, whose usual checks would take most of the time."""
    if type(X) is not np.ndarray or hasattr(e, "feature_names_in_") or X.dtype.kind != "f":
        return False
    fits = X.shape[1:] == (getattr(e, "n_features_in_", None),) and 0 < X.size <= _FEW_VALUES
    return fits and bool(np.isfinite(X).all())


def _by_sklearn(e: Any, method: str, X: Any, reason: str) -> Any:
    check_expressible(vars(e), training=False, reason=reason)
    return leave_to_sklearn(e, method, reason, partial(getattr(plain_class(type(e)), method), e, X))


def _outputs(e: Any, X: Any) -> HostArray:
    for known, outputs in vars(e).get("_known_outputs", ()):
        if X is known:
            return np.array(outputs)
    if not is_plainly_valid(e, X):
        formats = ["csr", "csc"]
        X = on_device(e, X, reset=False) or validate_data(e, X, reset=False, accept_sparse=formats)
    architecture, arrays, rows = architecture_of(e), parameters_of(e), X.shape[0]
    raw = np.empty((rows, architecture.widths[-1]), np.result_type(X.dtype, arrays[0].dtype))

    def on(device: Device) -> None:
        forward.predict(device, architecture, arrays, X, raw)
        if device.is_gpu and raw.dtype != np.float32 and not np.isfinite(raw).all():
            raise PrecisionLost("the network's values go beyond float32's range; scale X")

    def obstacle(_: Device) -> str | None:
        return beyond_float32(X=stored_values(X)) or parameter_problem(e)

    moved = Cost(transfer_bytes=4 * (X.size + raw.size + architecture.size), readbacks=1)
    cost = architecture.forward_cost(rows) + moved
    run(e, "predict", network_routes(X, cost, raw.itemsize, on, obstacle), X)
    return forward.finish_outputs(raw, e.out_activation_)
