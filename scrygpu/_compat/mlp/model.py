"""Reads an estimator's network and data into plain values, and writes its weights back."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._kernels.mlp.hidden import AFFINE_ROWS
from scrygpu._kernels.products.activations import ACTIVATIONS
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray

PARAMETER_LISTS = ("coefs_", "intercepts_", "normalization_weights_")
"""The attributes that hold a network's parameters, in the order of the flat buffer."""
BEST_LISTS = {name: f"_best_{name.removesuffix('_')}" for name in PARAMETER_LISTS}
ROBUST_LOSSES = ("absolute_error", "huber", "quantile")

_LOSS_OF_OUTPUT = {
    "softmax": "softmax",
    "logistic": "logistic",
    "identity": "squared",
    "exp": "poisson",
}


def parameters_of(e: Any) -> list[HostArray]:
    """Return all the parameters, as arrays even if the user has assigned lists."""
    return [np.asarray(x) for name in PARAMETER_LISTS for x in getattr(e, name, ())]


def attributes(architecture: Architecture, arrays: list[HostArray]) -> dict[str, list[HostArray]]:
    """Sort a network's parameters into the estimator's attributes."""
    depth = architecture.depth
    lists = arrays[:depth], arrays[depth : 2 * depth], arrays[2 * depth :]
    return dict(zip(PARAMETER_LISTS[: 2 + bool(architecture.normalization)], lists, strict=False))


def is_best(e: Any) -> bool:
    """Whether the parameters are the best ones' very lists, so that a warm start moves both.

    That is so after early stopping. Otherwise short warm fits could never leave a plateau.
    """
    return e.coefs_ is getattr(e, "_best_coefs", e.coefs_)


def mark_as_best(e: Any) -> None:
    state = vars(e)
    state.update({best: state[name] for name, best in BEST_LISTS.items() if name in state})


def architecture_of(e: Any, dropout: tuple[float, ...] = ()) -> Architecture:
    """Read an initialised estimator. Its weights, not its parameters, give the widths."""
    for name, allowed in (("activation", ACTIVATIONS), ("normalization", tuple(AFFINE_ROWS))):
        if getattr(e, name) not in allowed:
            raise ValueError(f"The {name!r} parameter cannot be {getattr(e, name)!r}.")
    shapes, depth = [array.shape for array in parameters_of(e)], len(e.coefs_)
    loss = _LOSS_OF_OUTPUT.get(e.out_activation_, "none")
    architecture = Architecture(
        (shapes[0][0], *(shape[-1] for shape in shapes[:depth])),
        e.activation,
        e.loss if loss == "squared" and e.loss in ROBUST_LOSSES else loss,
        e.normalization,
        bool(e.residual),
        dropout if any(dropout) else (),
    )
    if shapes[: 2 * depth] != architecture.shapes[: 2 * depth]:
        raise ValueError(f"coefs_ and intercepts_ do not form a network: shapes {shapes}.")
    if shapes != architecture.shapes:
        raise ValueError(
            f"normalization={e.normalization!r} is not what this model was fitted with. Set it "
            "back, or fit again without warm_start."
        )
    return architecture


def loss_shape(e: Any) -> float:
    """Return the loss's own parameter, or zero if it has none."""
    return e.delta if e.loss == "huber" else e.quantile if e.loss == "quantile" else 0.0


def problem_of(
    e: Any, X: Any, y: Any, sample_weight: HostArray | None, dropout: tuple[float, ...] = ()
) -> Problem:
    """Describe checked data. ``y`` is two-dimensional, and binarised for a classifier."""
    architecture = architecture_of(e, dropout)
    if architecture.loss == "none":
        raise ValueError(f"No loss goes with out_activation_={e.out_activation_!r}.")
    if y.shape[1] != architecture.widths[-1]:
        raise ValueError(
            f"y has {y.shape[1]} outputs, but {type(e).__name__} was fitted with "
            f"{architecture.widths[-1]}."
        )
    dtype = np.result_type(X.dtype, np.asarray(e.coefs_[0]).dtype)
    if sample_weight is not None and not suits_float32(largest_magnitude(sample_weight) or 1):
        dtype = np.dtype(np.float64)
    y = y.toarray() if issparse(y) else y
    if architecture.loss == "softmax":
        targets = y.argmax(axis=1)
    else:
        with np.errstate(over="ignore"):
            targets = np.ascontiguousarray(y, dtype)
        if not np.isfinite(targets).all():
            dtype, targets = np.dtype(np.float64), np.ascontiguousarray(y, np.float64)
    weights = None if sample_weight is None else np.ascontiguousarray(sample_weight, dtype)
    X = X.tocsr() if issparse(X) else X
    return Problem(architecture, X, targets, weights, dtype, shape=loss_shape(e))


def suits_float32(weight: float) -> bool:
    """Whether sums of such sample weights, and their reciprocals, stay well within range."""
    return 1e-15 < weight < 1e15
