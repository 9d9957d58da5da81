"""SVC and SVR reach libsvm's optimum, on ordinary and on awkward problems."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from svm_support import STRICT, assert_optimal, curve, groups, never_libsvm, served_by_us  # noqa: F401
from threadpoolctl import threadpool_limits

import scrygpu

pytestmark = [STRICT, pytest.mark.usefixtures("never_libsvm")]

DATA = {"SVC": groups, "SVR": curve}


def fit(name, X, y, device, weights=None, **params):
    with scrygpu.profile() as p:
        model = getattr(scrygpu, name)(device=device, **params).fit(X, y, weights)
    assert served_by_us(p), p
    assert model.device_ == device
    return model


def outputs(model, X):
    plain = model.to_sklearn() if hasattr(model, "to_sklearn") else model
    return plain._decision_function(X)


@pytest.mark.quick_gpu
def test_every_fitted_attribute_is_scikit_learns(device):
    X, y = groups()
    got, want = fit("SVC", X, y, device, tol=1e-6), svm.SVC(tol=1e-6).fit(X, y)
    assert_same_attributes(got, want)


def assert_same_attributes(got, want):
    assert vars(got.to_sklearn()).keys() == vars(want).keys()
    for name, expected in vars(want).items():
        own = getattr(got, name)
        assert type(own) is type(expected), name
        if isinstance(expected, np.ndarray):
            assert (own.dtype, own.shape) == (expected.dtype, expected.shape), name
            assert own.flags.c_contiguous, name
            if "iter" not in name:
                assert_allclose(own, expected, atol=2e-3, err_msg=name)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed"])
@pytest.mark.parametrize("name", DATA)
def test_each_kernel_gives_libsvms_model(device, name, kernel):
    X, y = groups(300, 2) if name == "SVC" else curve(300)
    X = (1 + X @ X.T / 6) ** 2 if kernel == "precomputed" else X
    params = {"kernel": kernel, "tol": 1e-6, "coef0": 1, "C": 0.3}
    got, want = fit(name, X, y, device, **params), getattr(svm, name)(**params).fit(X, y)
    assert_optimal(got, X, y)
    assert_same_attributes(got, want)
    assert_allclose(outputs(got, X), outputs(want, X), atol=1e-4)


AWKWARD = {
    "large C": ({"C": 1e4, "gamma": 1}, None),
    "flat": ({"gamma": 1e-7, "C": 1e5}, None),
    "steep": ({"gamma": 1e6}, None),
    "tight": ({"tol": 1e-9}, None),
    "far": ({}, lambda X: X + 1e8),
    "far linear": ({"kernel": "linear", "C": 0.1}, lambda X: X + 1e4),
    "far apart": ({"gamma": 0.2}, lambda X: X + 1e3 * (np.arange(len(X))[:, None] % 2)),
    "duplicates": ({"C": 100}, lambda X: X[np.arange(len(X)) % 40]),
    "constant": ({}, np.ones_like),
    "tiny": ({}, lambda X: X * 1e-60),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", DATA)
def test_awkward_problems_reach_the_optimum(device, name, case):
    (params, change), (X, y) = AWKWARD[case], DATA[name](300)
    X = change(X) if change else X
    assert_optimal(fit(name, X, y, device, **params), X, y)


def test_far_offsets_leave_the_outputs(device):
    X, y = curve(200)
    params = {"kernel": "linear", "tol": 1e-6}
    near, far = fit("SVR", X, y, device, **params), fit("SVR", X + 1e4, y + 1e7, device, **params)
    assert_allclose(
        (X + 1e4) @ far.coef_[0] + far.intercept_ - 1e7, outputs(near, X)[:, 0], atol=1e-4
    )


@pytest.mark.parametrize("name", DATA)
def test_with_no_free_vector_the_intercept_is_libsvms(device, name):
    X, y = groups(200, 2) if name == "SVC" else curve(200)
    got, want = fit(name, X, y, device, C=1e-3), getattr(svm, name)(C=1e-3).fit(X, y)
    assert_allclose(got.intercept_, want.intercept_, atol=1e-3)


@pytest.mark.parametrize("name", DATA)
def test_weights_scale_the_bounds_and_zero_drops_a_row(device, name):
    X, y = DATA[name](300)
    weights = np.random.default_rng(0).choice([0, 0.1, 1, 7], 600)[::2]
    params = {"tol": 1e-6} | ({"class_weight": {0: 3, 1: 0.2}} if name == "SVC" else {})
    got = fit(name, X, y, device, weights, **params)
    want = getattr(svm, name)(**params).fit(X, y, weights.copy())
    assert_optimal(got, X, y, weights)
    assert_allclose(outputs(got, X), outputs(want, X), atol=1e-4)
    assert_array_equal(got.support_vectors_, X[got.support_])


@pytest.mark.parametrize(("rows", "classes"), [(200, 2), (300, 4), (12, 4)])
def test_probabilities_come_from_libsvms_folds(device, rows, classes):
    (X, y), params = groups(rows, classes), {"probability": True, "random_state": 3, "tol": 1e-6}
    got, want = fit("SVC", X, y, device, **params), svm.SVC(**params).fit(X, y)
    assert_allclose(got.predict_proba(X), want.predict_proba(X), atol=1e-3)
    assert_allclose(got.predict_proba(X), got.to_sklearn().predict_proba(X), atol=1e-4)


def test_a_wide_tube_has_no_vectors():
    X, y = curve(50)
    got, want = fit("SVR", X, y, "cpu", epsilon=99), svm.SVR(epsilon=99).fit(X, y)
    assert_same_attributes(got, want)
    assert_allclose(got.predict(X), want.predict(X))


@pytest.mark.parametrize("classes", [2, 7])
def test_a_small_cache_bounds_memory_and_keeps_the_optimum(classes):
    X, y = groups(3000, classes)
    fit("SVC", X[:50], y[:50], "cpu")
    tracemalloc.start()
    model = fit("SVC", X, y, "cpu", cache_size=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) ** 2 / 8
    assert_optimal(model, X, y)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 7])
def test_a_gpus_cache_stays_within_the_memory_limit(gpu, classes):
    X, y = groups(1500, classes)
    limit = gpu.held_bytes + 3 * 2**20
    with scrygpu.config_context(memory_limit=limit), scrygpu.profile() as p:
        model = fit("SVC", X, y, "gpu")
    assert p.peak_device_bytes <= limit
    assert_optimal(model, X, y)
    # No value depends on what is cached, so neither does a lone problem's path.
    if classes == 2:
        assert_array_equal(model.dual_coef_, fit("SVC", X, y, "gpu").dual_coef_)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_all_pairs_share_their_dispatches():
    with scrygpu.profile() as p:
        model = fit("SVC", *groups(600, 8), "gpu")
    assert p.readbacks < 8
    assert p.dispatches < 150 < model.n_iter_.sum() / 20


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_an_indefinite_kernel_meets_the_conditions_if_a_gpu_is_asked_for():
    X, y = groups()
    assert_optimal(fit("SVC", X, y, "gpu", kernel="sigmoid"), X, y)


def test_the_number_of_threads_changes_no_bit():
    (X, y), found = groups(2500, 3, 80), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(fit("SVC", X, y, "cpu").dual_coef_)
    assert_array_equal(*found)


@pytest.mark.parametrize(
    ("params", "sparse", "words"),
    [
        ({"kernel": lambda a, b: a @ b.T}, False, "callable"),
        ({"kernel": "sigmoid"}, False, "indefinite"),
        ({}, True, "sparse"),
    ],
)
def test_what_only_libsvm_serves_gets_its_answer_and_a_reason(params, sparse, words):
    X, y = groups(90)
    X = csr_array(X) if sparse else X
    with scrygpu.profile() as p:
        got = scrygpu.SVC(**params).fit(X, y)
    assert words in p.decisions[0].reason
    assert_array_equal(got.intercept_, svm.SVC(**params).fit(X, y).intercept_)


def test_a_fit_that_max_iter_stops_is_libsvms():
    X, y = groups()
    with pytest.warns(ConvergenceWarning):
        got, want = (kind(max_iter=5).fit(X, y) for kind in (scrygpu.SVC, svm.SVC))
    assert got.fit_status_ == 1
    assert_array_equal(got.dual_coef_, want.dual_coef_)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_values_beyond_float32_go_to_the_cpu_with_that_reason():
    X, y = curve(100)
    with pytest.warns(scrygpu.FallbackWarning, match="float32's range"):
        model = scrygpu.SVR(C=1e40, epsilon=1e39, tol=1e37, device="gpu").fit(X, y * 1e40)
    assert_optimal(model, X, y * 1e40)


@pytest.mark.parametrize("params", [{"kernel": "poly", "gamma": 1e200}, {"class_weight": {0: 0}}])
def test_an_unsolvable_problem_gives_scikit_learns_error(params):
    X, y = groups(60)
    with pytest.raises(ValueError, match="not finite"):
        scrygpu.SVC(**params, device="cpu").fit(X, y)


def test_an_outlying_target_does_not_stall_the_solver(device):
    X, y = curve(200)
    y[0] = 3e9
    assert_optimal(fit("SVR", X, y, device), X, y)


def test_an_indefinite_precomputed_kernel_is_libsvms_with_its_rows_numbered_right():
    (X, y), weights = groups(200), np.arange(200) % 3 * 1.0
    K, used = np.tanh(X @ X.T), np.flatnonzero(weights)
    got = scrygpu.SVC(kernel="precomputed").fit(K, y, weights)
    want = svm.SVC(kernel="precomputed").fit(K[np.ix_(used, used)], y[used], weights[used])
    assert_array_equal(got.support_, used[want.support_])
    assert_allclose(outputs(got, K), outputs(want, K[:, used]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_large_array_gets_scikit_learns_gamma(dtype):
    X, y = curve(20, 30_000)
    X = (X + 1e3).astype(dtype)
    got = fit("SVR", X, y, "cpu")
    assert got.gamma == "scale"
    assert_allclose(got._gamma, svm.SVR().fit(X, y)._gamma, 1e-13)


@pytest.mark.slow
def test_a_cache_of_a_few_rows_still_reaches_the_optimum(gpu):
    X, y = curve(1000)
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 300_000):
        assert_optimal(fit("SVR", X, y, "gpu"), X, y)


@pytest.mark.parametrize("seed", range(4))
def test_a_tight_tol_is_met_where_the_intercept_is_far_from_the_targets_middle(device, seed):
    X, y = curve(200, 20, seed)
    y[0] = 30
    model = fit("SVR", X, y, device, kernel="poly", coef0=1, tol=1e-7)
    assert_optimal(model, X, y)
    assert model.n_iter_ < 10_000
