"""Random forests and extra trees: fits, checked by their scores on held-out rows, and predictions.

Every contender has ``n_jobs=-1``.
"""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import scrygpu
from benchmarks.data import Curves, FashionMNIST, NoisyTable
from benchmarks.job import Contender, Job, Settings, Trial

HELD_OUT = 5_000
# Other draws move a score as another seed does. Threads add up scikit-learn's trees in any order.
OTHER_DRAWS, FEW_TREES, EXACT = 2e-2, 0.3, 1e-12


Table = FashionMNIST | NoisyTable | Curves


def jobs(settings: Settings) -> Iterator[Job]:
    trees, shrink = (3, 100) if settings.quick else (100, 1)
    images = FashionMNIST(settings.fashion_mnist, 55_000 // shrink, "float32")
    curves = Curves(50_000 // shrink, 20)
    fits: dict[str, tuple[str, Table]] = {
        "fashion": ("RandomForestClassifier", images),
        "regression": ("RandomForestRegressor", curves),
        "extra-fashion": ("ExtraTreesClassifier", images),
        "extra-regression": ("ExtraTreesRegressor", curves),
    }
    if settings.gpu:
        fits["large"] = ("RandomForestClassifier", NoisyTable(200_000 // shrink, 128))
    close = FEW_TREES if settings.quick else OTHER_DRAWS
    for job, (name, data) in fits.items():
        fit = partial(_fitting, name, data, trees)
        yield Job(
            job,
            f"{name}({trees}, n_jobs=-1).fit on {data}",
            [
                Contender("scikit-learn", partial(fit, "sklearn"), close),
                *settings.scrygpu(
                    partial(fit, "scrygpu"), cpu_tolerance=close, gpu_tolerance=close
                ),
                *settings.peer(
                    "scikit-learn-intelex", "sklearnex", partial(fit, "sklearnex"), tolerance=close
                ),
            ],
            repeats=1,
        )
    for job, rows in {"predict": curves.rows, "predict-one-row": 1}.items():
        predict = partial(_predicting, curves, trees, rows)
        yield Job(
            job,
            f"predict of {rows:,} rows by {trees} whole trees, from {curves}",
            [
                Contender("scikit-learn", partial(predict, None), EXACT),
                *settings.scrygpu(predict, cpu_tolerance=EXACT, gpu_tolerance=EXACT),
            ],
            repeats=3,
        )


def _fitting(name: str, data: Table, trees: int, package: str, device: str | None = None) -> Trial:
    X, y = replace(data, rows=data.rows + HELD_OUT).load()
    kind = getattr(importlib.import_module(f"{package}.ensemble"), name)
    options: dict[str, Any] = {"device": device} if device else {}
    make = partial(kind, trees, n_jobs=-1, random_state=0, **options)
    return Trial(
        lambda: make().fit(X[: data.rows], y[: data.rows]),
        lambda model: [model.score(X[data.rows :], y[data.rows :])],
    )


def _predicting(data: Curves, trees: int, rows: int, device: str | None) -> Trial:
    """Every contender has the same trees, grown on other rows."""
    X, y = replace(data, rows=2 * data.rows).load()
    ours = scrygpu.RandomForestRegressor(trees, n_jobs=-1, random_state=0, device="cpu")
    ours.fit(X[data.rows :], y[data.rows :])
    model = ours.set_params(device=device) if device else ours.to_sklearn()
    return Trial(lambda: model.predict(X[:rows]), lambda values: values[:HELD_OUT])
