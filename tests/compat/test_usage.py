"""Ways of using estimators on which accelerated drop-ins have publicly gone wrong.

Every input is synthetic. Right values come from float64 NumPy, SciPy or scikit-learn.
"""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import ensemble
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import scrygpu
from benchmarks.estimators import find
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
from_sklearn = partial(find, package="sklearn")


def ref(name, **params):
    return from_sklearn(name)(**params)


@pytest.fixture
def make(device):
    return lambda name, **params: find(name)(**params, device=device)


@pytest.fixture
def rng():
    return np.random.RandomState(7)


@pytest.fixture
def on_device(device):
    """For subclasses, whose constructors know nothing of a device."""
    with scrygpu.config_context(device=device):
        yield


def three_groups(rng, n=120, d=4, gap=2.0):
    y = np.arange(n) % 3
    return rng.randn(n, d) + gap * np.eye(3, d)[y], y


def plane(rng, n=90, d=4):
    X = rng.randn(n, d)
    return X, X @ np.linspace(2, -1, d) + 0.3 * rng.randn(n)


@pytest.mark.slow
def test_patching_twice_after_the_module_was_imported():
    """A module imported earlier is patched too, and one undo reverts two patches."""
    run_python("""
        import numpy as np, scrygpu
        from sklearn import decomposition
        X, first = np.random.RandomState(7).randn(90, 4), decomposition.PCA
        scrygpu.patch_sklearn()
        scrygpu.patch_sklearn()
        model = decomposition.PCA(2).fit(X)
        scrygpu.unpatch_sklearn()
        assert model.device_ == "cpu" and decomposition.PCA is first
        assert abs(model.transform(X) - first(2).fit_transform(X)).max() < 1e-6
    """)


# Subclasses and introspection


def test_subclass_with_keyword_passthrough_clones(on_device, rng):
    """A subclass that forwards **kwargs and borrows its parent's parameters clones and fits."""
    X, y = three_groups(rng)
    parent = find("KNeighborsClassifier")

    class Tagged(parent):
        def __init__(self, tag="none", **kwargs):
            super().__init__(**kwargs)
            self.tag = tag

        def get_params(self, deep=True):
            return {name: getattr(self, name) for name in ["tag", *parent._get_param_names()]}

    twin = clone(Tagged("left", n_neighbors=9, p=1)).fit(X, y)
    want = ref("KNeighborsClassifier", n_neighbors=9, p=1).fit(X, y).predict_proba(X)
    assert twin.tag == "left"
    assert_allclose(copy.deepcopy(twin).predict_proba(X), want)


@pytest.mark.parametrize("name", ["Ridge", "MLPRegressor"])
def test_subclass_that_sets_its_own_attributes(on_device, rng, name):
    """A subclass that stores scikit-learn's parameters itself, without super().__init__, fits."""
    X, y = plane(rng)
    settings = ref(name, max_iter=3, random_state=0).get_params()

    def fitted(parent):
        class Preset(parent):
            def __init__(self):
                vars(self).update(settings)

        return Preset().fit(X, y)

    want = fitted(from_sklearn(name)).predict(X)
    assert_allclose(fitted(find(name)).predict(X), want, atol=1e-4)


def test_notebook_display_matches(on_device, rng):
    """A fitted pipeline prints as scikit-learn's does, and renders as HTML."""
    X, y = three_groups(rng)

    def build(look_up):
        return make_pipeline(look_up("PCA")(2), look_up("KNeighborsClassifier")(3)).fit(X, y)

    assert repr(build(find)) == repr(build(from_sklearn))
    page = build(find)._repr_html_()
    assert all(text in page for text in ("KNeighborsClassifier", "n_neighbors", ">Fitted</span>"))
    assert "<span>Not fitted</span>" not in page


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["PCA", "KMeans"])
def test_set_output_frames(make, rng, name, library):
    """Frames come out with scikit-learn's columns, index and values, after a clone too."""
    frame = pd.DataFrame(three_groups(rng)[0], columns=list("wxyz"), index=np.arange(120)[::-1])
    params = {"n_components" if name == "PCA" else "n_clusters": 3, "random_state": 0}
    want = ref(name, **params).set_output(transform=library).fit_transform(frame)
    model = clone(make(name, **params).set_output(transform=library))
    for got in model.fit_transform(frame), model.transform(frame):
        assert type(got) is type(want)
        assert list(got.columns) == list(want.columns)
        assert list(getattr(got, "index", ())) == list(getattr(want, "index", ()))
        assert_allclose(got.to_numpy(), want.to_numpy(), rtol=1e-4, atol=1e-6)


