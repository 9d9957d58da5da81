"""Grid searches with their refit, and cross-validation, checked by their scores."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn import linear_model, model_selection, neighbors, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import scrygpu
from benchmarks.data import Dataset, Digits, FashionMNIST, Texts
from benchmarks.job import Contender, Job, Settings, Trial

# The scores are accuracies, so rounding shows as a few rows that change class.
TOLERANCE = {"float32": 1e-2, "float64": 1e-9}
# scikit-learn's float32 distances can swap two neighbours that are all but tied.
NEIGHBORS_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Search:
    data: Dataset
    estimator: str
    options: dict[str, Any]
    grid: dict[str, list[Any]]
    folds: int = 3

    def __str__(self) -> str:
        candidates = len(model_selection.ParameterGrid(self.grid))
        return f"{candidates} candidates x {self.folds} folds"


def jobs(settings: Settings) -> Iterator[Job]:
    quick = settings.quick
    epochs = 2 if quick else 30
    mlp = {"hidden_layer_sizes": (32,), "random_state": 0}
    mlp |= {"max_iter": epochs, "n_iter_no_change": epochs}
    alphas = [1e-4] if quick else [1e-4, 1e-3, 1e-2, 1e-1]
    grid = {"learning_rate_init": [1e-3, 3e-3, 1e-2], "alpha": alphas}
    # With an adapter, a quick run reaches the MLP's batches through the hundred fits.
    quick_dtypes = [] if settings.gpu else ["float32"]
    for dtype in quick_dtypes if quick else TOLERANCE:
        search = Search(Digits(dtype), "MLPClassifier", mlp, grid)
        text = f"{search} of a (32,) MLP, {epochs} epochs of {search.data}"
        contenders = _contenders(search, settings, TOLERANCE[dtype], TOLERANCE["float32"])
        yield Job(f"mlp-{dtype}", text, contenders, repeats=1)

    data = FashionMNIST(settings.fashion_mnist, 150 if quick else 6_000, "float32")
    grid = {"n_neighbors": [3] if quick else [1, 3, 5, 9, 15], "weights": ["uniform", "distance"]}
    search = Search(data, "KNeighborsClassifier", {}, grid)
    contenders = _contenders(search, settings, NEIGHBORS_TOLERANCE, NEIGHBORS_TOLERANCE)
    yield Job("neighbors", f"{search} of kNN on {data}", contenders, repeats=1)

    texts, strengths = Texts(60 if quick else 10_000), np.logspace(-2, 2, 2 if quick else 8)
    prepare = partial(_tfidf, texts, strengths)
    yield Job(
        "tfidf",
        f"{len(strengths)} values of C x 3 folds of TF-IDF and LogisticRegression, on {texts}",
        [
            Contender("scikit-learn", partial(prepare, model_selection.GridSearchCV)),
            Contender("scrygpu cpu", partial(prepare, scrygpu.GridSearchCV)),
        ],
        repeats=1,
        shares_processes=quick,
    )

    digits, tolerance = Digits("float32"), TOLERANCE["float32"]
    folds = partial(_cross_val_score, digits, mlp)
    yield Job(
        "cross-val-score",
        f"5 folds of a (32,) MLP, {epochs} epochs of {digits}",
        [
            Contender("scikit-learn", partial(folds, None), tolerance),
            *settings.scrygpu(folds, cpu_tolerance=tolerance, gpu_tolerance=tolerance),
        ],
        repeats=1 if quick else 3,
        shares_processes=quick,
    )

    if settings.gpu:
        yield _hundred_fits(mlp, settings)


def _tfidf(texts: Texts, strengths: Any, kind: Any) -> Trial:
    """Both searches get scikit-learn's own pipeline, so their scores must be equal."""
    X, y = texts.load()
    model = make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression(max_iter=1000))
    search = kind(model, {"logisticregression__C": strengths}, cv=3, error_score="raise")
    return Trial(lambda: search.fit(X, y).cv_results_["mean_test_score"])


