"""``ops.sample`` draws with the right chances. Seeds are fixed, so no test fails by chance."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from op_harness import normal
from scipy.special import softmax
from scipy.stats import chi2_contingency, chisquare

from scrygpu import ops, to_device

DRAWS = 4000
LOGITS = np.float32([0.5, -np.inf, 2.0, -1.0, 1.0, 0.0, 1.5, -0.5, -np.inf])
MANY = np.tile(LOGITS, (DRAWS, 1))


@pytest.mark.parametrize(
    ("options", "possible"),
    [
        ({}, [0, 2, 3, 4, 5, 6, 7]),
        ({"temperature": 0.7}, [0, 2, 3, 4, 5, 6, 7]),
        ({"temperature": 1e30, "top_k": 8, "top_p": 1}, [0, 2, 3, 4, 5, 6, 7]),
        ({"top_k": 3}, [2, 4, 6]),
        ({"top_p": 0.85}, [0, 2, 4, 6]),
        ({"top_p": 0.85, "temperature": 0.5}, [2, 6]),
        ({"top_p": 0.7, "top_k": 3}, [2, 6]),
    ],
    ids=str,
)
def test_counts_follow_the_chances(device, options, possible):
    counts = np.bincount(ops.sample(MANY, seed=0, device=device, **options), minlength=len(LOGITS))
    assert np.flatnonzero(counts).tolist() == possible
    chances = softmax(LOGITS[possible].astype(float) / options.get("temperature", 1))
    assert chisquare(counts[possible], DRAWS * chances).pvalue > 1e-3


def test_rows_and_seeds_are_independent(device):
    first, second = (ops.sample(np.zeros((DRAWS, 4)), seed=seed, device=device) for seed in (1, 2))
    for a, b in [(first, second), (first[::2], first[1::2])]:
        assert chi2_contingency(np.bincount(4 * a + b).reshape(4, 4)).pvalue > 1e-3


def test_one_row_over_many_seeds():
    drawn = [ops.sample([0.0, 1.0, 2.0], seed=seed) for seed in range(500)]
    assert chisquare(np.bincount(drawn), 500 * softmax([0.0, 1.0, 2.0])).pvalue > 1e-3


def test_masked_tokens_of_a_long_row_are_never_drawn(device):
    logits = np.where(normal(9000) > 2.5, normal(9000, seed=1), -np.inf).astype(np.float32)
    drawn = ops.sample(np.tile(logits, (50, 1)), seed=0, device=device)
    assert np.isfinite(logits[drawn]).all()
    assert len(set(drawn)) > 15


@pytest.mark.parametrize("options", [{}, {"top_k": 4, "top_p": 0.9}])
def test_a_seed_gives_the_same_draws_everywhere(backend, options):
    want = ops.sample(MANY[:300], seed=5, device="cpu", **options)
    got = ops.sample(to_device(MANY[:300], backend.name), seed=5, **options)
    assert got.device == backend.name
    assert_array_equal(got.numpy(), want)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)], ids=["none", "generator"])
def test_calls_differ_without_a_fixed_seed(seed):
    assert (ops.sample(MANY, seed=seed) != ops.sample(MANY, seed=seed)).any()


@pytest.mark.parametrize("options", [{}, {"top_p": 0.5}])
def test_an_array_without_a_distribution_gives_some_valid_index(device, options):
    logits = np.float32([[np.nan, 0, 1], [0, np.inf, 1], [-np.inf] * 3, [-99, -99, 0]])
    drawn = ops.sample(to_device(logits, device), seed=0, **options).numpy()
    assert set(drawn) <= {0, 1, 2}
    assert drawn[-1] == 2
