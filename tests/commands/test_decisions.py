"""Where "auto" sends each estimator and heavy op, on machines whose rates are stated here."""

from functools import partial

import numpy as np
import pytest

import scrygpu
from benchmarks.estimators import ESTIMATORS, TABLE, as_queries, find
from estimator_cases import ANSWERING
from scrygpu import ops
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import profile, tuning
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
            patches.setattr(profile, "_log", lambda kind: stop(f"{kind.device} {kind.reason}"))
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


def job(row, rows, width, third=2):
    """Return a function's call, a neighbour model's queries, or any other estimator's fit."""
    if not row.is_estimator:
        return row.call(data(rows, width), None)
    model = row.make("placed")
    if hasattr(model, "kneighbors"):
        method = "predict" if hasattr(model, "predict") else "kneighbors"
        return partial(getattr(fitted(model, rows, width), method), data(third, width))
    if hasattr(model, "missing_values"):
        return partial(fitted(model, rows, width).transform, as_queries(model, data(third, width)))
    return partial(model.fit, data(rows, width), labels(rows, third))


def fitted(model, rows, width):
    with scrygpu.config_context(device="cpu"):
        return model.fit(data(rows, width), labels(rows))


def answers(name):
    return any(hasattr(find(name), method) for method in ANSWERING)


def op(name, *shapes):
    return lambda: getattr(ops, name)(*(data(*shape) for shape in shapes))


def histogram(rows, width):
    table = np.zeros((rows, width), np.uint8)
    return lambda: ops.histogram(table, data(rows), data(rows))


# For each job: how to make it, a small size, and a large one.
JOBS = {
    **{name: (partial(job, row), row.stays, row.goes) for name, row in TABLE.items()},
    "matmul": (lambda n: op("matmul", (n, n), (n, n)), (128,), (4096,)),
    "linear": (lambda n: op("linear", (n, n), (n, n), (n,)), (128,), (4096,)),
    "gram": (lambda *shape: op("gram", shape), (1000, 20), (16_000, 2048)),
    "squared_distances": (lambda *s: op("squared_distances", s, s), (100, 20), (8000, 1024)),
    "attention": (lambda *s: op("attention", s, s, s), (2, 32, 16), (16, 4096, 64)),
    "conv": (lambda n, c: op("conv", (n, c, 56, 56), (c, c, 3, 3)), (1, 3), (32, 256)),
    "histogram": (histogram, (1000, 10), (500_000, 100)),
}


@pytest.mark.parametrize("name", JOBS)
def test_small_jobs_stay_even_beside_an_open_gpu(where, name):
    make, small, _ = JOBS[name]
    assert where(make(*small)).startswith("cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_large_jobs_go(where, name, request):
    make, _, large = JOBS[name]
    is_integrated = request.node.callspec.params["where"] == "integrated"
    stays = is_integrated and name in TABLE and TABLE[name].needs_bandwidth
    assert where(make(*large)).startswith("cpu a GPU would gain too little" if stays else "gpu")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if answers(name)])
def test_one_row_stays(where, name):
    model = TABLE[name].make()
    if hasattr(model, "hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=(1024, 1024), solver="adam", max_iter=1)
    only_stores = hasattr(model, "radius_neighbors") or hasattr(model, "weights")
    fitted(model, 50_000 if only_stores else 3000 if hasattr(model, "kneighbors") else 100, 64)
    for method in ANSWERING:
        if hasattr(model, method):
            assert where(partial(getattr(model, method), data(1, 64))).startswith("cpu"), method


@pytest.mark.parametrize(
    ("name", "middling", "large"),
    [("matmul", (3000,), (12_000,)), ("NearestNeighbors", (20_000, 64, 5000), (50_000, 64, 10**5))],
)
def test_start_up_counts(where, name, middling, large):
    make = JOBS[name][0]
    assert where(make(*middling)) == "gpu"
    assert where(make(*middling), is_open=False).startswith("cpu too small")
    assert where(make(*large), is_open=False) == "gpu"
