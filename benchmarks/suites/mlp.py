"""MLPClassifier.fit with the default Adam, for a fixed number of epochs, checked by loss curve."""

import io
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import scrygpu
from benchmarks.data import Dataset, Digits, FashionMNIST
from benchmarks.job import Contender, Job, Settings, Trial

# Training magnifies float32's rounding, and the more so the longer it goes on.
TOLERANCE = {"float32": 2e-2, "float64": 1e-9}
LONG_FIT_TOLERANCE = 1e-1


@dataclass(frozen=True)
class Fit:
    data: Dataset
    hidden: tuple[int, ...]
    epochs: int
    time_epochs: bool = False


def jobs(settings: Settings) -> Iterator[Job]:
    quick, folder = settings.quick, settings.fashion_mnist
    for dtype in TOLERANCE:
        fit = Fit(Digits(dtype), (100,), epochs=3 if quick else 200)
        yield _job(f"digits-{dtype}", fit, settings, repeats=4)
    for dtype in TOLERANCE:
        data = FashionMNIST(folder, 400 if quick else 60_000, dtype)
        fit = Fit(data, (256, 128), epochs=2 if quick else 5)
        yield _job(f"fashion-{dtype}", fit, settings, repeats=2 if dtype == "float32" else 1)
    # The weights and moments of idle units decay into denormals after a thousand steps or so.
    data = FashionMNIST(folder, 200 if quick else 10_000, "float32")
    fit = Fit(data, (256, 128), epochs=4 if quick else 50, time_epochs=True)
    yield _job("long-fit", fit, settings, repeats=1)


def _job(name: str, fit: Fit, settings: Settings, repeats: int) -> Job:
    float32 = LONG_FIT_TOLERANCE if fit.time_epochs else TOLERANCE["float32"]
    own_dtype = float32 if fit.data.dtype == "float32" else TOLERANCE["float64"]
    contenders = [
        Contender("scikit-learn", partial(_sklearn, fit), own_dtype),
        *settings.scrygpu(partial(_scrygpu, fit), cpu_tolerance=own_dtype, gpu_tolerance=float32),
        # Its Adam adds epsilon at another point, so float64 agrees no better.
        *settings.torch(partial(_torch, fit), tolerance=float32),
    ]
    return Job(name, f"fit {fit.hidden}, {fit.epochs} epochs of {fit.data}", contenders, repeats)


def _sklearn(fit: Fit) -> Trial:
    return _estimator(fit, MLPClassifier)


def _scrygpu(fit: Fit, device: str) -> Trial:
    return _estimator(fit, partial(scrygpu.MLPClassifier, device=device))


def _estimator(fit: Fit, make: Callable[..., Any]) -> Trial:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = fit.data.load()
    epochs = {"max_iter": fit.epochs, "n_iter_no_change": fit.epochs}
    model = partial(make, fit.hidden, random_state=0, verbose=fit.time_epochs, **epochs)
    return _trial(fit, lambda: model().fit(X, y).loss_curve_)


def _torch(fit: Fit, device: str) -> Trial:
    from benchmarks import torch_mlp

    train = partial(torch_mlp.fit, *fit.data.load(), fit.hidden, fit.epochs, device)
    return _trial(fit, partial(train, verbose=fit.time_epochs))


def _trial(fit: Fit, train: Callable[[], list[float]]) -> Trial:
    if not fit.time_epochs:
        return Trial(train)

    def run() -> tuple[list[float], EpochClock]:
        with redirect_stdout(EpochClock()) as clock:
            return train(), clock

    return Trial(run, lambda outcome: outcome[0], lambda outcome: outcome[1].notes())


class EpochClock(io.TextIOBase):
    """Times the epochs of one unbroken fit by the lines that `verbose=True` prints."""

    def __init__(self) -> None:
        self._ends: list[float] = []

    def write(self, text: str) -> int:
        if text.startswith("Iteration"):
            self._ends.append(time.perf_counter())
        return len(text)

    def notes(self) -> dict[str, float]:
        milliseconds = np.diff(self._ends) * 1000
        fifth = max(1, len(milliseconds) // 5)
        early, late = np.median(milliseconds[:fifth]), np.median(milliseconds[-fifth:])
        return {"early epoch (ms)": early, "late epoch (ms)": late, "late/early": late / early}
