"""Checks and encodes a tabular network's targets and weights."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from scrygpu._compat.private import common
from scrygpu._compat.steps import on_host
from scrygpu._compat.tabular.columns import is_missing
from scrygpu._runtime.program import HostArray


def checked(
    e: Any, y: Any, weights: Any, rows: int, suffix: str = ""
) -> tuple[HostArray, HostArray]:
    """Return the targets and the weights as vectors. ``suffix`` ends the arguments' names."""
    if y is None:
        raise ValueError(
            f"{type(e).__name__} requires y{suffix} to be passed, but the target y is None"
        )
    dtype = None if is_classifier(e) else np.float64
    y, name = on_host(y), f"y{suffix}"
    if (given := np.asarray(y)).dtype.kind in "mM" and not is_classifier(e):
        raise ValueError(f"{name} holds dates or times. Turn them into numbers, such as days.")
    if given.dtype.kind == "O" and any(map(is_missing, given.ravel())):
        raise ValueError(f"Input {name} contains NaN or missing values. Drop those rows.")
    y = check_array(y, ensure_2d=False, dtype=dtype, input_name=name, estimator=e)
    y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X{suffix} has {rows:,} "
            f"rows, and y{suffix} has {len(y):,}."
        )
    if is_classifier(e):
        check_classification_targets(y)
    if suffix and np.shape(weights) not in ((), y.shape):
        raise ValueError(f"sample_weight{suffix} has the shape {np.shape(weights)}, not {y.shape}.")
    weights = common.check_sample_weight(
        on_host(weights), y, dtype=np.float64, ensure_non_negative=True
    )
    return y, _below_one(np.asarray(weights, np.float64))


def _below_one(weights: HostArray) -> HostArray:
    """Scale by a power of two, which is exact, so that no sum or product can overflow."""
    return np.asarray(np.ldexp(weights, -np.frexp(weights.max())[1]))


def learn(e: Any, y: HostArray, weights: HostArray) -> None:
    """Set the classes and their weights, or the target's mean and scale."""
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    weights = weights / weights.max()
    if not is_classifier(e):
        y, weights = y[weights > 0], weights[weights > 0]
        # In units of the largest, whose squares can neither overflow nor vanish.
        unit = np.abs(y).max() or 1.0
        mean = np.average(y / unit, weights=weights)
        deviation = np.sqrt(np.average((y / unit - mean) ** 2, weights=weights))
        e._target_mean, e._target_scale = float(unit * mean), float(unit * deviation)
        return
    e.classes_, labels = np.unique(y, return_inverse=True)
    if len(e.classes_) < 2:
        raise ValueError(f"y has only one class, {e.classes_.tolist()[0]!r}. It needs two or more.")
    if e.class_weight == "balanced":
        totals = np.bincount(labels, weights)
        e._class_weights = totals.mean() / np.where(totals > 0, totals, np.inf)
    else:
        e._class_weights = compute_class_weight(e.class_weight, classes=e.classes_, y=y)
    if not (np.isfinite(e._class_weights) & (e._class_weights >= 0)).all():
        raise ValueError("class_weight must hold finite numbers that are not negative.")


def encode(e: Any, y: HostArray, weights: HostArray) -> tuple[HostArray, HostArray]:
    """Return the targets as the loss takes them, and the weights with those of the classes."""
    if not is_classifier(e):
        with np.errstate(over="ignore"):
            scaled = (y / 2 - e._target_mean / 2) / (e._target_scale or np.inf) * 2
        return np.clip(scaled, -1e15, 1e15).astype(np.float32)[:, None], weights
    if len(unknown := np.setdiff1d(y, e.classes_)):
        raise ValueError(f"y_val has classes that y lacks: {unknown.tolist()}.")
    labels = np.searchsorted(e.classes_, y)
    return labels, weights * _below_one(e._class_weights)[labels]
