"""Which route a fit takes, what it shares, and what it moves to and from the device."""

import numpy as np
import pandas as pd
import pytest
from lasso_support import correlated, prefer_gram
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as plain
from sklearn import model_selection
from sklearn.exceptions import ConvergenceWarning

import scrygpu
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._compat.lasso import costs, routes
from scrygpu._compat.private import PrivateNames
from scrygpu._runtime.cost import Rates

X, Y = correlated()
CENTRED = X - X.mean(axis=0)


@pytest.fixture
def gram_rows(monkeypatch):
    """The number of rows in each Gram matrix that is formed, with the CPU on our route."""
    prefer_gram(monkeypatch)
    formed, form = [], Design._form_gram
    monkeypatch.setattr(
        Design, "_form_gram", lambda self, *args: formed.append(self.length) or form(self, *args)
    )
    return formed


def test_each_row_enters_one_gram_matrix_for_all_alphas_ratios_and_folds(device, gram_rows):
    scrygpu.ElasticNetCV(l1_ratio=[0.2, 0.5, 1], alphas=10, cv=4, device=device).fit(X, Y)
    assert gram_rows == [75] * 4


def test_a_search_forms_one_gram_matrix_for_each_fold(device, gram_rows):
    grid = {"alpha": [0.01, 0.1, 1], "l1_ratio": [0.3, 1], "positive": [False, True]}
    got = scrygpu.GridSearchCV(scrygpu.ElasticNet(device=device), grid, cv=3).fit(X, Y)
    want = model_selection.GridSearchCV(plain.ElasticNet(), grid, cv=3).fit(X, Y)
    assert gram_rows == [200, 200, 200, 300]
    assert got.best_params_ == want.best_params_
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (got, want)), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:With alpha=0")
@pytest.mark.parametrize(
    ("name", "params", "data", "fit_params", "reason"),
    [
        ("Lasso", {}, sparse.csc_array(X), {}, "sparse"),
        ("LassoCV", {"alphas": 3}, sparse.csc_array(X), {}, "sparse"),
        ("Lasso", {}, X[:10], {}, "more features than rows"),
        ("LassoCV", {"alphas": 3}, X[:10], {}, "more features than rows"),
        ("ElasticNet", {"l1_ratio": 0}, X, {}, "needs an L1 penalty"),
        ("ElasticNetCV", {"alphas": [1, 0]}, X, {}, "needs an L1 penalty"),
        ("Lasso", {"precompute": CENTRED.T @ CENTRED}, CENTRED, {}, "precomputed Gram matrix"),
        ("Lasso", {}, np.asfortranarray(X), {"check_input": False}, "check_input"),
    ],
)
def test_what_has_no_gain_goes_to_scikit_learn(gpu, name, params, data, fit_params, reason):
    y = Y[: data.shape[0]]
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        got = getattr(scrygpu, name)(device="gpu", **params).fit(data, y, **fit_params)
    want = getattr(plain, name)(**params).fit(data, y, **fit_params)
    assert got.device_ == "cpu"
    assert_allclose(got.set_params(device="cpu").predict(data), want.predict(data), rtol=1e-12)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNetCV"])
def test_a_small_job_is_scikit_learns_in_float64_and_keeps_its_names(name):
    single = (X + 1e4).astype(np.float32)
    frame = pd.DataFrame(single).add_prefix("x")
    with scrygpu.profile() as p:
        got = getattr(scrygpu, name)().fit(frame, Y)
    want = getattr(plain, name)().fit(single.astype(float), Y)
    assert p.decisions[0].route == "sklearn"
    assert_array_equal(got.feature_names_in_, frame.columns)
    assert_array_equal(got.coef_, want.coef_.astype(np.float32))
    assert_allclose(got.predict(frame), want.predict(single.astype(float)), atol=1e-5)


@pytest.mark.parametrize("order", "CF")
def test_the_callers_data_is_left_alone(order):
    data = np.array(X, order=order)
    scrygpu.Lasso().fit(data, Y)
    assert_array_equal(data, X)


@pytest.mark.parametrize(("shared", "pays"), [(0, False), (3, True)])
def test_a_gram_matrix_pays_only_if_the_columns_need_many_sweeps(monkeypatch, shared, pays):
    monkeypatch.setattr(costs, "CPU_RATES", Rates(1e9, 2e8, 0))
    rng = np.random.default_rng(0)
    data = rng.normal(size=(4000, 20)) + shared * rng.normal(size=(4000, 1))
    y = data @ rng.normal(size=(20, 1))
    assert costs.estimate(plain.Lasso(), data, y, costs.Work(1e-3, 1.0)).gram_pays == pays


@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
@pytest.mark.parametrize("by_gram", [False, True])
def test_nan_gets_scikit_learns_error_and_changes_nothing(monkeypatch, name, by_gram):
    if by_gram:
        prefer_gram(monkeypatch)
    model = getattr(scrygpu, name)()
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.fit(np.where(X > 4, np.nan, X), Y)
    assert not hasattr(model, "n_features_in_")


def test_a_subclass_with_its_own_path_has_it_called(monkeypatch):
    prefer_gram(monkeypatch)
    calls = []

    class Own(scrygpu.LassoCV):
        @staticmethod
        def path(*args, **kwargs):
            calls.append(kwargs)
            return plain.lasso_path(*args, **kwargs)

    assert_array_equal(Own(cv=3).fit(X, Y).coef_, plain.LassoCV(cv=3).fit(X, Y).coef_)
    assert len(calls) == 3


def test_a_private_name_that_has_moved_leaves_the_fit_to_scikit_learn(gpu, monkeypatch):
    monkeypatch.setattr(routes, "NAMES", PrivateNames(gone="utils:_gone"))
    with pytest.warns(scrygpu.FallbackWarning, match="has no sklearn.utils._gone"):
        got = scrygpu.LassoCV(alphas=3, device="gpu").fit(X, Y)
    assert_array_equal(got.coef_, plain.LassoCV(alphas=3).fit(X, Y).coef_)


@pytest.mark.filterwarnings("ignore", "error:Objective did not converge::sklearn.linear_model")
def test_a_filter_for_scikit_learns_module_catches_the_convergence_warning(monkeypatch):
    prefer_gram(monkeypatch)
    with pytest.raises(ConvergenceWarning, match="Duality gap"):
        scrygpu.Lasso(0.01, max_iter=1).fit(X, Y)


def test_lasso_is_an_elastic_net():
    assert issubclass(scrygpu.Lasso, scrygpu.ElasticNet)
    assert type(scrygpu.Lasso().to_sklearn()) is plain.Lasso
