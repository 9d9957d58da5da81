"""Numba is loaded only by jobs that repay it, and its absence or its cache's is no error."""

import re
import sys
from pathlib import Path

import pytest
from lasso_support import correlated, prefer_gram
from numpy.testing import assert_allclose
from sklearn import linear_model as plain

import scrygpu
from support import NO_DRIVER, run_python

LOOP = """
from scrygpu._runtime.jit import compiled

@compiled("f8(f8)")
def double(x):
    return 2 * x
"""


@pytest.mark.slow
def test_a_small_job_imports_neither_numba_nor_wgpu():
    run_python("""
        import sys, numpy as np, scrygpu
        X = np.random.default_rng(0).normal(size=(1000, 20))
        for name in ("Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"):
            getattr(scrygpu, name)().fit(X, X[:, 0]).predict(X)
        scrygpu.GridSearchCV(scrygpu.Lasso(), {"alpha": [0.1, 1]}).fit(X, X[:, 0])
        assert not {"numba", "llvmlite", "wgpu"} & set(sys.modules)
    """)


@pytest.mark.slow
def test_tune_compiles_every_loop_for_later_processes(tmp_path):
    # Numba's cache is the other tests', since filling an empty one takes a minute.
    env = NO_DRIVER | {"SCRYGPU_CACHE_DIR": str(tmp_path)}
    sources = Path(scrygpu.__file__).parent.glob("_algorithms/**/*.py")
    with_loops = [path for path in sources if re.search(r"\bcompiled\(", path.read_text("utf-8"))]
    assert [path for path in with_loops if not path.match("_algorithms/*/*loops.py")] == []
    report = run_python("from scrygpu._commands.tune import tune; tune(None)", env=env)
    assert "host loops of: density, forest, lasso, mlp, svm, tsne" in report
    code = """
        import gc, numba
        from scrygpu._commands.tune import _compile_host_loops
        _compile_host_loops()
        loops = [x for x in gc.get_objects() if isinstance(x, numba.core.dispatcher.Dispatcher)]
        stats = [loop.stats for loop in loops if loop.__module__.startswith("scrygpu")]
        assert sum(map(len, (s.cache_hits for s in stats))) > 10
        assert not any(s.cache_misses for s in stats)
    """
    run_python(code, env=env)


@pytest.mark.slow
def test_a_cache_that_is_unwritable_or_damaged_is_no_error(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    code = "import loop; assert loop.double(2) == 4"
    # No folder can be made where a file is, even by root.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    run_python(code, env=places, cwd=tmp_path)
    assert not list(tmp_path.rglob("*.nbi"))

    writable = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run_python(code, env=writable, cwd=tmp_path)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    run_python(code, env=writable, cwd=tmp_path)


@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
def test_without_numba_its_routes_drop_out_with_that_reason(gpu, monkeypatch, name):
    prefer_gram(monkeypatch)
    monkeypatch.setitem(sys.modules, "numba", None)
    X, y = correlated()
    with scrygpu.profile() as p:
        on_cpu = getattr(scrygpu, name)(device="cpu").fit(X, y)
    assert "Numba cannot be imported" in p.decisions[-1].reason
    with pytest.warns(scrygpu.FallbackWarning, match="Numba cannot be imported"):
        asked_for_gpu = getattr(scrygpu, name)(device="gpu").fit(X, y)
    for model in (on_cpu, asked_for_gpu):
        assert model.device_ == "cpu"
        assert_allclose(model.coef_, getattr(plain, name)().fit(X, y).coef_, rtol=1e-12)
