"""How a fit is prepared, and the inputs and estimators that the steps take."""

import inspect
from unittest import mock

import numpy as np
import pytest
from boosting_support import bits, model, table, weights
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu._compat.private import PrivateNames
from scrygpu._compat.trees import binning, boosting, prediction

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.filterwarnings("ignore::scrygpu.FallbackWarning")
@pytest.mark.parametrize(
    ("name", "sample_weight", "used"),
    [("gpu", None, "gpu"), ("cpu", None, "cpu"), ("gpu", weights() - 0.01, "cpu")],
)
def test_the_table_is_binned_once(name, sample_weight, used):
    with mock.patch.object(binning, "_transform", side_effect=binning._transform) as transform:
        assert model(device=name).fit(*table(), sample_weight).device_ == used
    assert transform.call_count == 1


def test_an_array_is_downloaded_once_and_that_is_recorded():
    X, y = table()
    X, options = X.astype(np.float32), {"categorical_features": [4]}
    resident = scrygpu.to_device(X, "gpu")
    with scrygpu.profile() as plain:
        want = model(**options).fit(X, y)
        values = want.predict(X)
    with scrygpu.profile() as p:
        got = model(**options).fit(resident, y)
        assert_array_equal(got.predict(resident), values)
    assert bits(got) == bits(want)
    assert p.bytes_downloaded - plain.bytes_downloaded == 2 * X.nbytes
    notes = [d.op.partition(".")[2] for d in p.decisions if "Array is downloaded" in d.reason]
    assert notes == ["fit (float64)", "predict (float64)"]


def test_numpy_integers_do_not_overflow():
    given = {"max_bins": np.uint8(255), "max_leaf_nodes": np.int8(100), "max_depth": np.int8(8)}
    ours = model(max_iter=1, **given).fit(*table(rows=300))
    plain = model(max_iter=1, **{name: int(x) for name, x in given.items()}).fit(*table(rows=300))
    assert (ours.device_, bits(ours)) == ("gpu", bits(plain))
    assert ours.max_bins is given["max_bins"]


def test_the_steps_take_scikit_learns_own_estimator():
    (X, y), options = table(), {"early_stopping": True, "scoring": "r2", "warm_start": True}
    theirs, ours = (model(device=name, max_iter=1, **options).fit(X, y) for name in (None, "cpu"))
    with scrygpu.config_context(device="gpu"):
        boosting.fit(theirs.set_params(max_iter=3), X=X, y=y, sample_weight=None)
    ours.set_params(max_iter=3, device="gpu").fit(X, y)
    assert (theirs.device_, bits(theirs)) == ("gpu", bits(ours))
    assert_array_equal(prediction.raw_predict(theirs, X)[:, 0], ours.predict(X))


def test_a_private_name_that_has_moved_leaves_the_fit_to_scikit_learn(monkeypatch):
    monkeypatch.setattr(boosting, "NAMES", PrivateNames(gone="ensemble:_gone"))
    with pytest.warns(scrygpu.FallbackWarning, match="has no sklearn.ensemble._gone"):
        ours = model().fit(*table())
    assert (ours.device_, bits(ours)) == ("cpu", bits(model(device=None).fit(*table())))


def test_fit_has_the_installed_signature():
    assert inspect.signature(model().fit) == inspect.signature(model(device=None).fit)


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist])
def test_the_estimate_counts_the_bins_in_use(kind):
    """On a wide table of few rows, their search is nearly all of scikit-learn's time."""
    X = np.random.default_rng(0).standard_normal((600, 200))
    many, two = (boosting._costs(model(), kind(own), X[:, 0]) for own in (X, X > 0))
    assert many.by_sklearn.host_seconds > 1.2 * two.by_sklearn.host_seconds
    assert many.on_gpu == two.on_gpu
    assert many.binning_seconds > 0


def test_a_scorer_gets_the_estimator_itself(device):
    given = []
    ours = model(device=device, early_stopping=True, scoring=lambda e, X, y: given.append(e) or 0.0)
    ours.fit(*table(rows=300))
    assert len(given) == 8
    assert all(own is ours for own in given)
