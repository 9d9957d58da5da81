"""The predictions of histogram gradient boosting, which are the same bits on either device."""

import math
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.trees.prediction import sum_leaves
from scrygpu._compat.steps import fitted, note_download, on_host, plain_class, run
from scrygpu._compat.trees.preparation import NAMES
from scrygpu._dispatch.route import Route, by_sklearn, refusal
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.trees.walk import Forest, walk_cost
from scrygpu._runtime.cost import Cost, core_count, speed_up_on
from scrygpu._runtime.gpu import GpuDevice
from scrygpu.ops._array import Array

_NO_TREES = "the model has no trees yet; nothing to change"
# scikit-learn's time on one core for a row's step down a tree, and its overhead for a tree.
_STEP_SECONDS, _TREE_SECONDS = 5e-9, 3e-6
# Ours to lay out a node, and to set up a call.
_NODE_SECONDS, _CALL_SECONDS = 2e-7, 1e-3
_CORES = speed_up_on(core_count())


def raw_predict(estimator: Any, X: Any, n_threads: int | None = None) -> Any:
    """Return the sums of the trees' leaves, from which every prediction follows."""
    predict = plain_class(type(estimator))._raw_predict
    if getattr(estimator, "_in_fit", False):  # early stopping is scoring binned rows
        return predict(estimator, X, n_threads)
    e = fitted(estimator)
    refused = refusal(NAMES.missing, float64=None if e._predictors else _NO_TREES)
    resident = None if refused else _resident(e, X)

    def on_gpu(gpu: GpuDevice) -> Any:
        return sum_leaves(gpu, forest_of(e), _checked(e, resident or _from_array(X)))

    gpu_cost, cpu_cost = (Cost(), Cost()) if refused else _costs(e, X)
    routes = [
        Route("gpu", gpu_cost, on_gpu, refusal=refused),
        by_sklearn(lambda: predict(e, _from_array(X), n_threads), cpu_cost, method=""),
    ]
    return run(e, "predict", routes, resident)


def forest_of(e: Any) -> Forest:
    """Join the model's trees. The baseline goes first, as a lone leaf for each output."""
    trees = [tree for iteration in e._predictors for tree in iteration]
    baseline = np.zeros(e.n_trees_per_iteration_, NAMES.node_dtype)
    baseline["is_leaf"], baseline["value"] = True, e._baseline_prediction.ravel()
    # NumPy takes far longer to concatenate records than their bytes.
    joined = b"".join([baseline.tobytes(), *(tree.nodes.tobytes() for tree in trees)])
    nodes = np.frombuffer(joined, NAMES.node_dtype)
    sizes = np.array([1] * len(baseline) + [len(tree.nodes) for tree in trees])
    bitsets = [tree.raw_left_cat_bitsets for tree in trees]
    counts = np.array([0] * len(baseline) + [len(own) for own in bitsets])
    places = (counts.cumsum() - counts).repeat(sizes) + nodes["bitset_idx"]
    return Forest(
        sizes,
        len(baseline),
        int(nodes["depth"].max()),
        nodes["is_leaf"].astype(bool),
        nodes["left"],
        nodes["right"],
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"].astype(bool),
        nodes["value"][:, None],
        # The encoder has turned unknown categories into NaN, so the others go by these alone.
        np.where(nodes["is_categorical"], places, -1),
        np.concatenate(bitsets),
    )


def _resident(e: Any, X: Any) -> DeviceMatrix | None:
    """Return an ``Array`` that the trees can read where it lies."""
    is_matrix = isinstance(X, Array) and X.ndim == 2 and X.size and X.dtype == np.float32
    if is_matrix and X._device.is_gpu and e._preprocessor is None:
        return DeviceMatrix(cast(GpuDevice, X._device), X._data)
    return None


def _from_array(X: Any) -> Any:
    note_download(X, "X is checked and encoded on the CPU")
    return on_host(X)


def _checked(e: Any, X: Any) -> Any:
    """Check and encode ``X`` as scikit-learn does, but without widening float32."""
    if e._preprocessor is not None:
        return np.asarray(e._preprocess_X(X, reset=False), np.float64)
    given = np.broadcast_to(np.float32(0), X.shape) if isinstance(X, DeviceMatrix) else X
    dtypes = [np.float64, np.float32]
    checked = validate_data(e, given, reset=False, dtype=dtypes, ensure_all_finite=False)
    return checked if given is X else X


def _costs(e: Any, X: Any) -> tuple[Cost, Cost]:
    """Estimate both routes from the unchecked input and one tree, which a single row can afford."""
    try:
        rows = int(X.shape[0] if hasattr(X, "shape") else len(X))
    except (TypeError, ValueError, IndexError):
        rows = 0
    outputs, nodes = e.n_trees_per_iteration_, len(e._predictors[-1][0].nodes)
    trees, depth, cells = outputs * len(e._predictors), math.log2(nodes + 1), rows * e._n_features
    on_gpu = walk_cost(rows, trees, depth) + Cost(
        transfer_bytes=8 * (cells + rows * outputs) + 20 * trees * nodes,
        readbacks=1 + cells // 2**23,
        host_seconds=_CALL_SECONDS
        + trees * nodes * _NODE_SECONDS
        + (cells + rows * outputs) * 1e-9,
    )
    return on_gpu, Cost(
        host_seconds=trees * (_TREE_SECONDS + rows * depth * _STEP_SECONDS / _CORES)
    )
