"""The first step of a fit: check the input, and initialise the working copy if need be."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mlp.compiled import first_compiled_epoch
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.mlp import options
from scrygpu._compat.mlp.held_out import VALIDATION_SET, HeldOut
from scrygpu._compat.mlp.model import mark_as_best, parameters_of, problem_of
from scrygpu._compat.mlp.predict import are_integer_labels, is_plainly_valid
from scrygpu._compat.mlp.private import names, warn_as_sklearn
from scrygpu._compat.private import common
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import copy_with, fitting, on_device
from scrygpu._kernels.mlp.hidden import AFFINE_ROWS
from scrygpu._runtime.program import HostArray

_AUTO_BATCH_SIZE = 200
_LEARNT_FROM_Y = ("classes_", "_label_binarizer")
_LEARNT_BY_CHECKS = ("n_features_in_", "feature_names_in_", *_LEARNT_FROM_Y)


@dataclass
class Prepared:
    """A fit's checked input."""

    estimator: Any
    """The working copy, as it is before training."""
    problem: Problem
    y: Any
    """Two-dimensional, and binarised for a classifier."""
    order: HostArray
    """The rows to train on."""
    held_out: HeldOut | None
    batch_size: int
    incremental: bool
    reporter: Reporter
    fits: int = 1
    """How many fits the search that this one belongs to has."""

    @property
    def numpy_epochs(self) -> float:
        """How many epochs the CPU takes in NumPy, before it changes to compiled steps."""
        e = self.estimator
        if e.solver == "lbfgs":
            return math.inf
        most = 1 if self.incremental else e.max_iter
        epochs = min(most, e.n_iter_no_change + 2), most
        return first_compiled_epoch(
            self.problem, len(self.order), self.batch_size, epochs, self.fits
        )


@contextlib.contextmanager
def prepared_fit(
    estimator: Any,
    X: Any,
    y: Any,
    params: dict[str, Any],
    *,
    incremental: bool = False,
    like: Prepared | None = None,
    seed: int | None = None,
) -> Iterator[Prepared]:
    """Yield a checked fit for the block to train, and then store it in the estimator.

    ``params`` are the method's other arguments. ``like`` is a fresh estimator's preparation for the
    same data, whose checks carry over. ``seed`` takes the place of ``random_state``.
    """
    # scikit-learn checks parameters on the first partial_fit alone, but each one reads ours.
    resumes = incremental and hasattr(estimator, "coefs_") and not options.are_in_use(estimator)
    with fitting(estimator, validate=not resumes) as e:
        reporter = Reporter(estimator, X, y, params.get("sample_weight"))
        e._random_state = check_random_state(e.random_state if seed is None else seed)
        with config_context(skip_parameter_validation=True):
            problem, y, held_out = _check(e, X, y, params, incremental, like)
            order, batch_size = np.arange(y.shape[0]), 0
            if e.solver != "lbfgs":
                if e.early_stopping and held_out is None:
                    order, held_out = HeldOut.split_off(e, problem, X, y)
                batch_size = _batch_size(e.batch_size, len(order))
                _reset_record(e)
        with reporter.reporting(e, 1 if incremental and batch_size else e.max_iter):
            yield Prepared(e, problem, y, order, held_out, batch_size, incremental, reporter)
            if not all(np.isfinite(array).all() for array in parameters_of(e)):
                # Word for word as scikit-learn's, which callers match on.
                raise ValueError(
                    "Solver produced non-finite parameter weights. The input data may contain "
                    "large values and need to be preprocessed."
                )


def _check(
    e: Any, X: Any, y: Any, params: dict[str, Any], incremental: bool, like: Prepared | None
) -> tuple[Problem, Any, HeldOut | None]:
    if "classes" in params and names.is_first_partial_fit(e, params["classes"]):
        is_multilabel = type_of_target(y).startswith("multilabel")
        e._label_binarizer = LabelBinarizer().fit(y if is_multilabel else params["classes"])
    sizes = e.hidden_layer_sizes
    hidden = np.asarray(list(sizes) if np.iterable(sizes) else [sizes]).tolist()
    if np.any(np.array(hidden) <= 0):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {hidden}.")
    afresh = not hasattr(e, "coefs_") or not (e.warm_start or incremental)
    hidden = hidden if afresh else [len(bias) for bias in e.intercepts_[:-1]]
    options.check_combination(e, hidden)
    given = [name for name in VALIDATION_SET if params.get(name) is not None]
    _check_early_stopping(e, incremental, given)

    if like:
        X, y = like.problem.X, like.y
        _copy_attributes(like.estimator, e, _LEARNT_BY_CHECKS)
    elif (matrix := on_device(e, X, reset=afresh)) is not None:
        # scikit-learn checks y only together with X, so a column of zeros stands in for that.
        other = copy_with(e)
        X, (_, y) = matrix, _validated(other, np.zeros((len(matrix), 1)), y, incremental, True)
        _copy_attributes(other, e, _LEARNT_FROM_Y)
    else:
        X, y = _validated(e, X, y, incremental, afresh)
    y = y.reshape((-1, 1)) if y.ndim == 1 else y
    if (weights := params.get("sample_weight")) is not None:
        weights = common.check_sample_weight(weights, np.empty(y.shape[0]), dtype=float)
    e.n_outputs_ = y.shape[1]
    if afresh:
        _initialise(e, y, [X.shape[1], *hidden, y.shape[1]], X.dtype)
    if not incremental:
        vars(e).pop("_class_totals", None)
    rates = options.dropout_rates(e, len(hidden))
    if any(rates) and not hasattr(e, "_dropout_seed"):
        e._dropout_seed = int(e._random_state.randint(2**31 - 1))
    problem = problem_of(e, X, y, options.weigh_classes(e, y, weights), rates)
    held_out = HeldOut.given(e, *map(params.get, VALIDATION_SET)) if given else None
    if afresh or not incremental:
        options.forget_incomparable_bests(e, rates, held_out.digest() if held_out else None)
    return problem, y, held_out


