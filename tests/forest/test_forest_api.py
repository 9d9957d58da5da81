"""Errors, reasons, progress, accel and searches."""

import pickle

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble as plain
from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import export_graphviz, plot_tree

import scrygpu
from scrygpu import RandomForestClassifier, RandomForestRegressor, accel
from scrygpu._algorithms.forest import costs
from scrygpu._algorithms.forest.problem import Limits
from scrygpu._compat.forest import growing
from scrygpu._compat.search import batching, waves
from scrygpu._runtime.cost import Cost

rng = np.random.default_rng(0)
X = rng.standard_normal((120, 6))
y = X[:, 0] + rng.standard_normal(120)


@pytest.mark.parametrize(
    ("params", "data"),
    [
        ({"n_estimators": 0}, {}),
        ({"bootstrap": False, "oob_score": True}, {}),
        ({"bootstrap": False, "max_samples": 0.5}, {}),
        ({"criterion": "poisson"}, {}),
        ({"monotonic_cst": [1]}, {}),
        ({}, {"X": X + np.inf}),
        ({}, {"y": y * np.nan}),
        ({}, {"y": y[1:]}),
        ({}, {"sample_weight": np.ones(3)}),
    ],
)
def test_bad_input_gets_scikit_learns_error(params, data):
    ours, errors = RandomForestRegressor(**params, device="cpu"), []
    before = dict(vars(ours))
    for model in (ours, ours.to_sklearn()):
        with pytest.raises(ValueError) as caught:  # noqa: PT011 (compared below)
            model.fit(**{"X": X, "y": y} | data)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]
    assert vars(ours) == before


@pytest.mark.parametrize(
    ("params", "data", "words"),
    [
        ({"criterion": "absolute_error"}, {}, "criterion='absolute_error' is CPU-only"),
        ({"monotonic_cst": [1] * 6}, {}, "monotonic_cst is CPU-only"),
        ({}, {"X": sparse.csr_array(X * (X > 1.5))}, "sparse input"),
        ({"bootstrap": False}, {"sample_weight": 2 + X[:, 1]}, "negative weights"),
    ],
)
@pytest.mark.usefixtures("gpu")
def test_what_is_not_covered_is_scikit_learns_with_a_reason(params, data, words):
    ours = RandomForestRegressor(2, max_depth=3, random_state=0, device="gpu", **params)
    theirs = ours.to_sklearn().fit(**{"X": X, "y": y} | data)
    with pytest.warns(scrygpu.FallbackWarning, match=words):
        ours.fit(**{"X": X, "y": y} | data)
    assert_array_equal(ours.to_sklearn().predict(X), theirs.predict(X))


def test_a_well_filled_sparse_matrix_gives_the_dense_forest(device):
    model, rows = RandomForestRegressor(2, max_depth=3, random_state=0, device=device), X.clip(0)
    want = model.fit(rows, y).apply(rows)
    assert_array_equal(model.fit(sparse.csr_array(rows), y).apply(rows), want)


def test_auto_leaves_a_small_fit_to_scikit_learn_whatever_is_loaded():
    own = RandomForestClassifier(3, random_state=0, device="cpu").fit(X, y > 0)
    auto = clone(own).set_params(device="auto").fit(X, y > 0)
    assert_array_equal(auto.apply(X), clone(own.to_sklearn()).fit(X, y > 0).apply(X))
    assert (auto.apply(X) != own.apply(X)).any()


def test_autos_choice_of_draws_does_not_depend_on_n_jobs(monkeypatch):
    class Placed(Exception):  # noqa: N818
        pass

    def stop(e, method, routes):
        raise Placed(routes[1].backend)

    def choices(threads):
        monkeypatch.setattr(growing, "threads_of", lambda _: threads)
        for trees in (1, 4, 16, 64, 256):
            with pytest.raises(Placed) as caught:
                RandomForestRegressor(trees).fit(rows, rows[:, 0])
            yield str(caught.value)

    rows = np.tile(X, (60, 2))
    monkeypatch.setattr(growing, "run", stop)
    assert set(found := list(choices(1))) == {"sklearn", "cpu"}
    assert list(choices(64)) == found


@pytest.mark.parametrize(("classes", "is_small"), [(2, True), (300, False)])
def test_auto_counts_what_many_classes_cost_scikit_learn(classes, is_small):
    shape = costs.Shape(6000, 20, 4, 1, classes, False, 0.63, Limits())
    assert growing._is_small(shape, 100, Cost()) == is_small


def test_a_generator_is_left_where_scikit_learn_leaves_it():
    ours = RandomForestRegressor(3, random_state=np.random.RandomState(0), device="cpu")
    theirs = ours.to_sklearn()
    assert ours.fit(X, y).random_state.rand() == theirs.fit(X, y).random_state.rand()


def test_a_tree_can_be_drawn():
    figure = FigureCanvasAgg(Figure()).figure
    tree = RandomForestClassifier(1, max_depth=2, device="cpu").fit(X, y > 0)[0]
    boxes = [box for box in plot_tree(tree, ax=figure.subplots()) if "gini" in box.get_text()]
    assert len(boxes) == export_graphviz(tree).count("gini") == tree.tree_.node_count


