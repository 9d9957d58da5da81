"""An unchanged program's models go to ONNX and skops as scikit-learn's own do."""

import pickle
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from programs import run_program

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", "gpu"])
def where(request):
    """The device of a program in another process."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def program(tmp_path, where):
    return partial(run_program, tmp_path, where)


ONNX_GAP = """
        from onnxruntime import InferenceSession
        from skl2onnx import to_onnx

        def gap(model):
            rows = X.astype("float32")
            classifier = hasattr(model, "predict_proba")
            graph = to_onnx(model, rows[:1], options={"zipmap": False} if classifier else None)
            runner = InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
            want = model.predict_proba(rows) if classifier else model.predict(rows)
            return abs(runner.run(None, {"X": rows})[-1].reshape(want.shape) - want).max()
"""


def test_patched_onnx_export_of_new_models(program):
    """Models that an unchanged program fits convert to ONNX and predict the same."""
    fits = """
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.neighbors import KNeighborsRegressor
        from sklearn.neural_network import MLPClassifier
        net = MLPClassifier((4,), max_iter=3, random_state=0)
        models = LogisticRegression(), Ridge(), KNeighborsRegressor(), net
        report([gap(model.fit(X, y * 1.0)) for model in models])
    """
    assert max(program(ONNX_GAP + fits)) < 1e-4


def test_patched_onnx_export_of_an_older_pickle(program, tmp_path):
    """A model that plain scikit-learn saved still converts to ONNX."""
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(Ridge().fit(np.eye(4), [2, 1, 0, -1])))
    load = """
        import pickle
        with open("old.pkl", "rb") as file:
            report(gap(pickle.load(file)))
    """
    assert program(ONNX_GAP + load) < 1e-4


def test_patched_skops_file_needs_no_extra_trust(program):
    """A skops file from an unchanged program loads with the default trust in a plain process."""
    want = program("""
        import skops.io
        from sklearn.linear_model import Ridge
        model = Ridge().fit(X, y)
        skops.io.dump(model, "model.skops")
        report(model.predict(X))
    """)
    serve = "import skops.io; report(skops.io.load('model.skops').predict(X))"
    assert_allclose(program(serve, launcher=[sys.executable]), want, atol=1e-6)
