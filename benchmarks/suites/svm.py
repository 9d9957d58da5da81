"""Support vector machines and kernel ridge, checked by their answers on held-out rows."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import scrygpu
from benchmarks.data import Curves, Digits, FashionMNIST
from benchmarks.job import Contender, Job, Settings, Trial

HELD_OUT = 500
# Solvers that each meet tol=1e-3 differ by this much, and a few rows may change their label.
TO_TOL, FEW_LABELS, EXACT, FLOAT32 = 5e-3, 5e-3, 1e-9, 1e-4
GRID = {"C": [0.3, 1, 3, 10], "gamma": [0.003, 0.01, 0.02, 0.04]}

Data = FashionMNIST | Curves


def jobs(settings: Settings) -> Iterator[Job]:
    shrink = 40 if settings.quick else 1

    def images(rows: int) -> FashionMNIST:
        return FashionMNIST(settings.fashion_mnist, rows // shrink, "float64")

    def job(name: str, text: str, prepare: Callable[..., Trial], close: float, **more: Any) -> Job:
        on_gpu, peer = max(close, FLOAT32), partial(prepare, "sklearnex")
        contenders = [
            Contender("scikit-learn", partial(prepare, "sklearn"), close),
            *settings.scrygpu(
                partial(prepare, "scrygpu"), cpu_tolerance=close, gpu_tolerance=on_gpu
            ),
        ]
        if name != "kernel-ridge":
            contenders += settings.peer("scikit-learn-intelex", "sklearnex", peer, tolerance=0.1)
        return Job(name, text, contenders, **{"repeats": 1} | more)

    some, curves = images(12_000), Curves(15_000 // shrink, 20)
    yield job("svc", f"SVC.fit on {some}", partial(_fitting, "svm.SVC", {}, some), TO_TOL)
    rows = 10_000 // shrink
    predicting = partial(_predicting, some, rows)
    yield job("svc-predict", f"SVC.predict of {rows:,} rows, from {some}", predicting, FEW_LABELS)
    yield job("svr", f"SVR.fit on {curves}", partial(_fitting, "svm.SVR", {}, curves), TO_TOL)
    small = Digits("float64")
    if not settings.quick:
        yield job("svc-small", f"SVC.fit on {small}", _fitting_digits, TO_TOL, repeats=9)
    few = images(3_000 if not settings.quick else 6_000)
    text = f"GridSearchCV of SVC, 4 values of C x 4 of gamma x 3 folds, on {few}"
    yield job("grid", text, partial(_searching, few), FEW_LABELS * shrink**0.5, on_request=True)
    table = Curves(8_000 // shrink, 20)
    ridge = partial(_fitting, "kernel_ridge.KernelRidge", {"kernel": "rbf"}, table)
    yield job("kernel-ridge", f"KernelRidge(kernel='rbf').fit on {table}", ridge, EXACT)
    if settings.gpu:
        every = images(4_000 if settings.quick else 60_000)
        fitting = partial(_fitting, "svm.SVC", {}, every)
        yield job("svc-large", f"SVC.fit on {every}", fitting, TO_TOL, on_request=True)


def _maker(name: str, package: str, device: str | None, **params: Any) -> Callable[[], Any]:
    module, _, kind = name.partition(".")
    options = {"device": device} if device else {}
    return partial(
        getattr(importlib.import_module(f"{package}.{module}"), kind), **params, **options
    )


def _outputs(model: Any, X: Any) -> Any:
    if hasattr(model, "decision_function"):
        return model.set_params(decision_function_shape="ovo").decision_function(X)
    return model.predict(X)


def _fitting(
    name: str, params: dict[str, Any], data: Data, package: str, device: str | None = None
) -> Trial:
    X, y = replace(data, rows=data.rows + HELD_OUT).load()
    X, make = X.astype(np.float64), _maker(name, package, device, **params)
    return Trial(
        lambda: make().fit(X[: data.rows], y[: data.rows]),
        lambda model: _outputs(model, X[data.rows :]),
    )


def _fitting_digits(package: str, device: str | None = None) -> Trial:
    (X, y), make = Digits("float64").load(), _maker("svm.SVC", package, device)
    return Trial(lambda: make().fit(X, y), lambda model: _outputs(model, X))


def _predicting(data: FashionMNIST, rows: int, package: str, device: str | None = None) -> Trial:
    """scikit-learn and scrygpu have the same model. The answer is the accuracy."""
    X, y = replace(data, rows=data.rows + rows).load()
    make = _maker("svm.SVC", "scrygpu", "cpu") if package != "sklearnex" else None
    model = (make or _maker("svm.SVC", package, None))().fit(X[rows:], y[rows:])
    if make:
        model = model.set_params(device=device) if device else scrygpu.to_sklearn(model)
    return Trial(lambda: model.predict(X[:rows]), lambda labels: [np.mean(labels == y[:rows])])


def _searching(data: FashionMNIST, package: str, device: str | None = None) -> Trial:
    X, y = data.load()
    home = "scrygpu" if device else "sklearn"
    model = _maker("svm.SVC", package, device)()
    search = _maker(
        "model_selection.GridSearchCV", home, None, estimator=model, param_grid=GRID, cv=3
    )
    return Trial(lambda: search().fit(X, y), lambda done: done.cv_results_["mean_test_score"])
