"""A mixed table, and parameters that train in a moment."""

import numpy as np
import pandas as pd

TINY = {"n_estimators": 2, "hidden_layer_sizes": (16,), "max_iter": 3, "random_state": 0}


def table(rows, seed=0):
    """Each column adds to the target, and so does the absence of a value."""
    rng = np.random.default_rng(seed)
    size, gaps = rng.lognormal(10, 2, rows), rng.standard_normal(rows)
    gaps[rng.random(rows) < 0.2] = np.nan
    count, colour, is_new = (
        rng.integers(6, size=rows),
        rng.integers(4, size=rows),
        rng.random(rows) < 0.5,
    )
    y = np.sin(np.log(size)) + np.nan_to_num(gaps, nan=2) / 2 + count % 2 * is_new + colour % 3 - 1
    colours = np.array(["red", "green", "blue", None])[colour]
    columns = {"size": size, "gaps": gaps, "count": count, "colour": colours, "is_new": is_new}
    return pd.DataFrame(columns), y + 0.1 * rng.standard_normal(rows)
