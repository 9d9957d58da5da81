"""How least squares and PCA treat memory, devices and bad input."""

import tracemalloc
import warnings

import numpy as np
import pytest
from least_squares_support import assert_near, conditioned, reference
from scipy import sparse

import scrygpu
from scrygpu._compat.gram_routes import gram_fit_cost
from support import place

NAMES = ["LinearRegression", "Ridge", "RidgeCV", "PCA"]
each_estimator = pytest.mark.parametrize("name", NAMES)


def problem(rows=60, width=5):
    rng = np.random.default_rng(0)
    return rng.standard_normal((rows, width)), rng.standard_normal(rows)


def answers(model, X):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("LinearRegression", (40_000, 64), np.float64),
        ("PCA", (60_000, 64), np.float32),
        ("Ridge", (64, 40_000), np.float64),
        ("Ridge", (30_000, 256), np.float32),
        ("PCA", (200_000, 64), np.uint8),
    ],
)
@pytest.mark.slow
def test_a_read_only_memmap_is_never_copied_whole(device, name, shape, dtype, tmp_path):
    X, y = problem(*shape)
    np.save(tmp_path / "X.npy", (X * 10 + 100).astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = getattr(scrygpu, name)(device=device).fit(X[:99, :5], y[:99])
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.device_ == device
    assert peak < 0.6 * X.size * max(4, X.itemsize)


@each_estimator
def test_rows_go_up_once_within_the_memory_limit(gpu, name):
    X, y = problem(20_000, 30)
    with scrygpu.config_context(memory_limit=500_000), scrygpu.profile() as p:
        model = getattr(scrygpu, name)(device="gpu").fit(X + 1000, y)
    assert p.peak_device_bytes <= 500_000
    assert 4 * X.size <= p.bytes_uploaded < 4.3 * X.size
    assert_near(answers(model, X + 1000), answers(reference(name, X, y), X), 1e-6)


def spoiled(values, value):
    values = values.astype(np.result_type(values, np.asarray(value)))
    values[1] = value
    return values


BAD_X = {
    "nan": lambda X, y: (spoiled(X, np.nan), y),
    "wide_nan": lambda X, y: (spoiled(X[:3], np.nan), y[:3]),
    "float32_infinity": lambda X, y: (spoiled(X, np.inf).astype(np.float32), y),
    "complex": lambda X, y: (X + 1j, y),
    "text": lambda X, y: (spoiled(X, "a"), y),
    "none": lambda X, y: (spoiled(X, None).tolist(), y),
    "flat": lambda X, y: (X[:, 0], y),
    "no_rows": lambda X, y: (X[:0], y[:0]),
    "no_columns": lambda X, y: (X[:, :0], y),
}
BAD_REST = {
    "nan_target": lambda X, y: (X, spoiled(y, np.nan)),
    "no_target": lambda X, y: (X, None),
    "short_target": lambda X, y: (X, y[1:]),
    "short_weights": lambda X, y: (X, y, np.ones(3)),
    "nan_weight": lambda X, y: (X, y, spoiled(y**2, np.nan)),
    "zero_weights": lambda X, y: (X, y, 0 * y),
    "zero_weight": lambda X, y: (X, y, 0),
    "nan_of_no_weight": lambda X, y: (spoiled(X, np.nan), y, spoiled(y**2, 0)),
}
BAD = [
    *((name, {}, kind) for name in NAMES for kind in BAD_X),
    *((name, {}, kind) for name in NAMES[:3] for kind in BAD_REST),
    ("LinearRegression", {}, "negative_weight"),
    ("LinearRegression", {"tol": -1}, "good"),
    ("Ridge", {"alpha": -1}, "good"),
    ("Ridge", {"alpha": np.ones(2)}, "good"),
    ("RidgeCV", {"alphas": [1, 0]}, "good"),
    ("RidgeCV", {"alphas": [1, -1], "cv": 2}, "good"),
    ("RidgeCV", {"alphas": [1, "a"]}, "good"),
    ("RidgeCV", {"cv": 2, "store_cv_results": True}, "good"),
    ("RidgeCV", {"cv": 2, "alpha_per_target": True}, "good"),
    ("RidgeCV", {"cv": 5}, "wide"),
    ("PCA", {"n_components": 6}, "good"),
    ("PCA", {"n_components": 1.5}, "good"),
    ("PCA", {"n_components": "mle"}, "wide"),
]
INPUTS = BAD_X | BAD_REST
INPUTS |= {
    "good": lambda X, y: (X, y),
    "wide": lambda X, y: (X[:3], y[:3]),
    "negative_weight": lambda X, y: (X, y, spoiled(y**2, -1)),
}


@pytest.mark.parametrize(("name", "params", "kind"), BAD, ids=str)
def test_bad_input_gets_scikit_learns_error_and_keeps_the_fit(device, name, params, kind):
    model = getattr(scrygpu, name)(device=device).fit(*problem(9, 2)).set_params(**params)
    before, bad = dict(vars(model)), INPUTS[kind](*problem())
    with pytest.raises((ValueError, TypeError)) as wanted, warnings.catch_warnings(action="ignore"):
        model.to_sklearn().fit(*bad)
    with pytest.raises(wanted.type) as got, warnings.catch_warnings(action="error"):
        model.fit(*bad)
    ours, theirs = (str(error.value).partition("\n")[0] for error in (got, wanted))
    if name == "RidgeCV":
        # scikit-learn's names a private class of its own, and the dtype of its own copy of X.
        ours, theirs = (
            text.replace("_RidgeGCV", name).replace("float32", "float64") for text in (ours, theirs)
        )
    assert ours == theirs
    assert vars(model).keys() == before.keys()
    assert all(value is before[key] for key, value in vars(model).items())


@pytest.mark.parametrize(
    ("name", "params", "reason"),
    [
        ("LinearRegression", {"positive": True}, "positive=True"),
        ("Ridge", {"solver": "lsqr"}, "solver='lsqr'"),
        ("PCA", {"svd_solver": "randomized", "random_state": 0}, "svd_solver='randomized'"),
        *((name, {}, "sparse input") for name in NAMES if name != "Ridge"),
    ],
)
def test_what_has_no_kernel_falls_back_by_name(gpu, name, params, reason):
    X, y = problem()
    given = X if params else sparse.csr_array(X)
    model = getattr(scrygpu, name)(**params, device="gpu")
    with pytest.warns(scrygpu.FallbackWarning, match=reason):
        assert model.fit(given, y).device_ == "cpu"
    assert_near(answers(model, X), answers(reference(name, given, y, **params), X), 1e-9)
    with scrygpu.config_context(strict=True), pytest.raises(scrygpu.DeviceError, match=reason):
        model.fit(given, y)


@pytest.mark.parametrize(
    ("name", "params"),
    [("LinearRegression", {"positive": True}), ("Ridge", {"solver": "svd"}), ("PCA", {})],
)
def test_scikit_learns_solvers_leave_x_alone_too(name, params):
    X, y = problem(5, 60)
    getattr(scrygpu, name)(**params).fit(X, y)
    np.testing.assert_array_equal(X, problem(5, 60)[0])


def test_a_singular_value_at_the_cut_off_is_left_to_scikit_learn(gpu):
    X, y = conditioned(np.random.default_rng(0), 60, 5, 1e6), problem()[1]
    model = scrygpu.LinearRegression(fit_intercept=False, device="gpu")
    with scrygpu.profile() as p, pytest.warns(scrygpu.FallbackWarning, match="near the cut-off"):
        model.fit(X, y)
    assert "using scikit-learn's solver" in p.decisions[-1].reason
    assert model.device_ == "cpu"
    assert_near(model.coef_, reference("LinearRegression", X, y, fit_intercept=False).coef_, 1e-9)


@pytest.fixture
def open_discrete_gpu(machine):
    machine("discrete", is_open=True)


@pytest.mark.parametrize("itemsize", [4, 8])
@pytest.mark.parametrize(
    ("rows", "width", "on_gpu"),
    [(1000, 100, False), (10**8, 10, False), (10**7, 64, False), (10**6, 2048, True)],
)
def test_auto_counts_the_upload(open_discrete_gpu, rows, width, itemsize, on_gpu):
    cost = gram_fit_cost(rows, width, itemsize, 3)
    assert place("gram", cost, on_cpu=cost.on_cpu(itemsize)).is_gpu == on_gpu


@each_estimator
def test_auto_keeps_narrow_data_on_the_cpu(open_discrete_gpu, name):
    with scrygpu.profile() as p:
        assert getattr(scrygpu, name)().fit(*problem(50_000, 8)).device_ == "cpu"
    assert "too small to gain (GPU" in p.decisions[0].reason
