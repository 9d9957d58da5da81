"""The parameters that our MLP has beyond scikit-learn's: their checks, and what they come to."""

import copy
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, InvalidParameterError, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from scrygpu._compat.mlp.held_out import VALIDATION_SET
from scrygpu._compat.mlp.model import ROBUST_LOSSES, loss_shape
from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._kernels.products.activations import ACTIVATIONS, SLOPE_FROM_OUTPUT
from scrygpu._runtime.program import HostArray

# Before this, scikit-learn's regressor had one loss, and no parameter for it.
_HAS_LOSS = SKLEARN_VERSION >= (1, 7)

CONSTRAINTS = {
    "activation": [StrOptions(set(ACTIVATIONS))],
    "solver": [StrOptions({"lbfgs", "sgd", "adam", "adamw"})],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", "cosine"})],
    "dropout": [Interval(Real, 0, 1, closed="left"), "array-like"],
    "normalization": [StrOptions({"layer", "rms"}), None],
    "residual": ["boolean"],
    "weight_decay": [Interval(Real, 0, None, closed="left")],
    "scoring": [StrOptions({"loss", *get_scorer_names()}), callable, None],
}
CLASSIFIER_CONSTRAINTS = CONSTRAINTS | {"class_weight": [dict, StrOptions({"balanced"}), None]}
REGRESSOR_CONSTRAINTS = CONSTRAINTS | {
    "loss": [StrOptions({"squared_error", *ROBUST_LOSSES, *["poisson"] * _HAS_LOSS})],
    "quantile": [Interval(Real, 0, 1, closed="neither")],
    "delta": [Interval(Real, 0, None, closed="neither")],
}

_SHARED = {
    "dropout": 0.0,
    "normalization": None,
    "residual": False,
    "weight_decay": 0.0,
    "scoring": None,
}
_FOR_LOSSES = {"quantile": 0.5, "delta": 1.0}
_DEFAULTS = _SHARED | _FOR_LOSSES | {"class_weight": None}
CLASSIFIER_DEFAULTS = _SHARED | {"class_weight": None, "device": "auto"}
REGRESSOR_DEFAULTS = (
    _SHARED | ({} if _HAS_LOSS else {"loss": "squared_error"}) | _FOR_LOSSES | {"device": "auto"}
)
# What scikit-learn has nearest to our own values. Only training tells them apart.
_NEAREST = {
    "solver": {"adamw": "adam"},
    "learning_rate": {"cosine": "constant"},
    "loss": dict.fromkeys(ROBUST_LOSSES, "squared_error"),
}
_PLAIN_CRITERIA = ((None,) * 3,) * 2
_OUR_STATE = (
    "_dropout_seed",
    "_class_totals",
    "_criteria",
    "_best_normalization_weights",
    "normalization_weights_",
)


def dropout_rates(estimator: Any, hidden_layers: int) -> tuple[float, ...]:
    given = estimator.dropout
    rates = list(given) if np.iterable(given) else [given] * hidden_layers
    if len(rates) != hidden_layers or not all(
        isinstance(r, Real) and 0 <= float(r) < 1 for r in rates
    ):
        raise InvalidParameterError(
            f"The 'dropout' parameter must be a rate in [0, 1), or one for each of the "
            f"{hidden_layers} hidden layers. Got {given!r} instead."
        )
    return tuple(float(rate) for rate in rates)


def are_in_use(estimator: Any) -> bool:
    """Whether any of our parameters has left its default."""
    values = ((getattr(estimator, name, default), default) for name, default in _DEFAULTS.items())
    return any(type(value) is not type(default) or value != default for value, default in values)


def is_stochastic(estimator: Any) -> bool:
    """Say whether a classifier has ``partial_fit``, with scikit-learn's reason if it has not."""
    return bool(estimator.solver == "adamw" or estimator._check_solver())


