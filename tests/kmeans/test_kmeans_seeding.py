"""k-means++ on a GPU: the CPU's seeds, from rounds that run ahead of the host."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kmeans_support import assert_as_sklearn, blobs, hard_input
from sklearn import cluster as plain

import scrygpu
from scrygpu._algorithms.kmeans.passes import GpuPasses, Passes
from scrygpu._algorithms.kmeans.seeding import choose_seeds
from scrygpu._algorithms.kmeans.speculation import Speculation


@given(hard_input, st.sampled_from([0, 1, 40]))
def test_the_bounds_change_no_seed(gpu, X, decades):
    weights = 10 ** np.random.default_rng(0).uniform(-decades, decades, len(X))
    on_gpu, on_cpu = (
        choose_seeds(passes, weights, 7, np.random.RandomState(0))
        for passes in (GpuPasses(gpu, X, 7, seeding=True), Passes(X))
    )
    assert on_gpu == on_cpu


def test_seeding_runs_ahead_of_the_host_and_starts_share_x(gpu):
    X = blobs(3000, 64)
    with scrygpu.profile() as p:
        assert_as_sklearn("gpu", X, n_clusters=40, n_init=2, max_iter=1)
    assert p.dispatches == 2 * (5 * 39 + 2), "no round was run twice"
    assert p.readbacks <= 2 * 14
    assert p.bytes_uploaded < 1.4 * 4 * X.size


def test_draws_among_many_blocks_are_guessed(gpu):
    X, weights = blobs(140_000, 2), np.random.default_rng(0).uniform(size=140_000)
    passes = GpuPasses(gpu, X, 4, seeding=True)
    with scrygpu.profile() as p:
        seeds = choose_seeds(passes, weights, 4, np.random.RandomState(0))
    assert p.dispatches == 5 * 3
    assert seeds == list(plain.kmeans_plusplus(X, 4, sample_weight=weights, random_state=0)[1])


@pytest.mark.parametrize("wrong", ["trials", "winner"])
def test_a_wrong_guess_changes_no_seed(gpu, monkeypatch, wrong):
    guesses, spoilt = Speculation.guesses, []

    def sometimes_wrong(*args):
        for number, guess in enumerate(guesses(*args)):
            if number == 3:
                spoilt.append(guess._replace(**{wrong: getattr(guess, wrong) + 1}, closer=[]))
            yield spoilt[-1] if number == 3 else guess

    monkeypatch.setattr(Speculation, "guesses", sometimes_wrong)
    assert_as_sklearn("gpu", blobs(), n_clusters=16, max_iter=1)
    assert len(spoilt) == 3, "it takes up guessing again"


@pytest.mark.parametrize("name", ["one-hot", "repeats", "grid", "sentinel"])
def test_ties_in_seeding_cost_few_wasted_rounds(gpu, name):
    X = {
        "one-hot": np.eye(50)[np.arange(300) % 50],
        "repeats": np.tile(blobs(30), (10, 1)),
        "grid": np.indices((7, 7, 6)).reshape(3, -1).T * 1.0,
        "sentinel": np.vstack([blobs(300), np.full(5, 1e30)]),
    }[name]
    ones = np.ones(len(X))
    want = choose_seeds(Passes(X), ones, 25, np.random.RandomState(0))
    with scrygpu.profile() as p:
        got = choose_seeds(GpuPasses(gpu, X, 25, seeding=True), ones, 25, np.random.RandomState(0))
    assert got == want
    assert p.dispatches < 14 * 25
