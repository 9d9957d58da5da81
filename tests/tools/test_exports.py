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


def test_new_and_older_models_export(program, tmp_path):
    """ONNX predicts the same, and a skops file loads with the default trust in a plain process."""
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(Ridge().fit(np.eye(4), [2, 1, 0, -1])))
    fits = """
        import pickle, skops.io
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.neighbors import KNeighborsRegressor
        from sklearn.neural_network import MLPClassifier
        net = MLPClassifier((4,), max_iter=3, random_state=0)
        models = [Ridge(), LogisticRegression(), KNeighborsRegressor(), net]
        models = [model.fit(X, y * 1.0) for model in models]
        with open("old.pkl", "rb") as file:
            models.append(pickle.load(file))
        skops.io.dump(models[0], "model.skops")
        report([[gap(model) for model in models], models[0].predict(X)])
    """
    gaps, want = program(ONNX_GAP + fits)
    assert max(gaps) < 1e-4
    serve = "import skops.io; report(skops.io.load('model.skops').predict(X))"
    assert_allclose(program(serve, launcher=[sys.executable]), want, atol=1e-6)
