"""A random forest on a table with a heavy tail and missing values.

    python examples/random_forest.py

The table is made up: insurance claims, of which a few are enormous. Exact splits tell those apart,
where bins would lump them together. SCRYGPU_DEVICE=gpu grows the trees on a GPU at any size.
"""

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.tree import export_text

import scrygpu

NAMES = ["insured value", "age", "floods", "house number"]


def make_table(rows):
    rng = np.random.default_rng(0)
    value, age = 100 * rng.lognormal(0, 1, rows), rng.uniform(0, 80, rows)
    floods, number = rng.poisson(0.4, rows), rng.integers(1, 200, rows)
    claim = rng.poisson(value * (0.1 + 0.002 * age + 0.1 * floods))
    age[rng.random(rows) < 0.1] = np.nan
    return np.column_stack([value, age, floods, number]), claim


def main():
    X, X_test, y, y_test = train_test_split(*make_table(2_000), random_state=0)
    forest = scrygpu.RandomForestRegressor(
        criterion="poisson", min_samples_leaf=2, n_jobs=-1, random_state=0
    )
    # Each fold grows 40 trees, of which the smaller forests take the first.
    search = scrygpu.GridSearchCV(forest, {"n_estimators": [5, 10, 20, 40]}, cv=3, refit=False)
    results = search.fit(X, y).cv_results_
    for size, score in zip(results["param_n_estimators"], results["mean_test_score"], strict=True):
        print(f"{size:3} trees: R2 = {score:.3f}")

    with scrygpu.profile() as profile:
        forest.set_params(n_estimators=40, oob_score=True).fit(X, y)
    print(f"\n{profile}\n\nFitted on: {forest.device_}")
    print(f"Out-of-bag R2: {forest.oob_score_:.3f}, test R2: {forest.score(X_test, y_test):.3f}")

    print("\nImportances")
    for name, share in zip(NAMES, forest.feature_importances_, strict=True):
        print(f"  {name:15}{share:.3f}")
    print("\nThe top of the first tree")
    print(export_text(forest.estimators_[0], feature_names=NAMES, max_depth=1))


if __name__ == "__main__":
    main()
