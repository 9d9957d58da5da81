"""MLPClassifier.predict_proba from host arrays to host arrays, with one set of weights for all."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

import scrygpu
from benchmarks.data import FashionMNIST
from benchmarks.job import Contender, Job, Settings, Trial

HIDDEN = (256, 128)
TOLERANCE = 1e-4


def jobs(settings: Settings) -> Iterator[Job]:
    data = FashionMNIST(settings.fashion_mnist, 400 if settings.quick else 60_000, "float32")
    yield Job(
        "mlp",
        f"predict_proba {HIDDEN} on {data}",
        [
            Contender("scikit-learn", partial(_sklearn, data), TOLERANCE),
            *settings.scrygpu(
                partial(_scrygpu, data), cpu_tolerance=TOLERANCE, gpu_tolerance=TOLERANCE
            ),
            *settings.torch(partial(_torch, data), tolerance=TOLERANCE),
        ],
        repeats=5,
    )


def _fitted(model: Any, X: NDArray[Any], y: NDArray[Any]) -> Any:
    """One step gives a model its shape; seeded weights then make it equal to every other."""
    model.partial_fit(X[:10], y[:10], classes=np.unique(y))
    rng = np.random.default_rng(0)
    for parameter in model.coefs_ + model.intercepts_:
        parameter[...] = rng.normal(scale=0.1, size=parameter.shape)
    return model


def _sklearn(data: FashionMNIST) -> Trial:
    X, y = data.load()
    return Trial(partial(_fitted(MLPClassifier(HIDDEN), X, y).predict_proba, X))


def _scrygpu(data: FashionMNIST, device: str) -> Trial:
    X, y = data.load()
    # Fitted on the CPU, so that it is the cold run that starts the device.
    model = _fitted(scrygpu.MLPClassifier(HIDDEN, device="cpu"), X, y).set_params(device=device)
    return Trial(partial(model.predict_proba, X))


def _torch(data: FashionMNIST, device: str) -> Trial:
    from benchmarks import torch_mlp

    X, y = data.load()
    model = _fitted(MLPClassifier(HIDDEN), X, y)
    layers = cache(partial(torch_mlp.upload, model.coefs_, model.intercepts_, device))
    return Trial(lambda: torch_mlp.predict_proba(layers(), X, device))
