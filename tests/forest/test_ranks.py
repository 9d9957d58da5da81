"""The features' dense ranks, against NumPy's ``unique``."""

import numpy as np
import pytest

from scrygpu._algorithms.forest import ranks as module
from scrygpu._algorithms.forest.ranks import FEATURE_THRESHOLD, rank_features


def awkward_columns(rows):
    rng, top = np.random.default_rng(rows), np.finfo(np.float32).max
    choices = [
        [0, 1],
        [-3, -0.0, 0.0, 2],
        [2**24 - 2, 2**24 - 1],
        [2**30, 2**30 + 128],
        [np.nan],
        [np.nan, -np.nan, 1, 2],
        [-top, top, -1e-45, 1e-45],
        [1, 1 + 2**-23],
        [2, 2 + 2**-22],
    ]
    counting = [np.arange(rows) % k for k in (256, 257, 2**16, 2**16 + 1)]
    drawn = [rng.choice(values, rows) for values in choices]
    return np.column_stack([*drawn, *counting, rng.normal(size=rows)]).astype(np.float32)


@pytest.mark.parametrize(("rows", "order"), [(1, "C"), (7, "F"), (301, "C"), (66_001, "F")])
@pytest.mark.parametrize("columns_at_once", [1, 2, 100])
def test_ranks_are_places_among_the_distinct_values(monkeypatch, rows, order, columns_at_once):
    monkeypatch.setattr(module, "_BLOCK_VALUES", rows * columns_at_once)
    X = np.asarray(awkward_columns(rows), order=order)
    X.flags.writeable = False
    ranks = rank_features(X, threads=2)
    assert not (ranks.starts % 4).any()
    for feature, column in enumerate(X.T):
        values, places = np.unique(column, return_inverse=True)
        np.testing.assert_array_equal(ranks.distinct(feature), values)
        np.testing.assert_array_equal(ranks.column(feature), places)
        assert ranks.column(feature).dtype == np.min_scalar_type(len(values) - 1)
        assert ranks.has_missing[feature] == np.isnan(column).any()
        assert ranks.has_close[feature] == (values[1:] <= values[:-1] + FEATURE_THRESHOLD).any()
