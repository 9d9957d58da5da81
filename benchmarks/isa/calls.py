"""Public calls, at realistic sizes, whose shaders stand for all that users compile."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array

import scrygpu
from benchmarks import op_cases
from benchmarks.data import Blobs, Components, NoisyTable, WordCounts
from scrygpu import ops
from scrygpu._algorithms.density.edge_scans import Scans
from scrygpu._algorithms.density.edges import Reachability
from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.tsne.gpu import GpuOptimizer
from scrygpu._kernels.tsne.forces import Step
from scrygpu._runtime.adapters import find_adapter
from scrygpu._runtime.gpu import open_device

_SIDE = 4096


class Call(NamedTuple):
    kernel: str | None
    """The shader that does the call's work, where the tables show it."""
    run: Callable[[], object]


def _host(*shape: int, dtype: str = "float32") -> NDArray[Any]:
    return np.ones(shape, dtype)


def _array(*shape: int, dtype: str = "float32") -> Any:
    return scrygpu.to_device(_host(*shape, dtype=dtype))


def _rows(count: int, features: int) -> NDArray[Any]:
    return Blobs(count, features, 10, "float32").load()[0]


def _words() -> Any:
    return WordCounts(5000, 2000, 50, "float32").load()


def _square(layout: str) -> object:
    x = _array(_SIDE, _SIDE)
    return ops.matmul(*(x.T if letter == "t" else x for letter in layout))


def _product(m: int, k: int, n: int) -> object:
    return _array(m, k) @ _array(k, n)


def _neighbors(features: int, metric: str = "euclidean") -> object:
    X = _rows(20_000, features)
    search = scrygpu.NearestNeighbors(n_neighbors=10, algorithm="brute", metric=metric)
    return search.fit(X).kneighbors(X[:2000])


def _kmeans(features: int, clusters: int, *, seeding: bool = False) -> object:
    X = _rows(30_000, features)
    init = "k-means++" if seeding else X[:clusters]
    return scrygpu.KMeans(clusters, init=init, max_iter=1, random_state=0).fit(X)


def _mixture(features: int, kind: str) -> object:
    model = scrygpu.GaussianMixture(8, covariance_type=kind, init_params="random", max_iter=1)
    return model.fit_predict(_rows(5000, features))


