"""The cross-validation functions batch their folds, and answer as scikit-learn's do."""

import inspect
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from search_parity import TOLERANCE, UNCONVERGED, classifier, problem, regressor, weights
from sklearn import model_selection as plain
from sklearn.callback import ProgressBar
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeClassifier

import scrygpu

pytestmark = UNCONVERGED
X, y, z = problem()
NAMES = ["cross_validate", "cross_val_score", "cross_val_predict"]


def both(name, *args, device="cpu", **options):
    with scrygpu.profile() as p:
        got = getattr(scrygpu, name)(*args, **{"cv": 3} | options)
    assert any("batch of" in decision.op for decision in p.decisions), p
    assert (p.dispatches > 0) == (device == "gpu")
    return got, getattr(plain, name)(*args, **{"cv": 3} | options)


def test_scores(device):
    model = make_pipeline(StandardScaler(), classifier(device))
    got, want = both("cross_val_score", model, X, y, device=device, scoring="neg_log_loss")
    assert_allclose(got, want, TOLERANCE[device])


def test_all_that_cross_validate_returns(device):
    options = {f"return_{name}": True for name in ("estimator", "indices", "train_score")}
    options |= {"scoring": ["accuracy", "f1_macro"], "params": {"sample_weight": weights()}}
    options |= {"cv": plain.GroupKFold(3), "groups": np.arange(91) % 6, "device": device}
    got, want = both("cross_validate", classifier(device), X, y, **options)
    assert list(got) == list(want)
    for name in ("indices", "test_accuracy", "train_f1_macro"):
        assert_equal(got[name], want[name])
    for mine, right in zip(got["estimator"], want["estimator"], strict=True):
        assert vars(mine).keys() == vars(right).keys()
        stored = pickle.loads(pickle.dumps(mine))
        assert_allclose(stored.predict_proba(X), right.predict_proba(X), TOLERANCE[device])


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_predictions(device, form):
    got, want = both("cross_val_predict", regressor(device), form(X), z, device=device)
    assert_allclose(got, want, atol=TOLERANCE[device])


def test_a_class_that_a_fold_lacks():
    labels = np.array(["b", "c", "d", "a"])[np.r_[3, y[1:]]]
    options = {"method": "predict_proba", "cv": plain.KFold(3)}
    with pytest.warns(RuntimeWarning, match="Number of classes in training fold") as caught:
        got, want = both("cross_val_predict", classifier("cpu"), X, labels, **options)
    assert sum(own.category is RuntimeWarning for own in caught) == 2
    assert_allclose(got, want)


def test_routed_metadata():
    with sklearn.config_context(enable_metadata_routing=True):
        model = regressor("cpu").set_fit_request(sample_weight="w")
        model.set_score_request(sample_weight=True)
        params = {"w": weights(), "sample_weight": weights()[::-1], "groups": np.arange(91) % 6}
        got, want = both("cross_val_score", model, X, z, params=params, cv=plain.GroupKFold(3))
    assert_allclose(got, want)


def test_failing_folds():
    spoilt = np.r_[X[:1] * np.nan, X[1:]]
    folds = [(np.arange(start, 60), np.arange(60, 91)) for start in range(3)]
    with pytest.warns(FitFailedWarning, match=r"(?s)1 fits failed out of a total of 3.*NaN"):
        got = scrygpu.cross_val_score(regressor("cpu"), spoilt, z, cv=folds, error_score=-7)
    assert_array_equal(got == -7, [True, False, False])
    with pytest.raises(ValueError, match="contains NaN"):
        scrygpu.cross_validate(regressor("cpu"), spoilt, z, cv=folds, error_score="raise")
    with pytest.raises(ValueError, match="contains NaN"):
        scrygpu.cross_val_predict(regressor("cpu"), spoilt, z)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_errors_and_other_estimators(name):
    ours, theirs = getattr(scrygpu, name), getattr(plain, name)
    assert str(inspect.signature(ours)) == str(inspect.signature(theirs))
    for options in ({"cv": "many"}, {"colour": 1}, {"n_jobs": "all"}, {"params": 3}):
        with pytest.raises((TypeError, ValueError)) as right:
            theirs(classifier("cpu"), X, y, **options)
        with pytest.raises(right.type, match=re.escape(str(right.value))):
            ours(classifier("cpu"), X, y, **options)
    got, want = (call(DecisionTreeClassifier(random_state=0), X, y) for call in (ours, theirs))
    assert_equal(*(x["test_score"] if name == "cross_validate" else x for x in (got, want)))


@pytest.mark.parametrize("verbose", [2, 10])
def test_verbose_lines(capsys, verbose):
    def lines(library):
        library.cross_val_score(classifier("cpu"), X, y, cv=2, verbose=verbose)
        out, err = capsys.readouterr()
        assert "n_jobs=1" in err
        assert "n_jobs=2" not in err
        return sorted(re.sub(r"time=.{7}", "", out).splitlines())

    assert lines(scrygpu) == lines(plain)


@pytest.mark.parametrize("random", ["network", "earlier step"])
def test_the_global_seed_gives_the_same_draws(random):
    model, grid = regressor("cpu", random_state=None), {"alpha": [0.1, 1]}
    if random == "earlier step":
        model = make_pipeline(GaussianRandomProjection(2), scrygpu.Ridge(device="cpu"))
        grid = {"ridge__alpha": [0.1, 1]}

    def program(library):
        np.random.seed(0)  # noqa: NPY002
        search = library.GridSearchCV(model, grid, cv=2).fit(X, z)
        predictions = library.cross_val_predict(model, X, z, cv=2)
        scores = search.cv_results_["mean_test_score"]
        return np.r_[scores, search.predict(X).ravel(), predictions.ravel()]

    with scrygpu.profile() as p:
        assert_allclose(program(scrygpu), program(plain))
    assert "global-seed" in [decision.code for decision in p.decisions]


def test_unseeded_networks_share_a_batch():
    both("cross_val_score", classifier("cpu", random_state=None), X, y)


def test_workers():
    with joblib.parallel_config("threading"):
        assert_array_equal(*both("cross_val_predict", classifier("cpu"), X, y, cv=4, n_jobs=2))


@pytest.mark.slow
def test_each_fold_fills_a_progress_bar(capsys):
    model = classifier("cpu").set_callbacks(ProgressBar())
    with scrygpu.profile() as p:
        scrygpu.cross_val_score(model, X, y, cv=2, error_score="raise")
    assert "batch of 2" in p.decisions[0].op
    assert len(re.findall(r"MLPClassifier - fit.*100%", capsys.readouterr().out)) >= 2
