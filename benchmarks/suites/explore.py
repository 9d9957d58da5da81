"""Exploring unlabelled data, on Fashion-MNIST's leading principal components."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import Blobs, Components
from benchmarks.job import Contender, Job, Settings, Trial
from benchmarks.tsne_divergence import divergence

QUICK_ROWS = 300
# A peer's map counts however good it is, since the report gives its divergence.
AS_GOOD_A_MAP, ANY_MAP = 0.03, 1.0
# In many dimensions fast_hdbscan takes approximate neighbours. The report gives its error.
TIED_EDGES, ANY_CLUSTERS = 0.02, 1.5


def jobs(settings: Settings) -> Iterator[Job]:
    def components(rows: int, features: int, missing: float = 0) -> Components:
        rows = QUICK_ROWS if settings.quick else rows
        return Components(settings.fashion_mnist, rows, features, missing)

    yield from _maps(settings, components(5_000, 50), components(70_000, 50))

    data = components(20_000, 50)
    large = Blobs(QUICK_ROWS if settings.quick else 200_000, 128, 20, "float32")
    yield from _hierarchies(settings, data, large)

    what = f"silhouette_samples of the 10 classes, on {data}"
    yield _job("silhouette", what, settings, partial(_silhouettes, data), 1e-6)

    count = 2 if settings.quick else 20
    what = f"GaussianMixture({count}).fit on {data}"
    yield _job("mixture", what, settings, partial(_mixture, data, count), 1e-4)

    what, fit = f"LocalOutlierFactor().fit on {data}", partial(_outliers, data)
    peers = settings.peer(
        "scikit-learn-intelex", "sklearnex", partial(fit, "sklearnex"), tolerance=1e-6
    )
    yield _job("outliers", what, settings, fit, 1e-6, *peers)

    data = components(20_000, 30, missing=0.1)
    what = f"KNNImputer().fit_transform on {data}"
    yield _job("impute", what, settings, partial(_imputing, data), 1e-12)


def _maps(settings: Settings, data: Components, large: Components) -> Iterator[Job]:
    # A few hundred rows give maps whose divergences differ by a tenth from seed to seed.
    steps, tolerance = (300, ANY_MAP) if settings.quick else (1000, AS_GOOD_A_MAP)
    fit = partial(_mapping, data, steps)
    peers = [
        *settings.peer(
            "scikit-learn-intelex", "sklearnex", partial(fit, "sklearnex"), tolerance=ANY_MAP
        ),
        *settings.peer("openTSNE", "openTSNE", partial(_open_tsne, data, steps), tolerance=ANY_MAP),
    ]
    job = _job("tsne", f"TSNE().fit_transform on {data}", settings, fit, tolerance, *peers)
    yield replace(job, error=_excess)
    if settings.gpu:
        fit = partial(_large_map, large, steps)
        yield _alone("tsne-large", f"TSNE().fit on {large}", settings, fit)


def _hierarchies(settings: Settings, data: Components, large: Blobs) -> Iterator[Job]:
    peers = settings.peer(
        "fast_hdbscan", "fast_hdbscan", partial(_fast_hdbscan, data), tolerance=ANY_CLUSTERS
    )
    peers = peers if importlib.util.find_spec("pynndescent") else iter(())
    fit = partial(_clustering, data)
    job = _job("hdbscan", f"HDBSCAN().fit on {data}", settings, fit, TIED_EDGES, *peers)
    yield replace(job, error=_disagreement)
    if settings.gpu:
        fit = partial(_clustering, large, "scrygpu")
        yield _alone("hdbscan-large", f"HDBSCAN().fit on {large}", settings, fit)


def _job(
    name: str,
    description: str,
    settings: Settings,
    prepare: Callable[..., Trial],
    tolerance: float,
    *peers: Contender,
) -> Job:
    """``prepare`` is given a package's name, and for scrygpu the device."""
    ours = settings.scrygpu(
        partial(prepare, "scrygpu"), cpu_tolerance=tolerance, gpu_tolerance=tolerance
    )
    plain = Contender("scikit-learn", partial(prepare, "sklearn"), tolerance)
    return Job(name, description, [plain, *ours, *peers], repeats=1)


def _alone(name: str, description: str, settings: Settings, prepare: Callable[[str], Trial]) -> Job:
    """A job too long for scikit-learn. The GPU's warm runs must repeat its first."""
    ours = replace(settings, gpu_only=True).scrygpu(prepare, cpu_tolerance=0, gpu_tolerance=0)
    return Job(name, description, list(ours), repeats=2)


def _excess(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    return max(0.0, float(answer[0] / expected[0]) - 1)


def _disagreement(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    return 1 - float(adjusted_rand_score(answer.astype(int), expected.astype(int)))


def _find(name: str, package: str, device: str | None) -> Callable[..., Any]:
    """Return a package's ``module.Name``, bound to the device if there is one."""
    module, _, name = name.partition(".")
    found = getattr(importlib.import_module(f"{package}.{module}"), name)
    return partial(found, device=device) if device else found


def _mapping(data: Components, steps: int, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("manifold.TSNE", package, device)
    return _map_trial(X, lambda: make(max_iter=steps, random_state=0).fit_transform(X))


def _large_map(data: Components, steps: int, device: str) -> Trial:
    X, make = data.load()[0], _find("manifold.TSNE", "scrygpu", device)
    return Trial(lambda: make(max_iter=steps, random_state=0).fit(X).kl_divergence_)


def _open_tsne(data: Components, steps: int) -> Trial:
    X, make = data.load()[0], importlib.import_module("openTSNE").TSNE
    return _map_trial(X, lambda: make(n_iter=steps - 250, n_jobs=-1, random_state=0).fit(X))


def _map_trial(X: NDArray[Any], run: Callable[[], Any]) -> Trial:
    """Every map is judged by one formula, since each library reports its own estimate."""
    return Trial(
        run,
        lambda points: [divergence(X, points)],
        lambda points: {"KL divergence": divergence(X, points)},
    )


def _clustering(data: Components | Blobs, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("cluster.HDBSCAN", package, device)
    return Trial(lambda: make(copy=True).fit_predict(X), lambda labels: labels + 2)


def _fast_hdbscan(data: Components) -> Trial:
    X, make = data.load()[0], importlib.import_module("fast_hdbscan").HDBSCAN
    # Its min_samples leaves out the row itself.
    return Trial(lambda: make(min_cluster_size=5, min_samples=4).fit_predict(X))


def _silhouettes(data: Components, package: str, device: str | None = None) -> Trial:
    return Trial(partial(_find("metrics.silhouette_samples", package, device), *data.load()))


def _mixture(data: Components, count: int, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("mixture.GaussianMixture", package, device)
    return Trial(lambda: make(count, random_state=0).fit(X), lambda model: [model.lower_bound_])


def _outliers(data: Components, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("neighbors.LocalOutlierFactor", package, device)
    return Trial(lambda: make().fit(X).negative_outlier_factor_)


def _imputing(data: Components, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("impute.KNNImputer", package, device)
    return Trial(lambda: make().fit_transform(X))
