"""scikit-learn's common checks, for every estimator on both devices."""

import re
from unittest import SkipTest

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import scrygpu

# Small and quick to converge, yet good enough for the checks that demand a score.
NETWORK = {"hidden_layer_sizes": (8,), "learning_rate_init": 0.05, "max_iter": 20}
TREES = {"max_iter": 3, "max_leaf_nodes": 4, "learning_rate": 0.8, "min_samples_leaf": 5}
ESTIMATORS = [
    scrygpu.KMeans(2, n_init=2, max_iter=5),
    scrygpu.MLPClassifier(**NETWORK),
    scrygpu.MLPRegressor(**NETWORK),
    scrygpu.NearestNeighbors(),
    scrygpu.KNeighborsClassifier(),
    scrygpu.KNeighborsRegressor(),
    scrygpu.DBSCAN(),
    scrygpu.LinearRegression(),
    scrygpu.Ridge(),
    scrygpu.LogisticRegression(),
    scrygpu.PCA(),
    scrygpu.HistGradientBoostingClassifier(**TREES),
    scrygpu.HistGradientBoostingRegressor(**TREES),
    # The checks expect a bad input's own error, and not a report that all the fits failed.
    scrygpu.GridSearchCV(scrygpu.Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise"),
    scrygpu.RandomizedSearchCV(
        scrygpu.KNeighborsClassifier(),
        {"n_neighbors": [1, 2, 3]},
        n_iter=2,
        cv=2,
        error_score="raise",
        random_state=0,
    ),
]

FLOAT32_SUMS = "Weighted and repeated rows must agree to 1e-7, which is below float32's rounding."
OTHER_DRAWS = "Repeating rows changes the seeds that are drawn. scikit-learn's KMeans fails it too."
COUNTED_ROWS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "min_samples_leaf counts rows, whatever their weights. scikit-learn's trees fail it too."
    )
}
FAILURES = {
    "HistGradientBoostingClassifier": COUNTED_ROWS,
    "HistGradientBoostingRegressor": COUNTED_ROWS,
    "KMeans": {
        "check_sample_weight_equivalence_on_dense_data": OTHER_DRAWS,
        "check_sample_weight_equivalence_on_sparse_data": OTHER_DRAWS,
    },
    "GridSearchCV": {"check_supervised_y_2d": "Ridge takes a column of y without a warning."},
    "Ridge": {"check_non_transformer_estimators_n_iter": "It is None, as in scikit-learn's Ridge."},
}
ROUNDED_WEIGHTS = {
    "check_sample_weight_equivalence_on_dense_data": FLOAT32_SUMS,
    "check_sample_weight_equivalence_on_sparse_data": FLOAT32_SUMS,
}
GPU_FAILURES = {
    "LogisticRegression": {"check_sample_weight_equivalence_on_dense_data": FLOAT32_SUMS},
    "MLPClassifier": ROUNDED_WEIGHTS,
    "MLPRegressor": ROUNDED_WEIGHTS,
}
# Input that has no kernels, and the steps of the linear models, PCA and trees that need float64.
CPU_WORK = (
    "sparse",
    "array_api_dispatch",
    "does not suit 1 rows",
    "the result is float64",
    "the terms cancel",
    "float64 took the last",
    "thresholds in float64",
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning"),
]


def worker_of(estimator):
    """A search has no device but its estimator's."""
    return getattr(estimator, "estimator", estimator)


def on(device):
    estimators = clone(ESTIMATORS)
    for estimator in estimators:
        worker_of(estimator).set_params(device=device)
    return estimators


def expected_failures(estimator):
    name = type(estimator).__name__
    on_gpu = GPU_FAILURES.get(name, {}) if worker_of(estimator).device == "gpu" else {}
    return FAILURES.get(name, {}) | on_gpu


def run_check(check, estimator):
    """A check may skip itself only for want of a method that scikit-learn's class lacks too."""
    try:
        check(estimator)
    except SkipTest as skip:
        missing = re.search(r"does not have a (\w+) method", str(skip))
        if not missing or hasattr(estimator.to_sklearn(), missing[1]):
            raise


def on_numpy_only(mark):
    """Drop the array API checks on other libraries, whose arrays scikit-learn itself serves."""
    names, cases = mark.args

    def libraries(case):
        keywords = getattr(getattr(case, "values", case)[1], "keywords", {})
        return [value for name, value in keywords.items() if "namespace" in name or "_ns_" in name]

    kept = [case for case in cases if all(library == "numpy" for library in libraries(case))]
    return pytest.mark.parametrize(names, [slow_if_long(case) for case in kept], **mark.kwargs)


def slow_if_long(case):
    """Checks on a GPU, and that of class weights, whose max_iter=1000 is 4,000 boosted trees."""
    estimator, check = getattr(case, "values", case)
    boosts = isinstance(estimator, scrygpu.HistGradientBoostingClassifier)
    many_trees = boosts and check.func.__name__ == "check_class_weight_classifiers"
    if many_trees or worker_of(estimator).device == "gpu":
        return pytest.param(estimator, check, marks=[*getattr(case, "marks", ()), pytest.mark.slow])
    return case


def test_every_estimator_is_checked():
    public = {name for name in scrygpu.__all__ if hasattr(getattr(scrygpu, name), "fit")}
    assert {type(estimator).__name__ for estimator in ESTIMATORS} == public


@on_numpy_only(
    parametrize_with_checks(
        on("cpu") + on("gpu"), expected_failed_checks=expected_failures, xfail_strict=True
    )
)
def test_common_check(estimator, check, request, monkeypatch):
    device = worker_of(estimator).device
    if device == "gpu":
        request.getfixturevalue("gpu")
    # The array API check skips itself without this. It then passes NumPy arrays only.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with scrygpu.profile() as p:
        run_check(check, estimator)
    # Some checks fit nothing. All others must run where asked.
    placed = {d.device for d in p.decisions if not any(words in d.reason for words in CPU_WORK)}
    assert placed <= {device}, p
    # Many checks only fit, and the neighbours' fit only uploads.
    work = p.bytes_uploaded if hasattr(worker_of(estimator), "kneighbors") else p.dispatches
    # LogisticRegression is placed before it validates, so input that it refuses is placed too.
    if isinstance(estimator, scrygpu.LogisticRegression) and not p.bytes_uploaded:
        placed -= {"gpu"}
    assert (work > 0) == (placed == {"gpu"}), p
