"""The forests' fits beside scikit-learn's, and on inputs where binned forests go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import load_digits, make_friedman1

import scrygpu
from scrygpu import ensemble

NAMES = [
    f"{kind}{task}"
    for kind in ("RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
]
rng = np.random.default_rng(0)
X = rng.standard_normal((400, 5))
VALUES = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2) + rng.random(400)
LABELS = np.array(["ash", "elm", "oak"])[(X[:, :3] + rng.standard_normal((400, 3))).argmax(axis=1)]
WEIGHTS = rng.uniform(0.5, 2, 400) * (rng.random(400) > 0.1)
GAPS = np.where(rng.random(X.shape) < 0.15, np.nan, X)
# With all the features, and no node so small that splits tie, the trees are scikit-learn's.
UNTIED = {"n_estimators": 3, "max_features": None, "min_samples_leaf": 25, "random_state": 1}


def assert_same_forest(ours, theirs):
    assert len(ours) == len(theirs)
    for own, other in zip(ours, theirs, strict=True):
        assert type(own) is type(other)
        assert own.get_params() == other.get_params()
        assert vars(own).keys() == vars(other).keys()
        for name in vars(other).keys() - {"tree_"}:
            assert repr(getattr(own, name)) == repr(getattr(other, name)), name
        got, want = own.tree_.__getstate__(), other.tree_.__getstate__()
        assert got["max_depth"] == want["max_depth"]
        assert_allclose(got["values"], want["values"], atol=1e-12)
        splits = want["nodes"]["left_child"] > 0
        for name in want["nodes"].dtype.names:
            nodes = splits if name == "missing_go_to_left" else slice(None)
            assert_allclose(got["nodes"][name][nodes], want["nodes"][name][nodes], 1e-9, 1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert_array_equal(ours.estimators_samples_, theirs.estimators_samples_)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("y", "params", "data"),
    [
        (LABELS, {"oob_score": True, "criterion": "entropy"}, {}),
        (LABELS, {"class_weight": "balanced_subsample", "max_depth": 2}, {}),
        (LABELS, {"class_weight": {"ash": 3.1}, "max_samples": 0.7}, {"sample_weight": WEIGHTS}),
        (np.c_[LABELS == "ash", VALUES > 2], {"oob_score": True, "criterion": "log_loss"}, {}),
        (np.c_[LABELS, VALUES > 2], {"class_weight": "balanced", "bootstrap": False}, {}),
        (VALUES, {"oob_score": lambda y, found: np.abs(y - found).max()}, {"X": GAPS}),
        (VALUES, {"criterion": "poisson", "max_leaf_nodes": 5}, {"sample_weight": WEIGHTS}),
        (VALUES, {"ccp_alpha": 0.05, "min_samples_split": 0.2, "max_samples": 500}, {}),
        (VALUES, {"min_samples_leaf": 0.07, "min_impurity_decrease": 0.02, "max_features": 9}, {}),
        (np.c_[VALUES, X[:, 4]], {"oob_score": True, "min_weight_fraction_leaf": 0.15}, {}),
    ],
)
def test_with_every_feature_the_forest_is_scikit_learns(device, y, params, data):
    kind = ensemble.RandomForestRegressor if y.dtype == float else ensemble.RandomForestClassifier
    ours, data = kind(**UNTIED | params, device=device), {"X": X, "y": y} | data
    theirs = ours.to_sklearn().fit(**data)
    with scrygpu.profile() as p:
        ours.fit(**data)
    assert {d.route for d in p.decisions} == {device}
    assert_same_forest(ours, theirs)
    assert vars(ours).keys() - {"device", "device_"} == vars(theirs).keys()
    for name in vars(theirs).keys() & {"oob_score_", "oob_prediction_", "oob_decision_function_"}:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_warm_starts_and_threads_change_nothing(device, name):
    whole = getattr(ensemble, name)(5, max_depth=4, random_state=0, device=device)
    y = LABELS if is_classifier(whole) else VALUES
    grown = type(whole)(**whole.get_params() | {"warm_start": True, "n_jobs": 2, "n_estimators": 2})
    first = list(grown.fit(X, y))
    assert_same_forest(grown.set_params(n_estimators=5).fit(X, y), whole.fit(X, y))
    assert grown[:2] == first
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        assert grown.fit(X, y).device_ == device
    with pytest.raises(ValueError, match="must be larger or equal"):
        grown.set_params(n_estimators=4).fit(X, y)
    assert len(grown) == 5


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_held_out_scores_are_level_with_scikit_learns(name):
    def scores(convert):
        models = (kind(12, max_features="sqrt", random_state=s, device="cpu") for s in range(12))
        return [convert(m).fit(X[:700], y[:700]).score(X[700:], y[700:]) for m in models]

    kind = getattr(ensemble, name)
    X, y = make_friedman1(1700, noise=1, random_state=0)
    X, y = load_digits(return_X_y=True) if is_classifier(kind()) else (X, y)
    ours, theirs = scores(lambda model: model), scores(scrygpu.to_sklearn)
    assert ours != theirs
    standard_error = np.sqrt((np.var(ours, ddof=1) + np.var(theirs, ddof=1)) / len(ours))
    assert abs(np.mean(ours) - np.mean(theirs)) < 3 * standard_error


@pytest.mark.parametrize("labels", [[-7, 40, 3], ["teal", "amber", "plum"]])
def test_labels_need_not_count_from_zero(device, labels):
    group = np.arange(90) % 3
    rows, y = X[:90, :3] + 20 * np.eye(3)[group], np.take(labels, group)
    model = ensemble.RandomForestClassifier(7, random_state=0, device=device).fit(rows, y)
    assert model.classes_.tolist() == sorted(labels)
    assert_array_equal(model.predict(rows), y)
    assert_array_equal(model.classes_[model.predict_proba(rows).argmax(axis=1)], y)


def test_the_few_huge_values_of_a_heavy_tail_are_told_apart(device):
    x = np.r_[np.random.default_rng(0).random(2994), 2e2, 9e2, 4e3, 1e4, 3e4, 8e4]
    model = ensemble.RandomForestRegressor(2, bootstrap=False, max_leaf_nodes=8, device=device)
    assert_allclose(model.fit(x[:, None], 2 * x).predict(x[-6:, None]), 2 * x[-6:], rtol=1e-12)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_a_tree_grows_until_it_is_pure(device, name):
    model = getattr(ensemble, name)(1, bootstrap=False, random_state=0, device=device)
    assert_allclose(model.fit(X[:, :2], X[:, 2]).predict(X[:, :2]), X[:, 2], atol=1e-12)
    assert model[0].get_n_leaves() == len(X)


@pytest.mark.parametrize("side", [0, 1])
def test_missing_values_follow_the_side_that_they_resembled(device, side):
    x, y = np.r_[np.arange(20.0), [np.nan] * 6], np.r_[np.arange(20) >= 12, [side] * 6]
    model = ensemble.RandomForestClassifier(2, bootstrap=False, max_depth=1, device=device)
    chances = model.fit(x[:, None], y).predict_proba([[np.nan], [2.0], [17.0]])
    assert_array_equal(chances[:, 1], [side, 0, 1])
