"""In a search, kernel machines share their kernel's rows between candidates and folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import kernel_ridge, model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_support import STRICT, assert_optimal, curve, groups, never_libsvm  # noqa: F401

import scrygpu
from scrygpu._algorithms.svm.points import Points

pytestmark = STRICT


def both(ours, theirs, grid, X, y, fit_params=None, **options):
    kinds = scrygpu.GridSearchCV, model_selection.GridSearchCV
    options = {"cv": 3, "refit": False} | options
    return [
        kind(model, grid, **options).fit(X, y, **fit_params or {}).cv_results_
        for kind, model in zip(kinds, (ours, theirs), strict=True)
    ]


@pytest.fixture
def entries(monkeypatch):
    """Counts the kernel's entries that the CPU computes."""
    counted, arguments = [], Points.arguments

    def counting(*args):
        counted.append((found := arguments(*args)).size)
        return found

    monkeypatch.setattr(Points, "arguments", counting)
    return counted


@pytest.mark.usefixtures("never_libsvm")
@pytest.mark.parametrize("scoring", ["accuracy", lambda m, X, y: m.decision_function(X).mean()])
def test_a_grid_of_classifiers_scores_as_scikit_learns(device, scoring):
    (X, y), grid = (
        groups(240),
        {"C": [0.1, 3], "gamma": ["scale", 0.3], "class_weight": [None, {0: 4}]},
    )
    weights = {"sample_weight": np.arange(240) % 3 + 0.5} if scoring == "accuracy" else {}
    models = scrygpu.SVC(tol=1e-6, device=device), svm.SVC(tol=1e-6)
    got, want = both(*models, grid, X, y, weights, scoring=scoring, return_train_score=True)
    for name in ("mean_test_score", "mean_train_score"):
        assert_allclose(got[name], want[name], atol=1e-5)


@pytest.mark.usefixtures("never_libsvm")
@pytest.mark.parametrize(
    ("name", "plain", "grid"),
    [
        ("SVR", svm.SVR(gamma=0.2, tol=1e-6), {"C": [0.3, 1, 3], "epsilon": [0.1, 0.5]}),
        ("KernelRidge", kernel_ridge.KernelRidge(kernel="rbf"), {"alpha": np.logspace(-2, 1, 6)}),
    ],
)
def test_no_entry_is_computed_twice(entries, name, plain, grid):
    X, y = curve(300)
    ours = getattr(scrygpu, name)(**plain.get_params(), device="cpu")
    got, want = both(ours, plain, grid, X, y)
    assert_allclose(got["mean_test_score"], want["mean_test_score"], atol=1e-5)
    scoring = 3 * 100 * 200 * (1 if name == "SVR" else 6)
    assert 0 < sum(entries) <= 300**2 + scoring


@pytest.mark.usefixtures("never_libsvm")
def test_returned_models_are_whole_whatever_the_order_of_their_rows():
    X, y = groups(200)
    cv = model_selection.ShuffleSplit(3, random_state=0)
    model = scrygpu.SVC(probability=True, random_state=0, tol=1e-6, device="cpu")
    done = scrygpu.cross_validate(model.set_params(gamma=0.1), X, y, cv=cv, return_estimator=True)
    for got, (rows, _) in zip(done["estimator"], cv.split(X), strict=True):
        want = svm.SVC(probability=True, random_state=0, tol=1e-6, gamma=0.1).fit(X[rows], y[rows])
        assert vars(got.to_sklearn()).keys() == vars(want).keys()
        assert got.support_.tolist() == want.support_.tolist()
        assert_optimal(got, X[rows], y[rows])
        assert_allclose(got.predict_proba(X), want.predict_proba(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize("case", ["pipeline", "precomputed", "repeated rows", "bad candidates"])
def test_other_searches_score_as_scikit_learns(request, is_forced, case):
    if is_forced:
        request.getfixturevalue("never_libsvm")
    (X, y), grid, options = groups(150, 2), {"C": [0.1, 1]}, {"scoring": "roc_auc"}
    models = [scrygpu.SVC(tol=1e-7, gamma=0.1), svm.SVC(tol=1e-7, gamma=0.1)]
    if case == "pipeline":
        models, grid = [make_pipeline(StandardScaler(), m) for m in models], {"svc__C": [0.1, 1]}
    elif case == "precomputed":
        X, grid = X @ X.T, grid | {"kernel": ["precomputed"]}
    elif case == "repeated rows":
        options["cv"] = [
            (np.arange(150) % 70, np.arange(70, 150)),
            (np.arange(99), np.arange(99, 150)),
        ]
    else:
        grid = {"C": [-1, 1], "max_iter": [-1, 3], "class_weight": [None, {5: 1}]}
    got, want = both(*models, grid, X, y, **options)
    assert_allclose(got["mean_test_score"], want["mean_test_score"], atol=1e-3)
