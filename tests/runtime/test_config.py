import threading

import joblib
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_validate

import scrygpu
from scrygpu import config_context, get_config, set_config
from support import run_python

DEFAULTS = {"device": "auto", "strict": False, "memory_limit": None, "thresholds": {}}


def test_contexts_nest_and_unwind():
    with config_context(device="cpu", memory_limit=1e9):
        with config_context(memory_limit=None):
            set_config(strict=True)
            assert get_config() == DEFAULTS | {"device": "cpu", "strict": True}
        assert get_config() == DEFAULTS | {"device": "cpu", "memory_limit": 10**9}
    assert get_config() == DEFAULTS


def test_other_threads_neither_see_a_context_nor_leak_their_settings():
    seen = []

    def work():
        seen.append(get_config()["device"])
        set_config(strict=True)

    with config_context(device="cpu"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert seen == ["auto"]
    assert get_config() == DEFAULTS


def test_set_config_on_the_main_thread_sets_the_process():
    code = """
        import concurrent.futures, scrygpu
        scrygpu.set_config(device="cpu")
        print(concurrent.futures.ThreadPoolExecutor().submit(scrygpu.get_config).result()["device"])
    """
    assert run_python(code) == "cpu\n"


def test_the_environment_sets_the_default_device(monkeypatch):
    monkeypatch.setenv("SCRYGPU_DEVICE", "gpu:1")
    assert get_config()["device"] == "gpu:1"
    with config_context(device="cpu"):
        assert get_config()["device"] == "cpu"
    monkeypatch.setenv("SCRYGPU_DEVICE", "cuda")
    with pytest.raises(ValueError, match="SCRYGPU_DEVICE must be"):
        get_config()


@pytest.mark.parametrize(
    "bad",
    [
        {"device": "gpu:-1"},
        {"device": None},
        {"strict": "yes"},
        {"memory_limit": 0},
        {"memory_limit": "1GB"},
        {"thresholds": 5},
        {"thresholds": {"matmull": 1}},
        {"thresholds": {"matmul": -1}},
        {"devise": "cpu"},
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        set_config(**{"strict": True} | bad)
    assert get_config() == DEFAULTS


@pytest.mark.parametrize("pool", ["loky", "threading"])
def test_settings_reach_joblib_workers_and_leave_with_the_task(pool):
    def settings_in_workers():
        return joblib.Parallel(2, backend=pool)(joblib.delayed(get_config)() for _ in range(9))

    changes = {"device": "cpu", "strict": True, "memory_limit": 99, "thresholds": {"mlp": 1}}
    with config_context(**changes):
        assert settings_in_workers() == [changes] * 9
    assert settings_in_workers() == [DEFAULTS] * 9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("pool", ["loky", "threading"])
@pytest.mark.slow
def test_settings_reach_scikit_learns_workers(gpu, pool):
    model = scrygpu.MLPClassifier((4,), max_iter=1)
    with config_context(device="gpu"), joblib.parallel_config(backend=pool):
        results = cross_validate(
            model, *load_iris(return_X_y=True), n_jobs=2, return_estimator=True
        )
    assert [fitted.device_ for fitted in results["estimator"]] == ["gpu"] * 5
