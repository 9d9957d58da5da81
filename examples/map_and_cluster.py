"""Maps Fashion-MNIST with t-SNE, and finds its clusters and outliers without the labels.

    python examples/map_and_cluster.py --plot map.png

All 70,000 images take a few minutes on two CPU cores. The labels only judge and colour the result.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, of Zalando Research. Debian and
Ubuntu package it as dataset-fashion-mnist; elsewhere, pass the folder of its four .gz files.
"""

import argparse
import gzip
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

import scrygpu

CLASSES = ["T-shirt", "Trousers", "Pullover", "Dress", "Coat"]
CLASSES += ["Sandal", "Shirt", "Trainer", "Bag", "Ankle boot"]


def read(folder, name, header):
    files = (folder / f"{part}-{name}-ubyte.gz" for part in ("train", "t10k"))
    return np.concatenate(
        [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files]
    )


def plot(points, y, clusters, title, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(11, 5.8), layout="constrained")
    dots = {"s": 30_000 / len(points), "linewidths": 0}
    panels[0].scatter(*points.T, c=y, cmap="tab10", vmin=0, vmax=9, **dots)
    for label, name in enumerate(CLASSES):
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}
        panels[0].text(*np.median(points[y == label], axis=0), name, ha="center", bbox=box)
    colours = plt.get_cmap("tab20")(np.r_[0:14, 16:20][clusters % 18])
    panels[1].scatter(
        *points.T, c=np.where(clusters[:, None] < 0, [0.85] * 3 + [1], colours), **dots
    )
    for axes, name in zip(
        panels, ["The classes", "HDBSCAN's clusters; grey is noise"], strict=True
    ):
        axes.set(title=name, aspect="equal")
        axes.set_axis_off()
    figure.suptitle(title)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist", help="the data"
    )
    parser.add_argument("--quick", action="store_true", help="only check that the example runs")
    parser.add_argument("--plot", type=Path, help="save the map to this file")
    args = parser.parse_args()
    if args.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, which comes with scrygpu's `plot` extra.")
    rows = 300 if args.quick else None
    try:
        images = read(args.folder, "images-idx3", 16).reshape(-1, 784)[:rows]
        y = read(args.folder, "labels-idx1", 8)[:rows]
    except FileNotFoundError as error:
        sys.exit(
            f"Fashion-MNIST is missing: there is no {error.filename}. Install the package "
            "dataset-fashion-mnist (Debian, Ubuntu), or pass the folder of its four .gz files."
        )
    title = f"t-SNE of {len(y):,} Fashion-MNIST images" + ", quick mode" * args.quick

    with scrygpu.profile() as profile:
        X = scrygpu.PCA(50, random_state=0).fit_transform(images / np.float32(255))
        points = scrygpu.TSNE(random_state=0).fit_transform(X)
        # The map is clustered, because in 50 dimensions HDBSCAN calls most of the images noise.
        hdbscan = scrygpu.HDBSCAN(max(10, len(X) // 100), min_samples=10, copy=True)
        found = {
            "HDBSCAN of the map": hdbscan.fit_predict(points),
            "Gaussian mixture": scrygpu.GaussianMixture(10, random_state=0).fit_predict(X),
        }
        print(f"{title}\n\n{'':20}clusters  silhouette  mutual information with the classes")
        for name, labels in found.items():
            silhouette = scrygpu.silhouette_score(X[labels >= 0], labels[labels >= 0])
            information = adjusted_mutual_info_score(y, labels)
            print(f"{name:20}{labels.max() + 1:8}{silhouette:12.3f}  {information:.3f}")
        factors = -scrygpu.LocalOutlierFactor().fit(X).negative_outlier_factor_

    print("\nThe oddest images")
    for row in np.argsort(factors)[:-4:-1]:
        print(f"  number {row}, labelled {CLASSES[y[row]]}: outlier factor {factors[row]:.2f}")
    print(f"\n{profile}")
    if args.plot:
        plot(points, y, found["HDBSCAN of the map"], title, args.plot)


if __name__ == "__main__":
    main()
