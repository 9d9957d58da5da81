"""Classify and cluster handwritten digits, then search where plain float32 goes wrong.

Run with SCRYGPU_DEVICE=gpu to use a GPU however small the jobs are.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

import scrygpu
from scrygpu import DBSCAN, KMeans, KNeighborsClassifier, NearestNeighbors

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

with scrygpu.profile() as p:
    accuracy = KNeighborsClassifier(3).fit(X_train, y_train).score(X_test, y_test)
    by_means = KMeans(10, n_init=3, random_state=0).fit_predict(X)
    by_density = DBSCAN(eps=21).fit_predict(X)

print(f"Nearest-neighbour accuracy: {accuracy:.3f}")
print(f"KMeans agrees with the digits to {adjusted_rand_score(y, by_means):.2f} (adjusted Rand)")
print(f"DBSCAN finds {by_density.max() + 1} clusters and {np.sum(by_density < 0)} outliers\n")
print(p)

# Two sites far apart, each with fine detail: |q|^2 - 2 q.x + |x|^2 cancels to noise in float32.
rng = np.random.default_rng(0)
points = rng.normal(size=(1000, 20)) + rng.choice([-1e4, 1e4], size=(1000, 1))
rows, queries = points[:900].astype(np.float32), points[900:].astype(np.float32)
truth = cdist(queries, rows).argmin(axis=1)
rough = (np.square(rows).sum(axis=1) - 2 * queries @ rows.T).argmin(axis=1)
exact = NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(queries, return_distance=False)
print(f"\nRight nearest neighbours by the float32 formula: {np.mean(rough == truth):.0%}")
print(f"Right nearest neighbours by scrygpu: {np.mean(exact[:, 0] == truth):.0%}")
