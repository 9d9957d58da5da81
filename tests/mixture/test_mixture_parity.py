"""GaussianMixture gives scikit-learn's starts, iterations, answers, errors and words."""

import re

import numpy as np
import pytest
from mixture_support import KINDS, TOLERANCE, assert_same_fit, blobs, ours, theirs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import scrygpu

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error::scrygpu.FallbackWarning"
)
X = blobs(400, 6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("width", "init"), [(3, "kmeans"), (7, "random_from_data"), (4, "k-means++"), (64, "random")]
)
def test_fits_and_answers_are_scikit_learns(device, kind, width, init):
    X, tolerance = blobs(601, width), TOLERANCE[device]
    params = {"covariance_type": kind, "init_params": init, "max_iter": 3}
    got, want = ours(device, **params), theirs(**params)
    assert_array_equal(got.fit_predict(X), want.fit_predict(X))
    assert got.device_ == device
    assert_same_fit(got, want, tolerance)
    assert_allclose(got.predict_proba(X), want.predict_proba(X), atol=20 * tolerance)
    for method in ("score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(got, method)(X), getattr(want, method)(X), tolerance)
    assert_allclose(got.score_samples(X[:1]), want.score_samples(X[:1]), tolerance)


@pytest.mark.quick_gpu
def test_the_best_of_several_starts_is_kept(device):
    params = {"covariance_type": "diag", "init_params": "random_from_data", "n_init": 4}
    generators = [np.random.RandomState(1) for _ in range(2)]
    got = ours(device, 5, **params, random_state=generators[0]).fit(X)
    assert_same_fit(got, theirs(5, **params, random_state=generators[1]).fit(X), TOLERANCE[device])
    assert generators[0].rand() == generators[1].rand()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("names", ["means", "weights precisions", "weights means precisions"])
def test_given_parts_of_a_start_are_used(device, kind, names):
    other = theirs(covariance_type=kind).fit(blobs(99, 6) + 0.5)
    given = {f"{name}_init": getattr(other, f"{name}_").tolist() for name in names.split()}
    params = {"covariance_type": kind, "max_iter": 2} | given
    assert_same_fit(ours(device, **params).fit(X), theirs(**params).fit(X), TOLERANCE[device])


def test_a_warm_start_continues(device):
    got, want = ours(device, 4, max_iter=2, warm_start=True), theirs(4, max_iter=2, warm_start=True)
    for _ in range(4):
        assert_same_fit(got.fit(X), want.fit(X), TOLERANCE[device])
    with pytest.raises(ValueError, match="For 5 features"):
        got.fit(X[:, :5])
    assert got.n_features_in_ == 6


def test_no_iterations_leave_the_last_start():
    params = {"max_iter": 0, "n_init": 2, "init_params": "random"}
    assert_same_fit(ours("cpu", **params).fit(X), theirs(**params).fit(X), 1e-12)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_float32_gets_float64s_answer_rounded(device, kind):
    narrow = np.asfortranarray(X + 1000, np.float32)
    params = {"covariance_type": kind, "init_params": "random_from_data"}
    got, want = ours(device, **params).fit(narrow), theirs(**params).fit(narrow.astype(float))
    assert_same_fit(got, want, 2e-5)
    scores = got.score_samples(narrow)
    assert scores.dtype == got.means_.dtype == got.predict_proba(narrow).dtype == np.float32
    assert_allclose(scores, want.score_samples(narrow.astype(float)), 2e-5)


def test_assigned_lower_factors_and_empty_weights_are_read_as_scikit_learn_does(device):
    got, want = ours(device), theirs().fit(X)
    want.precisions_cholesky_ = np.linalg.cholesky(want.precisions_)
    want.weights_ = np.array([0.3, 0.0, 0.7])
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(got, name, getattr(want, name))
    with np.errstate(divide="ignore"):
        assert_allclose(got.score_samples(X), want.score_samples(X), TOLERANCE[device])
        assert_array_equal(got.predict(X), want.predict(X))


@pytest.mark.parametrize("verbose", [1, 2])
def test_the_log_is_scikit_learns(capsys, verbose):
    params, logs = {"verbose": verbose, "verbose_interval": 2, "n_init": 2}, []
    for model in (ours("cpu", 4, **params), theirs(4, **params)):
        model.fit(X)
        logs.append(re.sub(r"lapse \S+s", "", capsys.readouterr().out))
    assert "Iteration 2" in logs[0]
    assert logs[0] == logs[1]


def test_the_warnings_are_scikit_learns(device):
    said = []
    for model in (ours(device, max_iter=1), theirs(max_iter=1)):
        with pytest.warns(ConvergenceWarning) as caught:
            model.fit(np.repeat(X[:2], 10, axis=0))
        said.append([str(warning.message) for warning in caught])
    assert len(said[0]) == 2
    assert said[0] == said[1]


@pytest.mark.parametrize(
    ("params", "data"),
    [
        ({}, X[:2]),
        ({}, X[:1]),
        ({}, X * np.nan),
        ({"weights_init": [1, 1, 1]}, X),
        ({"means_init": X[:2]}, X),
        ({"precisions_init": -np.ones((3, 6, 6))}, X),
        *(({"reg_covar": 0, "covariance_type": kind}, X * 0) for kind in KINDS),
    ],
)
def test_the_errors_are_scikit_learns(params, data):
    with pytest.raises(ValueError) as expected:  # noqa: PT011 (its words are the pattern)
        theirs(**params).fit(data)
    with pytest.raises(ValueError, match=re.escape(str(expected.value)[:150])):
        ours("cpu", **params).fit(data)


def test_a_subclass_may_change_a_step():
    class Even(scrygpu.GaussianMixture):
        def _m_step(self, *args, **kwargs):
            super()._m_step(*args, **kwargs)
            self.weights_ = np.full(2, 0.5)

    with scrygpu.profile() as p:
        assert Even(2).fit(X).weights_.tolist() == [0.5, 0.5]
    assert "overrides _m_step" in p.decisions[0].reason


@pytest.mark.usefixtures("gpu")
def test_a_tol_below_float32s_rounding_stays_on_the_cpu():
    got = ours("gpu", tol=1e-9).fit(X)
    assert got.device_ == "cpu"
    assert_same_fit(got, theirs(tol=1e-9).fit(X), 1e-9)
