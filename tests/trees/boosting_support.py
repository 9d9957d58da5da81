"""Data for the boosting tests, and the comparison of two fits' trees."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble

import scrygpu

LOSSES = ["squared", "poisson", "binary", "multiclass"]
SMALL = {"max_iter": 3, "max_leaf_nodes": 6, "random_state": 0}
SPLIT_FIELDS = ["feature_idx", "bin_threshold", "num_threshold", "missing_go_to_left"]


def table(loss="squared", rows=1500, features=5, seed=0):
    """The last column holds twelve categories."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    X[:, -1] = rng.integers(0, 12, rows)
    signal = X[:, 0] * X[:, 1] + X[:, -2] + np.sin(2 * X[:, -1]) + 0.5 * rng.normal(size=rows)
    targets = {
        "squared": signal,
        "poisson": rng.poisson(np.exp(signal / 2)).astype(float),
        "binary": signal > 0,
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(signal, [-0.7, 0.7])],
    }
    return X, targets[loss]


def with_gaps(X, share=0.15):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def weights(rows=1500):
    rng = np.random.default_rng(2)
    return rng.exponential(size=rows) * (rng.random(rows) > 0.2)


def model(kind="squared", device="gpu", **params):
    """Ours, or scikit-learn's if the device is None."""
    name = "Classifier" if kind in ("binary", "multiclass") else "Regressor"
    params = SMALL | ({"loss": "poisson"} if kind == "poisson" else {}) | params
    if device is None:
        return getattr(ensemble, f"HistGradientBoosting{name}")(**params)
    return getattr(scrygpu, f"HistGradientBoosting{name}")(device=device, **params)


def fit_both(loss, X, y, sample_weight=None, *, device="gpu", fit=None, **params):
    ours, theirs = (model(loss, own, **params) for own in (device, None))
    with scrygpu.profile() as p:
        ours.fit(X, y, sample_weight, **fit or {})
    assert ours.device_ == "gpu"
    assert p.dispatches > 0
    return ours, theirs.fit(X, y, sample_weight, **fit or {})


def check_parity(loss, X, y, sample_weight=None, **params):
    ours, theirs = fit_both(loss, X, y, sample_weight, **params)
    assert_same_fit(ours, theirs, X)
    return ours, theirs


def trees(fitted):
    return [tree for iteration in fitted._predictors for tree in iteration]


def bits(fitted):
    return [(t.nodes.tobytes(), t.raw_left_cat_bitsets.tobytes()) for t in trees(fitted)]


def assert_same_fit(ours, theirs, X):
    pairs = zip(trees(ours), trees(theirs), strict=True)
    tied = [is_tie for a, b in pairs for is_tie in _compare(a, b, 0, 0)]
    assert sum(tied) <= 0.3 * len(tied)
    got, want = ours._raw_predict(X), theirs._raw_predict(X)
    assert_allclose(got, want, rtol=1e-15, atol=1e-5 * np.ptp(want))
    for name in ("train_score_", "validation_score_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5, strict=True)
    assert generator_state(ours) == generator_state(theirs)


def generator_state(fitted):
    return fitted._feature_subsample_rng.bit_generator.state


def _compare(ours, theirs, i, j):
    """Walk two trees, and yield for each split whether it is another way to part the same rows.

    Those are exact ties, which scikit-learn's rounding decides: a cut among empty bins, the side
    of missing values that the node lacks, or one split against its mirror image.
    """
    a, b = ours.nodes[i], theirs.nodes[j]
    assert a.dtype == b.dtype
    assert a[["count", "depth", "is_leaf"]] == b[["count", "depth", "is_leaf"]]
    for name in ("value", "gain"):
        scale = np.abs(theirs.nodes[name][theirs.nodes[name] != -1]).max(initial=0)
        assert_allclose(a[name], b[name], rtol=1e-4, atol=1e-5 * scale, err_msg=name)
    if a["is_leaf"]:
        assert a[SPLIT_FIELDS] == b[SPLIT_FIELDS]
        return
    assert a["is_categorical"] == b["is_categorical"]
    sides, same = ["left", "right"], a[SPLIT_FIELDS] == b[SPLIT_FIELDS]
    if a["is_categorical"]:
        binned, raw = (
            (getattr(ours, name)[a["bitset_idx"]], getattr(theirs, name)[b["bitset_idx"]])
            for name in ("binned_left_cat_bitsets", "raw_left_cat_bitsets")
        )
        if np.array_equal(*binned):
            assert_array_equal(*raw, strict=True)
        else:
            assert not np.any(binned[0] & binned[1])
            sides, same = sides[::-1], False
    elif ours.nodes[a["left"]]["count"] != theirs.nodes[b["left"]]["count"]:
        assert a["missing_go_to_left"] != b["missing_go_to_left"]
        sides = sides[::-1]
    yield not same
    yield from _compare(ours, theirs, a["left"], b[sides[0]])
    yield from _compare(ours, theirs, a["right"], b[sides[1]])
