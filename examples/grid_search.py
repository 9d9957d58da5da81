"""Search an MLP's learning rate and penalty, with all candidates and folds trained as one batch.

    python examples/grid_search.py --plot grid_search.png

The data is the handwritten digits that come with scikit-learn. Run with SCRYGPU_DEVICE=gpu to use a
GPU however small the job is.
"""

import argparse
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

import scrygpu
from scrygpu import GridSearchCV, MLPClassifier  # was: from sklearn.model_selection import ...

GRID = {
    "alpha": [0.001, 0.01, 0.1, 1, 10],
    "learning_rate_init": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
}


def plot(search, title, path):
    import matplotlib.pyplot as plt

    alphas, rates = GRID.values()
    scores = search.cv_results_["mean_test_score"].reshape(len(alphas), len(rates))
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    image = axes.imshow(scores, cmap="Blues", origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(scores):
        color = "white" if image.norm(score) > 0.6 else "black"
        axes.text(column, row, f"{score:.3f}", ha="center", va="center", color=color)
    row, column = divmod(search.best_index_, len(rates))
    corner = (column - 0.5, row - 0.5)
    axes.add_patch(plt.Rectangle(corner, 1, 1, fill=False, color="tab:orange", linewidth=3))
    axes.set_xticks(range(len(rates)), rates)
    axes.set_yticks(range(len(alphas)), alphas)
    axes.set(title=title, xlabel="learning_rate_init", ylabel="alpha")
    figure.colorbar(image, label="Mean accuracy over the folds (the best is outlined)")
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only check that the example runs")
    parser.add_argument("--plot", type=Path, help="save every candidate's score to this file")
    args = parser.parse_args()
    if args.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, which comes with scrygpu's `plot` extra.")

    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    epochs = 3 if args.quick else 40
    search = GridSearchCV(MLPClassifier((32,), max_iter=epochs, random_state=0), GRID, cv=3)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with scrygpu.profile() as p:
        search.fit(X_train, y_train)

    title = f"Digits, a (32,) MLP, {epochs} epochs" + (" (quick mode)" if args.quick else "")
    print(title)
    print(f"Best of {len(search.cv_results_['params'])} candidates: {search.best_params_}")
    print(f"Cross-validated accuracy: {search.best_score_:.3f}")
    print(f"Test accuracy: {search.score(X_test, y_test):.3f}\n")
    print(p)
    if args.plot:
        plot(search, title, args.plot)


if __name__ == "__main__":
    main()
