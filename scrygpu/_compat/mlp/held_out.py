"""The rows that early stopping watches, and their score."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, check_scoring, r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mlp.forward import finish_outputs
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._compat.mlp.model import PARAMETER_LISTS, problem_of
from scrygpu._compat.private import common
from scrygpu._compat.progress import Snapshot
from scrygpu._compat.steps import copy_with, on_device
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._kernels.mlp.losses import mean_loss
from scrygpu._runtime.errors import warn
from scrygpu._runtime.program import HostArray

VALIDATION_SET = ("X_val", "y_val", "sample_weight_val")
_ROWS_IN_A_DIGEST = 16


@dataclass
class HeldOut:
    """Some ``rows`` of a problem: the training set's, or all of ``X_val``'s."""

    problem: Problem
    rows: HostArray
    y: HostArray
    """For these rows; binarised for a classifier."""
    given_X: Callable[[], Any]
    """These rows as the user gave them, for a scorer."""

    @staticmethod
    def split_off(
        estimator: Any, problem: Problem, given_X: Any, y: Any
    ) -> tuple[HostArray, "HeldOut"]:
        """Return the rows left for training, and a share of the rest drawn as scikit-learn does."""
        kept, held = train_test_split(
            np.arange(y.shape[0]),
            random_state=estimator._random_state,
            test_size=estimator.validation_fraction,
            stratify=y if is_classifier(estimator) and y.shape[1] == 1 else None,
        )
        if len(held) < 2:
            raise ValueError(
                "The validation set is too small. Increase 'validation_fraction' or the size of "
                "your dataset."
            )
        if problem.weights is not None and not problem.weights[held].any():
            raise ValueError(
                "sample_weight or class_weight is zero for every row of the validation split. "
                "Increase 'validation_fraction', or pass X_val and y_val."
            )
        source = given_X if hasattr(given_X, "columns") else problem.X

        def rows() -> Any:
            if not isinstance(source, DeviceMatrix):
                return common.pick_rows(source, held)
            # A named scorer only hands them to the estimator, which knows its answer.
            return source[held] if callable(estimator.scoring) else object()

        return kept, HeldOut(problem, held, y[held], functools.cache(rows))

    @staticmethod
    def given(estimator: Any, X_val: Any, y_val: Any, sample_weight_val: Any) -> "HeldOut":
        """Check the user's own validation set against the initialised estimator."""
        e = estimator
        with _naming("X_val"):
            X: Any = on_device(e, X_val, reset=False) or validate_data(
                e, X_val, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False
            )
        y_val = y_val.toarray() if issparse(y_val) else y_val
        with _naming("y_val"):
            y = check_array(y_val, ensure_2d=False, dtype=None if is_classifier(e) else float)
        if len(y) != X.shape[0]:
            raise ValueError(f"X_val has {X.shape[0]} rows, but y_val has {len(y)}.")
        if is_classifier(e):
            y = y[:, 0] if y.shape[1:] == (1,) else y
            with _naming("y_val"):
                if unseen := set(unique_labels(y).tolist()) - set(e.classes_.tolist()):
                    raise ValueError(f"It has labels that y has not: {sorted(unseen)}.")
                y = e._label_binarizer.transform(y).astype(bool)
        elif e.loss == "poisson" and e.scoring == "loss" and (y < 0).any():
            raise ValueError("y_val has negative values, for which loss='poisson' is undefined.")
        y = y.reshape(len(y), -1)
        if len(y) < 2 or y.shape[1] != e.n_outputs_:
            raise ValueError(
                f"y_val needs at least 2 rows and {e.n_outputs_} outputs, but has shape {y.shape}."
            )
        weights = None
        if sample_weight_val is not None:
            with _naming("sample_weight_val"):
                weights = common.check_sample_weight(sample_weight_val, y, dtype=float)
        return HeldOut(problem_of(e, X, y, weights), np.arange(len(y)), y, lambda: X_val)

    def digest(self) -> str:
        """Tell one ``X_val``, with its targets and weights, from another."""
        X: Any = self.problem.X
        X = X[:_ROWS_IN_A_DIGEST] if isinstance(X, DeviceMatrix) else X
        values = (X.data, X.indices, X.indptr) if issparse(X) else X
        return str(joblib.hash((values, self.y, self.problem.weights), coerce_mmap=True))

    def score(self, estimator: Any, raw: HostArray, snapshot: Snapshot) -> float:
        """Score the network's raw outputs on these rows. Higher is better."""
        e, problem = estimator, self.problem
        weights = None if problem.weights is None else problem.weights[self.rows]
        # R² would pick the weights that come nearest to the mean, not to the quantile.
        if e.scoring == "loss" or (e.scoring is None and e.loss == "quantile"):
            return -mean_loss(problem.loss(problem.targets, problem.weights), raw, self.rows)
        outputs = finish_outputs(raw.astype(np.asarray(e.coefs_[0]).dtype), e.out_activation_)
        if not (is_classifier(e) and e.scoring is None) and not np.isfinite(outputs).all():
            return math.nan
        if is_classifier(e):
            truth = e._label_binarizer.inverse_transform(self.y)
        else:
            truth = self.y[:, 0] if self.y.shape[1] == 1 else self.y
        if e.scoring is not None:
            X, scorer, extra = self.given_X(), check_scoring(e, e.scoring), {}
            if weights is not None and _takes_sample_weight(scorer):
                extra = {"sample_weight": weights}
            elif weights is not None and e.n_iter_ == 0:
                warn(
                    "scoring takes no sample_weight, so the validation score is unweighted; "
                    "pass a scorer that takes it."
                )
            return float(scorer(_stand_in(e, X, outputs, snapshot), X, truth, **extra))
        if is_classifier(e):
            labels = e._label_binarizer.inverse_transform(outputs)
            return float(accuracy_score(truth, labels, sample_weight=weights))
        return float(r2_score(self.y, outputs, sample_weight=weights))


def _takes_sample_weight(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


@contextlib.contextmanager
def _naming(argument: str) -> Iterator[None]:
    """Name the argument in errors, where scikit-learn's checks would blame the training set."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{argument} is not valid. {error}") from error


def _stand_in(estimator: Any, X: Any, outputs: HostArray, snapshot: Snapshot) -> Any:
    """Return a copy that knows its outputs on ``X``, and fetches its weights only if asked."""
    fetch = functools.cache(snapshot)
    lazy = {name: _Fetched(fetch, name) for name in PARAMETER_LISTS if hasattr(estimator, name)}
    return copy_with(estimator, **lazy, _known_outputs=[(X, outputs)])


@dataclass
class _Fetched(Sequence[HostArray]):
    fetch: Snapshot
    name: str

    def __getitem__(self, index: Any) -> Any:
        return self.fetch()[self.name][index]

    def __len__(self) -> int:
        return len(self.fetch()[self.name])
