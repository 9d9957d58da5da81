"""What `scrygpu check` runs. A test holds these cases to reaching every kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import scrygpu
from scrygpu import ops


class Case(NamedTuple):
    name: str
    run: Callable[[str], Any]
    """Takes a ``device`` argument, and returns an array or a tuple of them."""
    tolerance: float = 1e-5
    elementwise: bool = False
    """Whether each value's error counts against that value, and not against the largest."""
    finite_inputs: Any = True
    """A mask of the results whose inputs are all finite. Fast-math may give anything elsewhere."""


def cases() -> Iterator[Case]:
    yield from _op_cases(np.random.default_rng(0))
    yield from _estimator_cases(np.random.default_rng(1))
    yield Case("t-SNE by tiles", partial(_tsne_moves, 2, exact=True), 1e-4)
    yield Case("t-SNE by a tree", partial(_tsne_moves, 3, exact=False), 2e-3)


def _tsne_moves(components: int, device: str, *, exact: bool) -> Any:
    """One iteration, since a whole fit magnifies rounding, and takes the tree only if large."""
    from scipy.sparse import csr_array

    from scrygpu._algorithms.tsne.dense import DenseOptimizer
    from scrygpu._algorithms.tsne.gpu import GpuOptimizer
    from scrygpu._kernels.tsne.forces import Step
    from scrygpu._runtime.adapters import find_adapter
    from scrygpu._runtime.gpu import open_device

    rng = np.random.default_rng(2)
    start = 10 * rng.standard_normal((500, components), np.float32)
    joint = csr_array((rng.random((500, 500)) + np.eye(500) < 0.05) / 12_500, dtype=np.float32)
    optimizer: Any = DenseOptimizer(joint, start)
    if device != "cpu":
        optimizer = GpuOptimizer(open_device(find_adapter(device)), joint, start, exact=exact)
    optimizer.restart()
    sums = optimizer.advance(Step(4.0, 0.5, 1000.0, 0.1), 1)
    return optimizer.read() - start, *([value] for value in sums)


def _op(name: str, *args: Any, label: str = "", tolerance: float = 1e-5, **kwargs: Any) -> Case:
    def run(device: str) -> Any:
        return getattr(ops, name)(*args, **kwargs, device=device)

    return Case(f"{name} {label}".strip(), run, tolerance)