def test_the_log_has_each_tree_once(device, capsys):
    RandomForestRegressor(3, max_depth=2, verbose=2, device=device).fit(X, y)
    said = capsys.readouterr()
    assert said.out.splitlines() == [f"building tree {i} of 3" for i in (1, 2, 3)]
    assert "3 out of   3" in said.err


class StopAtFive:
    def __init__(self):
        self.answers = []

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.answers.append(fitted_estimator.predict(X))
        return len(fitted_estimator) == 5


@pytest.mark.parametrize("where", ["auto", "cpu"])
def test_a_callback_sees_each_forest_so_far_and_may_stop_it(where):
    model, callback = RandomForestClassifier(30, random_state=0, device=where), StopAtFive()
    smaller = [clone(model).set_params(n_estimators=n).fit(X, y > 0) for n in (1, 2, 3, 4, 5, 5)]
    assert len(model.set_callbacks(callback).fit(X, y > 0)) == 5
    assert_array_equal(callback.answers, [forest.predict(X) for forest in smaller])


def test_accel_fits_scikit_learns_own_class(device):
    options = {"n_estimators": 30, "max_depth": 2, "oob_score": True, "random_state": 0}
    want = RandomForestClassifier(**options, device="cpu").fit(X, y > 0)
    accel.install()
    try:
        with scrygpu.config_context(device=device):
            model = plain.RandomForestClassifier(**options).fit(X, y > 0)
            assert_array_equal(model.predict_proba(X), want.predict_proba(X))
            assert plain.RandomTreesEmbedding(2).fit(X).apply(X).shape == (120, 2)
    finally:
        accel.uninstall()
    assert model.oob_score_ == want.oob_score_
    assert b"scrygpu" not in pickle.dumps(model)


@pytest.fixture
def work(monkeypatch):
    """Counts the rankings, and the trees grown."""
    counts, rank, grow = {"rankings": 0, "trees": 0}, growing.rank_features, growing.grow

    def counted_rank(*args, **options):
        counts["rankings"] += 1
        return rank(*args, **options)

    def counted_grow(device, problem, seeds, *rest):
        counts["trees"] += len(seeds)
        return grow(device, problem, seeds, *rest)

    monkeypatch.setattr(growing, "rank_features", counted_rank)
    monkeypatch.setattr(growing, "grow", counted_grow)
    return counts


@pytest.mark.parametrize("seed", [0, np.random.RandomState(0)], ids=["integer", "generator"])
@pytest.mark.parametrize("prefix", ["", "randomforestregressor__"], ids=["alone", "pipeline"])
def test_a_search_grows_the_largest_forest_once(device, seed, prefix, work, monkeypatch):
    monkeypatch.setattr(waves.Waves, "is_full", lambda *_: True)
    model = RandomForestRegressor(max_features=2, random_state=seed, device=device)
    model = make_pipeline(StandardScaler(), model) if prefix else model
    grid = [{f"{prefix}n_estimators": [n], f"{prefix}max_depth": [1, 3]} for n in (2, 4, 1)]
    ours = scrygpu.GridSearchCV(model, grid, cv=2, refit=False).fit(X, y)
    assert work == {"rankings": 2, "trees": 2 * 2 * 4}
    theirs = model_selection.GridSearchCV(model, grid, cv=2, refit=False).fit(X, y)
    assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_an_unseeded_search_shares_trees_and_a_bad_candidate_fails_alone(work):
    search = scrygpu.GridSearchCV(
        RandomForestRegressor(device="cpu"), {"n_estimators": [2, -1, 3]}, cv=2, refit=False
    )
    with pytest.warns(UserWarning, match="non-finite"), pytest.warns(match="2 fits failed"):
        search.fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]
    assert work == {"rankings": 2, "trees": 6}


def test_a_search_keeps_more_workers_busy_than_it_has_folds(monkeypatch):
    cut, sizes = batching._cut, []

    def cut_for_eight(trials, _):
        sizes.extend(map(len, batches := cut(trials, 8)))
        return batches

    monkeypatch.setattr(batching, "_cut", cut_for_eight)
    grid = {"n_estimators": [1, 2], "max_depth": [1, 2, 3, 4]}
    scrygpu.GridSearchCV(RandomForestRegressor(), grid, cv=2, refit=False).fit(X, y)
    assert sizes == [2] * 8


def test_cross_validation_gives_the_lone_fits_answers():
    model = RandomForestClassifier(3, random_state=0, device="cpu")
    for name in ("cross_val_score", "cross_val_predict"):
        got, want = (
            getattr(own, name)(model, X, y > 0, cv=2) for own in (scrygpu, model_selection)
        )
        assert_array_equal(got, want)


@pytest.mark.parametrize(("levels", "width"), [(255, 1), (10**6, 4)])
def test_extra_trees_rank_columns_that_then_fit_a_byte(monkeypatch, levels, width):
    rows = np.random.default_rng(0).integers(levels, size=(3000, 3)) / levels
    found, rank = [], growing.rank_features

    def noting(*args, **options):
        found.append(rank(*args, **options))
        return found[-1]

    monkeypatch.setattr(growing, "rank_features", noting)
    scrygpu.ExtraTreesRegressor(1, max_depth=2, device="cpu").fit(rows, rows[:, 0])
    assert found[0].widths.tolist() == [width] * 3
