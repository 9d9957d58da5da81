"""Every estimator with no driver, in a forked child, in threads, and under Ctrl-C."""

import inspect
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from fault_support import in_subprocess, let_auto_pick_the_gpu
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import scrygpu as sg
from estimator_cases import ANSWERING, ESTIMATORS, Data, answer, assert_close, summary
from scrygpu._algorithms.least_squares import streaming
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._algorithms.neighbors.scaling import Points
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime.cpu import CpuDevice
from scrygpu._runtime.driver import Driver
from support import NO_DRIVER

pytestmark = pytest.mark.usefixtures("gpu")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or Linux's loaders")
EARLIER, DATA = Data.of(250, seed=1), Data.of(300)


def without_a_driver():
    let_auto_pick_the_gpu()
    warnings.simplefilter("error", sg.FallbackWarning)
    for name, case in ESTIMATORS.items():
        model = case.fitted(DATA)
        found = answer(model, DATA.X)
        with sg.config_context(device="cpu"):
            assert_array_equal(found, answer(case.fitted(DATA), DATA.X), name)
        with sg.config_context(device="gpu"):
            # A search reports that all its fits failed, and why.
            kind = ValueError if hasattr(model, "cv_results_") else sg.DeviceError
            with pytest.raises(kind, match="mesa-vulkan-drivers"):
                case.fit(model, EARLIER)
            if any(hasattr(model, method) for method in ANSWERING):
                with pytest.warns(sg.FallbackWarning, match="No GPU adapter"):
                    assert_array_equal(answer(model, DATA.X), found, name)


@linux_only
@pytest.mark.slow
def test_with_no_driver():
    in_subprocess(without_a_driver, env=NO_DRIVER)


def forked_beside_a_busy_thread():
    let_auto_pick_the_gpu()
    models = {name: case.fitted(DATA) for name, case in ESTIMATORS.items()}
    expected = {name: answer(model, DATA.X) for name, model in models.items()}
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            answer(models["KNeighborsRegressor"], DATA.X)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        children = []
        for _ in range(2):
            if (child := os.fork()) == 0:
                break
            children.append(child)
        if child:
            statuses = [os.waitpid(child, 0)[1] for child in children]
            stop.set()
            busy.result()
            assert statuses == [0, 0]
    if child:
        assert_array_equal(answer(models["KMeans"], DATA.X), expected["KMeans"])
        return
    signal.alarm(120)
    device = "gpu" if children else "auto"
    warnings.simplefilter("ignore" if device == "gpu" else "error", sg.FallbackWarning)
    with sg.config_context(device=device), sg.profile() as p:
        for name in expected:
            assert_close(answer(models.pop(name), DATA.X), expected[name], name)
    assert p.dispatches == 0
    assert ESTIMATORS["KMeans"].fitted(DATA).device_ == "cpu"
    sys.exit(0)


@linux_only
@pytest.mark.slow
def test_a_forked_child_predicts_on_the_cpu_and_exits_cleanly():
    in_subprocess(forked_beside_a_busy_thread)


def eight_threads():
    let_auto_pick_the_gpu()
    sg.set_config(strict=True)
    sys.setswitchinterval(1e-4)
    inputs = [Data.of(40 + 7 * seed, seed).X for seed in range(8)]
    for name, case in ESTIMATORS.items():
        model = case.fitted(DATA)
        expected = [answer(model, X) for X in inputs]
        # A copy has nothing on the device yet, so the threads race to put it there.
        shared, start = pickle.loads(pickle.dumps(model)), threading.Barrier(8)

        def ask(X, shared=shared, start=start):
            start.wait()
            return [answer(shared, X) for _ in range(3)]

        with sg.profile() as p, ThreadPoolExecutor(8) as pool:
            for found, own in zip(pool.map(ask, inputs), expected, strict=True):
                assert_array_equal(found, [own] * 3, name)
        assert (p.dispatches > 0) == case.answers_on_gpu, name


@pytest.mark.slow
def test_eight_threads_predict_with_one_model():
    in_subprocess(eight_threads)


