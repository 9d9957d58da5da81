"""Has scikit-learn check, split and bin the data, by a fit with no iterations to run.

It has no public step for that, and keeps none of the results. So they are recorded as its methods
return them, on a working copy. The alternative is a copy of its code, which differs by version.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from scrygpu._algorithms.trees.booster import Binned
from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames, common
from scrygpu._compat.steps import plain_class
from scrygpu._compat.trees.binning import quick_binning

_RECORDED = ["_bin_data", "_encode_y", "_finalize_sample_weight"]
_RECORDED += ["_encode_y_val"] if SKLEARN_VERSION >= (1, 7) else []
_CALLED = ["_raw_predict", "_predict_iterations", "_print_iteration_stats"]
_CALLED += ["_get_small_trainset", "_check_early_stopping_scorer", "_should_stop"]
_CALLED += ["_check_early_stopping_loss"]
NAMES = PrivateNames(
    node_dtype="ensemble._hist_gradient_boosting.common:PREDICTOR_RECORD_DTYPE",
    TreePredictor="ensemble._hist_gradient_boosting.predictor:TreePredictor",
    **{name: f"ensemble:HistGradientBoostingRegressor.{name}" for name in _RECORDED + _CALLED},
)


def fit_by_sklearn(model: Any, data: dict[str, Any]) -> None:
    """Run scikit-learn's fit on a model whose parameters have been checked."""
    with config_context(skip_parameter_validation=True), quick_binning(model):
        plain_class(type(model)).fit(model, **data)


def iterations_done(model: Any) -> int:
    """Count the iterations that a fit starts from."""
    return len(getattr(model, "_predictors", ())) if model.warm_start else 0


def prepare(model: Any, data: dict[str, Any]) -> list[Binned]:
    """Bring a model to where its next tree would grow. Return its training and validation sets."""
    results: dict[str, list[Any]] = defaultdict(list)
    max_iter, verbose = model.max_iter, model.verbose
    for name in _RECORDED:
        setattr(model, name, partial(_record, model, verbose, getattr(model, name), results[name]))
    scored: dict[str, Any] = {}
    model._check_early_stopping_loss = partial(_note, model._check_early_stopping_loss, scored)
    model.max_iter, model.verbose = min(max_iter, iterations_done(model)), 0
    fit_by_sklearn(model, data)
    model.max_iter, model.verbose = max_iter, verbose
    for name in [*_RECORDED, "_check_early_stopping_loss"]:
        delattr(model, name)

    tables, targets = results["_bin_data"], results["_encode_y"][:1] + results["_encode_y_val"]
    weights = [*results["_finalize_sample_weight"], data.get("sample_weight_val")]
    if len(targets) < len(tables) and scored:
        targets = [scored["y_train"], scored["y_val"]]
        weights = [scored["sample_weight_train"], scored["sample_weight_val"]]
    elif len(targets) < len(tables):
        # No method has been given the split targets, but the seed gives the same split again.
        split = partial(
            train_test_split,
            test_size=model.validation_fraction,
            stratify=targets[0] if is_classifier(model) else None,
            random_state=model._random_seed,
        )
        parts = split(*(x for x in (targets[0], weights[0]) if x is not None))
        targets, weights = parts[:2], parts[2:] or [None, None]
    elif len(tables) > 1 and weights[1] is not None:
        weights[1] = common.check_sample_weight(weights[1], tables[1], dtype=float)
    return list(map(Binned, tables, targets, weights))


def _note(method: Callable[..., Any], given: dict[str, Any], **arguments: Any) -> Any:
    """Call a method and keep its arguments."""
    given.update(arguments)
    return method(**arguments)


def _record(
    model: Any, verbose: int, method: Callable[..., Any], results: list[Any], *args: Any, **kw: Any
) -> Any:
    """Call a method and keep its result. It may log, while the fit around it is kept quiet."""
    model.verbose = verbose
    results.append(method(*args, **kw))
    model.verbose = 0
    return results[-1]