def _conv(channels: int, filters: int, side: int, kernel: int = 3, **options: Any) -> object:
    x, weight = _array(32, channels, side, side), _array(filters, channels, kernel, kernel)
    return ops.conv(x, weight, _array(filters), padding=kernel // 2, **options)


def _attention(dim: int, *, mask: str | None = None, **options: Any) -> object:
    x = _array(2, 16, 1024, dim)
    return ops.attention(x, x, x, mask and _array(1024, 1024, dtype=mask), **options)


def _mlp(hidden: tuple[int, ...], batch: int, **options: Any) -> object:
    X, y = Blobs(2 * batch, 784, 10, "float32").load()
    model = scrygpu.MLPClassifier(hidden, batch_size=batch, max_iter=1, random_state=0, **options)
    return model.fit(X, y)


def _tsne(*, exact: bool) -> object:
    """One iteration. A fit would stop at the sums of a driver that runs nothing."""
    joint, start = eye_array(5000, k=1, dtype="float32", format="csr"), _rows(5000, 2)
    optimizer = GpuOptimizer(open_device(find_adapter("gpu")), joint, start, exact=exact)
    return optimizer.advance(Step(1, 0.8, 200, 0.5), 1)


def _lightest_edges() -> object:
    """One of HDBSCAN's rounds. A fit would stop at the readback of its neighbours."""
    X, metric, rows = _rows(20_000, 64), Metric.parse("euclidean", {}), np.arange(20_000)
    assert metric
    scans = Scans(metric, X, Reachability(np.zeros(len(X)), 1.0), np.zeros(len(X)))
    return scans.on_gpu(Index(X, metric).upload(open_device(find_adapter("gpu"))), rows, rows, rows)


def _op_case(case: op_cases.Case) -> object:
    rng = np.random.default_rng(0)
    return case.scrygpu(*(operand.draw(rng) for operand in case.operands), device="gpu")


PRODUCTS = {
    # In BLAS's terms: each operand is stored as it is (n), or transposed (t).
    **{f"matmul-{ab}": Call("matmul", partial(_square, ab)) for ab in ("nn", "nt", "tn", "tt")},
    "linear": Call(
        "matmul",
        lambda: ops.linear(_array(8192, 1024), _array(1024, _SIDE), _array(_SIDE), "relu"),
    ),
    "matmul-512": Call("matmul", partial(_product, 512, 256, 512)),
    "matmul-narrow": Call("matmul", partial(_product, 60_000, 256, 16)),
    "matmul-split": Call("matmul", partial(_product, 128, 65_536, 128)),
    "grouped_matmul": Call(
        "grouped_matmul",
        lambda: ops.grouped_matmul(_array(8192, 512), _array(8, 512, 1024), np.arange(8192) % 8),
    ),
}

TILED = PRODUCTS | {
    "distances": Call(
        "power_sums", lambda: ops.squared_distances(_array(_SIDE, 128), _array(_SIDE, 128))
    ),
    "neighbors": Call("propose", partial(_neighbors, 128)),
    "neighbors-50": Call("propose", partial(_neighbors, 50)),
    "kmeans": Call("assign", partial(_kmeans, 64, 256)),
    "kmeans-50": Call("assign", partial(_kmeans, 50, 8)),
    "kmeans-seeding": Call("try_seeds", partial(_kmeans, 64, 16, seeding=True)),
    "gram": Call("gram", lambda: ops.gram(_host(8192, 2048))),
    "gram-101": Call("gram", lambda: ops.gram(_host(60_000, 101))),
    "conv": Call("conv", partial(_conv, 128, 128, 28)),
    "conv-32": Call("conv", partial(_conv, 32, 64, 32)),
    "attention": Call("attention", partial(_attention, 64, causal=True)),
    "attention-128": Call("attention", partial(_attention, 128)),
    "mlp": Call("matmul", partial(_mlp, (256, 128), 200)),
}
"""The tiled core, on operands that are aligned or that scrygpu lays out itself."""

ELEMENTWISE = {
    "add": Call("elementwise", lambda: _array(2048, 1024) + _array(2048, 1024)),
    "add-row": Call("elementwise", lambda: _array(2048, 1024) + _array(1024)),
    "gelu": Call("elementwise", lambda: ops.gelu(_array(2048, 1024))),
    "fuse": Call(
        "elementwise",
        lambda: ops.fuse(lambda a, b: ops.relu(a * b + 1) * a)(_array(2**21), _array(2**21)),
    ),
}

REDUCTIONS = {
    "sum": Call("reduce", lambda: ops.sum(_array(2048, 1024))),
    "sum-rows": Call("reduce", lambda: ops.sum(_array(2048, 1024), axis=1)),
    "sum-columns": Call("reduce", lambda: ops.sum(_array(2048, 1024), axis=0)),
    "max-rows": Call("reduce", lambda: ops.max(_array(2048, 1024), axis=1)),
    "argmax-rows": Call("reduce", lambda: ops.argmax(_array(2048, 1024), axis=1)),
}

_OTHERS = {
    "matmul-ragged": lambda: (x := _array(2051, 2051)[1:, 1:]) @ x.T,
    "matmul-int8": lambda: ops.quantized_matmul(
        _array(_SIDE, 1024), _array(1024, _SIDE, dtype="int8"), _array(1024, 32)
    ),
    "linear-gelu": lambda: ops.linear(_array(_SIDE, 512), _array(512, _SIDE), None, "gelu"),
    "manhattan": partial(_neighbors, 128, "manhattan"),
    "chebyshev": partial(_neighbors, 128, "chebyshev"),
    "dbscan": lambda: scrygpu.DBSCAN(algorithm="brute").fit(_rows(5000, 32)),
    "silhouette": lambda: scrygpu.silhouette_score(*Blobs(5000, 50, 10, "float32").load()),
    "silhouette-float64": lambda: scrygpu.silhouette_score(*Blobs(5000, 50, 10, "float64").load()),
    "impute": lambda: scrygpu.KNNImputer().fit_transform(Components(None, 2000, 30, 0.1).load()[0]),
    "svc": lambda: scrygpu.SVC().fit(*Blobs(2000, 128, 10, "float32").load()),
    "svr-polynomial": lambda: scrygpu.SVR(kernel="poly").fit(*NoisyTable(2000, 40).load()),
    "rbf_kernel": lambda: scrygpu.rbf_kernel(_rows(2000, 128)),
    "tabular": lambda: scrygpu.TabularMLPClassifier(max_iter=1, categorical_features=[0]).fit(
        *NoisyTable(5000, 30).load()
    ),
    "hdbscan": _lightest_edges,
    "tsne-tiles": partial(_tsne, exact=True),
    "tsne-tree": partial(_tsne, exact=False),
    "mixture": partial(_mixture, 50, "full"),
    "mixture-narrow": partial(_mixture, 3, "full"),
    "mixture-diagonal": partial(_mixture, 50, "diag"),
    "conv-stem": partial(_conv, 3, 64, 112, kernel=7, stride=2),
    "attention-32": partial(_attention, 32, mask="bool"),
    "attention-256": partial(_attention, 256, mask="float32"),
    "mlp-wide": partial(_mlp, (2048, 2048), 2048, activation="tanh", solver="sgd"),
    "logistic": lambda: scrygpu.LogisticRegression(max_iter=1).fit(
        *Blobs(20_000, 256, 10, "float32").load()
    ),
    "svd-sparse": lambda: scrygpu.TruncatedSVD(20, n_iter=0).fit(_words()[0]),
    "neighbors-sparse": lambda: scrygpu.NearestNeighbors().fit(_words()[0]).kneighbors(),
    "ridge-sparse": lambda: scrygpu.Ridge(max_iter=1).fit(*_words()),
    "boosting": lambda: scrygpu.HistGradientBoostingClassifier(max_iter=1).fit(
        *NoisyTable(10_000, 40).load()
    ),
    "forest": lambda: scrygpu.RandomForestClassifier(1).fit(*NoisyTable(2000, 40).load()),
    "extra-trees": lambda: scrygpu.ExtraTreesClassifier(1, criterion="entropy").fit(
        *NoisyTable(2000, 40).load()
    ),
    "boosting-predict": lambda: (
        scrygpu.HistGradientBoostingClassifier(max_iter=1, device="cpu")
        .fit(*NoisyTable(1000, 40).load())
        .set_params(device="auto")
        .predict(_rows(10_000, 40))
    ),
    **{f"ops-{name}": partial(_op_case, case) for name, case in op_cases.cases(1024).items()},
}

CALLS = TILED | ELEMENTWISE | REDUCTIONS | {name: Call(None, run) for name, run in _OTHERS.items()}
