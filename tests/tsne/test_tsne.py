"""TSNE as its users see it."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import manifold as plain
from sklearn.datasets import load_digits
from tsne_support import BRIEF, assert_same_map, divergence, groups, sklearn_affinities

import scrygpu
from scrygpu._compat.tsne import steps
from scrygpu._runtime import jit
from scrygpu.manifold import TSNE

X, LABELS = groups(60)


@pytest.mark.slow
@pytest.mark.parametrize("components", [2, 3])
def test_the_map_is_as_good_as_scikit_learns_and_its_divergence_is_true(
    gpu, components, monkeypatch
):
    rows, params = load_digits().data[:520], {"perplexity": 10, "max_iter": 350, "random_state": 0}
    rows = rows + np.random.default_rng(0).normal(0, 1e-3, rows.shape)  # no tied neighbours
    joint, theirs = sklearn_affinities(rows, 10), plain.TSNE(components, **params).fit(rows)
    for device, exact_rows in (("cpu", 0), ("gpu", 520 if components == 3 else 0)):
        monkeypatch.setattr(steps, "EXACT_ROWS", exact_rows)
        with scrygpu.profile() as p:
            model = TSNE(components, device=device, **params).fit(rows)
        true = divergence(joint, model.embedding_)
        assert model.kl_divergence_ == pytest.approx(true, abs=1.5e-3)
        assert true <= 1.03 * divergence(joint, theirs.embedding_)
        assert (model.n_iter_, model.learning_rate_) == (theirs.n_iter_, theirs.learning_rate_)
        assert (model.device_, p.dispatches > 1000) == (device, device == "gpu")
        assert p.readbacks < 16


@pytest.mark.parametrize("components", [1, pytest.param(2, marks=pytest.mark.quick_gpu), 3])
def test_short_steps_give_scikit_learns_map(device, components):
    params = BRIEF | {"init": X[:, 3 : 3 + components].astype("f4"), "perplexity": 8, "angle": 0.0}
    got = TSNE(components, device=device, **params).fit(X)
    want = plain.TSNE(components, **params).fit(X)
    assert (got.n_iter_, got.embedding_.dtype) == (want.n_iter_, want.embedding_.dtype)
    assert_same_map(got.embedding_, want.embedding_)


@pytest.mark.parametrize("init", ["pca", "random"])
def test_the_start_is_scikit_learns(init):
    params = BRIEF | {"init": init, "learning_rate": 1e-30}
    assert_same_map(TSNE(**params).fit_transform(X), plain.TSNE(**params).fit_transform(X), 1e-6)


def test_one_seed_gives_one_map_and_a_given_start_is_used(device):
    start = 10 * np.array([[1.0, 0.0], [-1.0, 1.0], [-1.0, -1.0]])[LABELS] + X[:, 3:5] / 10

    def embed(init):
        params = {"perplexity": 10, "max_iter": 260, "learning_rate": 2.0, "random_state": 3}
        return TSNE(init=init, device=device, **params).fit_transform(X)

    assert_array_equal(embed("random"), embed("random"))
    for layout in (start, -start):
        given = layout.copy()
        found = embed(given)
        assert np.corrcoef(found.ravel(), layout.ravel())[0, 1] > 0.9
        assert found.dtype == np.float64
        assert_array_equal(given, layout)


@pytest.mark.parametrize("max_iter", [250, 251, 333])
def test_the_divergence_is_the_maps_however_the_run_ends(device, max_iter):
    model = TSNE(perplexity=8, max_iter=max_iter, min_grad_norm=0, device=device).fit(X)
    assert model.n_iter_ == max(250, max_iter - 1)
    true = divergence(sklearn_affinities(X, 8), model.embedding_)
    assert model.kl_divergence_ == pytest.approx(true, rel=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changed",
    [X * 1e200, X * 1e-200, (X * 1e25).astype("f4"), X + 1e9, X.tolist(), csr_array(X)],
    ids=["huge", "tiny", "huge float32", "far", "lists", "sparse"],
)
def test_units_and_forms_change_nothing(device, changed):
    model = TSNE(perplexity=8, device=device, **BRIEF)
    assert_same_map(model.fit_transform(changed), model.fit_transform(X))


@pytest.mark.filterwarnings("error")
def test_copies_an_outlier_and_equal_rows(device):
    rows = np.vstack([X, np.repeat(X[:1], 40, axis=0), np.full((1, 6), 1e30)])
    model = TSNE(perplexity=8, max_iter=400, init="random", random_state=0, device=device)
    apart = cdist(*[model.fit_transform(rows)[:60]] * 2) + np.diag(np.full(60, np.inf))
    assert_array_equal(LABELS[apart.argmin(axis=1)], LABELS)
    model = TSNE(perplexity=3, device=device).fit(np.ones((9, 3)))
    assert_array_equal(model.embedding_, 0)
    assert model.kl_divergence_ == pytest.approx(0, abs=1e-6)


def test_a_far_outlier_leaves_the_other_rows_a_start(device):
    model = TSNE(perplexity=8, max_iter=400, device=device)
    alone = model.fit(X).kl_divergence_
    points = model.fit_transform(np.vstack([X, np.full(6, 1e100)]))[:60]
    assert len(np.unique(points)) == points.size
    assert model.kl_divergence_ < 1.25 * alone


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "canberra"])
def test_a_metric_gives_the_map_of_its_distances(device, metric):
    params = BRIEF | {"perplexity": 8, "init": "random", "device": device}
    distances = cdist(X, X, metric.replace("manhattan", "cityblock"))
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        want = TSNE(metric="precomputed", **params).fit(distances)
    assert_same_map(TSNE(metric=metric, **params).fit_transform(X), want.embedding_)
    assert want.device_ == device
    assert any("is CPU-only" in d.reason for d in p.decisions) == (device == "gpu")


@pytest.mark.parametrize(
    ("params", "data"),
    [
        ({"perplexity": 60}, X),
        ({"perplexity": 0.5}, X[:1]),
        ({}, X[:1]),
        ({"n_components": 4}, X),
        ({"n_components": 3}, X[:, :2]),
        ({"metric": "precomputed"}, cdist(X, X)),
        ({"metric": "precomputed", "init": "random"}, X),
        ({"metric": "precomputed", "init": "random"}, -cdist(X, X)),
        ({}, np.where(X > 9, np.nan, X)),
    ],
)
def test_bad_input_gets_scikit_learns_error(params, data):
    with pytest.raises(ValueError) as theirs:  # noqa: PT011 (its words are what is compared)
        plain.TSNE(**params).fit(data)
    with pytest.raises(ValueError, match=re.escape(str(theirs.value)[:45])):
        TSNE(**params).fit(data)


@pytest.mark.parametrize(
    ("init", "words"), [(np.ones((59, 2)), "cannot reshape"), (np.full((60, 2), np.nan), "NaN")]
)
def test_a_bad_start_is_refused(init, words):
    with pytest.raises(ValueError, match=words):
        TSNE(init=init).fit(X)


def test_affinities_that_cannot_fit_are_refused_at_once():
    with pytest.raises(MemoryError, match="affinities of 1,000,000 x 900,001 neighbours"):
        TSNE(perplexity=300_000).fit(np.zeros((10**6, 1), np.float32))


def test_frames_come_back_as_frames():
    frame = pd.DataFrame(X, index=range(7, 67), columns=list("abcdef"))
    found = TSNE(**BRIEF).set_output(transform="pandas").fit_transform(frame)
    assert (list(found.columns), list(found.index)) == (["tsne0", "tsne1"], list(frame.index))


def test_the_log_has_scikit_learns_lines(device, capsys):
    logs = []
    for model in (plain.TSNE(verbose=2, **BRIEF), TSNE(verbose=2, device=device, **BRIEF)):
        model.fit(X)
        logs.append(capsys.readouterr().out)
    assert len({re.sub(r"\d+\.\d+", "#", log) for log in logs}) == 1
    theirs, ours = (float(re.search(r"sigma: (\S+)", log)[1]) for log in logs)
    assert ours == pytest.approx(theirs, rel=1e-3)


def test_a_run_without_progress_stops():
    params = {"learning_rate": 1e-30, "min_grad_norm": 0, "n_iter_without_progress": 60}
    assert TSNE(perplexity=8, **params).fit(X).n_iter_ == 399


def test_scikit_learn_serves_the_exact_method_and_large_maps_without_numba(monkeypatch):
    monkeypatch.setattr(jit, "why_unavailable", lambda: "Numba cannot be imported; reinstall it")
    frame = pd.DataFrame(groups(520)[0], columns=list("abcdef"))
    for data, params in ((frame[:40], {"method": "exact"}), (frame, {"perplexity": 2})):
        with scrygpu.profile() as p:
            model = TSNE(**BRIEF, **params).fit(data)
        assert p.decisions[-1].reason.endswith("using scikit-learn")
        assert list(model.feature_names_in_) == list("abcdef")
        assert_array_equal(model.embedding_, plain.TSNE(**BRIEF, **params).fit(data).embedding_)


@pytest.mark.slow
def test_memory_grows_with_the_rows():
    peaks = []
    for rows in (600, 2000, 20_000):  # the first loads the loops
        data = groups(rows)[0]
        tracemalloc.start()
        TSNE(perplexity=5, device="cpu", **BRIEF).fit(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 11 * peaks[1]