def interrupted(call, moment):
    """Press Ctrl-C at this call of a Python function. Return whether it came, and the calls."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        # A trace function is also called as a generator is discarded, where no signal is handled.
        ours = frame.f_globals.get("__name__", "").startswith("scrygpu.")
        if ours and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            calls += 1
            if calls == moment:
                signal.raise_signal(signal.SIGINT)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            sys.settrace(count)
            call()
        except KeyboardInterrupt:
            return "raised", calls
        finally:
            sys.settrace(None)
    kept = any("interrupted by user" in str(w.message) for w in caught)
    return "kept" if kept else None, calls


def ctrl_c_in_every_estimator(presses):
    let_auto_pick_the_gpu()
    sg.set_config(strict=True)
    rng = np.random.default_rng(0)
    for name, case in ESTIMATORS.items():
        earlier = pickle.dumps(case.fitted(EARLIER))
        before = summary(pickle.loads(earlier), DATA.X)
        model = pickle.loads(earlier)
        expected = answer(case.fit(model, DATA), DATA.X)
        after = summary(model, DATA.X)

        def work(case=case):
            answer(case.fit(model, DATA), DATA.X)  # noqa: B023 (the latest one is meant)

        calls = interrupted(work, None)[1]
        for moment in rng.integers(1, 0.95 * calls, presses):
            model = pickle.loads(earlier)
            outcome, made = interrupted(work, moment)
            # A run whose waits took fewer polls may end before its moment comes.
            assert outcome or made < moment, (name, moment)
            if outcome == "raised":
                left = summary(model, DATA.X)
                assert np.array_equal(left, before) or np.array_equal(left, after), (name, moment)
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert_array_equal(answer(case.fitted(DATA), DATA.X), expected, name)


@pytest.mark.slow
def test_ctrl_c_is_never_lost_and_leaves_a_whole_model():
    in_subprocess(ctrl_c_in_every_estimator, 10)


def ctrl_c_in_threaded_work():
    threadpool_limits(2)
    data, main = Data.of(2**17, width=32), threading.main_thread()
    pieces, pressed = [], threading.Lock()

    def slowed(function):
        def call(*args):
            if threading.current_thread() is not main:
                pieces.append(None)
                if len(pieces) > 4 and pressed.acquire(blocking=False):
                    signal.pthread_kill(main.ident, signal.SIGINT)
                time.sleep(0.02)
            return function(*args)

        return call

    streaming._CACHED_BLOCK, streaming._TALLEST_BLOCK = 512, 16
    total = streaming._total
    streaming._total = lambda terms: total(map(slowed(lambda term: term), terms))
    Points.__getitem__ = slowed(Points.__getitem__)
    CpuDevice.run = slowed(CpuDevice.run)
    # Compiled steps look for Ctrl-C in the same loop, but would do this job in a few pieces.
    Trainer._change_to_compiled_steps = lambda _: None
    near = sg.NearestNeighbors(device="cpu").fit(data.X)
    net = sg.MLPRegressor(hidden_layer_sizes=(2,), batch_size=1, max_iter=1, device="cpu")
    models = sg.Ridge(device="cpu"), sg.LinearRegression(device="cpu"), sg.PCA(2, device="cpu")
    for job in (
        *(partial(m.fit, data.X, data.values) for m in (*models, sg.GridSearchCV(net, {}, cv=2))),
        partial(near.kneighbors, data.X[:512]),
        partial(near.radius_neighbors, data.X[:512], 0.1),
    ):
        pieces.clear()
        with pytest.raises(KeyboardInterrupt):
            job()
        pressed.release()
        # Each job has 128 pieces or more, and in a second two threads get through at most 100.
        assert len(pieces) < 100, job


@linux_only
@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_threads_to_finish_their_shares():
    in_subprocess(ctrl_c_in_threaded_work)


def ctrl_c_at_each_compile():
    let_auto_pick_the_gpu()
    compile_shader, seen = Driver._compile, set()

    def press_and_compile(driver, code):
        if code not in seen:
            seen.add(code)
            signal.raise_signal(signal.SIGINT)
        return compile_shader(driver, code)

    Driver._compile, case = press_and_compile, ESTIMATORS["KMeans"]
    for presses in range(50):
        try:
            model = case.fitted(DATA)
            break
        except KeyboardInterrupt:
            # Each press is answered before the next shader is begun.
            assert len(seen) == presses + 1
    assert presses == len(seen) > 5
    assert _vetting.verdict(sg.devices()[0]) == _vetting.PASSED
    assert model.device_ == "gpu"
    with sg.config_context(device="cpu"):
        assert_array_equal(model.labels_, case.fitted(DATA).labels_)


@pytest.mark.slow
def test_ctrl_c_while_the_device_opens_is_checked_and_compiles(tmp_path):
    in_subprocess(ctrl_c_at_each_compile, env={"SCRYGPU_CACHE_DIR": str(tmp_path)})
