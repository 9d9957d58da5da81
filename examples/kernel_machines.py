"""Tunes a support vector machine on digits, and fits two kernel regressors to a noisy curve.

    python examples/kernel_machines.py

SCRYGPU_DEVICE=gpu runs them on a GPU at any size.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import scrygpu
from scrygpu import SVC, SVR, GridSearchCV, KernelRidge


def main():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    # The twelve fits of each gamma share one cache of kernel rows.
    search = GridSearchCV(SVC(), {"C": [0.3, 1, 3, 10], "gamma": [3e-4, 1e-3]}, cv=3)
    with scrygpu.profile() as profile:
        search.fit(X, y)
    best = search.best_estimator_
    print(f"{profile}\n\nBest: {search.best_params_}, with {len(best.support_)} support vectors")
    print(f"Test accuracy: {search.score(X_test, y_test):.3f}\n")

    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 10, (1000, 1)), np.linspace(0, 10, 200)[:, None]
    noisy = np.sin(x[:, 0]) + 0.2 * rng.standard_t(2, len(x))
    for model in (SVR(gamma=0.5), KernelRidge(kernel="rbf", gamma=0.5)):
        error = np.abs(model.fit(x, noisy).predict(grid) - np.sin(grid[:, 0])).mean()
        print(f"{type(model).__name__} is {error:.3f} from the curve, on the {model.device_}")


if __name__ == "__main__":
    main()
