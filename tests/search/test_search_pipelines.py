"""A pipeline's earlier steps are fitted once for each fold and setting, on training rows only."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from search_parity import (
    FAILING_FITS,
    UNCONVERGED,
    classifier,
    compare,
    count_calls,
    problem,
    profiled,
    weights,
)
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from scrygpu import KNeighborsClassifier, Ridge

pytestmark = [UNCONVERGED, pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")]
slow = pytest.mark.slow
X, y, z = problem()
X = 3 * X + 2
ALPHAS = {"last__alpha": [0.01, 3.0]}
LOSS = {"scoring": "neg_log_loss"}


def pipeline(last, first=None, **options):
    return Pipeline([("first", first or StandardScaler()), ("last", last)], **options)


@pytest.mark.parametrize("family", ["mlp", "neighbors", "ridge"])
def test_earlier_steps_are_fitted_once_on_training_rows(device, monkeypatch, family):
    last, grid = {
        "mlp": (classifier(device), ALPHAS),
        "neighbors": (KNeighborsClassifier(device=device), {"last__n_neighbors": [1, 5]}),
        "ridge": (Ridge(device=device), ALPHAS),
    }[family]
    grid = grid | {"first__with_std": [True, False]}
    compare(device, pipeline(last), grid, X, y, cv=2)
    fits = count_calls(monkeypatch, StandardScaler, "partial_fit")
    profiled(pipeline(last), grid, X, y, cv=KFold(2))
    assert len(fits) == 4
    fits.sort(key=lambda call: len(call[1]))
    for (_, seen, *_), rows in zip(fits, [X[46:]] * 2 + [X[:46]] * 2, strict=True):
        assert_array_equal(seen, rows)


@slow
def test_nested_pipelines_and_passthrough(device):
    model = pipeline(pipeline(Ridge(device=device), PCA(3)))
    grid = {
        "first": ["passthrough", None, MinMaxScaler()],
        "last__first__n_components": [2, 4],
        "last__last__alpha": [0.1, 30.0],
    }
    compare(device, model, grid, X, z, cv=2, return_train_score=False)


@slow
def test_the_last_step_as_a_parameter(device):
    neighbors = KNeighborsClassifier(device=device)
    grid = [
        {"last": [classifier(device)]} | ALPHAS,
        {"last": [neighbors, DecisionTreeClassifier(random_state=0), pipeline(neighbors, PCA(2))]},
    ]
    compare(device, pipeline("passthrough"), grid, X, y, cv=2, scoring="neg_brier_score")


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
@slow
def test_a_step_that_works_in_place(device, scoring):
    given, model = X.copy(), pipeline(Ridge(device=device), StandardScaler(copy=False))
    # scikit-learn's search would scale the training rows a second time to score them.
    copying = pipeline(Ridge(device=device))
    compare(device, model, ALPHAS, given, z, reference=copying, scoring=scoring)
    assert_array_equal(given, X)


@FAILING_FITS
def test_a_failing_step_fails_its_own_candidates(device):
    grid = ALPHAS | {"first__n_components": [99, 2]}
    got, _ = compare(device, pipeline(Ridge(device=device), PCA()), grid, X, z, error_score=-7)
    assert_array_equal(got.cv_results_["mean_test_score"] == -7, [True, True, False, False])


@slow
def test_steps_of_different_widths_and_a_scorer_that_reads_them(device):
    def scorer(model, X, y):
        return model[0].explained_variance_.sum() + model.predict_proba(X)[:, 0].mean()

    model, grid = pipeline(classifier(device), PCA()), ALPHAS | {"first__n_components": [2, 4]}
    compare(device, model, grid, X, y, scoring=scorer)


@slow
def test_frames_texts_and_a_step_whose_fit_transform_differs(device):
    frame = pd.DataFrame({"kind": (X[:, 0] // 2).astype(int), "size": X[:, 1]})
    encode = make_column_transformer(
        (TargetEncoder(cv=KFold(3)), ["kind"]), remainder="passthrough"
    )
    compare(device, pipeline(classifier(device), encode), ALPHAS, frame, y, **LOSS)
    texts = [" ".join(f"w{abs(int(value))}" for value in row) for row in X]
    compare(device, pipeline(classifier(device), TfidfVectorizer()), ALPHAS, texts, y, **LOSS)


@slow
def test_weights_for_named_steps(device, tmp_path):
    fit = {"first__sample_weight": weights()[::-1], "last__sample_weight": weights()}
    compare(device, pipeline(Ridge(device=device), memory=str(tmp_path)), ALPHAS, X, z, fit)


@slow
def test_routed_weights_and_a_transformed_validation_set(device):
    with sklearn.config_context(enable_metadata_routing=True):
        last = classifier(device, early_stopping=True, scoring="loss")
        last.set_fit_request(sample_weight=True, X_val=True, y_val=True)
        first = StandardScaler().set_fit_request(sample_weight=False)
        model = pipeline(last, first, transform_input=["X_val"])
        fit = {"sample_weight": weights(), "X_val": X[:20] + 1, "y_val": y[:20]}

        def scorer(model, X, y):
            return np.sum(model[-1].validation_scores_) + model.predict_proba(X)[:, 0].mean()

        compare(device, model, ALPHAS, X, y, fit, scoring=scorer, error_score="raise")
