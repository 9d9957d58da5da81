"""TabularMLPClassifier.fit, checked by its log loss on further rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import scrygpu
from benchmarks.data import NoisyTable
from benchmarks.job import Contender, Job, Settings, Trial

HELD_OUT = 2_000
OTHER_DRAWS, OTHER_MODEL = 0.05, 0.3


def jobs(settings: Settings) -> Iterator[Job]:
    data, params = NoisyTable(5_000, 30), {"random_state": 0}
    if settings.quick:
        data, params = NoisyTable(200, 6), params | {"n_estimators": 2, "max_iter": 1}
    else:
        ours = partial(_scrygpu, data, params)
        contenders = [
            Contender("scikit-learn's boosting", partial(_boosting, data), OTHER_MODEL),
            *settings.scrygpu(ours, cpu_tolerance=OTHER_MODEL, gpu_tolerance=OTHER_MODEL),
        ]
        yield Job("defaults", f"TabularMLPClassifier().fit on {data}", contenders, repeats=1)
        # One cycle is the same work for all, however their members would stop.
        params = params | {"max_iter": 15}
    ours = partial(_scrygpu, data, params)
    contenders = [
        *settings.torch(partial(_torch, data, params), tolerance=OTHER_DRAWS),
        *settings.scrygpu(ours, cpu_tolerance=OTHER_DRAWS, gpu_tolerance=OTHER_DRAWS),
    ]
    yield Job(
        "one-cycle", f"its first {params['max_iter']} epochs on {data}", contenders, repeats=3
    )


def _boosting(data: NoisyTable) -> Trial:
    return _trial(
        data, partial(HistGradientBoostingClassifier, early_stopping=True, random_state=0)
    )


def _scrygpu(data: NoisyTable, params: dict[str, Any], device: str) -> Trial:
    return _trial(data, partial(scrygpu.TabularMLPClassifier, **params, device=device))


def _torch(data: NoisyTable, params: dict[str, Any], device: str) -> Trial:
    from benchmarks.torch_tabular import Ensemble

    return _trial(data, partial(Ensemble, scrygpu.TabularMLPClassifier(**params), device))


def _trial(data: NoisyTable, make: Callable[[], Any]) -> Trial:
    X, y = replace(data, rows=data.rows + HELD_OUT).load()
    return Trial(
        lambda: make().fit(X[: data.rows], y[: data.rows]),
        lambda model: [log_loss(y[data.rows :], model.predict_proba(X[data.rows :]))],
    )