# Meta-estimators


def test_stacking_voting_and_bagging(make, rng):
    """Ensembles of the estimators give the probabilities that they give with scikit-learn's."""
    X, y = three_groups(rng, n=60)
    y = np.array(["oak", "ash", "elm"])[y]

    def ensembles(new):
        linear = new("LogisticRegression", tol=1e-8, max_iter=300)
        members = [("near", new("KNeighborsClassifier")), ("linear", linear)]
        yield ensemble.StackingClassifier(members, linear, cv=2)
        yield ensemble.VotingClassifier(members, voting="soft", weights=[1, 3])
        yield ensemble.BaggingClassifier(linear, 3, max_samples=0.7, max_features=3, random_state=0)

    for got, want in zip(ensembles(make), ensembles(ref), strict=True):
        assert_allclose(got.fit(X, y).predict_proba(X), want.fit(X, y).predict_proba(X), atol=1e-4)


def test_wrappers_read_coefficients(make, rng):
    """One-vs-rest and feature elimination find coef_ in scikit-learn's shape and values."""
    X, y = three_groups(rng, d=5)
    got, want = (new("LogisticRegression", tol=1e-8) for new in (make, ref))
    pairs = (OneVsRestClassifier(model).fit(X, y).estimators_ for model in (got, want))
    for ours, theirs in zip(*pairs, strict=True):
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    ranks = [RFE(model, n_features_to_select=2).fit(X, y).ranking_ for model in (got, want)]
    assert_array_equal(*ranks)


# Attributes that others write


@pytest.mark.parametrize("form", [np.array, list])
def test_logistic_built_from_stored_numbers(rng, form):
    """A model that was never fitted predicts from coefficients that were assigned to it."""
    X, weights = rng.randn(20, 3), [0.7, -1.1, 0.2]
    model = scrygpu.LogisticRegression()
    model.coef_, model.intercept_ = np.array([weights]), form([-0.4])
    model.classes_ = np.array(["keep", "drop"])
    want = expit(X @ weights - 0.4)
    assert_allclose(model.predict_proba(X)[:, 1], want, atol=1e-6)
    assert_array_equal(model.predict(X), np.where(want > 0.5, "drop", "keep"))


# Attributes and odd inputs


def test_dbscan_border_point_does_not_join_clusters(make):
    """A point between two clusters that is not core leaves them apart, and is no component."""
    X = np.array([[0.0], [0.1], [0.2], [0.6], [1.55], [2.5], [2.9], [3.0], [3.1]])
    got, want = (new("DBSCAN", eps=1.0, min_samples=4).fit(X) for new in (make, ref))
    assert got.labels_.tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    assert_array_equal(got.core_sample_indices_, want.core_sample_indices_, strict=True)
    assert_array_equal(got.components_, want.components_, strict=True)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_linear_shapes_for_column_targets(make, rng, name, targets, intercept):
    """A two-dimensional target gives scikit-learn's shapes, with one feature too."""
    X, Y = rng.randn(15, 1), rng.randn(15, targets)
    got, want = (new(name, fit_intercept=intercept).fit(X, Y) for new in (make, ref))
    assert_allclose(got.coef_, want.coef_, atol=1e-6, strict=True)
    assert_allclose(got.intercept_, want.intercept_, atol=1e-6, strict=True)
    assert_allclose(got.predict(X[:1]), want.predict(X[:1]), atol=1e-6, strict=True)


