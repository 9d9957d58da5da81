"""The boosting estimators."""

from functools import partial
from typing import Any, Self

from sklearn import ensemble as plain

from scrygpu._compat.base import DEVICE_CONSTRAINT, unchanged_on_error
from scrygpu._compat.trees.handover import HandsOver
from scrygpu._dispatch.legacy import Job, place
from scrygpu._runtime.cost import Cost

_PREDICTS_ON_CPU = "scikit-learn's trees compare X with their thresholds in float64"


class _DeviceBoosting(HandsOver):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the trees, as scikit-learn's method does. An error keeps the earlier fit."""
        validation = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        with unchanged_on_error(self):
            self._fit_by(partial(super().fit, X, y, sample_weight, **validation))
        return self

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Any:
        raw = super()._raw_predict(X, n_threads)
        if not getattr(self, "_in_fit", False):
            op = f"{type(self).__name__}.predict"
            place(Job(op, "", Cost(), needs_float64=_PREDICTS_ON_CPU, fitted=True), self.device)
        return raw


class HistGradientBoostingClassifier(_DeviceBoosting, plain.HistGradientBoostingClassifier):
    """Gradient-boosted trees for classification, grown on any GPU.

    It has the interface of :class:`sklearn.ensemble.HistGradientBoostingClassifier`, and its
    fitted trees are scikit-learn's own. On the CPU, scikit-learn grows them too.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to grow the trees. They predict on the CPU, in float64.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scrygpu import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier(max_iter=10).fit(X, y).score(X, y) > 0.95
    True
    """

    __module__ = "scrygpu.ensemble"
    _parameter_constraints = (
        plain.HistGradientBoostingClassifier._parameter_constraints | DEVICE_CONSTRAINT
    )

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            loss,
            learning_rate=learning_rate,
            max_iter=max_iter,
            max_leaf_nodes=max_leaf_nodes,
            max_depth=max_depth,
            min_samples_leaf=min_samples_leaf,
            l2_regularization=l2_regularization,
            max_features=max_features,
            max_bins=max_bins,
            categorical_features=categorical_features,
            monotonic_cst=monotonic_cst,
            interaction_cst=interaction_cst,
            warm_start=warm_start,
            early_stopping=early_stopping,
            scoring=scoring,
            validation_fraction=validation_fraction,
            n_iter_no_change=n_iter_no_change,
            tol=tol,
            verbose=verbose,
            random_state=random_state,
            class_weight=class_weight,
        )
        self.device = device


class HistGradientBoostingRegressor(_DeviceBoosting, plain.HistGradientBoostingRegressor):
    """Gradient-boosted trees for regression, grown on any GPU.

    It has the interface of :class:`sklearn.ensemble.HistGradientBoostingRegressor`, and its
    fitted trees are scikit-learn's own. On the CPU, scikit-learn grows them too.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to grow the trees. They predict on the CPU, in float64.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import HistGradientBoostingRegressor
    >>> model = HistGradientBoostingRegressor(learning_rate=1, max_iter=1, min_samples_leaf=1)
    >>> model.fit([[0], [1], [2], [3]], [5, 5, 9, 9]).predict([[0.5], [7]])
    array([5., 9.])
    """

    __module__ = "scrygpu.ensemble"
    _parameter_constraints = (
        plain.HistGradientBoostingRegressor._parameter_constraints | DEVICE_CONSTRAINT
    )

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            loss,
            quantile=quantile,
            learning_rate=learning_rate,
            max_iter=max_iter,
            max_leaf_nodes=max_leaf_nodes,
            max_depth=max_depth,
            min_samples_leaf=min_samples_leaf,
            l2_regularization=l2_regularization,
            max_features=max_features,
            max_bins=max_bins,
            categorical_features=categorical_features,
            monotonic_cst=monotonic_cst,
            interaction_cst=interaction_cst,
            warm_start=warm_start,
            early_stopping=early_stopping,
            scoring=scoring,
            validation_fraction=validation_fraction,
            n_iter_no_change=n_iter_no_change,
            tol=tol,
            verbose=verbose,
            random_state=random_state,
        )
        self.device = device
