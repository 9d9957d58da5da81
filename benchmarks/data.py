"""The data sets, all read from disk or made up: the benchmark uses no network."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_IMAGES = "{}-images-idx3-ubyte.gz"
_LABELS = "{}-labels-idx1-ubyte.gz"
_TRAINING_ROWS = 60_000
_PIXELS = 28 * 28
_CLASSES = 10

Labelled = tuple[NDArray[Any], NDArray[Any]]


def has_fashion_mnist(folder: Path) -> bool:
    return all((folder / name.format("train")).is_file() for name in (_IMAGES, _LABELS))


@dataclass(frozen=True)
class Digits:
    """scikit-learn's bundled handwritten digits, scaled to [0, 1]."""

    dtype: str

    def __str__(self) -> str:
        return f"digits, 1,797 x 64 {self.dtype}"

    def load(self) -> Labelled:
        X, y = load_digits(return_X_y=True)
        return np.divide(X, 16, dtype=self.dtype), y


@dataclass(frozen=True)
class FashionMNIST:
    """The first rows of the training and test sets, scaled to [0, 1]; synthetic with no folder."""

    folder: Path | None
    rows: int
    dtype: str

    def __str__(self) -> str:
        name = "Fashion-MNIST" if self.folder else "SYNTHETIC data in place of Fashion-MNIST"
        return f"{name}, {self.rows:,} x {_PIXELS} {self.dtype}"

    def load(self) -> Labelled:
        if self.folder:
            pixels = _read_idx(self.folder, _IMAGES, header=16, rows=self.rows, width=_PIXELS)
            labels = _read_idx(self.folder, _LABELS, header=8, rows=self.rows, width=1)
        else:
            pixels, labels = _synthetic_images(self.rows)
        return np.divide(pixels.reshape(self.rows, _PIXELS), 255, dtype=self.dtype), labels


@dataclass(frozen=True)
class Components:
    """Those rows' leading principal components in float64, with a share of the values missing."""

    folder: Path | None
    rows: int
    features: int
    missing: float = 0

    def __str__(self) -> str:
        name = "Fashion-MNIST" if self.folder else "SYNTHETIC data in place of Fashion-MNIST"
        gaps = f", {self.missing:.0%} missing" if self.missing else ""
        return f"principal components of {name}, {self.rows:,} x {self.features} float64{gaps}"

    def load(self) -> Labelled:
        pixels, labels = FashionMNIST(self.folder, self.rows, "float64").load()
        pixels -= pixels.mean(axis=0)
        axes = np.linalg.eigh(pixels.T @ pixels).eigenvectors[:, : -self.features - 1 : -1]
        # An eigenvector's sign may change with the number of threads.
        X = pixels @ (axes * np.sign(axes.sum(axis=0)))
        X[np.random.default_rng(0).random(X.shape) < self.missing] = np.nan
        return X, labels


@dataclass(frozen=True)
class Blobs:
    """Overlapping Gaussian clusters, each row labelled with its own."""

    rows: int
    features: int
    clusters: int
    dtype: str

    def __str__(self) -> str:
        return f"synthetic blobs, {self.rows:,} x {self.features} {self.dtype}"

    def load(self) -> Labelled:
        rng = np.random.default_rng(0)
        labels = rng.integers(self.clusters, size=self.rows)
        X = rng.standard_normal((self.rows, self.features), np.float32).astype(
            self.dtype, copy=False
        )
        X += rng.standard_normal((self.clusters, self.features)).astype(self.dtype)[labels]
        return X, labels


@dataclass(frozen=True)
class NoisyTable:
    """Two classes that overlap, and depend on steps, curves and products of float32 features."""

    rows: int
    features: int
    seed: int = 0

    def __str__(self) -> str:
        return f"a synthetic table, {self.rows:,} x {self.features} float32"

    def load(self) -> Labelled:
        rng = np.random.default_rng(self.seed)
        X = rng.standard_normal((self.rows, self.features), np.float32)
        log_odds = X @ (1 / np.arange(1, self.features + 1, dtype=np.float32))
        log_odds += X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + np.sign(X[:, 4]) * (X[:, 5] > 0.5)
        return X, (log_odds > rng.logistic(size=self.rows)).astype(np.uint8)


@dataclass(frozen=True)
class Curves:
    """A noisy target of steps, curves and products of continuous features."""

    rows: int
    features: int

    def __str__(self) -> str:
        return f"a synthetic regression, {self.rows:,} x {self.features} float32"

    def load(self) -> Labelled:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((self.rows, self.features), np.float32)
        y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + np.sign(X[:, 4])
        return X, y + rng.standard_normal(self.rows) / 2


Dataset = Digits | FashionMNIST | Blobs


@dataclass(frozen=True)
class Texts:
    """Documents whose words follow Zipf's law, in an order that differs a little by class."""

    rows: int
    words: int = 100

    def __str__(self) -> str:
        return f"{self.rows:,} synthetic texts of {self.words} words"

    def load(self) -> Labelled:
        rng = np.random.default_rng(0)
        labels = rng.integers(2, size=self.rows)
        ranks = rng.zipf(1.2, (self.rows, self.words)) % 20_000
        ranks += labels[:, None] * (ranks % 50 == 0)
        return np.array([" ".join(map("w{}".format, row)) for row in ranks], object), labels


@dataclass(frozen=True)
class WordCounts:
    """A CSR matrix like TF-IDF's: columns follow Zipf's law, and rows are about one long."""

    rows: int
    features: int
    entries: int
    """In each row, before repeats are added up."""
    dtype: str

    def __str__(self) -> str:
        shape = f"{self.rows:,} x {self.features:,} {self.dtype}"
        return f"a synthetic CSR matrix, {shape}, up to {self.entries} entries a row"

    def load(self) -> tuple[Any, NDArray[Any]]:
        rng, nnz = np.random.default_rng(0), self.rows * self.entries
        columns = (self.features ** rng.random(nnz)).astype(np.int32) - 1
        values = (rng.random(nnz) * (3 / self.entries) ** 0.5).astype(self.dtype)
        starts = np.arange(0, nnz + 1, self.entries, dtype=np.int32)
        X = csr_array((values, columns, starts), (self.rows, self.features))
        X.sum_duplicates()
        scores = X @ rng.standard_normal(self.features) + rng.logistic(size=self.rows) / 4
        return X, (scores > np.median(scores)).astype(np.uint8)


def _read_idx(folder: Path, name: str, *, header: int, rows: int, width: int) -> NDArray[np.uint8]:
    def read(part: str, count: int) -> NDArray[np.uint8]:
        with gzip.open(folder / name.format(part)) as file:
            return np.frombuffer(file.read(header + count), np.uint8, count, offset=header)

    values = read("train", min(rows, _TRAINING_ROWS) * width)
    rest = rows * width - len(values)
    return np.concatenate([values, read("t10k", rest)]) if rest else values


def _synthetic_images(rows: int) -> Labelled:
    """Noise around a faint pattern per class: learnable, and half black like the real images."""
    rng = np.random.default_rng(0)
    labels = rng.integers(_CLASSES, size=rows, dtype=np.uint8)
    patterns = rng.integers(-20, 21, size=(_CLASSES, _PIXELS), dtype=np.int16)
    pixels = rng.integers(-235, 236, size=(rows, _PIXELS), dtype=np.int16)
    pixels += patterns[labels]
    return pixels.clip(0, 255).astype(np.uint8), labels
