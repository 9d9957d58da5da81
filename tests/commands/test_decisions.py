"""Where "auto" sends each estimator and heavy op, on machines whose rates are stated here."""

import numpy as np
import pytest

import scrygpu
from scrygpu import ops
from scrygpu._dispatch import placement as _placement
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import tuning
from scrygpu._runtime.cost import CPU_RATES, Rates
from scrygpu._runtime.tuning import GpuTuning

# Beside the `machine` fixture's CPU, of 150 GFLOP/s and 20 GB/s.
PROFILES = {
    "integrated": GpuTuning(Rates(1e12, 60e9, 1e-5, 8e9, 3e-4), start_up=1.0),
    "discrete": GpuTuning(Rates(10e12, 400e9, 5e-6, 6e9, 2e-4), start_up=1.5),
}
VALUES = np.random.default_rng(0).standard_normal(2**22, np.float32)


class Placed(BaseException):
    """Ends a job as soon as its device is known."""


@pytest.fixture(params=PROFILES)
def where(request, records_folder, machine, monkeypatch):
    def stop(kind):
        raise Placed(kind)

    def device_of(job, *, is_open=True):
        tuning.save(CPU_RATES, {machine(request.param, is_open=is_open): PROFILES[request.param]})
        with monkeypatch.context() as patches:
            patches.setattr(_vetting, "open_device", lambda _: stop("gpu"))
            patches.setattr(_placement, "note_decision", lambda _, kind, why: stop(f"{kind} {why}"))
            with scrygpu.profile(), pytest.raises(Placed) as placed:
                job()
        return str(placed.value)

    return device_of


def data(*shape):
    """Rows that overlap in memory, so that a large table costs nothing to make."""
    steps = [4 * (1 + 6 * axis) for axis in reversed(range(len(shape)))]
    return np.lib.stride_tricks.as_strided(VALUES, shape, steps, writeable=False)


def labels(rows, classes=2):
    return np.arange(rows) % classes


def fit(name, rows, width, classes=2, **params):
    return lambda: getattr(scrygpu, name)(**params).fit(data(rows, width), labels(rows, classes))


def answer(name, method, rows, width, queries, **params):
    model = getattr(scrygpu, name)(**params, device="cpu").fit(data(rows, width), labels(rows))
    return lambda: getattr(model.set_params(device="auto"), method)(data(queries, width))


def search(name, rows, width, layers):
    grid = {"alpha": np.logspace(-5, -1, 10)}
    model = getattr(scrygpu, name)(scrygpu.MLPClassifier(layers), grid, cv=2)
    return lambda: model.fit(data(rows, width), labels(rows))


def op(name, *shapes):
    return lambda: getattr(ops, name)(*(data(*shape) for shape in shapes))


def histogram(rows, width):
    table = np.zeros((rows, width), np.uint8)
    return lambda: ops.histogram(table, data(rows), data(rows))


NEIGHBORS = {
    "NearestNeighbors": "kneighbors",
    "KNeighborsClassifier": "predict",
    "KNeighborsRegressor": "predict",
}
WIDE = {"hidden_layer_sizes": (1024, 1024)}
MANY_TREES = {"max_iter": 500, "early_stopping": False}
# For each job: how to make it, a small size, and a large one.
JOBS = {
    **{
        name: (lambda *size, name=name, extra=extra: fit(name, *size, **extra), small, large)
        for name, extra, small, large in [
            ("MLPClassifier", {"hidden_layer_sizes": 512}, (200, 10), (20_000, 784)),
            ("MLPRegressor", {"hidden_layer_sizes": 512}, (200, 10), (20_000, 784)),
            ("LinearRegression", {}, (1000, 20), (16_000, 2048)),
            ("Ridge", {}, (1000, 20), (16_000, 2048)),
            ("PCA", {"svd_solver": "covariance_eigh"}, (1000, 20), (16_000, 2048)),
            ("LogisticRegression", {}, (1000, 20), (20_000, 784, 400)),
            ("KMeans", {"n_clusters": 256}, (300, 20), (100_000, 128)),
            ("DBSCAN", {}, (300, 20), (50_000, 64)),
            ("HistGradientBoostingClassifier", MANY_TREES, (100, 20), (100_000, 50)),
            ("HistGradientBoostingRegressor", MANY_TREES, (100, 20), (100_000, 50)),
        ]
    },
    **{
        name: (
            lambda *size, name=name: answer(name, NEIGHBORS[name], *size),
            (300, 20, 30),
            (50_000, 64, 50_000),
        )
        for name in NEIGHBORS
    },
    **{
        name: (lambda *size, name=name: search(name, *size), (100, 5, 8), (5000, 784, 512))
        for name in ("GridSearchCV", "RandomizedSearchCV")
    },
    "pairwise_distances": (
        lambda *shape: lambda: scrygpu.pairwise_distances(data(*shape)),
        (100, 20),
        (8000, 1024),
    ),
    "matmul": (lambda n: op("matmul", (n, n), (n, n)), (128,), (4096,)),
    "linear": (lambda n: op("linear", (n, n), (n, n), (n,)), (128,), (4096,)),
    "gram": (lambda *shape: op("gram", shape), (1000, 20), (16_000, 2048)),
    "squared_distances": (lambda *s: op("squared_distances", s, s), (100, 20), (8000, 1024)),
    "attention": (lambda *s: op("attention", s, s, s), (2, 32, 16), (16, 4096, 64)),
    "conv": (lambda n, c: op("conv", (n, c, 56, 56), (c, c, 3, 3)), (1, 3), (32, 256)),
    "histogram": (histogram, (1000, 10), (500_000, 100)),
}


def test_every_estimator_has_a_job():
    assert JOBS.keys() >= scrygpu._REGISTRY.keys()


@pytest.mark.parametrize("name", JOBS)
def test_small_jobs_stay_even_beside_an_open_gpu(where, name):
    make, small, _ = JOBS[name]
    assert where(make(*small)).startswith("cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_large_jobs_go(where, name):
    make, _, large = JOBS[name]
    assert where(make(*large)) == "gpu"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "method", "params"),
    [
        *((name, method, {}) for name, method in NEIGHBORS.items()),
        ("MLPClassifier", "predict", {"max_iter": 1, **WIDE}),
        ("MLPRegressor", "predict", {"max_iter": 1, **WIDE}),
        ("LinearRegression", "predict", {}),
        ("Ridge", "predict", {}),
        ("LogisticRegression", "predict_proba", {}),
        ("PCA", "transform", {}),
        ("KMeans", "predict", {}),
        ("HistGradientBoostingClassifier", "predict", {"max_iter": 1}),
        ("HistGradientBoostingRegressor", "predict", {"max_iter": 1}),
    ],
)
def test_one_row_stays(where, name, method, params):
    rows = 50_000 if name in NEIGHBORS else 100
    assert where(answer(name, method, rows, 64, 1, **params)).startswith("cpu")


@pytest.mark.parametrize(
    ("name", "middling", "large"),
    [("matmul", (3000,), (12_000,)), ("NearestNeighbors", (20_000, 64, 5000), (50_000, 64, 10**5))],
)
def test_start_up_counts(where, name, middling, large):
    make = JOBS[name][0]
    assert where(make(*middling)) == "gpu"
    assert where(make(*middling), is_open=False).startswith("cpu below the size threshold")
    assert where(make(*large), is_open=False) == "gpu"