def _op_cases(rng: np.random.Generator) -> Iterator[Case]:
    def normal(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32)

    edges = np.array(
        [np.nan, np.inf, -np.inf, 0, 1, -1, 1e-6, 0.5, 1.001, 3, -7, 50, 80], np.float32
    )
    functions = ops.fuse(
        lambda x: (ops.exp(x), ops.log(x), ops.sqrt(x), ops.tanh(x), ops.sigmoid(x))
    )
    pairs = ops.fuse(
        lambda x, y: (x / y, ops.maximum(x, y), x != y, ops.where(x < y, x + y, x * y))
    )
    finite = np.isfinite(edges)
    yield Case("functions at their edges", lambda d: functions(edges, device=d), 5e-5, True, finite)
    yield Case(
        "arithmetic at its edges",
        lambda d: pairs(edges[:, None], edges, device=d),
        1e-6,
        True,
        finite[:, None] & finite,
    )
    yield _op("matmul", normal(2, 70, 37), normal(37, 17), label="small")
    yield _op("matmul", normal(4200, 37), normal(37, 15), label="narrow")
    yield _op("matmul", normal(1530, 12), normal(12, 1532), label="large")
    yield _op("linear", normal(65, 3000), normal(67, 3000).T, normal(67), "gelu", label="long")
    yield _op("grouped_matmul", normal(150, 30), normal(5, 30, 70), rng.integers(5, size=150))
    yield _op("gram", normal(5000, 70), normal(5000))
    yield _op("squared_distances", normal(70, 200), normal(90, 200))
    yield _op("sum", normal(3, 40_000), 1)
    yield _op("argmax", normal(40_000), tolerance=0)
    yield _op("cumulative_sum", normal(3, 9000), 1)
    yield _op("topk", normal(3, 5000), 40, tolerance=0)
    yield _op("softmax", normal(2, 20_000))
    yield _op("layer_norm", normal(70, 300) + 1000, normal(300), normal(300))
    yield _op("permute_dims", normal(7, 30, 11), (2, 0, 1), tolerance=0)
    yield _op("take", normal(50, 9), rng.integers(-50, 50, 300), 0, tolerance=0)
    yield _op("scatter_add", normal(9000, 3), rng.integers(7, size=9000), 7, tolerance=1e-6)
    yield _op("attention", normal(4, 70, 24), normal(2, 600, 24), normal(2, 600, 70))
    yield _op("attention", *normal(3, 2, 90, 16), causal=True, window=30, label="causal")
    yield _op("rope", normal(5000, 2, 8))
    steps, rates = np.abs(normal(200, 5)) / 10, -np.abs(normal(5, 18))
    yield _op("selective_scan", normal(200, 5), steps, rates, *normal(2, 200, 18))
    yield _op("sample", normal(50, 30), top_p=0.9, seed=0, tolerance=0)
    yield _op("conv", normal(2, 4, 19, 17), normal(6, 2, 3, 2), normal(6), 2, 1, groups=2)
    yield _op("max_pool", normal(2, 3, 9, 9, 9), 3, 2, 1, tolerance=0)
    weights = ops.quantize_int8(normal(100, 70), 32, device="cpu")
    yield _op("quantized_matmul", normal(5, 100), *weights)
    yield _op("concat", [weights[0], weights[0][:, :3]], 1, label="int8", tolerance=0)
    table = rng.integers(256, size=(9000, 7)), normal(9000), normal(9000)
    yield _op("histogram", *table, tolerance=1e-12)
    yield Case(
        "histogram of Arrays",
        lambda d: ops.histogram(scrygpu.to_device(table[0], d), table[1], table[2]),
    )


