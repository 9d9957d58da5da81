"""A search on a real Dask cluster: two worker processes, each with its own adapter."""

import os
import time
from functools import partial

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import scrygpu
from scrygpu._runtime.gpu import is_open

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

X, y = load_digits(return_X_y=True)
X = (X / 16).astype(np.float32)
RATES = {"learning_rate_init": [0.001, 0.003, 0.01, 0.03]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    if len(scrygpu.devices()) < 2:
        pytest.skip("There are fewer than two adapters.")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    folder = str(tmp_path_factory.mktemp("dask"))
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=0, local_directory=folder, scheduler_kwargs=scheduler, **options
    ) as cluster:
        for device in ("gpu:0", "gpu:1"):
            spec = cluster.new_spec["options"] | {"env": {"SCRYGPU_DEVICE": device}}
            cluster.worker_spec[device] = cluster.new_spec | {"options": spec}
        cluster.scale(2)
        with Client(cluster) as client:
            client.wait_for_workers(2, timeout=60)
            yield client


def likelihood(model, X, y):
    return model.predict_proba(X)[np.arange(len(y)), y].mean()


def meet(folder):
    """Hold each worker until the other has a batch too, so that neither can take them all."""
    (folder / f"worker-{os.getpid()}").touch()
    deadline = time.monotonic() + 60
    while len(list(folder.glob("worker-*"))) < 2:
        assert time.monotonic() < deadline, "only one worker got a batch"
        time.sleep(0.02)


def witness(folder, model, X, y):
    meet(folder)
    with scrygpu.profile() as p:
        score = likelihood(model, X, y)
    assert model.device_ == "gpu"
    assert p.dispatches
    (opened,) = (adapter.index for adapter in scrygpu.devices() if is_open(adapter))
    assert os.environ["SCRYGPU_DEVICE"] == f"gpu:{opened}"
    return {"score": score, "adapter": opened, "limit": scrygpu.get_config()["memory_limit"]}


def end_one_worker(folder, model, X, y):
    assert model.device_ == "gpu"
    meet(folder)
    try:
        (folder / "ended").touch(exist_ok=False)
    except FileExistsError:
        return likelihood(model, X, y)
    os._exit(1)


def search(scoring, n_jobs):
    model = scrygpu.MLPClassifier((8,), max_iter=3, random_state=0)
    options = {"cv": 3, "refit": False, "error_score": "raise"}
    search = scrygpu.GridSearchCV(model, RATES, scoring=scoring, n_jobs=n_jobs, **options)
    return search.fit(X, y).cv_results_


def splits(results, metric="score"):
    return np.array([results[f"split{fold}_test_{metric}"] for fold in range(3)])


def test_each_worker_trains_a_batch_on_its_own_adapter(client, tmp_path):
    with (
        joblib.parallel_config(backend="dask"),
        scrygpu.config_context(memory_limit=2**28),
        get_task_stream(client) as tasks,
    ):
        found = search(partial(witness, tmp_path), n_jobs=-1)
    adapters, fits = np.unique(splits(found, "adapter"), return_counts=True)
    assert list(adapters) == [0, 1]
    assert list(fits) == [6, 6]
    assert len(tasks.data) == 2
    assert (splits(found, "limit") == 2**28).all()
    assert_allclose(splits(found), splits(search(likelihood, n_jobs=1)), rtol=1e-4)


def test_losing_a_worker_changes_no_result(client, tmp_path):
    before = set(client.run(os.getpid).values())
    with joblib.parallel_config(backend="dask"):
        found = search(partial(end_one_worker, tmp_path), n_jobs=-1)
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1
    expected = search(likelihood, n_jobs=1)
    assert_allclose(splits(found), splits(expected), rtol=1e-4)
    assert_array_equal(found["rank_test_score"], expected["rank_test_score"])
