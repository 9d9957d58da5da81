"""Our thresholds and bins against those of the installed scikit-learn."""

import pickle

import numpy as np
import pytest
from boosting_support import bits, model, table, with_gaps
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

from scrygpu._algorithms.trees import binning, selection
from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._compat.trees.binning import fit_transform

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward(rows):
    rng = np.random.default_rng(rows)
    x, some = rng.normal(size=rows), rng.random(rows)
    columns = [
        x,
        1e9 + x * 1e-5,
        np.exp(40 * x),
        x * 1e-310,
        x * 1e299,
        x.round(2),
        np.where(some < 0.7, np.copysign(0, x), x),
        np.where(some < 0.3, np.nan, x),
        np.where(some < 0.5, 1e6 + x * 1e-3, x),
        np.where(some < 0.001, np.copysign(np.inf, x), x),
        1 + rng.integers(0, 600, rows) * 2.0**-52,
        np.where(some < 0.1, np.nan, x > 0),
        np.full(rows, 3.0),
        np.where(some < 0.002, x, 0),
        *(np.arange(rows) % count for count in (4, 5, 255, 256)),
    ]
    return np.array(columns).T


def check(X, weights=None, **params):
    theirs = _BinMapper(random_state=0, **params)
    ours, given = clone(theirs), {} if weights is None else {"sample_weight": weights}
    got, want = fit_transform(ours, X, **given), theirs.fit_transform(X, **given)
    assert vars(ours).keys() == vars(theirs).keys()
    for a, b in zip(ours.bin_thresholds_, theirs.bin_thresholds_, strict=True):
        assert_array_equal(a, b, strict=True)
    for name in ("n_bins_non_missing_", "is_categorical_", "missing_values_bin_idx_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_array_equal(got, want, strict=True)
    assert got.flags.f_contiguous


@pytest.mark.parametrize("n_bins", [3, 17, 256])
@pytest.mark.parametrize("rows", [1, 256, 4335, 5101])
def test_thresholds_and_bins_are_scikit_learns(rows, n_bins, monkeypatch):
    monkeypatch.setattr(selection, "_BUCKETED_ROWS", 4500)
    check(awkward(rows).copy("CF"[rows % 2]), n_bins=n_bins)


def test_subsamples_categories_and_infinite_thresholds():
    X = awkward(4500)
    known = [np.arange(255.0) if feature == 16 else None for feature in range(X.shape[1])]
    is_categorical = np.array([own is not None for own in known])
    check(X, subsample=1000, known_categories=known, is_categorical=is_categorical)
    check(np.where(np.abs(X) > 1, np.copysign(np.inf, X), X))


@pytest.mark.skipif(SKLEARN_VERSION < (1, 9), reason="weights do not count before 1.9")
@pytest.mark.parametrize("kind", ["counts", "tenths", "signed"])
def test_weights(kind):
    counts = np.random.default_rng(0).integers(0, 4, 600).astype(float)
    weights = {"counts": counts, "tenths": np.full(600, 0.1), "signed": counts - 0.5}[kind]
    check(awkward(600), weights, n_bins=13)
    check(awkward(600), np.abs(weights), subsample=400)


def test_values_at_and_beside_the_thresholds(monkeypatch):
    monkeypatch.setattr(binning, "_TASK_ROWS", 500)
    monkeypatch.setattr(binning, "_BLOCK_ROWS", 300)
    for column in [*awkward(254).T, np.repeat([-np.inf, -0.0, 0.0, -0.0, 1], [9, 1, 1, 1, 1])]:
        edges = np.sort(column[column < np.inf])
        near = [edges, *(np.nextafter(edges, end) for end in (-np.inf, np.inf))]
        values = np.concatenate([*near, [0.0, -0.0, np.inf, -np.inf, 1e308, -1e308, np.nan]])
        want = np.where(np.isnan(values), 255, edges.searchsorted(values))
        assert_array_equal(binning.bin_table(values[:, None], [edges], 255)[:, 0], want)


def test_a_fit_on_the_cpu_takes_the_quick_way_and_leaves_no_trace(monkeypatch):
    X, y = table(rows=9000)
    data = with_gaps(X), y
    options = {"early_stopping": True, "validation_fraction": 0.5, "categorical_features": [4]}
    theirs = model(device=None, **options).fit(*data)
    monkeypatch.setattr(_BinMapper, "fit", None)
    ours = model(device="cpu", **options).fit(*data)
    assert bits(ours) == bits(theirs)
    assert_array_equal(ours.validation_score_, theirs.validation_score_)
    assert b"scrygpu" not in pickle.dumps(ours.to_sklearn())
