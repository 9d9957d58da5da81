"""Gradient boosting on a table with categories and missing values.

    python examples/boosted_trees.py

The table is made up: rents that follow a known rule, so that the partial dependence which the
model finds can be set beside the truth. SCRYGPU_DEVICE=gpu grows the trees on a GPU at any size.
"""

import numpy as np
from sklearn.inspection import partial_dependence
from sklearn.model_selection import train_test_split

import scrygpu

AREA, AGE, DISTRICT = range(3)
PREMIUMS = {"centre": 400, "harbour": 150, "hills": 250, "outskirts": -200, "old town": 300}
PER_SQUARE_METRE, NOISE = 9, 80


def make_table(rows):
    rng = np.random.default_rng(0)
    area, age = rng.uniform(25, 140, rows), rng.uniform(0, 100, rows)
    district = rng.integers(len(PREMIUMS), size=rows)
    rent = 500 + PER_SQUARE_METRE * area + 300 * np.exp(-age / 15) + rng.normal(0, NOISE, rows)
    rent += np.take(list(PREMIUMS.values()), district)
    # Old buildings are the likeliest to lack an age, so a gap says something too.
    age[rng.random(rows) < age / 200] = np.nan
    return np.column_stack([area, age, district]), rent


def effect_of(model, X, column, values):
    """The mean prediction at each of a column's values, less that at the first."""
    found = partial_dependence(model, X, [column], custom_values={column: values}, method="brute")
    return found["average"][0] - found["average"][0, 0]


def main():
    X, X_test, y, y_test = train_test_split(*make_table(8_000), random_state=0)
    # A pandas column of dtype "category" would be found without `categorical_features`.
    model = scrygpu.HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=500,
        max_leaf_nodes=8,
        categorical_features=[DISTRICT],
        early_stopping=True,
        random_state=0,
    )
    with scrygpu.profile() as profile:
        model.fit(X, y)
    print(profile)

    error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
    print(f"\n{np.isnan(X[:, AGE]).mean():.0%} of the ages are missing.")
    print(f"Stopped after {model.n_iter_} of {model.max_iter} trees, fitted on: {model.device_}")
    print(f"Test error: {error:.0f}, where the noise alone is {NOISE}")

    print(f"\n{'Partial dependence':20}{'found':>8}{'true':>8}")
    areas = [40.0, 80.0, 120.0]
    for area, found in zip(areas, effect_of(model, X_test, AREA, areas), strict=True):
        print(f"{f'{area:.0f} square metres':20}{found:8.0f}{PER_SQUARE_METRE * (area - 40):8.0f}")
    effects = effect_of(model, X_test, DISTRICT, np.arange(len(PREMIUMS)))
    for (name, premium), found in zip(PREMIUMS.items(), effects, strict=True):
        print(f"{name:20}{found:8.0f}{premium - PREMIUMS['centre']:8.0f}")


if __name__ == "__main__":
    main()
