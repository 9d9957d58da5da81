"""Fit linear models and PCA, from host arrays to a fitted model."""

import importlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from benchmarks.data import Blobs, Dataset, FashionMNIST, WordCounts
from benchmarks.job import Contender, Job, Settings, Trial

COMPONENTS, ITERATIONS, ROWS_CHECKED = 50, 15, 2_000
# In float32, scikit-learn's own rounding sets the tolerance. The peers promise nothing.
TOLERANCES, ROUGH = {"float64": 1e-6, "float32": 5e-3}, 5e-2

Data = Dataset | WordCounts


@dataclass(frozen=True)
class Model:
    module: str
    name: str
    params: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        shown = {k: f"{len(v)} values" if np.ndim(v) else v for k, v in self.params.items()}
        return f"{self.name}({', '.join(f'{k}={v}' for k, v in shown.items())})"


LEAST_SQUARES, RIDGE = Model("linear_model", "LinearRegression"), Model("linear_model", "Ridge")
LOGISTIC = Model("linear_model", "LogisticRegression", {"max_iter": ITERATIONS})
SPARSE_LOGISTIC = Model("linear_model", "LogisticRegression", {"max_iter": 1000})
LASSO_CV = Model("linear_model", "LassoCV")
RIDGE_CV = Model("linear_model", "RidgeCV", {"alphas": np.logspace(-2, 4, 20).tolist()})
PCA = Model("decomposition", "PCA", {"n_components": COMPONENTS})


def jobs(settings: Settings) -> Iterator[Job]:
    # A software adapter takes seconds over each Gram matrix of Fashion-MNIST's width.
    double, single = (
        Blobs(2_000, 100, 10, dtype)
        if settings.quick
        else FashionMNIST(settings.fashion_mnist, 60_000, dtype)
        for dtype in TOLERANCES
    )
    yield _job("least-squares", settings, LEAST_SQUARES, double, repeats=1)
    for name, model in [("ridge", RIDGE), ("pca", PCA)]:
        for data in (double, single):
            yield _job(f"{name}-{data.dtype}", settings, model, data)
    yield _job("logistic", settings, LOGISTIC, double, repeats=1)
    third = double if settings.quick else FashionMNIST(settings.fashion_mnist, 20_000, "float64")
    yield _job("lasso-cv", settings, LASSO_CV, third, repeats=1)
    yield _job("ridge-cv", settings, RIDGE_CV, third, repeats=1)
    shape = (2_000, 500) if settings.quick else (500_000, 100_000)
    yield _job("logistic-sparse", settings, SPARSE_LOGISTIC, WordCounts(*shape, 50, "float64"), 1)
    if settings.gpu:
        large = Blobs(*((3_000, 128) if settings.quick else (1_000_000, 512)), 10, "float32")
        yield _job("least-squares-large", settings, LEAST_SQUARES, large, repeats=1)
        yield _job("pca-large", settings, PCA, large)


def _job(name: str, settings: Settings, model: Model, data: Data, repeats: int = 2) -> Job:
    # A solver that stops early carries a GPU's float32 rounding into the answer.
    on_cpu = TOLERANCES[data.dtype]
    on_gpu = {LOGISTIC.name: TOLERANCES["float32"], LASSO_CV.name: 1e-4}.get(model.name, on_cpu)
    if model is SPARSE_LOGISTIC:
        on_gpu = ROUGH  # Two fits that meet `tol` by other steps differ in their rare features.
    fit = partial(_estimator, model, data)
    peers = [
        *settings.peer(
            "scikit-learn-intelex", "sklearnex", partial(fit, "sklearnex"), tolerance=ROUGH
        ),
        *settings.torch(partial(_torch, model, data), tolerance=ROUGH),
    ]
    return Job(
        name,
        f"{model}.fit on {data}",
        [
            Contender("scikit-learn", partial(fit, "sklearn"), on_cpu),
            *settings.scrygpu(partial(fit, "scrygpu"), cpu_tolerance=on_cpu, gpu_tolerance=on_gpu),
            # The peers' L-BFGS takes other steps, so a capped fit has no equal answer to check.
            # Neither peer cross-validates.
            *(() if model in (LOGISTIC, SPARSE_LOGISTIC, LASSO_CV, RIDGE_CV) else peers),
        ],
        repeats=repeats,
    )


def _load(data: Data) -> tuple[NDArray[Any], NDArray[Any]]:
    X, labels = data.load()
    return X, labels.astype(X.dtype)


def _estimator(model: Model, data: Data, package: str, device: str | None = None) -> Trial:
    warnings.simplefilter("ignore", ConvergenceWarning)
    make = getattr(importlib.import_module(f"{package}.{model.module}"), model.name)
    params = model.params | ({"device": device} if device else {})
    X, y = _load(data)

    def answer(fitted: Any) -> Any:
        if model.name == "PCA":
            return fitted.explained_variance_
        return X[:ROWS_CHECKED] @ fitted.coef_.T + fitted.intercept_

    return Trial(lambda: make(**params).fit(X, y), answer)


def _torch(model: Model, data: Data, device: str) -> Trial:
    """The centred normal equations: the fastest way there, with no care for conditioning."""
    import torch

    torch.set_float32_matmul_precision("highest")
    X, y = _load(data)
    # Apple's GPUs have no float64.
    dtype = torch.float32 if device == "mps" else getattr(torch, data.dtype)

    def run() -> Any:
        rows, targets = (torch.from_numpy(array).to(device, dtype) for array in (X, y))
        mean = rows.mean(dim=0)
        centred = rows - mean
        gram = (centred.T @ centred).cpu()
        if model.name == "PCA":
            return torch.linalg.eigh(gram)[0].flip(0)[:COMPONENTS].numpy() / (len(X) - 1)
        gram.diagonal().add_(float(model.name == "Ridge"))
        coef = torch.linalg.solve(gram, (centred.T @ (targets - targets.mean())).cpu())
        return coef.numpy(), float(targets.mean().cpu() - mean.cpu() @ coef)

    if model.name == "PCA":
        return Trial(run, np.asarray)
    return Trial(run, lambda fitted: X[:ROWS_CHECKED] @ fitted[0] + fitted[1])
