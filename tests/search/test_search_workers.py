"""Searches and ensembles with ``n_jobs``, in processes and in threads that share one GPU."""

import itertools
import os
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV, HalvingRandomSearchCV, cross_validate

import scrygpu
from scrygpu._runtime import gpu as gpu_module
from scrygpu._runtime.adapters import native_adapter
from scrygpu._runtime.driver import Driver
from scrygpu._runtime.errors import DeviceMemoryError
from support import run_python

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning"),
]

X, y = load_digits(n_class=3, return_X_y=True)
X = (X / 16).astype(np.float32)
POOLS = ["threading", pytest.param("loky", marks=pytest.mark.slow)]
MLP = scrygpu.MLPClassifier((8,), batch_size=64, max_iter=2, random_state=0)
RATES = {"learning_rate_init": [0.001, 0.003, 0.01, 0.03]}
FAMILIES = {
    "mlp": (MLP, RATES),
    "lbfgs": (clone(MLP).set_params(solver="lbfgs"), {"alpha": [0.1, 1]}),
    "neighbors": (scrygpu.KNeighborsRegressor(), {"n_neighbors": [3, 40]}),
    "ridge": (scrygpu.Ridge(), {"alpha": [0.1, 10]}),
    "logistic": (scrygpu.LogisticRegression(max_iter=3), {"C": [0.1, 1]}),
    "kmeans": (scrygpu.KMeans(random_state=np.random.RandomState(0)), {"n_clusters": [3, 7]}),
}


