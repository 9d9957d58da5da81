"""Awkward matrices for least squares and PCA, and comparisons with scikit-learn in float64."""

import warnings

import numpy as np

import scrygpu


def conditioned(rng, rows, width, condition):
    """Rotated, so that no scaling of the columns improves it."""
    rank = min(rows, width)
    left, right = (np.linalg.qr(rng.standard_normal((n, rank)))[0] for n in (rows, width))
    return left * np.geomspace(1, 1 / condition, rank) @ right.T * np.sqrt(rows)


def with_column(X, values, at=0):
    X = X.copy()
    X[:, at] = values
    return X


def with_sentinel(X, value):
    X = X.copy()
    X[1, 2] = value  # in a row that the sample of a tall matrix skips
    return X


DISTORTIONS = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1e6,
    "timestamps": lambda X: with_column(X, 1.7e9 + 60.0 * np.arange(len(X))),
    "nanoseconds": lambda X: with_column(X, 1.7e18 + 1e12 * np.arange(len(X))),
    "graded": lambda X: X * np.geomspace(1e-2, 1e2, X.shape[1]),
    "steeply_graded": lambda X: X * np.geomspace(1e-13, 1e13, X.shape[1]),
    "huge": lambda X: X * 1e30,
    "tiny": lambda X: X * 1e-30,
    "sentinel": lambda X: with_sentinel(X, -99999),
    "huge_sentinel": lambda X: with_sentinel(X, 1e20),
    "far_first_row": lambda X: np.r_[X[:1] + 1e4, X[1:]],
    "far_clusters": lambda X: X + 1e3 * (np.arange(len(X)) % 2)[:, None],
    "constant": lambda X: with_column(with_column(X, 0.1), 0, at=3),
    "duplicate": lambda X: with_column(X, X[:, 1]),
    "two_units": lambda X: with_column(X, 1.8 * X[:, 1] + 32),
    "one_hot": lambda X: np.c_[np.eye(3)[np.arange(len(X)) % 3], X[:, 3:]],
    "rare": lambda X: with_column(X, np.arange(len(X)) == 1),
    "repeated_rows": lambda X: X[np.arange(len(X)) % 5],
}


def targets_for(rng, X, count=None):
    """Noisy targets to which every column matters, whatever its scale."""
    centred = X.astype(float) - X[0]
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    y = centred @ rng.standard_normal((X.shape[1], count or 1))
    y += 5 + 0.3 * rng.standard_normal(y.shape)
    return y if count else y[:, 0]


def fit(name, device, X, *args, may_fall_back=False, **params):
    """Fit, and check that X is unchanged, and that the device served or said why not."""
    before = X.copy()
    with scrygpu.profile() as p, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = getattr(scrygpu, name)(**params, device=device).fit(X, *args)
    np.testing.assert_array_equal(X, before)
    assert (p.dispatches > 0) == (device == "gpu"), p
    fallbacks = [w for w in caught if w.category is scrygpu.FallbackWarning]
    assert not [w for w in caught if w.category is RuntimeWarning], caught[0].message
    assert bool(fallbacks) == (model.device_ != device)
    if len(p.decisions) > 1:
        assert may_fall_back, p
        assert any(word in p.decisions[-1].reason for word in ("ill-conditioned", "range")), p
    return model


def reference(name, X, *args, **params):
    plain = getattr(scrygpu, name)().to_sklearn().set_params(**params)
    with warnings.catch_warnings(action="ignore"):
        return plain.fit(X.astype(np.float64), *args)


def assert_near(got, want, share, of=None):
    """Within this share of ``of``, or else of the largest wanted value."""
    assert np.shape(got) == np.shape(want)
    size = np.abs(want).max() if of is None else of
    error = np.abs(got - want).max()
    assert error <= share * size, f"off by {error / size:.2g} of {size:.2g}"


def check_regression(name, device, X, y, weights=None, *, may_fall_back=False, **params):
    """Fit ours and scikit-learn's, compare their predictions, and return both."""
    got = fit(name, device, X, y, weights, may_fall_back=may_fall_back, **params)
    want = reference(name, X, y, weights, **params)
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    assert got.coef_.dtype == dtype
    assert got.coef_.shape == want.coef_.shape
    assert np.shape(got.intercept_) == np.shape(want.intercept_)
    predicted = got.predict(X)
    assert predicted.dtype == dtype
    # Float32 results round at the size of the targets, not of their spread.
    share, size = (1e-5, np.abs(y).max()) if dtype == np.float32 else (1e-6, y.std(axis=0).min())
    assert_near(predicted, want.predict(X.astype(np.float64)), share, size)
    if name == "LinearRegression":
        assert got.rank_ == want.rank_
        assert got.singular_.shape == want.singular_.shape
        kept = slice(want.rank_)
        rtol = 2e-2 if device == "gpu" or dtype == np.float32 else 1e-6
        np.testing.assert_allclose(got.singular_[kept], want.singular_[kept], rtol=rtol)
    return got, want


def labelled(classes=3, rows=300, width=4):
    rng = np.random.RandomState(0)
    X = rng.randn(rows, width)
    return X, (X @ rng.randn(width, classes) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
