"""Fits that carry state, and a way to run a scenario in a process of its own."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import scrygpu as sg
from benchmarks.estimators import TABLE
from estimator_cases import Case
from scrygpu._compat.registry import REGISTRY
from scrygpu._runtime import adapters
from scrygpu._runtime.gpu import open_device
from support import run_python

FAMILIES = {"linear"} | {entry.threshold for entry in REGISTRY.values() if entry.threshold}


def in_subprocess(scenario, *args, env=None, timeout=600):
    """Call a module's function in a new interpreter, so that an abort or a hang fails one test."""
    here = Path(__file__).parent
    path = os.pathsep.join([*map(str, [here, *here.parents[:2]]), os.environ.get("PYTHONPATH", "")])
    name = scenario.__name__
    code = f"from {scenario.__module__} import {name}; {name}(*{args!r}); print('done')"
    out = run_python(code, env={"PYTHONPATH": path} | (env or {}), timeout=timeout)
    assert out.endswith("done\n"), out


def let_auto_pick_the_gpu():
    """From here on "auto" gives every job that has a kernel to the best adapter."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    sg.set_config(thresholds=dict.fromkeys(FAMILIES, 0))
    if sg.devices() and sg.devices()[0].kind == "software":
        adapter, native = adapters._found[0]
        adapters._found[0] = replace(adapter, kind="integrated"), native


def the_gpu():
    return open_device(sg.devices()[0])


def mlp(**options):
    return TABLE["MLPClassifier"].make(**options)


def generator():
    return np.random.RandomState(0)


CARRYING_STATE = {
    "MLP warm start": Case(lambda: mlp(warm_start=True, early_stopping=True)),
    "MLP partial_fit": Case(lambda: mlp(random_state=generator()), method="partial_fit"),
    "MLP partial_fit by SGD": Case(
        lambda: TABLE["MLPRegressor"].make(solver="sgd", learning_rate="invscaling"),
        "partial_fit",
    ),
    "KMeans with a generator": Case(lambda: sg.KMeans(3, max_iter=3, random_state=generator())),
    "logistic warm start": Case(lambda: sg.LogisticRegression(C=0.01, tol=1e-6, warm_start=True)),
    "boosting warm start": Case(
        lambda: TABLE["HistGradientBoostingRegressor"].make(
            warm_start=True, early_stopping=True, max_features=0.5, random_state=generator()
        ),
    ),
    "search of neighbours": Case(
        lambda: sg.GridSearchCV(sg.KNeighborsClassifier(), {"n_neighbors": [3, 9]}, cv=2)
    ),
    "search of lone fits": Case(
        lambda: sg.GridSearchCV(sg.KMeans(max_iter=2, random_state=0), {"n_clusters": [2, 3]}, cv=2)
    ),
}
"""Fits that build on an earlier one, draw from a generator, or stand among others."""
