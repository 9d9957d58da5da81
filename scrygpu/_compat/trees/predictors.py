"""Turns a tree from the device into scikit-learn's predictor, with its numbers in float64."""

from typing import Any

import numpy as np

from scrygpu._algorithms.trees.booster import Tree
from scrygpu._compat.trees.preparation import NAMES
from scrygpu._runtime.program import HostArray


def predictor_of(tree: Tree, mapper: Any, has_missing: HostArray) -> Any:
    """Number the nodes depth first, and give each split its threshold from the bin ``mapper``."""
    nodes, values, gains, counts = tree
    order = _depth_first(nodes["left"].tolist())
    place, nodes = np.argsort(order), nodes[order]
    records = np.zeros(len(nodes), NAMES.node_dtype)
    records["value"], records["gain"], records["count"] = values[order], gains[order], counts[order]
    records["depth"], records["is_leaf"] = nodes["depth"], nodes["left"] == 0

    inner = np.flatnonzero(nodes["left"])
    splits = nodes[inner]
    features, missing_bin = splits["feature"], mapper.missing_values_bin_idx_
    categorical = mapper.is_categorical_[features].astype(bool)
    bins = np.where(categorical, 0, splits["bin"])
    goes_left = np.unpackbits(splits["bins_left"].copy().view(np.uint8), 1, None, "little")
    left_is_larger = np.greater(*splits["sides"]["count"].T)
    fields = {
        "left": place[splits["left"]],
        "right": place[splits["left"] + 1],
        "feature_idx": features,
        "bin_threshold": bins,
        "is_categorical": categorical,
        "bitset_idx": (categorical.cumsum() - 1) * categorical,
        # A feature that had no missing values in training sends them with the majority.
        "missing_go_to_left": np.where(
            has_missing[features], goes_left[:, missing_bin], left_is_larger
        ),
        "num_threshold": [
            0.0 if is_categorical else _threshold(mapper.bin_thresholds_[feature], bin)
            for feature, bin, is_categorical in zip(features, bins, categorical, strict=True)
        ],
    }
    for name, column in fields.items():
        records[name][inner] = column
    # Categories are numbered as their bins are, but the missing values' bin is no category.
    goes_left[:, missing_bin] = 0
    categories_left = np.packbits(goes_left[categorical], 1, "little").view(np.uint32)
    return NAMES.TreePredictor(records, splits["bins_left"][categorical], categories_left)


def _threshold(thresholds: HostArray, bin: int) -> float:
    """Return a bin's upper edge. After the last, a split parts missing values from the others."""
    return float(thresholds[bin]) if bin < len(thresholds) else np.inf


def _depth_first(left: list[int]) -> list[int]:
    order, todo = [], [0]
    while todo:
        order.append(node := todo.pop())
        if left[node]:
            todo += (left[node] + 1, left[node])
    return order
