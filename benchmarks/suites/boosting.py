"""Histogram gradient boosting: a fit, checked by its loss on held-out rows, and a prediction."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn import ensemble
from sklearn.metrics import log_loss

import scrygpu
from benchmarks.data import NoisyTable
from benchmarks.job import Contender, Job, Settings, Trial

FEATURES, LEAVES, HELD_OUT = 50, 31, 20_000
# Nearly tied gains can give other trees. XGBoost also has its own bins and limits on a leaf.
TOLERANCE, ROUGH = 1e-2, 5e-2
EXACT = 1e-15


def jobs(settings: Settings) -> Iterator[Job]:
    # Without a GPU both contenders run scikit-learn's code, and a smaller fit shows that.
    rows, trees = (2_000_000, 100) if settings.gpu else (200_000, 50)
    if settings.quick:
        rows, trees = 5_000, 3
    data = NoisyTable(rows, FEATURES)
    on_device = partial(_scrygpu, data, trees)
    yield Job(
        "binary",
        f"{trees} trees of {LEAVES} leaves on {data}",
        [
            Contender("scikit-learn", partial(_sklearn, data, trees), TOLERANCE),
            *settings.scrygpu(on_device, cpu_tolerance=TOLERANCE, gpu_tolerance=TOLERANCE),
            *settings.peer("XGBoost", "xgboost", partial(_xgboost, data, trees), tolerance=ROUGH),
        ],
        repeats=1,
    )
    predict = partial(_predicting, data, trees)
    yield Job(
        "predict",
        f"predict_proba by {trees} trees of {LEAVES} leaves on {data}",
        [
            Contender("scikit-learn", partial(predict, None), EXACT),
            *settings.scrygpu(predict, cpu_tolerance=EXACT, gpu_tolerance=EXACT),
        ],
        repeats=3,
    )


def _options(trees: int) -> dict[str, Any]:
    return {"max_iter": trees, "max_leaf_nodes": LEAVES, "early_stopping": False, "random_state": 0}


def _trial(data: NoisyTable, make: Any) -> Trial:
    X, y = data.load()
    X_test, y_test = NoisyTable(HELD_OUT, data.features, seed=1).load()
    return Trial(
        lambda: make().fit(X, y), lambda model: [log_loss(y_test, model.predict_proba(X_test))]
    )


def _sklearn(data: NoisyTable, trees: int) -> Trial:
    return _trial(data, partial(ensemble.HistGradientBoostingClassifier, **_options(trees)))


def _scrygpu(data: NoisyTable, trees: int, device: str) -> Trial:
    make = partial(scrygpu.HistGradientBoostingClassifier, **_options(trees), device=device)
    plain = _trial(data, make)
    if device == "cpu":
        return plain

    def run() -> Any:
        with scrygpu.profile() as profile:
            return plain.run(), profile

    def notes(outcome: Any) -> dict[str, float]:
        """The one upload of the table is shared out among the trees."""
        _, profile = outcome
        counters = ("dispatches", "readbacks", "bytes_uploaded", "bytes_downloaded")
        per_tree = {f"{name} per tree": getattr(profile, name) / trees for name in counters}
        cells = data.rows * data.features
        return per_tree | {"device bytes per cell": profile.peak_device_bytes / cells}

    return Trial(run, lambda outcome: plain.answer(outcome[0]), notes)


def _predicting(data: NoisyTable, trees: int, device: str | None) -> Trial:
    """Every contender has the trees that scikit-learn grows on the first rows."""
    X, y = data.load()
    ours = scrygpu.HistGradientBoostingClassifier(**_options(trees), device="cpu")
    ours.fit(X[:HELD_OUT], y[:HELD_OUT])
    model = ours.set_params(device=device) if device else ours.to_sklearn()
    return Trial(lambda: model.predict_proba(X), lambda chances: chances[:HELD_OUT, 1])


def _xgboost(data: NoisyTable, trees: int) -> Trial:
    """On the CPU, set as near to scikit-learn's defaults as it goes."""
    import xgboost

    growth = {"grow_policy": "lossguide", "max_leaves": LEAVES, "max_depth": 0}
    # Twenty rows of a balanced binary problem have a hessian of about five.
    leaves = {"learning_rate": 0.1, "reg_lambda": 0, "min_child_weight": 5}
    options = {"n_estimators": trees, "tree_method": "hist", "max_bin": 255}
    return _trial(data, partial(xgboost.XGBClassifier, **options, **growth, **leaves))
