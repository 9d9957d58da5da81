"""What dropout, AdamW and a cosine schedule gain on Fashion-MNIST.

    python examples/fashion_mnist.py --plot fashion_mnist.png

Networks of one shape are trained with scikit-learn's options alone, and with scrygpu's. The last
sixth of the training set picks each network's epoch, and then the best network of each group. Only
those two see the test set. The full run takes a few minutes on a CPU.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, of Zalando Research. Debian and
Ubuntu package it as dataset-fashion-mnist; elsewhere, pass the folder of its four .gz files.
"""

import argparse
import gzip
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from scrygpu import MLPClassifier

RECIPE = {
    "dropout": 0.2,
    "solver": "adamw",
    "weight_decay": 0.05,
    "learning_rate": "cosine",
    "learning_rate_init": 2e-3,
}
GROUPS = {
    "scikit-learn's options": {
        "Adam": {},
        "Adam, learning_rate_init=3e-4, alpha=0.01": {"learning_rate_init": 3e-4, "alpha": 0.01},
    },
    "scrygpu's options": {
        "dropout, AdamW, cosine": RECIPE,
        "dropout, AdamW, cosine, GELU, layer norm": (
            RECIPE | {"activation": "gelu", "normalization": "layer"}
        ),
    },
}


def load(folder, part, rows):
    """Read the first ``rows`` images and labels, which follow headers of 16 and 8 bytes."""
    with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(16 + rows * 784), np.uint8, offset=16)
    with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(8 + rows), np.uint8, offset=8)
    return pixels.reshape(rows, 784).astype(np.float32), labels


def train(options, epochs, X, y, X_val, y_val):
    """Run every epoch, and keep the weights of the one with the best validation accuracy."""
    model = MLPClassifier(
        (256, 256),
        max_iter=epochs,
        early_stopping=True,
        n_iter_no_change=epochs,
        random_state=0,
        **options,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y, X_val=X_val, y_val=y_val)


def plot(curves, title, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
    for group, colour in zip(curves.values(), ["tab:gray", "tab:blue"], strict=True):
        for (name, scores), style in zip(group.items(), ["-", "--"], strict=True):
            epochs, best = range(1, len(scores) + 1), [int(np.argmax(scores))]
            axes.plot(epochs, scores, style, color=colour, marker="o", markevery=best, label=name)
    axes.set(title=title, xlabel="Epoch (a dot marks the one kept)", ylabel="Validation accuracy")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist", help="the data"
    )
    parser.add_argument("--quick", action="store_true", help="only check that the example runs")
    parser.add_argument("--plot", type=Path, help="save the validation curves to this file")
    args = parser.parse_args()
    if args.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, which comes with scrygpu's `plot` extra.")
    rows, test_rows, epochs = (600, 200, 3) if args.quick else (60_000, 10_000, 30)
    title = "Fashion-MNIST"
    if args.quick:
        title += f", quick mode: {rows} images and {epochs} epochs, too few to compare anything"

    try:
        X, y = load(args.folder, "train", rows)
        X_test, y_test = load(args.folder, "t10k", test_rows)
    except FileNotFoundError as error:
        sys.exit(
            f"Fashion-MNIST is missing: there is no {error.filename}. Install the package "
            "dataset-fashion-mnist (Debian, Ubuntu), or pass the folder of its four .gz files."
        )
    cut = rows * 5 // 6
    scaler = StandardScaler().fit(X[:cut])
    X, X_test = scaler.transform(X, copy=False), scaler.transform(X_test, copy=False)

    print(title)
    curves = {}
    for group, candidates in GROUPS.items():
        print(f"\nWith {group}")
        models = {}
        for name, options in candidates.items():
            models[name] = model = train(options, epochs, X[:cut], y[:cut], X[cut:], y[cut:])
            score, epoch = model.best_validation_score_, np.argmax(model.validation_scores_) + 1
            print(f"  {name:44} validation accuracy {score:.4f} at epoch {epoch}", flush=True)
        chosen = max(models, key=lambda name: models[name].best_validation_score_)
        print(f"  Test accuracy: {models[chosen].score(X_test, y_test):.4f} ({chosen})")
        curves[group] = {name: model.validation_scores_ for name, model in models.items()}
    if args.plot:
        plot(curves, title, args.plot)


if __name__ == "__main__":
    main()
