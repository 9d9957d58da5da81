"""scikit-learn's common checks, for every estimator on both devices."""

import re
from unittest import SkipTest

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import scrygpu
from benchmarks.estimators import ESTIMATORS
from scrygpu._compat.registry import ADDED
from scrygpu._dispatch import execute

# Input that has no kernels, and the steps of the linear models, PCA and trees that need float64.
CPU_WORK = (
    "sparse",
    "array_api_dispatch",
    "does not suit 1 rows",
    "more features than rows",
    "the result is float64",
    "the terms cancel",
    "the CPU took the last",
    "thresholds in float64",
    "no value is missing",
    "has no positive weight",
    "not a vector of finite numbers",
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning"),
]


def worker_of(estimator):
    """A search has no device but its estimator's."""
    return estimator.get_params(deep=False).get("estimator", estimator)


def on(device):
    estimators = [row.make("checks") for row in ESTIMATORS.values()]
    for estimator in estimators:
        worker_of(estimator).set_params(device=device)
    return estimators


def expected_failures(estimator):
    row, on_gpu = ESTIMATORS[type(estimator).__name__], worker_of(estimator).device == "gpu"
    return row.failed_checks | (row.failed_checks_on_gpu if on_gpu else {})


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
    return pytest.mark.parametrize(names, kept, **mark.kwargs)


@on_numpy_only(
    parametrize_with_checks(
        on("cpu") + on("gpu"), expected_failed_checks=expected_failures, xfail_strict=True
    )
)
@pytest.mark.slow
def test_common_check(estimator, check, request, monkeypatch):
    device = worker_of(estimator).device
    if device == "gpu":
        request.getfixturevalue("gpu")
    # The array API check skips itself without this. It then passes NumPy arrays only.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    run, refusals = execute._run, []

    def noting_refusals(*args):
        try:
            return run(*args)
        except (TypeError, ValueError) as error:
            refusals.append(str(error))
            raise

    monkeypatch.setattr(execute, "_run", noting_refusals)
    with scrygpu.profile() as p:
        run_check(check, estimator)
    # Some checks fit nothing. All others must run where asked.
    # t-SNE's search is a step within its fit, for which a tree may serve.
    calls = [d for d in p.decisions if not d.op.endswith("(neighbours)")]
    placed = {d.device for d in calls if not any(words in d.reason for words in CPU_WORK)}
    assert placed <= {device}, p
    # Many checks only fit, and the neighbours' fit only uploads.
    work = p.bytes_uploaded if hasattr(worker_of(estimator), "kneighbors") else p.dispatches
    # Some fits are placed before they validate, so input that they refuse is placed too.
    if refusals and not p.bytes_uploaded:
        placed -= {"gpu"}
    # A tree of one row has no split to search for, and its dual problem starts at the optimum.
    is_trivial = hasattr(estimator, "n_estimators") or isinstance(estimator, scrygpu.SVR)
    if check.func.__name__ == "check_fit2d_1sample" and is_trivial:
        work = p.bytes_uploaded
    # The imputer's fit only stores its rows.
    if isinstance(estimator, scrygpu.KNNImputer):
        placed &= {d.device for d in p.decisions if d.op.endswith("transform")}
    assert (work > 0) == (placed == {"gpu"}), p


_SMALL = {"n_estimators": 2, "hidden_layer_sizes": 16, "max_iter": 8, "learning_rate_init": 0.05}


@on_numpy_only(
    parametrize_with_checks(
        [entry.ours(**_SMALL, device=name) for entry in ADDED.values() for name in ("cpu", "gpu")]
    )
)
@pytest.mark.slow
def test_common_check_of_an_added_estimator(estimator, check, request, monkeypatch):
    if estimator.device == "gpu":
        request.getfixturevalue("gpu")
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with scrygpu.profile() as p:
        try:
            check(estimator)
        except SkipTest as skip:
            if "does not have a" not in str(skip):
                raise
    assert {decision.device for decision in p.decisions} <= {estimator.device}, p
    assert (p.dispatches > 0) == (bool(p.decisions) and estimator.device == "gpu"), p
