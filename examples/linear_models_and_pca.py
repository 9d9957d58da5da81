"""Fit linear models to bundled data, then run PCA on float32 data far from the origin.

Run with SCRYGPU_DEVICE=gpu to use a GPU however small the jobs are.
"""

import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import scrygpu
from scrygpu import PCA, LinearRegression, LogisticRegression, Ridge

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
patients, progress = load_diabetes(return_X_y=True)

with scrygpu.profile() as p:
    classifier = make_pipeline(PCA(0.95, whiten=True), LogisticRegression()).fit(X_train, y_train)
    kept, accuracy = classifier[0].n_components_, classifier.score(X_test, y_test)
    print(f"Digits from {kept} of 64 components: accuracy {accuracy:.3f}")
    for model in (LinearRegression(), Ridge(alpha=0.1)):
        score = model.fit(patients[:350], progress[:350]).score(patients[350:], progress[350:])
        print(f"Diabetes by {model}: R^2 {score:.3f}")

print(f"\n{p}")

# A large mean: X.T @ X - n * mean^2 cancels to noise in float32.
far = (np.random.default_rng(0).normal(size=(5000, 3)) * [3, 2, 1] + 1e4).astype(np.float32)
mean = far.mean(axis=0)
rough = np.linalg.eigvalsh(far.T @ far / len(far) - np.outer(mean, mean))[::-1]
np.set_printoptions(precision=3, suppress=True)
print(f"\nVariances in float64: {np.linalg.eigvalsh(np.cov(far.T, dtype=float))[::-1]}")
print(f"By the float32 formula: {rough}")
print(f"By scrygpu: {PCA().fit(far).explained_variance_}")
