"""One Gram matrix for each fold serves every alpha."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from search_parity import FAILING_FITS, compare, count_calls, problem, profiled, weights
from sklearn import linear_model as plain

from scrygpu import Ridge
from scrygpu._algorithms.least_squares.design import Design
from scrygpu._algorithms.least_squares.transposed import TransposedDesign

pytestmark = pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
X, _, z = problem()
ALPHAS = {"alpha": [0.01, 1.0, 100.0]}


@pytest.mark.parametrize("features", [5, 120])
@pytest.mark.parametrize("fit", [{}, {"sample_weight": weights()}], ids=["plain", "weighted"])
def test_scores_are_those_of_scikit_learns_ridge(device, features, fit):
    X, _, z = problem(features=features)
    grid = ALPHAS | {"fit_intercept": [True, False]}
    compare(device, Ridge(device=device), grid, X + 3, z, fit, reference=plain.Ridge(), cv=2)


@pytest.mark.parametrize(("features", "kind"), [(5, Design), (120, TransposedDesign)])
def test_one_gram_matrix_for_each_fold(device, monkeypatch, features, kind):
    X, _, z = problem(features=features)
    formed = count_calls(monkeypatch, kind, "_form_gram")
    profiled(Ridge(device=device), ALPHAS, X, z[:, 0])
    assert len(formed) == 3


@pytest.mark.slow
def test_ill_conditioned_folds_are_refined_for_each_alpha(device):
    close = np.c_[X, X[:, 0] + 1e-4 * z[:, 0]] + 1000
    compare(device, Ridge(device=device), {"alpha": [1.0, 1e-9, 0.0, 1e-3]}, close, z[:, 0])


@FAILING_FITS
@pytest.mark.slow
def test_other_solvers_and_bad_candidates_harm_no_other(device):
    grid = [
        {"alpha": [-1.0, np.array([1.0, 20.0, 3.0]), np.ones(2), 2.0]},
        {"solver": ["svd", "lsqr", "none"], "copy_X": [False, True]},
        {"positive": [True, False]},
    ]
    compare(device, Ridge(device=device), grid, X + 3, z, cv=2)


@pytest.mark.slow
@pytest.mark.parametrize("convert", [pd.DataFrame, np.ndarray.tolist, np.float32])
def test_kinds_of_input(device, convert):
    compare(device, Ridge(device=device), ALPHAS, convert(X), pd.Series(z[:, 0]))


def test_sparse_input():
    fit = {"sample_weight": weights()}
    compare("cpu", Ridge(), ALPHAS, sparse.csr_array(X), z, fit, reference=plain.Ridge())
