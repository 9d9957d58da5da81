"""Fit Ridge to a sparse matrix, and TruncatedSVD to sparse and dense ones."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.data import Blobs, Dataset, FashionMNIST, WordCounts
from benchmarks.job import Contender, Job, Settings, Trial

ROWS_CHECKED = 2_000


def jobs(settings: Settings) -> Iterator[Job]:
    size = (2_000, 500, 10) if settings.quick else (100_000, 50_000, 50)
    dense: Dataset = FashionMNIST(settings.fashion_mnist, 60_000, "float32")
    dense = Blobs(2_000, 100, 10, "float32") if settings.quick else dense
    svd = "decomposition", "TruncatedSVD", {"n_components": 20, "random_state": 0}
    yield _job("svd", settings, *svd, WordCounts(*size, "float64"), 1e-5)
    # In float32, scikit-learn's own rounding sets the tolerance.
    yield _job("svd-dense", settings, *svd, dense, 1e-3)
    # Conjugate gradients stop at a residual of 1e-4, and not all at the same step.
    yield _job("ridge", settings, "linear_model", "Ridge", {}, WordCounts(*size, "float64"), 1e-2)
    if settings.gpu and not settings.quick:
        large = WordCounts(500_000, 100_000, 50, "float32")
        yield _job("svd-large", settings, *svd, large, 1e-3)
        yield _job("ridge-large", settings, "linear_model", "Ridge", {}, large, 1e-2)


def _job(
    label: str,
    settings: Settings,
    module: str,
    name: str,
    params: dict[str, Any],
    data: Dataset | WordCounts,
    tolerance: float,
) -> Job:
    fit = partial(_estimator, module, name, params, data)
    ours = settings.scrygpu(
        partial(fit, "scrygpu"), cpu_tolerance=tolerance, gpu_tolerance=tolerance
    )
    return Job(
        label,
        f"{name}({', '.join(f'{k}={v}' for k, v in params.items())}).fit on {data}",
        [Contender("scikit-learn", partial(fit, "sklearn"), tolerance), *ours],
        repeats=1,
    )


def _estimator(
    module: str,
    name: str,
    params: dict[str, Any],
    data: Dataset | WordCounts,
    package: str,
    device: str | None = None,
) -> Trial:
    make = getattr(importlib.import_module(f"{package}.{module}"), name)
    X, labels = data.load()
    y, params = labels.astype(X.dtype), params | ({"device": device} if device else {})

    def answer(fitted: Any) -> Any:
        if name == "TruncatedSVD":
            return fitted.singular_values_
        return X[:ROWS_CHECKED] @ fitted.coef_ + fitted.intercept_

    return Trial(lambda: make(**params).fit(X, y), answer)