def _copy_attributes(source: Any, target: Any, wanted: tuple[str, ...]) -> None:
    vars(target).update({name: vars(source)[name] for name in wanted if name in vars(source)})


def _validated(e: Any, X: Any, y: Any, incremental: bool, reset: bool) -> Any:
    """Check the data as scikit-learn does, with short cuts for integer labels and small calls."""
    floats, formats = (np.float64, np.float32), ["csr", "csc"]
    is_plain = not reset and is_plainly_valid(e, X) and X.dtype in floats
    is_plain = is_plain and type(y) is np.ndarray and y.shape == X.shape[:1]
    if is_plain and not is_classifier(e) and y.dtype in floats and np.isfinite(y).all():
        return X, y
    classes = np.empty(0)
    if is_classifier(e) and are_integer_labels(y) and not e.warm_start:
        classes = e.classes_ if incremental else np.unique(y)
        is_known = not incremental or (
            are_integer_labels(classes)
            and e._label_binarizer.y_type_ in ("binary", "multiclass")
            and np.array_equal(classes, e._label_binarizer.classes_)
            and np.isin(y, classes).all()
        )
        classes = classes if is_known else classes[:0]
    if len(classes) < 2:
        return e._validate_input(X, y, incremental, reset)
    if not is_plain:
        X, y = validate_data(e, X, y, reset, accept_sparse=formats, multi_output=True, dtype=floats)
    if not incremental:  # given all of y, the binariser would find its classes four times over
        e._label_binarizer = LabelBinarizer().fit(classes)
        e.classes_ = e._label_binarizer.classes_
    return X, y[:, None] == (classes if len(classes) > 2 else classes[1:])


def _initialise(e: Any, y: Any, widths: list[int], dtype: np.dtype[Any]) -> None:
    # Under a solver that it does not know, scikit-learn would leave an earlier fit's record.
    stale = ("_dropout_seed", "_class_totals", "normalization_weights_", "_no_improvement_count")
    record = ("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_")
    for name in (*stale, *record, "_best_normalization_weights", "_optimizer"):
        vars(e).pop(name, None)
    e._initialize(y, widths, dtype)
    if rows := AFFINE_ROWS[e.normalization]:
        # Gains of one, and offsets of zero.
        identity = np.eye(rows, 1, dtype=dtype)
        e.normalization_weights_ = [identity.repeat(width, axis=1) for width in widths[1:-1]]
        e._best_normalization_weights = list(e.normalization_weights_)


def _check_early_stopping(e: Any, incremental: bool, given: list[str]) -> None:
    stops_early = e.early_stopping and e.solver != "lbfgs"
    if stops_early and incremental:
        raise ValueError("partial_fit does not support early_stopping=True")
    if given and (missing := [name for name in ("X_val", "y_val") if name not in given]):
        raise ValueError(f"{given[0]} is provided, but {missing[0]} was not provided.")
    if given and not stops_early:
        raise ValueError(
            "X_val and y_val serve early stopping, which needs early_stopping=True and a solver "
            "other than 'lbfgs'."
        )


def _batch_size(asked: Any, rows: int) -> int:
    if asked == "auto":
        return min(_AUTO_BATCH_SIZE, rows)
    if asked > rows:
        warn_as_sklearn(
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        )
    return int(min(max(asked, 1), rows))


def _reset_record(e: Any) -> None:
    """Start the count of epochs, and add what a warm start under other parameters lacks."""
    e.n_iter_ = 0
    if not e.early_stopping:  # free scikit-learn's copy of the initial weights
        mark_as_best(e)
    vars(e).setdefault("loss_curve_", [])
    vars(e).setdefault("_no_improvement_count", 0)
    for name in ("best_loss_", "validation_scores_", "best_validation_score_"):
        vars(e).setdefault(name, None)
    if e.early_stopping and e.validation_scores_ is None:
        e.validation_scores_, e.best_validation_score_ = [], -math.inf
    if not e.early_stopping and e.best_loss_ is None:
        e.best_loss_ = math.inf
