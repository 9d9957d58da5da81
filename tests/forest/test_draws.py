"""The keyed draws: permutations of the features, and random thresholds."""

import numpy as np
import pytest
from scipy.stats import chisquare

import scrygpu
from scrygpu._algorithms.forest import draws
from scrygpu._algorithms.trees.prediction import sum_leaves
from scrygpu._kernels.trees.walk import Forest

TINY, HUGE = float(np.float32(1e-45)), float(np.finfo(np.float32).max)
RANGES = [(0, 1), (-HUGE, HUGE), (-TINY, 0), (1, 1 + 2**-23), (-(2.0**60), TINY), (TINY, 3)]


@pytest.mark.parametrize("features", [1, 2, 3, 16, 17, 784])
def test_a_node_draws_every_feature_once(features):
    key = draws.root_key(features)
    order = [draws.feature_at(key, position, features) for position in range(features)]
    assert sorted(order) == list(range(features))


def test_pairs_of_features_are_equally_likely():
    keys = [draws.child_key(draws.root_key(seed), True) for seed in range(3000)]
    pairs = [7 * draws.feature_at(key, 0, 7) + draws.feature_at(key, 1, 7) for key in keys]
    counts = np.bincount(pairs, minlength=49)[~np.eye(7, dtype=bool).ravel()]
    assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_a_random_threshold_parts_the_least_value_from_the_greatest(low, high):
    drawn = np.array([draws.random_threshold(key, 3, low, high) for key in range(400)])
    assert low <= drawn.min() <= drawn.max() < high
    assert np.mean((drawn - low) / (high - low)) == pytest.approx(0.5, abs=0.06)


@pytest.mark.quick_gpu
def test_a_gpu_compares_rows_with_random_thresholds_exactly(gpu):
    """They have more bits than a float32, so the nearest one may lie on either side."""
    drawn = np.array([draws.random_threshold(5, 3, low, high) for low, high in RANGES])
    stumps, X = len(drawn), drawn.astype(np.float32)[:, None]

    def each(*nodes):
        return np.tile(nodes, stumps)

    forest = Forest(
        sizes=each(3),
        series=stumps,
        depth=1,
        is_leaf=each(False, True, True),
        left=each(1, 0, 0),
        right=each(2, 0, 0),
        feature=each(0, 0, 0),
        threshold=drawn.repeat(3),
        missing_goes_left=each(False, False, False),
        values=each(0.0, 0.0, 1.0)[:, None],
        bitset=each(-1, -1, -1),
        bitsets=np.zeros((1, 8), np.uint32),
    )
    with scrygpu.profile() as profile:
        went_right = sum_leaves(gpu, forest, X)
    assert profile.dispatches
    np.testing.assert_array_equal(went_right, drawn < X)
