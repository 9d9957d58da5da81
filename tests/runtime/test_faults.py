"""What could abort or hang the interpreter. Each case runs in a process of its own."""

import sys
import textwrap

import pytest

from support import NO_DRIVER, run_python

pytestmark = pytest.mark.usefixtures("gpu")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or Linux's loaders")

PRELUDE = """
import gc, os, signal, sys, threading
import numpy as np
import scrygpu
from scrygpu import ops

a = np.ones((64, 64), np.float32)

def works():
    return bool((ops.matmul(a, a, device="gpu") == 64).all())

def error_of(call):
    try:
        call()
    except scrygpu.DeviceError as error:
        return str(error)
"""


def run(code, **options):
    return run_python(PRELUDE + textwrap.dedent(code), **options)


@linux_only
def test_no_driver():
    code = """
        assert scrygpu.devices() == []
        with scrygpu.config_context(thresholds={"matmul": 0}), scrygpu.profile() as p:
            assert (ops.matmul(a, a) == 64).all()
        assert "no hardware GPU" in p.decisions[0].reason
        assert scrygpu.to_device(a).device == "cpu"
        print(error_of(works))
    """
    assert "mesa-vulkan-drivers" in run(code, env=NO_DRIVER)


@linux_only
def test_a_forked_child_is_refused_the_gpu_and_exits_cleanly():
    code = """
        x = scrygpu.to_device(a, "gpu")
        waiting = x @ x
        if (child := os.fork()) == 0:
            assert "fork" in error_of(works)
            assert "fork" in error_of(waiting.numpy)
            del x, waiting
            gc.collect()
            print("child", ops.matmul(a, a)[0, 0])
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), waiting.numpy()[0, 0], works())
    """
    assert run(code, timeout=60).split() == ["child", "64.0", "7", "64.0", "True"]


@linux_only
@pytest.mark.parametrize("name", ["gpu", "gpu:1"])
@pytest.mark.slow
def test_a_child_forked_after_listing_the_adapters_neither_hangs_nor_crashes(name):
    code = f"""
        scrygpu.devices()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            message = error_of(lambda: print(ops.matmul(a, a, device={name!r})[0, 0]))
            assert message is None if {name!r} == "gpu" else "fork" in message
            sys.exit(0)
        print("status", os.waitpid(child, 0)[1])
    """
    assert run(code, timeout=60).endswith("status 0\n")


def test_ctrl_c_at_any_moment_leaves_the_device_usable():
    code = """
        assert works()
        for delay in np.linspace(0.0005, 0.01, 60):
            try:
                threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
                for _ in range(5000):
                    assert works()
                print("an interrupt was lost")
            except KeyboardInterrupt:
                pass
        print(works())
    """
    assert run(code) == "True\n"


@linux_only
@pytest.mark.slow
def test_an_exception_from_another_signal_never_aborts():
    code = """
        def time_out(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, time_out)
        assert works()
        for delay in np.linspace(0.0002, 0.003, 25):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(200):
                    assert works()
            except TimeoutError:
                pass
        print(works())
    """
    assert run(code) == "True\n"


def test_a_lost_device_raises_and_is_replaced():
    code = """
        x = scrygpu.to_device(a, "gpu")
        waiting = x @ x
        x._device.driver._device.destroy()
        assert "lost" in error_of(waiting.numpy)
        assert "lost" in error_of(lambda: x @ x)
        print(works())
    """
    assert run(code) == "True\n"


def test_work_cut_short_is_not_returned():
    code = """
        x = scrygpu.to_device(a, "gpu")
        driver = x._device.driver
        encode = driver._encode
        driver._encode = lambda encoder, launches: encode(encoder, launches[:1])
        print(error_of(lambda: (x @ x @ x).numpy()))
        assert works()
    """
    assert "cut short" in run(code)


@linux_only
@pytest.mark.slow
def test_running_out_of_memory_is_an_error():
    code = """
        import resource
        block = np.ones(2**24, np.float32)
        assert works()
        if scrygpu.devices()[0].kind == "software":
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, -1))
        else:
            scrygpu.set_config(memory_limit=2**29)
        kept = []
        def fill():
            for _ in range(20):
                kept.append(scrygpu.to_device(block, "gpu"))
        message = error_of(fill)
        kept.clear()
        print(message is not None, works())
    """
    assert run(code) == "True True\n"


@linux_only
def test_a_lock_that_was_held_at_the_fork_is_free_in_the_child():
    code = """
        import os
        from scrygpu._runtime import fork

        lock = fork.new_lock()
        lock.acquire()
        if os.fork() == 0:
            os._exit(0 if lock.acquire(blocking=False) else 1)
        print(os.wait()[1], lock.locked())
    """
    assert run_python(code) == "0 True\n"


@linux_only
@pytest.mark.slow
def test_a_forked_child_does_not_wait_for_its_parents_openmp_threads():
    code = """
        from scipy.sparse import csr_array
        X = np.random.default_rng(0).normal(size=(2000, 20))
        models = [
            scrygpu.KMeans(),
            scrygpu.HistGradientBoostingClassifier(max_iter=2),
            scrygpu.KNeighborsClassifier(metric="canberra"),
        ]
        calls = [(model.fit(X, X[:, 0] > 0), X[:600]) for model in models]
        calls.append((models[0], csr_array(X)))
        expected = [model.predict(rows) for model, rows in calls]
        if (child := os.fork()) == 0:
            signal.alarm(30)
            for (model, rows), labels in zip(calls, expected):
                assert np.array_equal(model.predict(rows), labels)
            sys.exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run(code, env={"OMP_NUM_THREADS": "2"}) == "0\n"
