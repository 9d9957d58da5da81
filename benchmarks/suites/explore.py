"""Exploring unlabelled data, on Fashion-MNIST's leading principal components."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.data import Components
from benchmarks.job import Contender, Job, Settings, Trial

QUICK_ROWS = 300


def jobs(settings: Settings) -> Iterator[Job]:
    def components(rows: int, features: int, missing: float = 0) -> Components:
        rows = QUICK_ROWS if settings.quick else rows
        return Components(settings.fashion_mnist, rows, features, missing)

    data = components(20_000, 50)
    what = f"silhouette_samples of the 10 classes, on {data}"
    yield _job("silhouette", what, settings, partial(_silhouettes, data), 1e-6)

    data = components(20_000, 30, missing=0.1)
    what = f"KNNImputer().fit_transform on {data}"
    yield _job("impute", what, settings, partial(_imputing, data), 1e-12)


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


def _find(name: str, package: str, device: str | None) -> Callable[..., Any]:
    """Return a package's ``module.Name``, bound to the device if there is one."""
    module, _, name = name.partition(".")
    found = getattr(importlib.import_module(f"{package}.{module}"), name)
    return partial(found, device=device) if device else found


def _silhouettes(data: Components, package: str, device: str | None = None) -> Trial:
    return Trial(partial(_find("metrics.silhouette_samples", package, device), *data.load()))


def _imputing(data: Components, package: str, device: str | None = None) -> Trial:
    X, make = data.load()[0], _find("impute.KNNImputer", package, device)
    return Trial(lambda: make().fit_transform(X))