def smooth_score(model, X, y):
    """Unlike accuracy, it moves with every weight, and only a little with rounding."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[np.arange(len(y)), y].mean()
    return model.score(X, y)


def score_where_told(model, X, y):
    assert model.device_ == scrygpu.get_config()["device"]
    return smooth_score(model, X, y)


def scores_of(search):
    return search.fit(X, y).cv_results_["mean_test_score"]


def searching(kind, **options):
    def run(n_jobs):
        common = {"cv": 2, "scoring": score_where_told, "error_score": "raise", "n_jobs": n_jobs}
        search = kind(MLP, RATES, **common, **options)
        return scores_of(search), [search.best_estimator_]

    return run


def cross_validating(n_jobs):
    found = cross_validate(
        MLP, X, y, cv=2, scoring=smooth_score, n_jobs=n_jobs, return_estimator=True
    )
    return found["test_score"], found["estimator"]


def calibrating(n_jobs):
    model = CalibratedClassifierCV(MLP, cv=2, n_jobs=n_jobs).fit(X, y)
    return model.predict_proba(X), [pair.estimator for pair in model.calibrated_classifiers_]


def bagging(n_jobs):
    model = BaggingClassifier(MLP, 2, n_jobs=n_jobs, random_state=0).fit(X, y)
    return model.predict_proba(X), model.estimators_


def stacking(n_jobs):
    members = [("mlp", MLP), ("neighbors", scrygpu.KNeighborsClassifier())]
    model = StackingClassifier(members, MLP, cv=2, n_jobs=n_jobs).fit(X, y)
    return model.predict_proba(X), model.estimators_


TOOLS = {
    "grid": searching(model_selection.GridSearchCV),
    "random": searching(model_selection.RandomizedSearchCV, n_iter=3, random_state=0),
    "halving-grid": searching(HalvingGridSearchCV, random_state=0),
    "halving-random": searching(
        HalvingRandomSearchCV, n_candidates=3, min_resources=170, random_state=0
    ),
    "our-grid": searching(scrygpu.GridSearchCV),
    "our-random": searching(scrygpu.RandomizedSearchCV, n_iter=3, random_state=0),
    "cross_validate": cross_validating,
    "calibration": calibrating,
    "bagging": bagging,
    "stacking": stacking,
}


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    "tool",
    [t if t in ("grid", "our-grid") else pytest.param(t, marks=pytest.mark.slow) for t in TOOLS],
)
def test_workers_use_the_gpu_while_the_parent_holds_it(gpu, tool, pool):
    held = scrygpu.to_device(X, device="gpu")
    with scrygpu.config_context(device="cpu"):
        expected, _ = TOOLS[tool](n_jobs=1)
    with scrygpu.config_context(device="gpu", strict=True), joblib.parallel_config(backend=pool):
        answer, fitted = TOOLS[tool](n_jobs=2)
    assert_allclose(answer, expected, atol=1e-4)
    assert {model.device_ for model in fitted} == {"gpu"}
    assert_allclose(np.asarray(held), X)


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("kind", [model_selection.GridSearchCV, scrygpu.GridSearchCV])
def test_settings_reach_the_workers_of_a_search(kind, pool):
    settings = {"device": "cpu", "strict": True, "memory_limit": 99, "thresholds": {"mlp": 1}}
    parent = os.getpid(), threading.get_ident()

    def witness(model, X, y):
        in_worker = (os.getpid(), threading.get_ident()) != parent
        return float(in_worker and scrygpu.get_config() == settings)

    with scrygpu.config_context(**settings), joblib.parallel_config(backend=pool):
        assert list(scores_of(kind(MLP, RATES, cv=2, scoring=witness, n_jobs=2))) == [1] * 4


@pytest.mark.slow
def test_a_search_of_tiny_fits_loads_no_driver_in_any_process():
    run_python("""
        import os, sys, joblib, scrygpu, sklearn.model_selection
        from sklearn.datasets import load_iris

        def witness(model, X, y):
            model.predict(X)
            return {"wgpu": "wgpu" in sys.modules, "process": os.getpid()}

        grids = [
            (scrygpu.MLPClassifier((8,), max_iter=5), {"alpha": [0.1, 1, 10]}),
            (scrygpu.KNeighborsClassifier(algorithm="brute"), {"n_neighbors": [1, 5]}),
            (scrygpu.Ridge(), {"alpha": [0.1, 1]}),
            (scrygpu.LogisticRegression(), {"C": [0.1, 1]}),
            (scrygpu.KMeans(), {"n_clusters": [2, 3]}),
        ]
        for pool in ("loky", "threading"):
            for kind in (scrygpu.GridSearchCV, sklearn.model_selection.GridSearchCV):
                for model, grid in grids:
                    search = kind(model, grid, cv=2, scoring=witness, refit="wgpu", n_jobs=2)
                    with joblib.parallel_config(backend=pool):
                        found = search.fit(*load_iris(return_X_y=True)).cv_results_
                    assert (found["mean_test_wgpu"] == 0).all(), (pool, kind, model)
                    in_parent = found["split0_test_process"] == os.getpid()
                    assert (in_parent == (pool == "threading")).all()
        assert "wgpu" not in sys.modules
    """)


def search_of(family, kind=scrygpu.GridSearchCV, **options):
    return kind(*FAMILIES[family], cv=2, scoring=smooth_score, error_score="raise", **options)


def scores_on_cpu(family):
    with scrygpu.config_context(device="cpu"):
        return scores_of(search_of(family, model_selection.GridSearchCV))


def assert_fell_back_for_memory(p):
    reasons = [d.reason for d in p.decisions if d.device == "cpu"]
    assert any("memory" in reason or "no room" in reason for reason in reasons), p


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("mlp", scrygpu.GridSearchCV),
        pytest.param("mlp", model_selection.GridSearchCV, marks=pytest.mark.slow),
        *(
            pytest.param(family, scrygpu.GridSearchCV, marks=pytest.mark.slow)
            for family in FAMILIES
            if family != "mlp"
        ),
    ],
)
def test_threads_keep_within_one_memory_limit(gpu, family, kind):
    expected = scores_on_cpu(family)
    # One fold takes 69 kB, so the rooms hold about one worker's data, a part of it, and nothing.
    for room in (150_000, 50_000, 16):
        limit = gpu.held_bytes + room
        with (
            scrygpu.config_context(device="gpu", memory_limit=limit),
            joblib.parallel_config(backend="threading"),
            scrygpu.profile() as p,
        ):
            assert_allclose(scores_of(search_of(family, kind, n_jobs=2)), expected, rtol=1e-4)
        assert p.peak_device_bytes <= limit
        if room == 150_000:
            assert p.dispatches
    assert_fell_back_for_memory(p)


@pytest.mark.slow
def test_processes_each_keep_within_the_memory_limit(gpu):
    def witness(model, X, y):
        held = gpu_module.open_device(scrygpu.devices()[0]).held_bytes
        assert model.device_ == "cpu" or held <= scrygpu.get_config()["memory_limit"]
        return {"score": smooth_score(model, X, y), "gpu": model.device_ == "gpu"}

    for limit, on_gpu in [(100_000, 1), (64, 0)]:
        search = search_of("mlp", n_jobs=2, refit=False).set_params(scoring=witness)
        with scrygpu.config_context(device="gpu", memory_limit=limit):
            found = search.fit(X, y).cv_results_
        assert_allclose(found["mean_test_score"], scores_on_cpu("mlp"), rtol=1e-4)
        assert list(found["mean_test_gpu"]) == [on_gpu] * 4


def fill_card(monkeypatch, after):
    """Let ``after`` allocations through, and refuse the rest, as if another worker took it all."""
    allocate, count = Driver._allocate, itertools.count()

    def crowded(self, size, usage):
        if next(count) >= after:
            raise DeviceMemoryError(f"{self.adapter} has no room for {size:,} bytes.")
        return allocate(self, size, usage)

    monkeypatch.setattr(Driver, "_allocate", crowded)
    return count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "kind"),
    [(family, model_selection.GridSearchCV) for family in FAMILIES]
    # For the other families, the two searches run the same code.
    + [(family, scrygpu.GridSearchCV) for family in ("mlp", "neighbors", "ridge")],
)
def test_a_card_that_fills_at_any_moment_ends_no_search(gpu, family, kind):
    expected = scores_on_cpu(family)

    def search_with(allocations):
        with (
            pytest.MonkeyPatch.context() as patch,
            scrygpu.config_context(device="gpu"),
            joblib.parallel_config(backend="threading"),
            scrygpu.profile() as p,
        ):
            count = fill_card(patch, allocations)
            scores = scores_of(search_of(family, kind, n_jobs=2, refit=False))
        assert_allclose(scores, expected, rtol=1e-4)
        return next(count), p

    search_with(np.inf)  # a first run also allocates what later ones reuse
    needed, p = search_with(np.inf)
    assert p.dispatches
    for allocations in np.linspace(0, 0.8 * needed, 8):
        assert_fell_back_for_memory(search_with(allocations)[1])


@pytest.mark.parametrize("refused", ["device", "first buffer"])
def test_a_worker_that_finds_the_card_too_full_to_open_falls_back(gpu, monkeypatch, refused):
    def refuse(*args, **options):
        raise RuntimeError("Not enough memory left, so no room")

    monkeypatch.setattr(gpu_module, "_devices", {})
    if refused == "device":
        monkeypatch.setattr(type(native_adapter(gpu.adapter)), "request_device_sync", refuse)
    else:
        fill_card(monkeypatch, 0)
    with pytest.warns(scrygpu.FallbackWarning, match="no room"):
        assert clone(MLP).set_params(device="gpu").fit(X, y).device_ == "cpu"
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match="no room"):
        clone(MLP).set_params(device="gpu").fit(X, y)