def check_combination(estimator: Any, hidden: list[int]) -> None:
    """Refuse options that cannot go together, or that would silently do nothing."""
    e, drops = estimator, any(dropout_rates(estimator, len(hidden)))
    refusals = {
        "dropout needs a stochastic solver, not solver='lbfgs'": drops and e.solver == "lbfgs",
        "learning_rate='cosine' needs a stochastic solver, not solver='lbfgs'": (
            e.learning_rate == "cosine" and e.solver == "lbfgs"
        ),
        f"weight_decay needs solver='adamw', not {e.solver!r}; alpha is the others' penalty": (
            e.weight_decay and e.solver != "adamw"
        ),
        "weight_decay times learning_rate_init must be below 1": (
            e.weight_decay * e.learning_rate_init >= 1
        ),
        "residual=True needs two neighbouring hidden_layer_sizes that are equal": (
            e.residual and not any(a == b for a, b in pairwise(hidden))
        ),
        "dropout and normalization need a hidden layer, but hidden_layer_sizes is empty": (
            not hidden and (e.normalization or np.any(e.dropout))
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise InvalidParameterError(f"{message}.")


def forget_incomparable_bests(
    estimator: Any, rates: tuple[float, ...], validation_digest: str | None
) -> None:
    """Drop the last fit's record where a warm start measures in another way."""
    e, state = estimator, vars(estimator)
    loss = (e.loss, loss_shape(e) or None) if e.loss in ROBUST_LOSSES else None
    classes = copy.copy(state.get("class_weight"))
    # A scorer goes by its name, since it may not pickle or compare equal to its copy.
    scorer = None if e.scoring is None else getattr(e.scoring, "__qualname__", repr(e.scoring))
    watched_loss = loss if e.scoring == "loss" or (not scorer and e.loss == "quantile") else None
    now = (
        (loss, classes, rates if any(rates) else None),
        (watched_loss, scorer, validation_digest or classes),
    )
    before = state.pop("_criteria", _PLAIN_CRITERIA)
    if now != _PLAIN_CRITERIA:
        e._criteria = now
    records = (("best_loss_", np.inf), ("best_validation_score_", -np.inf))
    for (name, worst), old, new in zip(records, before, now, strict=True):
        if old != new and state.get(name) is not None:
            state[name] = worst
    if before[bool(e.early_stopping)] != now[bool(e.early_stopping)] and "loss_curve_" in state:
        e._no_improvement_count = 0


def weigh_classes(estimator: Any, y: HostArray, weights: HostArray | None) -> HostArray | None:
    """Fold ``class_weight`` into the sample weights. ``y`` is binarised."""
    e = estimator
    if not is_classifier(e) or e.class_weight is None:
        return weights
    if e._label_binarizer.y_type_.startswith("multilabel"):
        raise ValueError("class_weight does not apply to multilabel targets; use sample_weight.")
    labels = y[:, 0].astype(np.intp) if y.shape[1] == 1 else y.argmax(axis=1)
    if isinstance(e.class_weight, dict):
        by_class = _given_weights(e.class_weight, e.classes_)
    else:
        # One call of partial_fit may lack whole classes, so all its calls count together.
        totals = np.bincount(labels, weights, len(e.classes_)) + getattr(e, "_class_totals", 0)
        by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals == 0, np.inf, totals)
        e._class_totals = totals
    weighted: HostArray = by_class[labels] * (1 if weights is None else weights)
    return weighted


def _given_weights(given: dict[Any, Any], classes: HostArray) -> HostArray:
    if not all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in given.values()):
        raise InvalidParameterError(f"class_weight must be finite and not negative, got {given!r}.")
    by_class: HostArray = compute_class_weight(given, classes=classes, y=classes)
    if not by_class.any():
        raise InvalidParameterError("class_weight gives every class a weight of zero.")
    return by_class


def check_expressible(state: dict[str, Any], *, training: bool, reason: str = "") -> None:
    """Name an option without which scikit-learn would predict, or train, in another way."""
    ours = [name for name in ("normalization", "residual") if state.get(name)]
    if state["activation"] not in SLOPE_FROM_OUTPUT:
        ours.append("activation")
    if training:
        values = {name: np.asarray(state[name], object) for name in _DEFAULTS if name in state}
        ours += [name for name, value in values.items() if np.any(value != _DEFAULTS[name])]
        ours += [name for name in _NEAREST if state[name] in _NEAREST[name]]
    if ours:
        message = f"scikit-learn's MLP cannot express {ours[0]}={state[ours[0]]!r}"
        raise ValueError(f"{message}, and {reason}." if reason else f"{message}.")


def as_sklearn_state(state: dict[str, Any]) -> dict[str, Any]:
    """Drop our options from the attributes, or name one that scikit-learn cannot express."""
    # With no weights to hand over, the way of training would be all that there is to convert.
    check_expressible(state, training="coefs_" not in state)
    plain = {name: value for name, value in state.items() if name not in (*_DEFAULTS, *_OUR_STATE)}
    return plain | {name: _NEAREST[name].get(state[name], state[name]) for name in _NEAREST}


def without_our_requests(converted: Any) -> Any:
    """Forget the metadata requests for arguments that scikit-learn's ``fit`` lacks."""
    for name in VALIDATION_SET if hasattr(converted, "_metadata_request") else ():
        converted._metadata_request.fit.requests.pop(name, None)
    return converted


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    """Rename what an earlier release's pickle holds."""
    return {"_criteria" if name == "_yardsticks" else name: state[name] for name in state}
