"""A search's memory does not grow with its fits, and a shortage changes no result."""

import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._compat.search import waves
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(rows=100, features=6, targets=()):
    rng = np.random.RandomState(0)
    return rng.randn(rows, features), rng.randn(rows, *targets)


def network(*widths, **params):
    params = {"max_iter": 2, "random_state": 0, "device": "cpu"} | params
    return scrygpu.MLPRegressor(hidden_layer_sizes=widths, **params)


def scores(model, grid, X, y, **options):
    search = scrygpu.GridSearchCV(model, grid, **{"cv": 3, "refit": False} | options)
    return search.fit(X, y).cv_results_["mean_test_score"]


def alphas(count, name="alpha"):
    return {name: np.linspace(0.1, 1, count)}


JOBS = {
    "networks": lambda n: scores(network(200, 200), alphas(n), *data()),
    "preparations": lambda n: scores(
        make_pipeline(scrygpu.PCA(device="cpu"), network(2, max_iter=1)),
        alphas(n, "pca__tol"),
        *data(3000, 40),
    ),
    "splits": lambda n: scrygpu.cross_val_score(
        network(200, 200), *data(), cv=ShuffleSplit(3 * n, random_state=0)
    ),
    "predictions": lambda n: scrygpu.cross_val_predict(network(200, 200), *data(), cv=3 * n),
    "ridges": lambda n: scores(scrygpu.Ridge(device="cpu"), alphas(2 * n), *data(30, 50, (2000,))),
    "neighbours": lambda n: scores(
        make_pipeline(StandardScaler(), scrygpu.KNeighborsRegressor(algorithm="kd_tree")),
        {"kneighborsregressor__n_neighbors": range(100, 100 - n, -1)},
        *data(1500, 2),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_memory_does_not_grow_with_the_fits(job, monkeypatch):
    monkeypatch.setitem(waves._WAVE_BYTES, "cpu", 2**21)

    def peak(count):
        tracemalloc.start()
        try:
            with threadpool_limits(1):
                JOBS[job](count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    JOBS[job](1)  # which fills caches and imports modules
    assert peak(8) < 1.25 * peak(2)


def refusing_more_than(most, monkeypatch):
    sizes, start = [], Trainer.__init__

    def refuse(self, problem, runs, table):
        sizes.append(len(runs))
        start(self, problem, runs, table)
        if len(runs) > most:
            self.epoch()  # so that the random generators have moved on
            raise MemoryError("no room")

    monkeypatch.setattr(Trainer, "__init__", refuse)
    return sizes


@pytest.mark.parametrize("most", [1, 3])
def test_a_memory_error_halves_the_wave_and_changes_no_bit(most, monkeypatch):
    X, y = (array.astype(np.float32) for array in data())
    model = network(9, batch_size=16, random_state=np.random.RandomState(0))
    with threadpool_limits(1):
        want = scores(model, alphas(4), X, y)
        sizes = refusing_more_than(most, monkeypatch)
        assert_array_equal(scores(model, alphas(4), X, y, error_score="raise"), want)
    assert sizes[0] > most >= sizes[-1]


def test_a_model_that_does_not_fit_alone_fails_with_the_cause(monkeypatch):
    refusing_more_than(0, monkeypatch)
    with pytest.raises(MemoryError, match="no room"):
        scores(network(3), alphas(2), *data(), error_score="raise")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_under_a_real_cap_every_candidate_is_scored():
    run_python("""
        import resource, warnings, numpy as np, psutil, scrygpu
        from sklearn.model_selection import GridSearchCV
        from sklearn.neural_network import MLPRegressor
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).random((40, 500))
        params = {"hidden_layer_sizes": 1000, "max_iter": 1, "random_state": 0}
        options = {"cv": 2, "refit": False, "error_score": "raise"}
        grid = np.linspace(0, 1, 12)
        plain = GridSearchCV(MLPRegressor(**params), {"alpha": grid[-2:]}, **options)
        want = plain.fit(X, X[:, 0]).cv_results_["mean_test_score"]
        model = scrygpu.MLPRegressor(device="cpu", **params)
        search = scrygpu.GridSearchCV(model, {"alpha": grid}, **options)
        cap = psutil.Process().memory_info().vms + 100 * 2**20  # all at once take 400 MB
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        got = search.fit(X, X[:, 0]).cv_results_["mean_test_score"]
        assert np.isfinite(got).all() and np.allclose(got[-2:], want, 1e-9)
    """)
