"""The neighbour estimators and DBSCAN behave as scikit-learn's do, errors included."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import KDTree

import scrygpu
from distance_support import METRICS, make
from scrygpu import DBSCAN, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from scrygpu._runtime import adapters

X, Y = make("plain", 120, 15, 4)
y = np.arange(120) % 3
ESTIMATORS = [NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor, DBSCAN]


def both(model, X=X, y=y):
    plain = model.to_sklearn()
    return model.fit(X, y), plain.fit(X, y)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("target", [y, np.c_[y, y % 2]], ids=["single", "multiple"])
def test_weightings_and_outputs(device, weights, target):
    for kind in (KNeighborsClassifier, KNeighborsRegressor):
        got, want = both(kind(weights=weights, device=device), y=target)
        for queries in (Y, None):
            assert_allclose(got.predict(queries), want.predict(queries), 1e-12, strict=True)
            if kind is KNeighborsClassifier:
                shares = (np.column_stack(m.predict_proba(queries)) for m in (got, want))
                assert_allclose(*shares, 1e-12)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs(device, method, mode):
    models = both(NearestNeighbors(device=device))
    for queries in (Y, None, Y + 100):
        got, want = (getattr(model, method)(queries, mode=mode) for model in models)
        assert (type(got), got.nnz) == (type(want), want.nnz)
        assert_allclose(got.toarray(), want.toarray(), 1e-12, strict=True)


@pytest.mark.parametrize("name", METRICS)
def test_result_dtypes(device, name):
    for dtype in (np.float32, np.float64, np.int32):
        model = NearestNeighbors(metric=name, algorithm="brute", device=device, **METRICS[name])
        models, queries = both(model, X.astype(dtype)), Y.astype(dtype)
        for method in ("kneighbors", "radius_neighbors"):
            got, want = ([a[0].dtype for a in getattr(m, method)(queries)] for m in models)
            assert got == want, (dtype, method)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("params", "rows", "reason"),
    [
        ({"metric": "manhattan"}, sparse.csr_array(X), "sparse input"),
        ({"metric": lambda a, b: abs(a - b).max()}, X[:30], "lambda"),
        ({"metric": "canberra"}, X, "canberra"),
        ({"metric": "precomputed"}, np.abs(X[:, :1] - X[:, 0]), "precomputed"),
        ({"metric": "minkowski", "p": 1, "metric_params": {"w": np.ones(4)}}, X, "metric_params"),
        ({"metric": "minkowski", "p": 40}, X, "p=40"),
    ],
)
@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
def test_what_has_no_kernel_falls_back_with_its_reason(gpu, kind, params, rows, reason):
    target = y[: rows.shape[0]]
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        got, want = both(kind(**params, device="gpu"), rows, target)
    assert got.device_ == "cpu"
    if kind is DBSCAN:
        assert_array_equal(got.labels_, want.labels_)
    else:
        assert_allclose(got.kneighbors(rows), want.kneighbors(rows))
    with scrygpu.profile() as p:
        kind(**params).fit(rows, target)
    assert reason in p.decisions[0].reason
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=reason):
        got.fit(rows, target)


def test_a_tree_given_to_fit_keeps_its_own_metric(gpu):
    tree = KDTree(X, metric="manhattan")
    with pytest.warns(scrygpu.FallbackWarning, match="tree that was passed"):
        model = NearestNeighbors(device="gpu").fit(tree)
    with pytest.warns(scrygpu.FallbackWarning, match="tree that was passed"):
        copied = NearestNeighbors(device="gpu").fit(NearestNeighbors(p=1).fit(X))
    for own in (model, pickle.loads(pickle.dumps(copied))):
        with pytest.warns(scrygpu.FallbackWarning, match="tree that was passed"):
            assert_array_equal(own.kneighbors(Y), tree.query(Y, 5))
    assert model.fit(X).device_ == "gpu"


@pytest.mark.parametrize(
    ("algorithm", "reason"),
    [
        (
            "auto",
            "faster in 4 dimensions; nothing to change; using scikit-learn's kd_tree",
        ),
        ("ball_tree", "algorithm='ball_tree' was asked for"),
        ("brute", "below the threshold"),
    ],
)
def test_auto_says_why_it_stays_on_the_cpu(monkeypatch, algorithm, reason):
    monkeypatch.setattr(adapters, "are_listed", lambda: False)
    model = NearestNeighbors(algorithm=algorithm).fit(X)
    with scrygpu.config_context(thresholds={"neighbors": 1e9}), scrygpu.profile() as p:
        model.kneighbors(Y)
        DBSCAN(algorithm=algorithm).fit(X)
    assert [(d.device, reason in d.reason) for d in p.decisions] == [("cpu", True)] * 2, p


def same_error(models, call):
    got, want = models
    with pytest.raises((ValueError, TypeError)) as theirs:
        call(want)
    with pytest.raises(theirs.type) as ours:
        call(got)
    assert str(ours.value) == str(theirs.value)


BAD_ROWS = [X * np.nan, X + np.inf, X[0], X[:0], X[:, :0], X[..., None], X + 0j, [["a"] * 4], 3]


def test_bad_queries_get_scikit_learns_errors(device):
    models = both(NearestNeighbors(device=device))
    for rows in [*BAD_ROWS, X[:, :3]]:
        same_error(models, lambda model, rows=rows: model.kneighbors(rows))
        same_error(models, lambda model, rows=rows: model.radius_neighbors(rows))
    for k in (0, -1, 2.5, "3", 121):
        same_error(models, lambda model, k=k: model.kneighbors(Y, k))
    same_error(models, lambda model: model.kneighbors(None, 120))
    same_error(models, lambda model: model.kneighbors_graph(Y, mode="other"))
    same_error(models, lambda model: model.radius_neighbors(Y, 1, False, True))
    assert_allclose(models[0].kneighbors(Y), models[1].kneighbors(Y))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_failed_fit_raises_scikit_learns_error_and_changes_nothing(device, kind):
    models = model, _ = both(kind(device=device))
    before = dict(vars(model))
    for rows in BAD_ROWS:
        same_error(models, lambda model, rows=rows: model.fit(rows, y))
    for params in ({"leaf_size": 0}, {"metric": "cosine", "algorithm": "kd_tree"}):
        usual = {name: before[name] for name in params}
        same_error(models, lambda model, bad=params: model.set_params(**bad).fit(X[:, :2], y))
        for each in models:
            each.set_params(**usual)
    if kind is DBSCAN:
        same_error(models, lambda model: model.fit(X[:, :2], sample_weight=[1, 2]))
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())
    if kind is not DBSCAN:
        assert_allclose(model.kneighbors(Y), models[1].fit(X, y).kneighbors(Y))
