"""A fitted model is host data that loads anywhere."""

import io
import pickle
import sys

import joblib
import numpy as np
import pytest
from mlp_support import SOLVERS, TOLERANCE, UNCONVERGED, data, ours, outputs
from numpy.testing import assert_allclose, assert_array_equal

from scrygpu._compat.base import FORMAT_VERSION
from support import NO_DRIVER, run_python

pytestmark = UNCONVERGED


def modules_named_in(pickled):
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Noting(io.BytesIO(pickled)).load()
    return modules


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_pickle_names_only_public_modules_and_predicts_the_same(device, task, solver):
    X, y = data(task)
    model = ours(task, device, solver=solver).fit(X, y)
    want, pickled = outputs(model, X), pickle.dumps(model)
    others = {name for name in modules_named_in(pickled) if not name.startswith("numpy")}
    # scikit-learn itself pickles its LabelBinarizer under that name.
    assert others - {"sklearn.preprocessing._label"} == {"scrygpu.neural_network"}
    loaded = pickle.loads(pickled)
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(outputs(loaded, X), want)


def test_a_read_only_memory_map_predicts_and_trains_on(device, tmp_path):
    X, y = data("regression")
    model = ours("regression", device).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's drivers can be hidden")
@pytest.mark.slow
def test_a_gpu_model_predicts_where_there_is_no_driver(gpu, tmp_path):
    X, y = data("multiclass")
    model = ours("multiclass", "gpu").fit(X, y)
    (tmp_path / "in.pkl").write_bytes(pickle.dumps((model, X, y)))
    code = """
        import pickle, sys, numpy, pytest, scrygpu
        model, X, y = pickle.load(open("in.pkl", "rb"))
        assert "wgpu" not in sys.modules
        assert not scrygpu.devices()
        with pytest.raises(scrygpu.DeviceError, match="(?i)install"):
            model.fit(X, y)
        with pytest.warns(scrygpu.FallbackWarning):
            numpy.save("out.npy", model.predict_proba(X))
    """
    run_python(code, env=NO_DRIVER, cwd=tmp_path)
    assert_allclose(np.load(tmp_path / "out.npy"), model.predict_proba(X), TOLERANCE["gpu"])


def test_a_newer_format_is_refused(monkeypatch):
    model = ours("binary", "cpu").fit(*data("binary"))
    with monkeypatch.context() as patch:
        patch.setattr("scrygpu._compat.base.FORMAT_VERSION", FORMAT_VERSION + 1)
        pickled = pickle.dumps(model)
    with pytest.raises(ValueError, match=rf"format {FORMAT_VERSION + 1}\..*upgrade scrygpu"):
        pickle.loads(pickled)