@pytest.mark.parametrize("shape", [(80, 6), (7, 12)])
def test_pca_noise_variance_and_likelihood(make, rng, shape):
    """The variance that is left out gives scikit-learn's likelihoods and precision matrix."""
    X = rng.randn(*shape) * np.linspace(3, 0.5, shape[1])
    got, want = (new("PCA", n_components=2).fit(X) for new in (make, ref))
    assert_allclose(got.noise_variance_, want.noise_variance_, rtol=1e-5)
    assert_allclose(got.score_samples(X), want.score_samples(X), rtol=1e-5)
    assert_allclose(got.get_precision(), want.get_precision(), atol=1e-5)


def test_neighbours_follow_set_params(make, rng):
    """A new k counts at once, and a new metric from the next fit."""
    X, queries = rng.randn(70, 10), rng.randn(9, 10)
    model = make("NearestNeighbors", n_neighbors=2).fit(X)
    model.kneighbors(queries)
    got = model.set_params(n_neighbors=6).kneighbors(queries)[1]
    assert_array_equal(got, cdist(queries, X).argsort(axis=1)[:, :6])
    got = model.set_params(p=1).fit(X).kneighbors(queries)[1]
    assert_array_equal(got, cdist(queries, X, "cityblock").argsort(axis=1)[:, :6])
    assert (model.metric, model.effective_metric_) == ("minkowski", "manhattan")


def test_boosting_matches_categories_by_name(make, rng):
    """Categories are matched by label when a later frame lists fewer, in another order."""
    effect = {"clay": -2.0, "loam": 0.5, "peat": 4.0, "sand": 1.5}
    soil = rng.choice(list(effect), 200)
    frame = pd.DataFrame({"depth": rng.rand(200), "soil": pd.Categorical(soil)})
    y = np.array([effect[kind] for kind in soil])
    kinds = pd.Categorical(["sand", "peat", "silt"], categories=["silt", "sand", "peat"])
    later = pd.DataFrame({"depth": 0.5, "soil": kinds})
    params = {"max_iter": 3, "max_leaf_nodes": 4, "learning_rate": 0.9}
    name = "HistGradientBoostingRegressor"
    got, want = (new(name, **params).fit(frame, y) for new in (make, ref))
    assert_allclose(got.predict(later)[:2], [1.5, 4.0], atol=0.02)
    assert_allclose(got.predict(later), want.predict(later), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*CPU")
def test_pairwise_metric_keywords(device, rng):
    """A metric's own keywords take effect, and one that it lacks is refused."""
    X, Y, w = rng.randn(9, 4), rng.randn(5, 4), rng.rand(4)
    distances = partial(scrygpu.pairwise_distances, device=device)
    assert_allclose(distances(X, Y, "minkowski", p=3), cdist(X, Y, "minkowski", p=3), rtol=1e-5)
    want = cdist(X, Y, "minkowski", p=3, w=w)
    assert_allclose(distances(X, Y, "minkowski", p=3, w=w), want, rtol=1e-5)
    assert_allclose(distances(X, Y, squared=True), cdist(X, Y, "sqeuclidean"), rtol=1e-5)
    with pytest.raises(TypeError):
        distances(X, Y, "manhattan", p=3)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint8])
def test_narrow_numpy_integers_as_parameters(make, rng, dtype):
    """A grid held in any NumPy integer type scores as one of Python's integers does."""
    X, y = plane(rng, n=400, d=20)
    grid = {"n_neighbors": np.array([1, 5, 15], dtype)}
    got = find("GridSearchCV")(make("KNeighborsRegressor"), grid, cv=2).fit(X, y)
    want = ref("GridSearchCV", estimator=ref("KNeighborsRegressor"), param_grid=grid, cv=2).fit(
        X, y
    )
    assert_allclose(got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"])


def test_kmeans_centres_assigned_as_lists(make, rng):
    """Centres that came back from JSON as lists still transform."""
    X = three_groups(rng)[0]
    model = make("KMeans", n_clusters=3, random_state=0).fit(X)
    model.cluster_centers_ = model.cluster_centers_.tolist()
    assert_allclose(model.transform(X), cdist(X, model.cluster_centers_), rtol=1e-4)
