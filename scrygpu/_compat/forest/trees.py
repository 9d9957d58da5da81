"""Passes between scikit-learn's tree estimators and the growers' problems and trees."""

import functools
import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from scrygpu._algorithms.forest.problem import (
    LEAF,
    NO_LIMIT,
    NODE,
    NODE_LAYOUTS,
    Criterion,
    Limits,
    Problem,
    Tree,
)
from scrygpu._compat.private import PrivateNames
from scrygpu._runtime.program import HostArray

NAMES = PrivateNames(
    Tree="tree._tree:Tree",
    node_dtype="tree._tree:NODE_DTYPE",
    fit_context="base:_fit_context",
    **{name: f"tree:DecisionTreeRegressor.{name}" for name in ("_fit", "_prune_tree")},
    **{
        name: f"ensemble:RandomForestRegressor.{name}"
        for name in (
            *("_make_estimator", "_validate_X_predict"),
            *("_set_oob_score_and_attributes", "_get_oob_predictions"),
        )
    },
)
KINDS = {DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor}
CRITERIA: dict[str, Criterion] = {
    "gini": "gini",
    "entropy": "entropy",
    "log_loss": "entropy",
    "squared_error": "squared_error",
    "poisson": "poisson",
}
_OF_CATEGORIES = "is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts"
_NO_SPLIT, _NUMERIC_SPLIT = -1, 0
_SERVED = {"criterion", "splitter", "max_features", "random_state", "ccp_alpha", *Limits._fields}


@functools.cache
def why_unknown() -> str | None:
    """Give the reason why the installed scikit-learn's trees cannot be read or written."""
    if not NAMES.missing and NAMES.node_dtype not in NODE_LAYOUTS:
        return "this scikit-learn lays out its trees in a new way; upgrade scrygpu"
    return NAMES.missing


def why_not_grown(tree: Any) -> str | None:
    """Give the reason why only scikit-learn can fit this tree."""
    if type(tree) not in KINDS or not isinstance(tree.splitter, str):
        return "the forest has its own kind of tree; use scikit-learn's trees for the GPU"
    if not (isinstance(tree.criterion, str) and tree.criterion in CRITERIA):
        return f"criterion={tree.criterion!r} is CPU-only; the default can use the GPU"
    kind: Any = type(tree)
    for name, default in _other_defaults(kind).items():
        if getattr(tree, name) is not default:
            return f"{name} is CPU-only; leave it out to use the GPU"
    return None


@functools.cache
def _other_defaults(kind: Any) -> dict[str, Any]:
    return {name: value for name, value in kind().get_params().items() if name not in _SERVED}


def features_drawn(tree: Any, features: int) -> int:
    """Resolve ``max_features``. An integer may exceed the number of features."""
    asked = tree.max_features
    if isinstance(asked, Integral):
        return int(asked)
    named = {None: features, "sqrt": math.sqrt(features), "log2": math.log2(features)}
    return max(1, int(named[asked] if asked in named else asked * features))


def limits_of(tree: Any, rows: int) -> Limits:
    def count(value: Any) -> int:
        return min(NO_LIMIT, int(value) if isinstance(value, Integral) else math.ceil(value * rows))

    leaf = count(tree.min_samples_leaf)
    return Limits(
        count(tree.max_depth or NO_LIMIT),
        max(count(tree.min_samples_split), count(2 * leaf)),
        leaf,
        float(tree.min_weight_fraction_leaf),
        float(tree.min_impurity_decrease),
        count(tree.max_leaf_nodes or NO_LIMIT),
    )


def fill(tree: Any, problem: Problem, grown: Tree) -> Any:
    """Give an unfitted tree estimator a copy of the nodes, and all else that its fit would."""
    features, (outputs, _) = problem.ranks.features, problem.value_shape
    counts = np.array(problem.classes or [1] * outputs, np.intp)
    tree.n_features_in_, tree.n_outputs_ = features, outputs
    if len(problem.classes) == 1:
        tree.classes_, tree.n_classes_ = np.arange(float(counts[0])), counts[0]
    elif problem.classes:
        tree.classes_, tree.n_classes_ = [np.arange(float(count)) for count in counts], counts
    tree.max_features_ = features_drawn(tree, features)
    nodes = grown.nodes
    if NAMES.node_dtype == NODE:
        tree.tree_ = NAMES.Tree(features, counts, outputs)
    else:
        vars(tree).update(dict.fromkeys(_OF_CATEGORIES))
        tree.tree_ = NAMES.Tree(features, counts, outputs, np.full(features, -1, np.intp))
        nodes = _with_numeric_splits(nodes)
    sizes = {"max_depth": grown.max_depth, "node_count": len(grown.nodes)}
    tree.tree_.__setstate__(sizes | {"nodes": nodes, "values": grown.values})
    if tree.ccp_alpha:
        tree._prune_tree()
    return tree


def _with_numeric_splits(nodes: HostArray) -> HostArray:
    """Return the nodes as scikit-learn lays them out from 1.10 on."""
    wide = np.zeros(len(nodes), NAMES.node_dtype)
    wide[list(NODE.names or ())] = nodes
    wide["split_kind"] = np.where(nodes["left_child"] == LEAF, _NO_SPLIT, _NUMERIC_SPLIT)
    return wide


def has_categories(tree: Any) -> bool:
    return getattr(tree, "is_categorical_", None) is not None


def view_of(tree: Any) -> Tree:
    """Return a fitted tree estimator's nodes, where they lie."""
    state = tree.tree_.__getstate__()
    return Tree(state["nodes"], state["values"], state["max_depth"])
