"""A profile's seconds add up, and its table says where they went."""

import pickle
import threading
import time
import tracemalloc

import numpy as np
import pytest

import scrygpu
from scrygpu._notebook import register_magics
from scrygpu._runtime import profile
from scrygpu._runtime.profile import Profile, merge, timed, whole_call


@pytest.fixture
def spend(monkeypatch):
    """Stops the clock, and returns a function that moves it on."""
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(spent)))
    return spent.append


def rows(p):
    return [
        line.split()[:4] for line in str(p).partition("\n\n")[0].splitlines()[1:] if line[0] > " "
    ]


def test_each_second_is_counted_once_and_the_largest_come_first(spend):
    with scrygpu.profile() as p:
        spend(1)
        with timed("Pipeline.fit", "cpu", "not covered", "uncovered"):
            spend(2)
            for size in (10, 2_000):
                with whole_call("Ridge.fit"):
                    spend(1)
                    with timed("Ridge.fit", "gpu", f"{size:,} rows of float32"):
                        spend(size // 2_000 + 2)
    assert [(d.op, d.seconds) for d in p.decisions] == [
        ("Pipeline.fit", 2),
        ("Ridge.fit", 3),
        ("Ridge.fit", 4),
    ]
    assert rows(p) == [
        ["Ridge.fit", "2", "7.000", "GPU"],
        ["Pipeline.fit", "1", "2.000", "sklearn"],
    ]
    assert "2,000 rows" in str(p)
    assert "Of 10.00 s elapsed, 7.00 s (70%) is in calls that scrygpu covers" in str(p)
    assert "2.00 s (20%) in uncovered calls or the 1.00 s (10%) in other code" in str(p)


def test_validation_counts_towards_the_call(spend):
    class Slow:
        def __array__(self, dtype=None, copy=None):
            spend(1)
            return np.eye(4)

    model = scrygpu.KMeans(2, device="cpu").fit(np.eye(4))
    for call in (model.predict, scrygpu.PCA().fit, scrygpu.pairwise_distances):
        with scrygpu.profile() as p:
            call(Slow())
        assert [d.seconds for d in p.decisions] == [p.elapsed]
        assert p.elapsed >= 1


def test_workers_and_threads_are_taken_off_the_call_that_waits(spend):
    def work():
        with timed("Ridge.fit", "cpu", "why"):
            spend(3)
            profile.count("dispatches", 5)

    with scrygpu.profile() as worker:
        work()
    worker = pickle.loads(pickle.dumps(worker))
    with scrygpu.profile() as p, whole_call("GridSearchCV.fit"):
        (thread := threading.Thread(target=work)).start()
        thread.join()
        spend(4)
        merge(worker)
    assert rows(p) == [
        ["Ridge.fit", "2", "6.000", "CPU"],
        ["GridSearchCV.fit", "1", "1.000", "CPU"],
    ]
    assert (len(p.decisions), p.dispatches) == (2, 10)
    with scrygpu.profile() as p, whole_call("GridSearchCV.fit"):
        spend(3)
        merge(worker)
        merge(worker)
    assert "Of 6.00 s of work, done side by side in 3.00 s, 6.00 s (100%)" in str(p)


def test_long_and_marked_up_text_is_kept_whole():
    name, reason = "<b>" + "Q" * 150 + ".fit", "Z" * 130 + " so pass <i>float32 " * 9
    with scrygpu.profile() as p, timed(name, "cpu", reason):
        pass
    assert max(map(len, str(p).splitlines())) == 100
    assert [str(p).count(text) for text in ("Q", "Z", "<i>float32")] == [150, 130, 9]
    assert "<td" in (html := p._repr_html_())
    assert "&lt;b&gt;Q" in html
    assert "<i>" not in html


def test_many_calls_take_little_memory_until_they_are_listed(spend):
    with scrygpu.profile() as p, timed("outer", "cpu", "why"):
        for i in range(15_000):
            if i == 5_000:
                tracemalloc.start()
            with timed("inner", "cpu", "why", "small"):
                pass
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        spend(2)
    assert held < 150 * 10_000
    assert rows(p) == [["outer", "1", "2.000", "CPU"], ["inner", "15,000", "0.000", "CPU"]]
    outer, *inner = p.decisions
    assert outer.seconds == 2
    assert [(d, d.code) for d in inner] == [(("inner", "cpu", "why"), "small")] * 15_000


def test_empty_and_nested_profiles(spend):
    with scrygpu.profile() as outer, timed("outer", "cpu", "why"):
        with scrygpu.profile() as empty:
            spend(1)
        with scrygpu.profile() as inner, timed("inner", "cpu", "why"):
            spend(2)
    assert rows(outer) == [["inner", "1", "2.000", "CPU"], ["outer", "1", "1.000", "CPU"]]
    assert rows(inner) == rows(outer)[:1]
    assert str(empty).startswith("No call that scrygpu covers ran in these 1.00 s.")
    assert "<table" not in empty._repr_html_()


def test_a_released_pickle_loads():
    decision = profile.Decision("matmul", "cpu", "why")
    p = Profile.__new__(Profile)
    p.__setstate__({"decisions": [decision], "submits": 3})
    assert (p.decisions, p.submits, rows(p)) == ([decision], 3, [["matmul", "1", "0.000", "CPU"]])


@pytest.mark.slow
def test_the_cell_magic_shows_the_table_and_keeps_the_cells_value_and_errors(capsys):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    try:
        register_magics(shell)
        cell = "%%scrygpu.profile\nimport scrygpu\nx = scrygpu.ops.sum([1.0, 2.0])\n"
        assert shell.run_cell(cell + "x + 1").result == 4
        assert shell.user_ns["x"] == 3
        assert isinstance(shell.run_cell(cell + "1 / 0").error_in_exec, ZeroDivisionError)
        assert capsys.readouterr().out.count("is in calls that scrygpu covers") == 2
    finally:
        shell.cleanup()
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
