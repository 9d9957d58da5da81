"""Every route gives exactly the answers of the trees, whoever grew them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble as plain
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

import scrygpu
from scrygpu._algorithms.forest import costs, gpu_prediction
from scrygpu._compat.forest import prediction

rng = np.random.default_rng(0)
X, QUERIES = np.where(rng.random((2, 600, 4)) < 0.05, np.nan, rng.standard_normal((2, 600, 4)))
VALUES, LABELS = rng.standard_normal((600, 2)), rng.integers([3, 5], size=(600, 2))
CASES = {
    "values": ("RandomForestRegressor", VALUES[:, 0]),
    "two values": ("ExtraTreesRegressor", VALUES),
    "labels": ("ExtraTreesClassifier", LABELS[:, 0]),
    "two labels": ("RandomForestClassifier", LABELS),
    "one class": ("RandomForestClassifier", np.zeros(600)),
}


def pair(case, device):
    """Return a forest that scikit-learn fitted, as our class and as its own."""
    name, y = CASES[case]
    theirs = getattr(plain, name)(5, min_samples_leaf=2, random_state=0).fit(X, y)
    ours = getattr(scrygpu, name)(device=device)
    vars(ours).update(vars(theirs), n_jobs=2)
    return ours, theirs


def assert_same_answers(ours, theirs, rows=QUERIES):
    methods = ["predict", "apply"] + ["predict_proba", "predict_log_proba"] * is_classifier(ours)
    for method in methods:
        with np.errstate(divide="ignore"):
            got, want = getattr(ours, method)(rows), getattr(theirs, method)(np.asarray(rows))
        assert type(got) is type(want)
        for own, other in zip(got, want, strict=True) if type(got) is list else [(got, want)]:
            assert_array_equal(own, other, method, strict=True)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.quick_gpu
def test_the_answers_are_the_trees_own(device, case):
    ours, theirs = pair(case, device)
    thresholds = theirs[0].tree_.threshold
    at_thresholds = np.repeat(thresholds[np.isfinite(thresholds), None], 4, axis=1)
    for rows in (QUERIES, QUERIES[:1], np.asfortranarray(at_thresholds)):
        assert_same_answers(ours, theirs, rows)


@pytest.mark.parametrize("case", CASES)
def test_the_compiled_walk_gives_them_too(case, monkeypatch):
    monkeypatch.setattr(costs, "predict_seconds", lambda *_: -9)
    monkeypatch.setattr(prediction._Walks, "_by_rows", None)
    assert_same_answers(*pair(case, "cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["values", "two labels"])
def test_trees_go_to_a_gpu_in_groups(gpu, case, monkeypatch):
    ours, theirs = pair(case, "gpu")
    with scrygpu.config_context(memory_limit=gpu.held_bytes + 60_000, strict=True):
        assert_same_answers(ours, theirs)
    monkeypatch.setattr(gpu_prediction, "_GROUP_WORDS", 1)
    with scrygpu.profile() as p:
        ours.predict(QUERIES)
    assert p.readbacks == 5
    assert_same_answers(ours, theirs, scrygpu.to_device(np.nan_to_num(QUERIES).astype("f4"), "gpu"))


def test_edited_forests_are_read_anew(device):
    ours, theirs = pair("values", device)
    ours.predict(QUERIES)
    theirs.estimators_[1].tree_.value[:] *= 2
    theirs.estimators_[2].tree_.threshold[0] += 1
    ours.estimators_ = theirs.estimators_ = theirs.estimators_[1:]
    assert_same_answers(ours, theirs)


def test_foreign_members_are_left_to_scikit_learn():
    ours, theirs = pair("values", "cpu")
    theirs.estimators_.append(plain.RandomForestRegressor(1).fit(X[:, :2], VALUES[:, 0])[0])
    with pytest.raises(ValueError, match="X has 4 features"):
        ours.predict(QUERIES)
    theirs.estimators_[-1] = Ridge()
    with pytest.raises(TypeError, match="check_input"):
        ours.predict(QUERIES)


@pytest.mark.parametrize(
    ("rows", "words"),
    [(X[:, :3], "3 features"), (X + np.inf, "infinity"), (X[0], "2D"), (X[:0], "0 sample")],
)
def test_bad_rows_get_scikit_learns_errors(rows, words):
    ours, _ = pair("labels", "cpu")
    for method in (ours.predict, ours.apply):
        with pytest.raises(ValueError, match=words):
            method(rows)