def _estimator_cases(rng: np.random.Generator) -> Iterator[Case]:
    from scipy.sparse import csr_array

    labels = rng.integers(3, size=600)
    X = rng.standard_normal((600, 20)) + 2 * rng.standard_normal((3, 20))[labels]
    y = X[:, 0] * X[:, 1] + rng.standard_normal(600)

    def fitted(name: str, data: Any, target: Any, answer: str, device: str, **params: Any) -> Any:
        model = getattr(scrygpu, name)(device=device, **params).fit(data, target)
        found = getattr(model, answer)
        return found(data) if callable(found) else found

    def fit(
        name: str,
        target: Any,
        answer: str,
        tolerance: float,
        label: str = "",
        data: Any = X,
        **params: Any,
    ) -> Case:
        return Case(
            f"{name} {label}".strip(),
            partial(fitted, name, data, target, answer, **params),
            tolerance,
        )

    def centres_of_an_array(device: str) -> Any:
        there = scrygpu.to_device(X.astype(np.float32), device)
        return fitted(
            "KMeans", there, None, "cluster_centers_", device, n_clusters=3, random_state=0
        )

    def walked(device: str) -> Any:
        model = scrygpu.HistGradientBoostingRegressor(max_iter=5, device="cpu").fit(X, y)
        gapped = np.where(X > 3, np.nan, X)
        model.set_params(device=device)
        return model.predict(gapped), model.predict(gapped.astype(np.float32))

    net: dict[str, Any] = {"hidden_layer_sizes": (40, 40), "max_iter": 3, "random_state": 0}
    options: dict[str, Any] = {"dropout": 0.2, "normalization": "layer", "early_stopping": True}
    trees: dict[str, Any] = {"max_iter": 3, "max_leaf_nodes": 6}
    yield fit("MLPClassifier", labels, "loss_curve_", 2e-3, **net)
    yield fit("MLPClassifier", labels, "loss_curve_", 2e-3, "with options", **net, **options)
    yield fit("MLPRegressor", X, "loss_curve_", 2e-3, "of 20 outputs", **net)
    yield fit("MLPRegressor", y, "loss_curve_", 2e-3, "sparse", csr_array(X), solver="sgd", **net)
    mixed = np.c_[np.where(X > 4, np.nan, X)[:, :5], labels]
    table: dict[str, Any] = net | {"max_iter": 1, "learning_rate_init": 1e-3, "n_estimators": 2}
    yield fit(
        "TabularMLPRegressor", y, "predict", 2e-3, "", mixed, categorical_features=[5], **table
    )
    yield fit(
        "NearestNeighbors", None, "kneighbors", 1e-9, data=np.vstack([X + i for i in range(5)])
    )
    ties = np.tile(X[:, :5] > 0, (2, 1))
    yield fit("NearestNeighbors", None, "kneighbors", 1e-9, "with ties", ties, algorithm="brute")
    thinned = csr_array(X * (X > 0))
    yield fit("NearestNeighbors", None, "kneighbors", 1e-9, "sparse", thinned, metric="cosine")
    yield fit("DBSCAN", None, "labels_", 0, "sparse", thinned, eps=3.0)
    yield fit("DBSCAN", None, "labels_", 0, eps=5.0)
    # Pairs of clusters lie far apart, which takes both parts of each float64 coordinate.
    pairs, places = np.arange(600) % 4, X + 1e5 * (np.arange(600)[:, None] % 2)
    yield Case(
        "silhouettes", lambda d: scrygpu.silhouette_samples(places, pairs, device=d) + 1, 1e-6
    )
    yield fit("KNNImputer", None, "transform", 1e-12, data=np.where(X > 4, np.nan, X))
    # No list of neighbours links these groups, so the edges between them must be searched for.
    apart = X + 9 * labels[:, None]
    yield fit("HDBSCAN", None, "probabilities_", 1e-9, data=apart, copy=True)
    yield fit("KMeans", None, "cluster_centers_", 1e-9, n_clusters=3, random_state=0)
    few: dict[str, Any] = {"n_clusters": 3, "max_iter": 2, "random_state": 0}
    yield fit("KMeans", None, "cluster_centers_", 1e-9, "sparse", csr_array(X), **few)
    yield Case("KMeans of an Array", centres_of_an_array, 1e-6)
    for kind, width in (("full", 20), ("tied", 3), ("diag", 20)):
        mixed = X[:, :width].astype(np.float32)
        own: dict[str, Any] = {"covariance_type": kind, "tol": 1e9, "random_state": 0}
        yield fit(
            "GaussianMixture", None, "score_samples", 1e-4, kind, mixed, n_components=3, **own
        )
    yield fit("SVC", labels, "decision_function", 1e-4, tol=1e-6)
    yield fit(
        "SVR", y[:200], "predict", 1e-4, "polynomial", X[:200], kernel="poly", coef0=1, tol=1e-6
    )
    yield fit("Ridge", y, "coef_", 1e-6)
    yield fit("LogisticRegression", y > 0, "coef_", 1e-4, "of two classes", C=0.01)
    yield fit("LogisticRegression", labels, "predict", 0, C=0.01)
    yield fit("LogisticRegression", labels, "coef_", 1e-3, "sparse", csr_array(X), C=0.01)
    # Its columns are long enough to be summed in runs, and 18 draws take the wider product.
    thinned = csr_array(X * (X > 0), dtype=np.float32)
    svd: dict[str, Any] = {"n_components": 8, "n_iter": 1, "random_state": 0}
    yield fit("TruncatedSVD", None, "singular_values_", 1e-5, "sparse", thinned, **svd)
    # Few classes and whole targets leave no gains so nearly tied that the devices may differ.
    forest: dict[str, Any] = {"n_estimators": 2, "max_depth": 5, "random_state": 0}
    gapped = np.where(X > 4, np.nan, X)
    yield fit("RandomForestClassifier", labels, "apply", 0, data=gapped, **forest)
    yield fit("ExtraTreesRegressor", np.round(y**2), "apply", 0, criterion="poisson", **forest)
    yield Case("predictions of trees", walked, 0)
    yield fit("HistGradientBoostingRegressor", y, "predict", 1e-5, **trees)
    yield fit("HistGradientBoostingClassifier", y > 0, "predict_proba", 1e-5, **trees)
