"""Neural networks for tables: ensembles of MLPs with learned feature embeddings, on any GPU."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from scrygpu._compat.base import DEVICE_CONSTRAINT, OnDevice
from scrygpu._compat.docstrings import merged_docstring
from scrygpu._compat.progress import CallbackSupportMixin
from scrygpu._compat.tabular import fit as steps
from scrygpu._compat.tabular import prediction
from scrygpu._kernels.mlp.embedding import LARGEST_BATCH

__all__ = ["TabularMLPClassifier", "TabularMLPRegressor"]


class _TabularMLP(OnDevice, CallbackSupportMixin):
    """What the classifier and the regressor share.

    Parameters
    ----------
    n_estimators : int, default=8
        How many networks to average. They train as one batch, so on a GPU more cost little.

    hidden_layer_sizes : tuple of int, default=(128, 128, 128)
        The widths of each network's hidden layers.

    max_iter : int, default=120
        The most epochs. The learning rate rises and falls in cycles of 8, 16, 32, ... epochs.

    learning_rate_init : float, default=0.016
        The learning rate at the peak of each cycle.

    weight_decay : float, default=8.0
        AdamW's decay, spread over the steps of an epoch.

    batch_size : int or "auto", default="auto"
        The most rows in a minibatch, up to 2,048. "auto" grows with the table.

    early_stopping : bool, default=True
        Whether each network keeps its best epoch, and stops after a cycle that has no better one.
        With under 100 rows and no ``X_val`` nothing is held out, and all train for 56 epochs.

    validation_fraction : float, default=0.1
        The share of the rows that each network holds out. They hold out different ones.

    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns whose numbers are categories: those of a categorical dtype, or a mask, or their
        places or names. Columns of strings are always categories.

    random_state : int, RandomState instance or None, default=None
        Seeds the held-out rows, the first weights and the order of the rows.

    verbose : bool or int, default=False
        Whether to print each epoch's losses.

    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs
        that are large enough to gain from it.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_estimators, n_inputs, n_outputs)
        Each layer's weights.

    intercepts_ : list of ndarray of shape (n_estimators, n_outputs)
        Each layer's biases.

    embeddings_ : list of two ndarrays of shape (n_estimators, n_vectors, 4)
        The vectors of the numbers' segments, and those of the categories' levels.

    is_categorical_ : ndarray of shape (n_features,)
        Which features are categories.

    categories_ : list of ndarray
        Each category's levels that occur more than once. None stands for a missing value.

    loss_curve_ : ndarray of shape (n_estimators, n_epochs)
        Each network's training loss in each epoch, and NaN once it has stopped.

    validation_loss_curve_ : ndarray of shape (n_estimators, n_epochs)
        The same on its held-out rows. It has no columns if none were held out.

    n_iter_ : int
        The epochs of the network that trained longest.

    n_features_in_ : int
        The number of columns in the fit.

    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    device_ : {"cpu", "gpu"}
        Where the last fit ran.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "hidden_layer_sizes": ["array-like", Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "learning_rate_init": [Interval(Real, 0, 1, closed="right")],
        "weight_decay": [Interval(Real, 0, 100, closed="both")],
        "batch_size": [StrOptions({"auto"}), Interval(Integral, 1, LARGEST_BATCH, closed="both")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "categorical_features": [StrOptions({"from_dtype"}), "array-like", None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    } | DEVICE_CONSTRAINT

    def __init__(
        self,
        n_estimators: int = 8,
        *,
        hidden_layer_sizes: Any = (128, 128, 128),
        max_iter: int = 120,
        learning_rate_init: float = 0.016,
        weight_decay: float = 8.0,
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = False,
        device: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.hidden_layer_sizes = hidden_layer_sizes
        self.max_iter = max_iter
        self.learning_rate_init = learning_rate_init
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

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
        """Train on a frame or an array. An error keeps the earlier fit.

        ``X_val``, ``y_val`` and ``sample_weight_val`` take the place of the held-out rows.
        """
        steps.fit(self, X, y, sample_weight, (X_val, y_val, sample_weight_val))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TabularMLPClassifier(ClassifierMixin, _TabularMLP):
    """Classify a table's rows with an ensemble of networks that embed each feature.

    It takes a pandas or polars frame as it is, with numbers of any scale, missing values, strings,
    categories and booleans.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.

    Examples
    --------
    >>> from scrygpu import TabularMLPClassifier
    >>> X = [[1e6, "red"], [2e6, "red"], [None, "blue"], [3e6, "blue"]]
    >>> model = TabularMLPClassifier(random_state=0).fit(X, ["no", "no", "yes", "yes"])
    >>> model.predict([[1.5e6, "red"], [None, "blue"]]).tolist()
    ['no', 'yes']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _TabularMLP._parameter_constraints | {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

    def __init__(
        self,
        n_estimators: int = 8,
        *,
        hidden_layer_sizes: Any = (128, 128, 128),
        max_iter: int = 120,
        learning_rate_init: float = 0.016,
        weight_decay: float = 8.0,
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        random_state: Any = None,
        verbose: int = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_estimators,
            hidden_layer_sizes=hidden_layer_sizes,
            max_iter=max_iter,
            learning_rate_init=learning_rate_init,
            weight_decay=weight_decay,
            batch_size=batch_size,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            categorical_features=categorical_features,
            random_state=random_state,
            verbose=verbose,
            device=device,
        )
        self.class_weight = class_weight

    def predict(self, X: Any) -> Any:
        """Return the likeliest class of each row."""
        likeliest = prediction.log_chances(self, "predict", X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the networks' probabilities for each class."""
        return np.exp(prediction.log_chances(self, "predict_proba", X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the log of :meth:`predict_proba`."""
        return prediction.log_chances(self, "predict_log_proba", X)


class TabularMLPRegressor(RegressorMixin, _TabularMLP):
    """Predict a number from a table's rows with an ensemble of networks that embed each feature.

    It takes a pandas or polars frame as it is, with numbers of any scale, missing values, strings,
    categories and booleans. It scales the target itself.

    Examples
    --------
    >>> from scrygpu import TabularMLPRegressor
    >>> X = [[1.0, "flat"], [2.0, "flat"], [1.0, "house"], [2.0, "house"]]
    >>> model = TabularMLPRegressor(random_state=0).fit(X, [1e5, 2e5, 3e5, 4e5])
    >>> mean, spread = model.predict([[2.0, "house"]], return_std=True)
    >>> mean.round(-5), bool(spread[0] < 5e4)
    (array([400000.]), True)
    """

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the networks' mean, and with ``return_std`` their standard deviation too.

        That shows where they disagree. It leaves out the target's own noise.
        """
        mean, spread = prediction.mean_and_spread(self, X)
        return (mean, spread) if return_std else mean


for _kind in (TabularMLPClassifier, TabularMLPRegressor):
    if _kind.__doc__ and _TabularMLP.__doc__:  # python -OO strips docstrings
        _kind.__doc__ = merged_docstring(_TabularMLP.__doc__, _kind.__doc__)
