"""What ``class_weight`` does for a rare class, and what it costs.

    python examples/imbalanced_table.py --plot imbalanced_table.png

The table is the Wisconsin diagnostic breast cancer data (Wolberg, Mangasarian and Street), which
comes with scikit-learn. To make it imbalanced, each draw keeps all 357 benign rows and a random 20
of the 212 malignant ones. Every draw is scored on its own 5-fold out-of-fold predictions.
"""

import argparse
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, precision_score, recall_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scrygpu import MLPClassifier

RARE_ROWS = 20
MEASURES = ("Recall", "Precision", "Average precision")


def cross_validate(X, malignant, class_weight, seed):
    """Return the ``MEASURES`` of the malignant class, on the draw that ``seed`` gives."""
    rare = np.random.default_rng(seed).choice(np.flatnonzero(malignant), RARE_ROWS, replace=False)
    rows = np.concatenate([np.flatnonzero(~malignant), rare])
    X, y = X[rows], malignant[rows]
    network = MLPClassifier((32,), class_weight=class_weight, random_state=seed)
    model = make_pipeline(StandardScaler(), network)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chance = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    flagged = chance > 0.5
    return recall_score(y, flagged), precision_score(y, flagged), average_precision_score(y, chance)


def plot(results, title, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(9, 4.5), sharey=True, layout="constrained")
    by_measure = np.transpose(list(results.values()), (2, 0, 1))
    for axes, measure, scores in zip(panels, MEASURES, by_measure, strict=True):
        axes.plot(scores, "o-", color="tab:gray", alpha=0.35, markersize=4)
        axes.plot(scores.mean(axis=1), "o-", color="tab:blue", linewidth=3)
        axes.set_xticks([0, 1], [repr(class_weight) for class_weight in results])
        axes.set(title=measure, xlabel="class_weight", xlim=(-0.3, 1.3))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("Score on the malignant class")
    figure.legend(panels[0].lines[-2:], ["One draw", "Mean"], loc="outside lower center", ncols=2)
    figure.suptitle(title)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only check that the example runs")
    parser.add_argument("--plot", type=Path, help="save each draw's scores to this file")
    args = parser.parse_args()
    if args.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, which comes with scrygpu's `plot` extra.")

    X, target = load_breast_cancer(return_X_y=True)
    X, malignant, draws = X.astype(np.float32), target == 0, 1 if args.quick else 10
    title = f"Breast cancer, {RARE_ROWS} malignant rows to {np.sum(~malignant)} benign, "
    title += "quick mode: one draw, too few to compare" if args.quick else f"{draws} draws"
    print(title)
    print(f"{'class_weight':14}", *(f"{measure:20}" for measure in MEASURES), "(mean +- sd)")
    results = {}
    for class_weight in (None, "balanced"):
        scores = np.array([cross_validate(X, malignant, class_weight, s) for s in range(draws)])
        cells = (f"{column.mean():.3f} +- {column.std():.3f}" for column in scores.T)
        print(f"{class_weight!r:14}", *(f"{cell:20}" for cell in cells))
        results[class_weight] = scores
    if args.plot:
        plot(results, title, args.plot)


if __name__ == "__main__":
    main()
