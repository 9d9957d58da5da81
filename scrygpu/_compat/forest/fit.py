"""The fit of a forest."""

import contextlib
from functools import partial
from typing import Any

from sklearn import config_context

from scrygpu._compat.forest.growing import Growth, Shared
from scrygpu._compat.forest.prediction import score_out_of_bag
from scrygpu._compat.forest.tasks import Task, fit_by_sklearn
from scrygpu._compat.forest.trees import NAMES, why_unknown
from scrygpu._compat.progress import Reporter
from scrygpu._compat.steps import (
    fitting,
    leave_to_sklearn,
    lending_state,
    note_download,
    on_host,
    plain_class,
    why_sklearn,
)


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, shared: Shared | None = None
) -> None:
    """Fit a forest. A search gives ``shared`` to the fits of one fold."""
    reporter = Reporter(estimator, X, y, sample_weight)
    with fitting(estimator) as e, reporter.reporting(e, _trees_to_add(e)):
        note_download(X, "X is ranked on the CPU")
        data = [on_host(x) for x in (X, y, sample_weight)]
        if reason := why_unknown() or why_sklearn(NAMES):
            with config_context(skip_parameter_validation=True):
                leave_to_sklearn(e, "fit", reason, partial(plain_class(type(e)).fit, e, *data))
            return

        scorer = partial(score_out_of_bag, e)

        def grower(tasks: list[Task], options: dict[str, Any]) -> list[Any]:
            grown_by, trees = Growth(e, tasks, reporter, shared or Shared()).run(options)
            if e.oob_score and grown_by != "sklearn" and _scores_as_usual(e):
                e._set_oob_score_and_attributes = scorer
            return trees

        # A method that the instance holds is bound to the user's object, and reads its state.
        is_lent = "_set_oob_score_and_attributes" in vars(e)
        with lending_state(e, estimator) if is_lent else contextlib.nullcontext():
            fit_by_sklearn(e, grower, *data)
        if vars(e).get("_set_oob_score_and_attributes") is scorer:
            del e._set_oob_score_and_attributes
        # A warm start may add no tree to a forest that scikit-learn fitted.
        vars(e).setdefault("device_", "cpu")


def _trees_to_add(e: Any) -> int:
    return int(max(0, e.n_estimators - len(getattr(e, "estimators_", ()) if e.warm_start else ())))


def _scores_as_usual(e: Any) -> bool:
    """Whether neither a subclass nor the instance has its own way to score out of bag."""
    names = ("_set_oob_score_and_attributes", "_get_oob_predictions")
    plain = plain_class(type(e))
    return all(n not in vars(e) and getattr(type(e), n) is getattr(plain, n) for n in names)