def _cross_val_score(data: Dataset, options: dict[str, Any], device: str | None) -> Trial:
    """With no device, it is scikit-learn's function and network."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    if device is None:
        call, model = model_selection.cross_val_score, neural_network.MLPClassifier(**options)
    else:
        call, model = scrygpu.cross_val_score, scrygpu.MLPClassifier(**options, device=device)
    return Trial(partial(call, model, *data.load(), error_score="raise"))


def _contenders(
    search: Search, settings: Settings, on_cpu: float, on_gpu: float
) -> list[Contender]:
    # Starting worker processes would take most of a quick run.
    counts = [1] if settings.quick else [1, -1]
    return [
        *(
            Contender(f"scikit-learn n_jobs={n}", partial(_sklearn, search, n), on_cpu)
            for n in counts
        ),
        *settings.scrygpu(partial(_scrygpu, search), cpu_tolerance=on_cpu, gpu_tolerance=on_gpu),
    ]


def _hundred_fits(mlp: dict[str, Any], settings: Settings) -> Job:
    """A speed-up of 1 or more means that a search's 100 fits take no longer than 3 plain ones."""
    rates = np.geomspace(1e-3, 1e-2, 1 if settings.quick else 5).tolist()
    grid = {"learning_rate_init": rates, "alpha": [1e-4, 1e-3, 1e-2, 1e-1]}
    search = Search(Digits("float32"), "MLPClassifier", mlp, grid, folds=5)
    on_gpu = {"tolerance": TOLERANCE["float32"], "shaders": True, "software": settings.software}
    return Job(
        "mlp-100-fits",
        f"{search} of a (32,) MLP against 3 plain fits, both on the adapter, on {search.data}",
        [
            Contender("3 plain fits", partial(_plain_fits, search, settings.gpu), **on_gpu),
            Contender("the search", partial(_first_folds, search, settings.gpu), **on_gpu),
        ],
        repeats=3,
    )


def _sklearn(search: Search, n_jobs: int) -> Trial:
    # loky tidies up after this process is killed, and need not say so.
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    module = neural_network if search.estimator == "MLPClassifier" else neighbors
    model = getattr(module, search.estimator)(**search.options)
    return _trial(search, partial(model_selection.GridSearchCV, model, n_jobs=n_jobs))


def _scrygpu(search: Search, device: str, refit: bool = True) -> Trial:
    model = getattr(scrygpu, search.estimator)(**search.options, device=device)
    return _trial(search, partial(scrygpu.GridSearchCV, model, refit=refit))


def _trial(search: Search, make: Any) -> Trial:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = search.data.load()
    options = {"cv": search.folds, "error_score": "raise"}

    def run() -> dict[str, Any]:
        # This process is killed at the end, and its workers would outlive it.
        with joblib.parallel_config("loky", initializer=_end_with, initargs=(os.getpid(),)):
            return make(search.grid, **options).fit(X, y).cv_results_

    return Trial(run, lambda results: results["mean_test_score"])


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _first_folds(search: Search, device: str) -> Trial:
    """The search's 100 fits and no refit, checked by the three scores of the plain fits."""
    run = _scrygpu(search, device, refit=False).run
    return Trial(run, lambda results: [results[f"split{i}_test_score"][0] for i in range(3)])


def _plain_fits(search: Search, device: str) -> Trial:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = search.data.load()
    first = model_selection.ParameterGrid(search.grid)[0]
    make = partial(scrygpu.MLPClassifier, **search.options, **first, device=device)
    folds = list(model_selection.StratifiedKFold(search.folds).split(X, y))[:3]
    return Trial(
        lambda: [make().fit(X[train], y[train]) for train, _ in folds],
        lambda models: [
            m.score(X[test], y[test]) for m, (_, test) in zip(models, folds, strict=True)
        ],
    )
